//! `parallel=N`.

use serde::Deserialize;
use utoipa::IntoParams;

use super::Splits;
use crate::table::select::{Select, Shape};
use crate::table::{Error, Table};

const MAX_CONNECTIONS: u32 = 16;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Parallel {
    /// Reads ranges of a key on this many connections. They share no snapshot, and the rows come in no order.
    #[param(minimum = 1, maximum = 16)]
    parallel: Option<u32>,
    /// The column of those ranges. By default the primary key's first, or the identity.
    parallel_by: Option<String>,
}

/// How many connections an option asks for.
pub fn connections(parallel: Option<u32>) -> Result<u32, Error> {
    let count = parallel.unwrap_or(1);
    (1..=MAX_CONNECTIONS)
        .contains(&count)
        .then_some(count)
        .ok_or_else(|| Error::option(format!("`parallel={count}` is out of range"), "It runs from 1 to 16."))
}

impl Parallel {
    pub fn is_given(&self) -> bool {
        self.parallel.is_some() || self.parallel_by.is_some()
    }

    /// The ranges, unless one connection reads it all.
    pub fn plan(self, table: &Table, select: &Select) -> Result<Option<Splits>, Error> {
        let refuse = |detail: &str| Err(Error::option(detail, "Leave one of the two out."));
        match connections(self.parallel)? {
            _ if self.parallel.is_none() && self.parallel_by.is_some() => {
                Err(Error::option("`parallel_by` needs `parallel`", "Add parallel=4."))
            }
            1 => Ok(None),
            _ if !select.order.is_empty() => {
                refuse("`parallel` gives rows in no order, so it does not go with `order`")
            }
            _ if select.shape != Shape::Rows => refuse("`parallel` does not go with change tracking"),
            count => Splits::new(table.clone(), count, self.parallel_by, "parallel_by").map(Some),
        }
    }
}
