//! A turn in which the test is the agent, and calls tools through the dispatcher.

use anyhow::Result;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::{
        backend::{
            event::{FileAccess, Request, Response},
            fake::LIKE_PI,
        },
        ids::TurnId,
        journal::{Changes, receipt::Receipt, undo::UndoRequest},
        live::Turns,
        people::person::Person,
        queue::Ending,
        tools::{dispatcher::Dispatcher, tool::ToolContext},
    },
    sys::sandbox::probe::{Landlock, Support},
    testing::Fixture,
};

/// A turn of the owner's.
pub struct Turn<'a> {
    home: &'a Fixture,
    pub id: TurnId,
    pub dispatcher: Dispatcher,
}

pub fn all_of(turn: TurnId) -> UndoRequest {
    UndoRequest::of(turn, &Person::Owner)
}

pub fn changes(home: &Fixture) -> Changes {
    Changes::new(home.notes.clone())
}

impl<'a> Turn<'a> {
    pub fn begin(home: &'a Fixture) -> Self {
        let id = home.write("work");
        let viewer = home.registry.owner();
        let context = ToolContext {
            agent: viewer.default_agent.clone(),
            viewer,
            store: home.store.clone(),
            notes: home.notes.clone(),
            turns: Turns::default(),
            health: Default::default(),
            sandbox: Support { landlock: Landlock::Works, seccomp: true },
            task: home.db(|db| db.task(id)).unwrap(),
            stop: CancellationToken::new(),
            closing: CancellationToken::new(),
            denied: Default::default(),
            abilities: LIKE_PI,
            state: Default::default(),
        };
        Self { home, id, dispatcher: Dispatcher::new(context) }
    }

    pub async fn call(&mut self, tool: &str, input: Value) -> Result<String> {
        match self.dispatcher.handle(Request::Run { tool: tool.into(), input }).await? {
            Response::Text(text) => Ok(text),
            other => panic!("{other:?}"),
        }
    }

    pub async fn write(&mut self, note: &str, content: &str) -> Result<()> {
        let path = self.home.path(note);
        let access = FileAccess::Write { change: content.into() };
        self.dispatcher.handle(Request::OpenFile { tool: "write".into(), path: path.clone(), access }).await?;
        self.dispatcher.handle(Request::WriteFile { path, content: content.into() }).await.map(drop)
    }

    /// Ends the turn, and returns its receipt.
    pub async fn end(self) -> Option<Receipt> {
        self.home.db(|db| db.end_turn(self.id, &Ending::Done(String::new())));
        changes(self.home).close_turn(self.id).await.unwrap()
    }
}
