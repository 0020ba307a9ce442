//! Finds the child tables that `embed` names, under the caller's grants.

use serde::Deserialize;
use utoipa::IntoParams;

use super::Error;
use super::nested_plan::{MAX_TABLES, too_many_tables};
use crate::auth::Caller;
use crate::engine::Engine;
use crate::table::embed::{self, Embedding, Family};
use crate::table::select::{Projection, Select, Shape};
use crate::table::{self, Link, Table, TableName};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Embed {
    /// The child tables to export inside each row, at any depth, or `*` for all that the token may read.
    pub embed: Option<String>,
}

struct Search<'a> {
    engine: &'a dyn Engine,
    caller: &'a Caller,
    database: &'a str,
    /// Each name, and whether it has been found. With none, every table is wanted.
    wanted: Vec<(TableName, bool)>,
    /// The children that could have been named.
    seen: Vec<String>,
    tables: usize,
}

impl Embed {
    /// Makes the select a join, and returns how its rows become records.
    pub async fn apply(
        &self,
        engine: &dyn Engine,
        caller: &Caller,
        database: &str,
        table: Table,
        projection: &Projection,
        select: &mut Select,
    ) -> Result<Option<Embedding>, Error> {
        let Some(list) = self.embed.as_deref().map(|list| if list.is_empty() { "*" } else { list }) else {
            return Ok(None);
        };
        if select.shape != Shape::Rows {
            return Err(table::Error::option(
                "`embed` does not go with change tracking",
                "Use a rowversion or another column.",
            )
            .into());
        }
        let names = table::name::list("embed", list)?.into_iter().filter(|_| list != "*");
        let name = |text: String| (TableName::parse(&text).unwrap_or(TableName { schema: None, name: text }), false);
        let mut search =
            Search { engine, caller, database, wanted: names.map(name).collect(), seen: Vec::new(), tables: 1 };
        let family = search.family(table, &[]).await?;
        if let Some((name, _)) = search.wanted.iter().find(|(_, is_found)| !is_found) {
            caller.permit_table(
                database,
                &TableName { schema: name.schema.clone().or(family.table.name.schema.clone()), ..name.clone() },
                None,
                None,
            )?;
            let detail =
                format!("{name} has no foreign key to {}, or to a table that is embedded in it", family.table.name);
            return Err(table::Error::option(
                detail,
                format!("`embed` takes * or some of [{}].", search.seen.join(", ")),
            )
            .into());
        }
        let embedding = Embedding::plan(&family, projection)?;
        select.columns = embedding.members.iter().flat_map(|member| member.columns.clone()).collect();
        select.shape = Shape::Joined(embedding.members.clone());
        Ok(Some(embedding))
    }
}

impl Search<'_> {
    /// `above` are the foreign keys that lead to the table. None is followed twice, so a cycle ends.
    async fn family(&mut self, table: Table, above: &[Link]) -> Result<Family, Error> {
        let mut children = Vec::new();
        for link in self.engine.children(&table.name).await?.into_iter().filter(|link| !above.contains(link)) {
            let permit = self.caller.permit_table(self.database, &link.child, None, None);
            let same = |left: &str, right: &str| left.to_lowercase() == right.to_lowercase();
            let is_it = |name: &TableName| match name.schema.as_ref().zip(link.child.schema.as_ref()) {
                Some((wanted, schema)) => same(wanted, schema) && same(&name.name, &link.child.name),
                None => same(&name.name, &link.child.name) || same(&name.name, embed::field_name(&link)),
            };
            // Without its own lists, a record that `nested=tables` loaded would not be whole.
            let is_part = embed::marker_of(&table, &link).is_some() && (self.wanted.is_empty() || !above.is_empty());
            let is_own = link.child == table.name || above.iter().any(|above| above.parent == link.child);
            let mut is_wanted = is_part || (self.wanted.is_empty() && permit.is_ok() && !is_own);
            for (_, is_found) in self
                .wanted
                .iter_mut()
                .filter(|(name, _)| is_it(name) && (permit.is_ok() || embed::marker_of(&table, &link).is_some()))
            {
                (*is_found, is_wanted) = (true, true);
            }
            self.seen.extend(permit.is_ok().then(|| link.child.name.clone()));
            if is_wanted {
                permit?;
                self.tables += 1;
                if self.tables > MAX_TABLES {
                    return Err(too_many_tables().into());
                }
                let (child, chain) =
                    (self.engine.table(&link.child).await?, [above, std::slice::from_ref(&link)].concat());
                children.push((link, Box::pin(self.family(child, &chain)).await?));
            }
        }
        Ok(Family { table, children })
    }
}
