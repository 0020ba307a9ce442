//! Exact decimal numbers, to and from text.

use std::cmp::Ordering;
use std::fmt;

use arrow::datatypes::i256;

pub const MAX_PRECISION: u8 = 38;

/// `unscaled / 10^scale`, in at most 38 digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: u8,
}

pub fn power_of_ten(exponent: u8) -> i128 {
    const POWERS: [i128; 39] = {
        let (mut powers, mut exponent) = ([1; 39], 1);
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

impl Decimal {
    /// Reads `-12.30` or `1.5e3`. `None` if it is no number, or needs more than 38 digits.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
            None => (text, 0),
        };
        let digits = mantissa.trim_prefix(['-', '+']);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let fraction = fraction.trim_end_matches('0');
        let magnitude = whole
            .chars()
            .chain(fraction.chars())
            .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
        let scale = i64::try_from(fraction.len()).ok()? - i64::from(exponent);
        let magnitude = magnitude.checked_mul(10_i128.checked_pow(u32::try_from(-scale).unwrap_or(0))?)?;
        let scale = u8::try_from(scale.max(0)).ok().filter(|scale| *scale <= MAX_PRECISION)?;
        let unscaled = if mantissa.starts_with('-') { -magnitude } else { magnitude };
        (magnitude < power_of_ten(MAX_PRECISION)).then_some(Self { unscaled, scale })
    }

    /// The fewest digits that hold it.
    pub fn precision(self) -> u8 {
        let digits = self.unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
        digits.max(self.scale)
    }

    /// Its unscaled value as a `decimal(precision, scale)`, if that loses nothing.
    pub fn exactly(self, precision: u8, scale: u8) -> Option<i128> {
        let unscaled = match scale.checked_sub(self.scale) {
            Some(more) => self.unscaled.checked_mul(power_of_ten(more))?,
            None => {
                let divisor = power_of_ten(self.scale - scale);
                (self.unscaled % divisor == 0).then(|| self.unscaled / divisor)?
            }
        };
        (unscaled.unsigned_abs() < power_of_ten(precision).unsigned_abs()).then_some(unscaled)
    }

    /// With at most `scale` fractional digits. A half goes away from zero, as on SQL Server.
    pub fn rounded(self, scale: u8) -> Self {
        let Some(divisor) = self.scale.checked_sub(scale).map(power_of_ten) else { return self };
        Self { unscaled: (self.unscaled + self.unscaled.signum() * (divisor / 2)) / divisor, scale }
    }

    pub fn compare(self, other: Self) -> Ordering {
        let widen = |this: Self, by: u8| i256::from_i128(this.unscaled).wrapping_mul(i256::from_i128(power_of_ten(by)));
        widen(self, other.scale).cmp(&widen(other, self.scale))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.unscaled < 0 { "-" } else { "" };
        let (magnitude, one) = (self.unscaled.unsigned_abs(), power_of_ten(self.scale).unsigned_abs());
        write!(f, "{sign}{}", magnitude / one)?;
        match usize::from(self.scale) {
            0 => Ok(()),
            digits => write!(f, ".{:0digits$}", magnitude % one),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn numbers_read_in_every_usual_spelling() {
        for (text, plain) in [("12.30", "12.3"), ("-.5", "-0.5"), ("+7.", "7"), ("1.5e3", "1500"), ("15E-3", "0.015")] {
            assert_eq!(Decimal::parse(text).unwrap().to_string(), plain);
        }
        for text in ["", "-", ".", "1,5", "1e", "--1", "1e38", "1e-39", "NaN"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_digit_is_never_dropped_to_fit() {
        let fit = |text, precision, scale| Decimal::parse(text).unwrap().exactly(precision, scale);
        assert_eq!([fit("12.3", 4, 2), fit("12.345", 9, 2), fit("100", 4, 2)], [Some(1230), None, None]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_round_trips(unscaled in 1 - power_of_ten(38)..power_of_ten(38), cut in 0..38_u8, scale in 0..=38_u8) {
            let decimal = Decimal { unscaled: unscaled / power_of_ten(cut), scale };
            let read = Decimal::parse(&decimal.to_string()).unwrap();
            prop_assert_eq!(read.exactly(38, scale), Some(decimal.unscaled));
            prop_assert_eq!(read.compare(decimal), Ordering::Equal);
        }
    }
}
