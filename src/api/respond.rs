//! The answers that tables and queries share: a file, and a file's schema.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, Version, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::problem::Problem;
use crate::auth::Caller;
use crate::engine::Scanned;
use crate::format::{Format, parquet};
use crate::table::present::Presenter;
use crate::transfer::{Download, Export};

pub const ISOLATION: HeaderName = HeaderName::from_static("parqway-isolation");

pub const CURSOR: HeaderName = HeaderName::from_static("parqway-cursor");

/// The bytes of a file.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only names a type in the spec")]
pub struct File(Vec<u8>);

/// A route declares its file as this, and the spec then allows any other format too.
pub const MEDIA_TYPE: &str = Format::Parquet.media_type();

/// Runs an export as the response. After the headers, a failure aborts the body before any footer.
pub async fn download(
    app: &App,
    caller: &Caller,
    export: Export,
    name: &str,
    version: Version,
) -> Result<Response, Problem> {
    let ticket = app.transfers.admit(caller, export.work()).await?;
    let (progress, format) = (ticket.progress.clone(), export.file.format());
    let cursor = export.cursor.as_ref().and_then(|cursor| cursor.parse().ok());
    let mut response = stream(app, export.download(ticket, must_be_whole(version)), name, format, version).await?;
    response
        .headers_mut()
        .extend(progress.isolation.get().map(|isolation| (ISOLATION, HeaderValue::from_static(isolation.name()))));
    response.headers_mut().extend(cursor.map(|cursor| (CURSOR, cursor)));
    Ok(response)
}

/// An HTTP/1.0 body ends by closing the connection, which is also all that an abort could do.
pub fn must_be_whole(version: Version) -> bool {
    version <= Version::HTTP_10
}

pub async fn stream(
    app: &App,
    mut download: Download,
    name: &str,
    format: Format,
    version: Version,
) -> Result<Response, Problem> {
    let length =
        download.begin(if must_be_whole(version) { Duration::MAX } else { app.transfers.limits.header_wait }).await?;
    let span = tracing::Span::current();
    let chunks = download.into_stream().map_err(move |error| {
        span.in_scope(|| Problem::from(error).log("aborted"));
        "the export failed"
    });
    Ok(attachment(name, format, length, Body::from_stream(chunks)))
}

/// The headers of an export that is not run.
pub fn head(name: &str, export: &Export) -> Response {
    // A stream, so that no length is claimed.
    attachment(
        name,
        export.file.format(),
        None,
        Body::from_stream(futures_util::stream::empty::<std::io::Result<Vec<u8>>>()),
    )
}

pub fn attachment(name: &str, format: Format, length: Option<u64>, body: Body) -> Response {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let exact = name.replace(|c: char| c.is_control() || c == '/' || c == '\\', "_");
    let disposition = format!(
        "attachment; filename=\"{plain}.{1}\"; filename*=UTF-8''{0}.{1}",
        utf8_percent_encode(&exact, NON_ALPHANUMERIC),
        format.extension()
    );
    let mut response =
        ([(header::CONTENT_TYPE, format.media_type()), (header::CONTENT_DISPOSITION, &disposition)], body)
            .into_response();
    response.headers_mut().extend(length.map(|length| (header::CONTENT_LENGTH, HeaderValue::from(length))));
    response
}

/// The columns of the file that an export with the same options would give.
#[derive(Serialize, ToSchema)]
#[schema(as = ExportSchema)]
pub struct Schema {
    columns: Vec<SchemaColumn>,
    /// Of a lake: what that export would read at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    scan: Option<Scanned>,
}

#[derive(Serialize, ToSchema)]
struct SchemaColumn {
    name: String,
    #[schema(example = "decimal(10,2)")]
    sql_type: String,
    #[schema(example = "DECIMAL(10,2)")]
    parquet_type: String,
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    collation: Option<String>,
}

impl Schema {
    pub fn new(presenters: Vec<Presenter>, scan: Option<Scanned>) -> Self {
        let column = |Presenter { column, field, .. }| SchemaColumn {
            name: field.name().clone(),
            sql_type: column.ty.to_string(),
            parquet_type: parquet::type_name(&field),
            nullable: column.nullable,
            collation: column.collation,
        };
        Self { columns: presenters.into_iter().map(column).collect(), scan }
    }
}
