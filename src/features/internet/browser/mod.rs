//! Chromium, driven through the Playwright MCP server. Evie calls only the few tools that are named here.

pub mod proxy;
pub mod tools;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::settings::Internet;
use crate::{
    engine::{config::Config, people::viewer::Viewer},
    sys::{
        json_rpc::{Connection, MAX_MCP_MESSAGE_BYTES},
        process, text,
    },
};

const CALL_TIME: Duration = Duration::from_secs(90);
const CHROMIUM: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const ADVICE: &str = "The manual's page on the web says how to install the browser.";

/// Dropping it ends the server and Chromium, and removes all that they have written.
pub struct Browser {
    connection: Connection,
    proxy: proxy::Proxy,
    _home: TempDir,
    /// The address of the page, as of the last look at it.
    pub url: Option<Url>,
}

pub enum Step<'a> {
    Open(&'a Url),
    Click { element: &'a str },
    Type { element: &'a str, text: &'a str, submit: bool },
    Back,
    Look,
}

fn chromium(config: &Config) -> Result<PathBuf> {
    let path = config.env.get("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).flat_map(|dir| CHROMIUM.map(|name| dir.join(name)));
    candidates.find(|file| file.is_file()).with_context(|| format!("Chromium is not installed. {ADVICE}"))
}

impl Browser {
    pub async fn start(viewer: &Viewer) -> Result<Self> {
        let settings = viewer.settings::<Internet>().browser.as_ref().context("internet.browser is off.")?;
        let proxy = proxy::Proxy::start(viewer.private_hosts.clone()).await?;
        // Not in the state: Chromium makes a socket here, whose path must be short.
        let home = TempDir::with_prefix("evie-browser-")?;
        let launch = json!({
            "executablePath": chromium(&viewer.config)?,
            "headless": true,
            "chromiumSandbox": settings.has_sandbox,
            // Loopback must not go around the gate, and neither must WebRTC or QUIC.
            "proxy": { "server": format!("socks5://{}", proxy.address), "bypass": "<-loopback>" },
            "args": ["--force-webrtc-ip-handling-policy=disable_non_proxied_udp", "--webrtc-ip-handling-policy=disable_non_proxied_udp", "--disable-quic"],
        });
        let context = json!({ "acceptDownloads": false, "serviceWorkers": "block" });
        let setup = json!({ "browser": { "browserName": "chromium", "isolated": true, "launchOptions": launch, "contextOptions": context } });
        tokio::fs::write(home.path().join("config.json"), setup.to_string()).await?;

        let mut command = process::command(&settings.command);
        command.args(["--config=config.json", "--image-responses=omit", "--snapshot-mode=none", "--no-webmcp"]);
        let passed = ["PATH", "LANG", "FONTCONFIG_FILE"]
            .into_iter()
            .filter_map(|name| Some((name, viewer.config.env.get(name)?)));
        command
            .env_clear()
            .envs(passed)
            .env("HOME", home.path())
            .env("TMPDIR", home.path())
            .env("TZ", viewer.zone.name());
        command.current_dir(home.path());
        let missing = || format!("{} cannot be started. {ADVICE}", settings.command.display());
        let mut connection =
            Connection::open("the browser", &mut command, MAX_MCP_MESSAGE_BYTES).with_context(missing)?;
        in_time(connection.initialize_mcp()).await.with_context(missing)?;
        Ok(Self { connection, proxy, _home: home, url: None })
    }

    /// Returns the page afterwards, as an outline in which each element has a `ref`.
    pub async fn take(&mut self, step: Step<'_>) -> Result<String> {
        let done = match step {
            Step::Open(url) => self.call("browser_navigate", json!({ "url": url.as_str() })).await,
            Step::Click { element } => self.call("browser_click", json!({ "target": element })).await,
            Step::Type { element, text, submit } => {
                self.call("browser_type", json!({ "target": element, "text": text, "submit": submit })).await
            }
            Step::Back => self.call("browser_navigate_back", json!({})).await,
            Step::Look => Ok(String::new()),
        };
        self.url = None;
        let refusal = self.proxy.take_refusal();
        done.map_err(|error| refusal.clone().map_or(error, anyhow::Error::msg))?;
        let page = self.call("browser_snapshot", json!({})).await?;
        self.url = page.lines().find_map(|line| line.strip_prefix("- Page URL: ")).and_then(|url| Url::parse(url).ok());
        Ok(refusal.map(|why| format!("[Part of the page is missing: {why}]\n")).unwrap_or_default() + &page)
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<String> {
        let request = self.connection.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let result = in_time(request).await?;
        let text: String =
            result["content"].as_array().into_iter().flatten().filter_map(|it| it["text"].as_str()).collect();
        if result["isError"] == true && text.to_lowercase().contains("sandboxing failed") {
            bail!("Chromium's sandbox does not work here. To run it without, set internet.browser_sandbox = false.");
        }
        ensure!(result["isError"] != true, "The browser failed: {}", text::clip(&text, 1000));
        Ok(text)
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(CALL_TIME, work).await.ok().context("The browser did not answer in time.")?;
    result.context("The browser failed")
}
