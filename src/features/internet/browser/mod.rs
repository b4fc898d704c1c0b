//! Chromium, driven through the Playwright MCP server. Evie calls only the few tools that are named here.

pub mod proxy;
pub mod tools;

use std::{path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use reqwest::Url;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::settings::Internet;
use crate::{
    engine::{config::Config, people::viewer::Viewer},
    sys::{
        process::{self, Tree},
        text,
    },
};

const CALL_TIME: Duration = Duration::from_secs(90);
const MAX_ANSWER_BYTES: usize = 20_000_000;
const CHROMIUM: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const ADVICE: &str = "The manual's page on the web says how to install the browser.";

/// Dropping it ends the server and Chromium, and removes all that they have written.
pub struct Browser {
    _tree: Tree,
    input: ChildStdin,
    output: FramedRead<ChildStdout, LinesCodec>,
    last_id: u64,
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
        command.current_dir(home.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let missing = || format!("{} cannot be started. {ADVICE}", settings.command.display());
        let mut tree = Tree::spawn(&mut command).with_context(missing)?;
        let (input, output) = tree.stdin.take().zip(tree.stdout.take()).with_context(missing)?;
        let output = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_ANSWER_BYTES));
        let mut browser = Self { _tree: tree, input, output, last_id: 0, proxy, _home: home, url: None };
        let client = json!({ "name": "evie", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        browser.request("initialize", hello).await.with_context(missing)?;
        browser.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?;
        Ok(browser)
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
        let result = self.request("tools/call", json!({ "name": tool, "arguments": arguments })).await?;
        let text: String =
            result["content"].as_array().into_iter().flatten().filter_map(|it| it["text"].as_str()).collect();
        if result["isError"] == true && text.to_lowercase().contains("sandboxing failed") {
            bail!("Chromium's sandbox does not work here. To run it without, set internet.browser_sandbox = false.");
        }
        ensure!(result["isError"] != true, "The browser failed: {}", text::clip(&text, 1000));
        Ok(text)
    }

    async fn send(&mut self, message: Value) -> Result<()> {
        self.input.write_all(format!("{message}\n").as_bytes()).await.context("The browser has ended")
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })).await?;
        let answer = async {
            loop {
                let line = self.output.next().await.context("The browser has ended")??;
                let mut message: Value = serde_json::from_str(&line).unwrap_or_default();
                if message["id"] == self.last_id && message.get("method").is_none() {
                    ensure!(message.get("error").is_none(), "The browser failed: {}", message["error"]["message"]);
                    return Ok(message["result"].take());
                }
            }
        };
        tokio::time::timeout(CALL_TIME, answer).await.ok().context("The browser did not answer in time.")?
    }
}
