//! The objects of JSON Lines or of a JSON array, one after another, with their values' own text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::decoder::Decoder;
use super::{count_lines, invalid};
use crate::format::Error;

const HINT: &str = r#"Send one object a line, or an array of objects: [{"id": 1}, {"id": 2}]."#;

/// A JSON string, borrowed unless it has escapes.
#[derive(serde::Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// An object's members, in their order.
pub struct Members<'a>(pub Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;
        impl<'de> Visitor<'de> for Object {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
                let mut members = Vec::with_capacity(16);
                while let Some(member) = map.next_entry()? {
                    members.push(member);
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Object)
    }
}

/// What may come next.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Start,
    Lines,
    First,
    Element,
    Comma,
    End,
}

pub struct Records {
    /// `None` where the text is a piece that has been read already.
    decoder: Option<Decoder>,
    /// Whether the file ends where they do.
    is_last: bool,
    text: String,
    /// How much of the text has been read.
    at: usize,
    /// The line that the text begins on.
    line: u64,
    state: State,
    pub longest: usize,
}

impl Records {
    pub fn new(decoder: Decoder) -> Self {
        Self {
            decoder: Some(decoder),
            is_last: true,
            text: String::new(),
            at: 0,
            line: 1,
            state: State::Start,
            longest: 0,
        }
    }

    fn is_read(&self) -> bool {
        self.decoder.as_ref().is_none_or(Decoder::is_done)
    }

    /// Hands the next object to `visit`, which may find fault with it. Returns its length, or `None` at the end.
    pub fn next(&mut self, visit: impl FnOnce(Members) -> Result<(), Fault>) -> Result<Option<usize>, Error> {
        loop {
            let rest = self.text[self.at..].trim_ascii_start();
            self.at = self.text.len() - rest.len();
            let line = || self.line + count_lines(&self.text[..self.at]);
            let mark = match (self.state, rest.as_bytes().first()) {
                (State::Start, Some(b'[')) => Some(State::First),
                (State::Comma, Some(b',')) => Some(State::Element),
                (State::First | State::Element | State::Comma, Some(b']')) => Some(State::End),
                (State::Comma | State::End, Some(_)) => {
                    return Err(invalid(line(), "has more where a comma or the end should be", HINT));
                }
                (_, Some(_)) => {
                    let mut objects = serde_json::Deserializer::from_str(rest).into_iter();
                    match objects.next().expect("the text is not blank") {
                        Ok(members) => {
                            visit(members).map_err(|fault| fault.at(line()))?;
                            let length = objects.byte_offset();
                            self.state = if matches!(self.state, State::Start | State::Lines) {
                                State::Lines
                            } else {
                                State::Comma
                            };
                            (self.at, self.longest) = (self.at + length, self.longest.max(length));
                            return Ok(Some(length));
                        }
                        // A number that is cut at its sign or its point is no end of input to the parser.
                        Err(error) if !self.is_read() && (error.is_eof() || is_at_end(&error, rest)) => None,
                        Err(error) => return Err(Fault::from(error).at(line())),
                    }
                }
                (State::Start | State::Lines | State::End, None) if self.is_read() => return Ok(None),
                (State::Comma, None) if !self.is_last => return Ok(None),
                (_, None) if self.is_read() => {
                    return Err(invalid(line(), "is the last, and the array is not closed", "Copy the file again."));
                }
                (_, None) => None,
            };
            match mark {
                Some(state) => (self.state, self.at) = (state, self.at + 1),
                None => {
                    self.line = line();
                    self.text.drain(..std::mem::take(&mut self.at));
                    // Doubling keeps the work on one long record linear.
                    let held = self.text.len();
                    self.decoder.iter_mut().try_for_each(|decoder| decoder.more(&mut self.text, self.line, held))?;
                }
            }
        }
    }
}

/// Cuts a file into pieces for several threads, wherever it repeats what stands between its first record
/// and its second one's first value. That is a guess, and it was right only if every piece can be read to its end.
pub fn pieces(mut decoder: Decoder) -> impl FnMut() -> Result<Option<(Records, usize)>, Error> + Send {
    let (mut text, mut seam) = (String::new(), None::<(String, State)>);
    let unsplit = || Error::damaged("its records cannot be told apart without reading them");
    move || {
        if decoder.is_done() {
            return Ok(None);
        }
        decoder.more(&mut text, 0, 0)?;
        let piece =
            |text: String, state, is_last| Records { decoder: None, is_last, text, at: 0, line: 1, state, longest: 0 };
        let state = seam.as_ref().map_or(State::Start, |(_, state)| *state);
        if seam.is_none() && !decoder.is_done() {
            let mut first = piece(text.clone(), state, false);
            first.next(|_| Ok(()))?;
            seam = text[first.at..].split_once(':').map(|(between, _)| (between.to_owned(), first.state));
        }
        let end = if decoder.is_done() {
            Some(text.len())
        } else {
            seam.as_ref().and_then(|(between, _)| text.rfind(between))
        };
        let rest = text.split_off(end.filter(|end| *end > 0).ok_or_else(unsplit)?);
        let size = text.len();
        Ok(Some((piece(std::mem::replace(&mut text, rest), state, decoder.is_done()), size)))
    }
}

fn is_at_end(error: &serde_json::Error, text: &str) -> bool {
    error.line() as u64 == count_lines(text) + 1 && error.column() + 1 >= text.rsplit('\n').next().map_or(0, str::len)
}

/// What is wrong with a record.
pub enum Fault {
    Syntax(serde_json::Error),
    Repeated(String),
    Other(Error),
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Syntax(error)
    }
}

impl Fault {
    /// The record begins on this line.
    fn at(self, line: u64) -> Error {
        match self {
            Self::Syntax(error) => {
                let message = error.to_string();
                let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
                invalid(
                    line + error.line().saturating_sub(1) as u64,
                    format_args!("is not a record in JSON: {cause:.200}"),
                    HINT,
                )
            }
            Self::Repeated(key) => {
                invalid(line, format_args!("has the key `{key:.200}` twice in one object"), "Keep one of them.")
            }
            Self::Other(error) => error,
        }
    }
}
