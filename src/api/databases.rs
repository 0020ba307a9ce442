//! `/v1/databases`.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use super::extract::Options;
use super::problem::Problem;
use crate::auth::{Caller, Need};

#[derive(Serialize, ToSchema)]
pub struct DatabaseList {
    databases: Vec<DatabaseEntry>,
}

#[derive(Serialize, ToSchema)]
struct DatabaseEntry {
    /// What `db` takes.
    #[schema(example = "default")]
    name: String,
    /// Whether a request without `db` gets it.
    is_default: bool,
}

/// List databases
#[utoipa::path(get, path = "/v1/databases", operation_id = "list_databases", tag = "tables", security(("token" = [])),
    responses((status = OK, description = "Those that the token may read, write or query.", body = DatabaseList)))]
pub async fn list(State(app): Shared, caller: Caller, options: Options) -> Result<Json<DatabaseList>, Problem> {
    options.finish()?;

    let is_open = |name: &&String| caller.may_know_of(Need::Database(name));
    let entry =
        |name: &String| DatabaseEntry { name: name.clone(), is_default: app.default_database.as_ref() == Some(name) };
    Ok(Json(DatabaseList { databases: app.databases.keys().filter(is_open).map(entry).collect() }))
}
