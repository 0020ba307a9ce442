//! Whether a column will have a dictionary, judged from its first rows before any time is spent on one.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef};

/// About how many bytes the distinct values of an exact array's column come to.
pub fn dictionary_bytes(exact: &ArrayRef) -> usize {
    // Its leaves give their dictionaries up as they outgrow them.
    if crate::table::nest::Shell::open(exact).is_some() {
        return 0;
    }
    let data = exact.to_data();
    let present = (0..exact.len()).filter(|row| exact.is_valid(*row));
    let values: Vec<&[u8]> = match (data.buffers(), exact.data_type()) {
        ([_, bytes], _) => {
            let offsets = data.buffer::<i32>(0);
            present.map(|row| &bytes[offsets[row] as usize..offsets[row + 1] as usize]).collect()
        }
        (_, arrow::datatypes::DataType::Boolean) => return 0,
        ([bytes], ty) => {
            let width = if let arrow::datatypes::DataType::FixedSizeBinary(width) = ty {
                *width as usize
            } else {
                ty.primitive_width().unwrap_or(0)
            };
            present.map(|row| &bytes[(data.offset() + row) * width..][..width]).collect()
        }
        _ => return usize::MAX,
    };
    let distinct: HashSet<_> = values.iter().collect();
    let seen_bytes: usize = distinct.iter().map(|value| value.len().max(4)).sum();
    // As with birthdays: n draws from D values repeat about n * n / 2D times.
    match values.len() - distinct.len() {
        0 if values.is_empty() => 0,
        0 => usize::MAX,
        repeats => (seen_bytes * values.len() / (2 * repeats)).max(seen_bytes),
    }
}
