//! Callers' SQL as a plan.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, VisitMut};

use super::session::{Planned, Session};
use super::spelling::{self, Spelling};
use super::view::{Form, View};
use super::{dialect, lineage};
use crate::engine::{Error, Query};
use crate::table::param::Param;
use crate::table::value::Value;
use crate::table::{TableName, name};

pub async fn plan(session: &mut Session, state: &SessionState, query: Query) -> Result<Planned, Error> {
    let mut parsed = dialect::parse(&query)?;
    let tables_in = |parsed: &ast::Query| {
        let statement = Statement::Statement(Box::new(ast::Statement::Query(Box::new(parsed.clone()))));
        Ok::<_, Error>((state.resolve_table_references(&statement)?, statement))
    };
    let name = |table: &TableReference| TableName {
        schema: table.catalog().or(table.schema()).map(str::to_owned),
        name: table.table().to_owned(),
    };
    // A table that is not granted is never looked up, so the answer is the same whether or not it exists.
    let is_granted = |table: &TableName| query.granted_tables.as_ref().is_none_or(|is_granted| is_granted(table));
    let named: Vec<_> = tables_in(&parsed)?.0.iter().map(name).filter(is_granted).collect();
    let tables = session.tables(named.clone()).await?;

    let (aliases, mut spelling) = (spelling::name_result(&mut parsed), Spelling::default());
    tables.iter().flatten().flat_map(|table| &table.columns).for_each(|column| spelling.know_column(&column.column));
    spelling.know_tables(
        named.iter().zip(&tables).filter(|(_, table)| table.is_some()).map(|(name, _)| name.name.as_str()),
    );
    let _ = parsed.visit(&mut spelling);

    let (references, statement) = tables_in(&parsed)?;
    for wanted in references.iter().map(name) {
        let alike = named.iter().zip(&tables).filter(|(name, _)| {
            name.name.to_lowercase() == wanted.name.to_lowercase() && name.schema.is_some() == wanted.schema.is_some()
        });
        let Some((_, Some(table))) = alike.min_by_key(|(name, _)| name.name != wanted.name) else {
            if state.table_functions().contains_key(&wanted.name.to_lowercase()) {
                continue;
            }
            return Err(if is_granted(&wanted) {
                Error::UnknownTable(wanted)
            } else {
                Error::NotGranted(wanted.to_string())
            });
        };
        let shown = table
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.is_listed || spelling.has_seen(&column.column.name));
        let views =
            shown.map(|(position, column)| View::new(table, position, Form::Sql, &column.column.name)).collect();
        register(state, &wanted.name, session.provider(table, views))?;
    }
    let plan = state.statement_to_plan(statement).await?;
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false).verify_plan(&plan)?;
    let values = query.params.iter().map(|(name, param)| (name.to_lowercase(), scalar(param)));
    let plan = plan.with_param_values(values.collect::<HashMap<_, _>>())?;

    let names = name::distinct(
        plan.schema().fields().iter().map(|field| spelling::result_name(&aliases, field.name())).collect(),
    );
    lineage::pass_on(plan, names)
}

pub fn register(state: &SessionState, name: &str, table: Arc<dyn TableProvider>) -> Result<(), Error> {
    let schema = state.schema_for_ref(TableReference::bare(name))?;
    if !schema.table_exist(name) {
        schema.register_table(name.to_owned(), table)?;
    }
    Ok(())
}

pub fn scalar(param: &Param) -> ScalarValue {
    let timestamp = |ticks: i64, zone: Option<Arc<str>>| match ticks.checked_mul(100).filter(|_| ticks % 10 != 0) {
        Some(nanos) => ScalarValue::TimestampNanosecond(Some(nanos), zone),
        None => ScalarValue::TimestampMicrosecond(Some(ticks.div_euclid(10)), zone),
    };
    match param.value.clone() {
        Value::Null => ScalarValue::Null,
        Value::Bool(value) => value.into(),
        Value::Int(value) => value.into(),
        Value::Real(value) => value.into(),
        Value::Float(value) => value.into(),
        Value::Decimal(value) => ScalarValue::Decimal128(Some(value.unscaled), value.precision(), value.scale as i8),
        Value::Text(text) => text.into(),
        Value::Bytes(bytes) => ScalarValue::Binary(Some(bytes)),
        Value::Uuid(uuid) => uuid.to_string().into(),
        Value::Date(day) => ScalarValue::Date32(Some(day)),
        Value::Time(ticks) => ScalarValue::Time64Nanosecond(Some(ticks * 100)),
        Value::Timestamp(ticks) => timestamp(ticks, None),
        Value::Moment(moment) => timestamp(moment.utc_ticks, Some("UTC".into())),
    }
}
