//! CSV cut into pieces of whole records, which threads can split into cells on their own.

use std::borrow::Cow;

use super::decoder::{Decoder, PIECE_BYTES};
use super::{count_lines, invalid};
use crate::format::Error;

/// How lines and cells are told apart.
#[derive(Debug, Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    /// Without it, a quote is a character like any other, and no cell may begin with one.
    pub has_quotes: bool,
    /// Lines end in a bare carriage return.
    pub is_old_mac: bool,
}

/// Whole lines, each of which *begins* with a line feed.
pub struct Piece {
    pub text: String,
    /// How many lines come before it.
    pub line: u64,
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
        Self { decoder, syntax, rest: Piece { text: "\n".to_owned(), line: 0 }, skip }
    }

    pub fn next(&mut self) -> Result<Option<Piece>, Error> {
        let Piece { text, line } = &mut self.rest;
        let end = loop {
            if self.decoder.is_done() {
                break text.strip_suffix('\n').unwrap_or(text).len();
            }
            // Doubling keeps the work on one long record linear.
            self.decoder.more(text, *line, text.len())?;
            if self.syntax.is_old_mac {
                *text = text.replace('\r', "\n");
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
        let rest = Piece { line: *line + count_lines(text), text: rest };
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

/// A cell as it stands in the file.
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub &'a str);

pub struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

pub const STRAY_QUOTE: &str = "Put a value that holds a quote in quotes itself, and double the quotes inside it.";

impl<'a> Raw<'a> {
    pub fn is_blank(self) -> bool {
        self.0.trim_ascii_start().is_empty()
    }

    /// `None` if its quotes are out of place.
    #[inline]
    pub fn cell(self, syntax: Syntax) -> Option<Cell<'a>> {
        let bare = self.0.trim_matches(' ');
        let Some(rest) = bare.strip_prefix('"') else { return Some(Cell { text: self.0.into(), is_quoted: false }) };
        let inner = rest.strip_suffix('"').filter(|_| syntax.has_quotes)?;
        let text = match inner.contains('"') {
            false => inner.into(),
            true if inner.split("\"\"").any(|part| part.contains('"')) => return None,
            true => inner.replace("\"\"", "\"").into(),
        };
        Some(Cell { text, is_quoted: true })
    }
}

/// A record's place in its piece.
#[derive(Clone, Copy)]
pub struct At<'a>(&'a Piece, usize);

impl At<'_> {
    pub fn line(self) -> u64 {
        self.0.line + count_lines(&self.0.text[..self.1])
    }

    pub fn stray_quote(self) -> Error {
        invalid(self.line(), "has a quote that is out of place or not closed", STRAY_QUOTE)
    }
}

impl Piece {
    /// Visits each record until told to stop. A blank line is a record with no cells.
    pub fn each<'a>(
        &'a self,
        syntax: Syntax,
        mut visit: impl FnMut(At<'a>, &[Raw<'a>]) -> Result<bool, Error>,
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
        let mut oddities = memchr::memchr2_iter(b'"', b'\r', text.as_bytes()).peekable();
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
            cells.clear();
            for cell in record.iter() {
                let raw = text.get(at..at + cell.len()).ok_or_else(|| place.stray_quote())?;
                // The library takes a quote for an opening one wherever it is, and a bare carriage return for text.
                let is_odd = std::iter::from_fn(|| oddities.next_if(|odd| *odd < at + raw.len())).any(|odd| odd >= at);
                if is_odd && !raw.trim_start_matches(' ').starts_with('"') {
                    if raw.contains('\r') && !raw.contains('"') {
                        return Err(invalid(
                            place.line(),
                            "has a carriage return that is not in quotes",
                            "Save the file with one kind of line end.",
                        ));
                    }
                    if syntax.has_quotes
                        && (raw.contains(['\n', char::from(syntax.delimiter)]) || count_quotes(cell) % 2 == 1)
                    {
                        return Err(place.stray_quote());
                    }
                }
                cells.push(Raw(raw));
                at += cell.len() + 1;
            }
            at -= 1;
            if !visit(place, &cells)? {
                return Ok(());
            }
        }
    }
}
