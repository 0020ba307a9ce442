//! The rows of an export, from one connection or several, as the records that go into its file.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};

use super::{Error, compute};
use crate::engine::{self, Context, Engine, Isolation, PendingCommit, Rows, Source};
use crate::table::assemble::Assembler;
use crate::table::embed::Embedding;
use crate::table::present::InvalidText;
use crate::table::select::Select;
use crate::table::value::Value;
use crate::table::{Batch, Column, buffer};

#[derive(Clone)]
pub struct Reading {
    pub engine: Arc<dyn Engine>,
    pub invalid_text: InvalidText,
    pub context: Context,
    pub embedding: Option<Embedding>,
}

pub struct Scan {
    pub columns: Vec<Column>,
    pub isolation: Isolation,
    /// Of the columns that are wanted.
    pub positions: Vec<usize>,
    /// `None` once the limit is passed.
    batches: Option<BoxStream<'static, Result<Batch, Error>>>,
    left: u64,
    pending_commit: PendingCommit,
}

impl Reading {
    /// Waits for the first source alone. The others begin as they get their connections, and rows
    /// flow meanwhile, so exports that share a pool cannot wait for each other.
    pub async fn start(self, sources: Vec<Source>, limit: Option<u64>) -> Result<Scan, Error> {
        let mut sources = sources.into_iter();
        let planned = self
            .embedding
            .iter()
            .flat_map(|embedding| &embedding.members)
            .flat_map(|member| member.columns.clone())
            .collect();
        let mut first = self.clone().open(sources.next().ok_or(Error::Stopped)?, planned).await?;
        let (result, isolation) = (first.columns.clone(), first.isolation);
        // With a limit the result is a preview, which may be cut off anywhere, so the query is always rolled back.
        let pending_commit =
            if limit.is_none() { std::mem::take(&mut first.pending_commit) } else { PendingCommit::default() };
        let later = |source| {
            let embedding = self.embedding.clone();
            self.clone()
                .open(source, result.clone())
                .map_ok(|rows| records(rows, embedding))
                .try_flatten_stream()
                .boxed()
        };
        let batches =
            stream::select_all([records(first, self.embedding.clone())].into_iter().chain(sources.map(later))).boxed();
        let columns = self.embedding.map_or(result, |embedding| embedding.columns);
        Ok(Scan {
            positions: (0..columns.len()).collect(),
            columns,
            isolation,
            batches: Some(batches),
            left: limit.unwrap_or(u64::MAX),
            pending_commit,
        })
    }

    async fn open(self, source: Source, expected: Vec<Column>) -> Result<Rows, Error> {
        let rows = self.engine.scan(source, self.invalid_text, &self.context).await?;
        match expected.iter().zip(&rows.columns).find(|(expected, actual)| expected.ty.kind() != actual.ty.kind()) {
            Some((column, _)) => {
                Err(engine::Error::Busy(format!("column `{}` changed its type during the export", column.name)).into())
            }
            None => Ok(rows),
        }
    }
}

/// Hands on each row of a select as single values, until `take` returns false. This is for small reads.
pub async fn visit_rows(
    engine: &dyn Engine,
    select: Select,
    invalid_text: InvalidText,
    context: &Context,
    mut take: impl FnMut(&[Value]) -> bool,
) -> Result<(), Error> {
    let mut rows = engine.scan(Source::Table(select), invalid_text, context).await?;
    while let Some(batch) = rows.next().await? {
        let columns = rows.columns.iter().zip(&batch.arrays);
        let values =
            |row| columns.clone().map(|(column, array)| Value::at(column.ty.kind(), array, row)).collect::<Vec<_>>();
        if !(0..batch.rows).all(|row| take(&values(row))) {
            break;
        }
    }
    Ok(())
}

/// The values of a select's one column.
pub async fn values(engine: &dyn Engine, select: Select, context: &Context) -> Result<Vec<Value>, Error> {
    let mut values = Vec::new();
    let keep = |row: &[Value]| {
        values.extend_from_slice(row);
        true
    };
    visit_rows(engine, select, InvalidText::Error, context, keep).await.map(|()| values)
}

fn records(rows: Rows, embedding: Option<Embedding>) -> BoxStream<'static, Result<Batch, Error>> {
    let batches =
        stream::try_unfold(rows, async |mut rows| Ok::<_, Error>(rows.next().await?.map(|batch| (batch, rows))))
            .boxed();
    let Some(embedding) = embedding else { return batches };
    let assemble = async |state: Option<(BoxStream<'static, _>, Assembler)>| {
        let Some((mut batches, mut assembler)) = state else { return Ok(None) };
        let Some(batch) = batches.try_next().await? else {
            return Ok(Some((compute(move || assembler.finish()).await??, None)));
        };
        let (records, assembler) = compute(move || (assembler.add(&batch), assembler)).await?;
        let (row, bytes) = assembler.unfinished();
        buffer::check_length(bytes).map_err(|misfit| misfit.at(0).locate(row, "embed"))?;
        Ok::<_, Error>(Some((records?, Some((batches, assembler)))))
    };
    stream::try_unfold(Some((batches, Assembler::new(embedding))), assemble)
        .try_filter_map(async |records| Ok(records))
        .boxed()
}

impl Scan {
    /// Ends the read. Whatever its SQL changed lasts only if this is committed.
    pub fn finish(self) -> PendingCommit {
        self.pending_commit
    }

    pub async fn next(&mut self) -> Result<Option<Batch>, Error> {
        let Some(batches) = &mut self.batches else { return Ok(None) };
        let Some(batch) = batches.try_next().await? else { return Ok(None) };
        let rows = self.left.min(batch.rows as u64) as usize;
        self.left -= rows as u64;
        self.batches.take_if(|_| rows < batch.rows);
        Ok(Some(Batch {
            arrays: self.positions.iter().map(|position| batch.arrays[*position].slice(0, rows)).collect(),
            rows,
        }))
    }
}
