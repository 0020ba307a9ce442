//! Turns a request's words into a transfer, if its caller may have it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use twox_hash::XxHash3_64;
use utoipa::ToSchema;

use super::App;
use super::extract::Options;
use super::problem::{Code, Problem};
use crate::auth::{self, Caller, Need, Scope};
use crate::engine::{self, Database, Engine, Query, QueryLogins, Source};
use crate::table::matching::Mode;
use crate::table::named::NamedQuery;
use crate::table::select::{Projection, Select};
use crate::table::{Table, TableName, param};
use crate::transfer::{self, Embed, Export, Import, ImportOptions, Increment, Parallel};

/// The database that a request names, if the caller has this scope on it.
pub fn database<'a>(
    app: &'a App,
    caller: &Caller,
    scope: Scope,
    options: &mut Options,
) -> Result<(&'a str, &'a Database), Problem> {
    caller.require(scope)?;
    let (name, database) = options.database(app, |name| caller.may(scope, Need::Database(name)))?;
    caller.permit(scope, Need::Database(name))?;
    Ok((name, database))
}

/// Without `needs_key`, its key may be a minute old.
pub async fn readable_table(
    caller: &Caller,
    database: &str,
    engine: &dyn Engine,
    name: &TableName,
    needs_key: bool,
) -> Result<Table, Problem> {
    // Looking a lake's table up can mean reading all of it.
    if !engine.has_aliases() {
        caller.permit_table(database, name, None, None)?;
    }
    let table = if needs_key { engine.table(name) } else { engine.columns_of(name) };
    permitted(caller, database, name, table.await, None)
}

fn permitted(
    caller: &Caller,
    database: &str,
    typed: &TableName,
    table: Result<Table, engine::Error>,
    mode: Option<Mode>,
) -> Result<Table, Problem> {
    if !table.as_ref().is_err_and(engine::Error::is_outage) {
        caller.permit_table(database, typed, table.as_ref().ok().map(|table| &table.name), mode)?;
    }
    Ok(table?)
}

pub async fn table_export(
    app: &App,
    caller: &Caller,
    name: &TableName,
    mut options: Options,
) -> Result<Export, Problem> {
    let (database, Database { engine, .. }) = database(app, caller, Scope::Read, &mut options)?;
    let (projection, criteria, (file, types)) = (options.take()?, options.take()?, options.output()?);
    let (increment, embed, parallel): (Increment, Embed, Parallel) =
        (options.take()?, options.take()?, options.take()?);
    options.finish()?;

    let needs_key = embed.embed.is_some() || increment.since.is_some() || parallel.is_given();
    let table = readable_table(caller, database, &**engine, name, needs_key).await?;
    // With `embed`, `columns` picks among the nested columns.
    let whole = Projection { columns: None, ..projection };
    let mut select = Select::plan(&table, if embed.embed.is_some() { &whole } else { &projection }, &criteria)?;
    let cursor = increment.apply(&**engine, database, &table, &mut select, &transfer::context(caller)).await?;
    let ranges = parallel.plan(&table, &select)?;
    let embedding = embed.apply(&**engine, caller, database, table, &projection, &mut select).await?;
    let (database, object, engine) = (database.to_owned(), select.table.to_string(), engine.clone());
    checked(Export {
        database,
        object,
        engine,
        source: Source::Table(select),
        is_callers_sql: false,
        projection: Projection { columns: None, limit: projection.limit.filter(|_| ranges.is_some()) },
        types,
        file,
        cursor,
        embedding,
        ranges,
    })
}

fn checked(export: Export) -> Result<Export, Problem> {
    export.check()?;
    Ok(export)
}

fn query_export(
    database: &str,
    object: String,
    engine: Arc<dyn Engine>,
    query: Query,
    mut options: Options,
) -> Result<Export, Problem> {
    let (projection, (file, types)) = (options.take()?, options.output()?);
    options.finish()?;
    checked(Export {
        database: database.to_owned(),
        object,
        engine,
        source: Source::Query(query),
        is_callers_sql: false,
        projection,
        types,
        file,
        cursor: None,
        embedding: None,
        ranges: None,
    })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"sql": "SELECT * FROM sales WHERE SaleDate >= @since", "params": {"since": "2025-12-01"}}))]
pub struct QueryRequest {
    /// SQL that returns one result.
    pub sql: String,
    /// A value for each `@name`: a string, number, boolean or null, or `{"type": "date", "value": "2024-01-31"}`.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub params: Option<BTreeMap<String, Box<RawValue>>>,
}

impl QueryRequest {
    fn bind(self) -> Result<Query, Problem> {
        if self.sql.trim().is_empty() || self.sql.contains('\0') {
            return Err(Problem::new(Code::InvalidRequest, "`sql` is empty or holds a NUL", "Send a SELECT."));
        }
        Ok(Query::new(self.sql, param::from_json(&self.params.unwrap_or_default())?))
    }
}

/// A caller's SQL, with the engine that holds it to the caller's grants.
pub struct CallerSql<'a> {
    pub database: &'a str,
    pub engine: Arc<dyn Engine>,
    pub query: Query,
}

pub fn caller_sql<'a>(
    app: &'a App,
    caller: &Caller,
    request: QueryRequest,
    options: &mut Options,
) -> Result<CallerSql<'a>, Problem> {
    let (name, Database { engine, query_logins }) = database(app, caller, Scope::Query, options)?;
    let has_every_table = caller.may(Scope::Query, Need::EveryTable(name));
    let login = match query_logins {
        None => engine,
        // Only database permissions can hold T-SQL to reading, so without a query login it takes a whole `admin`.
        Some(QueryLogins { general, by_role }) => {
            let mut roles = caller.access.allowing(Scope::Query, Need::Database(name)).flat_map(|grant| &grant.role);
            (general.as_ref().filter(|_| has_every_table))
                .or_else(|| caller.may(Scope::Admin, Need::Everything(name)).then_some(engine))
                .or_else(|| roles.find_map(|role| by_role.get(role)))
                .ok_or(if has_every_table { auth::Error::NoQueryLogin } else { auth::Error::NoRoleLogin })?
        }
    };
    let mut query = request.bind()?;
    if query_logins.is_none() && !has_every_table {
        let (access, database) = (caller.access.clone(), name.to_owned());
        query.granted_tables =
            Some(Arc::new(move |table| access.may(Scope::Query, Need::Table(&database, table, None))));
    }
    Ok(CallerSql { database: name, engine: login.clone(), query })
}

pub fn sql_export(app: &App, caller: &Caller, request: QueryRequest, mut options: Options) -> Result<Export, Problem> {
    let CallerSql { database, engine, query } = caller_sql(app, caller, request, &mut options)?;
    let object = format!("sql {:016x}", XxHash3_64::oneshot(query.sql.as_bytes()));
    Ok(Export { is_callers_sql: true, ..query_export(database, object, engine, query, options)? })
}

pub fn may_run(caller: &Caller, name: &str, query: &NamedQuery) -> Result<(), auth::Error> {
    caller.permit(Scope::Read, Need::Query(query.database.as_deref().unwrap_or_default(), name))
}

pub fn named_export(app: &App, caller: &Caller, name: &str, mut options: Options) -> Result<Export, Problem> {
    caller.require(Scope::Read)?;
    let unknown =
        || Problem::new(Code::UnknownQuery, format!("there is no query `{name}`"), "GET /v1/queries lists them.");
    let named = app.queries.get(name).ok_or_else(unknown)?;
    may_run(caller, name, named)?;
    let database = named.database.as_deref().unwrap_or_default();
    let mut params = Vec::new();
    for (name, declared) in &named.params {
        params.push((name.clone(), declared.bind(name, options.take_one(name)?.as_deref())?));
    }
    query_export(
        database,
        format!("query {name}"),
        app.databases[database].engine.clone(),
        Query::new(named.sql.clone(), params),
        options,
    )
}

pub async fn import(app: &App, caller: &Caller, name: &TableName, mut options: Options) -> Result<Import, Problem> {
    let (database, Database { engine, .. }) = database(app, caller, Scope::Write, &mut options)?;
    let (how, intake): (ImportOptions, _) = (options.take()?, options.intake()?);
    options.finish()?;
    how.check(&intake)?;

    let loader = engine.loader()?;
    let table = match how.mode {
        Mode::Create => loader.new_name(name).await.map(|name| Table::new(name, Vec::new())),
        _ => engine.table(name).await,
    };
    let table = permitted(caller, database, name, table, Some(how.mode))?;
    let import = Import::new(database, engine.clone(), caller, table, how, intake)?;
    import.check().await?;
    Ok(import)
}
