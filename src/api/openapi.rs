//! What the spec says beside each route's own entry, and the Swagger UI that shows it.

use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::problem::{self, Details};
use super::respond;
use crate::format::{Codec, EmptyRows, Format, Preset};
use crate::table::declared::DeclaredSchema;
use crate::table::matching::Mode;
use crate::table::notation::Mark;
use crate::table::present::{ColumnNames, InvalidText, Spatial, TextOrTyped, Timestamps, Timezone};
use crate::transfer::{Absent, DeltaMode, Nan, Nesting};

#[derive(utoipa::OpenApi)]
#[openapi(
    // A URL's options register none of their own.
    components(schemas(
        Details, DeclaredSchema, Absent, Codec, ColumnNames, DeltaMode, EmptyRows, Format, InvalidText, Mark, Mode, Nan, Nesting,
        Preset, Spatial, TextOrTyped, Timestamps, Timezone,
    )),
    tags(
        (name = "tables", description = "Tables and views."),
        (name = "queries", description = "Callers' own SQL."),
        (name = "files", description = "Files alone, with no database."),
        (name = "jobs", description = "Transfers that outlive a request."),
        (name = "probes", description = "For load balancers and orchestrators."),
    )
)]
pub struct Spec;

pub fn swagger_ui(mut spec: OpenApi) -> SwaggerUi {
    spec.info.license = None;
    let token = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT");
    let token = token.description(Some("A JWT from `parqway token`, or from a configured issuer.")).build();
    spec.components.get_or_insert_default().add_security_scheme("token", SecurityScheme::Http(token));
    let operations =
        spec.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]).flatten();
    for operation in operations {
        for response in operation.responses.responses.values_mut() {
            if let RefOr::T(response) = response
                && let Some(file) = response.content.get(respond::MEDIA_TYPE).cloned()
            {
                // Given a list, generated clients ask for the first type that has "json" in it.
                response.content.insert("*/*".to_owned(), file);
            }
        }
        for (statuses, description) in
            [("4XX", "The request was refused."), ("5XX", "The service or the database failed.")]
        {
            let content = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new().description(description).content(problem::MEDIA_TYPE, content);
            operation.responses.responses.insert(statuses.to_owned(), response.into());
        }
    }
    // The validator would send the spec's address to a public service.
    SwaggerUi::new("/docs").url("/openapi.json", spec).config(Config::from("../openapi.json").validator_url("none"))
}
