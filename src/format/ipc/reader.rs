//! Reads Arrow IPC a message at a time. The library allocates what a message claims, so each is measured first.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef};
use arrow::buffer::Buffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::{self, Message};
use base64::prelude::*;
use bytes::Bytes;

use super::Remainders;
use crate::format::recorded::{self, COLUMNS_KEY, REMAINDERS_KEY};
use crate::format::{Batches, Blob, Error, Facts, Format, MAX_COLUMNS, Reader, contained, remainders, until_error};
use crate::table::Batch;
use crate::table::buffer::BATCH_ROWS;
use crate::table::incoming::{self, FileColumn};

const MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xff; 4];
const MAX_METADATA_BYTES: usize = 32 << 20;

pub fn begins(head: &[u8]) -> bool {
    head.starts_with(b"ARROW1\0") || head.starts_with(&CONTINUATION)
}

pub struct IpcReader {
    messages: Messages,
    schema: SchemaRef,
    columns: Vec<FileColumn>,
    facts: Facts,
    memory: usize,
}

/// A message's metadata, and its body.
type Framed = (Bytes, Blob);

/// Messages that are still to be read.
#[derive(Clone)]
struct Messages {
    blob: Blob,
    /// Where each is, the next one last, if a file's footer lists them.
    listed: Option<Vec<u64>>,
    next: u64,
}

impl Messages {
    fn next(&mut self) -> Result<Option<Framed>, Error> {
        let Some(start) = self.listed.as_mut().map_or(Some(self.next), Vec::pop) else { return Ok(None) };
        let [0xff, 0xff, 0xff, 0xff, a, b, c, d] = self.blob.peek(start, 8)?[..] else { return Err(truncated()) };
        let length = u32::from_le_bytes([a, b, c, d]);
        if length == 0 {
            return if self.listed.is_none() && start + 8 == self.blob.length {
                Ok(None)
            } else {
                Err(Error::damaged("more follows its end"))
            };
        }
        let metadata = self.blob.read(start + 8, (length as usize).min(MAX_METADATA_BYTES)).map_err(|_| truncated())?;
        let body_start = start + 8 + u64::from(length);
        let body = self.blob.slice(body_start, parse(&metadata)?.bodyLength() as u64).map_err(|_| truncated())?;
        self.next = body_start + body.length;
        Ok(Some((metadata, body)))
    }
}

fn truncated() -> Error {
    Error::Invalid {
        detail: "the file is truncated: it begins as Arrow, but has no end".to_owned(),
        hint: "Copy it again. Its writer must be closed.",
    }
}

fn parse(metadata: &[u8]) -> Result<Message<'_>, Error> {
    ipc::root_as_message(metadata).map_err(|_| Error::damaged("a message cannot be read"))
}

/// The schema, and the messages that follow it.
fn begin(blob: Blob) -> Result<(arrow::datatypes::Schema, Messages), Error> {
    let schema = |schema: Option<ipc::Schema>| {
        let schema = schema.filter(|schema| schema.endianness().equals_to_target_endianness());
        ipc::convert::try_fb_to_schema(schema.ok_or_else(|| Error::damaged("it has no little-endian schema"))?)
            .map_err(Error::damaged)
    };
    let mut messages = Messages { blob: blob.clone(), listed: None, next: 0 };
    if !blob.peek(0, MAGIC.len())?.starts_with(MAGIC) {
        let (metadata, _) = messages.next()?.ok_or_else(truncated)?;
        return Ok((schema(parse(&metadata)?.header_as_schema())?, messages));
    }
    let tail = blob.peek(blob.length.saturating_sub(10), 10)?;
    let length =
        tail[..].try_into().ok().and_then(|tail| ipc::reader::read_footer_length(tail).ok()).ok_or_else(truncated)?;
    let bytes = blob.read((blob.length - 10).saturating_sub(length as u64), length.min(MAX_METADATA_BYTES))?;
    let footer = ipc::root_as_footer(&bytes).map_err(|_| Error::damaged("its footer cannot be read"))?;
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    messages.listed = Some(blocks.map(|block| block.offset() as u64).rev().collect());
    Ok((schema(footer.schema())?, messages))
}

/// The bytes of a message's body once it is decompressed, and how many values it claims.
fn measure(batch: ipc::RecordBatch, body: &Blob) -> Result<(u64, u64), Error> {
    let mut bytes = body.length;
    for buffer in
        batch.buffers().into_iter().flatten().filter(|buffer| batch.compression().is_some() && buffer.length() >= 8)
    {
        let claimed =
            body.read(buffer.offset() as u64, 8)?.first_chunk().map_or(0, |length| i64::from_le_bytes(*length));
        bytes = bytes.saturating_add(claimed.max(0) as u64);
    }
    Ok((
        bytes,
        batch.nodes().into_iter().flatten().fold(0, |values: u64, node| values.saturating_add(node.length() as u64)),
    ))
}

/// Whether making it plain could multiply its size.
fn repeats_nested(data: &ArrayData) -> bool {
    let values = data.child_data().last();
    // Views may overlap a little.
    let is_many = |entries: u128| entries > 2 * values.map_or(0, ArrayData::len) as u128 + data.len() as u128;
    let repeats = match data.data_type() {
        DataType::ListView(_) => is_many(data.buffer::<i32>(1)[..data.len()].iter().map(|size| *size as u128).sum()),
        DataType::LargeListView(_) => {
            is_many(data.buffer::<i64>(1)[..data.len()].iter().map(|size| *size as u128).sum())
        }
        DataType::Dictionary(..) | DataType::RunEndEncoded(..) => {
            values.is_some_and(|values| values.data_type().is_nested())
        }
        _ => false,
    };
    repeats || data.child_data().iter().any(repeats_nested)
}

impl IpcReader {
    pub fn open(blob: Blob, limit: usize) -> Result<Self, Error> {
        contained(|| {
            let (schema, messages) = begin(blob)?;
            if schema.flattened_fields().len() > MAX_COLUMNS {
                return Err(Error::too_wide());
            }
            let recorded = recorded::read_columns(schema.metadata().get(COLUMNS_KEY).map(String::as_str))?;
            let plain = schema.fields().iter().map(|field| incoming::plain(field, &mut |leaf| leaf));
            let columns: Vec<_> = plain.map(|field| FileColumn::new(Arc::new(field), &recorded)).collect();
            // Nested columns are made plain a whole batch at a time, and others a slice at a time.
            let value_bytes = if columns.iter().any(|column| column.field.data_type().is_nested()) { 16 } else { 0 };
            let (mut rest, mut groups, mut dictionaries, mut most) =
                (messages.clone(), Vec::new(), HashMap::<i64, u64>::new(), 0);
            while let Some((metadata, body)) = rest.next()? {
                let message = parse(&metadata)?;
                let dictionary = message.header_as_dictionary_batch();
                let batch = dictionary.map_or(message.header_as_record_batch(), |dictionary| dictionary.data());
                let batch = batch
                    .filter(|batch| batch.length() >= 0)
                    .ok_or_else(|| Error::damaged("a message is not a batch"))?;
                let (bytes, values) = measure(batch, &body)?;
                let mut held = bytes.saturating_add(values.saturating_mul(value_bytes));
                match dictionary {
                    Some(dictionary) => {
                        let own = dictionaries.entry(dictionary.id()).or_default();
                        *own = std::mem::take(&mut held).saturating_add(if dictionary.isDelta() { *own } else { 0 });
                    }
                    None => groups.push((batch.length() as u64, body.length)),
                }
                most = dictionaries.values().fold(held, |held, own| held.saturating_add(*own)).max(most);
                if most > limit as u64 {
                    let detail = format!("a record batch needs {most} bytes at once, and the limit is {limit}");
                    return Err(Error::TooLarge {
                        detail,
                        hint: "Write smaller batches, or raise `page_bytes` under [limits].",
                    });
                }
            }
            let facts = Facts { format: Format::Arrow, groups, ..Facts::default() };
            Ok(Self { messages, schema: Arc::new(schema), columns, facts, memory: 2 * most as usize })
        })
    }

    fn plain(&self, column: usize, array: &ArrayRef) -> Result<ArrayRef, Error> {
        if repeats_nested(&array.to_data()) {
            let detail =
                format!("column `{}` has lists or structs that share their values", self.schema.field(column).name());
            return Err(Error::Unsupported { detail, hint: "Write it as plain lists and structs." });
        }
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(array, self.columns[column].field.data_type(), &strictly).map_err(|error| {
            Error::Unsupported {
                detail: format!("column `{}`: {error}", self.schema.field(column).name()),
                hint: "Leave it out with `columns`.",
            }
        })
    }
}

impl Reader for IpcReader {
    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> u64 {
        self.facts.groups.iter().fold(0, |total, (rows, _)| total.saturating_add(*rows))
    }

    fn memory(&self) -> usize {
        self.memory
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let (mut messages, columns, mut dictionaries) = (self.messages.clone(), columns.to_vec(), HashMap::new());
        let (mut held, mut pending) = (Batch { arrays: Vec::new(), rows: 0 }, Vec::new());
        until_error(move || {
            while held.rows == 0 {
                held.arrays.clear();
                let Some((metadata, body)) = messages.next()? else { return Ok(None) };
                let (message, body) = (parse(&metadata)?, Buffer::from(body.read(0, body.length as usize)?));
                let Some(batch) = message.header_as_record_batch() else {
                    let dictionary =
                        message.header_as_dictionary_batch().ok_or_else(|| Error::damaged("it has changed"))?;
                    read_dictionary(&body, dictionary, &self.schema, &mut dictionaries, &message.version())
                        .map_err(Error::damaged)?;
                    continue;
                };
                let batch =
                    read_record_batch(&body, batch, self.schema.clone(), &dictionaries, None, &message.version())
                        .map_err(Error::damaged)?;
                let whole = |column: &usize| match self.columns[*column].field.data_type() {
                    DataType::List(_) | DataType::Struct(_) | DataType::Map(..) => {
                        self.plain(*column, batch.column(*column))
                    }
                    _ => Ok(batch.column(*column).clone()),
                };
                held = Batch { arrays: columns.iter().map(whole).collect::<Result<_, _>>()?, rows: batch.num_rows() };
                let key =
                    message.custom_metadata().into_iter().flatten().find(|pair| pair.key() == Some(REMAINDERS_KEY));
                let (planes, frame) = match recorded::read(REMAINDERS_KEY, key.and_then(|pair| pair.value()))? {
                    Some(Remainders { planes, base64 }) => {
                        (planes, BASE64_STANDARD.decode(base64).map_err(Error::damaged)?)
                    }
                    None => Default::default(),
                };
                pending = remainders::decode(&planes, &frame[..], &columns)?;
            }
            let rows = held.rows.min(BATCH_ROWS);
            let each = columns.iter().zip(&held.arrays).zip(&mut pending);
            let arrays = each
                .map(|((column, array), pending)| pending.restore(&self.plain(*column, &array.slice(0, rows))?))
                .collect::<Result<_, _>>()?;
            held = held.slice(rows, held.rows - rows);
            Ok(Some(Batch { arrays, rows }))
        })
    }
}
