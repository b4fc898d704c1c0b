//! Commands that need pi, or that must keep their place among the conversation's turns.

use anyhow::{Context, Result};

use super::{
    record::End,
    seat::{Cast, Seat},
    turn::Turn,
};
use crate::{
    config::Agent,
    failure,
    message::{Button, Message},
    pi::{self, Compaction},
    store::Settings,
    task::{Control, Task, Usage},
    text,
};

const MAX_MODEL_BUTTONS: usize = 30;

enum Step {
    Done(End, Usage),
    /// It is a skill or a template after all: ask the agent this.
    Ask(String),
}

fn reply(message: Message, change: impl Fn(&mut Settings) + Send + Sync + 'static) -> Step {
    Step::Done(End::Command(message, Box::new(change)), Usage::default())
}

fn say(text: impl Into<String>) -> Step {
    reply(Message::plain(text), |_| {})
}

/// One button for each choice, which sends `command` with it.
fn offer(text: String, command: &str, choices: &[String]) -> Step {
    let button = |choice: &String| [Button::command(text::one_line(choice, 60), format!("{command} {choice}"))];
    reply(choices.iter().map(button).fold(Message::plain(text), Message::and_buttons), |_| {})
}

/// `None` if the task is one for the agent.
pub async fn run(turn: &mut Turn<'_>, seat: &mut Seat) -> Option<End> {
    let control = turn.task().options.control.clone()?;
    let limit = turn.cast.config.pi.turn_timeout;
    let work = async {
        tokio::time::timeout(limit, step(control, turn.task(), &turn.cast, seat))
            .await
            .ok()
            .context("pi did not answer in time")?
    };
    match turn.unless_ended(work).await {
        Ok(Step::Done(end, usage)) => {
            turn.record.usage = usage;
            Some(end)
        }
        Ok(Step::Ask(prompt)) => {
            turn.set_prompt(prompt);
            None
        }
        Err(end) => {
            seat.leave().await;
            Some(end)
        }
    }
}

async fn step(control: Control, task: &Task, cast: &Cast, seat: &mut Seat) -> Result<Step> {
    Ok(match control {
        Control::Welcome => welcome(task, cast, seat).await,
        Control::New => {
            seat.leave().await;
            reply(
                Message::plain("Started a new conversation. Your notes and schedules are as they were."),
                Settings::start_afresh,
            )
        }
        Control::Plan(wanted) => {
            let plan = wanted.unwrap_or(!cast.settings.plan);
            reply(Message::plain(Settings { plan, ..Settings::default() }.plan_notice()), move |settings| {
                settings.plan = plan
            })
        }
        Control::Agent(name) => agent(&name, cast),
        Control::Model(wanted) => model(&wanted, task, cast, seat).await?,
        Control::Thinking(wanted) => {
            let levels = seat.pi_for(task, cast).await?.thinking_levels().await?;
            match levels.iter().find(|level| level.eq_ignore_ascii_case(&wanted)).cloned() {
                Some(level) => reply(Message::plain(format!("Thinking is now {level}.")), move |settings| {
                    settings.thinking = Some(level.clone())
                }),
                None if levels.len() < 2 => say("This model has no thinking levels. /model picks another."),
                None => offer(
                    format!(
                        "Thinking is {}. Choose a level:",
                        cast.settings.thinking.as_deref().unwrap_or("at pi's default")
                    ),
                    "/thinking",
                    &levels,
                ),
            }
        }
        Control::Compact => match seat.pi_for(task, cast).await?.compact().await? {
            Some(Compaction { tokens_before, tokens_after, usage }) => {
                let text = format!("Compacted our conversation from {tokens_before} to about {tokens_after} tokens.");
                let change = move |settings: &mut Settings| settings.context_tokens = tokens_after;
                Step::Done(End::Command(Message::plain(text), Box::new(change)), usage)
            }
            None => say("Our conversation is too short to compact."),
        },
        Control::Skills => {
            let skills = seat.pi_for(task, cast).await?.skills().await?;
            let lines: Vec<_> = skills
                .iter()
                .map(|(name, about)| format!("/{} {}", as_typed(name), text::one_line(about, 100)))
                .collect();
            say(if lines.is_empty() {
                "There are no skills or prompt templates. They go in pi/skills and pi/prompts in the state directory."
                    .into()
            } else {
                lines.join("\n")
            })
        }
        Control::Invoke => {
            let (typed, arguments) = task.prompt.split_once(char::is_whitespace).unwrap_or((&task.prompt, ""));
            let is_meant = |name: &str| as_typed(name) == as_typed(typed.trim_start_matches('/'));
            match seat.pi_for(task, cast).await?.skills().await?.into_iter().find(|(name, _)| is_meant(name)) {
                Some((name, _)) => Step::Ask(format!("/{name} {arguments}")),
                None => say(format!(
                    "I do not know {}. /help lists the commands, and /skills the skills.",
                    text::one_line(typed, 40)
                )),
            }
        }
        Control::Undo => say("/changes lists what can be undone."),
    })
}

/// Telegram's commands have no `:` or `-`.
fn as_typed(name: &str) -> String {
    name.trim_start_matches("skill:").replace(['-', ':'], "_").to_lowercase()
}

async fn welcome(task: &Task, cast: &Cast, seat: &mut Seat) -> Step {
    let model = match cast.model(task) {
        Some(model) => Ok(Some(model)),
        None => seat.pi_for(task, cast).await.map(|pi| pi.model.as_ref().map(|model| model.name.clone())),
    };
    let model = match model {
        Ok(Some(model)) => format!("Model: {model}."),
        Ok(None) => pi::NO_MODEL.into(),
        Err(error) => {
            tracing::error!("task {}: {error:#}", task.id);
            format!(
                "I cannot start pi. {}",
                failure::explain(cast.config.expose_errors, &error, &format!("task {}", task.id))
            )
        }
    };
    let zone = cast.config.zone;
    say(format!(
        "Hello, I am Evie. I keep your notes and reminders; just write to me.\n\nTime zone: \
         {zone}.\n{model}\n\n/help lists what else I can do."
    ))
}

fn agent(wanted: &str, cast: &Cast) -> Step {
    let name = |agent: &Agent| agent.name.clone().unwrap_or("default".into());
    let names: Vec<_> = cast.config.all_agents().map(name).collect();
    match names.iter().find(|name| name.eq_ignore_ascii_case(wanted)).cloned() {
        Some(chosen) if chosen == name(&cast.agent) => say(format!("You are talking to {chosen} already.")),
        Some(chosen) => {
            reply(Message::plain(format!("You are now talking to {chosen}, in a new conversation.")), move |settings| {
                *settings = Settings { agent: Some(chosen.clone()), plan: settings.plan, ..Settings::default() };
            })
        }
        None if names.len() == 1 => say("There is only the default agent. [agents.NAME] in the config adds others."),
        None => {
            let lines: String =
                cast.config.all_agents().map(|agent| format!("\n{}: {}", name(agent), agent.description)).collect();
            offer(format!("You are talking to {}. Choose an agent:{lines}", name(&cast.agent)), "/agent", &names)
        }
    }
}

async fn model(wanted: &str, task: &Task, cast: &Cast, seat: &mut Seat) -> Result<Step> {
    let choose = |name: Option<String>, before: Option<String>| {
        let message = Message::plain(format!(
            "This conversation now uses {}.",
            name.as_deref().unwrap_or("the model of the config")
        ));
        reply(message, move |settings| {
            settings.model = name.clone();
            settings.last_model = name.clone();
            settings.first_model = settings.first_model.take().or(before.clone());
        })
    };
    // Needs no pi, so it also helps where the chosen model keeps pi from starting.
    if wanted.eq_ignore_ascii_case("default") {
        return Ok(choose(cast.settings.first_model.clone().filter(|_| cast.agent.model.is_none()), None));
    }
    let pi = seat.pi_for(task, cast).await?;
    let all = pi.models().await?;
    let wanted = wanted.to_lowercase();
    let exact =
        all.iter().find(|name| name.to_lowercase() == wanted || name.to_lowercase().ends_with(&format!("/{wanted}")));
    let like: Vec<_> = all.iter().filter(|name| name.to_lowercase().contains(&wanted)).cloned().collect();
    let current = pi.model.as_ref().map_or("none", |model| &model.name);
    Ok(match (exact, like.len()) {
        (Some(name), _) => choose(Some(name.clone()), pi.model.as_ref().map(|model| model.name.clone())),
        _ if all.is_empty() => say(pi::NO_MODEL),
        (None, 0) => say("No model has that in its name. /model lists them."),
        (None, count) => {
            let more = if count > MAX_MODEL_BUTTONS {
                format!(" There are {count}; /model TEXT narrows the list.")
            } else {
                String::new()
            };
            let shown: Vec<_> = like.into_iter().take(MAX_MODEL_BUTTONS).chain(["default".into()]).collect();
            offer(format!("The model is {current}. Choose another:{more}"), "/model", &shown)
        }
    })
}
