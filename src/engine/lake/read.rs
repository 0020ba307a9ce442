//! One file's rows that a scan keeps. The filter's columns are read first, and the others only where it passes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;

use super::error::stopped;
use super::filter::Filter;
use super::outlines::{Access, READERS};
use super::wanted::{Bound, Wanted};
use crate::engine::{Error, Tally};
use crate::format::{Blob, Outline, Part};
use crate::table::Batch;
use crate::table::incoming::{self, FileColumn};

/// A filter's verdicts on a whole row group are held, at a bit for each row.
const MAX_CUT_ROWS: u64 = 1 << 27;

pub struct FileReader {
    wanted: Arc<Wanted>,
    filter: Option<Arc<Filter>>,
    /// Its position in the table.
    pub index: usize,
    access: Access,
    pub outline: Arc<Outline>,
    /// For each of the table's columns.
    pub found: Vec<Option<(usize, FileColumn)>>,
    deleted: Vec<u64>,
    /// As [`Wanted::absent_key`] gives it.
    absent_key: Option<String>,
    is_counted: AtomicBool,
}

/// The position of the `index`th row that is kept, or of that row if all are.
fn nth(keep: Option<&BooleanBuffer>, index: usize) -> u64 {
    keep.and_then(|keep| keep.set_indices().nth(index)).unwrap_or(index) as u64
}

impl FileReader {
    pub async fn open(wanted: Arc<Wanted>, filter: Option<Arc<Filter>>, index: usize) -> Result<Self, Error> {
        let (table, access) = (wanted.table.clone(), wanted.table.access(&wanted.table.files[index]));
        let outline = table.outlines.get(access.clone()).await?;
        let found = table.find_in(&outline).map_err(|error| access.explain(error))?;
        let deleted = match table.files[index].deleted.is_some() {
            true => tokio::task::spawn_blocking(move || table.deleted_rows(index)).await.map_err(stopped)??,
            false => Vec::new(),
        };
        let absent_key = wanted.absent_key(index, &found);
        Ok(Self { wanted, filter, index, access, outline, found, deleted, absent_key, is_counted: false.into() })
    }

    /// The positions in the file of the filter's columns, of the wanted ones, or of both.
    fn columns(&self, of_filter: bool, of_wanted: bool) -> Vec<usize> {
        let each = self
            .filter
            .iter()
            .filter(|_| of_filter)
            .map(|filter| &filter.wanted)
            .chain(of_wanted.then_some(&*self.wanted));
        let positions =
            each.flat_map(|wanted| &wanted.views).filter_map(|view| Some(self.found[view.column].as_ref()?.0));
        Vec::from_iter(positions.collect::<BTreeSet<_>>())
    }

    fn deleted_among(&self, rows: &Range<u64>) -> &[u64] {
        let after = |end: u64| self.deleted.partition_point(|row| *row < end);
        &self.deleted[after(rows.start)..after(rows.end)]
    }

    pub fn rows_in(&self, part: &Part) -> u64 {
        part.rows.end - part.rows.start - self.deleted_among(&part.rows).len() as u64
    }

    /// The bytes that a part is read from. Its file now counts as scanned, unless there are none.
    pub fn claim(&self, part: &Part, tally: &Tally) -> Vec<Range<u64>> {
        let ranges = self.outline.ranges(part, &self.columns(true, true), self.access.meta.size);
        if !ranges.is_empty() && !self.is_counted.swap(true, Relaxed) {
            tally.files.fetch_add(1, Relaxed);
        }
        ranges
    }

    /// Blocks. `is_over` tells when nobody wants the rows any more.
    pub fn read(
        &self,
        part: &Part,
        tally: &Tally,
        is_over: impl Fn() -> bool,
        mut take: impl FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let blob = self.access.open(self.claim(part, tally), tally.bytes.clone())?;
        let mut take = |batch| {
            if let Some(key) = &self.absent_key {
                tally.absent_key.get_or_init(|| key.clone());
            }
            take(batch)
        };
        let reading = Reading {
            file: self,
            part,
            blob,
            is_over: &is_over,
            is_parallel: part.is_large() || self.outline.parquet().is_none(),
        };
        let own = self.columns(false, true);
        let can_cut = self.outline.parquet().is_some_and(|file| file.can_cut(part.index, &own))
            && part.rows.end - part.rows.start <= MAX_CUT_ROWS;
        if self.filter.is_none() || !can_cut {
            let columns = self.columns(true, true);
            let (wanted, tested) = (self.bind(&self.wanted, &columns)?, self.bind_filter(&columns)?);
            return reading.each(&columns, None, |raw, start| {
                let keep = reading.kept(&raw, part.rows.start + start, tested.as_ref())?;
                reading.give(&wanted, raw, keep.as_ref(), |index| part.rows.start + start + index, &mut take)
            });
        }

        let (columns, mut keep) = (self.columns(true, false), BooleanBufferBuilder::new(0));
        let tested = self.bind_filter(&columns)?;
        reading.each(&columns, None, |raw, start| {
            keep.append_buffer(
                &reading
                    .kept(&raw, part.rows.start + start, tested.as_ref())?
                    .unwrap_or_else(|| BooleanBuffer::new_set(raw.rows)),
            );
            Ok(())
        })?;
        let (keep, wanted) = (keep.finish(), self.bind(&self.wanted, &own)?);
        match keep.count_set_bits() {
            0 => Ok(()),
            // Finding a value costs about what decoding three in a row does.
            kept if kept < keep.len() / 3 => reading.each(&own, Some(keep.clone()), |raw, start| {
                reading.give(
                    &wanted,
                    raw,
                    None,
                    |index| part.rows.start + nth(Some(&keep), (start + index) as usize),
                    &mut take,
                )
            }),
            _ => reading.each(&own, None, |raw, start| {
                let keep = keep.slice(start as usize, raw.rows);
                reading.give(&wanted, raw, Some(&keep), |index| part.rows.start + start + index, &mut take)
            }),
        }
    }

    fn bind<'a>(&self, wanted: &'a Wanted, columns: &[usize]) -> Result<Bound<'a>, Error> {
        Bound::new(wanted, self.index, &self.found, columns)
    }

    fn bind_filter(&self, columns: &[usize]) -> Result<Option<(&Filter, Bound<'_>)>, Error> {
        self.filter.as_deref().map(|filter| Ok((filter, self.bind(&filter.wanted, columns)?))).transpose()
    }
}

struct Reading<'a> {
    file: &'a FileReader,
    part: &'a Part,
    blob: Blob,
    is_over: &'a dyn Fn() -> bool,
    is_parallel: bool,
}

impl Reading<'_> {
    fn on_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.is_parallel { READERS.install(work) } else { work() }
    }

    /// Visits batches of these columns, each with the number of rows that came before it.
    fn each(
        &self,
        columns: &[usize],
        keep: Option<BooleanBuffer>,
        mut visit: impl FnMut(Batch, u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (FileReader { outline, access, .. }, mut start) = (self.file, 0);
        outline.read(&self.blob, &access.how, self.part, columns, keep, |batches| {
            while let Some(batch) = self.on_pool(|| batches.next()) {
                if (self.is_over)() {
                    return Err(Error::Cancelled);
                }
                for (piece, _) in incoming::pieces(batch.map_err(|error| access.explain(error))?) {
                    let rows = piece.rows as u64;
                    visit(piece, start)?;
                    start += rows;
                }
            }
            Ok(())
        })
    }

    /// The kept rows of a batch. `rows_before` tells how many of the file's come before one of all its rows.
    fn present(
        &self,
        bound: &Bound,
        raw: &Batch,
        keep: Option<&BooleanBuffer>,
        rows_before: impl Fn(u64) -> u64 + Sync,
    ) -> Result<RecordBatch, Error> {
        let (kept, is_parallel) = (keep.map(|keep| raw.filter(&keep.clone().into())).transpose()?, self.is_parallel);
        let presented = self.on_pool(|| {
            bound.present(kept.as_ref().unwrap_or(raw), is_parallel, |index| rows_before(nth(keep, index)))
        });
        presented.map_err(|error| self.file.access.explain(error))
    }

    fn give(
        &self,
        bound: &Bound,
        raw: Batch,
        keep: Option<&BooleanBuffer>,
        rows_before: impl Fn(u64) -> u64 + Sync,
        take: &mut impl FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if keep.is_some_and(|keep| keep.count_set_bits() == 0) {
            Ok(())
        } else {
            take(self.present(bound, &raw, keep, rows_before)?)
        }
    }

    /// Which rows of a batch are not deleted and pass the filter. `None` is all. `start` counts in the file.
    fn kept(&self, raw: &Batch, start: u64, tested: Option<&(&Filter, Bound)>) -> Result<Option<BooleanBuffer>, Error> {
        let without = |rows: &mut dyn Iterator<Item = usize>| {
            let mut keep = BooleanBufferBuilder::new(raw.rows);
            keep.append_n(raw.rows, true);
            rows.for_each(|row| keep.set_bit(row, false));
            keep.finish()
        };
        let deleted =
            self.file.deleted_among(&(start..start + raw.rows as u64)).iter().map(|row| (row - start) as usize);
        let live = (deleted.len() > 0).then(|| without(&mut deleted.clone()));
        let Some((filter, bound)) = tested else { return Ok(live) };
        let passes = filter.verdicts(&self.present(bound, raw, live.as_ref(), |index| start + index)?)?;
        let Some(live) = live else { return Ok(Some(passes)) };
        Ok(Some(without(
            &mut live.set_indices().zip(&passes).filter(|(_, passes)| !passes).map(|(row, _)| row).chain(deleted),
        )))
    }
}
