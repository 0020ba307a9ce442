//! `/v1/queries`: the queries that the operator has named.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{Method, Version};
use axum::response::Response;
use serde::Serialize;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::{ObjectBuilder, OpenApi, Required, Type};
use utoipa::{IntoParams, ToSchema};

use super::extract::Options;
use super::problem::Problem;
use super::respond::{self, File, MEDIA_TYPE};
use super::{App, Shared, plan};
use crate::auth::{Caller, Scope};
use crate::format::FileOptions;
use crate::table::Kind;
use crate::table::named::{Declared, NamedQuery};
use crate::table::present::TypeOptions;
use crate::table::select::Projection;

#[derive(Serialize, ToSchema)]
pub struct QueryList {
    queries: Vec<QueryEntry>,
}

#[derive(Serialize, ToSchema)]
struct QueryEntry {
    name: String,
    description: Option<String>,
    params: Vec<QueryParameter>,
}

#[derive(Serialize, ToSchema)]
struct QueryParameter {
    name: String,
    sql_type: String,
    required: bool,
    default: Option<String>,
    description: Option<String>,
}

/// List named queries
#[utoipa::path(get, path = "/v1/queries", operation_id = "list_queries", tag = "queries", security(("token" = ["read"])),
    responses((status = OK, description = "Those that the token may run.", body = QueryList)))]
pub async fn list(State(app): Shared, caller: Caller, options: Options) -> Result<Json<QueryList>, Problem> {
    caller.require(Scope::Read)?;
    options.finish()?;

    let parameter = |(name, declared): (&String, &Declared)| QueryParameter {
        name: name.clone(),
        sql_type: declared.ty.to_string(),
        required: declared.is_required(),
        default: declared.default.clone(),
        description: declared.description.clone(),
    };
    let entry = |(name, query): (&String, &NamedQuery)| QueryEntry {
        name: name.clone(),
        description: query.description.clone(),
        params: query.params.iter().map(parameter).collect(),
    };
    let permitted = app.queries.iter().filter(|(name, query)| plan::may_run(&caller, name, query).is_ok());
    Ok(Json(QueryList { queries: permitted.map(entry).collect() }))
}

/// Export a named query
///
/// The query's own parameters go in the URL, beside the options.
#[utoipa::path(get, path = "/v1/queries/{name}", operation_id = "export_named_query", tag = "queries", security(("token" = ["read"])),
    params(("name" = String, Path), Projection, FileOptions, TypeOptions),
    responses((status = OK, description = "The file.", body = inline(File), content_type = MEDIA_TYPE)))]
pub async fn export(
    State(app): Shared,
    caller: Caller,
    Path(name): Path<String>,
    options: Options,
    method: Method,
    version: Version,
) -> Result<Response, Problem> {
    let export = plan::named_export(&app, &caller, &name, options)?;
    if method == Method::HEAD {
        Ok(respond::head(&name, &export))
    } else {
        respond::download(&app, &caller, export, &name, version).await
    }
}

/// The names that a query's own parameters cannot have.
pub fn option_names() -> Vec<String> {
    let groups =
        [Projection::into_params(|| None), FileOptions::into_params(|| None), TypeOptions::into_params(|| None)];
    groups.into_iter().flatten().map(|parameter| parameter.name).collect()
}

/// Gives each query a path of its own, so that a generated client has a typed method for it.
pub fn describe(app: &App, spec: &mut OpenApi) {
    for (name, query) in &app.queries {
        let mut path = spec.paths.paths["/v1/queries/{name}"].clone();
        let Some(operation) = &mut path.get else { continue };
        let own = query.params.iter().map(|(name, declared)| {
            let ty = match declared.ty.kind() {
                Kind::Bool => Type::Boolean,
                Kind::I16 | Kind::I32 | Kind::I64 => Type::Integer,
                Kind::F32 | Kind::F64 => Type::Number,
                _ => Type::String,
            };
            let default =
                declared.default.as_ref().map(|default| format!(" By default {default}.")).unwrap_or_default();
            let description =
                format!("{}.{default} {}", declared.ty, declared.description.as_deref().unwrap_or_default());
            let required = if declared.is_required() { Required::True } else { Required::False };
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query).required(required);
            parameter
                .description(Some(description.trim()))
                .schema(Some(ObjectBuilder::new().schema_type(ty)))
                .build()
                .into()
        });
        operation.parameters.get_or_insert_default().splice(..1, own);
        operation.operation_id = Some(format!("query_{}", name.replace('-', "_")));
        (operation.summary, operation.description) = (Some(format!("Export `{name}`")), query.description.clone());
        spec.paths.paths.insert(format!("/v1/queries/{name}"), path);
    }
}
