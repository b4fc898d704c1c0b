//! The owner's terminal, if `http.terminal` is on.

pub mod session;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Result, ensure};
use askama::Template;
use axum::{
    Form, Json,
    extract::{FromRequestParts, Path, Query, State},
    http::{HeaderMap, StatusCode, header::CONTENT_SECURITY_POLICY, request::Parts},
    response::{IntoResponse, Redirect},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use self::session::{Program, Session};
use super::{
    Web, assets, gate,
    page::{Frame, Problem, Reply, Tab, show},
    visitor::{Owner, Visitor},
};
use crate::{engine::failure::Advice, sys::blocking};

const MAX_TABS: usize = 8;
const INPUT_PATIENCE: Duration = Duration::from_secs(5);
/// The versions in `web/package-lock.json`; a test holds the two together.
const PACKAGES: &str = "@xterm/xterm@6.0.0 @xterm/addon-fit@0.11.0";
const MODULES: [&str; 3] =
    ["@xterm/xterm/lib/xterm.mjs", "@xterm/xterm/css/xterm.css", "@xterm/addon-fit/lib/addon-fit.mjs"];

/// By the moment at which each was opened, so that a page from before a restart reaches none of them.
#[derive(Default)]
pub struct Terminals(Mutex<BTreeMap<i64, Session>>);

impl Terminals {
    fn all(&self) -> MutexGuard<'_, BTreeMap<i64, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, id: i64, take: impl FnOnce(&Session) -> T) -> Reply<T> {
        self.all().get(&id).map(take).ok_or(Problem::not_found("This tab has been closed. Open a new one."))
    }
}

/// The owner, while the terminal is on.
pub struct Permitted {
    visitor: Visitor,
    modules_dir: PathBuf,
}

impl FromRequestParts<Web> for Permitted {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, web: &Web) -> Reply<Self> {
        let Owner(visitor) = Owner::from_request_parts(request, web).await?;
        let Some(http) = visitor.viewer.config.http.as_ref().filter(|http| http.terminal) else {
            return Err(Problem::not_found("The terminal is off. To turn it on, set terminal = true under [http]."));
        };
        Ok(Self { modules_dir: http.modules_dir.clone(), visitor })
    }
}

#[derive(Deserialize)]
pub struct Chosen {
    tab: Option<i64>,
}

#[derive(Template)]
#[template(path = "terminal.html")]
struct TerminalPage {
    frame: Frame,
    tabs: Vec<Tab>,
    current: Option<i64>,
    /// The command that installs the emulator, if that is missing.
    install: Option<String>,
}

pub async fn show_tabs(State(web): State<Web>, permitted: Permitted, Query(Chosen { tab }): Query<Chosen>) -> Reply {
    let Permitted { visitor, modules_dir } = permitted;
    let open = Vec::from_iter(web.terminals.all().iter().map(|(id, session)| (*id, session.program)));
    let current = open.iter().find(|(id, _)| Some(*id) == tab).or(open.last()).map(|(id, _)| *id);
    let as_tab = |(&(id, program), number): (&(i64, Program), usize)| {
        let name = if program == Program::Pi { "pi" } else { "Shell" };
        Tab::new(&format!("{number} {name}"), &format!("/terminal?tab={id}"), Some(id) == current)
    };
    let prefix = modules_dir.parent().unwrap_or(&modules_dir).display();
    let is_installed = MODULES.iter().all(|module| modules_dir.join(module).is_file());
    let page = TerminalPage {
        frame: visitor.frame("terminal", "Terminal"),
        tabs: open.iter().zip(1..).map(as_tab).collect(),
        current,
        install: (!is_installed).then(|| format!("npm install --ignore-scripts --prefix '{prefix}' {PACKAGES}")),
    };
    // The emulator writes its own styles.
    Ok(([(CONTENT_SECURITY_POLICY, format!("{} 'unsafe-inline'", gate::POLICY))], show(page)?).into_response())
}

pub async fn module(permitted: Permitted, Path(name): Path<String>, headers: HeaderMap) -> Reply {
    let missing = || Problem::not_found("The terminal's emulator has no such file.");
    let module = MODULES.iter().find(|module| module.rsplit('/').next() == Some(&name)).ok_or_else(missing)?;
    Ok(assets::cached(
        &name,
        tokio::fs::read(permitted.modules_dir.join(module)).await.map_err(|_| missing())?,
        &headers,
    ))
}

#[derive(Deserialize)]
pub struct Wanted {
    program: Program,
}

pub async fn start(
    State(web): State<Web>,
    Permitted { visitor, .. }: Permitted,
    Form(Wanted { program }): Form<Wanted>,
) -> Reply {
    let start = async {
        let (viewer, sandbox) = (visitor.viewer.clone(), web.sandbox);
        let command = blocking::run(move || program.command(&viewer, sandbox)).await??;
        let mut all = web.terminals.all();
        ensure!(all.len() < MAX_TABS, Advice(format!("{MAX_TABS} tabs are open. Close one first.")));
        let id = visitor.sender.store.now().timestamp_micros();
        all.insert(id, Session::start(program, command, &web.engine.registry)?);
        Ok(id)
    };
    Ok(match start.await {
        Ok(id) => Redirect::to(&format!("/terminal?tab={id}")).into_response(),
        Err(error) => visitor.go_to("/terminal", Err(error)),
    })
}

pub async fn close(State(web): State<Web>, _: Permitted, Path(id): Path<i64>) -> Redirect {
    web.terminals.all().remove(&id);
    Redirect::to("/terminal")
}

#[derive(Deserialize)]
pub struct Position {
    /// How many bytes the page has had.
    after: usize,
}

pub async fn output(
    State(web): State<Web>,
    permitted: Permitted,
    Path(id): Path<i64>,
    Query(position): Query<Position>,
) -> Reply {
    let mut output = web.terminals.with(id, |session| session.output.clone())?;
    let mut seen = position.after;
    let follow = async move |out: tokio::sync::mpsc::Sender<_>| -> Result<()> {
        // The page must not answer again what the program asked of its terminal earlier.
        let mut is_replay = true;
        loop {
            let line = {
                let output = output.borrow_and_update();
                let bytes = BASE64_STANDARD.encode(output.after(seen));
                seen = output.total;
                json!({ "bytes": bytes, "total": seen, "is_replay": is_replay, "has_ended": output.has_ended })
            };
            is_replay = false;
            out.send(line).await?;
            output.changed().await?;
        }
    };
    Ok(permitted.visitor.stream(follow))
}

#[derive(Deserialize)]
pub struct Keys {
    text: String,
    columns: u16,
    rows: u16,
    /// The page that sends them, and their number among its keys. It sends them again until it has an answer.
    place: Option<(String, u64)>,
}

pub async fn input(
    State(web): State<Web>,
    _: Permitted,
    Path(id): Path<i64>,
    Json(keys): Json<Keys>,
) -> Reply<StatusCode> {
    let (pty, typed) = web.terminals.with(id, |session| (session.pty.clone(), session.typed.clone()))?;
    let write = async {
        let mut typed = typed.lock().await;
        if let Some((page, number)) = keys.place {
            let last = typed.entry(page).or_default();
            if number <= *last {
                return Ok(());
            }
            *last = number;
        }
        pty.resize(keys.columns, keys.rows)?;
        pty.write(keys.text.as_bytes()).await
    };
    match tokio::time::timeout(INPUT_PATIENCE, write).await {
        Ok(Ok(())) => Ok(StatusCode::NO_CONTENT),
        _ => Err(Problem::Told(
            StatusCode::CONFLICT,
            "The program takes no input. Reload this page to type again, or close this tab.".into(),
        )),
    }
}

#[cfg(test)]
#[test]
fn the_advice_names_the_pinned_versions() {
    let manifest: serde_json::Value = include_str!("../../../../web/package.json").parse().unwrap();
    for (name, version) in manifest["dependencies"].as_object().unwrap() {
        assert!(
            PACKAGES.split(' ').any(|package| package == format!("{name}@{}", version.as_str().unwrap())),
            "{name}"
        );
    }
}
