//! Incremental export: the rows since a cursor, and the cursor for the next time.

use serde::Deserialize;
use utoipa::IntoParams;

use super::Error;
use super::cursor::{self, Cursor};
use super::increment_range::ByColumn;
use crate::engine::{self, Context, Engine};
use crate::table::select::{CHANGE_COLUMN, Select, Shape};
use crate::table::{self, Column, SqlType, Table, name};

const CHANGE_TRACKING: &str = "change_tracking";

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Increment {
    /// `start` for all rows, or the cursor that the last export gave in `Parqway-Cursor`.
    pub since: Option<String>,
    /// A column that only grows, or `change_tracking`. By default the cursor's, or the table's rowversion.
    since_by: Option<String>,
}

pub(super) fn refuse(detail: impl Into<String>) -> Error {
    table::Error::option(detail, "Begin with since=start, and then send back each export's Parqway-Cursor as it is.")
        .into()
}

impl Increment {
    /// Narrows the select, and returns the next cursor. The upper bound is read here, before the scan.
    pub async fn apply(
        self,
        engine: &dyn Engine,
        database: &str,
        table: &Table,
        select: &mut Select,
        context: &Context,
    ) -> Result<Option<String>, Error> {
        let last = match self.since.as_deref() {
            None if self.since_by.is_none() => return Ok(None),
            None => return Err(refuse("`since_by` needs `since`")),
            Some(_) if select.limit.is_some() => return Err(refuse("`limit` would leave rows behind the cursor")),
            Some("start") => None,
            Some(text) => Some(Cursor::decode(text).ok_or_else(|| refuse("`since` is not a cursor"))?),
        };
        let rowversion =
            || table.columns.iter().find(|column| column.ty == SqlType::RowVersion).map(|column| column.name.clone());
        let by = self.since_by.or_else(|| Some(last.as_ref()?.by.clone())).or_else(rowversion);
        let by = by.ok_or_else(|| {
            refuse(format!(
                "{} has no rowversion column, so `since_by` must name a column or change_tracking",
                table.name
            ))
        })?;
        let mut next = Cursor::new(database, &table.name, by, cursor::scope_of(&select.filters, &context.claims));
        if let Some(last) = &last {
            if (&last.database, &last.table) != (&next.database, &next.table) || !last.by.eq_ignore_ascii_case(&next.by)
            {
                return Err(refuse(format!("the cursor is for {} by {}", last.table, last.by)));
            } else if last.scope.is_some() && last.scope != next.scope {
                return Err(refuse(
                    "the cursor was made with another `filter` or other session claims, so it would skip rows",
                ));
            }
        }
        let last = last.map(|last| last.position);
        next.position = match next.by.as_str() {
            CHANGE_TRACKING => by_tracking(engine, table, select, last.and_then(|last| last.at)).await?.into(),
            by => {
                let column = &table.columns[name::find_column(&table.columns, by)?];
                let by_column = ByColumn { engine, table, column, export: select, context };
                let (tests, position) = match column.ty {
                    SqlType::RowVersion => by_column.rowversions(last.and_then(|last| last.at)).await?,
                    _ => by_column.growing_values(last).await?,
                };
                let filters: Vec<_> = by_column.filters(tests).collect();
                select.filters.extend(filters);
                position
            }
        };
        Ok(Some(next.encode()))
    }
}

async fn by_tracking(
    engine: &dyn Engine,
    table: &Table,
    select: &mut Select,
    from: Option<String>,
) -> Result<Option<String>, Error> {
    if !select.filters.is_empty() || !select.order.is_empty() {
        return Err(refuse("a deleted row has only its key, so `filter` and `order` do not go with change tracking"));
    }
    let untracked = || {
        let hint = format!(
            "Run: ALTER TABLE {} ENABLE CHANGE_TRACKING; and grant the login VIEW CHANGE TRACKING on it.",
            table.name.quoted()
        );
        table::Error::option(format!("the changes of {} are not tracked", table.name), hint)
    };
    let (oldest, newest) =
        engine.tracked_versions(&table.name).await?.filter(|_| !table.key.is_empty()).ok_or_else(untracked)?;
    // The server reports the key of every changed row, and no policy can be applied to a row that is gone.
    if engine.has_row_security(&table.name).await? {
        let detail =
            format!("{} has row-level security, and change tracking would show the keys of hidden rows", table.name);
        return Err(table::Error::option(detail, "Use a rowversion or another column in `since_by`.").into());
    }
    let since = from.map(|from| from.parse().map_err(|_| refuse("the cursor holds no version"))).transpose()?;
    if since.is_some_and(|since| !(oldest..=newest).contains(&since)) {
        return Err(engine::Error::CursorExpired.into());
    }
    select.columns.iter_mut().for_each(|column| column.nullable |= !table.key.contains(&column.name));
    select.columns.push(Column::new(CHANGE_COLUMN, SqlType::NChar(1)));
    select.shape = Shape::Changes { since, key: table.key.clone() };
    Ok(Some(newest.to_string()))
}
