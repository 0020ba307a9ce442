//! The keys that parqway adds to a file's metadata. `docs/types.md` specifies them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Error;
use crate::table::declared::Declared;
use crate::table::present::Presenter;

pub const COLUMNS_KEY: &str = "parqway.columns";
pub const REMAINDERS_KEY: &str = "parqway.remainders";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

#[derive(Serialize, Deserialize)]
struct Columns {
    columns: Vec<Declared>,
}

pub fn write(value: impl Serialize) -> String {
    serde_json::json!(Versioned { version: VERSION, value }).to_string()
}

/// A later version is refused, since reading past it would lose what it holds.
pub fn read<T: DeserializeOwned>(key: &str, json: Option<&str>) -> Result<Option<T>, Error> {
    match serde_json::from_str(json.unwrap_or_default()) {
        Ok(Versioned::<serde_json::Value> { version, .. }) if version > VERSION => Err(Error::Unsupported {
            detail: format!("the file's `{key}` has version {version}, from a later parqway"),
            hint: "Upgrade this service.",
        }),
        versioned => Ok(versioned.and_then(|versioned| serde_json::from_value(versioned.value)).ok()),
    }
}

pub fn write_columns<'a>(presenters: impl IntoIterator<Item = &'a Presenter>) -> String {
    write(Columns { columns: presenters.into_iter().filter_map(Presenter::recorded).collect() })
}

pub fn read_columns(json: Option<&str>) -> Result<Vec<Declared>, Error> {
    Ok(read(COLUMNS_KEY, json)?.map_or_default(|Columns { columns }| columns))
}
