//! Ranges of one column that hold a table's rows in equal parts, each row exactly once.

use serde::Deserialize;
use utoipa::IntoParams;

use super::{Error, Ticket, scan};
use crate::engine::Engine;
use crate::table::filter::Filter;
use crate::table::select::{Criteria, Projection, Select, Shape};
use crate::table::{self, Column, Origin, SqlType, Table, name};

const MAX_COUNT: u32 = 1000;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SplitOptions {
    /// How many parts. There are fewer if the column has too few values.
    #[param(minimum = 1, maximum = 1000)]
    count: u32,
    /// The column. By default the primary key's first, or the identity.
    by: Option<String>,
}

pub struct Splits {
    table: Table,
    pub column: Column,
    pub(super) count: u32,
}

impl Splits {
    pub fn plan(table: Table, SplitOptions { count, by }: SplitOptions) -> Result<Self, table::Error> {
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(table::Error::option(format!("`count={count}` is out of range"), "It runs from 1 to 1000."));
        }
        Self::new(table, count, by, "by")
    }

    /// `option` is the one that names the column.
    pub(super) fn new(table: Table, count: u32, by: Option<String>, option: &str) -> Result<Self, table::Error> {
        let identity =
            || table.columns.iter().find(|column| column.origin == Origin::Identity).map(|column| &column.name);
        let hint = &format!("Name a column in `{option}`, best an indexed one.");
        let by = by.as_ref().or(table.key.first()).or_else(identity);
        let by = by.ok_or_else(|| {
            table::Error::option(format!("{} has no primary key or identity to split by", table.name), hint)
        })?;
        let column = table.columns[name::find_column(&table.columns, by)?].clone();
        if column.ty == SqlType::Variant {
            return Err(table::Error::option("a sql_variant has no one order to split by", hint));
        }
        Ok(Self { table, column, count })
    }

    /// The select for each part of its own rows.
    pub(super) async fn divide(
        &self,
        select: &Select,
        engine: &dyn Engine,
        ticket: &Ticket,
    ) -> Result<Vec<Select>, Error> {
        let part = |filter| {
            let range = Select::plan(&self.table, &Projection::default(), &Criteria { filter, order: None })?;
            Ok(Select { filters: [select.filters.clone(), range.filters].concat(), ..select.clone() })
        };
        self.filters(engine, &select.filters, ticket).await?.into_iter().map(part).collect()
    }

    /// Each part's `filter` options. The server both picks the bounds and compares rows with them.
    pub async fn filters(
        &self,
        engine: &dyn Engine,
        within: &[Filter],
        ticket: &Ticket,
    ) -> Result<Vec<Vec<String>>, Error> {
        let mut select = Select::values_of(&self.table, &self.column, Shape::SplitPoints(self.count));
        select.filters.extend_from_slice(within);
        let mut bounds: Vec<_> =
            scan::values(engine, select, &ticket.context).await?.iter().map(ToString::to_string).collect();
        // Other text would be bound as nvarchar, which a SQL collation sorts differently from varchar.
        bounds.retain(|bound| bound.is_ascii() || !self.column.ty.is_narrow_text());
        bounds.dedup();
        let filter = |operator, bound: &String| format!("{}:{operator}:{bound}", table::Quoted(&self.column.name));
        let part = |index: usize| {
            let from = index.checked_sub(1).map(|before| filter("gte", &bounds[before]));
            from.into_iter()
                .chain(bounds.get(index).map(|to| filter(if index == 0 { "lt_or_null" } else { "lt" }, to)))
                .collect()
        };
        Ok((0..=bounds.len()).map(part).collect())
    }
}
