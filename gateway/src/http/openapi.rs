//! The parts of the OpenAPI document that no handler gives.

use porpoise_schema::api;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn, PathItem, Paths};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use super::{extract::PROJECT, problem};

#[derive(OpenApi)]
#[openapi(info(title = "Porpoise", description = "Applies workflows, and starts and follows their runs."), security(("token" = [])), components(schemas(api::Problem)))]
pub(super) struct Document;

/// Adds `?project=` to a route that takes a token.
pub(super) fn add_project(paths: &mut Paths) {
    let project = ParameterBuilder::new()
        .name(PROJECT)
        .parameter_in(ParameterIn::Query)
        .description(Some("`default` unless named. An id is found in any of the caller's projects"))
        .schema(Some(String::schema()))
        .build();
    for operation in paths.paths.values_mut().flat_map(operations) {
        operation.parameters.get_or_insert_default().push(project.clone().into());
    }
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = &mut Operation> {
    [&mut item.get, &mut item.put, &mut item.post, &mut item.delete, &mut item.head].into_iter().flatten()
}

/// Adds what all routes have in common.
pub(super) fn finish(mut document: utoipa::openapi::OpenApi) -> String {
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem =
        ResponseBuilder::new().description("An error").content(problem::MEDIA_TYPE, content).build();
    for operation in document.paths.paths.values_mut().flat_map(operations) {
        operation.responses.responses.insert("default".into(), problem.clone().into());
    }
    document.to_json().expect("the document is plain data")
}
