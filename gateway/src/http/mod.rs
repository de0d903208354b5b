//! Everything that clients can reach. No other path gets to an upstream.

mod body;
mod delivery;
mod generate;
mod guard;
mod listen;
mod models;
mod operator;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
pub use guard::{Caller, Keys, Owner};
pub use listen::{Connections, Listener};
pub use models::catalog;
use serde_json::json;
use stillhere_adapters::{Dialect, Failure, FailureKind, relay};
use strum::IntoEnumIterator;

use crate::gateway::Gateway;

pub const GENERATION: HeaderName = HeaderName::from_static("x-stillhere-generation");
const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");
const USUAL_RETRY_AFTER: u64 = 2;

pub fn router(gateway: Arc<Gateway>) -> Router {
    let mut routes = vec![
        ("/v1/models", get(models::list)),
        ("/v1/models/{*id}", get(models::one)),
        ("/v1/messages/count_tokens", post(models::count_tokens)),
        ("/api/tags", get(models::tags)),
        ("/api/ps", get(models::tags)),
        ("/api/show", post(models::show)),
        ("/api/version", get(models::version)),
        ("/", get(operator::page)),
        ("/stillhere/page/{file}", get(operator::page_file)),
        ("/health", get(operator::health)),
        ("/metrics", get(operator::metrics)),
        ("/stillhere/report", get(operator::report)),
        ("/stillhere/silence", get(operator::silence)),
        ("/stillhere/generations", get(operator::overview)),
        ("/stillhere/generations/{id}", get(operator::generation).delete(operator::cancel)),
    ];
    for dialect in Dialect::iter() {
        let adapt = post(move |state, request| {
            generate::respond(state, request, dialect, move |body| dialect.decode(body))
        });
        // Codex tries a WebSocket first, and falls back at once only on this status.
        let upgrade = (
            StatusCode::UPGRADE_REQUIRED,
            Json(json!({ "error": { "message": "there is no WebSocket here; POST the request" } })),
        );
        routes.push((
            dialect.path(),
            if dialect == Dialect::Responses { adapt.get(upgrade) } else { adapt },
        ));
    }
    for (path, _) in relay::PATHS {
        let decode = move |body: &[u8]| relay::Relayed::decode(path, body);
        routes.push((
            path,
            post(move |state, request| {
                generate::respond(state, request, relay::dialect(path), decode)
            }),
        ));
    }

    let mut router = Router::new();
    for (path, handler) in routes {
        if let Some(bare) = path.strip_prefix("/v1") {
            router = router.route(bare, handler.clone());
        }
        router = router.route(path, handler);
    }
    let guard = middleware::from_fn_with_state(Arc::clone(&gateway), guard::admit);
    router
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .layer(guard)
        .with_state(gateway)
}

async fn unknown(request: Request) -> Response {
    let path = request.uri().path();
    let hint = if path.starts_with("/v1/v1/") || path.starts_with("/v1/api/") {
        "; leave /v1 off this client's base URL"
    } else {
        ""
    };
    refuse(
        dialect_of(path),
        &Failure::new(FailureKind::NotFound, format!("there is no {path} here{hint}")),
        None,
    )
}

async fn wrong_method(request: Request) -> Response {
    let path = request.uri().path();
    let failure = Failure::invalid(format!("{path} does not take {}", request.method()));
    refuse(dialect_of(path), &Failure { status: 405, ..failure }, None)
}

fn dialect_of(path: &str) -> Dialect {
    if path.contains("/messages") { Dialect::Messages } else { relay::dialect(path) }
}

/// An error response, with the headers by which clients decide whether to try again.
fn refuse(dialect: Dialect, failure: &Failure, generation: Option<&str>) -> Response {
    let mut body = Vec::new();
    dialect.error(failure, generation, &mut body);
    let status = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::BAD_GATEWAY);
    let mut response = (status, [(CONTENT_TYPE, "application/json")], body).into_response();
    let headers = response.headers_mut();
    match status {
        StatusCode::SERVICE_UNAVAILABLE => {
            headers.insert(RETRY_AFTER, failure.retry_after.unwrap_or(USUAL_RETRY_AFTER).into())
        }
        StatusCode::UNAUTHORIZED => {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
        }
        // The server has crashed, and a retry waits for its restart.
        _ if matches!(
            failure.kind,
            FailureKind::ConnectionLost | FailureKind::Truncated | FailureKind::ServerDead
        ) =>
        {
            None
        }
        _ => headers.insert(SHOULD_RETRY, HeaderValue::from_static("false")),
    };
    headers.extend(generation.and_then(|id| Some((GENERATION, id.parse::<HeaderValue>().ok()?))));
    response
}
