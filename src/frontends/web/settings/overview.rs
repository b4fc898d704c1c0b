//! The page that lists all settings, each with its health, and a person's browsers.

use anyhow::Result;
use askama::Template;

use super::setup;
use crate::{
    backends::pi::Pi,
    engine::{
        people::{self, budget, names, viewer::Viewer},
        store::Db,
        turn::{default_model::usual_model, model_health},
    },
    features::{
        accounts,
        calendar::CalendarSettings,
        internet::{self, Internet, SearchEngine},
        mail::MailSettings,
        reminders::find_brief,
        sync::{self, SyncSettings},
    },
    frontends::{
        telegram,
        web::{
            login::{self, Browser},
            page::{Frame, Reply, show},
            visitor::Visitor,
        },
    },
    sys::text,
};

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage {
    frame: Frame,
    /// The page at which the first run was left.
    step: Option<String>,
    rows: Vec<Row>,
    privacy: String,
    browsers: Vec<Browser>,
}

struct Row {
    /// As in its page's address.
    name: &'static str,
    title: &'static str,
    value: String,
    condition: Condition,
}

/// What is known of a part's health.
pub enum Condition {
    Unknown,
    Works,
    Problem(String),
}

impl Condition {
    pub fn of(visitor: &Visitor, part: &str) -> Self {
        let health = visitor.sender.health.part(part).unwrap_or_default();
        match health.problem {
            Some(problem) => Self::Problem(text::one_line(&problem, 400)),
            None if health.last_success.is_some() => Self::Works,
            None => Self::Unknown,
        }
    }

    /// A problem of any, or else that all work.
    fn of_all(all: impl Iterator<Item = Self>) -> Self {
        let weight = |condition: &Self| match condition {
            Self::Works => 0,
            Self::Unknown => 1,
            Self::Problem(_) => 2,
        };
        all.max_by_key(weight).unwrap_or(Self::Unknown)
    }
}

/// `None` until one is named or has been used.
pub fn model_name(db: &Db, viewer: &Viewer) -> Result<Option<String>> {
    Ok(viewer.default_agent.model.clone().or(usual_model(db, &viewer.config, &Pi)?))
}

fn row(name: &'static str, title: &'static str, value: impl Into<String>) -> Row {
    Row { name, title, value: value.into(), condition: Condition::Unknown }
}

fn rows_of_everybody(db: &Db, visitor: &Visitor) -> Result<Vec<Row>> {
    let viewer = &visitor.viewer;
    let (mailboxes, calendars) =
        (&viewer.settings::<MailSettings>().mailboxes, &viewer.settings::<CalendarSettings>().calendars);
    let names =
        Vec::from_iter(mailboxes.iter().map(|it| it.name.as_str()).chain(calendars.iter().map(|it| it.name.as_str())));
    let value = if names.is_empty() { "No mail or calendar yet".into() } else { text::clip(&names.join(", "), 200) };
    let conditions =
        accounts::own_accounts(viewer).into_iter().map(|it| Condition::of(visitor, &accounts::health_name(it)));
    let brief = find_brief(db, viewer)?;
    Ok(vec![
        Row { condition: Condition::of_all(conditions), ..row("accounts", "Accounts", value) },
        row("brief", "Morning brief", brief.map_or("Off".into(), |brief| brief.rhythm(db.now, viewer.zone))),
    ])
}

fn rows_of_the_owner(db: &Db, visitor: &Visitor) -> Result<Vec<Row>> {
    let (viewer, config) = (&visitor.viewer, &visitor.viewer.config);
    let with_health = |part: &str, row: Row| Row { condition: Condition::of(visitor, part), ..row };
    let bot = match db.fact(&names::bot_name())? {
        _ if !config.has_bot() => "Off".into(),
        _ if people::allowed_users(db, config)?.is_empty() => "Waits for you to pair".into(),
        name => format!("@{}", name.unwrap_or_default()),
    };
    let notes = match &viewer.settings::<SyncSettings>().sync {
        Some(sync) => format!("In step with {}", sync.remote.url),
        None => "Not synced".into(),
    };
    let search = match &viewer.settings::<Internet>().search {
        Some(SearchEngine::Searxng(_)) => "SearXNG",
        Some(SearchEngine::Brave { .. }) => "Brave",
        None => "Off",
    };
    let fallbacks =
        if config.pi.fallback_models.is_empty() { "None".into() } else { config.pi.fallback_models.join(", ") };
    let limits = [
        config.budget.daily_cost.map(|cost| format!("${cost:.2}")),
        config.budget.daily_tokens.map(|it| format!("{it} tokens")),
    ];
    let limits = Vec::from_iter(limits.into_iter().flatten()).join(" or ");
    let mut budget =
        row("budget", "Budget", if limits.is_empty() { "No limit".into() } else { format!("{limits} a day") });
    if budget::is_spent(db, viewer)? {
        budget.condition = Condition::Problem("Today's is spent, so jobs wait until midnight.".into());
    }
    let address = config.public_url().map_or("Not set".into(), |url| url.origin().ascii_serialization());
    Ok(vec![
        with_health(
            model_health::HEALTH,
            row("model", "Model", model_name(db, viewer)?.unwrap_or("None chosen".into())),
        ),
        row("fallbacks", "Fallback models", fallbacks),
        budget,
        row("timezone", "Time zone", viewer.zone.name()),
        with_health(sync::HEALTH, row("notes", "Notes", notes)),
        with_health(telegram::HEALTH, row("telegram", "Telegram", bot)),
        with_health(internet::SEARCH_HEALTH, row("search", "Web search", search)),
        row("address", "Web address", address),
        row("backup", "Backup", "Download all that a new machine needs"),
    ])
}

pub async fn open(visitor: Visitor) -> Reply {
    let page = |db: &Db, visitor: &Visitor| {
        let mut rows = rows_of_everybody(db, visitor)?;
        if visitor.is_owner() {
            rows.extend(rows_of_the_owner(db, visitor)?);
        }
        Ok(SettingsPage {
            frame: visitor.frame("settings", "Settings"),
            step: setup::step(db, visitor)?,
            rows,
            privacy: names::who_sees_what(db, &visitor.viewer, &visitor.home.chat)?,
            browsers: login::browsers(db, visitor)?,
        })
    };
    show(visitor.query(page).await?)
}
