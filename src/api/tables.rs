//! `/v1/tables`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Method, Version};
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::{BaseUrl, DatabaseOption, Options, TablePath};
use super::problem::Problem;
use super::respond::{self, File, MEDIA_TYPE, Schema};
use super::{Shared, job_request, jobs, plan, upload, upload_job};
use crate::auth::{Caller, Need, Scope};
use crate::engine::{Listed, Source};
use crate::format::{FileOptions, ReadOptions};
use crate::table::matching::Naming;
use crate::table::present::TypeOptions;
use crate::table::select::{Criteria, Projection, Select};
use crate::transfer::{
    Embed, Export, FitOptions, ImportOptions, Increment, Parallel, Report, SplitOptions, Splits, Work,
};

#[derive(Serialize, ToSchema)]
pub struct TableList {
    tables: Vec<TableEntry>,
}

#[derive(Serialize, ToSchema)]
struct TableEntry {
    /// What `{table}` takes, before percent-encoding.
    #[schema(example = "dbo.[Order Details]")]
    table: String,
    schema: Option<String>,
    name: String,
    kind: TableKind,
    /// From the database's statistics. A view has none.
    estimated_rows: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum TableKind {
    Table,
    View,
}

/// List tables and views
#[utoipa::path(get, path = "/v1/tables", operation_id = "list_tables", tag = "tables", security(("token" = ["read"])),
    params(DatabaseOption),
    responses((status = OK, description = "The tables and views that the token may read.", body = TableList)))]
pub async fn list(State(app): Shared, caller: Caller, mut options: Options) -> Result<Json<TableList>, Problem> {
    let (name, database) = plan::database(&app, &caller, Scope::Read, &mut options)?;
    options.finish()?;

    let entry = |Listed { name, is_view, estimated_rows }| TableEntry {
        table: name.to_string(),
        schema: name.schema,
        name: name.name,
        kind: if is_view { TableKind::View } else { TableKind::Table },
        estimated_rows,
    };
    let mut tables = database.engine.tables().await?;
    tables.retain(|table| caller.may(Scope::Read, Need::Table(name, &table.name, None)));
    Ok(Json(TableList { tables: tables.into_iter().map(entry).collect() }))
}

/// Export a table or view
///
/// Streams it as a file. A failure after the headers aborts the body, and no footer is written.
/// `HEAD` checks the request and runs no scan.
#[utoipa::path(get, path = "/v1/tables/{table}", operation_id = "export_table", tag = "tables", security(("token" = ["read"])),
    params(TablePath, DatabaseOption, Projection, Criteria, Increment, Embed, Parallel, FileOptions, TypeOptions),
    responses((status = OK, description = "The file.", body = inline(File), content_type = MEDIA_TYPE)))]
pub async fn export(
    State(app): Shared,
    caller: Caller,
    path: TablePath,
    options: Options,
    method: Method,
    version: Version,
) -> Result<Response, Problem> {
    let (export, name) = (plan::table_export(&app, &caller, &path.table, options).await?, &path.table.name);
    if method == Method::HEAD {
        Ok(respond::head(name, &export))
    } else {
        respond::download(&app, &caller, export, name, version).await
    }
}

/// Load a file into a table
///
/// The body is the file, under any content type, or a form with the file as its one part. It is Parquet,
/// Arrow, CSV or JSON. The load is one transaction: if it fails, the table is as it was.
#[utoipa::path(post, path = "/v1/tables/{table}", operation_id = "import_table", tag = "tables", security(("token" = ["write"])),
    params(TablePath, DatabaseOption, ImportOptions, Naming, FitOptions, ReadOptions,
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes a repeat of this request load nothing, and get the same answer.")),
    request_body(content = inline(File), content_type = "application/octet-stream"),
    responses((status = OK, description = "What was loaded.", body = Report)))]
pub async fn import(
    State(app): Shared,
    caller: Caller,
    path: TablePath,
    base: BaseUrl,
    options: Options,
    request: Request,
) -> Result<Json<Report>, Problem> {
    let record = match job_request::key(request.headers()) {
        Some(key) => upload_job::import_once(&app, &caller, &key, &path.table, options, request).await?,
        None => match plan::import(&app, &caller, &path.table, options).await? {
            import if import.needs_job() => upload_job::import_attended(&app, &caller, import, request).await?,
            import => {
                let ticket = Arc::new(app.transfers.admit(&caller, import.work()).await?);
                let load = async {
                    import.run(vec![upload::receive(&app.transfers, request).await?.into()], None, &ticket).await
                };
                return Ok(Json(ticket.run(load).await?.0));
            }
        },
    };
    Ok(Json(
        jobs::describe(&app, &base, jobs::unless_failed(record)?)
            .import
            .expect("an import that is done has its report"),
    ))
}

/// Describe a table or view
#[utoipa::path(get, path = "/v1/tables/{table}/schema", operation_id = "get_table_schema", tag = "tables", security(("token" = ["read"])),
    params(TablePath, DatabaseOption, Projection, Criteria, TypeOptions),
    responses((status = OK, description = "Each column's SQL type and Parquet type.", body = Schema)))]
pub async fn schema(
    State(app): Shared,
    caller: Caller,
    path: TablePath,
    mut options: Options,
) -> Result<Json<Schema>, Problem> {
    let ((name, database), types) = (plan::database(&app, &caller, Scope::Read, &mut options)?, options.take()?);
    let (projection, criteria) = (options.take()?, options.take()?);
    options.finish()?;

    let table = plan::readable_table(&caller, name, &*database.engine, &path.table, true).await?;
    let select = Select::plan(&table, &projection, &criteria)?;
    let (_, presenters) = Export::layout(&select.columns, &Projection::default(), &types)?;
    Ok(Json(Schema::new(presenters, database.engine.estimate(Source::Table(select)).await?)))
}

#[derive(Serialize, ToSchema)]
pub struct SplitList {
    column: String,
    /// Each needs the token, and takes an export's other options.
    urls: Vec<String>,
}

/// Split a table or view
///
/// The exports of these URLs hold each row exactly once, in about equal parts.
#[utoipa::path(get, path = "/v1/tables/{table}/splits", operation_id = "split_table", tag = "tables", security(("token" = ["read"])),
    params(TablePath, DatabaseOption, SplitOptions),
    responses((status = OK, description = "The URLs.", body = SplitList)))]
pub async fn splits(
    State(app): Shared,
    caller: Caller,
    path: TablePath,
    base: BaseUrl,
    mut options: Options,
) -> Result<Json<SplitList>, Problem> {
    let ((name, database), how) = (plan::database(&app, &caller, Scope::Read, &mut options)?, options.take()?);
    options.finish()?;

    let table = plan::readable_table(&caller, name, &*database.engine, &path.table, true).await?;
    let work = Work { kind: "splits", database: name.to_owned(), object: table.name.to_string(), memory: 0 };
    let (splits, ticket) = (Splits::plan(table, how)?, app.transfers.admit(&caller, work).await?);
    let parts = ticket.run(splits.filters(&*database.engine, &[], &ticket)).await?;

    let table =
        percent_encoding::utf8_percent_encode(&path.table.to_string(), percent_encoding::NON_ALPHANUMERIC).to_string();
    let url = |filters: Vec<String>| {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("db", name).extend_pairs(filters.iter().map(|filter| ("filter", filter)));
        format!("{}/v1/tables/{table}?{}", base.0, query.finish())
    };
    Ok(Json(SplitList { column: splits.column.name, urls: parts.into_iter().map(url).collect() }))
}
