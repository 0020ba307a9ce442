//! An export: rows from an engine, through the writer, to a sink.

use std::sync::Arc;

use super::download::{Download, Sink};
use super::encoder::{Encoder, LEAST_MEMORY};
use super::{Error, Progress, Ticket, Work, compute};
use crate::engine::{Engine, Rows, Source};
use crate::format::{self, FileOptions};
use crate::table::assemble::Assembler;
use crate::table::embed::Embedding;
use crate::table::present::{Presenter, TypeOptions};
use crate::table::select::{Projection, Shape};
use crate::table::{Batch, Column, buffer, name};

pub struct Export {
    pub database: String,
    /// What the audit line calls it.
    pub object: String,
    pub engine: Arc<dyn Engine>,
    pub source: Source,
    /// Applied to the rows as they arrive, since a caller's SQL cannot be wrapped in more.
    pub projection: Projection,
    pub types: TypeOptions,
    pub file: FileOptions,
    /// Where the next increment starts.
    pub cursor: Option<String>,
    /// How the source's rows make nested records, if they are a join's.
    pub embedding: Option<Embedding>,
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
        Work { kind: "export", database: self.database.clone(), object: self.object.clone(), memory: LEAST_MEMORY }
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
        Download::start(ticket, whole, |mut outlet, ticket| async move { self.write_to(&mut outlet, &ticket).await })
    }

    pub(super) async fn write_to(self, sink: &mut impl Sink, ticket: &Ticket) -> Result<(), Error> {
        let (mut scan, mut encoder) = self.start(ticket).await?;
        while let Some(batch) = scan.next().await? {
            encoder.write(batch, sink, ticket).await?;
        }
        drop(scan);
        encoder.finish(sink, ticket).await
    }

    pub(super) async fn start(self, ticket: &Ticket) -> Result<(Scan, Encoder), Error> {
        let rows = self.engine.scan(self.source, self.types.invalid_text, &ticket.context).await?;
        let isolation = ticket.progress.isolation.get_or_init(|| rows.isolation).name().to_owned();
        let assembler = self.embedding.map(Assembler::new);
        if let Some(column) = assembler.as_ref().and_then(|assembler| assembler.first_change(&rows.columns)) {
            return Err(
                crate::engine::Error::Busy(format!("column `{column}` changed its type during the export")).into()
            );
        }
        let columns = assembler.as_ref().map_or(&rows.columns[..], Assembler::columns);
        let (positions, presenters) = Self::layout(columns, &self.projection, &self.types)?;
        let notes = [("isolation", Some(isolation)), ("cursor", self.cursor)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        let scan = Scan { rows: Some(rows), assembler, positions, left: self.projection.limit.unwrap_or(u64::MAX) };
        Ok((scan, Encoder::new(presenters, self.file, notes.collect())))
    }
}

/// The chosen columns and rows of a result.
pub(super) struct Scan {
    /// `None` once the limit is passed.
    rows: Option<Rows>,
    assembler: Option<Assembler>,
    positions: Vec<usize>,
    left: u64,
}

impl Scan {
    async fn next_records(&mut self) -> Result<Option<Batch>, Error> {
        while let Some(source) = &mut self.rows {
            let batch = source.next().await?;
            let Some(mut assembler) = self.assembler.take() else { return Ok(batch) };
            self.rows.take_if(|_| batch.is_none());
            let assemble =
                move || (if let Some(batch) = batch { assembler.add(&batch) } else { assembler.finish() }, assembler);
            let (records, assembler) = compute(assemble).await?;
            let (row, bytes) = assembler.unfinished();
            buffer::check_length(bytes).map_err(|misfit| misfit.at(0).locate(row, "embed"))?;
            self.assembler = Some(assembler);
            if let Some(records) = records? {
                return Ok(Some(records));
            }
        }
        Ok(None)
    }

    pub async fn next(&mut self) -> Result<Option<Batch>, Error> {
        let Some(batch) = self.next_records().await? else { return Ok(None) };
        let rows = self.left.min(batch.rows as u64) as usize;
        self.left -= rows as u64;
        self.rows.take_if(|_| rows < batch.rows);
        Ok(Some(Batch {
            arrays: self.positions.iter().map(|position| batch.arrays[*position].slice(0, rows)).collect(),
            rows,
        }))
    }
}
