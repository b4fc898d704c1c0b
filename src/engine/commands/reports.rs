//! Commands that only show something. None needs the agent.

use anyhow::Result;
use chrono::Datelike;

use super::{Commit, Input, table::Invocation};
use crate::{
    engine::{
        files::{daily_log, handle::Notes},
        journal::receipt::Approval,
        log::message::Message,
        people::{self, budget, viewer::Viewer},
        queue::turn::State,
        store::Db,
        trust::Trust,
    },
    sys::{text, timing},
};

const MAX_LOG_LINES: usize = 40;
const ASK_IN_PRIVATE: &str = "That covers every chat, so ask me in private.";

pub async fn status(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let (viewer, held) = (sender.viewer.clone(), sender.notes.run(|notes| notes.all_held_memory()).await?);
    Ok(input.reply_with(move |db, input| {
        let mut report = status_report(db, &viewer, input)?;
        if people::rights_in(db, &viewer.config, &input.person, &input.conversation)?.sees_reports {
            for Approval { warning, button } in held {
                report = report.and_plain(warning).and_buttons([button]);
            }
        }
        Ok(report)
    }))
}

pub async fn usage(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let viewer = sender.viewer.clone();
    Ok(input.reply_with(move |db, input| usage_report(db, &viewer, input)))
}

fn status_report(db: &Db, viewer: &Viewer, Input { conversation, .. }: &Input) -> Result<Message> {
    let settings = db.settings(conversation)?;
    let agent = people::agent_for(db, viewer, conversation, &settings)?;
    let open: Vec<_> = db
        .open_turns()?
        .into_iter()
        .filter(|turn| turn.conversation == *conversation && turn.kind.answers_in_chat())
        .collect();
    let waiting = open.iter().filter(|turn| turn.state == State::Queued).count();
    let model = settings.model.as_ref().or(agent.model.as_ref()).or(settings.last_model.as_ref());
    let context = match (settings.context_tokens, settings.context_window) {
        (0, _) | (_, 0) => "empty".into(),
        (used, window) => format!("{used} of {window} tokens ({}%)", used * 100 / window),
    };
    let today = budget::total(&budget::spent_since(db, viewer, budget::today(db, viewer))?);
    let mut lines = vec![
        match open.len() - waiting {
            0 if waiting == 0 => "Idle.".into(),
            0 => format!("{waiting} waiting."),
            _ => format!("Working; {waiting} waiting."),
        },
        format!(
            "Model: {}",
            model.map_or(if agent.acp.is_some() { "the agent's default" } else { "pi's default" }, String::as_str)
        ),
        format!("Context: {context}"),
        format!("Cost: ${:.4} in this conversation, ${:.4} today", settings.cost, today.cost),
        format!("Mode: {}", format!("{:?}", agent.mode).to_lowercase()),
        format!("Time zone: {}", viewer.zone),
    ];
    lines.extend(settings.fallback.as_ref().map(|model| format!("Standing in for the model: {model}")));
    lines.extend((agent.name != viewer.default_agent.name).then(|| format!("Agent: {}", agent.name)));
    lines.extend(settings.thinking.as_ref().map(|level| format!("Thinking: {level}")));
    let flags = [
        (settings.plan, "Plan mode is on; /plan switches it off."),
        (
            settings.trust < Trust::Own,
            "Outside content has come in, so I ask before I pass on words of my own. /new ends that.",
        ),
        (settings.network, "The network is allowed until /new."),
        (budget::is_spent(db, viewer)?, "Today's budget is spent; jobs are paused."),
    ];
    lines.extend(flags.into_iter().filter(|(holds, _)| *holds).map(|(_, line)| line.into()));
    Ok(Message::plain(lines.join("\n")))
}

fn usage_report(db: &Db, viewer: &Viewer, input: &Input) -> Result<Message> {
    if !people::rights_in(db, &viewer.config, &input.person, &input.conversation)?.sees_reports {
        return Ok(Message::plain(ASK_IN_PRIVATE));
    }
    let today = budget::today(db, viewer);
    let mut message = Message::default();
    for (period, since) in [("Today", today), ("This month", today.with_day(1).unwrap_or(today))] {
        let spent = budget::spent_since(db, viewer, since)?;
        let lines: String = spent.iter().take(30).map(|(spender, usage)| format!("\n• {spender}: {usage}")).collect();
        message = message.and_plain(format!("{period}: {}{lines}", budget::total(&spent)));
    }
    if let Some(member) = viewer.member() {
        return Ok(
            message.and_plain(member.cap.map_or("You have no limit.".into(), |cap| format!("Your limit: {cap}")))
        );
    }
    let limits = [
        viewer.config.budget.daily_cost.map(|cost| format!("${cost}")),
        viewer.config.budget.daily_tokens.map(|tokens| format!("{tokens} tokens")),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    Ok(if limits.is_empty() { message } else { message.and_plain(format!("Daily limit: {}", limits.join(" or "))) })
}

pub async fn log(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let reader = input.clone();
    Ok(input.reply(sender.notes.run(move |notes| log_report(notes, &reader)).await?))
}

fn log_report(notes: Notes, input: &Input) -> Result<Message> {
    let rights = notes
        .store
        .run_blocking(|db| people::rights_in(db, &notes.viewer.config, &input.person, &input.conversation))?;
    if !rights.sees_reports {
        return Ok(Message::plain(ASK_IN_PRIVATE));
    }
    let log = daily_log::read(
        notes.viewer,
        timing::day(notes.store.now(), notes.viewer.zone),
        &input.conversation,
        rights.sees_other_chats,
    )?;
    let earlier = log.len().saturating_sub(MAX_LOG_LINES);
    let shown = log.get(earlier..).unwrap_or_default().join("\n");
    Ok(Message::plain(match earlier {
        _ if shown.is_empty() => "Nothing has happened today.".into(),
        0 => shown,
        _ => format!("Today's log has {} more; these are the last:\n{shown}", text::count(earlier, "line")),
    }))
}
