//! The pages that are a [`KeysForm`].

use anyhow::Result;
use askama::Template;
use futures_util::FutureExt;

use super::form::{ADDRESS, Field, KeysForm, Kind};
use crate::{
    engine::{config::stored::BOT_TOKEN, people::viewer::Viewer},
    features::{
        git::Transport,
        internet::{Internet, SEARCH_HEALTH, SearchEngine},
        sync::{NotesSync, SyncSettings},
    },
    frontends::{
        doctor::{Finding, machine, model, services},
        web::{page::Markup, visitor::Visitor},
    },
    sys::{blocking, clock::Clock, disk, timing},
};

/// Stands for a secret that is there.
const SET: &str = "set";

pub const ALL: &[KeysForm] = &[TIMEZONE, NOTES, TELEGRAM, FALLBACKS, BUDGET, SEARCH, WEB_ADDRESS];

const TIMEZONE: KeysForm = KeysForm {
    name: "timezone",
    title: "Time zone",
    about: "Reminders and the morning brief go by it.",
    fields: &[Field {
        key: "timezone",
        label: "Time zone",
        hint: "A region and a large city, such as Europe/Berlin or America/Chicago.",
        kind: Kind::Text,
        value: |viewer| viewer.zone.name().into(),
    }],
    health: None,
    check: |viewer| {
        let now = format!("it is {} in {}", timing::local(Clock::system().now(), viewer.zone), viewer.zone);
        async { vec![Finding::of("Time zone", Ok(now))] }.boxed()
    },
};

const NOTES: KeysForm = KeysForm {
    name: "notes",
    title: "Notes",
    about: "If your notes are in a git repository, I can fetch them from there and keep both in step.",
    fields: &[
        Field {
            key: "sync.remote",
            label: "Repository",
            hint: "git@HOST:ME/NAME.git, for which I show you a deploy key, or an https address.",
            kind: Kind::Text,
            value: |viewer| of_sync(viewer, |sync| Some(sync.remote.url.clone())),
        },
        Field {
            key: "sync.token",
            label: "Access token",
            hint: "Only for an https address. It must be allowed to read and write.",
            kind: Kind::Secret { goes_to: Some("sync.remote") },
            value: |viewer| {
                of_sync(viewer, |sync| {
                    matches!(sync.remote.transport, Transport::Http { credentials: Some(_) }).then(|| SET.into())
                })
            },
        },
        Field {
            key: "sync.branch",
            label: "Branch",
            hint: "Leave it empty for the repository's default.",
            kind: Kind::Text,
            value: |viewer| of_sync(viewer, |sync| sync.remote.branch.clone()),
        },
    ],
    health: None,
    check: |viewer| {
        let check = async move {
            let mut findings = machine::folders(viewer.clone()).await;
            findings.retain(|finding| finding.subject == "Notes");
            findings.extend(services::sync(&viewer).await);
            findings
        };
        check.boxed()
    },
};

const TELEGRAM: KeysForm = KeysForm {
    name: "telegram",
    title: "Telegram",
    about: "With a bot of your own, you can write to me in Telegram and reminders ring there. Members need it too. To make \
            one, send /newbot to @BotFather in Telegram, and choose a name.",
    fields: &[Field {
        key: BOT_TOKEN,
        label: "Bot token",
        hint: "From @BotFather. It looks like 123456:ABC-DEF….",
        kind: Kind::Secret { goes_to: None },
        value: |viewer| if viewer.config.has_bot() { SET.into() } else { String::new() },
    }],
    health: None,
    check: |viewer| match viewer.config.has_bot() {
        true => services::telegram(viewer).boxed(),
        false => {
            async { vec![Finding::of("Telegram", Err(anyhow::anyhow!("paste the token from @BotFather")))] }.boxed()
        }
    },
};

const FALLBACKS: KeysForm = KeysForm {
    name: "fallbacks",
    title: "Fallback models",
    about: "These take over, in order, while the usual model is out of reach. To add one of another provider, choose it \
            under Model and press Add as a fallback.",
    fields: &[Field {
        key: "pi.fallback_models",
        label: "Models",
        hint: "As provider/model-id, with commas between them.",
        kind: Kind::List,
        value: |viewer| viewer.config.pi.fallback_models.join(", "),
    }],
    health: None,
    check: |viewer| {
        let check = async move {
            let mut findings = Vec::new();
            for name in &viewer.config.pi.fallback_models {
                findings.push(model::model(&viewer, Some(name)).await);
            }
            findings
        };
        check.boxed()
    },
};

const BUDGET: KeysForm = KeysForm {
    name: "budget",
    title: "Budget",
    about: "Once either limit is reached, scheduled jobs and guests wait until midnight. Your own messages are still \
            answered. Empty means no limit.",
    fields: &[
        Field {
            key: "budget.daily_cost",
            label: "US dollars a day",
            hint: "Such as 0.50.",
            kind: Kind::Text,
            value: |viewer| viewer.config.budget.daily_cost.map(|cost| cost.to_string()).unwrap_or_default(),
        },
        Field {
            key: "budget.daily_tokens",
            label: "Tokens a day",
            hint: "For a model that has no price, such as 500000.",
            kind: Kind::Text,
            value: |viewer| viewer.config.budget.daily_tokens.map(|tokens| tokens.to_string()).unwrap_or_default(),
        },
    ],
    health: None,
    check: |_| async { Vec::new() }.boxed(),
};

const SEARCH: KeysForm = KeysForm {
    name: "search",
    title: "Web search",
    about: "To search the web I need one of these two. With Docker, the line EVIE_SEARXNG=on in .env starts a SearXNG \
            beside me, which I then use by myself.",
    fields: &[
        Field {
            key: "internet.searxng_url",
            label: "SearXNG server",
            hint: "Such as http://nas.lan:8080.",
            kind: Kind::Text,
            value: |viewer| match &viewer.settings::<Internet>().search {
                Some(SearchEngine::Searxng(url))
                    if url.password().is_some() || viewer.config.locked.contains("internet.searxng_url") =>
                {
                    url.origin().ascii_serialization()
                }
                _ => viewer.config.stored.text("internet.searxng_url").unwrap_or_default().into(),
            },
        },
        Field {
            key: "internet.brave_api_key",
            label: "Key for Brave Search",
            hint: "From Brave's Search API.",
            kind: Kind::Secret { goes_to: None },
            value: |viewer| match viewer.settings::<Internet>().search {
                Some(SearchEngine::Brave { .. }) => SET.into(),
                _ => String::new(),
            },
        },
    ],
    health: Some(SEARCH_HEALTH),
    check: |viewer| async move { Vec::from_iter(services::search(&viewer).await) }.boxed(),
};

const WEB_ADDRESS: KeysForm = KeysForm {
    name: "address",
    title: "Web address",
    about: "My links into this app start with it, so it should work on everybody's phone.",
    fields: &[Field {
        key: ADDRESS,
        label: "Address",
        hint: "Such as http://nas.lan:7463, or https://evie.example.org behind a proxy.",
        kind: Kind::Text,
        value: |viewer| viewer.config.public_url().map(|url| url.origin().ascii_serialization()).unwrap_or_default(),
    }],
    health: None,
    check: |_| async { Vec::new() }.boxed(),
};

fn of_sync(viewer: &Viewer, value: fn(&NotesSync) -> Option<String>) -> String {
    viewer.settings::<SyncSettings>().sync.as_ref().and_then(value).unwrap_or_default()
}

#[derive(Template)]
#[template(path = "settings/notes.html")]
struct NotesStatus {
    folder: String,
    /// Files and folders at its top.
    count: usize,
}

pub async fn about_the_notes(visitor: &Visitor) -> Result<Markup> {
    let dir = visitor.viewer.notes_dir.clone();
    let folder = dir.display().to_string();
    let is_shown =
        |path: &std::path::PathBuf| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."));
    Markup::of(&NotesStatus {
        folder,
        count: blocking::run(move || disk::entries(&dir).filter(is_shown).count()).await?,
    })
}
