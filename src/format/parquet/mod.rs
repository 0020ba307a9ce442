//! Parquet.

mod blocks;
mod codecs;
mod delta;
mod footer;
mod metadata;
mod pages;
mod reader;
mod schema;
mod smallest;
mod sparse;
#[cfg(feature = "lake")]
mod summary;
mod thrift;
mod variety;
mod writer;

use arrow::datatypes::{DataType, Field, TimeUnit};

pub use reader::ParquetReader;
#[cfg(feature = "lake")]
pub use reader::{ParquetFile, Pass};
pub use writer::{GROUP_BYTES, ParquetWriter};

/// A field's type as the Parquet specification names it.
pub fn type_name(field: &Field) -> String {
    let unit = |unit: &TimeUnit| if *unit == TimeUnit::Nanosecond { "NANOS" } else { "MICROS" };
    match field.data_type() {
        DataType::Boolean => "BOOLEAN".to_owned(),
        DataType::Int16 => "INT(16)".to_owned(),
        DataType::Int32 => "INT32".to_owned(),
        DataType::Int64 => "INT64".to_owned(),
        DataType::Float32 => "FLOAT".to_owned(),
        DataType::Float64 => "DOUBLE".to_owned(),
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale) => {
            format!("DECIMAL({precision},{scale})")
        }
        DataType::Utf8 => "STRING".to_owned(),
        DataType::FixedSizeBinary(_) => "UUID".to_owned(),
        DataType::Date32 => "DATE".to_owned(),
        DataType::Time64(of) => format!("TIME({})", unit(of)),
        DataType::Timestamp(of, zone) => format!("TIMESTAMP({},{})", unit(of), zone.as_deref().unwrap_or("local")),
        DataType::FixedSizeList(element, _) => format!("LIST<{}>", type_name(element)),
        _ => "BYTE_ARRAY".to_owned(),
    }
}
