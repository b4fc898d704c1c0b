//! The services that Evie calls herself.

use std::sync::Arc;

use anyhow::Context;
use chrono::TimeDelta;

use super::{Finding, Verdict};
use crate::{
    config::Config,
    domain::timing,
    services::{
        browser::{Browser, Step},
        calendar, forge, git,
        mail::{Connection, INBOX},
        mcp, search,
        transcription::{self, Recording},
    },
    sys::{clock::Clock, text},
    telegram,
};

pub async fn telegram(config: Arc<Config>) -> Vec<Finding> {
    let Some(bot) = &config.telegram else { return Vec::new() };
    let name = telegram::try_token(bot, &config.proxy).await;
    vec![Finding::of("Telegram", name.map(|name| format!("the token works for @{name}")))]
}

pub async fn internet(config: Arc<Config>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if config.internet.search.is_some() {
        let hits = search::search(&config, "wikipedia").await;
        findings.push(Finding::of(
            "Web search",
            hits.map(|hits| format!("a search gave {}", text::count(hits.len(), "result"))),
        ));
    }
    if config.internet.browser.is_some() {
        let look = async { Browser::start(&config).await?.take(Step::Look).await };
        findings.push(Finding::of("Browser", look.await.map(|_| "Chromium starts, and shows a page".into())));
    }
    findings
}

pub async fn calendars(config: Arc<Config>) -> Vec<Finding> {
    let today = timing::day(Clock::system().now(), config.zone);
    let mut findings = Vec::new();
    for calendar in &config.calendars {
        let subject = format!("Calendar {}", calendar.name);
        findings.push(match calendar::events_of(&config, calendar, today, today + TimeDelta::days(30)).await {
            Ok(events) if !events.problems.is_empty() => {
                Finding::new(subject, Verdict::Warn, events.problems.join(" "))
            }
            events => Finding::of(
                subject,
                events.map(|it| format!("{} in the next 30 days", text::count(it.found.len(), "event"))),
            ),
        });
    }
    findings
}

pub async fn mailboxes(config: Arc<Config>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for mailbox in config.mailboxes() {
        let unread = async {
            let mut server = Connection::open(mailbox).await?;
            server.select(INBOX, false).await?;
            Ok(format!("{} unread in the inbox", server.search("UNSEEN").await?.len()))
        };
        findings.push(Finding::of(format!("Mailbox {}", mailbox.name), unread.await));
    }
    findings
}

pub async fn remotes(config: Arc<Config>) -> Vec<Finding> {
    let try_remote = async |remote| {
        let branches = git::try_remote(&config, remote).await?;
        Ok(if branches == 0 { "the remote answers, and is empty".into() } else { "the remote answers".into() })
    };
    let mut findings = Vec::new();
    if let Some(sync) = &config.sync {
        findings.push(Finding::of("Sync", try_remote(&sync.remote).await));
    }
    for repo in &config.repos {
        findings.push(Finding::of(format!("Repository {}", repo.name), try_remote(&repo.remote).await));
        if let Some(forge) = repo.forge.as_ref().filter(|forge| forge.token.is_some()) {
            let items = forge::Client { config: &config, forge }.items("open", |_| true).await;
            findings.push(Finding::of(format!("Issues of {}", repo.name), items.map(|_| "the token works".into())));
        }
    }
    findings
}

pub async fn transcription(config: Arc<Config>) -> Vec<Finding> {
    let Some(server) = &config.transcription else { return Vec::new() };
    let recording = Recording { name: "silence.wav".into(), mime: "audio/wav", bytes: second_of_silence() };
    let heard = transcription::transcribe(server, &config.proxy, recording).await;
    let heard =
        heard.with_context(|| format!("check base_url, api_key and model ({}) in [transcription]", server.model));
    vec![Finding::of("Transcription", heard.map(|_| format!("{} takes a recording", server.model)))]
}

/// A WAV file: mono, 16 kHz, 16 bits.
fn second_of_silence() -> Vec<u8> {
    const BYTES: u32 = 32_000;
    let header: [&[u8]; 9] = [
        b"RIFF",
        &(BYTES + 36).to_le_bytes(),
        b"WAVEfmt \x10\0\0\0",
        b"\x01\0\x01\0",
        &16_000u32.to_le_bytes(),
        &BYTES.to_le_bytes(),
        b"\x02\0\x10\0",
        b"data",
        &BYTES.to_le_bytes(),
    ];
    [header.concat(), vec![0; BYTES as usize]].concat()
}

pub async fn mcp_servers(config: Arc<Config>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for server in &config.mcp_servers {
        let tried = mcp::try_out(config.clone(), server.clone()).await;
        findings.push(Finding::of(format!("MCP server {}", server.name), tried.map(|()| "it answers".into())));
    }
    findings
}
