//! Which of some files' columns go into which tables' columns. Its functions block.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::files::Files;
use super::import_options::Nesting;
use super::{Error, Import};
use crate::engine::Load;
use crate::table::matching::{self, Chosen, Mode, Naming, Skipped};
use crate::table::{Column, Link, Origin, Storage, Table};

/// One table's part of an import.
pub struct Plan {
    pub files: Files,
    pub load: Load,
    /// For each of the load's columns, its position among the files' names.
    pub pairs: Vec<(usize, Column)>,
    pub keys: Vec<String>,
    pub skipped: Vec<Skipped>,
}

#[derive(Default)]
pub struct Plans {
    /// Parents come before their children.
    pub each: Vec<Plan>,
    /// Where records are numbered, the last number that the table has.
    pub last_id: Option<Arc<AtomicU64>>,
    /// The descendants whose rows `replace` or `upsert` deletes, children first, each with the way to it.
    pub below: Vec<(Table, Vec<Link>)>,
}

/// A file with no header has the table's columns in their order, if it has as many.
pub fn by_position(files: &Files, naming: &Naming, columns: &[Column], chosen: &mut [Chosen]) {
    let loadable: Vec<_> = columns
        .iter()
        .filter(|column| chosen.len() == columns.len() || matches!(column.origin, Origin::None | Origin::Default))
        .collect();
    if files.facts().dialect.as_ref().is_some_and(|dialect| dialect.header == 0)
        && naming.rename.is_none()
        && loadable.len() == chosen.len()
    {
        chosen.iter_mut().zip(loadable).for_each(|((_, name), column)| name.clone_from(&column.name));
    }
}

impl Import {
    pub(super) fn plan(&self, files: Files) -> Result<Plans, Error> {
        if self.options.mode == Mode::Create && self.intake.schema.is_none() {
            files.check_doubts()?;
        }
        if self.options.nested == Nesting::Tables {
            return self.plan_nested(files);
        }
        let (mut table, mut skipped) = (self.table.clone(), Vec::new());
        table
            .columns
            .extend(self.intake.schema.iter().flatten().map(|column| Column { nested: None, ..column.clone() }));
        let mut chosen = self.intake.naming.choose(&files.names, &mut skipped)?;
        by_position(&files, &self.intake.naming, &table.columns, &mut chosen);
        Ok(Plans { each: vec![self.plan_table(files, &chosen, table, &self.keys, skipped)?], ..Plans::default() })
    }

    /// A table with no columns yet gets those that suit the files.
    pub(super) fn plan_table(
        &self,
        files: Files,
        chosen: &[Chosen],
        mut table: Table,
        keys: &[String],
        mut skipped: Vec<Skipped>,
    ) -> Result<Plan, Error> {
        if self.options.mode == Mode::Create {
            if self.intake.schema.is_none() || self.options.nested == Nesting::Tables {
                let missing: Vec<_> = chosen
                    .iter()
                    .filter(|(_, name)| table.columns.iter().all(|column| column.name != *name))
                    .cloned()
                    .collect();
                table
                    .columns
                    .extend(files.design(&missing, keys, self.intake.consent)?.into_iter().map(|(_, column)| column));
            }
            table.key = matching::mark_keys(&mut table.columns, keys)?;
            table.storage = match (self.options.columnstore, table.key.is_empty()) {
                (true, _) => Storage::Columnstore,
                (_, true) => Storage::Heap,
                _ => Storage::Clustered,
            };
        }
        let (sources, mut columns): (Vec<_>, Vec<_>) =
            matching::pair(&files.names, chosen, &table, &mut skipped)?.into_iter().unzip();
        let keys = matching::mark_keys(&mut columns, keys)?;
        // An upsert may only be updating, for which some columns are enough.
        if self.options.mode != Mode::Upsert || table.name != self.table.name {
            matching::check_required(&table, &columns)?;
        } else if self.options.refuses_absent_values() {
            // A key that is absent is NULL, which is an error that names its row.
            let mut updated = sources.iter().zip(&columns).filter(|(_, column)| !keys.contains(&column.name));
            updated.try_for_each(|(source, _)| files.check_present(*source))?;
        }
        // Each stage keeps its connections until the commit, so only the first table has one.
        let parallel = if table.name == self.table.name { self.connections() } else { 1 };
        let pairs = sources.into_iter().zip(columns.clone()).collect();
        Ok(Plan { load: Load { table, columns, rows: files.rows(), parallel }, files, pairs, keys, skipped })
    }
}
