//! What all of a CSV file's rows show: its columns' types, its word for NULL, and whether its header is one.

use super::dialect::{Dialect, Layout};
use super::invalid;
use super::records::Cell;
use crate::format::{Error, ReadOptions};
use crate::table::evidence::{Evidence, Given, Token};
use crate::table::incoming::FileColumn;
use crate::table::name;
use crate::table::notation::{Mark, NULL_WORDS};

/// Among text this short, `NA` may be Namibia or North America.
const CODE_LENGTH: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub evidence: Evidence,
    /// A bit for each of the words for NULL that stood in it without quotes.
    words: u8,
    has_empty: bool,
    has_bare: bool,
    has_quoted: bool,
}

fn bit(word: &str) -> u8 {
    NULL_WORDS.iter().position(|known| *known == word).map_or(0, |position| 1 << position)
}

impl Seen {
    #[inline]
    pub fn see(&mut self, cell: Option<Cell>, given: &Given) {
        match cell {
            None => self.has_empty = true,
            Some(Cell { text, is_quoted: false, .. }) if text.len() <= 4 && bit(text) != 0 => self.words |= bit(text),
            Some(Cell { text, is_quoted, .. }) => {
                *if is_quoted { &mut self.has_quoted } else { &mut self.has_bare } = true;
                self.evidence.see(text, Token::Cell, given);
            }
        }
    }
}

/// What some rows hold.
pub struct Survey {
    pub columns: Vec<Seen>,
    pub rows: u64,
    pub empty_rows: u64,
    /// The line of the last row, if that looks like a row of totals.
    pub total: Option<u64>,
}

pub fn given_null(options: &ReadOptions) -> Option<String> {
    options.null.clone().filter(|word| word != "none")
}

impl Survey {
    pub fn new(width: usize) -> Self {
        Self { columns: vec![Seen::default(); width], rows: 0, empty_rows: 0, total: None }
    }

    pub fn merge(&mut self, later: Self) {
        for (own, other) in self.columns.iter_mut().zip(later.columns) {
            own.evidence.merge(&other.evidence);
            own.words |= other.words;
            own.has_empty |= other.has_empty;
            own.has_bare |= other.has_bare;
            own.has_quoted |= other.has_quoted;
        }
        self.total = if later.rows > 0 { later.total } else { self.total };
        (self.rows, self.empty_rows) = (self.rows + later.rows, self.empty_rows + later.empty_rows);
    }

    /// Whether a program wrote it that quotes its header and its text, but not everything.
    fn quotes_tell(&self, layout: &Layout) -> bool {
        layout.is_programs && self.columns.iter().any(|column| column.has_bare)
    }

    /// The words that this file has for NULL in every column.
    fn null_words(&self, names: &[String]) -> Result<u8, Error> {
        // No column holds nothing but the text NULL, and no text is `\N`.
        let shown = |column: &Seen| {
            column.words
                & if column.evidence.is_typed() {
                    u8::MAX
                } else if column.evidence.is_empty() {
                    bit("NULL") | bit("\\N")
                } else {
                    bit("\\N")
                }
        };
        let proven = self.columns.iter().fold(0, |all, column| all | shown(column));
        let has_other_null = proven != 0 || self.columns.iter().any(|column| column.has_empty);
        for (column, name) in self.columns.iter().zip(names).filter(|(column, _)| !column.evidence.is_typed()) {
            if column.words & proven & bit("NA") != 0 && column.has_bare && column.evidence.longest <= CODE_LENGTH {
                let detail = format!("NA stands for NULL in this file, but in column `{name}` it may be a code");
                return Err(Error::Invalid { detail, hint: "Say which with null=NA or null=none." });
            } else if column.words & bit("NULL") != 0 && !has_other_null {
                let detail = format!("in column `{name}`, NULL may be text or may stand for no value");
                return Err(Error::Invalid { detail, hint: "Say which with null=NULL or null=none." });
            }
        }
        Ok(proven)
    }

    pub fn conclude(self, layout: &Layout, options: &ReadOptions) -> Result<(Vec<FileColumn>, Dialect), Error> {
        if let Some(line) = self.total.filter(|_| options.skip_footer.is_none() && self.rows > 1) {
            return Err(invalid(
                line,
                "looks like a row of totals",
                "Leave it out with skip_footer=1, or keep it with skip_footer=0.",
            ));
        }
        let (names, quotes_tell) = (name::distinct(layout.names.clone()), self.quotes_tell(layout));
        let proven = if options.null.is_none() { self.null_words(&names)? } else { 0 };
        let settled = |&Seen { mut evidence, words, has_quoted, .. }: &Seen| {
            if words & !proven != 0 && !evidence.is_typed() {
                evidence.see_text();
            } else if has_quoted && quotes_tell {
                evidence.see_string();
            }
            evidence
        };
        let columns: Vec<_> = self.columns.iter().map(settled).collect();
        let usual = [(b',', Mark::Point), (b';', Mark::Comma)]
            .into_iter()
            .find(|(delimiter, _)| *delimiter == layout.syntax.delimiter);
        let (given, common, usual) = (options.given(), Evidence::common_mark(&columns), usual.map(|(_, mark)| mark));
        let is_used =
            |column: usize| !layout.has_header || !layout.names[column].is_empty() || !columns[column].is_empty();
        let used = names.iter().zip(&columns).take((0..names.len()).rposition(is_used).map_or(1, |last| last + 1));
        let dialect = Dialect {
            encoding: layout.encoding.to_owned(),
            delimiter: char::from(layout.syntax.delimiter).into(),
            header: if layout.has_header { layout.lines_above + 1 } else { 0 },
            nulls: NULL_WORDS
                .into_iter()
                .filter(|word| proven & bit(word) != 0)
                .map(str::to_owned)
                .chain(given_null(options))
                .collect(),
            empty_rows: self.empty_rows,
        };
        Ok((
            used.map(|(name, column)| FileColumn::text(name, column.reading(&given, common, usual))).collect(),
            dialect,
        ))
    }
}

/// Whether the header or the first row is not what it was taken for, as far as the other rows show it.
pub fn doubt(layout: &Layout, options: &ReadOptions, first: &Survey, rest: &Survey) -> Option<(String, &'static str)> {
    const HEADER: &str =
        "Give the header's line, as in header=1, or header=0 if there is none. `delimiter` names the delimiter.";
    let (line, body) = (layout.lines_above + 1, if rest.rows > 0 { rest } else { first });
    let typed: Vec<_> = (0..layout.names.len()).filter(|column| body.columns[*column].evidence.is_typed()).collect();
    // For each typed column in which a row has a value, whether that is like the others.
    let likeness = |row: &[Seen]| -> Vec<_> {
        let filled = typed.iter().filter(|column| !row[**column].evidence.is_empty());
        filled.map(|column| row[*column].evidence.is_like(&body.columns[*column].evidence)).collect()
    };
    let mut header = Survey::new(layout.names.len()).columns;
    header.iter_mut().zip(&layout.names).for_each(|(seen, name)| seen.see(Some(Cell::bare(name)), &options.given()));
    let (header, below) = (likeness(&header), likeness(&first.columns));
    if first.quotes_tell(layout) || rest.quotes_tell(layout) {
        None
    } else if options.header.is_none()
        && !typed.is_empty()
        && !header.contains(&false)
        && (header.contains(&true) || layout.names.iter().any(|name| bit(name) != 0))
    {
        Some((format!("line {line} may be a header or a row of values"), HEADER))
    } else if layout.may_be_title && typed.is_empty() {
        Some((format!("line {line} may be a header or a title"), HEADER))
    } else if layout.is_title_doubtful && typed.is_empty() {
        Some((format!("line {line} may be the header, or the line above it may be"), HEADER))
    } else if options.skip_rows.is_none()
        && layout.has_header
        && rest.rows > 1
        && !below.is_empty()
        && !below.contains(&true)
    {
        let hint = "Leave it out with skip_rows=1, or keep it with skip_rows=0. If it is the header, give its line, as in header=2.";
        Some((format!("the row below the header on line {line} has text where all others have numbers or dates"), hint))
    } else {
        None
    }
}
