//! Picks the server and the model for a request.

use std::sync::Arc;
use std::time::Duration;

use stillhere_adapters::server::catalog::Model;
use stillhere_adapters::{Failure, FailureKind};
use tokio::time::Instant;

use super::{Health, Pool, ROUTINE, Server, URGENT};
use crate::observe::clipped;

#[derive(Clone)]
pub struct Route {
    pub server: Arc<Server>,
    pub model: Arc<Model>,
}

/// Whether a server's only model may answer to another name.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Loose,
    Exact,
}

pub enum NoRoute {
    /// Its server is loading or restarting, and worth waiting for this long.
    NotYet(Failure, Duration),
    Never(Failure),
}

impl Pool {
    /// `avoid` has just failed, and is taken only if it is the only one.
    pub async fn route(
        &self,
        model: &str,
        naming: Naming,
        conversation: Option<u64>,
        avoid: Option<&Arc<Server>>,
    ) -> Result<Route, NoRoute> {
        let mut routes = self.listing(model);
        // A name that nobody lists may be a model that has just been added.
        let asked_about =
            || self.unlisted.get(clipped(model)).is_some_and(|at| at.elapsed() < ROUTINE);
        let unlisted = routes.is_empty();
        if unlisted && asked_about() {
            routes = self.standing_in(model, naming);
        }
        let never_asked = self.servers.iter().any(|server| server.known.lock().surveyed.is_none());
        if !never_asked && let Some(route) = self.choose(&routes, conversation, avoid) {
            self.refresh_behind(ROUTINE);
            return Ok(route);
        }
        // Boxed, so that every generation's task is not as large as a survey.
        Box::pin(self.refresh_briefly(URGENT)).await;
        if unlisted {
            self.unlisted.insert(clipped(model).into(), Instant::now());
        }
        let routes = self.routes(model, naming);
        self.choose(&routes, conversation, avoid).ok_or_else(|| self.explain(model, &routes))
    }

    pub fn routes(&self, name: &str, naming: Naming) -> Vec<Route> {
        Some(self.listing(name))
            .filter(|routes| !routes.is_empty())
            .unwrap_or_else(|| self.standing_in(name, naming))
    }

    fn listing(&self, name: &str) -> Vec<Route> {
        let route = |server: &Arc<Server>| {
            let model =
                server.known.lock().models.iter().find(|model| model.answers_to(name)).cloned()?;
            Some(Route { server: Arc::clone(server), model })
        };
        self.servers().filter_map(route).collect()
    }

    /// For a name that no server lists. A server with one model answers to any name, but not while
    /// another that has never been heard from may be the one that was meant.
    fn standing_in(&self, name: &str, naming: Naming) -> Vec<Route> {
        let as_asked = |server: &Arc<Server>| {
            let model =
                Model { context: server.settings.context.map(u64::from), ..Model::named(name) };
            Route { server: Arc::clone(server), model: Arc::new(model) }
        };
        let unheard = self.servers.iter().filter(|server| {
            let known = server.known.lock();
            known.models.is_empty()
                && known.health != Health::Up
                && (!server.guessed || known.health == Health::Loading)
        });
        let unheard: Vec<_> = unheard.map(as_asked).collect();
        if !unheard.is_empty() {
            return unheard;
        }
        let only_model = |server: &Arc<Server>| {
            let known = server.known.lock();
            let mut chatting = known.models.iter().filter(|model| !model.embedding);
            chatting.next().filter(|_| chatting.next().is_none()).cloned()
        };
        let willing = self.servers().filter(|server| server.kind().traits().unlisted_models);
        match (naming, self.servers().find_map(only_model)) {
            (Naming::Loose, Some(model)) => self.listing(&model.id),
            // llama.cpp ignores the name, so each of several could answer with another model.
            (Naming::Exact, _) if willing.clone().count() > 1 => Vec::new(),
            _ => willing.map(as_asked).collect(),
        }
    }

    fn choose(
        &self,
        routes: &[Route],
        conversation: Option<u64>,
        avoid: Option<&Arc<Server>>,
    ) -> Option<Route> {
        let conversation = conversation.filter(|_| routes.len() > 1);
        let home = conversation.and_then(|conversation| self.homes.get(&conversation));
        let usable = routes.iter().filter(|route| {
            matches!(route.server.known.lock().health, Health::Up | Health::Unknown)
        });
        let best = usable.min_by_key(|Route { server, .. }| {
            let is =
                |other: Option<&Arc<Server>>| other.is_some_and(|other| Arc::ptr_eq(other, server));
            (
                server.is_full(self.queue_limit),
                is(avoid),
                !is(home.as_ref()),
                server.waiting(),
                server.load(),
            )
        })?;
        if let Some(conversation) = conversation {
            self.homes.insert(conversation, Arc::clone(&best.server));
        }
        Some(best.clone())
    }

    fn explain(&self, model: &str, routes: &[Route]) -> NoRoute {
        let coming = |server: &&Arc<Server>| {
            let known = server.known.lock();
            known.health == Health::Loading || (known.health == Health::Down && known.was_up)
        };

        let trouble = |server: &Server| server.known.lock().trouble.clone();
        if let Some(server) = routes.iter().map(|route| &route.server).find(coming) {
            let message = format!(
                "{} was not ready within timeouts.ready: {}",
                server.name(),
                trouble(server)
            );
            return NoRoute::NotYet(
                Failure::new(FailureKind::Unreachable, message),
                server.timeouts().ready,
            );
        }
        NoRoute::Never(match routes.first() {
            Some(Route { server, .. }) => Failure::new(
                FailureKind::Unreachable,
                format!("cannot reach {}: {}; is it running?", server.name(), trouble(server)),
            ),
            None if self.servers().next().is_none() => Failure::new(
                FailureKind::Unreachable,
                "no model server was found; start one, or name it with --upstream",
            ),
            None => {
                let names: Vec<_> =
                    self.models().into_iter().take(20).map(|model| model.id).collect();
                let message = format!(
                    "no server has the model {model:?}; ask for one of [{}], or map the name under [models]",
                    names.join(", ")
                );
                Failure::new(FailureKind::UnknownModel, message)
            }
        })
    }
}
