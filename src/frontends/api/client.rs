//! The clients' end of the control socket.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    serve::SocketPath,
    wire::{Line, NO_TASK, Sent, Until},
};
use crate::engine::{config::Config, ids::MessageId, layout, log::conversation::Conversation};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    token: String,
    _socket: Arc<SocketPath>,
}

/// Which part of a conversation's log to read.
pub struct Follow {
    /// The daemon keeps a cursor under this name.
    pub reader: Option<&'static str>,
    pub start: Start,
    pub until: Until,
}

pub enum Start {
    AtCursor,
    After(Option<MessageId>),
}

impl Client {
    /// `None` if nothing listens.
    pub async fn connect(config: &Config, socket_name: &str) -> Result<Option<Self>> {
        let state = &config.state_dir;
        let connect = async {
            let socket = SocketPath::in_dir(state, socket_name)?;
            tokio::net::UnixStream::connect(&socket.path).await?;
            Ok::<_, std::io::Error>((socket, std::fs::read_to_string(state.join(layout::API_TOKEN))?))
        };
        let (socket, token) = match connect.await {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                bail!("{} belongs to another user; run this as the user that Evie runs as", state.display())
            }
            Err(_) => return Ok(None),
            Ok(found) => found,
        };
        let http =
            reqwest::Client::builder().unix_socket(socket.path.clone()).tls_built_in_root_certs(false).build()?;
        Ok(Some(Self { http, token: token.trim().into(), _socket: socket.into() }))
    }

    pub async fn of_daemon(config: &Config) -> Result<Self> {
        Self::connect(config, layout::SOCKET).await?.context("Evie is not running; `evie run` starts her")
    }

    fn request(&self, method: Method, path: &[&str], query: &[(&str, String)]) -> Result<RequestBuilder> {
        let mut url = Url::parse("http://evie/v1")?;
        url.path_segments_mut().ok().context("the URL has no path")?.extend(path);
        Ok(self.http.request(method, url).query(query).bearer_auth(&self.token))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        Ok(answer(self.request(Method::GET, path, &[])?.timeout(TIMEOUT)).await?.json().await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, String)], body: &Value) -> Result<T> {
        Ok(answer(self.request(Method::POST, path, query)?.json(body).timeout(TIMEOUT)).await?.json().await?)
    }

    /// For work that has a time limit of its own.
    pub async fn post_and_wait<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        Ok(answer(self.request(Method::POST, path, &[])?).await?.json().await?)
    }

    pub async fn send(&self, conversation: &Conversation, text: &str) -> Result<Sent> {
        self.post(&["conversations", &conversation.to_string(), "messages"], &[], &json!({ "text": text })).await
    }

    pub async fn press(&self, message: MessageId, button: usize) -> Result<Sent> {
        self.post(&["messages", &message.to_string(), "buttons", &button.to_string()], &[], &Value::Null).await
    }

    pub async fn follow(
        &self,
        conversation: &Conversation,
        follow: Follow,
    ) -> Result<impl Stream<Item = Result<Line>> + Unpin + use<>> {
        // The API takes 0 for the log's beginning, and for "until caught up".
        let mut query = Vec::new();
        query.extend(follow.reader.map(|name| ("reader", name.to_owned())));
        if let Start::After(cursor) = follow.start {
            query.push(("after", cursor.map_or(0, |id| id.0).to_string()));
        }
        match follow.until {
            Until::Disconnect => {}
            Until::CaughtUp => query.push(("task", NO_TASK.to_string())),
            Until::EndOf(turn) => query.push(("task", turn.to_string())),
        }
        self.lines(&["conversations", &conversation.to_string(), "stream"], &query).await
    }

    pub async fn lines<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
    ) -> Result<impl Stream<Item = Result<T>> + Unpin + use<T>> {
        let response = answer(self.request(Method::GET, path, query)?).await?;
        let lines = FramedRead::new(
            StreamReader::new(response.bytes_stream().map_err(std::io::Error::other)),
            LinesCodec::new(),
        );
        Ok(lines.map(|line| Ok(serde_json::from_str(&line.ok().context(GONE)?)?)))
    }
}

pub const GONE: &str = "Evie has stopped. What you sent is kept, and is answered when she runs again";

async fn answer(request: RequestBuilder) -> Result<Response> {
    let response =
        request.send().await.map_err(reqwest::Error::without_url).context("Evie does not answer on her socket")?;
    if response.status().is_success() {
        return Ok(response);
    }
    let text = response.text().await?;
    bail!("{}", serde_json::from_str::<Value>(&text).unwrap_or_default()["error"].as_str().unwrap_or(&text))
}
