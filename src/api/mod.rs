//! The HTTP API. Each handler authorises, plans, runs and responds.

mod causes;
mod console;
mod databases;
mod extract;
mod files;
mod health;
mod job_request;
mod job_schema;
mod jobs;
mod openapi;
mod plan;
mod problem;
mod queries;
mod query;
mod respond;
pub mod server;
mod tables;
mod upload;
mod upload_job;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, Method, Version, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use tower_http::set_header::SetResponseHeaderLayer;
use tracing::Instrument;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::Keys;
use crate::engine::Database;
use crate::jobs::Jobs;
use crate::table::named::NamedQuery;
use crate::transfer::Transfers;
pub use problem::explain;
pub use queries::option_names;

pub struct App {
    pub databases: BTreeMap<String, Database>,
    pub default_database: Option<String>,
    /// Each names its database.
    pub queries: BTreeMap<String, NamedQuery>,
    pub keys: Keys,
    pub transfers: Arc<Transfers>,
    pub jobs: Arc<Jobs>,
    pub is_https: bool,
    pub public_url: Option<String>,
    /// The web pages that may call it. With none, there is no CORS.
    pub origins: Vec<HeaderValue>,
}

type Shared = State<Arc<App>>;

fn router(app: Arc<App>) -> Router {
    let (routes, mut spec) = OpenApiRouter::with_openapi(openapi::Spec::openapi())
        .routes(routes!(databases::list))
        .routes(routes!(tables::list))
        .routes(routes!(tables::export, tables::import))
        .routes(routes!(tables::schema))
        .routes(routes!(tables::splits))
        .routes(routes!(query::export))
        .routes(routes!(query::schema))
        .routes(routes!(queries::list))
        .routes(routes!(queries::export))
        .routes(routes!(files::convert))
        .routes(routes!(files::inspect))
        .routes(routes!(jobs::start, jobs::list))
        .routes(routes!(jobs::status, jobs::delete))
        .routes(routes!(jobs::result))
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .routes(routes!(health::metrics))
        .split_for_parts();
    queries::describe(&app, &mut spec);
    let routes = routes
        .merge(openapi::swagger_ui(spec))
        .merge(console::routes())
        .layer(CatchPanicLayer::new())
        .layer(middleware::from_fn_with_state(app.clone(), identify));
    (if app.origins.is_empty() { routes } else { routes.layer(cors(&app.origins)) })
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
        .layer(SetResponseHeaderLayer::if_not_present(header::CACHE_CONTROL, HeaderValue::from_static("no-store")))
        .with_state(app)
}

/// Browser readers fetch ranges, and need to see a file's length.
fn cors(origins: &[HeaderValue]) -> CorsLayer {
    use header::*;
    let exposed = [
        ACCEPT_RANGES,
        CONTENT_DISPOSITION,
        CONTENT_LENGTH,
        CONTENT_RANGE,
        ETAG,
        LOCATION,
        RETRY_AFTER,
        WWW_AUTHENTICATE,
    ];
    CorsLayer::new()
        .allow_origin(if origins.iter().any(|origin| origin == "*") {
            AllowOrigin::any()
        } else {
            origins.to_vec().into()
        })
        .allow_methods([Method::GET, Method::HEAD, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([&exposed[..], &[REQUEST_ID, respond::ISOLATION, respond::CURSOR]].concat())
        .max_age(std::time::Duration::from_secs(600))
}

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Gives a request the id that its log lines, its `X-Request-Id` and any problem carry.
async fn identify(State(app): Shared, request: Request, next: Next) -> Response {
    let id = format!("{:016x}", fastrand::u64(..));
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    // Not the query string, whose filters hold row values.
    let span = tracing::info_span!("request", id = %id, %method, path, caller = tracing::field::Empty);
    let has_body = request.version() <= Version::HTTP_11 && !request.body().is_end_stream();
    let mut response =
        async { problem::render(next.run(request).await, &id, &method, &path, app.keys.authorization_uri.as_deref()) }
            .instrument(span)
            .await;
    response.headers_mut().insert(REQUEST_ID, id.try_into().expect("hexadecimal is a header value"));
    // A refusal may leave the body unread, which ends the connection. A client that is not told would use it again.
    if has_body && response.status().as_u16() >= 400 {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
