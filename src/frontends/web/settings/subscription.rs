//! Logging in to a subscription. pi leads through it, and this page shows what pi says and asks.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use askama::Template;
use axum::{
    Form,
    extract::{Path, Query, State},
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{model, told};
use crate::{
    backends::pi::catalog::{self, Errand, Hint, Line, Question},
    engine::failure::Advice,
    frontends::web::{
        Web,
        page::{Frame, Problem, Reply, show},
        visitor::Owner,
    },
};

const HERE: &str = "/settings/model/login";
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(Clone)]
struct Login {
    provider: String,
    answers: mpsc::UnboundedSender<Value>,
    progress: watch::Sender<Progress>,
    _task: Arc<AbortOnDropHandle<()>>,
}

#[derive(Clone, Default)]
struct Progress {
    /// Counts what pi has said.
    seen: usize,
    hints: Vec<Hint>,
    question: Option<Question>,
    end: Option<Result<(), String>>,
}

async fn follow(mut errand: Errand, progress: watch::Sender<Progress>) {
    let listen = async {
        while let Some(line) = errand.next().await? {
            progress.send_modify(|progress| {
                progress.seen += 1;
                match line {
                    Line::Question(question) => progress.question = Some(question),
                    Line::Hint(Hint { text, link }) => {
                        progress.hints.push(Hint { text, link: link.filter(|link| link.starts_with("https://")) });
                    }
                    _ => {}
                }
            });
        }
        anyhow::Ok(())
    };
    let end = tokio::time::timeout(PATIENCE, listen).await.context("it was not finished in 15 minutes").flatten();
    progress.send_modify(|progress| {
        progress.seen += 1;
        progress.end = Some(end.map_err(|error| format!("The login has failed, so start it again: {error:#}")));
    });
}

fn providers_page(id: &str) -> Reply<String> {
    let is_id = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_id.then(|| format!("{}/provider/{id}", model::HERE)).ok_or(Problem::not_found("pi knows no such provider."))
}

pub async fn begin(State(web): State<Web>, Owner(visitor): Owner, Path(provider): Path<String>) -> Reply {
    providers_page(&provider)?;
    // An earlier try may hold the port that pi listens on.
    web.drafts.clear(&visitor);
    let errand = Errand::log_in(&visitor.viewer, &provider).await?;
    let (answers, progress) = (errand.answers.clone(), watch::Sender::default());
    let task = AbortOnDropHandle::new(tokio::spawn(follow(errand, progress.clone())));
    web.drafts.put(&visitor, Login { provider, answers, progress, _task: Arc::new(task) });
    Ok(Redirect::to(HERE).into_response())
}

#[derive(Template)]
#[template(path = "settings/subscription.html")]
struct LoginPage {
    frame: Frame,
    progress: Progress,
}

pub async fn open(State(web): State<Web>, Owner(visitor): Owner) -> Reply {
    let Some(login) = web.drafts.get::<Login>(&visitor) else { return Ok(Redirect::to(model::HERE).into_response()) };
    let progress = login.progress.borrow().clone();
    let Some(end) = progress.end else {
        return show(LoginPage { frame: super::frame_below(&visitor, model::HERE, "Log in"), progress });
    };
    let outcome = end.map(|()| "You are logged in. Now choose a model.".into()).map_err(|why| Advice(why).into());
    Ok(visitor.go_to(&providers_page(&login.provider)?, outcome))
}

#[derive(Deserialize)]
pub struct Answer {
    answer: String,
}

pub async fn answer(State(web): State<Web>, Owner(visitor): Owner, Form(Answer { answer }): Form<Answer>) -> Reply {
    if let Some(login) = web.drafts.get::<Login>(&visitor) {
        login.progress.send_modify(|progress| {
            if progress.question.take().is_some() {
                let _ = login.answers.send(answer.trim().into());
            }
        });
    }
    Ok(Redirect::to(HERE).into_response())
}

#[derive(Deserialize)]
pub struct Seen {
    seen: usize,
}

/// Sends a line once pi has said more than the page shows.
pub async fn wait(State(web): State<Web>, Owner(visitor): Owner, Query(Seen { seen }): Query<Seen>) -> Reply {
    let progress = web.drafts.get::<Login>(&visitor).map(|login| login.progress.subscribe());
    Ok(visitor.stream(|out| async move {
        if let Some(mut progress) = progress {
            let _ = progress.wait_for(|progress| progress.seen != seen).await;
        }
        Ok(out.send(json!({ "hasNews": true })).await?)
    }))
}

pub async fn log_out(Owner(visitor): Owner, Path(provider): Path<String>) -> Reply {
    let page = providers_page(&provider)?;
    let outcome = catalog::log_out(&visitor.viewer, &provider).await;
    Ok(visitor.go_to(&page, outcome.map(|()| "You are logged out.".into()).map_err(told)))
}
