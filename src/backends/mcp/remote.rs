//! Relays between MCP's two transports: lines on standard input and output, and streamable HTTP.

use std::{cell::RefCell, collections::BTreeMap, io::Write};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::{
    Method, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    engine::fetch::Network,
    sys::{
        http,
        json_rpc::{MAX_MCP_MESSAGE_BYTES, Message, RpcError},
        proxy::Proxy,
        redact,
    },
};

const SESSION: &str = "mcp-session-id";

struct Server<'a> {
    url: Url,
    network: Network<'a>,
    /// The answer to `initialize` adds the session and the version of the protocol.
    headers: RefCell<HeaderMap>,
}

#[derive(Serialize, Deserialize)]
pub struct Remote {
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Those in the two above. The server may repeat them.
    pub secrets: Vec<String>,
    pub private_hosts: Option<Vec<String>>,
    pub proxy: BTreeMap<String, String>,
}

pub async fn relay(Remote { url, headers: written, secrets, private_hosts, proxy }: Remote) -> Result<()> {
    secrets.iter().for_each(|secret| redact::register(secret));
    let mut headers = HeaderMap::new();
    for (name, value) in written {
        headers.insert(name.parse::<reqwest::header::HeaderName>()?, value.parse()?);
    }
    headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let (proxy, _) = Proxy::from_variables(|name| proxy.get(name).cloned());
    let network = Network { proxy: &proxy, private_hosts: private_hosts.as_deref() };
    let server = &Server { url: url.parse()?, network, headers: headers.into() };
    let mut lines = FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_MCP_MESSAGE_BYTES));
    let mut open = futures_util::stream::FuturesUnordered::new();
    loop {
        let line = tokio::select! {
            line = lines.next() => line,
            Some(sent) = open.next() => { sent?; continue }
        };
        let Some(line) = line else { return Ok(()) };
        let message: Value = serde_json::from_str(&line?)?;
        // A request may take long. Anything else must arrive before what follows it.
        if is_request(&message) {
            open.push(server.pass_on(message));
        } else {
            server.pass_on(message).await?;
        }
    }
}

fn is_request(message: &Value) -> bool {
    message.get("id").is_some() && message.get("method").is_some()
}

fn print(message: &Value) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", redact::text(&message.to_string()))?)
}

impl Server<'_> {
    /// A request always gets an answer, if only an error.
    async fn pass_on(&self, message: Value) -> Result<()> {
        match self.exchange(&message).await {
            Err(error) if is_request(&message) => {
                let result = Err(RpcError::internal(format!("{error:#}")));
                print(&Message::Response { id: message["id"].clone(), result }.into_json())?;
                // The agent then connects anew for its next call.
                ensure!(!error.is::<SessionEnded>(), error);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    async fn exchange(&self, message: &Value) -> Result<()> {
        let headers = self.headers.borrow().clone();
        let has_session = headers.contains_key(SESSION);
        let request = self.network.request(Method::POST, &self.url).await?.headers(headers).json(message);
        let response =
            request.send().await.map_err(reqwest::Error::without_url).context("the server does not answer")?;
        ensure!(!(has_session && response.status() == 404), SessionEnded);
        ensure!(response.status().is_success(), "the server answered {}", response.status());
        if let Some(session) = response.headers().get(SESSION) {
            self.headers.borrow_mut().insert(SESSION, session.clone());
        }
        if !is_request(message) {
            return Ok(());
        }
        if !response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let body = http::body(response, MAX_MCP_MESSAGE_BYTES).await?.context("the answer is over 20 MB")?;
            return self.receive(&body, message).map(drop);
        }
        let bytes = response.bytes_stream().map_err(|error| std::io::Error::other(error.without_url()));
        let mut lines =
            FramedRead::new(StreamReader::new(bytes), LinesCodec::new_with_max_length(MAX_MCP_MESSAGE_BYTES));
        let mut data = String::new();
        loop {
            let line = lines.next().await.context("the server broke off its answer")??;
            data.extend(line.strip_prefix("data:"));
            ensure!(data.len() <= MAX_MCP_MESSAGE_BYTES, "the answer is over 20 MB");
            if line.is_empty()
                && !data.trim().is_empty()
                && self.receive(std::mem::take(&mut data).as_bytes(), message)?
            {
                return Ok(());
            }
        }
    }

    /// Returns whether it is the answer to `request`.
    fn receive(&self, bytes: &[u8], request: &Value) -> Result<bool> {
        let message: Value = serde_json::from_slice(bytes).context("the answer is not JSON")?;
        if let Some(version) = message["result"]["protocolVersion"].as_str()
            && request["method"] == "initialize"
        {
            self.headers.borrow_mut().insert("mcp-protocol-version", version.parse()?);
        }
        print(&message).map(|()| message["id"] == request["id"] && message.get("method").is_none())
    }
}

#[derive(Debug)]
struct SessionEnded;

impl std::fmt::Display for SessionEnded {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the server has ended the session; call the tool again")
    }
}
