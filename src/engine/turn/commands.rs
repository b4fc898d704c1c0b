//! Runs the commands that use or change a conversation's session.

use anyhow::{Context, Result};

use super::{SessionManager, context::TurnContext, limits::Limit, process::AgentProcess};
use crate::{
    engine::{
        backend::{Backend, Compaction, OfferedSkill},
        events::event::NewEvent,
        failure,
        ids::TurnId,
        log::{
            Cause,
            conversation::Conversation,
            message::{Action, Button, EXAMPLES, Message},
            settings::Settings,
        },
        people::{self, budget, names, usage::Spending, viewer::Viewer},
        queue::{
            Ending,
            command::{QueuedCommand, SessionCommand},
            turn::Usage,
        },
        store::{Db, Store},
    },
    sys::text,
};

const MAX_MODEL_BUTTONS: usize = 30;

/// A command's reply, and what it changes in the conversation's settings. Both are stored in one transaction.
struct Done {
    message: Message,
    change: Box<dyn Fn(&mut Settings) + Send + Sync>,
    usage: Usage,
}

impl Done {
    fn say(text: impl Into<String>) -> Self {
        Self { message: Message::plain(text), change: Box::new(|_| {}), usage: Usage::default() }
    }

    fn and_change(self, change: impl Fn(&mut Settings) + Send + Sync + 'static) -> Self {
        Self { change: Box::new(change), ..self }
    }

    /// Adds a button for each choice.
    fn and_offer(mut self, choices: &[String], command: fn(Option<String>) -> SessionCommand) -> Self {
        for choice in choices {
            let action = Action::Choose(command(Some(choice.clone())));
            self.message = self.message.and_buttons([Button::new(text::one_line(choice, 60), action)]);
        }
        self
    }
}

pub async fn run(
    sessions: &SessionManager,
    process: &mut AgentProcess,
    queued: QueuedCommand,
    context: &TurnContext,
) -> Result<()> {
    let QueuedCommand { id, conversation, command } = queued;
    let registration = sessions.turns.register(id, &conversation, true);
    let backend = &*context.backend;
    let mut runner = Runner { id, backend, store: &sessions.store, process, context };
    let work = tokio::time::timeout(context.viewer.config.pi.turn_timeout, runner.run(&command));
    // `None` if it was stopped.
    let result = tokio::select! {
        biased;
        () = registration.turn.stop.cancelled() => None,
        // It stays in the queue.
        () = sessions.closing.cancelled() => return Ok(()),
        result = work => Some(result.ok().with_context(|| format!("{} did not answer in time", backend.name())).flatten()),
    };
    registration.turn.ended.cancel();
    let outcome = match &result {
        Some(Ok(_)) => "done".into(),
        Some(Err(error)) => {
            tracing::error!("task {id} (a command in {conversation}) failed: {error:#}");
            format!("failed: {}", text::one_line(&format!("{error:#}"), 300))
        }
        None => "stopped".into(),
    };
    let usage = result.iter().flatten().next().map(|done| done.usage);
    if usage.is_none() {
        process.stop().await;
    }

    let viewer = context.viewer.clone();
    let to = conversation.clone();
    let commit = move |db: &Db| match &result {
        Some(Ok(done)) => commit_done(db, &viewer, id, &to, done),
        Some(Err(error)) => commit_failure(db, &viewer, id, &to, error),
        None => db.end_turn(id, &Ending::Stopped).map(drop),
    };
    sessions.store.run_retrying(commit).await?;
    drop(registration);
    let typed = text::one_line(&command.typed(), 80);
    let cost = usage.unwrap_or_default();
    let entry = format!("Turn {id} in {conversation}, for a message (\"{typed}\"): {outcome}. Cost: {cost}.");
    sessions.workspaces.log(Some(&conversation), entry).await;
    Ok(())
}

fn commit_done(db: &Db, viewer: &Viewer, id: TurnId, to: &Conversation, done: &Done) -> Result<()> {
    let spending = Spending {
        day: budget::today(db, viewer),
        spender: budget::spender(viewer, None),
        model: db.settings(to)?.last_model,
        person: Some(people::person_of(db, &viewer.config, &to.chat)?),
        usage: done.usage,
    };
    db.spend(id, Some(to), &spending)?;
    db.end_turn(id, &Ending::Done(done.message.text()))?;
    let trust = db.settings(to)?.trust;
    db.change_settings(to, &done.change)?;
    db.send_for(Cause::Answer(id), to, done.message.clone().with_trust(trust)).map(drop)
}

fn commit_failure(db: &Db, viewer: &Viewer, id: TurnId, to: &Conversation, error: &anyhow::Error) -> Result<()> {
    db.end_turn(id, &Ending::Failed(format!("{error:#}")))?;
    if !viewer.is_member() {
        db.publish(&NewEvent { hops: 1, ..NewEvent::failure("task", id, error) })?;
    }
    let explanation = failure::explain(viewer.expose_errors, error, &format!("task {id}"));
    let message = Message::plain(format!("I could not answer. {explanation}"));
    db.send(to, message.with_trust(db.settings(to)?.trust)).map(drop)
}

/// A skill's name as a command. Telegram's commands have no `:` or `-`.
pub fn as_typed(name: &str) -> String {
    name.trim_start_matches("skill:").replace(['-', ':'], "_").to_lowercase()
}

struct Runner<'a> {
    id: TurnId,
    backend: &'a dyn Backend,
    store: &'a Store,
    process: &'a mut AgentProcess,
    context: &'a TurnContext,
}

impl Runner<'_> {
    async fn run(&mut self, command: &SessionCommand) -> Result<Done> {
        let abilities = self.backend.abilities();
        match command {
            SessionCommand::Welcome => self.welcome().await,
            SessionCommand::New => {
                self.process.stop().await;
                let text = "Started a new conversation. Your notes and schedules are as they were.";
                Ok(Done::say(text).and_change(Settings::start_afresh))
            }
            SessionCommand::Plan(wanted) => {
                let plan = wanted.unwrap_or(!self.context.settings.plan);
                let notice = Settings { plan, ..Settings::default() }.plan_notice();
                Ok(Done::say(notice).and_change(move |settings| settings.plan = plan))
            }
            SessionCommand::Agent(wanted) => Ok(self.agent(wanted.as_deref())),
            SessionCommand::Model(_) if !abilities.choose_model => {
                Ok(Done::say("This agent chooses its own model. /agent picks another agent."))
            }
            SessionCommand::Model(wanted) => self.model(wanted.as_deref()).await,
            SessionCommand::Thinking(wanted) => self.thinking(wanted.as_deref()).await,
            SessionCommand::Compact if !abilities.compact => Ok(Done::say(
                "This agent cannot compact its conversation on request; it decides that by itself. /new starts a new one.",
            )),
            SessionCommand::Compact => self.compact().await,
            SessionCommand::Skills => self.skills().await,
        }
    }

    async fn welcome(&mut self) -> Result<Done> {
        let (viewer, chat) = (self.context.viewer.clone(), self.context.conversation.chat.clone());
        let privacy = self.store.run(move |db| names::who_sees_what(db, &viewer, &chat)).await?;
        let model = match self.context.model() {
            Some(model) => Ok(Some(model)),
            None => self.process.session_for(self.context).await.map(|session| session.model_name()),
        };
        let viewer = &self.context.viewer;
        let model = match model {
            Ok(Some(model)) => format!("Model: {model}."),
            Ok(None) => self.backend.no_model_advice().into(),
            Err(error) => {
                let reference = format!("task {}", self.id);
                tracing::error!("{reference}: {error:#}");
                let explanation = failure::explain(viewer.expose_errors, &error, &reference);
                format!("I cannot start {}. {explanation}", self.backend.name())
            }
        };
        Ok(Done::say(format!(
            "Hello, I am Evie. I keep your notes and reminders.\n\n{EXAMPLES}\n\n{privacy}\n\nTime zone: {}.\n{model}\n\n\
             /help lists the commands.",
            viewer.zone
        )))
    }

    fn agent(&self, wanted: Option<&str>) -> Done {
        let current = &self.context.agent;
        let names: Vec<_> = self.context.agents().map(|agent| agent.name.clone()).collect();
        match find(&names, wanted) {
            Some(name) if name == current.name && self.context.check_agent().is_ok() => {
                Done::say(format!("You are talking to {name} already."))
            }
            Some(name) => Done::say(format!("You are now talking to {name}, in a new conversation.")).and_change(
                move |settings| {
                    *settings = Settings { agent: Some(name.clone()), plan: settings.plan, ..Settings::default() };
                },
            ),
            None if names.len() == 1 => {
                Done::say("There is only the default agent. [agents.NAME] in the config adds others.")
            }
            None => {
                let lines: String = self
                    .context
                    .agents()
                    .map(|agent| {
                        format!("\n{}: {}", agent.name, agent.description).trim_end_matches([':', ' ']).to_owned()
                    })
                    .collect();
                let unknown = wanted.map(|name| format!("There is no agent {name}. ")).unwrap_or_default();
                let text = format!("{unknown}You are talking to {}. Choose an agent:{lines}", current.name);
                Done::say(text).and_offer(&names, SessionCommand::Agent)
            }
        }
    }

    async fn model(&mut self, wanted: Option<&str>) -> Result<Done> {
        let TurnContext { agent, settings, .. } = self.context;
        let wanted = wanted.unwrap_or_default().to_lowercase();
        // This needs no running agent, so it also helps where the chosen model keeps the agent from starting.
        if wanted == "default" {
            let first = if agent.model.is_none() { settings.first_model.clone() } else { None };
            return Ok(choose_model(first.clone(), first.as_deref().unwrap_or("the model of the config"), None));
        }
        let viewer = &self.context.viewer;
        let named: Vec<_> = viewer
            .config
            .named_models
            .keys()
            .map(|name| (name, self.backend.model_name(&viewer.config, name)))
            .collect();
        let shown = |model: &String| named.iter().find(|(_, its)| its == model).map_or(model, |(name, _)| name).clone();
        let session = self.process.session_for(self.context).await?;
        let all = session.models().await?;
        let current = session.model_name();
        let is_exact =
            |name: &&String| name.to_lowercase() == wanted || name.to_lowercase().ends_with(&format!("/{wanted}"));
        if let Some(name) = all.iter().find(|name| shown(name) == wanted).or(all.iter().find(is_exact)) {
            return Ok(choose_model(Some(name.clone()), &shown(name), current));
        }
        if all.is_empty() {
            return Ok(Done::say(self.backend.no_model_advice()));
        }
        let mut alike: Vec<_> = all.iter().map(shown).filter(|name| name.to_lowercase().contains(&wanted)).collect();
        if alike.is_empty() {
            return Ok(Done::say("No model has that in its name. /model lists them."));
        }
        let mut text = format!("The model is {}. Choose another:", current.as_ref().map_or("none".into(), shown));
        if alike.len() > MAX_MODEL_BUTTONS {
            text += &format!(" There are {}; /model TEXT narrows the list.", alike.len());
            alike.truncate(MAX_MODEL_BUTTONS);
        }
        alike.push("default".into());
        Ok(Done::say(text).and_offer(&alike, SessionCommand::Model))
    }

    async fn thinking(&mut self, wanted: Option<&str>) -> Result<Done> {
        let levels = self.process.session_for(self.context).await?.thinking_levels().await?;
        if let Some(level) = find(&levels, wanted) {
            let done = Done::say(format!("Thinking is now {level}."));
            return Ok(done.and_change(move |settings| settings.thinking = Some(level.clone())));
        }
        if levels.len() < 2 {
            return Ok(Done::say("This model has no thinking levels. /model picks another."));
        }
        let current = self.context.settings.thinking.clone().unwrap_or(format!("at {}'s default", self.backend.name()));
        let unknown = wanted.map(|name| format!("There is no level {name}. ")).unwrap_or_default();
        Ok(Done::say(format!("{unknown}Thinking is {current}. Choose a level:"))
            .and_offer(&levels, SessionCommand::Thinking))
    }

    async fn compact(&mut self) -> Result<Done> {
        let viewer = self.context.viewer.clone();
        if let Some(cap) = self.store.run(move |db| budget::reached_cap(db, &viewer)).await? {
            return Ok(Done::say(format!("I cannot, because {}.", Limit::Cap(cap))));
        }
        let conversation = self.context.conversation.clone();
        let outside = self.store.run(move |db| db.outside_requests(&conversation)).await?;
        let compaction = self.process.session_for(self.context).await?.compact(outside).await?;
        let Some(Compaction { tokens_before, tokens_after, usage, left_out }) = compaction else {
            return Ok(Done::say("Our conversation is too short to compact."));
        };
        let done =
            Done::say(format!("Compacted our conversation from {tokens_before} to about {tokens_after} tokens."));
        let change = move |settings: &mut Settings| {
            settings.context_tokens = tokens_after;
            settings.unmark(&left_out);
        };
        Ok(Done { usage, ..done.and_change(change) })
    }

    async fn skills(&mut self) -> Result<Done> {
        let skills = self.process.session_for(self.context).await?.skills().await?;
        if skills.is_empty() {
            let text =
                "There are no skills or prompt templates. To make one, write \"Learn this:\" and how to do something.";
            return Ok(Done::say(text));
        }
        let line =
            |skill: &OfferedSkill| format!("/{} {}", as_typed(&skill.name), text::one_line(&skill.description, 100));
        Ok(Done::say(skills.iter().map(line).collect::<Vec<_>>().join("\n")))
    }
}

/// In any letter case.
fn find(choices: &[String], wanted: Option<&str>) -> Option<String> {
    let wanted = wanted?;
    choices.iter().find(|choice| choice.eq_ignore_ascii_case(wanted)).cloned()
}

/// `name` is `None` for the config's model.
fn choose_model(name: Option<String>, shown: &str, before: Option<String>) -> Done {
    let text = format!("This conversation now uses {shown}.");
    Done::say(text).and_change(move |settings| {
        settings.model = name.clone();
        settings.last_model = name.clone();
        settings.first_model = settings.first_model.take().or(before.clone());
    })
}
