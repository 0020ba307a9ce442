//! A load's transaction, and the T-SQL of each mode.

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use super::bulk::{self, Target};
use super::pool::Lease;
use super::row_security::RowSecurity;
use super::session::Session;
use super::stage::{Helpers, Stage};
use super::{catalog, object_id, permissions};
use crate::engine::{self, Batches, Error, Load, Transaction, Upserted};
use crate::table::{Column, Link, Misfit, Origin, Quoted, SqlType, Storage, Table, TableName, ValueError};

pub const BEGIN: &str = "SET XACT_ABORT ON; BEGIN TRANSACTION";
const TEMPORARY: &str = "#parqway_stage";
const TRIGGERS: &str = "SELECT object_id FROM sys.triggers WHERE parent_id = @id";
const FOREIGN_KEYS: &str = "SELECT object_id FROM sys.foreign_keys WHERE parent_object_id = @id";
const DROPS_REPEATS: &str = "SELECT object_id FROM sys.indexes WHERE object_id = @id AND ignore_dup_key = 1";
/// A smaller load is not worth keeping other writers out of the table.
const LOCK_ROWS: u64 = 10_000;

pub struct Open {
    /// `None` once it has been given up, which rolls the transaction back.
    lease: Option<Lease<Session>>,
    /// They come after the lease, so that they are dropped once the transaction has ended.
    stages: Vec<Stage>,
    helpers: Helpers,
    cancel: CancellationToken,
    runtime: Handle,
    /// The tables that it has created or emptied, which it holds locked already.
    emptied: Vec<String>,
    /// Nothing has been changed yet, so a refused TRUNCATE that ends the transaction loses nothing.
    is_unchanged: bool,
    /// The statement by which it took its turn, which it must take again if it begins anew.
    turn: String,
    /// Not every server takes a bulk load into a table with a security policy.
    has_met_policy: bool,
}

fn definition(name: &str, ty: &SqlType, column: &Column) -> String {
    let collation = column
        .collation
        .as_ref()
        .filter(|_| ty.is_narrow_text() || matches!(ty, SqlType::NChar(_) | SqlType::NVarChar(_) | SqlType::NText));
    format!("{} {ty}{}", Quoted(name), collation.map(|name| format!(" COLLATE {name}")).unwrap_or_default())
}

fn join(parts: impl Iterator<Item = String>, between: &str) -> String {
    parts.collect::<Vec<_>>().join(between)
}

/// Whether the server numbers the rows, which it must do in the file's order.
fn needs_order(load: &Load) -> bool {
    let has_identity = |columns: &[Column]| columns.iter().any(|column| column.origin == Origin::Identity);
    has_identity(&load.table.columns) && !has_identity(&load.columns)
}

pub fn create_statement(table: &Table) -> String {
    let column = |column: &Column| {
        format!(
            "{} {}",
            definition(&column.name, &column.ty, column),
            if column.nullable { "NULL" } else { "NOT NULL" }
        )
    };
    let (name, is_columnstore) = (table.name.quoted(), table.storage == Storage::Columnstore);
    let key = (!table.key.is_empty()).then(|| {
        let columns = join(table.key.iter().map(|key| Quoted(key).to_string()), ", ");
        format!("PRIMARY KEY {}({columns})", if is_columnstore { "NONCLUSTERED " } else { "" })
    });
    let link = table.link.as_ref().map(|link| link.constraint(|name| Quoted(name).to_string(), &link.parent.quoted()));
    let index =
        if is_columnstore { format!(";\nCREATE CLUSTERED COLUMNSTORE INDEX cci ON {name}") } else { String::new() };
    format!(
        "CREATE TABLE {name} (\n  {}\n){index}",
        join(table.columns.iter().map(column).chain(key).chain(link), ",\n  ")
    )
}

impl Open {
    /// The session has run [`BEGIN`].
    pub fn new(lease: Lease<Session>, helpers: Helpers, cancel: CancellationToken) -> Self {
        Self {
            lease: Some(lease),
            cancel,
            runtime: Handle::current(),
            emptied: Vec::new(),
            is_unchanged: true,
            turn: String::new(),
            has_met_policy: false,
            stages: Vec::new(),
            helpers,
        }
    }

    fn wait<T>(&mut self, work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>) -> Result<T, Error> {
        self.is_unchanged = false;
        let lease = self.lease.as_mut().ok_or(Error::Cancelled)?;
        self.runtime.block_on(self.cancel.run_until_cancelled(Box::pin(work(lease)))).unwrap_or(Err(Error::Cancelled))
    }

    fn numbers(&mut self, sql: String) -> Result<Vec<u64>, Error> {
        let outcome = self.wait(async |session| session.numbers(sql).await);
        if let Some(lease) = self.lease.take_if(|_| matches!(outcome, Err(Error::Cancelled))) {
            self.runtime.block_on(lease.cancel());
        }
        outcome
    }

    fn run(&mut self, sql: String) -> Result<(), Error> {
        self.numbers(sql).map(drop)
    }

    fn send(&mut self, target: Target, batches: Batches) -> Result<(), Error> {
        self.wait(async |session| {
            let described = bulk::describe(&mut session.client, &target).await?;
            bulk::send(&mut session.client, &target, described, bulk::numbered(batches)).await
        })
        .inspect_err(|_| self.lease = None)
    }

    /// Whether a catalog query finds anything for the table, whose id is `@id`.
    fn has_any(&mut self, table: &Table, query: &str) -> Result<bool, Error> {
        let id = object_id(&table.name);
        Ok(self.numbers(format!("DECLARE @id int = {id}; SELECT COUNT_BIG(*) FROM ({query}) found"))? != [0])
    }

    fn texts(&mut self, sql: String) -> Result<Vec<String>, Error> {
        self.wait(async |session| session.texts(sql).await)
    }

    /// Loads the rows into a table whose columns are `c0`, `c1`... and the row's number `n`. Returns its name and those.
    fn stage(
        &mut self,
        Load { columns, parallel, .. }: &Load,
        is_numbered: bool,
        batches: Batches,
    ) -> Result<(String, Vec<String>), Error> {
        let names: Vec<_> = (0..columns.len()).map(|index| format!("c{index}")).collect();
        let definitions = columns
            .iter()
            .zip(&names)
            .map(|(column, name)| definition(name, &bulk::carrier(&column.ty), column) + " NULL");
        let (definitions, helpers) = (join(definitions, ", "), &self.helpers);
        let create = async {
            let leases = helpers.gather(if *parallel > 1 { *parallel } else { 0 }).await?;
            if leases.is_empty() { Ok(None) } else { Stage::create(leases, helpers, &definitions).await.map(Some) }
        };
        if let Some(stage) =
            self.runtime.block_on(self.cancel.run_until_cancelled(Box::pin(create))).unwrap_or(Err(Error::Cancelled))?
        {
            let stage = self.stages.push_mut(stage);
            return stage.fill(&names, columns, is_numbered, batches, &self.cancel).map(|()| (stage.name(), names));
        }
        self.run(format!("CREATE TABLE {TEMPORARY} ({definitions}, n bigint IDENTITY)"))?;
        self.send(
            Target { table: TEMPORARY, names: names.clone(), columns, lock_table: true, keep_nulls: false },
            batches,
        )?;
        Ok((TEMPORARY.to_owned(), names))
    }

    /// Moves the staged rows that `clause` picks into the table, and counts them.
    fn publish(&mut self, load: &Load, stage: &str, names: &[String], clause: &str) -> Result<u64, Error> {
        let Load { table, columns, .. } = load;
        let (name, list) =
            (table.name.quoted(), join(columns.iter().map(|column| Quoted(&column.name).to_string()), ", "));
        let keeps_identity = columns.iter().any(|column| column.origin == Origin::Identity);
        let order = if needs_order(load) { " ORDER BY n" } else { "" };
        let [on, off] = ["ON", "OFF"]
            .map(|state| if keeps_identity { format!("SET IDENTITY_INSERT {name} {state}; ") } else { String::new() });
        let offered = if self.has_any(table, DROPS_REPEATS)? {
            self.numbers(format!("SELECT COUNT_BIG(*) FROM {stage} s {clause}"))?.pop()
        } else {
            None
        };
        let count = self.count(format!(
            "{on}INSERT INTO {name} ({list}) SELECT {} FROM {stage} s {clause}{order}",
            names.join(", ")
        ))?;
        if offered.is_some_and(|offered| offered != count) {
            return Err(Error::Constraint(
                "an index with IGNORE_DUP_KEY would drop rows whose key is there".to_owned(),
            ));
        }
        if table.storage == Storage::View {
            self.wait(async |session| bulk::check_view(&mut session.client, &name, columns).await)?;
        }
        self.run(format!("{off}DROP TABLE {stage}")).map(|()| count)
    }

    fn count(&mut self, statement: String) -> Result<u64, Error> {
        Ok(self.numbers(format!("{statement}; SELECT ROWCOUNT_BIG()"))?.pop().unwrap_or(0))
    }

    /// Whether TRUNCATE would do more or less than DELETE. It fires no triggers, and also removes the rows
    /// that row-level security hides.
    fn truncate_differs(&mut self, table: &Table) -> Result<bool, Error> {
        Ok(self.row_security(table)? != RowSecurity::Absent || self.has_any(table, TRIGGERS)?)
    }

    fn row_security(&mut self, table: &Table) -> Result<RowSecurity, Error> {
        let found = RowSecurity::from_answer(self.numbers(RowSecurity::query(&table.name))?.pop());
        self.has_met_policy |= found == RowSecurity::Present;
        Ok(found)
    }

    /// TRUNCATE logs next to nothing. The server refuses it for many reasons, any of which may end the transaction.
    fn try_truncate(&mut self, table: &Table) -> Result<bool, Error> {
        if self.truncate_differs(table)? || !self.helpers.context.claims.is_empty() {
            return Ok(false);
        }
        match self.run(format!("TRUNCATE TABLE {}", table.name.quoted())) {
            // A trigger or a policy may have been added while it waited for its lock.
            Ok(()) if !self.truncate_differs(table)? => Ok(true),
            Ok(()) | Err(Error::Refused(_) | Error::Denied(_) | Error::Constraint(_) | Error::Conflict(_)) => {
                self.run(format!("IF @@TRANCOUNT > 0 ROLLBACK; {BEGIN}; {}", self.turn)).map(|()| false)
            }
            Err(error) => Err(error),
        }
    }
}

impl Transaction for Open {
    fn create(&mut self, table: &Table) -> Result<(), Error> {
        self.emptied.push(table.name.quoted());
        self.run(create_statement(table)).map_err(|error| match error {
            Error::Refused(text) if text.contains("(error 2714,") => Error::Exists(table.name.clone()),
            other => other,
        })
    }

    fn take_turn(&mut self, table: &Table) -> Result<(), Error> {
        self.turn = format!(
            "DECLARE @got int; EXEC @got = sp_getapplock 'parqway load {:x}', 'Exclusive', 'Transaction'; \
             IF @got < 0 THROW 51222, 'another load holds the table', 1",
            XxHash3_64::oneshot(table.name.quoted().as_bytes())
        );
        let was_unchanged = self.is_unchanged;
        self.run(self.turn.clone())?;
        self.is_unchanged = was_unchanged;
        Ok(())
    }

    fn clear(&mut self, table: &Table) -> Result<(), Error> {
        self.emptied.push(table.name.quoted());
        if self.is_unchanged && table.storage != Storage::Other && self.try_truncate(table)? {
            return Ok(());
        }
        let hint = if table.storage == Storage::Other { "" } else { " WITH (TABLOCKX)" };
        self.run(format!("DELETE FROM {}{hint}", table.name.quoted()))
    }

    fn insert(&mut self, load: &Load, batches: Batches) -> Result<(), Error> {
        let (Load { table, columns, rows, parallel }, name) = (load, load.table.name.quoted());
        // Servers differ in what a bulk load does about triggers, foreign keys, and defaults beside kept
        // NULLs. An INSERT from a stage means the same on all.
        let defaults = |columns: &[Column]| columns.iter().filter(|column| column.origin == Origin::Default).count();
        let keep_nulls = columns.iter().any(|column| column.origin == Origin::Default && column.nullable);
        if *parallel > 1
            || self.has_met_policy
            || matches!(table.storage, Storage::View | Storage::Other)
            || (keep_nulls && defaults(columns) < defaults(&table.columns) + defaults(&table.unlisted))
            || self.has_any(table, &format!("{TRIGGERS} UNION ALL {FOREIGN_KEYS} UNION ALL {DROPS_REPEATS}"))?
        {
            let (stage, names) = self.stage(load, needs_order(load), batches)?;
            return self.publish(load, &stage, &names, "").map(drop);
        }
        // A table lock lets a heap, or an empty index, be logged minimally. It would hold a columnstore's other loads up.
        let lock_table = match table.storage {
            Storage::Heap => *rows >= LOCK_ROWS || self.emptied.contains(&name),
            Storage::Clustered => self.emptied.contains(&name),
            Storage::Columnstore | Storage::View | Storage::Other => false,
        };
        let names = columns.iter().map(|column| column.name.clone()).collect();
        self.send(Target { table: &name, names, columns, lock_table, keep_nulls }, batches)
    }

    fn upsert(&mut self, load: &Load, keys: &[String], batches: Batches) -> Result<Upserted, Error> {
        let (Load { table, columns, .. }, (stage, names)) = (load, self.stage(load, true, batches)?);
        let pairs = || columns.iter().zip(&names);

        // The server finds repeats, since only it knows which texts its collation holds equal.
        let is_key = |(column, _): &(&Column, &String)| keys.contains(&column.name);
        let staged_keys = join(pairs().filter(is_key).map(|(_, name)| name.clone()), ", ");
        let repeats =
            format!("SELECT TOP 1 MIN(n), MAX(n) FROM {stage} GROUP BY {staged_keys} HAVING COUNT(*) > 1 ORDER BY 1");
        if let [first, second] = self.numbers(repeats)?[..] {
            return Err(Error::RepeatedKey { keys: keys.to_vec(), first, second });
        }

        // Upserts of one table take turns. The range locks keep other writers from slipping a key in between.
        let name = table.name.quoted();
        self.take_turn(table)?;
        let equal = |(column, name): (&Column, &String)| format!("t.{} = s.{name}", Quoted(&column.name));
        let (same_key, locked) =
            (join(pairs().filter(is_key).map(equal), " AND "), format!("{name} t WITH (UPDLOCK, SERIALIZABLE)"));
        let is_unique = !table.key.is_empty() && table.key.iter().all(|column| keys.contains(column));
        if !is_unique
            && let [row] = self.numbers(format!(
                "SELECT TOP 1 s.n FROM {locked} JOIN {stage} s ON {same_key} GROUP BY s.n HAVING COUNT(*) > 1 ORDER BY 1"
            ))?[..]
        {
            return Err(Error::AmbiguousKey { keys: keys.to_vec(), row });
        }
        let identity = pairs().find(|(column, _)| column.origin == Origin::Identity);
        if let Some(pair) = identity.filter(|pair| !is_key(pair))
            && let [row] = self.numbers(format!(
                "SELECT MIN(s.n) FROM {locked} JOIN {stage} s ON {same_key} WHERE NOT {}",
                equal(pair)
            ))?[..]
        {
            let misfit = Misfit::new(
                "the table has another identity value for this key",
                "An identity cannot be updated. Leave it out with `columns`.",
            );
            return Err(ValueError { row, column: pair.0.name.clone(), misfit }.into());
        }
        let assignments =
            join(pairs().filter(|pair| !is_key(pair) && pair.0.origin != Origin::Identity).map(equal), ", ");
        let updated = match assignments.as_str() {
            "" => 0,
            _ => self.count(format!("UPDATE t SET {assignments} FROM {locked} JOIN {stage} s ON {same_key}"))?,
        };
        let inserted =
            self.publish(load, &stage, &names, &format!("WHERE NOT EXISTS (SELECT 1 FROM {locked} WHERE {same_key})"))?;
        Ok(Upserted { inserted, updated })
    }

    fn clear_below(&mut self, keys: &Load, chains: &[Vec<Link>], batches: Batches) -> Result<(), Error> {
        let (stage, names) = self.stage(keys, false, batches)?;
        let same_key = join(
            keys.columns.iter().zip(names).map(|(column, name)| format!("t0.{} = s.{name}", Quoted(&column.name))),
            " AND ",
        );
        for chain in chains {
            let (joins, condition) =
                engine::ancestors(chain, TableName::quoted, |name| Quoted(name).to_string(), &same_key);
            self.run(format!(
                "DELETE d FROM {stage} s {joins} JOIN {} d ON {condition}",
                chain[chain.len() - 1].child.quoted()
            ))?;
        }
        self.run(format!("DROP TABLE {stage}"))
    }

    fn greatest(&mut self, table: &Table, column: &str) -> Result<u64, Error> {
        self.take_turn(table)?;
        let sql = format!(
            "SELECT MAX({0}) FROM {1} WITH (UPDLOCK, SERIALIZABLE) WHERE {0} > 0",
            Quoted(column),
            table.name.quoted()
        );
        Ok(self.numbers(sql)?.pop().unwrap_or(0))
    }

    fn verify(&mut self, table: &Table, is_cleared: bool) -> Result<(), Error> {
        if self.texts(catalog::signature_query(&table.name))?.concat() != table.signature {
            return Err(Error::TableChanged(table.name.to_string()));
        }
        if is_cleared && let [schema, name, ..] = &self.texts(permissions::cascading_tables(&table.name))?[..] {
            let other = TableName { schema: Some(schema.clone()), name: name.clone() };
            // A cascade within the table reaches only rows that are deleted anyway, unless a policy hides some.
            if other != table.name || self.row_security(table)? != RowSecurity::Absent {
                return Err(Error::Cascades { table: table.name.clone(), other: Some(other) });
            }
        }
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> Result<(), Error> {
        let mut lease = self.lease.take().filter(|_| !self.cancel.is_cancelled()).ok_or(Error::Cancelled)?;
        self.runtime.block_on(lease.commit("COMMIT TRANSACTION"))?;
        self.runtime.spawn(lease.finish());
        Ok(())
    }
}
