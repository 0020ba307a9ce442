//! Hands pages to the library's decoders. Its own page reader allocates whatever a header claims
//! and inflates without a bound, and neither could be caught afterwards.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::thrift::{self, Seen};
use super::{codecs, delta};
use crate::format::{Blob, Error};

const MAX_HEADER_BYTES: usize = 16 << 20;

const DATA: u32 = 0;
const DICTIONARY: u32 = 2;
const DATA_V2: u32 = 3;

#[derive(Debug, Default, Clone)]
pub struct Header {
    kind: u32,
    full_bytes: u32,
    stored_bytes: u32,
    crc: Option<u32>,
    pub values: u32,
    encoding: u32,
    /// Of repetition and of definition levels: in v1 their encodings, and in v2 their bytes.
    levels: [u32; 2],
    nulls: u32,
    rows: u32,
    uncompressed: bool,
    /// Where its bytes begin in the chunk.
    offset: u64,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<(Self, usize)> {
        let mut header = Self::default();
        let length = thrift::walk(bytes, &mut |path, seen| {
            let Seen::Number(number) = seen else { return Some(()) };
            let field = match path {
                [1] => &mut header.kind,
                [2] => &mut header.full_bytes,
                [3] => &mut header.stored_bytes,
                [5 | 7 | 8, 1] => &mut header.values,
                [5 | 7, 2] | [8, 4] => &mut header.encoding,
                [5, 4] | [8, 6] => &mut header.levels[0],
                [5, 3] | [8, 5] => &mut header.levels[1],
                [8, 2] => &mut header.nulls,
                [8, 3] => &mut header.rows,
                _ => {
                    header.crc = header.crc.or((path == [4]).then_some(number as u32));
                    header.uncompressed |= path == [8, 7] && number == 0;
                    return Some(());
                }
            };
            *field = i32::try_from(number).ok()?.try_into().ok()?;
            Some(())
        })?;
        Some((header, length))
    }

    pub fn is_dictionary(&self) -> bool {
        self.kind == DICTIONARY
    }
}

/// The bytes of pages that one batch has taken, against their limit.
#[derive(Clone)]
pub struct Meter {
    taken: Arc<AtomicUsize>,
    limit: usize,
    /// The library passes errors on as text, so ours wait here.
    failure: Arc<Mutex<Option<Error>>>,
}

impl Meter {
    pub fn new(limit: usize) -> Self {
        Self { taken: Arc::default(), limit, failure: Arc::default() }
    }

    fn fail(&self, error: Error) -> ParquetError {
        let text = ParquetError::General(error.to_string());
        self.failure.lock().unwrap().get_or_insert(error);
        text
    }

    pub fn explain(&self, error: impl std::fmt::Display) -> Error {
        self.failure.lock().unwrap().take().unwrap_or_else(|| Error::damaged(error))
    }

    pub fn reset(&self) {
        self.taken.store(0, Ordering::Relaxed);
    }

    pub fn take(&self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.limit && self.taken.fetch_add(bytes, Ordering::Relaxed) + bytes <= self.limit {
            return Ok(());
        }
        Err(Error::TooLarge {
            detail: format!(
                "the file has pages that together decode to more than {}",
                bytesize::ByteSize(self.limit as u64)
            ),
            hint: "Write it with smaller pages (pyarrow: write_batch_size), or raise `page_bytes` under [limits].",
        })
    }
}

/// Where a chunk's pages begin. Some writers give a dictionary's offset as zero where there is none, and a
/// size that leaves out headers.
pub fn start_of(chunk: &ColumnChunkMetaData) -> u64 {
    let data = chunk.data_page_offset();
    chunk.dictionary_page_offset().filter(|offset| *offset > 0 && (*offset < data || data == 0)).unwrap_or(data) as u64
}

/// One column's pages in one row group.
#[derive(Clone)]
pub struct Pages {
    chunk: Blob,
    column: ColumnDescPtr,
    codec: Compression,
    meter: Meter,
    offset: u64,
    values_left: u64,
    peeked: Option<Header>,
}

impl Pages {
    pub fn new(file: &Blob, chunk: &ColumnChunkMetaData, meter: Meter) -> Result<Self, Error> {
        if chunk.compression() == Compression::LZO || chunk.file_path().is_some_and(|path| !path.is_empty()) {
            let detail = "the file uses LZO, or keeps its data in other files".to_owned();
            return Err(Error::Unsupported { detail, hint: "Write it again as one file, with snappy or zstd." });
        }
        let start = start_of(chunk);
        Ok(Self {
            chunk: file.slice(start, file.length.saturating_sub(start))?,
            column: chunk.column_descr_ptr(),
            codec: chunk.compression(),
            meter,
            offset: 0,
            values_left: chunk.num_values().try_into().map_err(Error::damaged)?,
            peeked: None,
        })
    }

    fn damaged(&self, how: &str) -> Error {
        Error::damaged(format!("a page of column `{}` {how}", self.column.path().string()))
    }

    pub fn next_header(&mut self) -> Result<Option<Header>, Error> {
        let mut window = 256;
        while self.peeked.is_none() && self.values_left > 0 {
            let bytes = self.chunk.peek(self.offset, window)?;
            let Some((mut header, length)) = Header::parse(&bytes) else {
                if bytes.len() < window || window >= MAX_HEADER_BYTES {
                    return Err(self.damaged("has no readable header"));
                }
                window *= 16;
                continue;
            };
            header.offset = self.offset + length as u64;
            self.chunk.slice(header.offset, header.stored_bytes.into())?;
            match header.kind {
                DICTIONARY if self.offset == 0 => {}
                DATA | DATA_V2 => {
                    let left = self.values_left.checked_sub(header.values.into());
                    self.values_left = left.ok_or_else(|| self.damaged("has more values than its column"))?;
                }
                _ => return Err(self.damaged("is of a kind that does not belong there")),
            }
            self.offset = header.offset + u64::from(header.stored_bytes);
            self.peeked = Some(header);
        }
        Ok(self.peeked.take())
    }

    /// The bytes that each decoded value takes, beside any text.
    pub fn value_bytes(&self) -> usize {
        16 + if self.column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY {
            self.column.type_length() as usize
        } else {
            0
        }
    }

    /// The memory that a page takes once decoded. A flat column's values are decoded a batch at a
    /// time, but one row of a list can hold them all.
    pub fn cost(&self, header: &Header) -> usize {
        let per_value = match header.encoding {
            _ if header.is_dictionary() || self.column.max_rep_level() > 0 => self.value_bytes(),
            6 | 7 => 8,
            _ => 0,
        };
        (header.full_bytes.max(header.stored_bytes) as usize)
            .saturating_add(per_value.saturating_mul(header.values as usize))
    }

    fn read(&mut self) -> Result<Option<Page>, Error> {
        let Some(header) = self.next_header()? else { return Ok(None) };
        self.meter.take(self.cost(&header))?;
        let stored = self.chunk.read(header.offset, header.stored_bytes as usize)?;
        if header.crc.is_some_and(|crc| crc != crc32fast::hash(&stored)) {
            return Err(self.damaged("fails its checksum"));
        }
        let buf =
            self.inflate(&header, stored).ok_or_else(|| self.damaged("does not decompress to its stated size"))?;
        let encoding = |number| {
            Encoding::VARIANTS.iter().copied().find(|known| *known as u32 == number).ok_or_else(|| Error::Unsupported {
                detail: format!("column `{}` has the unknown encoding {number}", self.column.path().string()),
                hint: "Write the file again with its writer's default encodings.",
            })
        };
        let (num_values, [repetition, definition]) = (header.values, header.levels);
        if header.is_dictionary() {
            if num_values as usize > buf.len() * 8 {
                return Err(self.damaged("has more values than bytes"));
            }
            return Ok(Some(Page::DictionaryPage {
                buf,
                num_values,
                encoding: encoding(header.encoding)?,
                is_sorted: false,
            }));
        }
        let shared = self.shared_bytes(&header, encoding(header.encoding)?, &buf);
        self.meter.take(shared.ok_or_else(|| self.damaged("has lengths that cannot be read"))? as usize)?;
        Ok(Some(match header.kind {
            DATA => Page::DataPage {
                buf,
                num_values,
                encoding: encoding(header.encoding)?,
                def_level_encoding: encoding(definition)?,
                rep_level_encoding: encoding(repetition)?,
                statistics: None,
            },
            _ => Page::DataPageV2 {
                buf,
                num_values,
                encoding: encoding(header.encoding)?,
                num_nulls: header.nulls,
                num_rows: header.rows,
                def_levels_byte_len: definition,
                rep_levels_byte_len: repetition,
                is_compressed: false,
                statistics: None,
            },
        }))
    }

    fn inflate(&self, header: &Header, stored: Bytes) -> Option<Bytes> {
        if header.uncompressed || self.codec == Compression::UNCOMPRESSED {
            return Some(stored);
        }
        let levels = if header.kind == DATA_V2 { header.levels[0] + header.levels[1] } else { 0 };
        let (levels, values) = stored.split_at_checked(levels as usize)?;
        let mut page = levels.to_vec();
        codecs::decompress(self.codec, values, (header.full_bytes as usize).checked_sub(levels.len())?, &mut page)?;
        Some(page.into())
    }

    /// The bytes that a delta-encoded page's values share as prefixes, which decoding copies out.
    fn shared_bytes(&self, header: &Header, encoding: Encoding, mut page: &[u8]) -> Option<u64> {
        if !matches!(encoding, Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY) {
            return Some(0);
        }
        for (most, stated) in [self.column.max_rep_level(), self.column.max_def_level()].into_iter().zip(header.levels)
        {
            let length = match header.kind {
                DATA_V2 => stated,
                _ if most == 0 => 0,
                _ if stated == Encoding::RLE as u32 => u32::from_le_bytes(page.split_off(..4)?.try_into().ok()?),
                _ => return None,
            };
            page.split_off(..length as usize)?;
        }
        if page.is_empty() {
            return Some(0);
        }
        let mut sum = || delta::sum_lengths(&mut page, header.values.into());
        let prefixes = if encoding == Encoding::DELTA_BYTE_ARRAY { sum()? } else { 0 };
        sum().map(|_| prefixes)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        self.read().map_err(|error| self.meter.fail(error))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.peeked = self.next_header().map_err(|error| self.meter.fail(error))?;
        let describe = |header: &Header| PageMetadata {
            num_rows: None,
            num_levels: Some(header.values as usize),
            is_dict: header.is_dictionary(),
        };
        Ok(self.peeked.as_ref().map(describe))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.next_header().map(drop).map_err(|error| self.meter.fail(error))
    }

    /// A row may go on in the next page, whatever that page's version.
    fn at_record_boundary(&mut self) -> Result<bool, ParquetError> {
        Ok(self.peeked.is_none() && self.values_left == 0)
    }
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
