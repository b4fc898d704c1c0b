//! What a person's input does, on any front end: a message, a `/command`, or the press of a button.

pub mod buttons;
pub mod changes;
pub mod reports;
pub mod table;
#[cfg(test)]
mod tests;
pub mod turns;

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::{
        failure,
        files::handle::{NotesHandle, Workspaces},
        ids::TurnId,
        journal::{
            Changes, Journal,
            act::{Act, Via},
        },
        live::{Health, Turns},
        log::{
            Cause,
            conversation::Conversation,
            message::{Answer, Message},
        },
        people::{person::Person, registry::Registry, viewer::Viewer},
        queue::{
            command::SessionCommand,
            task::{NewTask, Origin},
        },
        store::{Db, Store},
        trust::Trust,
    },
    sys::{random, timing::Time},
};

/// A burst of messages gets one reminder of an open question.
const REMINDER_PAUSE: Duration = Duration::from_secs(30);
const WAITS_FOR_TURN: &str = "That waits for the running turn. /stop ends it now, and drops your waiting messages.";
const USE_THE_BUTTONS: &str = "My question above is still open, and only its buttons answer it. I have kept your \
    message, and will answer it as soon as I can.";

/// The running parts, for front ends and workers. It reaches everybody's notes and changes.
#[derive(Clone)]
pub struct Engine {
    pub registry: Registry,
    pub store: Store,
    pub workspaces: Workspaces,
    pub journal: Journal,
    pub turns: Turns,
    pub health: Health,
    /// Where `[http]` listens, if it does.
    pub bound: Option<SocketAddr>,
    /// Whoever sends it to a bot without an owner becomes that. It is new at each start.
    pub pairing_code: String,
    pub started: Time,
    /// Evie is shutting down, so nothing new should begin.
    pub closing: CancellationToken,
}

/// What one person reaches in one conversation.
#[derive(Clone)]
pub struct Sender {
    pub viewer: Viewer,
    pub notes: NotesHandle,
    pub changes: Changes,
    pub store: Store,
    pub turns: Turns,
    pub health: Health,
    /// Where `[http]` listens, if it does.
    pub bound: Option<SocketAddr>,
    /// It reaches everybody's, so it is not handed on.
    engine: Engine,
}

impl Sender {
    /// As they see that turn's changes.
    pub async fn for_turn(&self, turn: TurnId) -> Result<Self> {
        let viewer = self.viewer.clone();
        Ok(self.engine.for_viewer(self.store.run(move |db| viewer.for_turn(db, turn)).await?))
    }

    /// For an error that trying again would not mend.
    pub fn report(&self, input: &Input, what: &str, error: &anyhow::Error) -> Commit {
        input.report(self.viewer.expose_errors, what, error)
    }
}

/// The last part of handling an input. The front end runs it in the transaction that marks the input as handled.
/// It returns the turn that the input became, if it became one.
pub type Commit = Box<dyn FnOnce(&Db) -> Result<Option<TurnId>> + Send>;

/// Who said something, where and when.
#[derive(Clone)]
pub struct Input {
    pub person: Person,
    pub conversation: Conversation,
    pub arrived: Time,
    /// The front end's own name for it, if it may hand it in again.
    pub key: Option<String>,
}

impl Input {
    /// For what this input changes without the agent.
    pub fn act(&self, cause: &str) -> Act {
        Act::by(&self.person, &self.conversation, Via::Chat, cause)
    }

    pub fn is_member_in_group(&self) -> bool {
        self.person.is_member_in_group(&self.conversation)
    }

    /// In a group, a member may only act on what is their own.
    fn may_act_for(&self, person: &Person) -> bool {
        !self.is_member_in_group() || self.person == *person
    }

    pub fn reply_with(&self, make: impl FnOnce(&Db, &Input) -> Result<Message> + Send + 'static) -> Commit {
        let input = self.clone();
        Box::new(move |db| db.send(&input.conversation, make(db, &input)?).map(|_| None))
    }

    pub fn reply(&self, message: Message) -> Commit {
        self.reply_with(|_, _| Ok(message))
    }

    pub fn say(&self, text: impl Into<String>) -> Commit {
        self.reply(Message::plain(text))
    }

    fn queue(&self, command: SessionCommand) -> Commit {
        let conversation = self.conversation.clone();
        Box::new(move |db| {
            if db.has_running_task(&conversation)? {
                db.send(&conversation, Message::plain(WAITS_FOR_TURN))?;
            }
            db.enqueue_command(&conversation, &command).map(Some)
        })
    }

    pub fn report(&self, expose_errors: bool, what: &str, error: &anyhow::Error) -> Commit {
        let reference = format!("error {}", random::hex(3).unwrap_or_default());
        tracing::error!("{reference} in {}: {what}: {error:#}", self.conversation);
        self.say(format!("{what}. {}", failure::explain(expose_errors, error, &reference)))
    }

    pub fn task(&self, text: impl Into<String>) -> NewTask {
        NewTask::message(&self.conversation, &self.person, text)
    }
}

impl Engine {
    /// Text that an allowed user or a member typed.
    pub async fn typed(&self, input: &Input, text: &str) -> Commit {
        let Some(Typed { name, arguments }) = parse(text) else { return message(input.task(text)) };
        let commit = async { table::run(&self.for_sender(input).await?, input, &name, arguments).await }.await;
        let is_member = matches!(input.person, Person::Member(_));
        let expose_errors = self.registry.owner().expose_errors && !is_member;
        let commit = commit.unwrap_or_else(|error| input.report(expose_errors, &format!("/{name} failed"), &error));
        let input = input.clone();
        let text = text.to_owned();
        Box::new(move |db| {
            db.log_incoming(&input.conversation, &input.person, &text)?;
            commit(db)
        })
    }

    pub async fn for_sender(&self, input: &Input) -> Result<Sender> {
        let Input { person, conversation, .. } = input.clone();
        let viewer = self.registry.refresh(&self.store).await?;
        Ok(self.for_viewer(self.store.run(move |db| Viewer::of(db, &viewer, &person, &conversation)).await?))
    }

    pub fn for_viewer(&self, viewer: Viewer) -> Sender {
        let Self { store, turns, health, bound, .. } = self.clone();
        let (notes, changes) = (self.workspaces.of(&viewer), self.journal.of(&viewer));
        Sender { viewer, notes, changes, store, turns, health, bound, engine: self.clone() }
    }
}

/// A command as it was typed.
pub struct Typed<'a> {
    /// In lower case, without the slash.
    pub name: String,
    pub arguments: &'a str,
}

/// `None` unless `text` is a command. `/etc/hosts is broken` is not.
pub fn parse(text: &str) -> Option<Typed<'_>> {
    let rest = text.trim().strip_prefix('/')?;
    let (name, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-:".contains(c));
    is_name.then(|| Typed { name: name.to_lowercase(), arguments: arguments.trim() })
}

/// A message for the agent, unless an extension is waiting for a line of text.
pub fn message(task: NewTask) -> Commit {
    Box::new(move |db| {
        let to = &task.conversation;
        db.log_incoming(to, &task.person, &task.prompt)?;
        let mut questions = db.open_questions()?;
        questions.retain(|question| question.conversation == *to && task.trust > Trust::Untrusted);
        let may_answer = !task.person.is_member_in_group(to);
        let has_images = matches!(&task.origin, Origin::Message { images, .. } if !images.is_empty());
        let wants_text =
            questions.iter().find(|question| matches!(question.cause, Some(Cause::Question { takes_text: true, .. })));
        if let Some(question) = wants_text
            && may_answer
            && !has_images
            && task.trust == Trust::Own
        {
            db.answer(question.id, &Answer::Text(task.prompt))?;
            return Ok(None);
        }
        if let Some(question) = questions.last()
            && db.admit(&format!("question/{}", question.id), 1, REMINDER_PAUSE)?
        {
            db.send(to, Message::plain(USE_THE_BUTTONS))?;
        }
        let id = db.enqueue(&task)?;
        db.let_messages_pass_job(to)?;
        Ok(Some(id))
    })
}
