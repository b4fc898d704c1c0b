//! Asks the user: to approve a call, or what an extension wants to know.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::tool::{Intent, ToolContext};
use crate::{
    engine::{
        backend::event::Dialog,
        log::{
            Cause,
            message::{Action, Answer, Button, Message},
        },
        policy::{
            self, Effect, Situation, ToolCall, Verdict,
            grant::{Grant, GrantedJob, Need},
            reason::Concern,
        },
        queue::turn::TurnKind,
        store::{Db, Queue},
    },
    sys::{safe_fs, text},
};

/// What is longer cannot be read on a phone, and what is not shown must not be approved.
const MAX_SHOWN_CHARS: usize = 20_000;
const MAX_CHOICES: usize = 50;

/// How a question shows `Intent::shown`.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// As code, below a question that names the tool.
    Call,
    /// As prose below the question, unless the summary quotes it.
    Text,
    /// Above the question. For Evie's own sentences, in which the tool has made any quoted text visible.
    Description,
}

fn button(label: impl Into<String>, answer: Answer) -> Button {
    Button::new(label, Action::Answer(answer))
}

/// A call's arguments, one on each line.
pub fn in_lines(arguments: &Value) -> String {
    let given = arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let line =
        |(name, value): (&String, &Value)| format!("{name}: {}", value.as_str().map_or(value.to_string(), Into::into));
    Vec::from_iter(given.map(line)).join("\n")
}

/// Completes "This would …".
fn summary(context: &ToolContext, intent: &Intent, call: ToolCall) -> String {
    let workspace = safe_fs::real_path(&context.agent.workspace).unwrap_or_default();
    let shown = |real: &PathBuf| {
        context.viewer.through_shared_link(real).unwrap_or(real.strip_prefix(workspace).unwrap_or(real).into())
    };
    let file = intent.file.as_ref().map(|real| shown(real).display().to_string());
    let server = call.tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
    let summary = match (call.effect, file, call.host) {
        _ if let Some(summary) = &intent.summary => summary.clone(),
        (Effect::Read(_), Some(file), _) => format!("open {file}, and pass on what it holds"),
        (Effect::Write { shared: Some(_), .. }, Some(file), _) => {
            format!("write to {file}, which the whole household reads")
        }
        (_, Some(file), _) => format!("write to {file}"),
        (Effect::Shell { .. }, _, Some(host)) => format!("fetch an address from {host}"),
        (Effect::Shell { wants_network: true, .. }, ..) => "run a command that can use the network".into(),
        (Effect::Shell { .. }, ..) => "run a command in the notes".into(),
        (.., Some(host)) => format!("have a tool open an address on {host}"),
        _ if let Some((server, action)) = server => format!("ask {server} to {}", action.replace('_', " ")),
        _ => format!("use the tool {}", call.tool),
    };
    text::one_line(&text::visible(&summary), 600)
}

/// A button for each grant that would have spared this question, the narrowest first.
fn grant_buttons(context: &ToolContext, call: ToolCall, now: Situation) -> Vec<Button> {
    let task = &context.task;
    if !matches!(task.kind(), TurnKind::Message | TurnKind::Job) {
        return Vec::new();
    }
    let job = task.origin.job().filter(|job| job.key.is_some());
    let granted_job = job.and_then(|job| {
        Some(GrantedJob { key: job.key.clone()?, prompt: job.prompt_may_change.then(|| task.prompt.clone()) })
    });
    let network = job.map(|_| Need::Network);
    // One press must not open every host.
    let wider = if matches!(call.effect, Effect::Fetch { .. }) {
        [None, None]
    } else {
        [Some(Need::Tool(call.tool.into())), network]
    };
    let needs = call.host_need().into_iter().chain(wider.into_iter().flatten());
    let would_do = |need: &Need| {
        let granted = [now.granted, std::slice::from_ref(need)].concat();
        policy::decide(call, Situation { granted: &granted, ..now }) == Verdict::Allow
    };
    let offer = |need: Need| {
        let what = match &need {
            Need::Host { host, .. } => text::one_line(host, 40),
            Need::Tool(_) if call.effect == Effect::ShowOutside => "this for that agent".into(),
            Need::Tool(_) => "this tool".into(),
            Need::Network => "the network".into(),
        };
        let scope = job.map(|job| format!(" for this {}", job.kind)).unwrap_or_default();
        let grant =
            Grant { person: task.person.clone(), agent: context.agent.name.clone(), job: granted_job.clone(), need };
        button(format!("Always allow {what}{scope}"), Answer::Always(Box::new(grant)))
    };
    needs.filter(would_do).map(offer).collect()
}

/// The error is the reason for a refusal, for the agent.
pub async fn ask_approval(
    context: &ToolContext,
    intent: &Intent,
    call: ToolCall<'_>,
    now: Situation<'_>,
    why: Concern,
) -> Result<()> {
    let (task, tool, shown) = (&context.task, call.tool, &intent.shown);
    let fits = shown.chars().count() <= MAX_SHOWN_CHARS;
    ensure!(fits, "Blocked. This needs approval, and is too long to show; split it up.");
    let summary = summary(context, intent, call);
    let asked = [tool.to_owned(), summary.clone(), shown.trim().to_owned()];
    ensure!(!context.denied.lock().await.contains(&asked), "The user denied this already. Do not try another way.");
    let cause = if task.is_message() { String::new() } else { format!(" (for {})", task.cause()) };
    let wants_network = matches!(call.effect, Effect::Shell { wants_network: true, .. });
    let offers_network = wants_network && task.shares_session() && !now.has_network();
    let names_tool = intent.layout == Layout::Call && call.effect != Effect::ShowOutside;
    let action = if names_tool { format!(" use {tool}") } else { String::new() };
    let question = Message::plain(format!("This would {summary}.\nMay I{action}{cause}? {why}"));
    let message = match intent.layout {
        Layout::Call => question.and_code("", text::visible(shown)),
        Layout::Text if summary.contains(&format!("\"{shown}\"")) => question,
        Layout::Text => question.and_plain(text::visible(shown)),
        Layout::Description => {
            Message::plain(format!("This would {summary}:")).and_plain(shown).and_plain(format!("May I? {why}"))
        }
    };
    let mut message = message
        .and_buttons([button("Approve", Answer::Approve), button("Deny", Answer::Deny)])
        .and_buttons(offers_network.then(|| button("Allow network until /new", Answer::AllowNetwork)));
    for grant in grant_buttons(context, call, now) {
        message = message.and_buttons([grant]);
    }

    let answer = ask(context, message, false).await?;

    let (outcome, refusal) = match &answer {
        Some(Answer::Always(_)) => ("approved for good", None),
        Some(Answer::Approve | Answer::AllowNetwork) => ("approved", None),
        Some(_) => {
            context.denied.lock().await.insert(asked);
            ("denied", Some("The user denied this. Do not try another way."))
        }
        None if context.stop.is_cancelled() => ("cancelled", Some("The question was cancelled, so this did not run.")),
        None => ("not answered", Some("The user did not approve this in time, so it did not run.")),
    };
    let entry = format!("Approval for {tool} in turn {}, {outcome}: {shown}", task.id);
    context.notes.log(Some(&task.conversation), entry).await;
    if let Some(Answer::Always(grant)) = answer {
        context.store.run(move |db| db.add_grant(&grant)).await?;
    } else if answer == Some(Answer::AllowNetwork) {
        let conversation = task.conversation.clone();
        context.store.run(move |db| db.change_settings(&conversation, |settings| settings.network = true)).await?;
    }
    refusal.map_or(Ok(()), |refusal| bail!("{refusal}"))
}

/// `None` if the user cancels, or does not answer in time.
pub async fn ask_for_extension(context: &ToolContext, dialog: &Dialog) -> Result<Option<String>> {
    let mut message = Message::plain(text::clip(&dialog.text, MAX_SHOWN_CHARS));
    let takes_text = dialog.choices.is_empty();
    if takes_text {
        message = message.and_plain("Your next message is the answer.").and_buttons([button("Cancel", Answer::Cancel)]);
    }
    for choice in dialog.choices.iter().take(MAX_CHOICES) {
        message = message.and_buttons([button(text::one_line(choice, 60), Answer::Choice(choice.clone()))]);
    }
    Ok(match ask(context, message, takes_text).await? {
        Some(Answer::Choice(text) | Answer::Text(text)) => Some(text),
        _ => None,
    })
}

/// The answer comes through the conversation's log, from whichever front end shows the question.
async fn ask(context: &ToolContext, message: Message, takes_text: bool) -> Result<Option<Answer>> {
    let store = &context.store;
    let task = context.task.clone();
    let send = move |db: &Db| {
        let message = message.with_trust(db.trust_of(&task)?);
        let id = db.send_for(
            Cause::Question { takes_text, person: Some(task.person.clone()) },
            &task.conversation,
            message,
        )?;
        db.let_messages_pass_job(&task.conversation)?;
        Ok(id)
    };
    let id = store.run(send).await?;
    let answer = move |db: &Db| Ok(db.log_entry(id)?.and_then(|question| question.answer));
    let in_time =
        tokio::time::timeout(context.viewer.config.security.approval_timeout, store.until(Queue::MESSAGES, answer));
    context.turns.set_asking(context.task.id, true);
    let waited = context.stop.run_until_cancelled(in_time).await;
    context.turns.set_asking(context.task.id, false);
    let outcome = match waited {
        Some(Ok(answer)) => return answer.map(Some),
        Some(Err(_)) => "⌛ No answer in time, so no",
        None if context.closing.is_cancelled() => "Cancelled by a restart",
        None => "Cancelled",
    };
    // A press may have come at the last moment, and the message then says that it counted.
    store.run(move |db| db.close_buttons(id, outcome).and_then(|_| answer(db))).await
}
