//! The routes under `/api/v1`. Their OpenAPI document is made from the same declarations.

mod input;
mod messages;
mod orders;
mod state;

use std::sync::Arc;

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Site;
use super::failure::{Failure, Problem};

type Answer<T> = Result<Json<T>, Failure>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "WeirMQ", description = "A queue is named as QUEUE or QUEUE@MANAGER, with %2F for a slash."),
    components(schemas(Problem)),
    security((), ("password" = []))
)]
struct Document;

pub(super) fn routes() -> (axum::Router<Arc<Site>>, OpenApi) {
    let routes = OpenApiRouter::new()
        .routes(routes!(state::status))
        .routes(routes!(state::queues))
        .routes(routes!(state::queue, orders::create, orders::change, orders::delete))
        .routes(routes!(orders::pause))
        .routes(routes!(orders::resume))
        .routes(routes!(orders::purge))
        .routes(routes!(orders::move_messages))
        .routes(routes!(messages::browse, messages::put))
        .routes(routes!(messages::fetch))
        .routes(routes!(messages::settle))
        .routes(routes!(messages::publish))
        .routes(routes!(orders::replay))
        .routes(routes!(state::sessions))
        .routes(routes!(orders::end_session))
        .routes(routes!(state::channels))
        .routes(routes!(state::origins))
        .routes(routes!(state::pools))
        .routes(routes!(state::alarms))
        .routes(routes!(state::estimate))
        .routes(routes!(orders::backup))
        .routes(routes!(state::whoami));
    let (routes, mut document) = OpenApiRouter::with_openapi(<Document as utoipa::OpenApi>::openapi())
        .nest("/api/v1", routes)
        .split_for_parts();
    complete(&mut document);
    (routes, document)
}

/// Adds what every operation has in common.
fn complete(document: &mut OpenApi) {
    let password = SecurityScheme::Http(Http::new(HttpAuthScheme::Basic));
    document.components.get_or_insert_default().add_security_scheme("password", password);
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let failure =
        ResponseBuilder::new().description("A failure").content("application/json", content).build();
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.put, &mut path.post, &mut path.patch, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), failure.clone().into());
        }
    }
}
