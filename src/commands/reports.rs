//! Commands that only show something. None needs pi.

use anyhow::Result;
use chrono::Datelike;

use crate::{
    budget,
    config::Config,
    ids::Conversation,
    message::{Action, Button, Message, ScheduleAction},
    notes::daily_log,
    people,
    prompt_script::PromptSource,
    scheduler,
    store::Db,
    task::State,
    text, timing,
};

/// Telegram takes 100 buttons on a message.
const MAX_SCHEDULES: usize = 25;
const MAX_LOG_LINES: usize = 40;

pub fn status(db: &Db, config: &Config, conversation: &Conversation) -> Result<Message> {
    let settings = db.settings(conversation)?;
    let agent = people::agent_for(db, config, conversation, &settings)?;
    let open: Vec<_> =
        db.open_tasks()?.into_iter().filter(|task| task.conversation == *conversation && task.speaks()).collect();
    let waiting = open.iter().filter(|task| task.state == State::Queued).count();
    let model = settings.model.as_ref().or(agent.model.as_ref()).or(settings.last_model.as_ref());
    let context = match (settings.context_tokens, settings.context_window) {
        (0, _) | (_, 0) => "empty".into(),
        (used, window) => format!("{used} of {window} tokens ({}%)", used * 100 / window),
    };
    let today = budget::total(&db.spent_since(timing::day(db.now, config.zone))?);
    let mut lines = vec![
        match open.len() - waiting {
            0 if waiting == 0 => "Idle.".into(),
            0 => format!("{waiting} waiting."),
            _ => format!("Working; {waiting} waiting."),
        },
        format!("Model: {}", model.map_or("pi's default", String::as_str)),
        format!("Context: {context}"),
        format!("Cost: ${:.4} in this conversation, ${:.4} today", settings.cost, today.cost),
        format!("Mode: {}", format!("{:?}", agent.mode).to_lowercase()),
        format!("Time zone: {}", config.zone),
    ];
    lines.extend(agent.name.as_ref().map(|name| format!("Agent: {name}")));
    lines.extend(settings.thinking.as_ref().map(|level| format!("Thinking: {level}")));
    let flags = [
        (settings.plan, "Plan mode is on; /plan switches it off."),
        (settings.marked, "Outside content has come in, so I ask more often until /new."),
        (settings.network, "The network is allowed until /new."),
        (budget::is_spent(db, config)?, "Today's budget is spent; jobs are paused."),
    ];
    lines.extend(flags.into_iter().filter(|(holds, _)| *holds).map(|(_, line)| line.into()));
    Ok(Message::plain(lines.join("\n")))
}

pub fn usage(db: &Db, config: &Config) -> Result<Message> {
    let today = timing::day(db.now, config.zone);
    let mut message = Message::default();
    for (period, since) in [("Today", today), ("This month", today.with_day(1).unwrap_or(today))] {
        let spent = db.spent_since(since)?;
        let lines: String = spent.iter().take(30).map(|(spender, usage)| format!("\n• {spender}: {usage}")).collect();
        message = message.and_plain(format!("{period}: {}{lines}", budget::total(&spent)));
    }
    let limits = [
        config.budget.daily_cost.map(|cost| format!("${cost}")),
        config.budget.daily_tokens.map(|tokens| format!("{tokens} tokens")),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    Ok(if limits.is_empty() { message } else { message.and_plain(format!("Daily limit: {}", limits.join(" or "))) })
}

pub fn schedules(db: &Db, config: &Config, conversation: &Conversation) -> Result<Message> {
    let mut entries = scheduler::visible_to(db, config, conversation)?;
    if entries.is_empty() {
        return Ok(Message::plain(
            "There are no schedules. Ask me for one: \"Remind me at five to call the dentist.\"",
        ));
    }
    entries.sort_by_cached_key(|entry| entry.next_times(db.now).next());
    let mut message = Message::default();
    for entry in entries.iter().take(MAX_SCHEDULES) {
        let name = text::one_line(&entry.schedule.name, 14);
        let id = entry.adopt(db)?;
        let button = |verb: &str, action| Button::new(format!("{verb} {name}"), Action::Schedule(id, action));
        let pause = if entry.progress.paused {
            button("Resume", ScheduleAction::Resume)
        } else {
            button("Pause", ScheduleAction::Pause)
        };
        let remove = (!entry.in_config).then(|| button("Remove", ScheduleAction::Remove));
        let about = entry.describe(db.now, config.zone);
        message = message.and_plain(match &entry.schedule.text {
            PromptSource::Literal(text) if !entry.in_config => format!("{about}\n{}", text::one_line(text, 80)),
            _ => about,
        });
        message = message.and_buttons([button("Run", ScheduleAction::Run), pause].into_iter().chain(remove));
    }
    let more = entries.len().saturating_sub(MAX_SCHEDULES);
    Ok(if more == 0 {
        message
    } else {
        message.and_plain(format!("… and {more} later ones; `evie schedules` lists all."))
    })
}

pub fn log(config: &Config) -> Result<Message> {
    let log = daily_log::read_today(config)?;
    let earlier = log.lines().count().saturating_sub(MAX_LOG_LINES);
    let shown = log.lines().skip(earlier).collect::<Vec<_>>().join("\n");
    Ok(Message::plain(match earlier {
        _ if shown.is_empty() => "Nothing has happened today.".into(),
        0 => shown,
        _ => format!("Today's log has {} more; these are the last:\n{shown}", text::count(earlier, "line")),
    }))
}
