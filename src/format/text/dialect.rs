//! How a CSV file is laid out, as far as its first lines show it.

use serde::Serialize;
use utoipa::ToSchema;

use super::decoder::Decoder;
use super::records::{Cell, Piece, Pieces, Syntax};
use super::{formula, invalid};
use crate::format::read_options::EmptyRows;
use crate::format::{Blob, Error, MAX_COLUMNS, Opening};

const SAMPLE_RECORDS: usize = 200;

/// How a CSV file was read.
#[derive(Debug, Clone, Serialize, serde::Deserialize, ToSchema)]
#[schema(as = CsvDialect)]
pub struct Dialect {
    pub encoding: String,
    pub delimiter: String,
    /// The line that has the column names, or 0 if none has.
    pub header: u64,
    /// The words that stood for NULL, beside nothing at all.
    pub nulls: Vec<String>,
    /// The rows with no values that were skipped.
    pub empty_rows: u64,
}

#[derive(Clone)]
pub struct Layout {
    pub syntax: Syntax,
    pub encoding: &'static str,
    /// The lines above the header, or above the first row if there is none.
    pub lines_above: u64,
    pub has_header: bool,
    /// The line above the header could be the header of a file of one column.
    pub is_title_doubtful: bool,
    /// The header of a file of one column could be a title.
    pub may_be_title: bool,
    /// Spreadsheets quote a name only where they must. A program that quotes them all means what it writes.
    pub is_programs: bool,
    pub names: Vec<String>,
    pub trims: bool,
    pub keeps_empty_rows: bool,
    pub unguards: bool,
}

/// A record of the sample.
struct Sampled<'a> {
    line: u64,
    cells: Vec<Cell<'a>>,
    filled: usize,
}

/// The first records, and the fault that ended them early, if any.
fn sample(piece: &Piece, syntax: Syntax) -> (Vec<Sampled<'_>>, Option<Error>) {
    let mut records = Vec::new();
    let outcome = piece.each(syntax, |at, cells| {
        let filled = cells.iter().filter(|cell| !cell.text.trim_ascii().is_empty()).count();
        records.push(Sampled { line: at.line(), cells: cells.to_vec(), filled });
        Ok(records.len() < SAMPLE_RECORDS)
    });
    (records, outcome.err())
}

/// How many records have the most usual number of cells, and that number.
fn usual_width(records: &[Sampled]) -> (usize, usize) {
    let widths = || records.iter().filter(|record| record.filled > 0).map(|record| record.cells.len());
    widths().map(|width| (widths().filter(|other| *other == width).count(), width)).max().unwrap_or_default()
}

/// Whether a record is a title, a comment or a line of details above a table of this width.
fn is_preamble(record: &Sampled, width: usize) -> bool {
    let first = record.cells.first().map_or("", |cell| cell.text.trim());
    if record.filled == width && record.cells.iter().all(|cell| cell.is_quoted) {
        return false;
    }
    let is_few = record.filled == 1 || 2 * record.filled <= width || (record.filled == 2 && first.ends_with(':'));
    record.filled == 0
        || (width > 1 && !first.is_empty() && is_few)
        || (first.starts_with('#') && record.cells.len() != width)
}

impl Layout {
    pub fn find(blob: &Blob, how: &Opening, has_quotes: bool) -> Result<Self, Error> {
        let (options, mut decoder) = (&how.options, Decoder::new(blob, how));
        let start = decoder.start()?;
        // Excel's own way to name the delimiter. PowerShell's first line names a type.
        let named = start
            .strip_prefix("sep=")
            .and_then(|rest| matches!(rest.as_bytes(), [_, b'\r' | b'\n', ..]).then(|| rest.as_bytes()[0]));
        let mut syntax = Syntax {
            delimiter: b',',
            has_quotes,
            is_simple: false,
            is_old_mac: start.contains('\r') && !start.contains('\n'),
        };
        let skip = options
            .header
            .filter(|line| *line > 0)
            .map_or(u64::from(named.is_some() || start.starts_with("#TYPE ")), |line| line - 1);
        let no_header =
            || Error::Invalid { detail: "the file has no header".to_owned(), hint: "Check the file, and `header`." };
        let piece = Pieces::new(Decoder::new(blob, how), syntax, skip).next()?.ok_or_else(no_header)?;

        let rate = |delimiter: &u8| {
            let (records, fault) = sample(&piece, Syntax { delimiter: *delimiter, ..syntax });
            let (count, width) = usual_width(&records);
            // A given header must be of the usual width. Where all else is equal, commas are in the values.
            let suits = options.header.is_none_or(|_| records.first().is_some_and(|first| first.cells.len() == width));
            (
                width > 1 && suits,
                if width > 1 && suits {
                    (count, fault.is_none(), *delimiter != b',', width)
                } else {
                    (0, fault.is_none(), *delimiter == b',', 0)
                },
            )
        };
        syntax.delimiter =
            options.delimiter()?.or(named).or_else(|| b",;\t|".iter().copied().max_by_key(rate)).unwrap_or(b',');
        let (records, fault) = sample(&piece, syntax);
        // Empty cells at the end of every row are not part of the table.
        let used = |record: &Sampled| record.cells.iter().rposition(|cell| !cell.is_blank()).map_or(0, |last| last + 1);
        let width = usual_width(&records).1.min(records.iter().map(used).max().unwrap_or(0));
        let position = match options.header {
            Some(1..) => records.first().filter(|first| first.filled > 0).map(|_| 0),
            Some(0) => records.iter().position(|record| record.filled > 0),
            None => {
                let is_above_gap = |index: usize| {
                    records[index].cells.len() < width
                        && records[index..]
                            .iter()
                            .find(|record| record.filled == 0 || record.cells.len() >= width)
                            .is_some_and(|next| next.filled == 0)
                };
                let first = || records.iter().position(|record| record.filled > 0);
                (0..records.len())
                    .find(|index| !is_preamble(&records[*index], width) && !is_above_gap(*index))
                    .or_else(first)
            }
        };
        let Some(position) = position else { return Err(fault.unwrap_or_else(no_header)) };
        let (header, has_header) = (&records[position], options.header != Some(0));
        if header.cells.len() > MAX_COLUMNS {
            return Err(Error::too_wide());
        }
        let cells = &header.cells;
        if has_header && cells.iter().any(|cell| cell.text.contains('\0')) {
            return Err(invalid(header.line, "has a NUL in a column's name", "Send Parquet, Arrow, CSV or JSON."));
        }
        let is_programs = has_header && cells.iter().all(|cell| cell.is_quoted);
        let unguards = options.unguard.unwrap_or(is_programs);
        let name = |cell: &Cell| match (has_header, cell.is_quoted) {
            (false, _) => String::new(),
            (_, true) => unguarded(&cell.unescaped(), unguards).to_owned(),
            _ => cell.text.trim().to_owned(),
        };
        Ok(Self {
            syntax,
            encoding: decoder.encoding().name(),
            lines_above: header.line - 1,
            has_header,
            is_title_doubtful: options.header.is_none()
                && position > 0
                && records[..position].iter().all(|record| record.filled > 0),
            may_be_title: options.header.is_none()
                && width == 1
                && !is_programs
                && (cells[0].text.starts_with(['#', '`'])
                    || records.get(position + 1).is_some_and(|next| next.filled == 0)
                        && records.get(position + 2).is_some_and(|next| next.filled > 0)),
            is_programs,
            names: cells.iter().map(name).collect(),
            trims: options.trim.unwrap_or(cells.len() > 1 && cells[1..].iter().all(|cell| cell.follows_space)),
            keeps_empty_rows: options.empty_rows.map_or(is_programs, |rows| rows == EmptyRows::Null),
            unguards,
        })
    }
}

/// Quoted text without the apostrophe that keeps it from being a formula.
#[inline]
pub fn unguarded(text: &str, unguards: bool) -> &str {
    text.strip_prefix('\'').filter(|rest| unguards && formula::begins_like_one(rest)).unwrap_or(text)
}
