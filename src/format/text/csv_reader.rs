//! Reads CSV as columns of text, pieces in parallel.

use rayon::prelude::*;

use super::decoder::{Decoder, PIECE_BYTES};
use super::dialect::{Dialect, Layout, unguarded};
use super::records::{At, Cell, Piece, Pieces, Raw, STRAY_QUOTE};
use super::{invalid, is_total};
use crate::format::{Batches, Blob, Error, Facts, Format, Opening, Reader, until_error};
use crate::table::buffer::{self, ColumnBuffer};
use crate::table::evidence::{Evidence, Given, Token};
use crate::table::incoming::FileColumn;
use crate::table::notation::{Mark, NULL_WORDS};
use crate::table::{Batch, Kind, name};

/// How many pieces are split at once.
const WAVE: usize = 4;
/// Among text this short, `NA` may be Namibia or North America.
const CODE_LENGTH: usize = 4;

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
}

/// What some rows hold.
#[derive(Clone)]
struct Survey {
    columns: Vec<Evidence>,
    /// For each column, a bit for each of the words for NULL that it has.
    words: Vec<u8>,
    rows: u64,
    empty_rows: u64,
    /// The line of the last row, if that looks like a row of totals.
    total: Option<u64>,
}

impl Survey {
    fn new(width: usize) -> Self {
        Self { columns: vec![Evidence::default(); width], words: vec![0; width], rows: 0, empty_rows: 0, total: None }
    }

    fn merge(&mut self, later: Self) {
        self.columns.iter_mut().zip(&later.columns).for_each(|(own, other)| own.merge(other));
        self.words.iter_mut().zip(later.words).for_each(|(own, other)| *own |= other);
        self.total = if later.rows > 0 { later.total } else { self.total };
        (self.rows, self.empty_rows) = (self.rows + later.rows, self.empty_rows + later.empty_rows);
    }
}

/// Which of the rows that begin a piece are passed over, and how many of the rest are read.
#[derive(Clone, Copy)]
struct Span {
    skip: u64,
    take: u64,
}

impl CsvReader {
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
        let nulls = match options.null.as_deref() {
            None | Some("none") => Vec::new(),
            Some(word) => vec![word.to_owned()],
        };
        let mut this = Self {
            blob,
            how: how.clone(),
            layout,
            columns: Vec::new(),
            nulls,
            rows: u64::MAX,
            facts: Facts::default(),
            longest_piece: 0,
        };
        if let Some(footer @ 1..) = options.skip_footer {
            let mut rows = 0;
            this.each_wave(|piece, span| this.each_row(piece, span, false, |_, _| Ok(())), |(count, _)| rows += count)?;
            this.rows = rows.saturating_sub(footer);
        }

        // The first row is surveyed on its own, since it may be no row.
        let (mut first, mut rest, mut longest_piece) = (Survey::new(width), Survey::new(width), 0);
        let survey = |piece: &Piece, span: Span| {
            let own = this.survey(piece, Span { take: span.take.min(1), ..span }, &given)?;
            Ok((
                own,
                this.survey(piece, Span { skip: span.skip + 1, take: span.take.saturating_sub(1) }, &given)?,
                piece.text.len(),
            ))
        };
        this.each_wave(survey, |(own, others, length)| {
            if first.rows == 0 { &mut first } else { &mut rest }.merge(Survey { empty_rows: 0, ..own });
            rest.merge(others);
            longest_piece = longest_piece.max(length);
        })?;
        let doubt = this.doubt(&first, &rest, &given);
        first.merge(rest);
        this.conclude(first, &given, doubt)?;
        Ok(Self { longest_piece, ..this })
    }

    /// Whether the header or the first row is not what it was taken for, as far as the other rows show it.
    fn doubt(&self, first: &Survey, rest: &Survey, given: &Given) -> Option<(String, &'static str)> {
        let (layout, options, line) = (&self.layout, &self.how.options, self.layout.lines_above + 1);
        let body = if rest.rows > 0 { rest } else { first };
        let typed: Vec<_> = (0..layout.names.len()).filter(|column| body.columns[*column].is_typed()).collect();
        let is_value = |column: &usize| {
            let mut name = Evidence::default();
            name.see(&layout.names[*column], Token::Cell, given);
            name.is_like(&body.columns[*column])
        };
        let is_unlike = |column: &usize| !first.columns[*column].is_like(&body.columns[*column]);
        const HEADER: &str =
            "Give the header's line, as in header=1, or header=0 if there is none. `delimiter` names the delimiter.";
        if options.header.is_none() && !typed.is_empty() && typed.iter().all(is_value) {
            Some((format!("line {line} may be a header or a row of values"), HEADER))
        } else if layout.is_title_doubtful && typed.is_empty() {
            Some((format!("line {line} may be the header, or the line above it may be"), HEADER))
        } else if options.skip_rows.is_none()
            && layout.has_header
            && rest.rows > 1
            && typed.len() > 1
            && typed.iter().all(is_unlike)
            && typed.iter().any(|column| !first.columns[*column].is_empty())
        {
            let hint = "Leave it out with skip_rows=1, or keep it with skip_rows=0. If it is the header, give its line, as in header=2.";
            Some((
                format!("the row below the header on line {line} has text where all others have numbers or dates"),
                hint,
            ))
        } else {
            None
        }
    }

    /// Settles the columns and the words for NULL.
    fn conclude(&mut self, survey: Survey, given: &Given, doubt: Option<(String, &'static str)>) -> Result<(), Error> {
        let Survey { mut columns, words, rows, empty_rows, total } = survey;
        let (layout, options) = (&self.layout, &self.how.options);
        if let Some(line) = total.filter(|_| options.skip_footer.is_none() && rows > 1) {
            return Err(invalid(
                line,
                "looks like a row of totals",
                "Leave it out with skip_footer=1, or keep it with skip_footer=0.",
            ));
        }
        // A word that stands among numbers or dates is how this file writes NULL.
        let among_typed =
            columns.iter().zip(&words).filter(|(column, _)| column.is_typed()).fold(0, |all, (_, words)| all | words);
        let proven = if options.null.is_none() { among_typed } else { 0 };
        self.nulls.extend(
            NULL_WORDS.iter().enumerate().filter(|(bit, _)| proven >> bit & 1 == 1).map(|(_, word)| (*word).to_owned()),
        );
        let names = name::distinct(layout.names.clone());
        for ((column, words), name) in
            columns.iter_mut().zip(words).zip(&names).filter(|((column, _), _)| !column.is_typed())
        {
            if words & proven & 1 == 1 && (1..=CODE_LENGTH).contains(&column.longest) {
                let detail = format!("NA stands for NULL in this file, but in column `{name}` it may be a code");
                return Err(Error::Invalid { detail, hint: "Say which with null=NA or null=none." });
            }
            if words & !proven != 0 {
                column.see_text();
            }
        }
        let usual = if layout.syntax.delimiter == b';' { Mark::Comma } else { Mark::Point };
        let common = Evidence::common_mark(&columns);
        let width = (0..names.len())
            .rposition(|column| !layout.has_header || !layout.names[column].is_empty() || !columns[column].is_empty())
            .map_or(1, |last| last + 1);
        self.columns = names
            .iter()
            .zip(&columns)
            .take(width)
            .map(|(name, column)| FileColumn::text(name, column.reading(given, common, usual)))
            .collect();
        let dialect = Dialect {
            encoding: layout.encoding.to_owned(),
            delimiter: char::from(layout.syntax.delimiter).into(),
            header: if layout.has_header { layout.lines_above + 1 } else { 0 },
            nulls: self.nulls.clone(),
            empty_rows,
        };
        (self.rows, self.facts) =
            (rows, Facts { format: Format::Csv, dialect: Some(dialect), doubt, ..Facts::default() });
        Ok(())
    }

    fn survey(&self, piece: &Piece, span: Span, given: &Given) -> Result<Survey, Error> {
        let (mut survey, mut total) = (Survey::new(self.layout.names.len()), None);
        (survey.rows, survey.empty_rows) = self.each_row(piece, span, true, |at, cells| {
            total = (cells.len() > 1 && is_total(cells[0].0.trim_ascii())).then_some(at);
            for ((raw, column), words) in cells.iter().zip(&mut survey.columns).zip(&mut survey.words) {
                let Some(Cell { text, is_quoted }) = self.value(*raw, at)? else { continue };
                match NULL_WORDS.iter().position(|word| text.len() <= 4 && !is_quoted && *word == text) {
                    Some(bit) => *words |= 1 << bit,
                    None => column.see(&text, Token::Cell, given),
                }
            }
            Ok(())
        })?;
        Ok(Survey { total: total.map(At::line), ..survey })
    }

    /// `None` is NULL.
    #[inline]
    fn value<'a>(&self, raw: Raw<'a>, at: At) -> Result<Option<Cell<'a>>, Error> {
        let raw = if self.layout.trims { Raw(raw.0.trim_ascii()) } else { raw };
        let cell = raw.cell(self.layout.syntax).ok_or_else(|| at.stray_quote())?;
        Ok(Some(cell).filter(|cell| {
            cell.is_quoted || !(cell.text.is_empty() || self.nulls.iter().any(|word| *word == cell.text))
        }))
    }

    /// Visits the span's rows, and counts them and the empty ones that were skipped.
    fn each_row<'a>(
        &self,
        piece: &'a Piece,
        mut span: Span,
        checks: bool,
        mut visit: impl FnMut(At<'a>, &[Raw<'a>]) -> Result<(), Error>,
    ) -> Result<(u64, u64), Error> {
        let Layout { names, syntax, keeps_empty_rows, .. } = &self.layout;
        let (needed, mut rows, mut empty_rows) =
            (names.iter().rposition(|name| !name.is_empty()).map_or(names.len(), |last| last + 1), 0, 0);
        piece.each(*syntax, |at, cells| {
            let is_empty = cells.iter().all(|cell| cell.is_blank());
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

    fn waves(&self) -> Result<Waves, Error> {
        let skip = u64::from(self.layout.has_header).saturating_add(self.how.options.skip_rows.unwrap_or(0) as u64);
        let pieces = Pieces::new(Decoder::new(&self.blob, &self.how)?, self.layout.syntax, self.layout.lines_above);
        Ok(Waves { pieces, left: Span { skip, take: self.rows }, ahead: None })
    }

    /// The work on the next few pieces. Those after them are read meanwhile.
    fn next_wave<T: Send>(
        &self,
        waves: &mut Waves,
        work: impl Fn(&Piece, Span) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let mut read = || {
            let mut wave = Vec::new();
            while wave.iter().map(|(piece, _): &(Piece, _)| piece.text.len()).sum::<usize>()
                < WAVE * PIECE_BYTES * 7 / 8
                && let Some(piece) = waves.pieces.next()?
            {
                let span = waves.left;
                // Rows are counted ahead only while that decides which of them are read.
                let counted = if self.how.options.skip_footer.unwrap_or(0) > 0 { u64::MAX } else { span.skip };
                let (rows, _) = self.each_row(&piece, Span { skip: 0, take: counted }, false, |_, _| Ok(()))?;
                waves.left = Span {
                    skip: span.skip.saturating_sub(rows),
                    take: span.take.saturating_sub(rows.saturating_sub(span.skip)),
                };
                wave.push((piece, span));
            }
            Ok::<_, Error>(wave)
        };
        let wave = waves.ahead.take().unwrap_or_else(&mut read)?;
        let (ahead, done): (_, Vec<_>) =
            rayon::join(read, || wave.par_iter().map(|(piece, span)| work(piece, *span)).collect());
        waves.ahead = Some(ahead);
        done.into_iter().collect()
    }

    fn each_wave<T: Send>(
        &self,
        work: impl Fn(&Piece, Span) -> Result<T, Error> + Sync,
        mut take: impl FnMut(T),
    ) -> Result<(), Error> {
        let mut waves = self.waves()?;
        while let done = self.next_wave(&mut waves, &work)?
            && !done.is_empty()
        {
            done.into_iter().for_each(&mut take);
        }
        Ok(())
    }

    fn split(&self, piece: &Piece, span: Span, columns: &[usize]) -> Result<Vec<Batch>, Error> {
        let mut buffers: Vec<_> = columns.iter().map(|_| ColumnBuffer::new(Kind::Text)).collect();
        let (most, mut rows, mut batches) = (buffer::batch_rows(columns.iter().map(|_| Kind::Text)), 0, Vec::new());
        let mut finish = |buffers: &mut [ColumnBuffer], rows: usize| {
            batches.push(Batch {
                arrays: buffers.iter_mut().map(|buffer| buffer.finish(rows)).collect::<Result<_, _>>()?,
                rows,
            });
            Ok::<_, Error>(())
        };
        self.each_row(piece, span, false, |at, cells| {
            for (buffer, column) in buffers.iter_mut().zip(columns) {
                match self.value(cells.get(*column).copied().unwrap_or(Raw("")), at)? {
                    Some(Cell { text, is_quoted }) => {
                        buffer.push_bytes(unguarded(&text, is_quoted && self.layout.unguards).as_bytes())
                    }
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

struct Waves {
    pieces: Pieces,
    left: Span,
    ahead: Option<Result<Vec<(Piece, Span)>, Error>>,
}

impl Reader for CsvReader {
    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn memory(&self) -> usize {
        4 * (self.longest_piece + WAVE * PIECE_BYTES)
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let (columns, mut waves, mut ready) = (columns.to_vec(), None, Vec::new().into_iter().flatten());
        until_error(move || {
            let waves = match &mut waves {
                Some(waves) => waves,
                none => none.insert(self.waves()?),
            };
            loop {
                if let Some(batch) = ready.next() {
                    return Ok(Some(batch));
                }
                match self.next_wave(waves, |piece, span| self.split(piece, span, &columns))? {
                    wave if wave.is_empty() => return Ok(None),
                    wave => ready = wave.into_iter().flatten(),
                }
            }
        })
    }
}
