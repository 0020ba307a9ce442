//! `/v1/query`: callers' own SQL.

use axum::Json;
use axum::extract::{Request, State};
use axum::response::Response;

use super::extract::{self, DatabaseOption, Options};
use super::plan::{self, CallerSql, QueryRequest};
use super::problem::Problem;
use super::respond::{self, File, MEDIA_TYPE, Schema};
use super::{App, Shared};
use crate::auth::{Caller, Scope};
use crate::engine::Source;
use crate::format::FileOptions;
use crate::table::present::TypeOptions;
use crate::table::select::Projection;
use crate::transfer::Export;

async fn read_query(app: &App, request: Request) -> Result<QueryRequest, Problem> {
    extract::json(app, request, "a query", r#"Send {"sql": "SELECT ... @since", "params": {"since": "2024-01-31"}}."#)
        .await
}

/// Export a query
///
/// Runs the SQL under the query login and streams its one result as a file.
/// A failure after the headers aborts the body, and no footer is written.
#[utoipa::path(post, path = "/v1/query", operation_id = "export_query", tag = "queries", security(("token" = ["query"])),
    params(DatabaseOption, Projection, FileOptions, TypeOptions), request_body = QueryRequest,
    responses((status = OK, description = "The file.", body = inline(File), content_type = MEDIA_TYPE)))]
pub async fn export(
    State(app): Shared,
    caller: Caller,
    options: Options,
    request: Request,
) -> Result<Response, Problem> {
    caller.require(Scope::Query)?;
    let version = request.version();
    let export = plan::sql_export(&app, &caller, read_query(&app, request).await?, options)?;
    respond::download(&app, &caller, export, "query", version).await
}

/// Describe a query
///
/// SQL Server works the columns out without running the SQL, which it cannot do for #temp tables.
/// A lake also estimates what it would read.
#[utoipa::path(post, path = "/v1/query/schema", operation_id = "get_query_schema", tag = "queries", security(("token" = ["query"])),
    params(DatabaseOption, TypeOptions), request_body = QueryRequest,
    responses((status = OK, description = "Each column's SQL type and Parquet type.", body = Schema)))]
pub async fn schema(
    State(app): Shared,
    caller: Caller,
    mut options: Options,
    request: Request,
) -> Result<Json<Schema>, Problem> {
    caller.require(Scope::Query)?;
    let CallerSql { engine, query, .. } =
        plan::caller_sql(&app, &caller, read_query(&app, request).await?, &mut options)?;
    let types = options.take()?;
    options.finish()?;

    let (_, presenters) = Export::layout(&engine.describe(&query).await?, &Projection::default(), &types)?;
    Ok(Json(Schema::new(presenters, engine.estimate(Source::Query(query)).await?)))
}
