//! A table's export as a plan. Unlike SQL, it has room for every value.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, Operator, binary_expr, cast, ident, lit};

use super::session::{Planned, Session};
use super::sql;
use super::view::{Form, View};
use crate::engine::Error;
use crate::table::filter::{Filter, Test};
use crate::table::param::Param;
use crate::table::select::{Select, Shape, Sort};
use crate::table::value::Value;
use crate::table::{Column, name};

pub async fn plan(session: &mut Session, state: &SessionState, select: Select) -> Result<Planned, Error> {
    let table = session.exported(&select.table).await?;
    let mut views = Vec::<View>::new();
    // The name of a column's view, as what is compared or as what is given.
    let mut view = |wanted: &Column, is_key: bool, is_text: bool| {
        let position = name::position(table.columns.iter().map(|column| column.column.name.as_str()), &wanted.name);
        let position = position.filter(|position| {
            table.columns[*position].column.data_type() == wanted.data_type()
                && table.columns[*position].column.ty == wanted.ty
        });
        let position = position
            .ok_or_else(|| Error::Busy(format!("column `{}` changed its type during the export", wanted.name)))?;
        let form = match &table.columns[position] {
            _ if is_text => Form::Sql,
            own if is_key && own.column.nested.is_none() && own.column.timestamp_scale().is_some() => Form::Ticks,
            own if is_key || own.is_plain => Form::Sql,
            _ => Form::Exact,
        };
        let name = format!("{} ({position}{})", wanted.name, ["", ", exact", ", ticks"][form as usize]);
        if views.iter().all(|view| *view.field.name() != name) {
            views.push(View::new(&table, position, form, &name));
        }
        Ok::<_, Error>((ident(name), form))
    };

    let given =
        select.columns.iter().map(|column| Ok(view(column, false, false)?.0)).collect::<Result<Vec<_>, Error>>()?;
    let mut tests = Vec::new();
    for Filter { column, test } in &select.filters {
        let (operand, form) = view(column, true, matches!(test, Test::Compare("LIKE", _)))?;
        tests.push(condition(operand, form, test));
    }
    let mut order = Vec::new();
    for Sort { column, descending } in &select.order {
        order.push(view(column, true, false)?.0.sort(!descending, !descending));
    }
    let parts = if let Shape::SplitPoints(parts) = select.shape {
        Some((parts, view(&select.columns[0], true, false)?.0))
    } else {
        None
    };

    let mut plan = LogicalPlanBuilder::scan("t", provider_as_source(session.provider(&table, views)), None)?;
    plan = tests.into_iter().try_fold(plan, LogicalPlanBuilder::filter)?;
    let plan = match parts {
        Some((parts, key)) => {
            let values = plan.project([given[0].clone().alias("value"), key.alias("key")])?.build()?;
            sql::register(state, "t", std::sync::Arc::new(datafusion::datasource::ViewTable::new(values, None)))?;
            state.create_logical_plan(&Select::split_points("\"value\"", "\"key\"", "t", parts, "count")).await?
        }
        None => {
            let sorted = if order.is_empty() { plan } else { plan.sort(order)? };
            let named = given.into_iter().enumerate().map(|(position, column)| column.alias(position.to_string()));
            sorted.limit(0, select.limit.map(|limit| limit as usize))?.project(named)?.build()?
        }
    };
    Ok(Planned {
        plan,
        columns: select.columns.into_iter().map(|column| (column.name.clone(), Some(column))).collect(),
    })
}

fn condition(operand: Expr, form: Form, test: &Test) -> Expr {
    let literal = |param: &Param| match param.value {
        Value::Timestamp(ticks) if form == Form::Ticks => lit(ticks),
        Value::Moment(moment) if form == Form::Ticks => lit(moment.utc_ticks),
        _ => lit(sql::scalar(param)),
    };
    let compare = |operator: &str, param: &Param| {
        let operator = match operator {
            // As in T-SQL, a backslash escapes nothing.
            "LIKE" => {
                return cast(operand.clone(), DataType::Utf8View)
                    .like(lit(ScalarValue::Utf8View(Some(param.value.to_string().replace('\\', "\\\\")))));
            }
            "=" => Operator::Eq,
            "<>" => Operator::NotEq,
            "<" => Operator::Lt,
            "<=" => Operator::LtEq,
            ">" => Operator::Gt,
            ">=" => Operator::GtEq,
            other => unreachable!("{other} is not a filter's operator"),
        };
        binary_expr(operand.clone(), operator, literal(param))
    };
    let each = |tests: &[Test]| {
        tests.iter().map(|test| condition(operand.clone(), form, test)).collect::<Vec<_>>().into_iter()
    };
    match test {
        Test::Compare(operator, param) => compare(operator, param),
        Test::AnyOf(tests) => each(tests).reduce(Expr::or).expect("it holds a test"),
        Test::AllOf(tests) => each(tests).reduce(Expr::and).expect("it holds a test"),
        Test::In(params) => operand.in_list(params.iter().map(literal).collect(), false),
        Test::Null => operand.is_null(),
        Test::NotNull => operand.is_not_null(),
    }
}
