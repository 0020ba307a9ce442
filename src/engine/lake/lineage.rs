//! The columns that a query passes on unchanged. They keep their SQL types, and a timestamp also keeps
//! what SQL has no room for, since its exact values travel beside it.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableScan};

use super::session::Planned;
use super::source::Provider;
use super::table::LakeTable;
use super::view::{Form, View};
use super::wanted::Wanted;
use crate::engine::Error;
use crate::table;

pub fn pass_on(mut plan: LogicalPlan, names: Vec<String>) -> Result<Planned, Error> {
    let (given, mut exprs, mut columns) = (plan.schema().columns(), Vec::new(), Vec::new());
    for (position, (mut column, name)) in given.into_iter().zip(names).enumerate() {
        let nullable = plan.schema().qualified_field_from_column(&column)?.1.is_nullable();
        let origin = origin(&plan, &column);
        let own = origin.as_ref().map(|(table, position)| &table.columns[*position]);
        let exact = format!("\0exact {position}");
        if own.is_some_and(|own| own.column.timestamp_scale().is_some() && !own.is_plain)
            && let Some(carrying) = carry(&plan, &column, &exact)?
        {
            (plan, column) = (carrying, Column::from_name(exact));
        }
        exprs.push(Expr::Column(column));
        columns.push((name.clone(), own.map(|own| table::Column { name, nullable, ..own.column.clone() })));
    }
    Ok(Planned { plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(plan))?), columns })
}

fn scanned(scan: &TableScan) -> Option<(Arc<Wanted>, Arc<crate::engine::Tally>)> {
    let provider: Arc<dyn Any + Send + Sync> = source_as_provider(&scan.source).ok()?;
    provider.downcast_ref().map(|Provider { all, tally }| (all.clone(), tally.clone()))
}

/// The position of the input that a column comes from unchanged, and what it is there.
fn step(plan: &LogicalPlan, column: &Column) -> Option<(usize, Column)> {
    let position = plan.schema().maybe_index_of_column(column)?;
    match plan {
        LogicalPlan::Projection(projection) => {
            projection.expr[position].clone().unalias().try_as_col().map(|inner| (0, inner.clone()))
        }
        LogicalPlan::SubqueryAlias(alias) => Some((0, alias.input.schema().qualified_field(position).into())),
        LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) | LogicalPlan::Unnest(_) => None,
        _ => Some((plan.inputs().iter().position(|input| input.schema().has_column(column))?, column.clone())),
    }
}

/// The table that a column comes from, and its position there.
fn origin(plan: &LogicalPlan, column: &Column) -> Option<(Arc<LakeTable>, usize)> {
    let LogicalPlan::TableScan(scan) = plan else {
        return step(plan, column).and_then(|(input, inner)| origin(plan.inputs()[input], &inner));
    };
    let (all, _) = scanned(scan)?;
    Some((all.table.clone(), all.views.iter().find(|view| *view.field.name() == column.name)?.column))
}

/// The plan with a column's exact values under this name too. A group has no one exact value.
fn carry(plan: &LogicalPlan, column: &Column, name: &str) -> Result<Option<LogicalPlan>> {
    use LogicalPlan::*;
    if let TableScan(scan) = plan
        && let Some(((all, tally), (table, position))) = scanned(scan).zip(origin(plan, column))
    {
        let views = all.views.iter().cloned().chain([View::new(&table, position, Form::Exact, name)]).collect();
        let provider = Provider { all: Arc::new(Wanted::new(table, views)), tally };
        return LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(Arc::new(provider)), None)?
            .build()
            .map(Some);
    }
    let keeps_rows =
        matches!(plan, Projection(_) | SubqueryAlias(_) | Filter(_) | Sort(_) | Limit(_) | Join(_) | Window(_));
    let Some((index, inner)) = step(plan, column).filter(|_| keeps_rows) else { return Ok(None) };
    let (mut carrying, mut inputs) = (carry(plan.inputs()[index], &inner, name)?, 0..);
    if carrying.is_none() {
        return Ok(None);
    }
    let replace = |input| Ok(Transformed::yes(carrying.take_if(|_| inputs.next() == Some(index)).unwrap_or(input)));
    let mut plan = plan.clone().map_children(replace)?.data;
    if let Projection(projection) = &mut plan {
        let (input, column) = (projection.input.schema(), Column::from_name(name));
        projection.expr.push(Expr::Column(input.qualified_field_from_column(&column)?.into()));
    }
    plan.recompute_schema().map(Some)
}
