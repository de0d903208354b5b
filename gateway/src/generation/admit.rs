//! Gives a request its generation: the one that its key names, one that it retries, or a new one.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

use axum::http::HeaderMap;
use parking_lot::Mutex;
use stillhere_adapters::turn::{Activity, Phase};
use stillhere_adapters::{Answer, Dialect, Failure, FailureKind, Request, meaning};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::join::{self, Decision, Earlier};
use super::reader::Client;
use super::{Charge, Generation, Key, Marks, Presence, Reader, State, hints, run};
use crate::gateway::{Gateway, Setup};
use crate::http::Owner;
use crate::observe::{Id, Record};
use crate::store::answers::{self, Claim};

/// A decoded request, and what its headers add.
pub struct Asked {
    pub setup: Arc<Setup>,
    pub owner: Owner,
    pub client: &'static str,
    pub dialect: Dialect,
    pub marks: Marks,
    pub key: Option<meaning::Digest>,
    pub trace: HeaderMap,
    pub charge: Charge,
}

pub async fn admit(
    gateway: &Arc<Gateway>,
    mut asked: Asked,
    mut request: Request,
) -> Result<Reader, Failure> {
    if request.delivery.previous_response.is_some() {
        gateway.responses.expand(asked.owner, &mut request)?;
        asked.charge.try_add(request.size(), asked.setup.config.limits.memory)?;
    }
    if asked.setup.config.tool_calls.hints {
        Box::pin(hints::add(&gateway.store, asked.owner, &mut request)).await;
    }
    let request = Arc::new(request);
    let client = Client { gateway, dialect: asked.dialect, request: &request };
    let conversation = conversation(asked.owner, &request);
    if let Some(name) = asked.key {
        return Box::pin(with_key(&client, asked, conversation, name)).await;
    }
    match rejoin(&client, &asked, conversation) {
        Some(reader) => Ok(reader),
        None => start(&client, create(&client, asked, conversation, Id::generate(), None)),
    }
}

fn conversation(owner: Owner, request: &Request) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut hasher = SEED.build_hasher();
    owner.hash(&mut hasher);
    meaning::hash_conversation(request, &mut hasher);
    hasher.finish()
}

fn rejoin(client: &Client, asked: &Asked, conversation: u64) -> Option<Reader> {
    let Marks { retry, session } = asked.marks;
    let live_too = retry || session.is_some() || meaning::may_continue(client.request);
    let mut outdated = Vec::new();
    for generation in client.gateway.generations.candidates(conversation, live_too) {
        let (mut state, now) = (generation.state(), Instant::now());
        if generation.owner != asked.owner
            || generation.key.is_some()
            || matches!(state.end(), Some(Err(_)))
        {
            continue;
        }
        let (presence, last_takeover) = (state.presence, state.last_takeover);
        let earlier = Earlier {
            presence,
            marks: generation.marks,
            started: generation.started,
            last_takeover,
        };
        let relation = meaning::relation(&generation.request, &state.answer, client.request);
        match join::decide(relation, &earlier, asked.marks, now) {
            Decision::Join { kept } => return Some(join(client, &generation, &mut state, kept)),
            Decision::Cancel => outdated.push((Arc::clone(&generation), state.reader)),
            Decision::Leave => {}
        }
    }
    for (generation, reader) in outdated {
        let mut state = generation.state();
        // Its own retry may have joined it in the meantime.
        if state.reader == reader {
            state.cancel(Failure::new(
                FailureKind::Cancelled,
                "the client left, and then asked for something new",
            ));
            generation.stirred.notify_one();
        }
    }
    None
}

fn join(client: &Client, generation: &Arc<Generation>, state: &mut State, kept: usize) -> Reader {
    let now = Instant::now();
    if state.presence == Presence::Attached {
        state.last_takeover = Some(now);
    }
    let running = if state.end().is_none() { now - state.phase_since } else { Default::default() };
    state.record.joined(running, state.activity.tokens);
    state.answer.sealed = state.answer.sealed.max(kept);
    generation.stirred.notify_one();
    client.attach(generation, state, kept)
}

async fn with_key(
    client: &Client<'_>,
    asked: Asked,
    conversation: u64,
    name: meaning::Digest,
) -> Result<Reader, Failure> {
    let gateway = client.gateway;
    let key = Key { name, request: meaning::digest(client.request) };
    let reused = || {
        Failure::new(
            FailureKind::KeyReused,
            "this Idempotency-Key was first used with another request",
        )
    };
    let _alone = gateway.generations.claiming.lock().await;
    if let Some(generation) = gateway.generations.by_key(&name) {
        let mut state = generation.state();
        if generation.key.is_some_and(|first| first.request != key.request) {
            return Err(reused());
        }
        if state.end().is_none() {
            return Ok(join(client, &generation, &mut state, 0));
        }
    }
    match gateway
        .store
        .durably(move |database| answers::claim(database, key))
        .await
        .map_err(|error| answers::failure(&error))?
    {
        Claim::Mine => {
            start(client, create(client, asked, conversation, Id::generate(), Some(key)))
        }
        Claim::Reused => Err(reused()),
        Claim::Answered(stored) => {
            let generation = create(
                client,
                asked,
                conversation,
                Id::parse(&stored.id).unwrap_or_else(Id::generate),
                Some(key),
            );
            gateway.observer.replayed();
            let mut state = generation.state();
            state.answer =
                Answer { blocks: stored.blocks, end: Some(Ok(stored.finish)), sealed: 0 };
            Ok(client.attach(&generation, &mut state, 0))
        }
    }
}

fn start(client: &Client, generation: Arc<Generation>) -> Result<Reader, Failure> {
    let gateway = client.gateway;
    if gateway.draining.is_cancelled() {
        return Err(Failure::new(FailureKind::ShuttingDown, "the gateway is shutting down"));
    }
    let tries = gateway.failures.recall(generation.owner, client.request)?;
    let reader = client.attach(&generation, &mut generation.state(), 0);
    gateway.generations.add(&generation);
    tokio::spawn(run::run(Arc::clone(gateway), generation, tries));
    Ok(reader)
}

fn create(
    client: &Client,
    asked: Asked,
    conversation: u64,
    id: Id,
    key: Option<Key>,
) -> Arc<Generation> {
    let Asked { setup, owner, marks, trace, charge, .. } = asked;
    let (now, request) = (Instant::now(), Arc::clone(client.request));
    let state = Mutex::new(State {
        record: Record::new(
            id.clone(),
            owner,
            asked.client,
            asked.dialect,
            &request.settings.model,
        ),
        answer: Answer::default(),
        presence: Presence::Attached,
        reader: 0,
        waker: None,
        accepted: false,
        committed: false,
        server: None,
        last_words: None,
        last_takeover: None,
        charge,
        phase: Phase::Queued,
        phase_since: now,
        silent_since: now,
        activity: Activity::default(),
        first_token: None,
        call: None,
    });
    Arc::new(Generation {
        id,
        owner,
        request,
        setup,
        conversation,
        marks,
        key,
        trace,
        started: now,
        state,
        stirred: Notify::new(),
    })
}
