//! What the spec says beside each route's own entry, and the Swagger UI that shows it.

use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::problem::{self, Details};
use super::respond;
use crate::format::Format;

#[derive(utoipa::OpenApi)]
#[openapi(
    components(schemas(Details)),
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
    let token = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").build();
    spec.components.get_or_insert_default().add_security_scheme("token", SecurityScheme::Http(token));
    let operations =
        spec.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]).flatten();
    for operation in operations {
        for response in operation.responses.responses.values_mut() {
            if let RefOr::T(response) = response
                && let Some(file) = response.content.get(respond::MEDIA_TYPE).cloned()
            {
                response.content.extend(Format::ALL.map(|format| (format.media_type().to_owned(), file.clone())));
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
