//! The parts of the OpenAPI document that no handler gives.

use porpoise_schema::api;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};

use super::problem;

#[derive(OpenApi)]
#[openapi(info(title = "Porpoise", description = "Applies workflows, and starts and follows their runs."), security(("token" = [])), components(schemas(api::Problem)))]
pub(super) struct Document;

/// Adds what all routes have in common.
pub(super) fn finish(mut document: utoipa::openapi::OpenApi) -> String {
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem =
        ResponseBuilder::new().description("An error").content(problem::MEDIA_TYPE, content).build();
    for item in document.paths.paths.values_mut() {
        let operations = [&mut item.get, &mut item.put, &mut item.post, &mut item.delete, &mut item.head];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document.to_json().expect("the document is plain data")
}
