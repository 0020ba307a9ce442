//! Probes and metrics. The probes take no token, so they tell nothing but up or down.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use super::problem::{Code, Problem};
use super::respond::File;
use crate::auth::{Caller, Scope};

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Whether the process is up
#[utoipa::path(get, path = "/healthz", operation_id = "check_alive", tag = "probes",
    responses((status = OK, description = "It is.", body = Health)))]
pub async fn alive() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether every database answers
#[utoipa::path(get, path = "/readyz", operation_id = "check_ready", tag = "probes",
    responses((status = OK, description = "They do.", body = Health)))]
pub async fn ready(State(app): Shared) -> Result<Json<Health>, Problem> {
    let ping = async |(name, database): (&String, &crate::engine::Database)| {
        database
            .engine
            .ping()
            .await
            .inspect_err(|error| tracing::error!(database = name, error = ?error.to_string(), "not ready"))
    };
    match futures_util::future::try_join_all(app.databases.iter().map(ping)).await {
        Ok(_) => Ok(alive().await),
        Err(_) => Err(Problem::new(
            Code::DatabaseUnavailable,
            "a database does not answer",
            "The service's log names the cause, and so does GET /v1/tables.",
        )),
    }
}

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", operation_id = "get_metrics", tag = "probes", security(("token" = ["metrics"])),
    responses((status = OK, description = "Transfers, pools, queues and spool.", body = inline(File), content_type = OPEN_METRICS)))]
pub async fn metrics(State(app): Shared, caller: Caller) -> Result<impl IntoResponse, Problem> {
    caller.require(Scope::Metrics)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], app.transfers.report(app.databases.iter())))
}
