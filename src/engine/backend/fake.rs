//! A back end for unit tests, which play the agent themselves.

use std::path::Path;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::sync::mpsc;

use super::{
    Abilities, Backend, Model, Session, SessionFile,
    event::{AgentEvent, ModelAnswer, Reply, Request, Response},
    launch::{Launch, Prompt},
};
use crate::engine::{people::viewer::Viewer, queue::turn::Usage};

pub const LIKE_PI: Abilities = Abilities {
    steer: true,
    compact: true,
    choose_model: true,
    has_config_models: true,
    limits_tools: true,
    defers_tools: true,
    copies_sessions: true,
    reports_each_call: true,
    works_unseen: false,
};

pub struct Fake {
    abilities: Abilities,
    started: mpsc::UnboundedSender<FakeAgent>,
}

/// The test's end of a session. Dropping it is a crash of the agent.
pub struct FakeAgent {
    pub launch: Launch,
    pub system_prompt: String,
    prompts: mpsc::UnboundedReceiver<Prompt>,
    events: mpsc::UnboundedSender<AgentEvent>,
}

struct FakeSession {
    model: Model,
    prompts: mpsc::UnboundedSender<Prompt>,
    events: mpsc::UnboundedReceiver<AgentEvent>,
}

impl Fake {
    /// Also returns each agent that is started.
    pub fn new(abilities: Abilities) -> (Self, mpsc::UnboundedReceiver<FakeAgent>) {
        let (started, agents) = mpsc::unbounded_channel();
        (Self { abilities, started }, agents)
    }
}

impl FakeAgent {
    pub fn emit(&self, event: AgentEvent) {
        assert!(self.events.send(event).is_ok(), "the session is over");
    }

    /// Waits for a prompt or a steering message, and puts it before the model.
    pub async fn take_prompt(&mut self) -> Prompt {
        let prompt = self.prompts.recv().await.expect("the session is over");
        self.emit(AgentEvent::UserMessage);
        prompt
    }

    /// Emits an event that needs a reply, and waits for that. `None` is a refusal.
    pub async fn ask<T: Send + Sync + 'static>(&self, event: impl FnOnce(Reply<T>) -> AgentEvent) -> Option<T> {
        let (reply, replied) = Reply::channel();
        self.emit(event(reply));
        replied.await.ok().flatten()
    }

    pub async fn request(&self, request: Request) -> Result<Response> {
        self.ask(|reply| AgentEvent::Request { request, reply }).await.context("refused")?
    }

    /// One model call, which costs 10 tokens.
    pub fn say(&self, text: &str, is_final: bool) {
        let usage = Usage { tokens: 10, cost: 0.0 };
        self.emit(AgentEvent::AnswerBegan);
        self.emit(AgentEvent::AnswerEnded(ModelAnswer {
            text: text.into(),
            is_final,
            is_cut_short: false,
            error: None,
            usage,
        }));
    }

    /// Ends the turn.
    pub fn answer(&self, text: &str) {
        self.say(text, true);
        self.emit(AgentEvent::TurnEnded);
    }

    /// Waits until Evie has ended the session.
    pub async fn ended(&self) {
        self.events.closed().await;
    }
}

#[async_trait]
impl Backend for Fake {
    fn name(&self) -> &'static str {
        "the fake"
    }

    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn no_model_advice(&self) -> &'static str {
        "The fake has no model."
    }

    fn prepare_session_file(&self, _: &Path, _: &Path) -> Result<SessionFile> {
        Ok(SessionFile::Intact)
    }

    async fn start(&self, _: Viewer, launch: Launch, system_prompt: String) -> Result<Box<dyn Session>> {
        let (prompt_sender, prompts) = mpsc::unbounded_channel();
        let (events, event_receiver) = mpsc::unbounded_channel();
        self.started.send(FakeAgent { launch, system_prompt, prompts, events }).ok().context("the test is over")?;
        let model = Model { name: "fake/first".into(), context_window: 100_000, takes_images: false };
        Ok(Box::new(FakeSession { model, prompts: prompt_sender, events: event_receiver }))
    }
}

#[async_trait]
impl Session for FakeSession {
    fn model(&self) -> Option<&Model> {
        Some(&self.model)
    }

    fn prompt(&mut self, prompt: Prompt) {
        let _ = self.prompts.send(prompt);
    }

    async fn next(&mut self) -> Result<AgentEvent> {
        self.events.recv().await.context("the fake has crashed")
    }

    async fn abort(&mut self) -> Result<Vec<AgentEvent>> {
        Ok(Vec::new())
    }

    async fn stop(self: Box<Self>) {}

    async fn steer(&mut self, prompt: Prompt) -> Result<()> {
        self.prompt(prompt);
        Ok(())
    }

    async fn switch_model(&mut self, names: &[String]) -> Result<bool> {
        self.model.name = names.first().context("no name")?.clone();
        Ok(true)
    }
}
