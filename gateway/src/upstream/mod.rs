//! The model servers, and the choice among them.

mod server;
mod survey;
pub mod transport;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use quick_cache::sync::Cache;
use serde_json::{Map, Value};
pub use server::{Health, Server, Slot};
use stillhere_adapters::request::Omitted;
use stillhere_adapters::server::catalog::Model;
use stillhere_adapters::server::{Counting, Target, encode};
use stillhere_adapters::{Failure, FailureKind, Request};
pub use transport::{Network, SendError, Transport};
pub use watchdog::Watchdog;

use crate::config::{Config, Upstream};

/// Where llama.cpp, vLLM, Ollama, LM Studio and SGLang listen by default.
pub const USUAL_PORTS: [u16; 5] = [8080, 8000, 11434, 1234, 30000];

/// How old a survey may be: of a server that works, and when something is amiss.
const ROUTINE: Duration = Duration::from_secs(30);
pub const URGENT: Duration = Duration::from_millis(500);
const REMEMBERED_CONVERSATIONS: usize = 65_536;

pub struct Pool {
    servers: Vec<Arc<Server>>,
    /// The server that has each conversation in its cache.
    homes: Arc<Cache<u64, Arc<Server>>>,
}

#[derive(Clone)]
pub struct Route {
    pub server: Arc<Server>,
    pub model: Arc<Model>,
}

impl Route {
    /// The prompt's tokens, where the server can count them.
    pub async fn count_tokens(
        &self,
        request: &Request,
        overrides: Option<&Map<String, Value>>,
    ) -> Option<u64> {
        let kind = self.server.kind();
        let counting = kind.traits().counting?;
        let target =
            Target { kind, model: &self.model, max_tokens: None, progress: false, overrides };
        let mut answer = self
            .server
            .ask(counting.path(), Some(encode(request, target, &mut Omitted::new())))
            .await;
        if let Some(body) = counting.follow_up(&answer) {
            answer = self.server.ask("/tokenize", Some(body)).await;
        }
        Counting::read(&answer)
    }
}

pub enum NoRoute {
    /// Its server is loading or restarting, and worth waiting for this long.
    NotYet(Failure, Duration),
    Never(Failure),
}

impl Pool {
    /// Servers whose settings are unchanged carry over from `earlier`, with their queues.
    pub fn new(config: &Config, transport: &Arc<dyn Transport>, earlier: Option<&Self>) -> Self {
        let guessed = config.upstream.is_empty();
        let ports = USUAL_PORTS.iter().filter(|&&port| guessed && port != config.listen.port());
        let likely =
            ports.filter_map(|port| format!("127.0.0.1:{port}").parse().ok()).map(Upstream::at);
        let server = |settings: Upstream| {
            let timeouts = settings.timeouts(config.timeouts);
            let same = |old: &&Arc<Server>| {
                (&old.settings, old.timeouts, old.guessed) == (&settings, timeouts, guessed)
            };
            let kept = earlier.and_then(|pool| pool.servers.iter().find(same)).cloned();
            kept.unwrap_or_else(|| {
                Arc::new(Server::new(settings, timeouts, guessed, Arc::clone(transport)))
            })
        };
        let homes = earlier.map_or_else(
            || Arc::new(Cache::new(REMEMBERED_CONVERSATIONS)),
            |pool| Arc::clone(&pool.homes),
        );
        Self { servers: config.upstream.iter().cloned().chain(likely).map(server).collect(), homes }
    }

    /// The configured servers, or those that have been found.
    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> + Clone {
        self.servers.iter().filter(|server| !server.guessed || server.known.lock().was_up)
    }

    pub async fn refresh(&self, age: Duration) {
        join_all(self.servers.iter().map(|server| server.refresh(age))).await;
    }

    /// Every model once, with the smallest context that any of its servers gives it.
    pub fn models(&self) -> Vec<Model> {
        let mut models: Vec<Model> = Vec::new();
        for model in self.servers().flat_map(|server| server.known.lock().models.clone()) {
            match models.iter_mut().find(|listed| listed.id == model.id) {
                Some(listed) => {
                    listed.context = listed.context.into_iter().chain(model.context).min()
                }
                None => models.push(Model::clone(&model)),
            }
        }
        models
    }

    /// Picks the server for `model`. `avoid` has just failed, and is taken only if it is the only one.
    pub async fn route(
        &self,
        model: &str,
        conversation: u64,
        avoid: Option<&Arc<Server>>,
    ) -> Result<Route, NoRoute> {
        let never_asked = self.servers.iter().any(|server| server.known.lock().surveyed.is_none());
        if !never_asked && let Ok(route) = self.choose(model, conversation, avoid) {
            self.refresh_behind(ROUTINE);
            return Ok(route);
        }
        // Boxed, so that every generation's task is not as large as a survey.
        Box::pin(self.refresh(URGENT)).await;
        self.choose(model, conversation, avoid)
    }

    /// Starts the surveys that are due, and waits for none.
    pub fn refresh_behind(&self, routine: Duration) {
        for server in &self.servers {
            let missed = !server.guessed && server.known.lock().health != Health::Up;
            let age = if missed { URGENT } else { routine };
            if server.is_stale(age) && server.surveying.try_lock().is_ok() {
                let server = Arc::clone(server);
                tokio::spawn(async move { server.refresh(age).await });
            }
        }
    }

    fn choose(
        &self,
        model: &str,
        conversation: u64,
        avoid: Option<&Arc<Server>>,
    ) -> Result<Route, NoRoute> {
        let routes = self.routes(model);
        let home = if routes.len() > 1 { self.homes.get(&conversation) } else { None };
        let is = |server: Option<&Arc<Server>>, route: &Route| {
            server.is_some_and(|server| Arc::ptr_eq(server, &route.server))
        };
        let usable = routes.iter().filter(|route| {
            matches!(route.server.known.lock().health, Health::Up | Health::Unknown)
        });
        let rank = |route: &&Route| {
            (
                is(avoid, route),
                !is(home.as_ref(), route),
                route.server.waiting(),
                route.server.load(),
            )
        };
        let Some(best) = usable.min_by_key(rank) else { return Err(self.explain(model, &routes)) };
        if routes.len() > 1 {
            self.homes.insert(conversation, Arc::clone(&best.server));
        }
        Ok(best.clone())
    }

    /// The servers that list `name`. If none does, a server with one model answers to any name.
    pub fn routes(&self, name: &str) -> Vec<Route> {
        let having = |name: &str| -> Vec<Route> {
            let route = |server: &Arc<Server>| {
                let model = server
                    .known
                    .lock()
                    .models
                    .iter()
                    .find(|model| model.answers_to(name))
                    .cloned()?;
                Some(Route { server: Arc::clone(server), model })
            };
            self.servers().filter_map(route).collect()
        };
        let listed = having(name);
        if !listed.is_empty() {
            return listed;
        }
        let only_model = |server: &Arc<Server>| {
            let known = server.known.lock();
            let mut chatting = known.models.iter().filter(|model| !model.embedding);
            chatting.next().filter(|_| chatting.next().is_none()).cloned()
        };
        if let Some(model) = self.servers().find_map(only_model) {
            return having(&model.id);
        }
        let may_have = self
            .servers()
            .filter(|server| server.kind().traits().unlisted_models || !server.known.lock().was_up);
        let unlisted = |server: &Arc<Server>| Model {
            context: server.settings.context.map(u64::from),
            ..Model::named(name)
        };
        may_have
            .map(|server| Route { server: Arc::clone(server), model: Arc::new(unlisted(server)) })
            .collect()
    }

    fn explain(&self, model: &str, routes: &[Route]) -> NoRoute {
        let coming = |server: &&Arc<Server>| {
            let known = server.known.lock();
            known.health == Health::Loading || (known.health == Health::Down && known.was_up)
        };
        let guesses = self
            .servers
            .iter()
            .filter(|server| routes.is_empty() && server.known.lock().health == Health::Loading);
        let trouble = |server: &Server| server.known.lock().trouble.clone();
        if let Some(server) = routes.iter().map(|route| &route.server).chain(guesses).find(coming) {
            let message = format!(
                "{} was not ready within timeouts.ready: {}",
                server.name(),
                trouble(server)
            );
            return NoRoute::NotYet(
                Failure::new(FailureKind::Unreachable, message),
                server.timeouts.ready,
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
