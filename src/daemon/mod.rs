//! Wiring and shutdown.

mod first_link;
mod housekeeping;
mod missing_notes;
mod nightly;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use axum::serve::ListenerExt;
use tokio::{net::TcpListener, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    backends::{acp::Acp, pi::Pi},
    engine::{
        backend::Backends,
        commands::Engine,
        config::Config,
        feature::Runs,
        files::{handle::Workspaces, presence},
        journal::Journal,
        layout,
        live::{Health, Turns},
        people::{registry::Registry, viewer::Viewer},
        policy::{home, paths::probe_sandbox},
        store::{Queue, Store},
        turn::SessionManager,
    },
    frontends::{
        api::{self, serve},
        telegram, web,
    },
    sys::{http, process::orphans, safe_fs, sandbox::probe::Support},
};

/// How long running turns get. With the rest, a shutdown takes under 20 seconds.
const TURN_GRACE: Duration = Duration::from_secs(10);
const HALT_GRACE: Duration = Duration::from_secs(5);
const SEND_GRACE: Duration = Duration::from_secs(3);

/// How much of Evie runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Daemon,
    /// Inside `evie chat`. Without a bot there is no other Evie, so schedules run here too.
    Chat,
    /// Inside `evie ask`.
    Ask,
    /// Inside a command that only changes the state.
    OneOff,
}

impl Role {
    /// Other commands must not come to depend on an Evie that is about to end.
    pub fn socket(self) -> &'static str {
        match self {
            Self::Daemon | Self::Chat => layout::SOCKET,
            Self::Ask | Self::OneOff => layout::OWN_SOCKET,
        }
    }
}

pub struct Daemon {
    pub registry: Registry,
    pub store: Store,
    pub sandbox: Support,
    /// Take nothing new.
    closing: CancellationToken,
    /// The time for running turns is up.
    halt: CancellationToken,
    /// These end by themselves once `closing` is cancelled.
    workers: JoinSet<Result<()>>,
    /// These run until they are dropped.
    services: JoinSet<Result<()>>,
    role: Role,
}

impl Daemon {
    /// Returns once every listener is bound.
    pub async fn start(viewer: Viewer, role: Role) -> Result<Self> {
        if role == Role::Daemon && viewer.config.has_bot() {
            http::prepare(&viewer.config.proxy);
        }
        orphans::adopt()?;
        let store = open_state(&viewer)?;
        let sandbox = probe_sandbox(&viewer);
        let started = store.now();
        let registry = Registry::new(viewer.config.clone());
        registry.refresh(&store).await?;
        let workspaces = Workspaces::new(registry.clone(), store.clone());
        let journal = Journal::new(workspaces.clone());
        let turns = Turns::default();
        let health = Health::default();
        let closing = CancellationToken::new();
        let halt = CancellationToken::new();
        let is_daemon = role == Role::Daemon;
        let listener = if is_daemon { listen(&viewer.config).await? } else { None };
        let engine = Engine {
            pairing_code: telegram::access::new_pairing_code()?,
            started,
            closing: closing.clone(),
            bound: listener.as_ref().map(TcpListener::local_addr).transpose()?,
            registry: registry.clone(),
            store: store.clone(),
            workspaces: workspaces.clone(),
            journal: journal.clone(),
            turns: turns.clone(),
            health: health.clone(),
        };
        let sessions = SessionManager {
            registry: registry.clone(),
            store: store.clone(),
            workspaces: workspaces.clone(),
            journal,
            turns: turns.clone(),
            health: health.clone(),
            backends: Backends { usual: Arc::new(Pi), acp: Arc::new(Acp) },
            sandbox,
            closing: closing.clone(),
            halt: halt.clone(),
        };
        sessions.recover().await?;

        let mut workers = JoinSet::new();
        let mut services = JoinSet::new();
        let router = api::router(engine.clone(), api::own_token(&viewer.config.state_dir)?);
        if let Some(listener) = listener {
            tracing::info!("listening on http://{}", listener.local_addr()?);
            // A keystroke's echo must not wait for more to send.
            let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
            services.spawn(serve::serve(listener, router.clone().merge(web::router(engine.clone(), sandbox))));
            if let Err(error) = first_link::announce(&engine).await {
                tracing::error!("cannot make the first link into the web app; `evie web` makes another: {error:#}");
            }
        }
        services.spawn(serve::serve(serve::bind_socket(&viewer.config.state_dir, role.socket())?, router));
        if is_daemon {
            services.spawn(telegram::run(engine.clone()));
        }
        if role != Role::OneOff {
            workers.spawn(sessions.run(!is_daemon));
        }
        let is_in_background = is_daemon || (role == Role::Chat && !viewer.config.has_bot());
        if is_in_background {
            services.spawn(housekeeping::run(workspaces.owners()));
            services.spawn(nightly::keep_copies(registry.clone(), store.clone()));
            services.spawn(missing_notes::watch(registry.clone(), store.clone(), workspaces.owners()));
        }
        for worker in viewer.config.features.workers() {
            let is_wanted = match worker.runs {
                Runs::Always => true,
                Runs::InBackground => is_in_background,
                Runs::InDaemon => is_daemon,
            };
            if is_wanted {
                let tasks = if worker.finishes { &mut workers } else { &mut services };
                tasks.spawn((worker.run)(engine.clone()));
            }
        }
        Ok(Self { registry, store, sandbox, closing, halt, workers, services, role })
    }

    /// Runs until `until` is done. If a part ends before that, so does Evie, with an error.
    pub async fn run<T>(mut self, until: impl Future<Output = Result<T>>) -> Result<T> {
        let result = tokio::select! {
            biased;
            Some(damage) = self.store.damage() => Err(damage.into()),
            result = until => result,
            Some(ended) = self.workers.join_next() => Err(died(ended)),
            Some(ended) = self.services.join_next() => Err(died(ended)),
        };
        self.shut_down(result.is_ok()).await;
        result
    }

    async fn shut_down(mut self, is_orderly: bool) {
        let viewer = self.registry.owner();
        self.closing.cancel();
        for grace in [TURN_GRACE, HALT_GRACE] {
            let _ = timeout(grace, async { while self.workers.join_next().await.is_some() {} }).await;
            self.halt.cancel();
        }
        if self.role == Role::Daemon && viewer.config.has_bot() {
            let _ = timeout(
                SEND_GRACE,
                self.store.until(Queue::MESSAGES, |db| Ok((db.unsent_count()? == 0).then_some(()))),
            )
            .await;
        }
        self.services.shutdown().await;
        if is_orderly {
            let _ = self.store.run(|db| db.forget_tries()).await;
        }
        let _ = std::fs::remove_file(viewer.config.state_dir.join(self.role.socket()));
    }
}

async fn listen(config: &Config) -> Result<Option<TcpListener>> {
    let Some(http) = &config.http else { return Ok(None) };
    match TcpListener::bind(http.listen).await {
        // Nobody has asked for that port, so all else goes on without it.
        Err(error) if http.is_implied => {
            tracing::error!(
                "the web app is off, since I cannot listen on {} ({error}). Name a free port, such as \
                 EVIE_WEB_LISTEN=0.0.0.0:8000 in .env, and start me again",
                http.listen
            );
            Ok(None)
        }
        bound => bound.map(Some).with_context(|| format!("cannot listen on {} (http.listen)", http.listen)),
    }
}

/// Takes the state directory's lock.
fn open_state(viewer: &Viewer) -> Result<Store> {
    let state = &viewer.config.state_dir;
    safe_fs::private_dir(state).with_context(|| format!("cannot use {} as state_dir", state.display()))?;
    // Evie may have been killed while a command filled the disk.
    home::make_room(state, home::all(state));
    let store = nightly::open_or_recover(&viewer.config)?;
    for dir in [layout::PI, layout::SESSIONS, layout::OUTBOX, layout::HOMES, layout::CACHE] {
        safe_fs::private_dir(&state.join(dir))?;
    }
    presence::create_workspaces(viewer, &store)?;
    Ok(store)
}

fn died(ended: Result<Result<()>, tokio::task::JoinError>) -> anyhow::Error {
    let cause = ended.map_err(Into::into).flatten().err().unwrap_or(anyhow!("it ended by itself"));
    cause.context("a part that Evie cannot do without has stopped")
}
