//! `read_status`: what a person would look up to learn why something did or did not happen.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        events::event::{self, Pattern},
        live::Health,
        people::{self, budget, person::Person, viewer::Viewer},
        queue::{task::Task, turn::State},
        store::Db,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::{
        automations::{self, Automations, recent_events},
        reminders::visible_schedules,
    },
    sys::{redact, text, timing},
};

const MAX_EVENTS: usize = 15;
const RECENT_TURNS: usize = 100;
/// Of each kind.
const MAX_LINES: usize = 40;

#[derive(Deserialize, JsonSchema)]
pub struct ReadStatus {
    /// In place of all that, the latest events on this topic and what each route did. # is all
    events: Option<String>,
    /// In place of all that, this set-up's TOML
    setup: Option<String>,
}

impl Tool for ReadStatus {
    const NAME: &str = "read_status";
    const DESCRIPTION: &str = "See Evie's own status: health, budget, set-ups, sources, routes, schedules and failures. \
        Use it to learn why a reminder or a message did not come.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(self.events.clone().or(self.setup.clone()).unwrap_or_default()))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let (viewer, health, task) = (context.notes.viewer(), context.health.clone(), context.task.clone());
        let make = move |db: &Db| {
            let sees_all = people::rights_in(db, &viewer.config, &task.person, &task.conversation)?.sees_other_chats;
            let mut report =
                Report { db, viewer: &viewer, task: &task, sees_all, lines: Vec::new(), trust: Trust::Own };
            match (&self.events, &self.setup) {
                (Some(topics), _) => report.events(topics.trim().parse()?)?,
                (None, Some(name)) => report.toml(name.trim())?,
                (None, None) => report.overview(&health)?,
            }
            Ok(Output { text: redact::text(&report.lines.join("\n")), trust: report.trust })
        };
        context.store.run(make).await
    }
}

struct Report<'a> {
    db: &'a Db<'a>,
    viewer: &'a Viewer,
    task: &'a Task,
    /// It is the owner, in private.
    sees_all: bool,
    lines: Vec<String>,
    trust: Trust,
}

impl Report<'_> {
    fn list(&mut self, heading: &str, mut lines: Vec<String>) {
        self.lines.push(format!("{heading}:{}", if lines.is_empty() { " none" } else { "" }));
        let more = lines.split_off(lines.len().min(MAX_LINES)).len();
        self.lines.extend(lines.iter().map(|line| format!("- {}", text::one_line(line, 400))));
        self.lines.extend((more > 0).then(|| format!("- and {more} more")));
    }

    fn toml(&mut self, name: &str) -> Result<()> {
        let all = automations::visible_setups(self.db, self.viewer, &self.task.person, &self.task.conversation)?;
        let found = all.iter().find(|setup| setup.stored.name.to_lowercase() == name.to_lowercase());
        self.lines.push(found.map_or("There is no such set-up.".into(), |setup| setup.stored.toml.clone()));
        Ok(())
    }

    fn events(&mut self, pattern: Pattern) -> Result<()> {
        let Self { db, viewer, task, .. } = *self;
        let chat = &task.conversation.chat;
        let pattern = match people::person_of(db, &viewer.config, chat)? {
            _ if self.sees_all => pattern,
            person if person == task.person && person != Person::Owner => pattern.in_private(chat),
            _ => anyhow::bail!("Events are only shown in a private chat."),
        };
        let events = recent_events(db, &pattern, MAX_EVENTS)?;
        self.lines.extend(
            events.is_empty().then(|| "There are no such events. source/NAME/# covers all of a source's.".into()),
        );
        for event in events {
            self.trust = Trust::Outside;
            let topic = event::split_private(&event.topic).map_or(event.topic.as_str(), |(_, topic)| topic);
            let payload = text::one_line(&redact::text(&event.payload.to_string()), 300);
            let outcomes =
                event.outcomes.iter().flatten().map(|outcome| format!("route {}: {}", outcome.route, outcome.text));
            self.list(
                &format!("{} {topic} {payload}; the routes that listened", timing::local(event.time, viewer.zone)),
                outcomes.collect(),
            );
        }
        Ok(())
    }

    fn overview(&mut self, health: &Health) -> Result<()> {
        let Self { db, viewer, task, sees_all, .. } = *self;
        self.lines.push(format!("Evie {}, time zone {}.", env!("CARGO_PKG_VERSION"), viewer.zone));
        self.lines.extend(
            budget::is_spent(db, viewer)?.then(|| "Today's budget is spent, so jobs wait until midnight.".into()),
        );
        let own = automations::visible_setups(db, viewer, &task.person, &task.conversation)?;
        // A problem can quote a server.
        if own.iter().any(|setup| automations::problem_of(setup, health).is_some()) {
            self.trust = Trust::Outside;
        }
        self.list(
            "Set-ups",
            own.iter().map(|it| format!("{}: {}", it.stored.name, automations::condition_of(it, health))).collect(),
        );
        let mut schedules = visible_schedules(db, self.viewer)?;
        schedules.retain(|entry| sees_all || entry.target.as_ref() == Some(&task.conversation));
        self.trust = schedules.iter().fold(self.trust, |trust, entry| trust.min(entry.trust));
        self.list("Schedules", schedules.iter().map(|entry| entry.describe(db.now, viewer.zone)).collect());
        if sees_all { self.whole_daemon(health) } else { Ok(()) }
    }

    fn whole_daemon(&mut self, health: &Health) -> Result<()> {
        let Self { db, viewer, .. } = *self;
        let parts = health.parts();
        let mut turns = db.recent_turns(RECENT_TURNS)?;
        turns.retain(|turn| turn.id != self.task.id && !matches!(turn.state, State::Done | State::Stopped));
        if parts.values().any(|part| part.problem.is_some()) || turns.iter().any(|turn| turn.error.is_some()) {
            self.trust = Trust::Outside;
        }
        self.list(
            "Parts",
            parts.iter().map(|(name, part)| format!("{name}: {}", part.problem.as_deref().unwrap_or("ok"))).collect(),
        );
        let routes = viewer.settings::<Automations>().routes.iter().filter(|route| route.setup.is_none());
        let topics = |on: &[Pattern]| Vec::from_iter(on.iter().map(Pattern::as_str)).join(", ");
        self.list(
            "Routes of the config file",
            routes.map(|route| format!("{}, on {}", route.name, topics(&route.on))).collect(),
        );
        let turns = turns.iter().map(|turn| {
            let (time, error) = (timing::local(turn.created, viewer.zone), turn.error.as_deref().unwrap_or_default());
            format!("{time}, turn {} for {}: {} {error}", turn.id, turn.cause.clone(), turn.state)
        });
        self.list("Recent work that has failed or is not done", turns.collect());
        let fired = recent_events(db, &"timer/#".parse()?, MAX_EVENTS)?;
        let fired = fired.iter().map(|event| format!("{} {}", timing::local(event.time, viewer.zone), event.topic));
        self.list("Schedules that have fired lately, each to the chat in which it was made", fired.collect());
        let refused =
            db.refused()?.into_iter().map(|it| format!("to {}: {}", it.conversation, it.refusal.unwrap_or_default()));
        self.list("Messages that Telegram refused", refused.collect());
        self.lines.push(format!("Messages that wait to be sent: {}", db.unsent_count()?));
        Ok(())
    }
}
