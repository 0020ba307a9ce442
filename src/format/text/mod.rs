//! CSV and JSON. A reader goes through its file once when it opens it, to see what the columns hold.

mod cells;
mod csv_reader;
mod decoder;
mod dialect;
mod formula;
mod json_reader;
mod json_records;
mod records;
mod survey;
mod waves;
mod writer;

use super::{Blob, Error, Format, Opening};
pub use csv_reader::CsvReader;
use decoder::Decoder;
pub use dialect::Dialect;
pub use json_reader::JsonReader;
pub use writer::TextWriter;

/// Whether a text file is CSV or JSON. CSV may begin with a bracket too, as in `[Order ID],Name`.
pub fn format_of(blob: &Blob, how: &Opening) -> Result<Format, Error> {
    let start = Decoder::new(blob, how).start()?;
    let mut marks = start.chars().filter(|c| !c.is_whitespace());
    Ok(match (marks.next(), marks.next()) {
        (Some('{'), Some('"' | '}' | '\'') | None)
        | (Some('['), Some('{' | '[' | ']' | '"' | '-' | '0'..='9') | None) => Format::Jsonl,
        _ if start.starts_with("[null") => Format::Jsonl,
        (Some('/'), Some('/' | '*')) | (Some('`'), Some('`'))
            if start.lines().any(|line| line.starts_with(['{', '['])) =>
        {
            Format::Jsonl
        }
        _ => Format::Csv,
    })
}

fn invalid(line: u64, what: impl std::fmt::Display, hint: &'static str) -> Error {
    Error::Invalid { detail: format!("line {line} {what}"), hint }
}

fn count_lines(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}

/// Whether a row that begins so is likely to sum up the others.
fn is_total(text: &str) -> bool {
    let words = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"];
    text.len() <= 12
        && text.starts_with(['t', 'T', 's', 'S', 'g', 'G'])
        && words.iter().any(|word| word.eq_ignore_ascii_case(text.trim_end_matches(':')))
}
