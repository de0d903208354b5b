//! Who may come in: the checks on `Host`, `Origin` and keys, and who the caller then is.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use stillhere_adapters::{Failure, FailureKind};
use url::Url;
use wildmatch::WildMatch;

use super::body::discard;
use super::{dialect_of, refuse};
use crate::config::{Auth, Secret};
use crate::gateway::Gateway;

/// Web pages cannot have these origins; editors and desktop apps do.
const EDITOR_SCHEMES: [&str; 5] = ["vscode-webview", "vscode-file", "app", "tauri", "file"];

/// A hash of a credential. Comparing hashes also keeps the time of a key check from telling anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner([u8; 32]);

impl Owner {
    pub fn of(credential: &[u8]) -> Self {
        Self(blake3::keyed_hash(b"stillhere: owner of a generation", credential).into())
    }

    /// What the ledger stores.
    pub fn number(self) -> i64 {
        i64::from_le_bytes(std::array::from_fn(|at| self.0[at]))
    }

    /// Scopes a name that the client chose to this owner.
    pub fn scope(self, name: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(&self.0, name).into()
    }
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub owner: Owner,
    pub admin: bool,
}

impl Caller {
    /// The one owner whose generations it sees, or `None` for everyone's.
    pub fn confined_to(self) -> Option<Owner> {
        (!self.admin).then_some(self.owner)
    }

    pub fn sees(self, owner: Owner) -> bool {
        self.admin || self.owner == owner
    }
}

/// Each accepted key, and whether it is an admin's.
pub struct Keys(HashMap<Owner, bool>);

impl Keys {
    pub fn new(auth: &Auth) -> Self {
        let keys = auth
            .keys
            .iter()
            .map(|key| (key, false))
            .chain(auth.admin_keys.iter().map(|key| (key, true)));
        Self(
            keys.filter_map(|(key, admin)| Some((Owner::of(Secret::key(key)?.as_bytes()), admin)))
                .collect(),
        )
    }

    fn identify(&self, headers: &HeaderMap) -> Result<Caller, Failure> {
        let bearer =
            headers.get(AUTHORIZATION).map(|value| match value.as_bytes().split_at_checked(7) {
                Some((scheme, key)) if scheme.eq_ignore_ascii_case(b"bearer ") => key.trim_ascii(),
                _ => value.as_bytes(),
            });
        let mut offered = bearer
            .into_iter()
            .chain(headers.get("x-api-key").map(HeaderValue::as_bytes))
            .map(Owner::of);
        if self.0.is_empty() {
            // Without keys only this machine gets in, and whoever names no credential is its operator.
            let owner = offered.next();
            return Ok(Caller {
                admin: owner.is_none(),
                owner: owner.unwrap_or_else(|| Owner::of(b"")),
            });
        }
        let known = offered.find_map(|owner| Some(Caller { owner, admin: *self.0.get(&owner)? }));
        known.ok_or_else(|| {
            Failure::new(
                FailureKind::Unauthorized,
                "send one of auth.keys, as a bearer token or as x-api-key",
            )
        })
    }
}

pub async fn admit(
    State(gateway): State<Arc<Gateway>>,
    mut request: Request,
    next: Next,
) -> Response {
    let setup = gateway.setup();
    let turn_away = |failure: Failure, request: Request| {
        gateway.observer.metrics.turned_away.get_or_create(&[("kind", failure.kind.name())]).inc();
        let response = refuse(dialect_of(request.uri().path()), &failure, None);
        discard(request.into_body());
        response
    };
    if let Err(failure) = check_source(request.headers(), &setup.config.auth) {
        return turn_away(failure, request);
    }
    let origin = request.headers().get(ORIGIN).cloned();
    let path = request.uri().path();
    let public = matches!(path, "/" | "/health") || path.starts_with("/stillhere/page/");
    let mut response = match setup.keys.identify(request.headers()) {
        _ if request.method() == Method::OPTIONS => preflight(request.headers()),
        Err(failure) if !public => turn_away(failure, request),
        caller => {
            if let Ok(caller) = caller {
                request.extensions_mut().insert(caller);
            }
            next.run(request).await
        }
    };
    if let Some(origin) = origin {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        headers.insert(header::VARY, HeaderValue::from_static("origin"));
    }
    response
}

fn preflight(headers: &HeaderMap) -> Response {
    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let allowed = asked.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names)]);
    (
        StatusCode::NO_CONTENT,
        [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE")],
        allowed,
        (),
    )
        .into_response()
}

/// Keeps web pages out, whether they post across sites or point their own name at loopback.
fn check_source(headers: &HeaderMap, auth: &Auth) -> Result<(), Failure> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let listed = |patterns: &[String], name: &str| {
        patterns.iter().any(|pattern| {
            WildMatch::new_case_insensitive(pattern.trim_end_matches('/')).matches(name)
        })
    };
    let refuse = |what: &str, setting: &str| {
        Err(Failure::new(
            FailureKind::Forbidden,
            format!("{what} is not allowed; list it in {setting}"),
        ))
    };

    if let Some(host) = text(HOST).filter(|_| !auth.is_on()) {
        let authority = host.parse::<Authority>().ok();
        let name = authority.as_ref().map_or(host, Authority::host);
        let own = address(name).is_some() || is_localhost(name) || name == "host.docker.internal";
        if !own && !listed(&auth.hosts, name) && !listed(&auth.hosts, host) {
            return refuse(&format!("the host {name:?}"), "auth.hosts");
        }
    }
    let Some(origin) = text(ORIGIN) else { return Ok(()) };
    let local = Url::parse(origin).is_ok_and(|url| {
        let loopback = |name: &str| {
            is_localhost(name) || address(name).is_some_and(|address| address.is_loopback())
        };
        EDITOR_SCHEMES.contains(&url.scheme()) || url.host_str().is_some_and(loopback)
    });
    // The status page, under whatever name it was allowed to load.
    let own_page = origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(HOST));
    if local || own_page || listed(&auth.origins, origin) {
        Ok(())
    } else {
        refuse(&format!("the origin {origin:?}"), "auth.origins")
    }
}

fn address(name: &str) -> Option<IpAddr> {
    name.trim_matches(['[', ']']).parse().ok()
}

fn is_localhost(name: &str) -> bool {
    name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
}
