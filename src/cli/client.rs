//! The CLI's end of the control socket.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    api::{Line, Sent, SocketPath},
    config::Config,
    daemon::{Daemon, Role},
    ids::{Conversation, MessageId, TaskId},
    layout,
    store::Locked,
};

const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Client {
    http: reqwest::Client,
    token: String,
    _socket: SocketPath,
}

impl Client {
    /// `None` if nothing listens.
    async fn connect(config: &Config, socket_name: &str) -> Result<Option<Self>> {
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
        Ok(Some(Self { http, token: token.trim().into(), _socket: socket }))
    }

    pub async fn of_daemon(config: &Config) -> Result<Self> {
        Self::connect(config, layout::SOCKET).await?.context("Evie is not running; `evie run` starts her")
    }

    /// Does `work` through the running daemon or, without one, through as much of one as `role` needs.
    pub async fn with<T>(config: Config, role: Role, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let config = Arc::new(config);
        let began = Instant::now();
        let mut has_waited = false;
        let daemon = loop {
            if let Some(client) = Self::connect(&config, layout::SOCKET).await? {
                return work(&client).await;
            }
            config.check().ok().context("Evie is not running, and cannot start until the config is mended")?;
            match Daemon::start(config.clone(), role).await {
                // Each try waits a second for the lock.
                Err(error) if error.is::<Locked>() && began.elapsed() < config.pi.turn_timeout => {
                    if !std::mem::replace(&mut has_waited, true) {
                        eprintln!("Waiting for another evie command to finish.");
                    }
                }
                started => break started?,
            }
        };
        let client = Self::connect(&config, role.socket()).await?.context("Evie's own socket is gone")?;
        daemon.run(work(&client)).await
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

    pub async fn send(&self, conversation: &Conversation, text: &str) -> Result<Sent> {
        self.post(&["conversations", &conversation.to_string(), "messages"], &[], &json!({ "text": text })).await
    }

    pub async fn press(&self, message: MessageId, button: usize) -> Result<Sent> {
        self.post(&["messages", &message.to_string(), "buttons", &button.to_string()], &[], &Value::Null).await
    }

    pub async fn follow(
        &self,
        conversation: &Conversation,
        after: Option<MessageId>,
        task: Option<TaskId>,
    ) -> Result<impl Stream<Item = Result<Line>> + Unpin + use<>> {
        let query = [("after", after.map(|id| id.0)), ("task", task.map(|id| id.0))];
        let query: Vec<_> = query.into_iter().filter_map(|(name, id)| Some((name, id?.to_string()))).collect();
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
