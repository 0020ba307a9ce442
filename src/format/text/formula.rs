//! Which text a spreadsheet would compute, and so gets an apostrophe before it in CSV.

/// Whether the text begins as a formula does, once any apostrophes before it are gone.
/// A reader takes one apostrophe off all such text. That is a stored format, so this set must not change.
pub fn begins_like_one(text: &str) -> bool {
    text.trim_start_matches('\'')
        .starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'])
}

/// Text that has an apostrophe already gets another, since a reader will take one off.
pub fn needs_guard(text: &str) -> bool {
    begins_like_one(text) && !is_only_signs(text) && !is_phone_number(text)
}

/// A dash that stands for no value has nothing to compute with.
fn is_only_signs(text: &str) -> bool {
    text.bytes().all(|byte| b"+- ".contains(&byte))
}

/// Digits and punctuation can name no cell and no function. With two numbers that no operator joins,
/// they are no sum either.
fn is_phone_number(text: &str) -> bool {
    let Some(number) = text.strip_prefix(['+', '-']) else { return false };
    let is_digits = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let words = || number.split(' ').filter(|word| !word.is_empty());
    // Where a space sets thousands apart, the digits on both sides of it are one number.
    let continues_number = |word: &str| word.bytes().take_while(u8::is_ascii_digit).count() == 3;
    let are_apart = |(left, right): (&str, &str)| match (left.as_bytes().last(), right.as_bytes()[0]) {
        (Some(b')'), b'0'..=b'9') => true,
        (Some(b'0'..=b'9'), b'0'..=b'9') => !continues_number(right) || (is_digits(left) && left.len() > 3),
        _ => false,
    };
    number.bytes().all(|byte| byte.is_ascii_digit() || b" ()-.".contains(&byte))
        && words().zip(words().skip(1)).any(are_apart)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_could_compute_is_guarded() {
        for text in ["+47 555 0001", "+55 (12) 5550-0100", "+1 (555) 010-0100", "+33 1 55.50", "-", "--", "+", "- -"] {
            assert!(!needs_guard(text), "{text}");
        }
        let computed =
            ["+1+1", "-5", "+1-555-0100", "+1 - 2", "+1 1/2", "-1 234 567.5", "+47 A1", "=1 2", "@", "\t1 2"];
        for text in computed.into_iter().chain(["'-", "'+47 555 0001", "-2 3|cmd", "+1 2\n=3"]) {
            assert!(needs_guard(text), "{text}");
        }
    }
}
