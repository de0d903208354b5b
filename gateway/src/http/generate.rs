//! Takes a request for a generation, in any dialect.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request as HttpRequest, State};
use axum::http::HeaderMap;
use axum::http::header::USER_AGENT;
use axum::response::Response;
use http_body_util::BodyExt;
use stillhere_adapters::{Dialect, Failure, FailureKind, Request};
use tokio::time::{Instant, timeout_at};

use super::{Caller, delivery, refuse};
use crate::config::Limits;
use crate::gateway::Gateway;
use crate::generation::{Asked, Charge, Marks, admit};
use crate::observe::{Id, Record, clients};

/// A body may pause this long, and take ten times as long in all.
const BODY_PAUSE: Duration = Duration::from_secs(30);
/// What a generation holds apart from its request and answer: sockets, buffers and its task.
const BYTES_PER_GENERATION: usize = 32 << 10;
const SESSION_HEADERS: [&str; 5] = [
    "x-claude-code-session-id",
    "thread-id",
    "session-id",
    "x-opencode-session-id",
    "x-session-id",
];
const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

pub async fn respond(
    State(gateway): State<Arc<Gateway>>,
    request: HttpRequest,
    dialect: Dialect,
    decode: impl FnOnce(&[u8]) -> Result<Request, Failure>,
) -> Response {
    let caller =
        request.extensions().get::<Caller>().copied().expect("the guard has identified the caller");
    let (head, body) = request.into_parts();
    let mut asked = read_headers(&gateway, caller, dialect, &head.headers);
    // The headers pin the connection's read buffer, which the body is about to need.
    drop(head);
    let (client, heartbeat) = (asked.client, asked.setup.config.heartbeat);
    let mut model = String::new();
    let admitted = async {
        let request =
            decode(&read_body(body, &asked.setup.config.limits, &mut asked.charge).await?)?;
        let stream = request.delivery.stream;
        model.clone_from(&request.settings.model);
        Ok((admit(&gateway, asked, request).await?, stream))
    };
    match admitted.await {
        Ok((reader, stream)) => delivery::respond(reader, dialect, stream, heartbeat).await,
        Err(failure) => {
            let id = Id::generate();
            let response = refuse(dialect, &failure, Some(&id.text));
            let mut record = Record::new(id, caller.owner, client, dialect, &model);
            record.conclude(&Err(failure), &[]);
            record.settle(true);
            gateway.observer.settled(record);
            response
        }
    }
}

fn read_headers(gateway: &Gateway, caller: Caller, dialect: Dialect, headers: &HeaderMap) -> Asked {
    let session = SESSION_HEADERS.into_iter().find_map(|name| headers.get(name)).map(|id| {
        let mut hasher = DefaultHasher::new();
        id.hash(&mut hasher);
        hasher.finish()
    });
    let text =
        |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let copied = |name: &'static str| {
        Some((
            name.parse().ok()?,
            Some(text(name)).filter(|value| !value.is_empty())?.parse().ok()?,
        ))
    };
    Asked {
        setup: gateway.setup(),
        owner: caller.owner,
        client: clients::recognise(text(USER_AGENT.as_str())),
        dialect,
        marks: Marks {
            retry: text("x-stainless-retry-count").parse().is_ok_and(|count: u64| count > 0),
            session,
        },
        key: headers
            .get("idempotency-key")
            .filter(|key| !key.is_empty())
            .map(|key| caller.owner.scope(key.as_bytes())),
        trace: TRACE_HEADERS.into_iter().filter_map(copied).collect(),
        charge: gateway.memory.in_flight.open(),
    }
}

/// Memory is charged as bytes arrive, so a request that only announces its size holds none.
pub async fn read_body(
    mut body: Body,
    limits: &Limits,
    charge: &mut Charge,
) -> Result<Vec<u8>, Failure> {
    let too_large = || {
        let message =
            format!("the request is over {} bytes; raise limits.request_body", limits.request_body);
        Failure::new(FailureKind::RequestTooLarge, message)
    };
    let announced = usize::try_from(body.size_hint().lower())
        .ok()
        .filter(|&size| size <= limits.request_body)
        .ok_or_else(too_large)?;
    charge.try_add(BYTES_PER_GENERATION, limits.memory)?;
    let (mut bytes, deadline) =
        (Vec::with_capacity(announced.min(1 << 20)), Instant::now() + 10 * BODY_PAUSE);
    let too_slow = |_| Failure::new(FailureKind::SlowRequest, "the request's body stopped coming");
    while let Some(frame) = timeout_at(deadline.min(Instant::now() + BODY_PAUSE), body.frame())
        .await
        .map_err(too_slow)?
    {
        let frame = frame
            .map_err(|_| Failure::new(FailureKind::ClientLeft, "the request's body broke off"))?;
        let Some(data) = frame.data_ref() else { continue };
        if bytes.len() + data.len() > limits.request_body {
            return Err(too_large());
        }
        // Once decoded, and once more as it comes in or goes out.
        charge.try_add(2 * data.len(), limits.memory)?;
        bytes.extend_from_slice(data);
    }
    Ok(bytes)
}
