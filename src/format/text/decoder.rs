//! A text file as UTF-8, a piece at a time.

use std::io::Read;

use encoding_rs::{DecoderResult, Encoding};
use tokio_util::sync::CancellationToken;

use super::{count_lines, invalid};
use crate::format::{Blob, Error, Opening};

pub const PIECE_BYTES: usize = 512 << 10;

pub struct Decoder {
    rest: Blob,
    bytes: Vec<u8>,
    decoder: encoding_rs::Decoder,
    cancel: CancellationToken,
    record_limit: usize,
}

impl Decoder {
    /// A byte order mark overrules the encoding of the options, which have been checked.
    pub fn new(blob: &Blob, how: &Opening) -> Self {
        let record_limit = (how.page_limit / 2).min(1 << 30);
        let decoder = how.options.encoding().unwrap_or(encoding_rs::UTF_8).new_decoder();
        Self { rest: blob.clone(), bytes: Vec::new(), decoder, cancel: how.cancel.clone(), record_limit }
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.decoder.encoding()
    }

    pub fn is_done(&self) -> bool {
        self.rest.length == 0
    }

    /// Enough of the file to tell what it is.
    pub fn start(&mut self) -> Result<String, Error> {
        let mut text = String::new();
        self.more(&mut text, 1, 0)?;
        if text.bytes().take(8).any(|byte| byte < b'\t') {
            let hint = "Send Parquet, Arrow, CSV or JSON. For UTF-16 with no byte order mark, add encoding=utf-16le.";
            return Err(Error::Invalid { detail: "the file is not Parquet, Arrow or text".to_owned(), hint });
        }
        Ok(text)
    }

    /// Appends a piece, or `at_least` bytes' worth, to text that is an unfinished record and begins on `line`.
    pub fn more(&mut self, text: &mut String, line: u64, at_least: usize) -> Result<(), Error> {
        if self.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        if text.len() > self.record_limit {
            let detail =
                format!("a record near line {line} is longer than {}", bytesize::ByteSize(self.record_limit as u64));
            return Err(Error::TooLarge {
                detail,
                hint: "Look for a quote that is not closed, or raise `page_bytes` under [limits].",
            });
        }
        let wanted = PIECE_BYTES.max(at_least.min(self.record_limit - text.len()));
        self.bytes.resize(self.rest.length.min(wanted as u64) as usize, 0);
        self.bytes.shrink_to(PIECE_BYTES);
        self.rest.read_exact(&mut self.bytes)?;
        let mut unread = &self.bytes[..];
        loop {
            text.reserve(unread.len() + 16);
            match self.decoder.decode_to_string_without_replacement(unread, text, self.rest.length == 0) {
                (DecoderResult::InputEmpty, _) => return Ok(()),
                (DecoderResult::OutputFull, read) => unread = &unread[read..],
                (DecoderResult::Malformed(..), _) => {
                    let hint = "Send Parquet, Arrow, CSV or JSON. Save text as UTF-8, or name its encoding, as in encoding=windows-1252.";
                    return Err(invalid(
                        line + count_lines(text),
                        format_args!("is not {} text", self.encoding().name()),
                        hint,
                    ));
                }
            }
        }
    }
}
