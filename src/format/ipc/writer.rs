//! Writes Arrow's IPC stream, a record batch for each batch.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions, write_message};
use arrow::ipc::{self, convert::metadata_to_fb};
use base64::prelude::*;
use bytes::Bytes;

use super::Remainders;
use crate::format::output::Output;
use crate::format::recorded::{self, COLUMNS_KEY, REMAINDERS_KEY};
use crate::format::remainders::{self, Gathered};
use crate::format::{Error, FileOptions, Writer};
use crate::table::Batch;
use crate::table::present::Presenter;

const END_OF_STREAM: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

pub struct IpcWriter {
    presenters: Vec<Presenter>,
    schema: SchemaRef,
    options: IpcWriteOptions,
    output: Output,
    rows: u64,
}

/// Few readers have the narrow decimals.
fn widened(presenter: &Presenter) -> Field {
    let ty = match &presenter.column.nested {
        Some(nested) => nested.layout.data_type(presenter.fields.iter().map(widened)),
        None => crate::table::incoming::widened(presenter.field.data_type()),
    };
    (*presenter.field).clone().with_data_type(ty)
}

impl IpcWriter {
    pub fn new(presenters: Vec<Presenter>, options: &FileOptions) -> Result<Self, Error> {
        let schema = Schema::new(presenters.iter().map(widened).collect::<Vec<_>>());
        let schema = Arc::new(schema.with_metadata([(COLUMNS_KEY.to_owned(), recorded::write_columns(&presenters))]));
        let (options, mut output) =
            (IpcWriteOptions::default().try_with_compression(options.arrow_codec())?, Output::default());
        let message = IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(
            &schema,
            &mut DictionaryTracker::new(false),
            &options,
        );
        write_message(&mut output, message, &options)?;
        Ok(Self { presenters, schema, options, output, rows: 0 })
    }
}

impl Writer for IpcWriter {
    fn write(&mut self, batch: &Batch, _: usize) -> Result<Vec<Bytes>, Error> {
        let (mut arrays, mut gathered) = (Vec::new(), Vec::new());
        for ((presenter, exact), field) in self.presenters.iter_mut().zip(&batch.arrays).zip(self.schema.fields()) {
            let presented = presenter.present(exact).map_err(|misfit| misfit.locate(self.rows, field.name()))?;
            gathered.push_mut(Gathered::default()).add(presented.leaves);
            arrays.push(arrow::compute::cast(&presented.array, field.data_type())?);
        }
        let rows = RecordBatch::try_new(self.schema.clone(), arrays)?;
        let (_, mut message) = IpcDataGenerator::default().encode(
            &rows,
            &mut DictionaryTracker::new(false),
            &self.options,
            &mut Default::default(),
        )?;
        if let Some((planes, frame)) = remainders::encode(gathered.into_iter())? {
            let value = recorded::write(Remainders { planes, base64: BASE64_STANDARD.encode(frame) });
            message.ipc_message = with_remainders(&message.ipc_message, value)
                .ok_or_else(|| Error::write("a record batch has no header"))?;
        }
        write_message(&mut self.output, message, &self.options)?;
        self.rows += batch.rows as u64;
        Ok(self.output.take_if_plenty())
    }

    fn flush(&mut self) -> Result<Vec<Bytes>, Error> {
        Ok(self.output.take())
    }

    fn size(&self) -> usize {
        self.output.size
    }

    fn finish(mut self: Box<Self>, _: &[(&str, String)]) -> Result<Vec<Bytes>, Error> {
        self.output.write_all(&END_OF_STREAM)?;
        Ok(self.output.take())
    }
}

/// The library cannot give a record batch's message any metadata, so the message is built again.
fn with_remainders(message: &[u8], value: String) -> Option<Vec<u8>> {
    let (message, mut builder) = (ipc::root_as_message(message).ok()?, flatbuffers::FlatBufferBuilder::new());
    let batch = message.header_as_record_batch()?;
    let args = ipc::RecordBatchArgs {
        length: batch.length(),
        nodes: Some(builder.create_vector(&batch.nodes()?.iter().copied().collect::<Vec<_>>())),
        buffers: Some(builder.create_vector(&batch.buffers()?.iter().copied().collect::<Vec<_>>())),
        compression: batch.compression().map(|own| {
            ipc::BodyCompression::create(
                &mut builder,
                &ipc::BodyCompressionArgs { codec: own.codec(), method: own.method() },
            )
        }),
        variadicBufferCounts: None,
    };
    let args = ipc::MessageArgs {
        version: message.version(),
        header_type: message.header_type(),
        header: Some(ipc::RecordBatch::create(&mut builder, &args).as_union_value()),
        bodyLength: message.bodyLength(),
        custom_metadata: Some(metadata_to_fb(&mut builder, &[(REMAINDERS_KEY.to_owned(), value)].into())),
    };
    let message = ipc::Message::create(&mut builder, &args);
    builder.finish(message, None);
    Some(builder.finished_data().to_vec())
}
