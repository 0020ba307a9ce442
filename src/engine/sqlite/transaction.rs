//! A load's transaction.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use tokio_util::sync::CancellationToken;

use super::{quoted, types};
use crate::engine::{self, Batches, Error, Load, Transaction, Upserted};
use crate::table::value::Value;
use crate::table::{Column, Link, Misfit, Table, TableName};

pub struct Open(Connection, CancellationToken);

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

pub fn create_statement(table: &Table) -> String {
    let column = |column: &Column| {
        format!(
            "{} {}{}",
            quoted(&column.name),
            types::declaration(&column.ty),
            if column.nullable { "" } else { " NOT NULL" }
        )
    };
    let key = (!table.key.is_empty()).then(|| format!("PRIMARY KEY ({})", list(table.key.iter())));
    let link = table.link.as_ref().map(|link| link.constraint(quoted, &quoted(&link.parent.name)));
    let parts: Vec<_> = table.columns.iter().map(column).chain(key).chain(link).collect();
    format!("CREATE TABLE {} (\n  {}\n)", quoted(&table.name.name), parts.join(",\n  "))
}

impl Open {
    pub fn begin(path: &Path, lock_wait: Duration, cancel: CancellationToken) -> Result<Self, Error> {
        let mut connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(lock_wait)?;
        let watched = cancel.clone();
        connection.progress_handler(100_000, Some(move || watched.is_cancelled()))?;
        types::add_collations(&connection)?;
        connection.execute_batch("PRAGMA foreign_keys = ON; BEGIN IMMEDIATE; PRAGMA defer_foreign_keys = ON")?;
        Ok(Self(connection, cancel))
    }

    /// Loads the rows into `temp.stage`.
    fn stage(&self, load: &Load, batches: Batches) -> Result<(), Error> {
        let (table, names) = (quoted(&load.table.name.name), list(load.columns.iter().map(|column| &column.name)));
        self.0.execute_batch(&format!(
            "DROP TABLE IF EXISTS temp.stage; CREATE TEMP TABLE stage AS SELECT {names} FROM main.{table} WHERE 0"
        ))?;
        self.insert_into("temp.stage", load, batches)
    }

    fn insert_into(&self, into: &str, Load { table, columns, .. }: &Load, batches: Batches) -> Result<(), Error> {
        let stores_floats = |column: &Column| {
            let sql = "SELECT type FROM pragma_table_xinfo(?1) WHERE name = ?2";
            self.0.query_one(sql, [&table.name.name, &column.name], |row| {
                Ok(types::stores_floats(row.get_ref(0)?.as_str()?))
            })
        };
        let floats = columns.iter().map(stores_floats).collect::<Result<Vec<_>, _>>()?;
        let (names, markers) = (list(columns.iter().map(|column| &column.name)), vec!["?"; columns.len()].join(", "));
        // A table's own ON CONFLICT clause could drop rows unseen.
        let mut statement = self.0.prepare(&format!("INSERT OR ABORT INTO {into} ({names}) VALUES ({markers})"))?;
        let mut rows_before = 0;
        for batch in batches {
            let batch = batch?;
            for row in 0..batch.rows {
                for (index, (column, exact)) in columns.iter().zip(&batch.arrays).enumerate() {
                    let (kind, value) = (column.ty.kind(), Value::at(column.ty.kind(), exact, row));
                    if let (true, Value::Decimal(number)) = (floats[index], &value)
                        && number.unscaled.unsigned_abs().to_string().trim_end_matches('0').len() > 15
                    {
                        let remedy = r#"Declare the column as "TEXT decimal(38,10)", as mode=create does."#;
                        let misfit = Misfit::new(format!("SQLite would keep only 15 digits of {number}"), remedy);
                        return Err(misfit.at(row).locate(rows_before, &column.name).into());
                    }
                    statement.raw_bind_parameter(index + 1, types::stored(value, kind.time_scale()))?;
                }
                statement.raw_execute()?;
            }
            rows_before += batch.rows as u64;
        }
        Ok(())
    }
}

impl Transaction for Open {
    fn create(&mut self, table: &Table) -> Result<(), Error> {
        Ok(self.0.execute_batch(&create_statement(table))?)
    }

    /// SQLite has one writer, and this transaction is it.
    fn take_turn(&mut self, _: &Table) -> Result<(), Error> {
        Ok(())
    }

    fn clear(&mut self, table: &Table) -> Result<(), Error> {
        Ok(self.0.execute_batch(&format!("DELETE FROM {}", quoted(&table.name.name)))?)
    }

    fn insert(&mut self, load: &Load, batches: Batches) -> Result<(), Error> {
        self.insert_into(&format!("main.{}", quoted(&load.table.name.name)), load, batches)
    }

    fn upsert(&mut self, load: &Load, keys: &[String], batches: Batches) -> Result<Upserted, Error> {
        let (table, names) =
            (format!("main.{}", quoted(&load.table.name.name)), list(load.columns.iter().map(|column| &column.name)));
        self.stage(load, batches)?;
        self.0.execute_batch(&format!("CREATE INDEX temp.stage_keys ON stage ({})", list(keys.iter())))?;
        let repeats = format!(
            "SELECT min(_rowid_), max(_rowid_) FROM temp.stage GROUP BY {} HAVING count(*) > 1 ORDER BY 1",
            list(keys.iter())
        );
        if let Some((first, second)) = self.0.query_row(&repeats, [], |row| <(i64, i64)>::try_from(row)).optional()? {
            return Err(Error::RepeatedKey { keys: keys.to_vec(), first: first as u64, second: second as u64 });
        }
        let (key_columns, others): (Vec<_>, Vec<_>) =
            load.columns.iter().partition(|column| keys.contains(&column.name));
        let equal = |columns: Vec<&Column>, side: &str, between: &str| {
            columns
                .iter()
                .map(|column| format!("{side}{0} = s.{0}", quoted(&column.name)))
                .collect::<Vec<_>>()
                .join(between)
        };
        let same_key = equal(key_columns, "t.", " AND ");
        // The table's collations may hold keys equal that the stage's did not.
        let stored_keys: Vec<_> = keys.iter().map(|key| format!("t.{}", quoted(key))).collect();
        let shared = format!(
            "SELECT min(s._rowid_), max(s._rowid_) FROM {table} t JOIN temp.stage s ON {same_key} \
             GROUP BY {} HAVING count(*) > 1 ORDER BY 1",
            stored_keys.join(", ")
        );
        if let Some((first, second)) = self.0.query_row(&shared, [], |row| <(i64, i64)>::try_from(row)).optional()? {
            return Err(match (first as u64, second as u64) {
                (row, second) if row == second => Error::AmbiguousKey { keys: keys.to_vec(), row },
                (first, second) => Error::RepeatedKey { keys: keys.to_vec(), first, second },
            });
        }
        let updated = match equal(others, "", ", ").as_str() {
            "" => 0,
            assignments => self.0.execute(
                &format!("UPDATE OR ABORT {table} AS t SET {assignments} FROM temp.stage s WHERE {same_key}"),
                [],
            )?,
        };
        // As a join, for which SQLite builds an index where the keys have none.
        self.0.execute_batch(&format!(
            "DELETE FROM temp.stage WHERE _rowid_ IN (SELECT s._rowid_ FROM {table} t JOIN temp.stage s ON {same_key})"
        ))?;
        let inserted =
            self.0.execute(&format!("INSERT OR ABORT INTO {table} ({names}) SELECT {names} FROM temp.stage"), [])?;
        Ok(Upserted { inserted: inserted as u64, updated: updated as u64 })
    }

    fn clear_below(&mut self, keys: &Load, chains: &[Vec<Link>], batches: Batches) -> Result<(), Error> {
        self.stage(keys, batches)?;
        let same_key: Vec<_> =
            keys.columns.iter().map(|column| format!("t0.{0} = s.{0}", quoted(&column.name))).collect();
        let table = |name: &TableName| format!("main.{}", quoted(&name.name));
        for chain in chains {
            let (last, (joins, condition)) =
                (&chain[chain.len() - 1], engine::ancestors(chain, table, quoted, &same_key.join(" AND ")));
            let (child, own) = (table(&last.child), last.columns.iter().map(|(own, _)| own));
            let found: Vec<_> = own.clone().map(|own| format!("d.{}", quoted(own))).collect();
            self.0.execute_batch(&format!(
                "DELETE FROM {child} WHERE ({}) IN (SELECT {} FROM temp.stage s {joins} JOIN {child} d ON {condition})",
                list(own),
                found.join(", ")
            ))?;
        }
        Ok(())
    }

    fn greatest(&mut self, table: &Table, column: &str) -> Result<u64, Error> {
        let sql = format!("SELECT max(0, coalesce(max({}), 0)) FROM main.{}", quoted(column), quoted(&table.name.name));
        Ok(self.0.query_one(&sql, [], |row| row.get::<_, i64>(0))?.unsigned_abs())
    }

    fn verify(&mut self, table: &Table, is_cleared: bool) -> Result<(), Error> {
        if super::declared(&self.0, &table.name)?.0.signature != table.signature {
            return Err(Error::TableChanged(table.name.to_string()));
        }
        if is_cleared { super::refuse_cascades(&self.0, &table.name) } else { Ok(()) }
    }

    fn commit(self: Box<Self>) -> Result<(), Error> {
        if self.1.is_cancelled() { Err(Error::Cancelled) } else { Ok(self.0.execute_batch("COMMIT")?) }
    }
}
