//! `evie mail`, `evie fetch` and `evie web-search`. They need no daemon.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::{fetch::FetchLimits, people::viewer::Viewer},
    features::{
        internet,
        mail::{self, MailSettings},
    },
    sys::{address, outside, redact, text},
};

#[derive(clap::Args)]
pub struct MailArgs {
    /// Words, and filters such as from:kim, folder:Archive or since:2027-03-01 [default: is:unread]
    query: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How many to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
}

#[derive(clap::Args)]
pub struct FetchArgs {
    url: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct SearchArgs {
    #[arg(required = true)]
    query: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn print(is_json: bool, value: serde_json::Value, text: String) -> Result<()> {
    outside::report()?;
    Ok(say!("{}", redact::text(&if is_json { format!("{value:#}") } else { text::visible(&text) }))?)
}

/// False if a mailbox is missing.
pub async fn mail(viewer: &Viewer, args: MailArgs) -> Result<bool> {
    ensure!(
        !viewer.settings::<MailSettings>().mailboxes.is_empty(),
        "there is no mailbox; add one under Settings in the web app, or a [[mailbox]] to the config"
    );
    let found = mail::search(viewer, &args.query.join(" "), args.limit.into()).await?;
    if args.json {
        found.problems.iter().for_each(|problem| eprintln!("warning: {}", text::visible(&redact::text(problem))));
    }
    print(args.json, json!(found.mails), found.text(viewer.zone, false))?;
    Ok(found.problems.is_empty())
}

pub async fn fetch(viewer: Viewer, args: FetchArgs) -> Result<()> {
    let url = address::parse(&args.url).context("that is no http or https address")?;
    let internet::FetchedPage { url, text } =
        internet::fetch(viewer, url, FetchLimits::PAGE, &CancellationToken::new()).await?;
    let title = text.lines().next().and_then(|line| line.strip_prefix("# ")).unwrap_or_default();
    print(args.json, json!({ "url": url.as_str(), "title": title, "text": text }), text.clone())
}

pub async fn web_search(viewer: &Viewer, args: SearchArgs) -> Result<()> {
    let hits = internet::search(viewer, &args.query.join(" ")).await?;
    print(args.json, json!(hits), internet::results_as_text(&hits))
}
