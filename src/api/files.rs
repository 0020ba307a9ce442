//! `/v1/convert` and `/v1/inspect`, which reach no database.

use axum::Json;
use axum::extract::{Request, State};
use axum::response::Response;

use super::extract::{DatabaseOption, Options};
use super::problem::Problem;
use super::respond::{self, File, MEDIA_TYPE};
use super::{Shared, upload};
use crate::auth::{Caller, Need, Scope};
use crate::format::{FileOptions, ReadOptions};
use crate::table::matching::Naming;
use crate::table::present::TypeOptions;
use crate::transfer::{Convert, ConvertOptions, FitOptions, Inspect, InspectOptions, Inspection};

/// Convert a file
///
/// The body is Parquet, Arrow, CSV or JSON, and the answer is the same rows in `format`.
/// A failure after the headers aborts the body.
#[utoipa::path(post, path = "/v1/convert", operation_id = "convert_file", tag = "files", security(("token" = ["read"])),
    params(FileOptions, TypeOptions, ConvertOptions, Naming, FitOptions, ReadOptions),
    request_body(content = inline(File), content_type = "application/octet-stream"),
    responses((status = OK, description = "The file.", body = inline(File), content_type = MEDIA_TYPE)))]
pub async fn convert(
    State(app): Shared,
    caller: Caller,
    mut options: Options,
    request: Request,
) -> Result<Response, Problem> {
    caller.require(Scope::Read)?;
    let ((file, types), intake) = (options.output()?, options.intake()?);
    let (format, convert) = (file.format(), Convert { intake, options: options.take()?, file, types });
    options.finish()?;

    let (version, ticket) = (request.version(), app.transfers.admit(&caller, Convert::work()).await?);
    let input = async { Ok(upload::receive(&app.transfers, request).await?.into()) };
    let download = convert.download(input, ticket, respond::must_be_whole(version)).await?;
    respond::stream(&app, download, "converted", format, version).await
}

/// Inspect a file
///
/// Reads all of it, and tells what it holds and what table it would make. `db` picks the dialect of `ddl`.
#[utoipa::path(post, path = "/v1/inspect", operation_id = "inspect_file", tag = "files", security(("token" = ["read"])),
    params(InspectOptions, DatabaseOption, Naming, FitOptions, ReadOptions),
    request_body(content = inline(File), content_type = "application/octet-stream"),
    responses((status = OK, description = "What it holds.", body = Inspection)))]
pub async fn inspect(
    State(app): Shared,
    caller: Caller,
    mut options: Options,
    request: Request,
) -> Result<Json<Inspection>, Problem> {
    caller.require(Scope::Read)?;
    let (_, database) = options.database(&app, |name| caller.may(Scope::Read, Need::Database(name)))?;
    let inspect = Inspect::new(database.engine.clone(), &caller, options.take()?, options.intake()?)?;
    options.finish()?;

    let ticket = app.transfers.admit(&caller, Inspect::work()).await?;
    Ok(Json(
        ticket
            .run(async { inspect.run(upload::receive(&app.transfers, request).await?.into(), &ticket).await })
            .await?,
    ))
}
