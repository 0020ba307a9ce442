//! CSV cut into pieces of whole records, which threads can split into cells on their own.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::decoder::{Decoder, PIECE_BYTES};
use super::{count_lines, invalid};
use crate::format::{Error, MAX_COLUMNS};

/// A spreadsheet may save all its columns, which are four times our limit.
const MAX_CELLS: usize = 4 * MAX_COLUMNS;

/// How lines and cells are told apart.
#[derive(Debug, Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    /// Without it, a quote is a character like any other, and no cell may begin with one.
    pub has_quotes: bool,
    /// Lines end in a bare carriage return.
    pub is_old_mac: bool,
    /// An earlier pass found that each cell has quotes at both its ends or nowhere, so none needs a check.
    pub is_simple: bool,
}

/// Whole lines, each of which *begins* with a line feed.
pub struct Piece {
    pub text: String,
    /// How many lines come before it.
    pub line: u64,
    /// Whether any of its cells has been found not to be simple.
    pub has_checked: AtomicBool,
}

pub struct Pieces {
    decoder: Decoder,
    syntax: Syntax,
    rest: Piece,
    /// The lines that are still to be passed over.
    skip: u64,
}

impl Pieces {
    pub fn new(decoder: Decoder, syntax: Syntax, skip: u64) -> Self {
        Self { decoder, syntax, rest: Piece { text: "\n".to_owned(), line: 0, has_checked: false.into() }, skip }
    }

    pub fn next(&mut self) -> Result<Option<Piece>, Error> {
        let Piece { text, line, .. } = &mut self.rest;
        let end = loop {
            if self.decoder.is_done() {
                break text.strip_suffix('\n').unwrap_or(text).len();
            }
            // What is left here is one unfinished record, whose cells the library would hold.
            let unquoted = text.split(|c| self.syntax.has_quotes && c == '"').step_by(2);
            if text.len() > PIECE_BYTES
                && unquoted
                    .map(|part| memchr::memchr_iter(self.syntax.delimiter, part.as_bytes()).count())
                    .sum::<usize>()
                    > PIECE_BYTES
            {
                return Err(Error::too_wide());
            }
            // Doubling keeps the work on one long record linear.
            self.decoder.more(text, *line, text.len())?;
            if self.syntax.is_old_mac {
                let parts = text.split(|c| self.syntax.has_quotes && c == '"').enumerate();
                *text = parts
                    .map(|(index, part)| if index % 2 == 0 { part.replace('\r', "\n") } else { part.to_owned() })
                    .collect::<Vec<_>>()
                    .join("\"");
            }
            let skipped = memchr::memchr_iter(b'\n', text.as_bytes())
                .enumerate()
                .take((self.skip as usize).saturating_add(1))
                .last();
            let (count, start) = skipped.unwrap_or_default();
            text.drain(..start);
            (*line, self.skip) = (*line + count as u64, self.skip - count as u64);
            if self.skip > 0 && self.decoder.is_done() {
                text.clear();
            }
            if let Some(end) =
                last_break(text, self.syntax).filter(|end| *end > 0 && self.skip == 0 && !self.decoder.is_done())
            {
                break end;
            }
        };
        let mut rest =
            String::with_capacity(if self.decoder.is_done() { 0 } else { text.len() - end + PIECE_BYTES + 16 });
        rest.push_str(if self.decoder.is_done() { "" } else { &text[end..] });
        text.truncate(text[..end].trim_end_matches('\r').len());
        let rest = Piece { line: *line + count_lines(text), text: rest, has_checked: false.into() };
        Ok(Some(std::mem::replace(&mut self.rest, rest)).filter(|piece| !piece.text.is_empty()))
    }
}

fn count_quotes(text: &[u8]) -> usize {
    memchr::memchr_iter(b'"', text).count()
}

/// The last line feed that is outside quotes.
fn last_break(text: &str, syntax: Syntax) -> Option<usize> {
    let (bytes, mut end) = (text.as_bytes(), text.len());
    let mut quotes = if syntax.has_quotes { count_quotes(bytes) } else { 0 };
    memchr::memrchr_iter(b'\n', bytes).find(|at| {
        quotes = quotes.saturating_sub(count_quotes(&bytes[*at..std::mem::replace(&mut end, *at)]));
        quotes % 2 == 0
    })
}

#[derive(Clone, Copy, Default)]
pub struct Cell<'a> {
    /// Without the quotes around it.
    pub text: &'a str,
    pub is_quoted: bool,
    /// The quotes in its text are still doubled.
    is_escaped: bool,
    pub follows_space: bool,
}

pub const STRAY_QUOTE: &str = "Put a value that holds a quote in quotes itself, and double the quotes inside it.";

impl<'a> Cell<'a> {
    pub fn bare(text: &'a str) -> Self {
        Self { text, ..Self::default() }
    }

    /// Right for a cell that has quotes at both its ends or nowhere.
    #[inline]
    fn simple(raw: &'a str) -> Self {
        let inner = raw.strip_circumfix('"', '"');
        Self {
            text: inner.unwrap_or(raw),
            is_quoted: inner.is_some(),
            is_escaped: false,
            follows_space: raw.starts_with(' '),
        }
    }

    /// The library takes a quote for an opening one wherever it is, and a bare carriage return for text.
    fn checked(raw: &'a str, syntax: Syntax, at: At) -> Result<Self, Error> {
        let follows_space = raw.starts_with(' ');
        match raw.trim_matches(' ').strip_prefix('"').map(|rest| rest.strip_suffix('"').filter(|_| syntax.has_quotes)) {
            Some(Some(text)) if !text.split("\"\"").any(|part| part.contains('"')) => {
                Ok(Self { text, is_quoted: true, is_escaped: text.contains('"'), follows_space })
            }
            Some(_) => Err(at.stray_quote()),
            None if syntax.has_quotes
                && (raw.contains(['\n', char::from(syntax.delimiter)]) || count_quotes(raw.as_bytes()) % 2 == 1) =>
            {
                Err(at.stray_quote())
            }
            None if raw.contains('\r') => Err(invalid(
                at.line(),
                "has a carriage return that is not in quotes",
                "Save the file with one kind of line end.",
            )),
            None => Ok(Self { follows_space, ..Self::bare(raw) }),
        }
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        !self.is_quoted && self.text.trim_ascii_start().is_empty()
    }

    #[inline]
    pub fn unescaped(&self) -> Cow<'a, str> {
        if self.is_escaped { self.text.replace("\"\"", "\"").into() } else { self.text.into() }
    }
}

/// A record's place in its piece.
#[derive(Clone, Copy)]
pub struct At<'a>(&'a Piece, usize);

impl At<'_> {
    pub fn line(self) -> u64 {
        self.0.line + count_lines(&self.0.text[..self.1])
    }

    fn stray_quote(self) -> Error {
        invalid(self.line(), "has a quote that is out of place or not closed", STRAY_QUOTE)
    }
}

impl Piece {
    /// Visits each record until told to stop. A blank line is a record with no cells.
    pub fn each<'a>(
        &'a self,
        syntax: Syntax,
        mut visit: impl FnMut(At<'a>, &[Cell<'a>]) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let mut builder = simd_csv::ZeroCopyReaderBuilder::with_capacity(64 << 10);
        // No byte of UTF-8 is 0xff.
        builder
            .delimiter(syntax.delimiter)
            .quote(if syntax.has_quotes { b'"' } else { 0xff })
            .has_headers(false)
            .flexible(true);
        let (text, mut at, mut cells) = (self.text.as_str(), 0, Vec::new());
        let mut reader = builder.from_reader(text.as_bytes());
        let has_bare_return = !syntax.is_simple
            && memchr::memchr_iter(b'\r', text.as_bytes()).any(|at| text.as_bytes().get(at + 1) != Some(&b'\n'));
        loop {
            let (record, mut has_begun) = (reader.read_byte_record().map_err(Error::damaged)?, false);
            // The library passes over blank lines.
            while let Some(byte @ (b'\r' | b'\n')) = text.as_bytes().get(at) {
                if *byte == b'\n' && std::mem::replace(&mut has_begun, true) && !visit(At(self, at), &[])? {
                    return Ok(());
                }
                at += 1;
            }
            let Some(record) = record else {
                return if has_begun { visit(At(self, at), &[]).map(drop) } else { Ok(()) };
            };
            let place = At(self, at);
            if record.len() > MAX_CELLS {
                return Err(Error::too_wide());
            }
            cells.clear();
            let (start, mut quotes) = (at, 0);
            for cell in record.iter() {
                let raw = text.get(at..at + cell.len()).ok_or_else(|| place.stray_quote())?;
                quotes += 2 * usize::from(cells.push_mut(Cell::simple(raw)).is_quoted && syntax.has_quotes);
                at += cell.len() + 1;
            }
            if has_bare_return || (!syntax.is_simple && quotes != count_quotes(record.as_slice())) {
                at = start;
                self.has_checked.store(true, Relaxed);
                for (cell, raw) in cells.iter_mut().zip(record.iter()) {
                    *cell = Cell::checked(&text[at..at + raw.len()], syntax, place)?;
                    at += raw.len() + 1;
                }
            }
            at -= 1;
            if !visit(place, &cells)? {
                return Ok(());
            }
        }
    }
}
