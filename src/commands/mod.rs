//! What a person's input does, on any surface: a message, a `/command`, or the press of a button.

mod buttons;
mod changes;
mod reports;

use std::sync::Arc;

use anyhow::Result;
pub use buttons::press;
pub use changes::undo;

use crate::{
    app::App,
    failure,
    ids::{self, Conversation, TaskId},
    message::Message,
    store::{Cause, Db, Ending},
    task::{Control, NewTask, Options, Origin},
    text,
    timing::Time,
};

/// Telegram's command menu, and `/help`.
pub const MENU: [(&str, &str); 18] = [
    ("new", "Start a new conversation"),
    ("stop", "Stop what I am doing"),
    ("note", "Add TEXT to the inbox note, with no model"),
    ("undo", "Take back the last change to the notes"),
    ("diff", "Show the last change to the notes"),
    ("changes", "List recent changes to the notes"),
    ("schedules", "List reminders and jobs"),
    ("status", "Show the model, context use and cost"),
    ("usage", "Show tokens and cost, today and this month"),
    ("log", "Show what I did today"),
    ("retry", "Ask the last message again"),
    ("plan", "Switch read-only mode on or off"),
    ("model", "Choose the model"),
    ("thinking", "Choose how hard the model thinks"),
    ("compact", "Summarise the conversation to free context"),
    ("agent", "Switch to another agent"),
    ("skills", "List skills and prompt templates"),
    ("help", "List the commands"),
];

pub fn is_known(name: &str) -> bool {
    name == "start" || MENU.iter().any(|(known, _)| *known == name)
}

/// The last part of handling an input. The caller runs it in the transaction that marks the input as
/// handled. It returns the task that the input became, if any.
pub type Step = Box<dyn FnOnce(&Db) -> Result<Option<TaskId>> + Send>;

/// Where and when something was said.
#[derive(Clone)]
pub struct Input {
    pub conversation: Conversation,
    pub arrived: Time,
}

impl Input {
    pub fn reply(&self, message: Message) -> Step {
        self.reply_with(|_, _| Ok(message))
    }

    fn reply_with(&self, make: impl FnOnce(&Db, &Conversation) -> Result<Message> + Send + 'static) -> Step {
        let to = self.conversation.clone();
        Box::new(move |db| db.send(&to, make(db, &to)?).map(|_| None))
    }

    fn say(&self, text: impl Into<String>) -> Step {
        self.reply(Message::plain(text))
    }

    /// For an error that trying again would not mend.
    pub fn report(&self, app: &App, what: &str, error: &anyhow::Error) -> Step {
        let reference = format!("error {}", ids::random_hex(3).unwrap_or_default());
        tracing::error!("{reference} in {}: {what}: {error:#}", self.conversation);
        self.say(format!("{what}. {}", failure::explain(app.config().expose_errors, error, &reference)))
    }
}

/// The name and the arguments, if `text` is a command. `/etc/hosts is broken` is not.
pub fn parse(text: &str) -> Option<(String, &str)> {
    let rest = text.trim().strip_prefix('/')?;
    let (name, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-:".contains(c));
    is_name.then(|| (name.to_lowercase(), arguments.trim()))
}

/// A message for the agent, unless an extension is waiting for a line of text.
pub fn message(task: NewTask) -> Step {
    Box::new(move |db| {
        let waiting = db.open_questions()?.into_iter().filter(|_| task.options == Options::default());
        let mut waiting = waiting.filter(|question| question.conversation == task.conversation);
        match waiting.find(|question| question.cause == Some(Cause::Question { takes_text: true })) {
            Some(question) => db.answer(question.id, &task.prompt, "Answered").map(|_| None),
            None => db.enqueue(&task).map(Some),
        }
    })
}

/// Text that an allowed user typed.
pub async fn typed(app: &Arc<App>, input: &Input, text: &str) -> Step {
    let Some((name, arguments)) = parse(text) else { return message(NewTask::from_user(&input.conversation, text)) };
    let step = command(app, input, &name, arguments).await;
    step.unwrap_or_else(|error| input.report(app, &format!("/{name} failed"), &error))
}

async fn command(app: &Arc<App>, input: &Input, name: &str, arguments: &str) -> Result<Step> {
    let config = app.config();
    let queued = |control| {
        let task = NewTask::control(&input.conversation, format!("/{name} {arguments}").trim_end(), control);
        Box::new(move |db: &Db| db.enqueue(&task).map(Some))
    };
    Ok(match name {
        "start" => queued(Control::Welcome),
        "new" if arguments.is_empty() => queued(Control::New),
        "new" => {
            let start = queued(Control::New);
            let first = NewTask::from_user(&input.conversation, arguments);
            Box::new(move |db| start(db).and_then(|_| db.enqueue(&first)).map(Some))
        }
        "compact" => queued(Control::Compact),
        "skills" => queued(Control::Skills),
        "model" => queued(Control::Model(arguments.into())),
        "thinking" => queued(Control::Thinking(arguments.into())),
        "agent" => queued(Control::Agent(arguments.into())),
        "help" => {
            let lines: String = MENU.iter().map(|(name, about)| format!("\n/{name} – {about}")).collect();
            input.say(format!(
                "Write to me as you would to a person: I read and edit your notes, and set reminders.\n{lines}"
            ))
        }
        "stop" => stop(app, input).await?,
        "retry" => retry(input, arguments),
        "plan" => plan(input, arguments),
        "note" if arguments.is_empty() => input.say("Write the note after the command: /note buy milk"),
        "note" => {
            let text = arguments.to_owned();
            match app.notes(move |notes| notes.capture(&text)).await {
                Ok(()) => input.say(format!("Noted in {}.", config.notes.inbox.display())),
                Err(error) => input.report(app, "The note is not saved", &error),
            }
        }
        "undo" => changes::undo_typed(app, input, arguments).await?,
        "diff" => changes::diff(app, input, arguments).await?,
        "changes" => changes::list(app, input).await?,
        "status" => input.reply_with(move |db, to| reports::status(db, &config, to)),
        "schedules" => input.reply_with(move |db, to| reports::schedules(db, &config, to)),
        "usage" | "log" if input.conversation.is_group() => input.say("That covers every chat, so ask me in private."),
        "usage" => input.reply_with(move |db, _| reports::usage(db, &config)),
        "log" => input.reply(app.notes(|notes| reports::log(notes.config)).await?),
        _ => queued(Control::Invoke),
    })
}

/// Ends the running turn at once, and drops the user's messages that wait behind it.
async fn stop(app: &Arc<App>, input: &Input) -> Result<Step> {
    let conversation = input.conversation.clone();
    let mut open = app.store.run(|db| db.open_tasks()).await?;
    open.retain(|task| task.conversation == conversation && task.origin != Origin::Call);
    let stopped = app.turns.stop(|id| open.iter().any(|task| task.id == id));
    Ok(input.reply_with(move |db, _| {
        let mut dropped = 0;
        for task in open.iter().filter(|task| task.is_asked() && !stopped.contains(&task.id)) {
            dropped += usize::from(db.end_task(task.id, &Ending::Stopped)?);
        }
        Ok(Message::plain(match (stopped.len(), dropped) {
            (0, 0) => "Nothing is running.".into(),
            (_, 0) | (0, 1) => "Stopped.".into(),
            _ => format!("Stopped, and dropped {} that waited.", text::count(dropped, "message")),
        }))
    }))
}

/// The last message, or the tasks that `arguments` names.
fn retry(input: &Input, arguments: &str) -> Step {
    let ids: Vec<_> = arguments.split_whitespace().filter_map(|id| id.parse().ok()).map(TaskId).take(100).collect();
    let conversation = input.conversation.clone();
    Box::new(move |db| {
        let named = ids.iter().filter_map(|id| db.task(*id).transpose()).collect::<Result<Vec<_>>>()?;
        let tasks = if ids.is_empty() { db.last_asked(&conversation)?.into_iter().collect() } else { named };
        let mut queued = None;
        for task in tasks
            .into_iter()
            .filter(|task| task.conversation == conversation && task.origin == Origin::User && task.state.is_finished())
        {
            let is_retry = task.error.is_some();
            let is_half_done = task.tools_began && task.result.is_none();
            let id = db.enqueue(&NewTask {
                options: Options { is_retry, ..task.options },
                ..NewTask::from_user(&conversation, task.prompt)
            })?;
            if is_half_done {
                db.mark_tools_began(id)?;
            }
            queued = Some(id);
        }
        if queued.is_none() {
            db.send(&conversation, Message::plain("There is no finished message to ask again."))?;
        }
        Ok(queued)
    })
}

/// Switching on is immediate. Switching off must not overtake what was asked in plan mode.
fn plan(input: &Input, arguments: &str) -> Step {
    let words = [("on", true), ("off", false)];
    let wanted = words.into_iter().find(|(word, _)| arguments.eq_ignore_ascii_case(word)).map(|(_, on)| on);
    let to = input.conversation.clone();
    Box::new(move |db| {
        let is_on = db.settings(&to)?.plan;
        let task = NewTask::control(&to, "/plan", Control::Plan(wanted));
        if is_on {
            return db.enqueue(&task).map(Some);
        }
        let settings = db.change_settings(&to, |settings| settings.plan = wanted.unwrap_or(true))?;
        db.send(&to, Message::plain(settings.plan_notice())).map(|_| None)
    })
}
