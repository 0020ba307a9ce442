//! Tables' definitions, kept so that a small export need not wait for the catalog's views.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::catalog::Catalog;
use crate::engine::Error;
use crate::table::{Table, TableName};

/// Bounds how long what a result's description does not show can be out of date.
const LIFETIME: Duration = Duration::from_secs(60);
const MAX_TABLES: usize = 256;

/// By the name as it was asked for: the description that the table had, and when.
#[derive(Default)]
pub struct Definitions(Mutex<HashMap<String, (u64, Instant, Table)>>);

impl Definitions {
    /// A kept definition counts only while the server still describes the table's rows in the same way.
    /// The description is taken first, so a change during the lookup shows the next time.
    pub async fn get(&self, catalog: &mut Catalog, name: &TableName) -> Result<Table, Error> {
        let (key, description) = (name.quoted(), catalog.description(name).await?);
        if let Some((kept, since, table)) = self.0.lock().unwrap().get(&key)
            && Some(*kept) == description
            && since.elapsed() < LIFETIME
        {
            return Ok(table.clone());
        }
        let table = catalog.table(name).await?;
        // A synonym can be pointed at another table of the same shape.
        let is_own = |typed: &String, own: Option<&String>| own.is_some_and(|own| own.eq_ignore_ascii_case(typed));
        let is_direct = is_own(&name.name, Some(&table.name.name))
            && name.schema.iter().all(|schema| is_own(schema, table.name.schema.as_ref()));
        if let Some(description) = description.filter(|_| is_direct) {
            let mut all = self.0.lock().unwrap();
            all.retain(|_, (_, since, _)| since.elapsed() < LIFETIME);
            if all.len() < MAX_TABLES {
                all.insert(key, (description, Instant::now(), table.clone()));
            }
        }
        Ok(table)
    }
}
