//! Asks a server what it is and which models it has. Only requests set this off, never a timer.

use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::SERVER;
use serde_json::{Value, json};
use stillhere_adapters::server::Kind;
use stillhere_adapters::server::catalog::{self, Model};
use tokio::time::{Instant, timeout};

use super::transport::read_up_to;
use super::{Health, SendError, Server};

const ANSWER_LIMIT: usize = 8 << 20;
const MODEL_LIMIT: usize = 2048;

struct Fetched {
    status: StatusCode,
    software: String,
    json: Value,
}

impl Server {
    pub(super) fn is_stale(&self, age: Duration) -> bool {
        self.known.lock().surveyed.is_none_or(|at| at.elapsed() >= age)
    }

    /// Surveys it, unless that was done within `age`.
    pub async fn refresh(&self, age: Duration) {
        let _alone = self.surveying.lock().await;
        if self.is_stale(age) {
            self.survey().await;
            self.known.lock().surveyed = Some(Instant::now());
        }
    }

    async fn survey(&self) {
        let listing = match self.fetch("/v1/models", None).await {
            Some(Ok(listing)) => listing,
            Some(Err(SendError::Connect(why))) => return self.mark_down(&why),
            // A server with one thread answers nothing else while it generates.
            None | Some(Err(SendError::Lost(_))) => return,
        };
        if listing.status == StatusCode::SERVICE_UNAVAILABLE {
            let mut known = self.known.lock();
            (known.health, known.trouble) = (Health::Loading, "it is loading".into());
            return;
        }
        let trouble = if listing.status.is_success() {
            String::new()
        } else {
            format!("/v1/models answers {}", listing.status)
        };
        // What a server has said of itself stands until it says something else.
        let earlier = self.known.lock().clone();
        if earlier.was_up && !listing.status.is_success() {
            let mut known = self.known.lock();
            (known.health, known.trouble) = (Health::Up, trouble);
            return;
        }
        let kind = match self
            .settings
            .kind
            .or_else(|| Kind::recognise(&listing.json, &listing.software))
        {
            Some(kind) => kind,
            None if (earlier.kind, earlier.health) == (Some(Kind::Ollama), Health::Up) => {
                Kind::Ollama
            }
            None if self.is_ollama(&listing.json).await => Kind::Ollama,
            None if self.guessed => return self.mark_down("no known kind of server listens there"),
            None => Kind::Plain,
        };
        let details = match kind.traits().details {
            Some(path) => self.ask(path, None).await,
            None => Value::Null,
        };
        let mut models = Vec::new();
        for model in catalog::models(kind, &listing.json, &details).into_iter().take(MODEL_LIMIT) {
            let old =
                earlier.models.iter().find(|old| old.id == model.id && earlier.kind == Some(kind));
            models.push(match old {
                // On Ollama another context size would reload the model, so the first one stays.
                Some(old)
                    if old.details.is_some()
                        || (details.is_null() && kind.traits().details.is_some()) =>
                {
                    Arc::clone(old)
                }
                _ => self.complete(kind, model).await,
            });
        }

        let mut known = self.known.lock();
        if known.health != Health::Up {
            tracing::info!(
                server = self.name(),
                kind = kind.traits().name,
                models = models.len(),
                "server is up"
            );
        }
        known.trouble = trouble;
        (known.health, known.was_up, known.kind, known.models) =
            (Health::Up, true, Some(kind), models);
        known.slots = details["total_slots"].as_u64().map(|slots| slots as usize);
    }

    /// Another stillhere answers Ollama's paths too, but is better spoken to in Chat.
    async fn is_ollama(&self, listing: &Value) -> bool {
        listing["data"][0]["owned_by"] != "stillhere"
            && self.ask("/api/ps", None).await["models"].is_array()
    }

    async fn complete(&self, kind: Kind, mut model: Model) -> Arc<Model> {
        if kind == Kind::Ollama {
            let show =
                self.ask("/api/show", Some(json!({ "model": model.id }).to_string().into())).await;
            model.read_ollama_show(&show);
        }
        model.context = self.settings.context.map(u64::from).or(model.context);
        Arc::new(model)
    }

    /// The JSON of a quick and successful answer, or else `null`.
    pub async fn ask(&self, path: &str, body: Option<Vec<u8>>) -> Value {
        let fetched = self.fetch(path, body).await.and_then(Result::ok);
        fetched
            .filter(|fetched| fetched.status.is_success())
            .map_or(Value::Null, |fetched| fetched.json)
    }

    async fn fetch(&self, path: &str, body: Option<Vec<u8>>) -> Option<Result<Fetched, SendError>> {
        let exchange = async {
            let response = self.send(self.request(path, body)).await?;
            let software = response
                .headers()
                .get(SERVER)
                .and_then(|name| name.to_str().ok())
                .unwrap_or_default()
                .into();
            let status = response.status();
            let json = serde_json::from_slice(&read_up_to(response, ANSWER_LIMIT).await)
                .unwrap_or_default();
            Ok(Fetched { status, software, json })
        };
        // Longer than the wait for a connection, so that a host that is off is seen to be down.
        timeout(self.timeouts().connect + Duration::from_secs(1), exchange).await.ok()
    }
}
