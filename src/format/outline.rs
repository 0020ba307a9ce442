//! What opening a file has found, apart from its bytes, so that it can be kept for later reads.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use super::parquet::{ParquetFile, Pass};
use super::text::{CsvReader, JsonReader};
use super::{Batches, Blob, Error, Facts, Format, Opening, Reader, format_of};
use crate::table::incoming::FileColumn;

pub enum Outline {
    Parquet(Box<ParquetFile>),
    Csv(Box<CsvReader>),
    Json(Box<JsonReader>),
}

/// What can be read on its own: a row group, or all of a text file.
pub struct Part {
    pub index: usize,
    /// Counted in the file.
    pub rows: Range<u64>,
    /// The most that are decoded at once.
    pub batch_rows: usize,
}

impl Part {
    /// Smaller ones are read several at a time, each on one thread.
    pub fn is_large(&self) -> bool {
        self.rows.end - self.rows.start > 200_000
    }
}

impl Outline {
    /// Reads a Parquet file's footer, or all of a text file.
    pub fn new(blob: Blob, how: &Opening) -> Result<Self, Error> {
        let none = Vec::new().into();
        Ok(match format_of(&blob, how)? {
            Format::Parquet => Self::Parquet(ParquetFile::open(&blob)?.into()),
            Format::Csv => Self::Csv(CsvReader::open(blob, how)?.over(&none, how).into()),
            Format::Jsonl => Self::Json(JsonReader::open(blob, how)?.over(&none, how).into()),
            Format::Arrow => {
                let detail = "the file is Arrow, which a lake does not read".to_owned();
                return Err(Error::Unsupported { detail, hint: "Convert it to Parquet." });
            }
        })
    }

    pub fn columns(&self) -> &[FileColumn] {
        match self {
            Self::Parquet(file) => &file.columns,
            Self::Csv(reader) => reader.columns(),
            Self::Json(reader) => reader.columns(),
        }
    }

    pub fn facts(&self) -> &Facts {
        match self {
            Self::Parquet(file) => &file.facts,
            Self::Csv(reader) => reader.facts(),
            Self::Json(reader) => reader.facts(),
        }
    }

    pub fn parquet(&self) -> Option<&ParquetFile> {
        if let Self::Parquet(file) = self { Some(file) } else { None }
    }

    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        1000 * (1 + self.columns().len()) + self.parquet().map_or(0, |file| file.metadata.memory_size())
    }

    pub fn parts(&self) -> Vec<Part> {
        let rows = match self {
            Self::Parquet(file) => file.facts.groups.iter().map(|(rows, _)| *rows).collect(),
            Self::Csv(reader) => vec![reader.rows()],
            Self::Json(reader) => vec![reader.rows()],
        };
        let mut end = 0_u64;
        let part = |(index, rows)| {
            let start = end;
            end = start.saturating_add(rows);
            Part { index, rows: start..end, batch_rows: usize::MAX }
        };
        rows.into_iter().enumerate().map(part).filter(|part| !part.rows.is_empty()).collect()
    }

    /// The bytes that these columns of a part are read from, in a file of this length.
    pub fn ranges(&self, part: &Part, columns: &[usize], length: u64) -> Vec<Range<u64>> {
        self.parquet().map_or_else(|| std::iter::once(0..length).collect(), |file| file.ranges(part.index, columns))
    }

    /// Gives `work` these columns of a part, from the same file's bytes. `keep` is for a file that
    /// [can be cut](ParquetFile::can_cut).
    pub fn read<T>(
        &self,
        blob: &Blob,
        how: &Opening,
        part: &Part,
        columns: &[usize],
        keep: Option<BooleanBuffer>,
        work: impl FnOnce(&mut Batches) -> T,
    ) -> T {
        match self {
            Self::Parquet(file) => {
                let batch_rows = file.likely_batch_rows(part.index, columns).min(part.batch_rows);
                let pass = Pass { row_group: part.index, batch_rows, keep, is_parallel: part.is_large() };
                work(&mut file.batches(blob, how.page_limit, vec![pass], columns))
            }
            Self::Csv(reader) => work(&mut reader.over(blob, how).batches(columns)),
            Self::Json(reader) => work(&mut reader.over(blob, how).batches(columns)),
        }
    }
}
