//! Keeps a load's errors from naming tables that its caller is not granted.

use std::sync::Arc;

use super::Error;
use crate::auth::{Caller, Need};
use crate::engine::{self, Engine};

const WITHHELD: &str = "the database's own words are withheld, since they can name a table outside the token's grants";

pub struct Redactor {
    pub caller: Caller,
    pub database: String,
    pub engine: Arc<dyn Engine>,
}

impl Redactor {
    pub async fn redact<T>(&self, mut outcome: Result<T, Error>) -> Result<T, Error> {
        use engine::Error::*;
        if let Err(Error::Engine(error)) = &mut outcome
            && !self.caller.may_know_of(Need::EveryTable(&self.database))
        {
            match error {
                Cascades { other, .. } => {
                    drop(other.take_if(|other| !self.caller.may_know_of(Need::Table(&self.database, other, None))))
                }
                // The other table may be one that the login cannot list.
                Conflict(message) => *message = format!("a foreign key or a check. Here {WITHHELD}"),
                Constraint(message) | Refused(message) | Denied(message) if self.names_hidden_table(message).await => {
                    *message = WITHHELD.to_owned();
                }
                _ => {}
            }
        }
        outcome
    }

    /// A trigger's failure can be about any table.
    async fn names_hidden_table(&self, message: &str) -> bool {
        let Ok(tables) = self.engine.tables().await else { return true };
        let mut hidden =
            tables.iter().filter(|table| !self.caller.may_know_of(Need::Table(&self.database, &table.name, None)));
        let message = message.to_lowercase();
        hidden.any(|table| has_word(&message, &table.name.name.to_lowercase()))
    }
}

/// An underscore ends a word too, since a constraint is often named after its table.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    })
}
