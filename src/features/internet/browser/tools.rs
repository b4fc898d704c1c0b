//! The browser's tools. There is none that runs a script, uploads a file or saves one.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Browser, Step};
use crate::{
    engine::{
        config::agent::Agent,
        people::viewer::Viewer,
        policy::{Effect, arguments},
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::{
            Trust,
            provenance::{Provenance, SeenIn},
        },
    },
    features::internet::{addresses, settings::Internet, tools},
    sys::text,
};

fn offered(viewer: &Viewer, description: &str) -> Option<String> {
    viewer.settings::<Internet>().browser.as_ref().map(|_| description.into())
}

/// The server would also take a selector, which is code.
fn check_element(element: &str) -> Result<()> {
    let is_ref = element.len() <= 20
        && element.chars().all(|c| c.is_ascii_alphanumeric())
        && element.ends_with(char::is_numeric);
    ensure!(is_ref, "Give the element's ref from the page, such as e12.");
    Ok(())
}

/// The open page, and the element's host if that is certain.
async fn place_of(context: &ToolContext, element: &str) -> Result<(Url, Option<String>)> {
    check_element(element)?;
    let url = context.state::<Option<Browser>>().lock().await.as_ref().and_then(|browser| browser.url.clone());
    let url = url.context("No page is open. Use browser_open.")?;
    // A ref such as f1e2 is in a frame, which may be another host's.
    let host = if element.starts_with('f') { None } else { arguments::host_of(url.as_str()) };
    Ok((url, host))
}

async fn take(context: &ToolContext, step: Step<'_>, part: Option<usize>) -> Result<Output> {
    let browser = context.state::<Option<Browser>>();
    let mut running = browser.lock().await;
    let work = async {
        if running.is_none() {
            ensure!(
                matches!(step, Step::Open(_)),
                "No page is open: the browser closes after each answer. Use browser_open."
            );
            *running = Some(Browser::start(&context.viewer).await?);
        }
        running.as_mut().context("The browser has ended")?.take(step).await
    };
    let page = context.stop.run_until_cancelled(work).await.context("The turn was stopped.")??;
    let page = text::part(&page, part, "use browser_read")?;
    // The links alone: the page also shows what the model has typed.
    let links = page.lines().filter_map(|line| line.trim().strip_prefix("- /url: "));
    context.remember_addresses(links.collect::<Vec<_>>().join(" "), Provenance::Seen(SeenIn::Page)).await?;
    Ok(page.into())
}

#[derive(Deserialize, JsonSchema)]
pub struct Open {
    /// The address
    url: String,
}

impl Tool for Open {
    const NAME: &str = "browser_open";
    const DESCRIPTION: &str =
        "Open a page in the browser, where fetch_url is not enough. Returns its outline, with a ref for each element.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;
    const CAN_RUN_BESIDE: bool = false;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        offered(viewer, Self::DESCRIPTION)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        addresses::opening(context, &tools::parse_address(&self.url)?, false).await
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        take(context, Step::Open(&tools::parse_address(&self.url)?), None).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    /// Of a long page
    part: Option<usize>,
    /// Go back to the page before first
    #[serde(default)]
    back: bool,
}

impl Tool for Read {
    const NAME: &str = "browser_read";
    const DESCRIPTION: &str = "Read the browser's page again, or go back.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;
    const CAN_RUN_BESIDE: bool = false;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        offered(viewer, Self::DESCRIPTION)
    }

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(""))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        take(context, if self.back { Step::Back } else { Step::Look }, self.part).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Click {
    /// The element's, such as e12
    r#ref: String,
}

impl Tool for Click {
    const NAME: &str = "browser_click";
    const DESCRIPTION: &str = "Click a link or a button in the browser.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;
    const CAN_RUN_BESIDE: bool = false;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        offered(viewer, Self::DESCRIPTION)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let (url, host) = place_of(context, &self.r#ref).await?;
        let summary = format!("click on a page of {}", url.host_str().unwrap_or_default());
        Ok(Intent { host, ..Intent::new(addresses::clicking(context, url).await?, &self.r#ref).saying(summary) })
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        take(context, Step::Click { element: &self.r#ref }, None).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Type {
    /// The field's, such as e12
    r#ref: String,
    /// What to type
    text: String,
    /// Then press Enter
    #[serde(default)]
    submit: bool,
}

impl Tool for Type {
    const NAME: &str = "browser_type";
    const DESCRIPTION: &str = "Type into a field in the browser.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;
    const CAN_RUN_BESIDE: bool = false;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        offered(viewer, Self::DESCRIPTION)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let (url, host) = place_of(context, &self.r#ref).await?;
        let summary = format!("type this into a page of {}", url.host_str().unwrap_or_default());
        Ok(Intent {
            host,
            ..Intent::new(Effect::Fetch { address: Provenance::Composed, is_one_too_many: false }, &self.text)
                .saying(summary)
        })
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        take(context, Step::Type { element: &self.r#ref, text: &self.text, submit: self.submit }, None).await
    }
}
