//! `preset=smallest`: tries each encoding on a column's first rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::file::properties::WriterProperties;

use crate::table::present::Presenter;

/// Whether the column goes without a dictionary, and the encoding that it has instead.
pub fn choose(presenter: &Presenter, exact: &ArrayRef, codec: Compression) -> (bool, Option<Encoding>) {
    // A value that does not fit is reported when it is written.
    smallest(presenter.clone(), exact, codec).map_or((false, None), |encoding| (encoding.is_some(), encoding))
}

fn smallest(mut presenter: Presenter, exact: &ArrayRef, codec: Compression) -> Option<Option<Encoding>> {
    let schema = Arc::new(Schema::new([presenter.field.clone()]));
    let batch = RecordBatch::try_new(schema.clone(), vec![presenter.present(exact).ok()?.array]).ok()?;
    // Byte stream split is left to floats, since for other types few readers have it.
    let others: &[Encoding] = match ArrowSchemaConverter::new().convert(&schema).ok()?.column(0).physical_type() {
        _ if !presenter.fields.is_empty() => &[],
        Physical::INT32 | Physical::INT64 => &[Encoding::DELTA_BINARY_PACKED],
        Physical::BYTE_ARRAY => &[Encoding::DELTA_LENGTH_BYTE_ARRAY, Encoding::DELTA_BYTE_ARRAY],
        Physical::FLOAT | Physical::DOUBLE => &[Encoding::BYTE_STREAM_SPLIT],
        _ => &[],
    };
    let size = |encoding: &Option<Encoding>| {
        let properties = WriterProperties::builder().set_compression(codec).set_dictionary_enabled(encoding.is_none());
        let properties = properties.set_encoding(encoding.unwrap_or(Encoding::PLAIN)).build();
        let mut writer = ArrowWriter::try_new(std::io::sink(), schema.clone(), Some(properties)).ok()?;
        writer.write(&batch).and_then(|()| writer.flush()).ok().map(|()| writer.bytes_written())
    };
    [None, Some(Encoding::PLAIN)]
        .into_iter()
        .chain(others.iter().copied().map(Some))
        .min_by_key(|encoding| size(encoding).unwrap_or(usize::MAX))
}
