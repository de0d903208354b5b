//! Who a request comes from, and whose generations it may see.

use std::collections::HashMap;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue};
use stillhere_adapters::{Failure, FailureKind};

use crate::config::{Auth, Secret};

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

    pub fn identify(&self, headers: &HeaderMap) -> Result<Caller, Failure> {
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
