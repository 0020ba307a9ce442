//! What a caller can say about a file that does not say it itself.

use encoding_rs::Encoding;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Format;
use crate::table::Error;
use crate::table::evidence::Given;
use crate::table::notation::Mark;

#[derive(Debug, Default, Clone, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadOptions {
    /// By default it is told from the file's first bytes. `jsonl` also reads a JSON array.
    pub input_format: Option<Format>,
    /// Of CSV or JSON with no byte order mark, such as `windows-1252`. By default UTF-8.
    encoding: Option<String>,
    /// Of CSV: one character, or `tab`. By default the one of `,`, `;`, tab and `|` that suits the file.
    delimiter: Option<String>,
    /// The line of CSV that has the column names, from 1, or 0 if none has.
    pub header: Option<u64>,
    /// The rows of CSV to leave out below the header, such as one of units.
    pub skip_rows: Option<usize>,
    /// The rows of CSV to leave out at the end, such as one of totals.
    pub skip_footer: Option<u64>,
    /// What CSV has for NULL in every column, beside nothing at all. `none` takes text as it is.
    pub null: Option<String>,
    /// What stands before a number's fraction, where the file does not show it.
    decimal: Option<Mark>,
    /// `dmy` or `mdy`, where the file does not show it, or a strftime pattern such as `%d/%m/%y`.
    date_format: Option<String>,
    /// Drops the spaces around CSV's unquoted text. By default that is done if the header's names follow a space.
    pub trim: Option<bool>,
    /// What a row of CSV with no values is. By default it is skipped, unless the header's names are all quoted.
    pub empty_rows: Option<EmptyRows>,
    /// Drops the apostrophe that keeps CSV's quoted text from being a formula. By default that is done if the header's names are all quoted.
    pub unguard: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EmptyRows {
    Skip,
    Null,
}

impl ReadOptions {
    pub fn check(&self) -> Result<(), Error> {
        if !self.given().is_valid() {
            return Err(Error::option(
                "`date_format` is not a format",
                "It is dmy, mdy, or a strftime pattern without %Z. In a URL, % is %25.",
            ));
        }
        self.encoding().and(self.delimiter()).map(drop)
    }

    /// A file that is named as Parquet and is cut short must not pass for text.
    pub fn for_file(&self, name: &str) -> Self {
        Self {
            input_format: self.input_format.or(name.ends_with(".parquet").then_some(Format::Parquet)),
            ..self.clone()
        }
    }

    pub fn given(&self) -> Given {
        Given { mark: self.decimal, date_format: self.date_format.clone() }
    }

    pub fn encoding(&self) -> Result<&'static Encoding, Error> {
        let label = self.encoding.as_deref().unwrap_or("utf-8");
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::option(
                format!("`encoding={label}` is not known"),
                "It takes the web's names, such as windows-1252, utf-16le and shift_jis.",
            )
        })
    }

    pub fn delimiter(&self) -> Result<Option<u8>, Error> {
        match self.delimiter.as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some(b"tab" | b"\\t") => Ok(Some(b'\t')),
            Some(&[byte]) if !b"\"\r\n".contains(&byte) => Ok(Some(byte)),
            Some(_) => Err(Error::option(
                "`delimiter` is not one ASCII character",
                "Write it as %3B for a semicolon, or as `tab`.",
            )),
        }
    }
}
