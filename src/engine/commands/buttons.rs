//! Presses. What a button does is stored with its message, so it needs no model and outlives a restart.

use anyhow::Result;
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Commit, Engine, Input, Sender, table::Users, turns::ask_again};
use crate::{
    engine::{
        files::system_prompt,
        ids::{MessageId, TurnId},
        journal::{receipt::Approval, undo::UndoRequest},
        log::{
            Body, Cause, LogEntry,
            message::{Action, Message},
        },
        people::person::Person,
        queue::task::NewTask,
        store::Db,
    },
    sys::{serde_names, text},
};

const GO_ON: &str = "Continue from where you stopped with this request, and do not repeat what is done: ";

/// What a feature's buttons do: an enum with a variant for each. It is stored with the message, so a variant's name
/// must stay, and no other feature may have it.
pub trait ButtonAction: Serialize + DeserializeOwned + Send + 'static {
    /// In a group, members see the buttons under other people's messages too.
    fn users(&self) -> Users;

    fn press(self, press: Press) -> impl Future<Output = Commit> + Send;
}

/// One press of a button that is still live.
#[derive(Clone, Copy)]
pub struct Press<'a> {
    pub sender: &'a Sender,
    pub input: &'a Input,
    /// The message that has the button, and its place in the log.
    pub message: &'a Message,
    pub entry: &'a LogEntry,
}

impl<T: ButtonAction> From<T> for Action {
    fn from(action: T) -> Self {
        Self::OfFeature(json!(action))
    }
}

/// A [`ButtonAction`] type as a value, so that it fits into a `Feature`.
#[derive(Clone, Copy)]
pub struct ButtonType {
    pub names: fn() -> &'static [&'static str],
    press: for<'a> fn(&Value, Press<'a>) -> Option<BoxFuture<'a, Commit>>,
}

impl ButtonType {
    pub const fn of<T: ButtonAction>() -> Self {
        Self {
            names: serde_names::of::<T>,
            press: |stored, press| {
                let action = T::deserialize(stored).ok()?;
                action.users().include(press.input).then(|| action.press(press).boxed())
            },
        }
    }
}

impl Engine {
    /// `None` if the button is no longer live, is not this person's, or is in another chat than the press.
    pub async fn press(&self, input: &Input, id: MessageId, button: usize) -> Result<Option<Commit>> {
        let Some(entry) = self.store.run(move |db| db.log_entry(id)).await? else { return Ok(None) };
        if !entry.buttons_live || entry.conversation.chat != input.conversation.chat {
            return Ok(None);
        }
        let Body::New(message) = &entry.body else { return Ok(None) };
        let Some(button) = message.all_buttons().nth(button) else { return Ok(None) };
        // The effect belongs to the message's topic.
        let input = Input { conversation: entry.conversation.clone(), ..input.clone() };
        let (presser, action, cause) = (input.clone(), button.action.clone(), entry.cause.clone());
        if !self.store.run(move |db| may_press(db, &presser, &action, cause)).await? {
            return Ok(None);
        }
        let sender = self.for_sender(&input).await?;
        Ok(sender.act(Press { sender: &sender, input: &input, message, entry: &entry }, button.action.clone()).await)
    }
}

impl Sender {
    async fn act(&self, press: Press<'_>, action: Action) -> Option<Commit> {
        let (input, id) = (press.input, press.entry.id);
        Some(match action {
            Action::Answer(answer) => Box::new(move |db| db.answer(id, &answer).map(|_| None)),
            Action::Choose(command) => input.queue(command),
            Action::Retry(tasks) => once(id, "Retrying.", ask_again(input, tasks)),
            Action::Continue(task) => go_on(input, id, task),
            Action::Diff(turn) => {
                self.show_diff(input, turn).await.unwrap_or_else(|error| self.report(input, "/diff failed", &error))
            }
            Action::Undo { turn, confirmed, only } => {
                match self.undo(UndoRequest { confirmed, only, ..input.undo_of(turn) }).await {
                    Ok(report) => input.reply(report.message),
                    Err(error) => self.report(input, "Undo failed", &error),
                }
            }
            Action::PickFile { turn, page } => self
                .offer_files(input, turn, page)
                .await
                .unwrap_or_else(|error| self.report(input, "Undo failed", &error)),
            Action::ApproveMemory { agent, digest } => self.approve_memory(input, agent, digest).await,
            Action::ApprovePrompt { agent, lines } => Box::new(move |db| {
                system_prompt::approve(db, &agent, &lines)?;
                db.close_buttons(id, "✅ Kept, from the next /new on").map(|_| None)
            }),
            Action::OfFeature(stored) => {
                let pressed = self.viewer.config.features.buttons().find_map(|buttons| (buttons.press)(&stored, press));
                pressed?.await
            }
        })
    }

    async fn approve_memory(&self, input: &Input, agent: String, digest: String) -> Commit {
        match self.notes.run(move |notes| notes.approve_memory(&agent, &digest)).await {
            Ok(None) => {
                self.notes.log(Some(&input.conversation), "The user approved changed instruction files.".into()).await;
                input.say("Kept. Every new conversation now starts with it.")
            }
            Ok(Some(Approval { warning, button })) => {
                let text = "More has changed since that message, so I have kept nothing yet.";
                input.reply(Message::plain(text).and_plain(warning).and_buttons([button]))
            }
            Err(error) => self.report(input, "The approval failed", &error),
        }
    }
}

/// In a group, members see the buttons under other people's messages too.
fn may_press(db: &Db, input: &Input, action: &Action, cause: Option<Cause>) -> Result<bool> {
    let is_own = |id: &TurnId| db.task(*id).ok().flatten().is_some_and(|task| task.person == input.person);
    Ok(match action {
        _ if !input.is_member_in_group() => true,
        Action::Answer(_) => {
            matches!(cause, Some(Cause::Question { person: Some(asked), .. }) if asked == input.person)
        }
        Action::Retry(tasks) => tasks.iter().all(is_own),
        Action::Continue(task) => is_own(task),
        // These find only what the member's own viewer sees.
        Action::Diff(_) | Action::Undo { .. } | Action::PickFile { .. } | Action::ApproveMemory { .. } => true,
        Action::Choose(_) | Action::ApprovePrompt { .. } => false,
        // Its feature decides.
        Action::OfFeature(_) => true,
    })
}

/// Closes the message's buttons. Only the first press goes on to `commit`.
pub fn once(message: MessageId, outcome: &'static str, commit: Commit) -> Commit {
    Box::new(move |db| if db.close_buttons(message, outcome)? { commit(db) } else { Ok(None) })
}

fn go_on(input: &Input, message: MessageId, task: TurnId) -> Commit {
    let input = input.clone();
    Box::new(move |db| {
        let Some(task) = db.task(task)? else { return input.say("That is too long ago. Ask me again.")(db) };
        if !db.close_buttons(message, "Continuing.")? {
            return Ok(None);
        }
        let request = task.prompt.strip_prefix(GO_ON).unwrap_or(&task.prompt);
        let next = input.task(format!("{GO_ON}{}", text::one_line(request, 500)));
        // A member's request never goes on with the rights of whoever has pressed.
        let person = if matches!(task.person, Person::Member(_)) { task.person } else { next.person.clone() };
        db.enqueue(&NewTask { person, words: task.words, trust: task.trust.quoted(), ..next }).map(Some)
    })
}
