//! `nested=tables`: the plans for a table and its children. Its functions block.

use std::sync::Arc;

use arrow::array::AsArray;
use tokio::runtime::Handle;

use super::files::Files;
use super::import_plan::{Plan, Plans};
use super::unnest::{POSITION, Tier, inherited_name};
use super::{Error, Import};
use crate::table::flatten::{JOINT, Marker, ROW_ID, ROW_PRESENT};
use crate::table::matching::{self, Chosen, Mode, Naming, Skipped};
use crate::table::name::MAX_NAME_UNITS;
use crate::table::nest::Layout;
use crate::table::{self, Column, Link, Origin, SqlType, Table, TableName, embed, name};

/// The most tables that one import fills or one export embeds.
pub const MAX_TABLES: usize = 64;

pub fn too_many_tables() -> table::Error {
    table::Error::option(format!("it takes more than {MAX_TABLES} tables"), "Choose fewer, with `columns` or `embed`.")
}

impl Import {
    pub(super) fn plan_nested(&self, files: Files) -> Result<Plans, Error> {
        let (naming, is_new, mut skipped) = (&self.intake.naming, self.options.mode == Mode::Create, Vec::new());
        // `columns` picks among the file's own columns, and `rename` among those that they become.
        let sources: Vec<_> = Naming { rename: None, ..naming.clone() }
            .choose(&files.names, &mut skipped)?
            .into_iter()
            .map(|(source, _)| source)
            .collect();
        // Once a record is flattened, an absent list or struct looks like a NULL one.
        if self.options.refuses_absent_values() {
            sources.iter().try_for_each(|source| files.check_present(*source))?;
        }
        let root = |last_id| Tier::root(&files, &sources, self.intake.schema.as_deref().unwrap_or_default(), last_id);
        let is_numbered =
            if is_new { self.keys.is_empty() && !root(None)?.fields().is_empty() } else { self.table.key == [ROW_ID] };
        if is_numbered && self.options.mode == Mode::Upsert {
            return Err(table::Error::option(
                format!("{} has a made-up key, so no record can be found in it", self.table.name),
                "Create it with `keys`.",
            )
            .into());
        }
        let mut plans = Plans { last_id: is_numbered.then(Arc::default), ..Plans::default() };
        let (tier, keys) =
            (root(plans.last_id.as_ref())?, if is_numbered { vec![ROW_ID.to_owned()] } else { self.keys.clone() });
        let mut flat = tier.files();
        let mut chosen = Naming { columns: None, ..naming.clone() }.choose(&flat.names, &mut skipped)?;
        chosen.sort_by_key(|(_, name)| name != ROW_ID);
        self.settle_markers(&flat, &self.table, &mut chosen, &mut skipped);
        if self.options.mode == Mode::Upsert {
            self.complete_null_structs(&mut flat, &mut chosen)?;
        }
        plans.each.push(self.plan_table(flat, &chosen, self.table.clone(), &keys, skipped)?);
        self.plan_children(&tier, &mut plans.each)?;
        if matches!(self.options.mode, Mode::Replace | Mode::Upsert) {
            self.find_below(&self.table, &[], &plans.each, &mut plans.below)?;
        }
        Ok(plans)
    }

    /// Finds columns for what the table does not have by its name. A table that was made by other means has no
    /// markers, and `address_city` for a struct's field. JSON in which a field is always null does not show its shape.
    fn settle_markers(&self, files: &Files, table: &Table, chosen: &mut Vec<Chosen>, skipped: &mut Vec<Skipped>) {
        let has = |name: &str| self.options.mode == Mode::Create || name::find_column(&table.columns, name).is_ok();
        let markers = || table.columns.iter().filter_map(|column| Marker::parse(&column.name));
        for (source, name) in std::mem::take(chosen) {
            let is_empty = files.each_file(source).flatten().all(|column| !column.has_values());
            let is_part = |column: &&Column| {
                column.name.strip_prefix(&name).is_some_and(|rest| rest.starts_with('$') || rest.starts_with(JOINT))
            };
            match name.replace(JOINT, "_") {
                _ if has(&name) => chosen.push((source, name)),
                _ if is_empty && markers().any(|marker| marker.name == name) => {
                    chosen.extend(table.columns.iter().filter(is_part).map(|column| (source, column.name.clone())));
                }
                plain if has(&plain) && markers().next().is_none() => chosen.push((source, plain)),
                _ if is_empty || name == ROW_PRESENT || name == POSITION || Marker::parse(&name).is_some() => {
                    skipped.push(Skipped { file_column: name, reason: "the table has no column for it".to_owned() });
                }
                _ => chosen.push((source, name)),
            }
        }
    }

    /// An upsert leaves the fields that no record has as they are, which would keep part of a struct that is now NULL.
    fn complete_null_structs(&self, files: &mut Files, chosen: &mut Vec<Chosen>) -> Result<(), Error> {
        for (source, marker_name) in chosen.clone() {
            let Some(marker) = Marker::parse(&marker_name).filter(|marker| marker.layout == Layout::Struct) else {
                continue;
            };
            let is_chosen =
                |column: &Column| name::position(chosen.iter().map(|(_, name)| name.as_str()), &column.name).is_some();
            let is_lacking = |column: &&Column| column.name.starts_with(&marker.prefix()) && !is_chosen(column);
            let lacking: Vec<_> =
                self.table.columns.iter().filter(is_lacking).map(|column| column.name.clone()).collect();
            if lacking.is_empty() || !self.has_null_struct(files, source, &marker_name)? {
                continue;
            } else if self.options.refuses_absent_values() {
                return Err(table::Error::mismatch(
                    &lacking[0],
                    format!("`{}` is NULL in some records, and the others leave out `{}`", marker.name, lacking[0]),
                    "Upsert the two kinds of record apart. If absent means NULL, add absent=null.",
                )
                .into());
            }
            chosen.extend(lacking.into_iter().map(|name| (files.add_absent(marker.name.to_owned()), name)));
        }
        Ok(())
    }

    fn has_null_struct(&self, files: &Files, marker: usize, name: &str) -> Result<bool, Error> {
        let mut has_null = false;
        files.read(&[(marker, Column::new(name, SqlType::Bit))], self.intake.consent, &mut |converted| {
            has_null |= converted.exact.arrays[0].as_boolean().false_count() > 0;
            Ok(())
        })?;
        Ok(has_null)
    }

    /// Plans the descendants of the last plan, whose tier this is.
    fn plan_children(&self, tier: &Tier, plans: &mut Vec<Plan>) -> Result<(), Error> {
        let (index, is_new) = (plans.len() - 1, self.options.mode == Mode::Create);
        let (parent, fields) = (plans[index].load.table.clone(), tier.fields());
        let links = if is_new || fields.is_empty() {
            Vec::new()
        } else {
            Handle::current().block_on(self.engine.children(&parent.name))?
        };
        for field in fields {
            let name = TableName { name: format!("{}_{field}", parent.name.name), ..parent.name.clone() };
            if plans.len() == MAX_TABLES {
                return Err(too_many_tables().into());
            }
            if plans.iter().any(|plan| plan.load.table.name.name.to_lowercase() == name.name.to_lowercase()) {
                return Err(table::Error::mismatch(
                    &field,
                    format!("two lists would load into {name}"),
                    "Rename one in the file, or use nested=json.",
                )
                .into());
            }
            let (mut table, referenced) = match links.iter().find(|link| {
                [field.clone(), field.replace(JOINT, "_")]
                    .iter()
                    .any(|field| field.to_lowercase() == embed::field_name(link).to_lowercase())
            }) {
                _ if name.name.encode_utf16().count() > MAX_NAME_UNITS || name.name.contains('\0') => {
                    return Err(table::Error::mismatch(
                        &field,
                        format!("the table for `{field}` would have a name of more than 128 characters, or with a NUL"),
                        "Use nested=json.",
                    )
                    .into());
                }
                _ if is_new => (Table::new(name, Vec::new()), parent.key.clone()),
                Some(link) => (
                    Table { link: Some(link.clone()), ..self.child_table(link, &name)? },
                    link.columns.iter().map(|(_, other)| other.clone()).collect(),
                ),
                None => {
                    self.caller.permit_table(&self.database, &name, None, Some(self.options.mode))?;
                    let detail = format!("`{field}` needs a table {name} with a foreign key to {}", parent.name);
                    return Err(table::Error::mismatch(
                        &field,
                        detail,
                        "Create it, leave the field out with `columns`, or use nested=json.",
                    )
                    .into());
                }
            };
            let mut loaded = plans[index].load.columns.clone();
            let keys = matching::mark_keys(&mut loaded, &referenced)?;
            let inherited: Vec<_> = keys
                .iter()
                .filter_map(|key| plans[index].pairs.iter().find(|(_, column)| column.name == *key))
                .cloned()
                .collect();
            let child = tier.child(
                &plans[index].files,
                &field,
                &inherited.iter().map(|(source, _)| *source).collect::<Vec<_>>(),
            )?;

            let (files, mut skipped) = (child.files(), Vec::new());
            let given: Vec<_> = (0..keys.len()).map(inherited_name).chain([POSITION.to_owned()]).collect();
            let (mut chosen, own): (Vec<Chosen>, Vec<Chosen>) =
                files.names.iter().cloned().enumerate().partition(|(_, name)| given.contains(name));
            let is_marked = table.link.as_ref().is_some_and(|link| embed::marker_of(&parent, link).is_some());
            let names = match &table.link {
                Some(link) => link
                    .columns
                    .iter()
                    .map(|(own, _)| own.clone())
                    .chain([embed::position_column(&table, link)
                        .filter(|column| is_marked || is_position(&table, column, &own))
                        .map_or(POSITION, String::as_str)
                        .to_owned()])
                    .collect(),
                None => new_child(&mut table, &parent, inherited.into_iter().map(|(_, column)| column).collect(), &own),
            };
            chosen.iter_mut().zip(&names).for_each(|((_, name), new)| name.clone_from(new));
            // Entries may have the parent's key themselves. Where its columns are ours, a field of that name is another thing.
            chosen.retain(|(_, name)| {
                is_marked || name::position(own.iter().map(|(_, name)| name.as_str()), name).is_none()
            });
            chosen.extend(own);
            self.settle_markers(&files, &table, &mut chosen, &mut skipped);
            plans.push(self.plan_table(files, &chosen, table, &names[..keys.len() + usize::from(is_new)], skipped)?);
            self.plan_children(&child, plans)?;
        }
        Ok(())
    }

    fn child_table(&self, link: &Link, typed: &TableName) -> Result<Table, Error> {
        self.caller.permit_table(&self.database, typed, Some(&link.child), Some(self.options.mode))?;
        Ok(Handle::current().block_on(self.engine.table(&link.child))?)
    }

    /// The tables that are loaded, and those that an earlier load made for a list that these records replace.
    fn find_below(
        &self,
        table: &Table,
        chain: &[Link],
        plans: &[Plan],
        below: &mut Vec<(Table, Vec<Link>)>,
    ) -> Result<(), Error> {
        // A marker that the file has under its own name came from a flat export, and says nothing of the entries.
        let is_nulled = |marker: &Column| {
            plans[0].pairs.iter().any(|(source, column)| {
                column.name == marker.name && Marker::parse(&plans[0].files.names[*source]).is_none()
            })
        };
        for link in Handle::current().block_on(self.engine.children(&table.name))? {
            let is_replaced = |marker: usize| {
                self.options.mode == Mode::Replace || !chain.is_empty() || is_nulled(&table.columns[marker])
            };
            let is_loaded = plans.iter().any(|plan| plan.load.table.link.as_ref() == Some(&link));
            if (is_loaded || embed::marker_of(table, &link).is_some_and(is_replaced)) && !chain.contains(&link) {
                let (child, chain) = (self.child_table(&link, &link.child)?, [chain, &[link]].concat());
                self.find_below(&child, &chain, plans, below)?;
                below.push((child, chain));
            }
        }
        Ok(())
    }
}

/// Whether a key's column is left for us to count in: the database does not fill it, and the entries do not have it.
fn is_position(table: &Table, column: &str, own: &[Chosen]) -> bool {
    table.columns.iter().any(|other| other.name == column && other.origin == Origin::None)
        && name::position(own.iter().map(|(_, name)| name.as_str()), column).is_none()
}

/// Gives a new child the parent's key and the foreign key, and returns the names of its own key. Those yield to the entries' names.
fn new_child(table: &mut Table, parent: &Table, key: Vec<Column>, own: &[Chosen]) -> Vec<String> {
    let is_inherited =
        |column: &Column| parent.link.iter().flat_map(|link| &link.columns).any(|(own, _)| *own == column.name);
    let wanted = key.iter().map(|column| {
        if is_inherited(column) { column.name.clone() } else { format!("parent_{}", column.name.replace('$', "_")) }
    });
    let names =
        name::distinct(own.iter().map(|(_, name)| name.clone()).chain(wanted).chain(["position".to_owned()]).collect())
            .split_off(own.len());
    let columns = names.iter().cloned().zip(key.iter().map(|column| column.name.clone())).collect();
    table.link = Some(Link { child: table.name.clone(), parent: parent.name.clone(), columns });
    table.columns = key.into_iter().zip(&names).map(|(column, name)| Column { name: name.clone(), ..column }).collect();
    names
}
