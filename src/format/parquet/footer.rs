//! A footer's keys: our own, and GeoParquet's.

use parquet::file::metadata::{FileMetaData, KeyValue};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::blocks::Block;
use crate::format::Error;
use crate::format::recorded::{self, COLUMNS_KEY, REMAINDERS_KEY};
use crate::table::SqlType;
use crate::table::declared::Declared;
use crate::table::present::Presenter;

#[derive(Serialize, Deserialize)]
struct Remainders {
    blocks: Vec<Block>,
}

pub fn keys(columns: &[&Presenter], blocks: Vec<Block>) -> Vec<KeyValue> {
    let mut keys = vec![key(COLUMNS_KEY, recorded::write_columns(columns.iter().copied()))];
    if !blocks.is_empty() {
        keys.push(key(REMAINDERS_KEY, recorded::write(Remainders { blocks })));
    }
    keys.extend(geoparquet(columns));
    keys
}

fn key(name: &str, value: impl ToString) -> KeyValue {
    KeyValue::new(name.to_owned(), value.to_string())
}

fn geoparquet(columns: &[&Presenter]) -> Option<KeyValue> {
    const WGS_84: i32 = 4326;
    let spatial = columns.iter().filter(|presenter| presenter.is_wkb());
    let describe = |presenter: &&Presenter| {
        let edges = if presenter.column.ty == SqlType::Geography { "spherical" } else { "planar" };
        let mut column = json!({"encoding": "WKB", "geometry_types": [], "edges": edges});
        // No `crs` means WGS 84. Any other would need its PROJJSON, so it is marked as unknown.
        if presenter.srid() != Some(WGS_84) {
            column["crs"] = json!(null);
        }
        (presenter.field.name().clone(), column)
    };
    let primary = spatial.clone().next()?.field.name();
    Some(key(
        "geo",
        json!({"version": "1.1.0", "primary_column": primary, "columns": spatial.map(describe).collect::<serde_json::Map<_, _>>()}),
    ))
}

pub fn value<'a>(file: &'a FileMetaData, name: &str) -> Option<&'a str> {
    let pair = file.key_value_metadata()?.iter().find(|pair| pair.key == name)?;
    Some(pair.value.as_deref().unwrap_or_default())
}

pub fn blocks(file: &FileMetaData) -> Result<Vec<Block>, Error> {
    Ok(recorded::read(REMAINDERS_KEY, value(file, REMAINDERS_KEY))?.map_or_default(|Remainders { blocks }| blocks))
}

pub fn wkb_columns(file: &FileMetaData) -> Vec<String> {
    let geo: serde_json::Value = serde_json::from_str(value(file, "geo").unwrap_or_default()).unwrap_or_default();
    geo["columns"].as_object().map_or_default(|columns| columns.keys().cloned().collect())
}

pub fn recorded(file: &FileMetaData) -> Result<Vec<Declared>, Error> {
    recorded::read_columns(value(file, COLUMNS_KEY))
}
