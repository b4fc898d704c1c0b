//! Evie's tools, as an MCP server on loopback. Each call becomes a request to the dispatcher.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Result, anyhow};
use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    response::{IntoResponse, Response as HttpResponse},
    routing::post,
};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::{net::TcpListener, sync::mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    engine::backend::{
        event::{AgentEvent, Reply, Request, Response},
        launch::ToolSpec,
    },
    sys::json_rpc::{MAX_MCP_MESSAGE_BYTES, MCP_VERSION, Message, RpcError},
};

pub const NAME: &str = "evie";
const VERSIONS: [&str; 3] = [MCP_VERSION, "2025-03-26", "2025-11-25"];

pub struct ToolServer {
    pub url: String,
    pub calls: mpsc::Receiver<AgentEvent>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

struct Tools {
    specs: Vec<ToolSpec>,
    proof: String,
    calls: mpsc::Sender<AgentEvent>,
}

impl ToolServer {
    pub async fn start(specs: Vec<ToolSpec>, token: &str) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        let (sender, calls) = mpsc::channel(16);
        let tools = Arc::new(Tools { specs, proof: format!("Bearer {token}"), calls: sender });
        let serve = axum::serve(listener, Router::new().route("/mcp", post(answer)).with_state(tools));
        Ok(Self { url, calls, _serving: AbortOnDropHandle::new(tokio::spawn(serve.into_future())) })
    }
}

async fn answer(State(tools): State<Arc<Tools>>, headers: HeaderMap, body: Body) -> HttpResponse {
    if !headers.get(AUTHORIZATION).is_some_and(|given| given.as_bytes().ct_eq(tools.proof.as_bytes()).into()) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let bytes = axum::body::to_bytes(body, MAX_MCP_MESSAGE_BYTES).await.unwrap_or_default();
    let (id, method, params) = match str::from_utf8(&bytes).ok().and_then(Message::parse) {
        Some(Message::Request { id, method, params }) => (id, method, params),
        Some(_) => return StatusCode::ACCEPTED.into_response(),
        None => return StatusCode::BAD_REQUEST.into_response(),
    };
    Json(Message::Response { id, result: serve(&tools, &method, &params).await }.into_json()).into_response()
}

async fn serve(tools: &Tools, method: &str, params: &Value) -> Result<Value, RpcError> {
    Ok(match method {
        "initialize" => json!({
            "protocolVersion": VERSIONS.iter().find(|version| params["protocolVersion"] == **version).or(VERSIONS.first()),
            "capabilities": { "tools": {} },
            "serverInfo": { "name": NAME, "version": env!("CARGO_PKG_VERSION") },
        }),
        "ping" => json!({}),
        "tools/list" => {
            let listing =
                |it: &ToolSpec| json!({ "name": it.name, "description": it.description, "inputSchema": it.parameters });
            json!({ "tools": Vec::from_iter(tools.specs.iter().map(listing)) })
        }
        "tools/call" => {
            let result = tools.call(params).await;
            let is_error = result.is_err();
            json!({ "content": [{ "type": "text", "text": result.unwrap_or_else(|error| format!("{error:#}")) }], "isError": is_error })
        }
        _ => return Err(RpcError::unknown_method()),
    })
}

impl Tools {
    async fn call(&self, params: &Value) -> Result<String> {
        let spec =
            self.specs.iter().find(|spec| params["name"] == spec.name).ok_or(anyhow!("There is no such tool."))?;
        let input = Some(&params["arguments"]).filter(|input| !input.is_null()).cloned().unwrap_or(json!({}));
        let (reply, replied) = Reply::channel();
        let request = Request::Run { tool: spec.name.into(), input };
        let _ = self.calls.send(AgentEvent::Request { request, reply }).await;
        match replied.await.ok().flatten().ok_or(anyhow!("No turn is running, so the call was blocked."))?? {
            Response::Text(text) => Ok(text),
            _ => Ok(String::new()),
        }
    }
}
