//! A row group's remainders, which follow it in the file.

use std::hash::Hasher;
use std::io::Read;

use parquet::file::metadata::RowGroupMetaData;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::format::remainders::{self, Pending, Plane};
use crate::format::{Blob, Error};

/// Where one row group's remainders are.
#[derive(Debug, Serialize, Deserialize)]
pub struct Block {
    pub row_group: usize,
    /// The file's bytes from `start` to `offset` are the row group, and the block follows.
    pub start: u64,
    pub offset: u64,
    pub length: u64,
    /// XXH3-64 of the row group and the block together, in hex. A tool that rewrites a file may
    /// keep the footer key and drop or move the bytes, and this tells.
    pub xxh3: String,
    pub planes: Vec<Plane>,
}

impl Block {
    /// The remainders of each of these columns, or `None` if the block is not this row group's own.
    pub fn read(
        &self,
        file: &Blob,
        group: &RowGroupMetaData,
        columns: &[usize],
    ) -> Result<Option<Vec<Pending>>, Error> {
        let first =
            group.columns().first().map(|chunk| chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()));
        let adjoins = first == Some(self.start as i64)
            && self.offset.checked_sub(self.start) == Some(group.compressed_size() as u64);
        let (true, Ok(block)) = (adjoins, file.slice(self.offset, self.length)) else {
            return Ok(None);
        };

        let (mut hashed, mut hasher) =
            (file.slice(self.start, self.offset - self.start + self.length)?, XxHash3_64::new());
        let mut chunk = vec![0; 256 << 10];
        while let read @ 1.. = Read::read(&mut hashed, &mut chunk)? {
            hasher.write(&chunk[..read]);
        }
        if format!("{:016x}", hasher.finish()) != self.xxh3 {
            return Ok(None);
        }
        remainders::decode(&self.planes, block, columns).map(Some)
    }
}
