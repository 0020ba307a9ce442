//! An export: rows from an engine, through the writer, to a sink.

use std::sync::Arc;

use super::download::{Download, Sink};
use super::encoder::{Encoder, LEAST_MEMORY};
use super::scan::{Reading, Scan};
use super::{Error, Input, Progress, Splits, Ticket, Work};
use crate::engine::{Engine, Isolation, PendingCommit, Source};
use crate::format::{self, FileOptions};
use crate::table::embed::Embedding;
use crate::table::present::{Presenter, TypeOptions};
use crate::table::select::{Projection, Shape};
use crate::table::{Column, name};

/// For the batches that one more connection has on their way.
const RANGE_MEMORY: usize = 8 << 20;

pub struct Export {
    pub database: String,
    /// What the audit line calls it.
    pub object: String,
    pub engine: Arc<dyn Engine>,
    pub source: Source,
    /// Whether its query is the caller's own, and not a named one.
    pub is_callers_sql: bool,
    /// Applied to the rows as they arrive, since a caller's SQL cannot be wrapped in more.
    pub projection: Projection,
    pub types: TypeOptions,
    pub file: FileOptions,
    /// Where the next increment starts.
    pub cursor: Option<String>,
    /// How the source's rows make nested records, if they are a join's.
    pub embedding: Option<Embedding>,
    /// The parts of a table that are read at once.
    pub ranges: Option<Splits>,
}

impl Export {
    /// The positions of the result's columns that go into the file, and how each does.
    pub fn layout(
        result: &[Column],
        projection: &Projection,
        types: &TypeOptions,
    ) -> Result<(Vec<usize>, Vec<Presenter>), Error> {
        let names = name::distinct(result.iter().map(|column| column.name.clone()).collect());
        let positions = projection.positions(names.iter().map(String::as_str))?;
        let chosen =
            positions.iter().map(|&position| Column { name: names[position].clone(), ..result[position].clone() });
        let presenters = Presenter::all(chosen.collect(), types);
        Ok((positions, presenters))
    }

    /// Refuses all that can be refused without asking the database.
    pub fn check(&self) -> Result<(), Error> {
        if let (Source::Table(select), Some(_)) = (&self.source, &self.file.bloom) {
            let columns = self.embedding.as_ref().map_or(&select.columns, |embedding| &embedding.columns);
            format::writer(Presenter::all(columns.clone(), &self.types), &self.file)?;
        }
        Ok(())
    }

    pub fn work(&self) -> Work {
        let more = self.ranges.as_ref().map_or(0, |ranges| ranges.count as usize - 1);
        Work {
            kind: "export",
            database: self.database.clone(),
            object: self.object.clone(),
            memory: LEAST_MEMORY + more * RANGE_MEMORY,
        }
    }

    /// Fills in the expected rows, from the database's statistics where a whole table is read.
    pub(super) fn estimate(&self, progress: Arc<Progress>) -> impl Future<Output = ()> + use<> {
        let (whole_table, limit) = match &self.source {
            Source::Table(select) => {
                let is_whole = select.filters.is_empty() && matches!(select.shape, Shape::Rows | Shape::Joined(_));
                (is_whole.then(|| select.table.clone()), select.limit.map(i64::unsigned_abs))
            }
            Source::Query(_) => (None, self.projection.limit),
        };
        let engine = self.engine.clone();
        async move {
            let tables = if whole_table.is_some() { engine.tables().await.unwrap_or_default() } else { Vec::new() };
            let all = tables
                .into_iter()
                .find(|table| Some(&table.name) == whole_table.as_ref())
                .and_then(|table| table.estimated_rows);
            all.into_iter().chain(limit).min().map(|rows| progress.expected_rows.set(rows));
        }
    }

    /// Starts the export. Dropping the download ends it, and its query.
    pub fn download(self, ticket: Ticket, whole: bool) -> Download {
        Download::start(ticket, whole, |mut outlet, ticket| async move {
            let (mut encoder, pending_commit) = self.write_rows(&mut outlet, &ticket).await?;
            // The file ends only after the commit, so that a failed one leaves no whole file.
            pending_commit.commit().await?;
            encoder.finish(&mut outlet, &ticket).await
        })
    }

    /// Runs it to its end, as a file for an import. So the two never hold their connections at once.
    /// The import may still fail, so whatever the SQL changed is rolled back.
    pub async fn spool(self, ticket: &Ticket) -> Result<Input, Error> {
        ticket.hold_memory(self.work().memory).await;
        let mut file = ticket.transfers.spool.create()?;
        let (mut encoder, _) = self.write_rows(&mut file, ticket).await?;
        encoder.finish(&mut file, ticket).await?;
        Ok(file.blob_from(0).into())
    }

    /// Writes all but the file's end.
    pub(super) async fn write_rows(
        self,
        sink: &mut impl Sink,
        ticket: &Ticket,
    ) -> Result<(Encoder, PendingCommit), Error> {
        let (mut scan, mut encoder) = self.start(ticket).await?;
        while let Some(batch) = scan.next().await? {
            encoder.write(batch, sink, ticket).await?;
        }
        Ok((encoder, scan.finish()))
    }

    pub(super) async fn start(self, ticket: &Ticket) -> Result<(Scan, Encoder), Error> {
        let sources = match (&self.ranges, self.source) {
            (Some(ranges), Source::Table(select)) => {
                ticket.progress.isolation.get_or_init(|| Isolation::PerRange);
                ranges.divide(&select, &*self.engine, ticket).await?.into_iter().map(Source::Table).collect()
            }
            (_, source) => vec![source],
        };
        let reading = Reading {
            engine: self.engine,
            invalid_text: self.types.invalid_text,
            context: ticket.context.clone(),
            embedding: self.embedding,
        };
        let mut scan = reading.start(sources, self.projection.limit).await?;
        let isolation = ticket.progress.isolation.get_or_init(|| scan.isolation).name().to_owned();
        let (positions, presenters) = Self::layout(&scan.columns, &self.projection, &self.types)?;
        scan.positions = positions;
        let notes = [("isolation", Some(isolation)), ("cursor", self.cursor)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        Ok((scan, Encoder::new(presenters, self.file, notes.collect())))
    }
}
