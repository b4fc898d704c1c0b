//! The services that Evie calls herself.

use anyhow::{Context, anyhow};
use chrono::TimeDelta;

use super::{Finding, Verdict};
use crate::{
    backends::mcp,
    engine::people::viewer::Viewer,
    features::{
        calendar::{self, CalendarSettings, Events},
        git,
        internet::{self, Browser, Internet, Step},
        mail::{self, MailSettings},
        repos::{self, RepoSettings},
        speech::{self, Recording, SpeechSettings},
        sync::SyncSettings,
    },
    frontends::telegram,
    sys::{clock::Clock, text, timing, tls::Untrusted},
};

pub async fn telegram(viewer: Viewer) -> Vec<Finding> {
    let Some(bot) = viewer.config.needed_bot() else { return Vec::new() };
    let name = telegram::try_token(bot, &viewer.config.proxy).await;
    vec![Finding::of("Telegram", name.map(|name| format!("the token works for @{name}")))]
}

pub async fn search(viewer: &Viewer) -> Option<Finding> {
    viewer.settings::<Internet>().search.as_ref()?;
    let hits = internet::search(viewer, "wikipedia").await;
    Some(Finding::of("Web search", hits.map(|hits| format!("a search gave {}", text::count(hits.len(), "result")))))
}

pub async fn internet(viewer: Viewer) -> Vec<Finding> {
    let mut findings = Vec::from_iter(search(&viewer).await);
    if viewer.settings::<Internet>().browser.is_some() {
        let look = async { Browser::start(&viewer).await?.take(Step::Look).await };
        findings.push(Finding::of("Browser", look.await.map(|_| "Chromium starts, and shows a page".into())));
    }
    findings
}

fn with_fingerprint(error: anyhow::Error) -> anyhow::Error {
    let Some(Untrusted { fingerprint: Some(fingerprint), why }) = error.downcast_ref() else { return error };
    anyhow!(
        "its server's certificate {why}. If the server is yours and this is its fingerprint, add \
         certificate = \"{fingerprint}\" to the account"
    )
}

pub async fn calendars(viewer: Viewer) -> Vec<Finding> {
    let today = timing::day(Clock::system().now(), viewer.zone);
    let mut findings = Vec::new();
    for calendar in &viewer.settings::<CalendarSettings>().calendars {
        let subject = format!("Calendar {}", calendar.name);
        findings.push(match calendar::events_of(&viewer, calendar, today, today + TimeDelta::days(30)).await {
            Ok(events) if !events.problems.is_empty() => {
                Finding::new(subject, Verdict::Warn, events.problems.join(" "))
            }
            events => {
                let summary = |events: Events| {
                    let count = events.found.iter().filter(|found| !found.event.is_task).count();
                    let names = if events.calendars == [&*calendar.name] {
                        String::new()
                    } else {
                        format!(", in {}", events.calendars.join(", "))
                    };
                    format!("{} in the next 30 days{names}", text::count(count, "event"))
                };
                Finding::of(subject, events.map(summary).map_err(with_fingerprint))
            }
        });
    }
    findings
}

pub async fn mailboxes(viewer: Viewer) -> Vec<Finding> {
    let mut findings = Vec::new();
    for mailbox in &viewer.settings::<MailSettings>().mailboxes {
        let tried = mail::try_mailbox(mailbox).await.map_err(with_fingerprint);
        findings.push(Finding::of(format!("Mailbox {}", mailbox.name), tried));
    }
    findings
}

async fn try_remote(viewer: &Viewer, remote: &git::Remote) -> anyhow::Result<String> {
    let branches = git::try_remote(&viewer.config, remote).await?;
    Ok(if branches == 0 { "the remote answers, and is empty".into() } else { "the remote answers".into() })
}

pub async fn sync(viewer: &Viewer) -> Option<Finding> {
    let sync = viewer.settings::<SyncSettings>().sync.as_ref()?;
    Some(Finding::of("Sync", try_remote(viewer, &sync.remote).await))
}

pub async fn remotes(viewer: Viewer) -> Vec<Finding> {
    let mut findings = Vec::from_iter(sync(&viewer).await);
    for repo in &viewer.settings::<RepoSettings>().repos {
        findings.push(Finding::of(format!("Repository {}", repo.name), try_remote(&viewer, &repo.remote).await));
        if let Some(forge) = repo.forge.as_ref().filter(|forge| forge.token.is_some()) {
            let items = repos::Client { proxy: &viewer.config.proxy, forge }.items("open", |_| true).await;
            findings.push(Finding::of(format!("Issues of {}", repo.name), items.map(|_| "the token works".into())));
        }
    }
    findings
}

pub async fn transcription(viewer: Viewer) -> Vec<Finding> {
    let Some(server) = &viewer.settings::<SpeechSettings>().transcription else { return Vec::new() };
    // A second of it, in the format of Telegram's voice notes. Some servers take only WAV.
    let recording =
        Recording { name: "voice.ogg".into(), mime: "audio/ogg", bytes: include_bytes!("silence.ogg").into() };
    let heard = speech::transcribe(server, &viewer.config.proxy, recording).await;
    let heard =
        heard.with_context(|| format!("check base_url, api_key and model ({}) in [transcription]", server.model));
    vec![Finding::of("Transcription", heard.map(|_| format!("{} takes a recording", server.model)))]
}

pub async fn mcp_servers(viewer: Viewer) -> Vec<Finding> {
    let mut findings = Vec::new();
    for server in &viewer.mcp_servers {
        let tried = mcp::try_out(viewer.clone(), server.clone()).await;
        findings.push(Finding::of(format!("MCP server {}", server.name), tried.map(|()| "it answers".into())));
    }
    findings
}
