//! `stillhere connect`: the exact settings that point a client at the gateway.

mod editors;
pub mod terminal;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use serde_json::Value;
use stillhere_adapters::server::Kind;
use stillhere_adapters::server::catalog::{self, Model};

use super::remote::Remote;
use super::text::show;
use super::{KEY_VARIABLE, serve};
use crate::config::{BaseUrl, Config};
use crate::gateway::Gateway;
use crate::store::Store;
use crate::upstream::{Network, URGENT};

/// What is assumed where a server does not tell.
const USUAL_CONTEXT: u64 = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Client {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    Opencode,
    #[value(alias = "qwen-code")]
    Qwen,
    Aider,
    Zed,
    Continue,
    Cline,
    Copilot,
    /// OpenAI's SDKs
    Openai,
    /// Anthropic's SDKs
    Anthropic,
    /// Ollama's SDKs
    Ollama,
}

#[derive(clap::Args)]
pub struct Options {
    #[arg(ignore_case = true)]
    pub client: Client,
    /// The model [default: the first that the servers list]
    #[arg(long)]
    pub model: Option<String>,
    /// The gateway [default: where the config says that it listens]
    #[arg(long, conflicts_with = "upstream")]
    pub url: Option<BaseUrl>,
    /// A model server, if no gateway runs yet
    #[arg(long, value_name = "URL")]
    pub upstream: Vec<BaseUrl>,
}

/// All that a client has to be told.
pub struct Facts {
    /// Without `/v1`.
    pub url: String,
    pub model: String,
    pub context: u64,
    /// How long the gateway waits for a silent server, which the client should not undercut.
    pub patience_ms: u64,
}

impl Options {
    pub fn config(&self, file: Option<&Path>) -> anyhow::Result<Config> {
        serve::Options { upstream: self.upstream.clone(), ..Default::default() }.config(file)
    }
}

impl Facts {
    /// Asks the gateway if it runs, and otherwise the servers that it would use.
    pub async fn gather(
        config: &Config,
        remote: &Remote,
        options: &Options,
    ) -> anyhow::Result<Self> {
        let models: Vec<Model> = if options.url.is_some() || remote.is_running().await {
            catalog::models(Kind::Plain, &remote.get("/v1/models").await?, &Value::Null)
        } else {
            let setup = Gateway::new(config.clone(), Arc::new(Network), Store::in_memory()).setup();
            setup.pool.refresh(URGENT).await;
            crate::http::catalog(&setup)
        };
        let first = || models.iter().find(|model| !model.embedding).map(|model| model.id.clone());
        let model =
            options.model.clone().or_else(first).context(
                "no model was found; start a model server, or pass --upstream or --model",
            )?;
        let (meant, _) = config.models.resolve(&model);
        let listed = models
            .iter()
            .find(|listed| listed.answers_to(meant))
            .or(models.first().filter(|_| models.len() == 1));
        let context = listed.and_then(|listed| listed.context).unwrap_or_else(|| {
            eprintln!("The context size of {model:?} is not known, so {USUAL_CONTEXT} is assumed; set `context` on its [[upstream]].");
            USUAL_CONTEXT
        });
        let reads = config.upstream.iter().map(|upstream| upstream.timeouts(config.timeouts).read);
        // JavaScript's timers overflow past 2^31 ms, and then fire at once.
        let patience_ms =
            (reads.fold(config.timeouts.read, Ord::max).as_millis() as u64).min(i32::MAX as u64);
        Ok(Self { url: remote.url.to_string(), model, context, patience_ms })
    }

    pub fn v1(&self) -> String {
        format!("{}/v1", self.url)
    }

    /// Clients reserve this much of the context for the answer.
    pub fn output(&self) -> u64 {
        (self.context / 4).min(32_000)
    }
}

pub async fn connect(file: Option<&Path>, options: &Options) -> anyhow::Result<()> {
    let config = options.config(file)?;
    let facts =
        Facts::gather(&config, &Remote::new(&config, options.url.clone())?, options).await?;
    show(&match terminal::launch(options.client, &facts) {
        Some(launch) => launch.script(),
        None => editors::settings(options.client, &facts),
    });
    if config.auth.is_on() {
        eprintln!(
            "This gateway wants one of auth.keys: put it in {KEY_VARIABLE}, or where the settings ask for a key."
        );
    }
    Ok(())
}
