//! An import: files on disk, through the converters, into one transaction.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use tokio_util::sync::CancellationToken;

use super::encoder::Encoder;
use super::file_sink::FileSink;
use super::files::Files;
use super::import_options::Nesting;
use super::import_plan::{Plan, Plans};
use super::redact::Redactor;
use super::rejects::{self, Rejects};
use super::report::Child;
use super::{Error, ImportOptions, Input, Intake, Report, Ticket, Work, compute};
use crate::auth::Caller;
use crate::engine::{self, Batches, Change, Engine, Load, Transaction, Upserted};
use crate::format::FileOptions;
use crate::store::Upload;
use crate::store::manifest::Stored;
use crate::table::flatten::ROW_ID;
use crate::table::matching::Mode;
use crate::table::present::{Presenter, TypeOptions};
use crate::table::{self, Column, Origin, Storage, Table, name};

pub struct Import {
    pub(super) database: String,
    pub(super) engine: Arc<dyn Engine>,
    /// Child tables are known only from the file, so their grants are checked late.
    pub(super) caller: Caller,
    /// For `create`, it has only its name so far.
    pub(super) table: Table,
    pub(super) options: ImportOptions,
    pub(super) intake: Intake,
    pub(super) keys: Vec<String>,
}

/// An import once its files are read.
struct Loading {
    import: Import,
    plans: Plans,
    rejects: Rejects,
    ticket: Arc<Ticket>,
}

impl Import {
    pub fn new(
        database: &str,
        engine: Arc<dyn Engine>,
        caller: &Caller,
        table: Table,
        options: ImportOptions,
        intake: Intake,
    ) -> Result<Self, Error> {
        let keys = match (&options.keys, options.mode) {
            (Some(list), _) => name::list("keys", list)?,
            (None, Mode::Upsert) => table.key.clone(),
            (None, _) => Vec::new(),
        };
        Ok(Self { database: database.to_owned(), engine, caller: caller.clone(), table, options, intake, keys })
    }

    /// Whether it may leave something behind that a job's record must know of: rejects, or a staging table.
    pub fn needs_job(&self) -> bool {
        self.takes_rejects() || self.staged_in().is_some()
    }

    /// The database, if it will have a staging table there.
    pub fn staged_in(&self) -> Option<String> {
        (self.connections() > 1 && !self.options.dry_run).then(|| self.database.clone())
    }

    pub(super) fn connections(&self) -> usize {
        self.options.parallel.unwrap_or(1) as usize
    }

    fn takes_rejects(&self) -> bool {
        self.options.max_rejects > 0
    }

    /// Refuses all that can be refused without the file.
    pub async fn check(&self) -> Result<(), Error> {
        match self.options.mode {
            Mode::Create if self.table.name.name.starts_with('#') => {
                return Err(table::Error::option(
                    "a name that begins with # would make a temporary table",
                    "Use another.",
                )
                .into());
            }
            // Whether its base tables' foreign keys cascade cannot be told from here.
            Mode::Replace if self.table.storage == Storage::View => {
                return Err(table::Error::option(
                    format!("{} is a view, which cannot be replaced", self.table.name),
                    "Replace its table.",
                )
                .into());
            }
            Mode::Create => self.check_absent(&self.table).await?,
            Mode::Upsert if self.keys.is_empty() => {
                let detail = format!("{} has no primary key for an upsert to match on", self.table.name);
                return Err(table::Error::option(detail, "Name the columns in `keys`.").into());
            }
            _ => self.keys.iter().try_for_each(|key| name::find_column(&self.table.columns, key).map(drop))?,
        }
        let checked = self.engine.loader()?.check_change(&self.table.name, self.change()).await;
        self.redactor().redact(checked.map_err(Error::from)).await
    }

    fn redactor(&self) -> Redactor {
        Redactor { caller: self.caller.clone(), database: self.database.clone(), engine: self.engine.clone() }
    }

    fn change(&self) -> Change {
        let is = |mode| self.options.mode == mode;
        Change {
            creates: is(Mode::Create),
            clears: is(Mode::Replace),
            updates: is(Mode::Upsert),
            keeps_identity: false,
            stages: self.connections() > 1,
        }
    }

    async fn check_absent(&self, table: &Table) -> Result<(), Error> {
        match self.engine.table(&table.name).await {
            Err(engine::Error::UnknownTable(_)) => Ok(()),
            found => Err(found.map_or_else(|error| error, |table| engine::Error::Exists(table.name)).into()),
        }
    }

    /// Refuses what only the files could tell: that there are children, or identity values to keep.
    async fn check_plans(&self, plans: &Plans) -> Result<(), Error> {
        for (position, Plan { load: Load { table, columns, .. }, .. }) in plans.each.iter().enumerate() {
            let keeps_identity = columns.iter().any(|column| column.origin == Origin::Identity);
            if position > 0 && self.options.mode == Mode::Create {
                self.caller.permit_table(&self.database, &table.name, None, Some(Mode::Create))?;
                self.check_absent(table).await?;
            } else if position > 0 || keeps_identity {
                let change = if position > 0 { Change::default() } else { self.change() };
                self.engine.loader()?.check_change(&table.name, Change { keeps_identity, ..change }).await?;
            }
        }
        for (table, _) in &plans.below {
            self.engine.loader()?.check_change(&table.name, Change { clears: true, ..Change::default() }).await?;
        }
        Ok(())
    }

    pub(super) fn ddl(&self, plans: &Plans) -> String {
        plans.each.iter().map(|plan| self.engine.create_statement(&plan.load.table)).collect::<Vec<_>>().join(";\n")
    }

    pub fn work(&self) -> Work {
        let kind = if self.options.dry_run { "dry_run" } else { "import" };
        Work {
            kind,
            database: self.database.clone(),
            object: format!("{} ({})", self.table.name, self.options.mode),
            memory: 0,
        }
    }

    /// Dropping this future rolls the load back, unless its commit has been sent. Any rejects are
    /// stored before the load begins, so none is lost.
    pub async fn run(
        self,
        inputs: Vec<Input>,
        rejects_to: Option<Upload>,
        ticket: &Arc<Ticket>,
    ) -> Result<(Report, Option<Stored>), Error> {
        let redactor = self.redactor();
        redactor.redact(self.load(inputs, rejects_to, ticket).await).await
    }

    /// Refuses an upsert of rows from a lake in which NULL stands for a value that a file left out.
    fn check_lake_source(&self, ticket: &Ticket) -> Result<(), table::Error> {
        match ticket.progress.tally.absent_key() {
            Some(key) if self.options.refuses_absent_values() => Err(table::Error::mismatch(
                key,
                format!(
                    "some of the lake's records leave out `{key}`, so the upsert would overwrite stored values with NULL"
                ),
                "Select in `from` only the columns that every record has. If absent means NULL, add absent=null.",
            )),
            _ => Ok(()),
        }
    }

    async fn load(
        self,
        inputs: Vec<Input>,
        rejects_to: Option<Upload>,
        ticket: &Arc<Ticket>,
    ) -> Result<(Report, Option<Stored>), Error> {
        self.check_lake_source(ticket)?;
        let (cancel, bytes) = (CancellationToken::new(), inputs.iter().map(|input| input.blob.length).sum());
        let _cancel_on_drop = cancel.drop_guard_ref();
        ticket.progress.restart(bytes);
        let files = Files::open(
            inputs,
            self.intake.read.clone(),
            self.options.nested == Nesting::Tables,
            (self.connections() - 1) << 21,
            &cancel,
            ticket,
        )
        .await?;
        let records = *ticket.progress.expected_rows.get_or_init(|| files.rows());
        let must_have_rows = self.options.mode == Mode::Replace && !self.options.allow_empty;
        if must_have_rows && records == 0 {
            return Err(Error::EmptyReplace);
        }
        let (import, plans) = compute(move || self.plan(files).map(|plans| (self, plans))).await??;
        import.check_plans(&plans).await?;

        let (mut loading, mut stored) =
            (Loading { import, plans, rejects: Rejects::default(), ticket: ticket.clone() }, None);
        if let Some(upload) = rejects_to.filter(|_| loading.import.takes_rejects()) {
            let (mut sink, presenters) =
                (FileSink::new(upload, ticket), Presenter::all(rejects::columns(), &TypeOptions::default()));
            let find = move |take: &mut dyn FnMut(_) -> _| {
                let Import { intake, options, .. } = &loading.import;
                Rejects::find(&loading.plans.each, intake.consent, options.max_rejects, take)
                    .map(|rejects| Loading { rejects, ..loading })
            };
            loading =
                Encoder::new(presenters, FileOptions::default(), Vec::new()).write_all(find, &mut sink, ticket).await?;
            if must_have_rows && loading.rejects.records.len() as u64 == records {
                return Err(Error::EmptyReplace);
            } else if !loading.rejects.records.is_empty() {
                stored = Some(sink.publish(ticket).await?);
            }
            ticket.progress.restart(bytes);
        }
        let Import { options, engine, .. } = &loading.import;
        let transaction =
            if options.dry_run { None } else { Some(engine.loader()?.begin(&ticket.context, cancel.clone()).await?) };
        // The thread keeps the ticket, so that the audit line tells of a commit that outlives its request.
        Ok((compute(move || loading.finish(transaction)).await??, stored))
    }
}

impl Loading {
    fn finish(self, transaction: Option<Box<dyn Transaction>>) -> Result<Report, Error> {
        let (rows, upserted) = match transaction {
            Some(mut transaction) => {
                let outcome = self.load(&mut *transaction)?;
                self.verify(&mut *transaction)?;
                tokio::runtime::Handle::current().block_on(self.ticket.begin_commit(None))?;
                transaction.commit().map(|()| outcome)?
            }
            None => {
                let check = |plan: &Plan| {
                    plan.files.convert(&plan.pairs, self.import.intake.consent, &self.rejects.records, &mut |_| Ok(()))
                };
                (self.plans.each.iter().map(check).collect::<Result<_, _>>()?, None)
            }
        };
        self.ticket.progress.rows.store(rows[0], Relaxed);
        self.ticket.settle(true);

        let ImportOptions { mode, dry_run, .. } = self.import.options;
        let mut children: Vec<_> = self.plans.each.iter().zip(rows).map(|(plan, rows)| plan.report(rows)).collect();
        let Child { table, rows, columns, skipped, missing } = children.remove(0);
        Ok(Report {
            rows,
            table,
            mode,
            dry_run,
            inserted: upserted.map(|counts| counts.inserted),
            updated: upserted.map(|counts| counts.updated),
            columns,
            skipped,
            missing,
            ddl: (mode == Mode::Create).then(|| self.import.ddl(&self.plans)),
            children,
            dialect: self.plans.each[0].files.facts().dialect.clone(),
            rejected: self.import.takes_rejects().then_some(self.rejects.records.len() as u64),
            rejects: self.rejects.first,
            rejects_url: None,
        })
    }

    /// Returns each table's rows.
    fn load(&self, transaction: &mut dyn Transaction) -> Result<(Vec<u64>, Option<Upserted>), Error> {
        let (Plans { each, last_id, below }, mode) = (&self.plans, self.import.options.mode);
        let root = &each[0];
        match (mode, last_id) {
            (Mode::Create, _) => each.iter().try_for_each(|plan| transaction.create(&plan.load.table))?,
            (Mode::Replace, _) => {
                transaction.take_turn(&root.load.table)?;
                let mut tables = below.iter().map(|(table, _)| table).chain([&root.load.table]);
                tables.try_for_each(|table| transaction.clear(table))?;
            }
            (_, Some(last_id)) => last_id.store(transaction.greatest(&root.load.table, ROW_ID)?, Relaxed),
            _ => {}
        }
        let loaded = self.feed(root, &root.pairs, |batches| match mode {
            Mode::Upsert => transaction.upsert(&root.load, &root.keys, batches).map(Some),
            _ => transaction.insert(&root.load, batches).map(|()| None),
        });
        let (rows, upserted) = loaded.map_err(|error| self.renumbered(error))?;
        // Only a key that has stopped being unique since the table was looked up lets one row update several.
        if upserted.is_some_and(|counts| counts.inserted + counts.updated > rows) {
            return Err(engine::Error::TableChanged(root.load.table.name.to_string()).into());
        }
        if mode == Mode::Upsert && !below.is_empty() {
            let pairs: Vec<_> =
                root.pairs.iter().filter(|(_, column)| root.keys.contains(&column.name)).cloned().collect();
            let keys = Load {
                columns: pairs.iter().map(|(_, column)| column.clone()).collect(),
                parallel: 1,
                ..root.load.clone()
            };
            let chains: Vec<_> = below.iter().map(|(_, chain)| chain.clone()).collect();
            self.feed(root, &pairs, |batches| transaction.clear_below(&keys, &chains, batches))?;
        }
        let children = each[1..]
            .iter()
            .map(|plan| Ok(self.feed(plan, &plan.pairs, |batches| transaction.insert(&plan.load, batches))?.0));
        Ok((std::iter::once(Ok(rows)).chain(children).collect::<Result<_, Error>>()?, upserted))
    }

    /// The tables were looked up before the upload, and may have been altered since.
    fn verify(&self, transaction: &mut dyn Transaction) -> Result<(), engine::Error> {
        let Plans { each, below, .. } = &self.plans;
        let mode = self.import.options.mode;
        if mode == Mode::Create {
            return Ok(());
        }
        let children = each[1..].iter().map(|plan| &plan.load.table);
        let is_cleared = |table: &Table| below.iter().any(|(cleared, _)| cleared.name == table.name);
        transaction.verify(&each[0].load.table, mode == Mode::Replace)?;
        children.filter(|table| !is_cleared(table)).try_for_each(|table| transaction.verify(table, false))?;
        below.iter().try_for_each(|(table, _)| transaction.verify(table, true))
    }

    /// An engine counts only the rows that it was given.
    fn renumbered(&self, mut error: Error) -> Error {
        let rows = match &mut error {
            Error::Engine(engine::Error::RepeatedKey { first, second, .. }) => vec![first, second],
            Error::Engine(engine::Error::AmbiguousKey { row, .. }) => vec![row],
            Error::Engine(engine::Error::Value(error)) => vec![&mut error.row],
            _ => Vec::new(),
        };
        rows.into_iter().for_each(|row| *row = self.rejects.renumber(&self.plans.each[0].files, *row));
        error
    }

    /// Gives an engine these columns of a plan's rows. The next rows are decoded while it sends the last.
    fn feed<T>(
        &self,
        plan: &Plan,
        pairs: &[(usize, Column)],
        take: impl FnOnce(Batches) -> Result<T, engine::Error>,
    ) -> Result<(u64, T), Error> {
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(2);
            let reading = scope.spawn(move || {
                let gone = |_| Error::Engine(engine::Error::Cancelled);
                let rows =
                    plan.files.convert(pairs, self.import.intake.consent, &self.rejects.records, &mut |batch| {
                        self.ticket.progress.rows.fetch_add(batch.rows as u64, Relaxed);
                        sender.send(Some(batch)).map_err(gone)
                    })?;
                sender.send(None).map(|()| rows).map_err(gone)
            });
            // Only the reader's own word ends the rows: if it stops, they have failed.
            let mut batches =
                std::iter::from_fn(move || receiver.recv().map_err(|_| engine::Error::Cancelled).transpose()).fuse();
            let taken = take(&mut batches);
            drop(batches);
            match (taken, reading.join().unwrap_or(Err(Error::Stopped))) {
                (Err(engine::Error::Cancelled), Err(cause)) => Err(cause),
                (taken, rows) => taken.map_err(Error::from).and_then(|taken| Ok((rows?, taken))),
            }
        })
    }
}
