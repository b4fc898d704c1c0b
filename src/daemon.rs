//! Wiring and shutdown.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use tokio::{net::TcpListener, task::JoinSet, time::timeout};

use crate::{
    api, app::App, config::Config, events, housekeeping, layout, scheduler, session::SessionManager, store::Queue,
    telegram, web,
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
    Errand,
}

impl Role {
    /// Other commands must not come to depend on an Evie that is about to end.
    pub fn socket(self) -> &'static str {
        match self {
            Self::Daemon | Self::Chat => layout::SOCKET,
            Self::Ask | Self::Errand => layout::OWN_SOCKET,
        }
    }
}

pub struct Daemon {
    pub app: Arc<App>,
    /// These end by themselves once `closing` is cancelled.
    workers: JoinSet<Result<()>>,
    /// These run until they are dropped.
    services: JoinSet<Result<()>>,
    role: Role,
}

impl Daemon {
    /// Returns once every listener is bound.
    pub async fn start(config: Arc<Config>, role: Role) -> Result<Self> {
        if role == Role::Daemon && config.has_bot() {
            web::prepare();
        }
        let app = App::open(config)?;
        let config = app.config();
        let is_daemon = role == Role::Daemon;
        let mut workers = JoinSet::new();
        let mut services = JoinSet::new();

        let sessions = SessionManager::recover(app.clone()).await?;
        let router = api::router(app.clone(), api::own_token(&config.state_dir)?);
        if let Some(http) = config.http.as_ref().filter(|_| is_daemon) {
            let listener = TcpListener::bind(http.listen)
                .await
                .with_context(|| format!("cannot listen on {} (http.listen)", http.listen))?;
            tracing::info!("listening on http://{}", listener.local_addr()?);
            services.spawn(api::serve(listener, router.clone()));
        }
        services.spawn(api::serve(api::bind_socket(&config.state_dir, role.socket())?, router));
        if let Some(telegram) = config.telegram.clone().filter(|_| is_daemon) {
            services.spawn(telegram::run(app.clone(), telegram));
        }
        if is_daemon {
            workers.spawn(events::sources::run(app.clone()));
        }
        if role != Role::Errand {
            workers.spawn(sessions.run(!is_daemon));
        }
        if is_daemon || (role == Role::Chat && !config.has_bot()) {
            workers.spawn(scheduler::run(app.clone()));
            workers.spawn(events::run(app.clone()));
            services.spawn(housekeeping::run(app.clone()));
        }
        Ok(Self { app, workers, services, role })
    }

    /// Runs until `until` is done. If a part ends before that, so does Evie, with an error.
    pub async fn run<T>(mut self, until: impl Future<Output = Result<T>>) -> Result<T> {
        let result = tokio::select! {
            result = until => result,
            Some(ended) = self.workers.join_next() => Err(died(ended)),
            Some(ended) = self.services.join_next() => Err(died(ended)),
        };
        self.shut_down().await;
        result
    }

    async fn shut_down(mut self) {
        let app = &self.app;
        app.closing.cancel();
        for grace in [TURN_GRACE, HALT_GRACE] {
            let _ = timeout(grace, async { while self.workers.join_next().await.is_some() {} }).await;
            app.halt.cancel();
        }
        if self.role == Role::Daemon && app.config().has_bot() {
            let _ =
                timeout(SEND_GRACE, app.store.until(Queue::Outbox, |db| Ok((db.unsent_count()? == 0).then_some(()))))
                    .await;
        }
        self.services.shutdown().await;
        let _ = std::fs::remove_file(app.config().state_dir.join(self.role.socket()));
    }
}

fn died(ended: Result<Result<()>, tokio::task::JoinError>) -> anyhow::Error {
    let cause = ended.map_err(Into::into).flatten().err().unwrap_or(anyhow!("it ended by itself"));
    cause.context("a part that Evie cannot do without has stopped")
}
