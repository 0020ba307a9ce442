//! File formats. A writer turns batches into bytes, and a reader turns a [`Blob`] into batches.

mod blob;
mod ipc;
mod options;
#[cfg(feature = "lake")]
mod outline;
mod output;
pub mod parquet;
mod read_options;
mod recorded;
mod remainders;
mod text;

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::table::incoming::FileColumn;
use crate::table::present::Presenter;
use crate::table::{self, Batch, ValueError};
pub use blob::Blob;
pub use options::{Codec, FileOptions, Format, Preset};
#[cfg(feature = "lake")]
pub use outline::{Outline, Part};
pub use read_options::{EmptyRows, ReadOptions};
pub use text::Dialect;

/// The most columns in a file, counting each leaf of a nested one.
pub const MAX_COLUMNS: usize = 4096;
/// The most levels of nesting in a file's schema or values.
pub const MAX_DEPTH: usize = 64;

pub type Batches<'a> = Box<dyn Iterator<Item = Result<Batch, Error>> + Send + 'a>;

/// A file that has been opened and found sound so far. It can be read any number of times.
pub trait Reader: Send + Sync {
    fn columns(&self) -> &[FileColumn];

    fn rows(&self) -> u64;

    /// About the most bytes that reading it holds at once.
    fn memory(&self) -> usize;

    /// These columns of every row, as [`incoming`](table::incoming) describes them. Nothing follows an error.
    fn batches(&self, columns: &[usize]) -> Batches<'_>;

    fn facts(&self) -> &Facts;

    /// A column after all the others that has each row's record's position in the file, if that is not the row's own.
    fn record_column(&self) -> Option<usize> {
        None
    }
}

/// What a file tells of itself, beside its columns.
#[derive(Debug, Default, Clone)]
pub struct Facts {
    pub format: Format,
    pub writer: Option<String>,
    /// The rows and the stored bytes of each row group or record batch.
    pub groups: Vec<(u64, u64)>,
    /// For each column, of Parquet.
    pub storage: Vec<Storage>,
    pub dialect: Option<Dialect>,
    /// Why the file's own word for its columns cannot be taken, and the remedy. A table settles it.
    pub doubt: Option<(String, &'static str)>,
}

/// How a column is stored, over all its leaves and row groups.
#[derive(Debug, Default, Clone, Serialize, ToSchema)]
#[schema(as = ColumnStorage)]
pub struct Storage {
    codecs: BTreeSet<String>,
    encodings: BTreeSet<String>,
    compressed_bytes: u64,
    uncompressed_bytes: u64,
}

/// A file being written.
pub trait Writer: Send {
    /// Adds rows, and returns the bytes that are ready. It may hold about `room` bytes back.
    fn write(&mut self, batch: &Batch, room: usize) -> Result<Vec<Bytes>, Error>;

    /// Returns the bytes that are ready, however few.
    fn flush(&mut self) -> Result<Vec<Bytes>, Error>;

    /// The file's size if it ended now, less any footer, or somewhat more.
    fn size(&self) -> usize;

    /// Returns the rest of the file. Nothing else marks its end. `notes` go where the format has room.
    fn finish(self: Box<Self>, notes: &[(&str, String)]) -> Result<Vec<Bytes>, Error>;
}

pub fn writer(presenters: Vec<Presenter>, options: &FileOptions) -> Result<Box<dyn Writer>, Error> {
    Ok(match options.format() {
        Format::Parquet => Box::new(parquet::ParquetWriter::new(presenters, options.clone())?),
        Format::Arrow => Box::new(ipc::IpcWriter::new(presenters, options)?),
        Format::Csv | Format::Jsonl => Box::new(text::TextWriter::new(presenters, options)),
    })
}

/// How files are to be opened.
#[derive(Clone)]
pub struct Opening {
    pub options: ReadOptions,
    /// Bounds the decoded pages, the record batch or the record that is held at once.
    pub page_limit: usize,
    /// Whether JSON's objects and arrays are read as structs and lists, and not as their text.
    pub is_nested: bool,
    pub cancel: CancellationToken,
}

/// What other kinds of file begin with.
const FOREIGN: [(&[u8], &str, &str); 7] = [
    (b"\x1f\x8b", "compressed with gzip", "Unpack it first."),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it first."),
    (b"PK\x03\x04", "a zip archive or an Excel workbook", "Unpack it, or save the sheet as CSV UTF-8."),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook", "Save the sheet as CSV UTF-8."),
    (b"Obj\x01", "Avro", "Write it as Parquet."),
    (b"<?xml", "XML", "Send Parquet, Arrow, CSV or JSON."),
    (b"<!DOCTYPE", "a web page", "Check the download that it came from."),
];

/// Tells the format from the file's first bytes, unless the options name it.
fn format_of(blob: &Blob, how: &Opening) -> Result<Format, Error> {
    if blob.length == 0 {
        let hint = "Send the file as the body: curl -X POST -T FILE, or --data-binary @FILE.";
        return Err(Error::Invalid { detail: "the file is empty".to_owned(), hint });
    }
    let (head, tail) = (blob.peek(0, 16)?, blob.peek(blob.length.saturating_sub(5), 5)?);
    // A header may begin with PARENT, and a line end in PAR1. A footer's length ends in a byte that text lacks.
    let has_footer = matches!(&tail[..], [0..=8, b'P', b'A', b'R', b'1' | b'E']);
    Ok(match how.options.input_format {
        Some(format) => format,
        None if has_footer || head.starts_with(b"PAR1") && head.get(4).is_none_or(|byte| *byte <= 0x15) => {
            Format::Parquet
        }
        None if ipc::begins(&head) => Format::Arrow,
        None if let Some((_, what, hint)) = FOREIGN.iter().find(|(magic, ..)| head.starts_with(magic)) => {
            return Err(Error::Unsupported { detail: format!("the file is {what}"), hint });
        }
        None => text::format_of(blob, how)?,
    })
}

pub fn open(blob: Blob, how: &Opening) -> Result<Box<dyn Reader>, Error> {
    Ok(match format_of(&blob, how)? {
        Format::Parquet => Box::new(parquet::ParquetReader::open(blob, how.page_limit)?),
        Format::Arrow => Box::new(ipc::IpcReader::open(blob, how.page_limit)?),
        Format::Csv => Box::new(text::CsvReader::open(blob, how)?),
        Format::Jsonl => Box::new(text::JsonReader::open(blob, how)?),
    })
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Request(#[from] table::Error),
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error("{detail}")]
    Invalid { detail: String, hint: &'static str },
    #[error("{detail}")]
    Unsupported { detail: String, hint: &'static str },
    #[error("{detail}")]
    TooLarge { detail: String, hint: &'static str },
    #[error("cannot read the file back from disk: {0}")]
    Io(#[from] std::io::Error),
    #[error("cannot write the file: {0}")]
    Write(String),
    #[error("the work was cancelled")]
    Cancelled,
}

impl Error {
    fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Invalid { detail: format!("the file is damaged: {cause}"), hint: "Write or copy the file again." }
    }

    fn too_wide() -> Self {
        Self::TooLarge {
            detail: format!("the file has more than {MAX_COLUMNS} columns"),
            hint: "Write it with only the columns that you need.",
        }
    }

    fn write(cause: impl ToString) -> Self {
        Self::Write(cause.to_string())
    }
}

impl From<::parquet::errors::ParquetError> for Error {
    fn from(error: ::parquet::errors::ParquetError) -> Self {
        Self::write(error)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::write(error)
    }
}

/// Runs a library's decoder, which may panic on bytes that it did not expect.
pub fn contained<T>(decode: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Error::damaged("its data contradicts its own description")))
}

/// Ends an iterator at its first error.
fn until_error<'a>(mut next: impl FnMut() -> Result<Option<Batch>, Error> + Send + 'a) -> Batches<'a> {
    let mut failed = false;
    Box::new(std::iter::from_fn(move || {
        let item = if failed { None } else { contained(&mut next).transpose() };
        failed |= matches!(item, Some(Err(_)));
        item
    }))
}
