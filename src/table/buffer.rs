//! Collects one column's values in Arrow's own layout, with no object per value.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, FixedSizeBinaryArray, FixedSizeListArray, Float32Array,
    PrimitiveArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use arrow::error::ArrowError;

use super::temporal::Moment;
use super::value::Value;
use super::{Kind, Misfit};

/// A batch ends at this many rows or bytes: small enough to stay in cache, large enough that
/// handing it to another thread costs nothing.
pub const BATCH_ROWS: usize = 16_384;
pub const BATCH_BYTES: usize = 3 << 19;
/// The longest value. Parquet's lengths are 32 bits, and text can grow when it becomes UTF-8.
pub const MAX_VALUE_BYTES: usize = 512 << 20;

pub fn check_length(bytes: usize) -> Result<(), Misfit> {
    if bytes > MAX_VALUE_BYTES {
        return Err(Misfit::new(
            format!("it is {bytes} bytes long, and the limit is 512 MiB"),
            "Leave the column out, or cut the value.",
        ));
    }
    Ok(())
}

impl Kind {
    /// The bytes that each value takes, unless that varies.
    pub fn width(self) -> Option<usize> {
        Some(match self {
            Self::Bool => 1,
            Self::I16 => 2,
            Self::I32 | Self::F32 | Self::Date | Self::Decimal(..=9, _) => 4,
            Self::I64 | Self::F64 | Self::Time(_) | Self::Timestamp(_) | Self::Decimal(..=18, _) => 8,
            Self::Decimal(..) | Self::Uuid => 16,
            Self::Moment(_) => Moment::WIDTH,
            Self::Vector(dimensions) => 4 * usize::from(dimensions),
            Self::Text | Self::Bytes => return None,
        })
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::I16 => DataType::Int16,
            Self::I32 => DataType::Int32,
            Self::I64 | Self::Time(_) | Self::Timestamp(_) => DataType::Int64,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
            Self::Decimal(precision @ ..=9, scale) => DataType::Decimal32(precision, scale as i8),
            Self::Decimal(precision @ ..=18, scale) => DataType::Decimal64(precision, scale as i8),
            Self::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
            Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Date => DataType::Date32,
            Self::Moment(_) => DataType::FixedSizeBinary(Moment::WIDTH as i32),
            Self::Vector(dimensions) => DataType::FixedSizeList(vector_element(), dimensions.into()),
        }
    }
}

fn vector_element() -> FieldRef {
    Arc::new(Field::new("element", DataType::Float32, false))
}

/// How many rows of these kinds make a batch, leaving aside their text and bytes.
pub fn batch_rows(kinds: impl Iterator<Item = Kind>) -> usize {
    let row_bytes: usize = kinds.map(|kind| kind.width().unwrap_or(size_of::<i32>())).sum();
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// The caller pushes values of the kind's own width; [`finish`](Self::finish) checks that it did.
#[derive(Debug)]
pub struct ColumnBuffer {
    kind: Kind,
    /// Zero where the width varies.
    width: usize,
    values: MutableBuffer,
    offsets: Vec<i32>,
    null_rows: Vec<u32>,
}

impl ColumnBuffer {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            width: kind.width().unwrap_or(0),
            values: MutableBuffer::new(0),
            offsets: vec![0],
            null_rows: Vec::new(),
        }
    }

    /// Makes room for this many rows, which hold about this many bytes if their width varies.
    pub fn reserve(&mut self, rows: usize, bytes: usize) {
        self.values.reserve(if self.width == 0 { bytes } else { rows * self.width });
        self.offsets.reserve(if self.width == 0 { rows } else { 0 });
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn push<T: ArrowNativeType>(&mut self, value: T) {
        self.values.push(value);
    }

    /// Pushes a fixed-width value that is several native ones: a GUID, a moment or a vector.
    #[inline]
    pub fn push_slice<T: ArrowNativeType>(&mut self, value: &[T]) {
        self.values.extend_from_slice(value);
    }

    /// Pushes a decimal that fits the column's precision.
    #[inline]
    pub fn push_decimal(&mut self, unscaled: i128) {
        match self.width {
            4 => self.push(unscaled as i32),
            8 => self.push(unscaled as i64),
            _ => self.push(unscaled),
        }
    }

    /// Pushes text or bytes, whose length passes [`check_length`].
    #[inline]
    pub fn push_bytes(&mut self, value: &[u8]) {
        self.values.extend_from_slice(value);
        self.offsets.push(self.values.len() as i32);
    }

    #[inline]
    pub fn push_null(&mut self, row: usize) {
        self.null_rows.push(row as u32);
        match self.width {
            0 => self.offsets.push(self.values.len() as i32),
            width => self.values.extend_zeros(width),
        }
    }

    /// Pushes a value that [`fit`](super::fit::fit) has made the column's own.
    pub fn push_fitted(&mut self, row: usize, value: &Value) {
        match *value {
            Value::Null => self.push_null(row),
            Value::Bool(value) => self.push(u8::from(value)),
            Value::Int(value) if self.kind == Kind::I16 => self.push(value as i16),
            Value::Int(value) => self.push_decimal(value.into()),
            Value::Real(value) => self.push(value),
            Value::Float(value) => self.push(value),
            Value::Decimal(value) => self.push_decimal(value.unscaled),
            Value::Text(ref text) => self.push_bytes(text.as_bytes()),
            Value::Bytes(ref bytes) if self.width > 0 => self.push_slice(bytes),
            Value::Bytes(ref bytes) => self.push_bytes(bytes),
            Value::Uuid(uuid) => self.push_slice(uuid.as_bytes()),
            Value::Date(day) => self.push(day),
            Value::Time(ticks) | Value::Timestamp(ticks) => self.push(ticks),
            Value::Moment(moment) => self.push_slice(&moment.to_bytes()),
        }
    }

    /// Takes the rows so far, and keeps room for as many again.
    pub fn take(&mut self, rows: usize) -> Parts {
        let parts = self.drain(rows);
        self.reserve(rows, (parts.values.len() + parts.values.len() / 8).min(BATCH_BYTES));
        parts
    }

    fn drain(&mut self, rows: usize) -> Parts {
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.null_rows.drain(..).for_each(|row| valid.set_bit(row as usize, false));
            NullBuffer::new(valid.finish())
        });
        Parts {
            values: std::mem::take(&mut self.values).into(),
            offsets: std::mem::replace(&mut self.offsets, vec![0]),
            nulls,
        }
    }

    pub fn finish(&mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        self.drain(rows).into_array(self.kind, rows)
    }
}

/// A column's buffers before they are an array, for text that is not yet UTF-8.
#[derive(Debug)]
pub struct Parts {
    pub values: Buffer,
    pub offsets: Vec<i32>,
    pub nulls: Option<NullBuffer>,
}

impl Parts {
    pub fn into_array(self, kind: Kind, rows: usize) -> Result<ArrayRef, ArrowError> {
        let whole = match kind.width() {
            Some(width) => self.values.len() == rows * width && self.offsets.len() == 1,
            None => self.offsets.len() == rows + 1,
        };
        if !whole {
            return Err(ArrowError::InvalidArgumentError(format!(
                "a {kind:?} column was given values of another type"
            )));
        }
        let Self { values, offsets, nulls } = self;
        let offsets = || OffsetBuffer::new(offsets.into());
        fn primitive<T: ArrowPrimitiveType>(kind: Kind, values: Buffer, nulls: Option<NullBuffer>) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.data_type()))
        }
        Ok(match kind {
            Kind::Bool => Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| values[row] != 0), nulls)),
            Kind::I16 => primitive::<Int16Type>(kind, values, nulls),
            Kind::I32 => primitive::<Int32Type>(kind, values, nulls),
            Kind::I64 | Kind::Time(_) | Kind::Timestamp(_) => primitive::<Int64Type>(kind, values, nulls),
            Kind::F32 => primitive::<Float32Type>(kind, values, nulls),
            Kind::F64 => primitive::<Float64Type>(kind, values, nulls),
            Kind::Decimal(..=9, _) => primitive::<Decimal32Type>(kind, values, nulls),
            Kind::Decimal(..=18, _) => primitive::<Decimal64Type>(kind, values, nulls),
            Kind::Decimal(..) => primitive::<Decimal128Type>(kind, values, nulls),
            Kind::Date => primitive::<Date32Type>(kind, values, nulls),
            Kind::Text => Arc::new(super::utf::strings(offsets(), values, nulls)?),
            Kind::Bytes => Arc::new(BinaryArray::try_new(offsets(), values, nulls)?),
            Kind::Uuid => Arc::new(FixedSizeBinaryArray::try_new(16, values, nulls)?),
            Kind::Moment(_) => Arc::new(FixedSizeBinaryArray::try_new(Moment::WIDTH as i32, values, nulls)?),
            Kind::Vector(dimensions) => {
                let elements = Arc::new(Float32Array::new(values.into(), None));
                Arc::new(FixedSizeListArray::try_new(vector_element(), dimensions.into(), elements, nulls)?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;

    use super::*;

    #[test]
    fn a_buffer_starts_afresh_after_each_batch() {
        let mut buffer = ColumnBuffer::new(Kind::Text);
        buffer.push_null(0);
        buffer.push_bytes(b"");
        let first = buffer.finish(2).unwrap();
        buffer.push_bytes(b"x");
        let second = buffer.finish(1).unwrap();
        let values: Vec<_> = first.as_string::<i32>().iter().chain(second.as_string::<i32>()).collect();
        assert_eq!(values, [None, Some(""), Some("x")]);
    }

    #[test]
    fn a_value_of_the_wrong_width_is_caught() {
        let mut buffer = ColumnBuffer::new(Kind::I64);
        buffer.push(1_i32);
        assert!(buffer.finish(1).is_err());
    }
}
