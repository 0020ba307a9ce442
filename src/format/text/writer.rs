//! Writes CSV or JSON Lines, slices of a batch in parallel.

use arrow::array::Array;
use bytes::Bytes;
use rayon::prelude::*;

use super::cells;
use crate::format::{Error, FileOptions, Format, Writer};
use crate::table::present::Presenter;
use crate::table::{Batch, ValueError, json};

const SLICE_ROWS: usize = 2048;
/// So much is held back that a small file goes whole, and an early failure still gets a status.
const HELD_BYTES: usize = 1 << 20;

pub struct TextWriter {
    presenters: Vec<Presenter>,
    is_csv: bool,
    guards: bool,
    held: Vec<Bytes>,
    size: usize,
    rows: u64,
}

impl TextWriter {
    /// Every name in a header is quoted, by which a reader knows that the rest is meant as it is.
    pub fn new(presenters: Vec<Presenter>, options: &FileOptions) -> Self {
        let (is_csv, guards) = (options.format() == Format::Csv, options.formula_guard.unwrap_or(true));
        let mut header = Vec::from(if options.bom { "\u{feff}" } else { "" });
        for (position, presenter) in presenters.iter().enumerate().filter(|_| is_csv) {
            cells::quoted(presenter.field.name(), guards, &mut header);
            header.push(if position + 1 == presenters.len() { b'\n' } else { b',' });
        }
        Self { presenters, is_csv, guards, size: header.len(), held: vec![header.into()], rows: 0 }
    }

    fn lines(&self, batch: &Batch, rows_before: u64) -> Result<Bytes, ValueError> {
        let mut out = Vec::with_capacity(
            batch.rows * (self.size / self.rows.max(1) as usize).min(HELD_BYTES / SLICE_ROWS) * 9 / 8,
        );
        let mut presenters = self.presenters.clone();
        let each = presenters.iter_mut().zip(&batch.arrays);
        let present = each.map(|(presenter, exact)| {
            Ok(presenter.present(exact).map_err(|misfit| misfit.locate(rows_before, presenter.field.name()))?.array)
        });
        let arrays = present.collect::<Result<Vec<_>, ValueError>>()?;
        let names = presenters.iter().map(|presenter| presenter.field.name().as_str());
        let columns: Vec<_> = match self.is_csv {
            true => arrays
                .iter()
                .enumerate()
                .map(|(position, array)| (array.nulls(), cells::csv(array, self.guards, position == 0)))
                .collect(),
            false => vec![(None, json::object(names.zip(arrays.iter().map(cells::json))))],
        };
        for row in 0..batch.rows {
            for ((nulls, write), presenter) in columns.iter().zip(&presenters) {
                if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                    write(row, &mut out)
                        .map_err(|misfit| misfit.at(row).locate(rows_before, presenter.field.name()))?;
                }
                out.push(b',');
            }
            out.pop();
            out.push(b'\n');
        }
        Ok(out.into())
    }
}

impl Writer for TextWriter {
    fn write(&mut self, batch: &Batch, _: usize) -> Result<Vec<Bytes>, Error> {
        let slice = |start: usize| {
            self.lines(&batch.slice(start, SLICE_ROWS.min(batch.rows - start)), self.rows + start as u64)
        };
        let slices: Vec<_> = (0..batch.rows).into_par_iter().step_by(SLICE_ROWS).map(slice).collect();
        for lines in slices {
            self.size += self.held.push_mut(lines?).len();
        }
        self.rows += batch.rows as u64;
        let is_plenty = self.held.iter().map(Bytes::len).sum::<usize>() >= HELD_BYTES;
        if is_plenty { self.flush() } else { Ok(Vec::new()) }
    }

    fn flush(&mut self) -> Result<Vec<Bytes>, Error> {
        Ok(std::mem::take(&mut self.held))
    }

    fn size(&self) -> usize {
        self.size
    }

    fn finish(self: Box<Self>, _: &[(&str, String)]) -> Result<Vec<Bytes>, Error> {
        Ok(self.held)
    }
}
