//! What a caller says about loading a file, or reading it for any other end.

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::format::ReadOptions;
use crate::table::fit::Consent;
use crate::table::matching::{Mode, Naming};
use crate::table::{self, Column, declared};

/// Each rejected record's number is held until the load ends.
const MAX_REJECTS: u64 = 1_000_000;

#[derive(Debug, Default, Clone, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// `create` makes the table, `replace` empties it first, and `upsert` updates the rows whose key is there.
    #[param(required = false)]
    pub mode: Mode,
    /// For `upsert`, the columns to match on in place of the primary key. For `create`, the primary key.
    pub keys: Option<String>,
    /// Checks every value and shows the plan, and changes nothing.
    #[param(required = false)]
    pub dry_run: bool,
    /// Lets `replace` take a file with no rows.
    #[param(required = false)]
    pub allow_empty: bool,
    /// `null` lets an upsert write NULL where a JSON record or one of several files leaves a column out.
    #[param(required = false)]
    pub absent: Absent,
    /// Makes `create` build a clustered columnstore.
    #[param(required = false)]
    pub columnstore: bool,
    /// How many rows whose values do not fit may be set aside. With more, nothing loads.
    #[param(required = false, maximum = 1_000_000)]
    pub max_rejects: u64,
    /// `tables` loads a struct's fields as columns, and each list or map into a child table.
    #[param(required = false)]
    pub nested: Nesting,
    /// Fills a staging table on this many connections, and then publishes it in the one transaction.
    #[param(minimum = 1, maximum = 16)]
    pub parallel: Option<u32>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Nesting {
    #[default]
    Json,
    Tables,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Absent {
    #[default]
    Error,
    Null,
}

#[derive(Debug, Default, Clone, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct FitOptions {
    /// Rounds numbers and times that have more digits than their column.
    #[param(required = false)]
    round: bool,
    /// `null` takes NaN and the infinities as NULL.
    #[param(required = false)]
    nan: Nan,
    /// The columns of a new table or file, as the JSON that `/v1/inspect` gives under `schema`.
    schema: Option<String>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Nan {
    #[default]
    Error,
    Null,
}

/// How a file is read, and its columns named and fitted.
#[derive(Clone)]
pub struct Intake {
    pub read: ReadOptions,
    pub naming: Naming,
    pub consent: Consent,
    pub schema: Option<Vec<Column>>,
}

impl Intake {
    pub fn new(
        read: ReadOptions,
        naming: Naming,
        FitOptions { round, nan, schema }: FitOptions,
    ) -> Result<Self, table::Error> {
        read.check()?;
        let consent = Consent { round, nan_as_null: nan == Nan::Null, ..Consent::default() };
        Ok(Self { read, naming, consent, schema: schema.as_deref().map(declared::parse).transpose()? })
    }
}

impl ImportOptions {
    /// Whether a value that a record leaves out is an error, since NULL would overwrite a stored one.
    pub(super) fn refuses_absent_values(&self) -> bool {
        self.mode == Mode::Upsert && self.absent == Absent::Error
    }

    pub fn check(&self, intake: &Intake) -> Result<(), table::Error> {
        let misplaced = [
            ("keys", self.keys.is_some(), &[Mode::Create, Mode::Upsert][..]),
            ("columnstore", self.columnstore, &[Mode::Create]),
            ("schema", intake.schema.is_some(), &[Mode::Create]),
            ("allow_empty", self.allow_empty, &[Mode::Replace]),
            ("absent", self.absent == Absent::Null, &[Mode::Upsert]),
        ];
        match misplaced.iter().find(|(_, given, modes)| *given && !modes.contains(&self.mode)) {
            Some((option, _, modes)) => Err(table::Error::option(
                format!("`{option}` means nothing with mode={}", self.mode),
                format!("It goes with the modes {}.", format!("{modes:?}").to_lowercase()),
            )),
            None if self.max_rejects > MAX_REJECTS => {
                Err(table::Error::option("`max_rejects` is too large", "It is at most 1000000."))
            }
            None => super::parallel::connections(self.parallel).map(drop),
        }
    }
}
