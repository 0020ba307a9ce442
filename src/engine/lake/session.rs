//! One query: planning it, giving it memory, and running it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Sort};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures_util::TryStreamExt;
use tokio::runtime::Handle;

use super::budget::Budget;
use super::catalog::Catalog;
use super::result::{Gathered, Output};
use super::source::{Estimating, Provider};
use super::table::LakeTable;
use super::view::View;
use super::wanted::Wanted;
use super::{arithmetic, dialect, on, select, sql};
use crate::engine::rows::Feed;
use crate::engine::{Error, Source, Tally};
use crate::table::buffer::{BATCH_BYTES, BATCH_ROWS};
use crate::table::{Column, TableName};

pub struct Session {
    catalog: Arc<Catalog>,
    budget: Arc<Budget>,
    tally: Arc<Tally>,
    /// The one that waits for stores.
    runtime: Handle,
    /// The stored bytes of a row, in the widest of its tables.
    row_bytes: u64,
}

pub struct Planned {
    pub plan: LogicalPlan,
    /// The result's names, and any column that it has to be.
    pub columns: Vec<(String, Option<Column>)>,
}

impl Session {
    pub fn new(catalog: Arc<Catalog>, budget: Arc<Budget>, tally: Arc<Tally>) -> Self {
        tally.is_used.store(true, Relaxed);
        Self { catalog, budget, tally, runtime: Handle::current(), row_bytes: 1 }
    }

    /// Each of these tables, or `None` where the lake has none of that name.
    pub async fn tables(&self, wanted: Vec<TableName>) -> Result<Vec<Option<Arc<LakeTable>>>, Error> {
        let catalog = self.catalog.clone();
        on(&self.runtime, async move {
            let (names, mut tables) = (catalog.names().await?, Vec::new());
            for name in &wanted {
                tables.push(match catalog.table_among(&names, name).await {
                    Err(Error::UnknownTable(_)) => None,
                    found => Some(found?),
                });
            }
            Ok(tables)
        })
        .await
    }

    /// An export has just looked its table up, unless it has waited since.
    pub async fn exported(&self, name: &TableName) -> Result<Arc<LakeTable>, Error> {
        match self.catalog.last(&name.name, std::time::Duration::from_secs(1)) {
            Some(table) => Ok(table),
            None => self.tables(vec![name.clone()]).await?.remove(0).ok_or_else(|| Error::UnknownTable(name.clone())),
        }
    }

    pub fn provider(&mut self, table: &Arc<LakeTable>, views: Vec<View>) -> Arc<Provider> {
        let bytes: u64 = table.files.iter().map(|file| file.meta.size).sum();
        self.row_bytes = table.rows.and_then(|rows| bytes.checked_div(rows)).unwrap_or(0).max(self.row_bytes);
        Arc::new(Provider { all: Arc::new(Wanted::new(table.clone(), views)), tally: self.tally.clone() })
    }

    fn state(&self) -> Result<SessionState, Error> {
        let mut config = SessionConfig::new().with_default_catalog_and_schema("lake", "dbo");
        let options = config.options_mut();
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.default_null_ordering = "nulls_min".to_owned();
        options.execution.time_zone = Some("UTC".parse()?);
        options.execution.sort_spill_reservation_bytes =
            options.execution.sort_spill_reservation_bytes.min(self.budget.memory_bytes / 64);
        let mut state = SessionStateBuilder::new_with_default_features()
            .with_config(config)
            .with_runtime_env(self.budget.runtime()?)
            .with_type_planner(Arc::new(dialect::Types))
            .build();
        // `now()` would have more digits than any SQL Server type.
        state.execution_props_mut().query_execution_start_time =
            Some(chrono::SubsecRound::trunc_subsecs(chrono::Utc::now(), 6));
        Ok(state)
    }

    async fn plan(&mut self, source: Source) -> Result<(SessionState, Planned), Error> {
        let state = self.state()?;
        let planned = match source {
            Source::Table(wanted) => select::plan(self, &state, wanted).await?,
            Source::Query(query) => sql::plan(self, &state, query).await?,
        };
        let plan = state.optimize(&arithmetic::checked(planned.plan)?)?;
        Ok((state, Planned { plan, ..planned }))
    }

    pub async fn describe(mut self, source: Source) -> Result<Vec<Column>, Error> {
        let (_, Planned { plan, columns }) = self.plan(source).await?;
        Ok(Output::new(plan.schema().as_arrow(), columns)?.columns())
    }

    pub async fn estimate(mut self, source: Source) -> Result<(), Error> {
        let (mut state, Planned { plan, .. }) = self.plan(source).await?;
        state.config_mut().set_extension(Arc::new(Estimating));
        Ok(state.query_planner().create_physical_plan(&plan, &state).await.map(drop)?)
    }

    /// The same query by slower means, all of which can spill: no hash joins, no heap for the first rows of a sort, and small batches.
    fn frugal(
        &self,
        plan: LogicalPlan,
        threads: usize,
        batch_rows: usize,
    ) -> Result<(SessionState, LogicalPlan), Error> {
        let state = self.state()?;
        let rules = state.physical_optimizers().iter().filter(|rule| rule.name() != "LimitPushdown").cloned().collect();
        // On one thread, every join is a hash join.
        let mut config =
            state.config().clone().with_target_partitions(threads.max(2)).with_batch_size((batch_rows / 8).max(1));
        config.options_mut().optimizer.prefer_hash_join = false;
        let plan = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Sort(sort @ Sort { fetch: Some(rows @ 1000..), .. }) => {
                LogicalPlanBuilder::from(LogicalPlan::Sort(Sort { fetch: None, ..sort }))
                    .limit(0, Some(rows))?
                    .build()
                    .map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        });
        Ok((
            SessionStateBuilder::new_from_existing(state)
                .with_config(config)
                .with_physical_optimizer_rules(rules)
                .build(),
            plan?.data,
        ))
    }

    pub async fn run(mut self, source: Source, feed: &Feed) -> Result<(), Error> {
        let (mut state, Planned { plan, columns }) = self.plan(source).await?;
        let output = Output::new(plan.schema().as_arrow(), columns)?;
        let holds_rows = has(&plan, |node| {
            use LogicalPlan::*;
            !matches!(
                node,
                TableScan(_)
                    | Filter(_)
                    | Projection(_)
                    | SubqueryAlias(_)
                    | Limit(_)
                    | EmptyRelation(_)
                    | Values(_)
                    | Unnest(_)
            )
        });
        let (_share, threads) = match holds_rows {
            true => (self.budget.shares.acquire().await.ok(), self.budget.threads()),
            false => (None, 1),
        };
        let batch_rows =
            (4 * BATCH_BYTES / self.row_bytes as usize).clamp(16, if holds_rows { BATCH_ROWS / 2 } else { BATCH_ROWS });
        *state.config_mut() = state.config().clone().with_target_partitions(threads).with_batch_size(batch_rows);

        let start = async |state: &SessionState, plan: &LogicalPlan| {
            let physical = state.query_planner().create_physical_plan(plan, state).await?;
            let mut batches = execute_stream(physical, state.task_ctx())?;
            Ok::<_, Error>((batches.try_next().await?, batches))
        };
        // What holds rows back has taken them all in before it gives any.
        let (mut next, mut batches) = match start(&state, &plan).await {
            Err(Error::TooLarge(_)) => {
                let (state, plan) = self.frugal(plan, threads, batch_rows)?;
                start(&state, &plan).await?
            }
            started => started?,
        };
        feed.columns(output.columns()).await?;
        let (mut rows, mut gathered) = (0, Gathered::default());
        while let Some(batch) = next {
            for exact in output.convert(&batch, rows)? {
                if let Some(full) = gathered.add(exact?)? {
                    feed.batch(full).await?;
                }
            }
            rows += batch.num_rows() as u64;
            next = batches.try_next().await?;
        }
        if let Some(last) = gathered.take()? {
            feed.batch(last).await?;
        }
        Ok(())
    }
}

fn has(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let stop_at =
        |node: &LogicalPlan| Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    matches!(plan.apply_with_subqueries(stop_at), Ok(TreeNodeRecursion::Stop))
}
