//! A table as DataFusion scans it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::error::lift;
use super::filter::Filter;
use super::prune::Pruner;
use super::read::FileReader;
use super::wanted::Wanted;
use crate::engine::{Error, Tally};
use crate::format::Part;
use crate::store::OpenFile;

/// How many files are opened, and how many parts begun, before their rows are needed.
const AHEAD: usize = 3;
/// Guesses, for choosing the smaller side of a join. With every value distinct, a join would be
/// taken to have no more rows than its smaller table.
const ROW_BYTES: u64 = 50;
const DISTINCT_VALUES: usize = 20;
const PASSING_SHARE: f64 = 0.2;

type Parts = BoxStream<'static, Result<(Arc<FileReader>, Part), Error>>;

/// In a session that has it, planning a scan counts what it would read.
pub struct Estimating;

pub struct Provider {
    pub all: Arc<Wanted>,
    pub tally: Arc<Tally>,
}

#[derive(Clone)]
struct Scan {
    wanted: Arc<Wanted>,
    files: Vec<usize>,
    filter: Option<Arc<Filter>>,
    /// It is given only where no filter comes first.
    limit: Option<usize>,
    tally: Arc<Tally>,
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.all.table.name)
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.wanted.table.name)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.all.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let is_foreign = |expr: &Expr| {
            Ok(matches!(
                expr,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::SetComparison(_)
                    | Expr::OuterReferenceColumn(..)
            ))
        };
        let support = |filter: &&Expr| {
            Ok(if filter.is_volatile() || filter.exists(is_foreign)? {
                TableProviderFilterPushDown::Unsupported
            } else {
                TableProviderFilterPushDown::Exact
            })
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Wanted { table, views, .. } = &*self.all;
        let views = projection
            .map_or_else(|| views.clone(), |chosen| chosen.iter().map(|index| views[*index].clone()).collect());
        let (files, filter) = Filter::split(state, &self.all, filters).map_err(lift)?;
        let (wanted, limit) = (Arc::new(Wanted::new(table.clone(), views)), limit.filter(|_| filter.is_none()));
        let scan = Scan { wanted, files, filter: filter.map(Arc::new), limit, tally: self.tally.clone() };
        self.tally.all_files.fetch_add(table.files.len() as u64, Relaxed);
        self.tally.all_bytes.fetch_add(table.files.iter().map(|file| file.meta.size).sum(), Relaxed);
        if state.config().get_extension::<Estimating>().is_some() {
            let mut parts = scan.parts();
            while let Some((file, part)) = parts.try_next().await.map_err(lift)? {
                self.tally.bytes.fetch_add(
                    OpenFile::distinct(file.claim(&part, &self.tally))
                        .iter()
                        .map(|range| range.end - range.start)
                        .sum(),
                    Relaxed,
                );
            }
        }
        Ok(DataSourceExec::from_data_source(scan))
    }
}

impl Scan {
    /// In the order of the files and of their rows, and no more than the limit needs.
    fn parts(&self) -> Parts {
        let (wanted, filter, pruner) =
            (self.wanted.clone(), self.filter.clone(), Arc::new(Pruner::new(self.filter.clone())));
        let open = move |index| {
            let (wanted, filter, pruner) = (wanted.clone(), filter.clone(), pruner.clone());
            async move {
                let file = Arc::new(FileReader::open(wanted, filter, index).await?);
                Ok::<_, Error>(stream::iter(pruner.parts(&file).into_iter().map(move |part| Ok((file.clone(), part)))))
            }
        };
        let parts = stream::iter(self.files.clone())
            .map(open)
            .buffered(if self.limit.is_some() { 1 } else { AHEAD })
            .try_flatten()
            .boxed();
        let next = async |(mut parts, left): (Parts, u64)| {
            let part = if left == 0 { None } else { parts.try_next().await? };
            Ok(part
                .map(|(file, part)| (left.saturating_sub(file.rows_in(&part)), (file, part)))
                .map(|(left, part)| (part, (parts, left))))
        };
        stream::try_unfold((parts, self.limit.map_or(u64::MAX, |limit| limit as u64)), next).boxed()
    }
}

/// Starts reading. Dropping the stream ends that.
fn batches(schema: SchemaRef, file: Arc<FileReader>, part: Part, tally: Arc<Tally>) -> SendableRecordBatchStream {
    let mut builder = RecordBatchReceiverStream::builder(schema, 2);
    let sender = builder.tx();
    builder.spawn_blocking(move || {
        let send = |batch: RecordBatch| sender.blocking_send(Ok(batch)).map_err(|_| Error::Cancelled);
        file.read(&part, &tally, || sender.is_closed(), send).map_err(lift)
    });
    builder.build()
}

impl DataSource for Scan {
    /// Rows keep their order unless the query is spread over several threads, which would lose it anyway.
    fn open(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, tally, batch_rows) =
            (self.wanted.schema.clone(), self.tally.clone(), context.session_config().batch_size());
        let begin = move |part: Result<_, Error>| {
            part.map(|(file, part)| batches(schema.clone(), file, Part { batch_rows, ..part }, tally.clone()))
                .map_err(lift)
        };
        let (begun, threads) = (self.parts().map(begin), context.session_config().target_partitions());
        let batches = match threads {
            1 => begun
                .map(std::future::ready)
                .buffered(rayon::current_num_threads().clamp(AHEAD, 8))
                .try_flatten()
                .boxed(),
            _ => begun.try_flatten_unordered(threads).boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.wanted.schema.clone(), batches)))
    }

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        let table = &self.wanted.table;
        let all: u64 = table.files.iter().map(|file| file.meta.size).sum();
        let kept: u64 = self.files.iter().map(|index| table.files[*index].meta.size).sum();
        let rows = (table.rows.unwrap_or(all / ROW_BYTES) as f64 * kept as f64 / all.max(1) as f64
            * if self.filter.is_some() { PASSING_SHARE } else { 1.0 }) as usize;
        let mut statistics = Statistics::new_unknown(&self.wanted.schema).with_num_rows(Precision::Inexact(rows));
        statistics
            .column_statistics
            .iter_mut()
            .for_each(|column| column.distinct_count = Precision::Inexact(rows.clamp(1, DISTINCT_VALUES)));
        Ok(Arc::new(
            statistics.with_total_byte_size(Precision::Inexact(rows.saturating_mul(16 * self.wanted.views.len()))),
        ))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(1)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.wanted.schema.clone())
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
