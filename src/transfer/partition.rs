//! Sorts rows by their partition through the spool, so that one file is open at a time however
//! many partitions there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use super::Error;
use super::spool::SpoolFile;
use crate::format::Blob;
use crate::table::present::Presenter;
use crate::table::value::Value;
use crate::table::{Batch, hive};

/// How much is sorted in memory at a time.
pub const RUN_BYTES: usize = 16 << 20;

/// A run on disk is pieces in the order of their folders: two lengths, the folder, and the rows as Arrow IPC.
pub struct Sorter {
    /// With their positions in a batch.
    keys: Vec<(usize, Presenter)>,
    file: Arc<SpoolFile>,
    held: Vec<Batch>,
    held_bytes: usize,
    /// The batch and row of each held row, by folder.
    folders: BTreeMap<String, Vec<(usize, usize)>>,
    rows: u64,
    runs: Vec<Blob>,
}

impl Sorter {
    pub fn new(keys: Vec<(usize, Presenter)>, file: Arc<SpoolFile>) -> Self {
        Self { keys, file, held: Vec::new(), held_bytes: 0, folders: BTreeMap::new(), rows: 0, runs: Vec::new() }
    }

    /// Blocks.
    pub fn add(&mut self, batch: Batch) -> Result<(), Error> {
        let mut folder = String::new();
        for row in 0..batch.rows {
            folder.clear();
            for (position, Presenter { column, field, .. }) in &self.keys {
                let value = Value::at(column.ty.kind(), &batch.arrays[*position], row);
                hive::write_folder(field.name(), column.ty.kind(), &value, &mut folder)
                    .map_err(|misfit| misfit.at(row).locate(self.rows, field.name()))?;
            }
            match self.folders.get_mut(&folder) {
                Some(rows) => rows.push((self.held.len(), row)),
                None => {
                    self.held_bytes += folder.len() + 100;
                    self.folders.insert(folder.clone(), vec![(self.held.len(), row)]);
                }
            }
        }
        self.rows += batch.rows as u64;
        self.held_bytes +=
            24 * batch.rows + batch.arrays.iter().map(|array| array.get_buffer_memory_size()).sum::<usize>();
        self.held.push(batch);
        if self.held_bytes >= RUN_BYTES { self.end_run() } else { Ok(()) }
    }

    fn end_run(&mut self) -> Result<(), Error> {
        let (held, start) = (std::mem::take(&mut self.held), self.file.length());
        let Some(piece_rows) = held.iter().map(|batch| batch.rows).max().filter(|rows| *rows > 0) else {
            return Ok(());
        };
        let kept = (0..held[0].arrays.len()).filter(|position| self.keys.iter().all(|(key, _)| key != position));
        let columns: Vec<Vec<_>> =
            kept.map(|position| held.iter().map(|batch| batch.arrays[position].as_ref()).collect()).collect();
        for (folder, rows) in std::mem::take(&mut self.folders) {
            for rows in rows.chunks(piece_rows) {
                let encode = || {
                    let arrays = columns
                        .iter()
                        .map(|arrays| Ok(("", interleave(arrays, rows)?, true)))
                        .collect::<Result<Vec<_>, ArrowError>>()?;
                    let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
                    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
                    writer.write(&batch).and_then(|()| writer.into_inner())
                };
                let piece = encode()?;
                let head =
                    [&(folder.len() as u64).to_le_bytes(), &(piece.len() as u64).to_le_bytes(), folder.as_bytes()]
                        .concat();
                self.file.append(&[head.into(), piece.into()])?;
            }
        }
        self.held_bytes = 0;
        self.runs.push(self.file.blob_from(start));
        Ok(())
    }

    /// Blocks.
    pub fn finish(mut self) -> Result<Sorted, Error> {
        self.end_run()?;
        let mut sorted = Sorted { next: BinaryHeap::new(), runs: self.runs };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

pub struct Sorted {
    runs: Vec<Blob>,
    /// Each run's next piece: its folder, the run, and its length.
    next: BinaryHeap<Reverse<(String, usize, u64)>>,
}

impl Sorted {
    fn advance(&mut self, run: usize) -> Result<(), Error> {
        let (blob, mut lengths, mut folder) = (&mut self.runs[run], [[0; 8]; 2], String::new());
        if blob.length > 0 {
            blob.read_exact(lengths.as_flattened_mut())?;
            blob.take(u64::from_le_bytes(lengths[0])).read_to_string(&mut folder)?;
            self.next.push(Reverse((folder, run, u64::from_le_bytes(lengths[1]))));
        }
        Ok(())
    }

    /// A folder and some of its rows, without the partition's columns. Blocks.
    pub fn next(&mut self) -> Result<Option<(String, Batch)>, Error> {
        let Some(Reverse((folder, run, length))) = self.next.pop() else { return Ok(None) };
        let mut piece = vec![0; length as usize];
        self.runs[run].read_exact(&mut piece)?;
        self.advance(run)?;
        let batch = StreamReader::try_new(&piece[..], None)?.next().ok_or(Error::Stopped)??;
        Ok(Some((folder, Batch { rows: batch.num_rows(), arrays: batch.columns().to_vec() })))
    }
}
