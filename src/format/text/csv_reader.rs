//! Reads CSV as columns of text, pieces in parallel.

use std::sync::atomic::Ordering::Relaxed;

use super::decoder::Decoder;
use super::dialect::{Layout, unguarded};
use super::records::{At, Cell, Piece, Pieces, STRAY_QUOTE};
use super::survey::{self, Survey};
use super::waves::{self, WAVE_BYTES};
use super::{invalid, is_total};
use crate::format::{Batches, Blob, Error, Facts, Format, Opening, Reader, until_error};
use crate::table::buffer::{self, ColumnBuffer};
use crate::table::evidence::Given;
use crate::table::incoming::FileColumn;
use crate::table::{Batch, Kind};

#[derive(Clone)]
pub struct CsvReader {
    blob: Blob,
    how: Opening,
    layout: Layout,
    columns: Vec<FileColumn>,
    /// What stands for NULL where it is not quoted.
    nulls: Vec<String>,
    rows: u64,
    facts: Facts,
    longest_piece: usize,
    /// Each column's longest value.
    longest: Vec<usize>,
}

/// Which of the rows that begin a piece are passed over, and how many of the rest are read.
#[derive(Clone, Copy)]
struct Span {
    skip: u64,
    take: u64,
}

impl CsvReader {
    /// The same file, from other bytes.
    #[cfg(feature = "lake")]
    pub fn over(&self, blob: &Blob, how: &Opening) -> Self {
        Self { blob: blob.clone(), how: how.clone(), ..self.clone() }
    }

    /// A file whose quotes are all inside its values, as in `5" disk`, is one that quotes nothing.
    pub fn open(blob: Blob, how: &Opening) -> Result<Self, Error> {
        match Self::open_with(blob.clone(), how, true) {
            Err(error @ Error::Invalid { hint: STRAY_QUOTE, .. }) => {
                Self::open_with(blob, how, false).map_err(|_| error)
            }
            opened => opened,
        }
    }

    fn open_with(blob: Blob, how: &Opening, has_quotes: bool) -> Result<Self, Error> {
        let layout = Layout::find(&blob, how, has_quotes)?;
        let (options, given, width) = (&how.options, how.options.given(), layout.names.len());
        let nulls = survey::given_null(options).into_iter().collect();
        let mut this = Self {
            blob,
            how: how.clone(),
            layout,
            columns: Vec::new(),
            nulls,
            rows: u64::MAX,
            facts: Facts::default(),
            longest_piece: 0,
            longest: Vec::new(),
        };
        if let Some(footer @ 1..) = options.skip_footer {
            let counts = this.each_piece(|piece, span| Ok(this.each_row(piece, span, false, |_, _| Ok(()))?.0));
            let rows = counts.sum::<Result<u64, _>>()?;
            this.rows = rows.saturating_sub(footer);
        }

        // The first row is surveyed on its own, since it may be no row.
        let (mut first, mut rest, mut longest_piece, mut is_simple) = (Survey::new(width), Survey::new(width), 0, true);
        let survey = |piece: &Piece, span: Span| {
            let own = this.survey(piece, Span { take: span.take.min(1), ..span }, &given)?;
            let others = this.survey(piece, Span { skip: span.skip + 1, take: span.take.saturating_sub(1) }, &given)?;
            Ok((own, others, piece.text.len(), piece.has_checked.load(Relaxed)))
        };
        for surveyed in this.each_piece(survey) {
            let (own, others, length, has_checked) = surveyed?;
            is_simple &= !has_checked;
            if first.rows == 0 { &mut first } else { &mut rest }.merge(Survey { empty_rows: 0, ..own });
            rest.merge(others);
            longest_piece = longest_piece.max(length);
        }
        this.layout.syntax.is_simple = is_simple;
        let doubt = survey::doubt(&this.layout, options, &first, &rest);
        first.merge(rest);
        let longest = first.columns.iter().map(|column| column.evidence.longest).collect();
        let (rows, (columns, dialect)) = (first.rows, first.conclude(&this.layout, options)?);
        let facts = Facts { format: Format::Csv, dialect: Some(dialect.clone()), doubt, ..Facts::default() };
        Ok(Self { longest_piece, longest, columns, rows, nulls: dialect.nulls, facts, ..this })
    }

    fn survey(&self, piece: &Piece, span: Span, given: &Given) -> Result<Survey, Error> {
        let (mut survey, mut total) = (Survey::new(self.layout.names.len()), None);
        (survey.rows, survey.empty_rows) = self.each_row(piece, span, true, |at, cells| {
            total = (cells.len() > 1 && !cells[0].is_quoted && is_total(cells[0].text.trim_ascii())).then_some(at);
            for (cell, column) in cells.iter().zip(&mut survey.columns) {
                column.see(self.value(*cell), given);
            }
            Ok(())
        })?;
        Ok(Survey { total: total.map(At::line), ..survey })
    }

    /// `None` is NULL.
    #[inline]
    fn value<'a>(&self, mut cell: Cell<'a>) -> Option<Cell<'a>> {
        if cell.is_quoted {
            return Some(cell);
        }
        cell.text = if self.layout.trims { cell.text.trim_ascii() } else { cell.text };
        Some(cell).filter(|cell| !cell.text.is_empty() && self.nulls.iter().all(|word| word != cell.text))
    }

    /// Visits the span's rows, and counts them and the empty ones that were skipped.
    fn each_row<'a>(
        &self,
        piece: &'a Piece,
        mut span: Span,
        checks: bool,
        mut visit: impl FnMut(At<'a>, &[Cell<'a>]) -> Result<(), Error>,
    ) -> Result<(u64, u64), Error> {
        let Layout { names, syntax, keeps_empty_rows, .. } = &self.layout;
        let (needed, mut rows, mut empty_rows) =
            (names.iter().rposition(|name| !name.is_empty()).map_or(names.len(), |last| last + 1), 0, 0);
        piece.each(*syntax, |at, cells| {
            let is_empty = cells.iter().all(Cell::is_blank);
            if rows == span.take {
                return Ok(false);
            } else if is_empty && !(*keeps_empty_rows && cells.len().max(1) >= needed) {
                empty_rows += u64::from(cells.len() > 1);
            } else if span.skip > 0 {
                span.skip -= 1;
            } else if checks && !is_empty && (cells.len() < needed || cells.iter().skip(names.len()).any(|cell| !cell.is_blank())) {
                let hint = "Quote any value that holds the delimiter. `header`, `delimiter` and `skip_footer` say where the table is.";
                return Err(invalid(at.line(), format_args!("has {} values, and line {} has {}", cells.len(), self.layout.lines_above + 1, names.len()), hint));
            } else {
                rows += 1;
                visit(at, cells)?;
            }
            Ok(true)
        })?;
        Ok((rows, empty_rows))
    }

    /// The work on each piece, in order.
    fn each_piece<T: Send>(
        &self,
        work: impl Fn(&Piece, Span) -> Result<T, Error> + Send + Sync,
    ) -> impl Iterator<Item = Result<T, Error>> + Send {
        let skip = u64::from(self.layout.has_header).saturating_add(self.how.options.skip_rows.unwrap_or(0) as u64);
        let mut pieces = Pieces::new(Decoder::new(&self.blob, &self.how), self.layout.syntax, self.layout.lines_above);
        let mut left = Span { skip, take: self.rows };
        let next = move || {
            let Some(piece) = pieces.next()? else { return Ok(None) };
            // Rows are counted ahead only while that decides which of them are read.
            let counted = if self.how.options.skip_footer.unwrap_or(0) > 0 { u64::MAX } else { left.skip };
            let ((rows, _), span, size) =
                (self.each_row(&piece, Span { skip: 0, take: counted }, false, |_, _| Ok(()))?, left, piece.text.len());
            left = Span {
                skip: span.skip.saturating_sub(rows),
                take: span.take.saturating_sub(rows.saturating_sub(span.skip)),
            };
            Ok(Some(((piece, span), size)))
        };
        waves::each(next, move |(piece, span)| work(&piece, span))
    }

    fn split(&self, piece: &Piece, span: Span, columns: &[usize]) -> Result<Vec<Batch>, Error> {
        let mut buffers: Vec<_> = columns.iter().map(|_| ColumnBuffer::new(Kind::Text)).collect();
        let (most, mut rows, mut batches) = (buffer::batch_rows(columns.iter().map(|_| Kind::Text)), 0, Vec::new());
        for (buffer, column) in buffers.iter_mut().zip(columns) {
            let room = (self.rows as f64 * piece.text.len() as f64 / self.blob.length as f64 * 1.05) as usize;
            buffer.reserve(room.min(most), (room * self.longest[*column]).min(2 * piece.text.len() / columns.len()));
        }
        let mut finish = |buffers: &mut [ColumnBuffer], rows: usize| {
            batches.push(Batch {
                arrays: buffers.iter_mut().map(|buffer| buffer.finish(rows)).collect::<Result<_, _>>()?,
                rows,
            });
            Ok::<_, Error>(())
        };
        self.each_row(piece, span, false, |_, cells| {
            for (buffer, column) in buffers.iter_mut().zip(columns) {
                match cells.get(*column).and_then(|cell| self.value(*cell)) {
                    Some(cell) => buffer
                        .push_bytes(unguarded(&cell.unescaped(), cell.is_quoted && self.layout.unguards).as_bytes()),
                    None => buffer.push_null(rows),
                }
            }
            rows += 1;
            if rows == most { finish(&mut buffers, std::mem::take(&mut rows)) } else { Ok(()) }
        })?;
        if rows > 0 {
            finish(&mut buffers, rows)?;
        }
        Ok(batches)
    }
}

impl Reader for CsvReader {
    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn memory(&self) -> usize {
        4 * (self.longest_piece + WAVE_BYTES)
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let columns = columns.to_vec();
        until_error(waves::flattened(self.each_piece(move |piece, span| self.split(piece, span, &columns))))
    }
}
