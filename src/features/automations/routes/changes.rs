//! A route's actions that can be undone: `mail` and `move_note`. Each gets a turn of its own, for `/changes`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{route::Route, store::Event};
use crate::{
    engine::{
        files::{
            handle::{Notes, NotesHandle},
            memory,
        },
        ids::TurnId,
        journal::on_servers,
        log::conversation::Conversation,
        people::person::Person,
        queue::{
            Ending,
            task::{NewTask, Origin},
        },
        store::{Db, Store},
        trust::Trust,
    },
    features::{
        mail::change,
        notes::moving::{move_note, plan_move},
    },
    sys::{portable, safe_fs},
};

pub struct Changer<'a> {
    pub store: &'a Store,
    pub notes: &'a NotesHandle,
    pub route: &'a Route,
    pub event: &'a Event,
    pub target: &'a Conversation,
    pub context: &'a Value,
}

impl Changer<'_> {
    /// Records a turn that has ended already, and that no agent ever gets.
    fn turn(&self) -> impl FnOnce(&Db, &str) -> Result<TurnId> + use<> {
        let origin = Origin::Job(Box::new(self.route.job(self.event.hops)));
        let task = NewTask { origin, trust: Trust::Untrusted, ..NewTask::message(self.target, &Person::Owner, "") };
        move |db, what| {
            let id = db.enqueue(&NewTask { prompt: what.into(), ..task })?;
            db.end_turn(id, &Ending::Done(String::new())).map(|_| id)
        }
    }

    /// This and the next return their outcome.
    pub async fn mail(&self) -> Result<Option<String>> {
        let Some((action, argument)) = &self.route.mail else { return Ok(None) };
        let id = self.event.payload["id"].as_str().context("mail needs an event whose payload has a mail's id")?;
        let argument = argument.as_ref().map(|template| template.render(self.context)).transpose()?;
        let (viewer, turn) = (self.notes.viewer(), self.turn());
        let plan = async || change::plan(&viewer, id, *action, argument.as_deref()).await;
        let call = format!("route/{}/{}/{id}", self.route.name, self.event.id);
        let line = on_servers::perform(self.store, &viewer, call, |db, change| turn(db, &change.line), plan).await?;
        Ok(Some(line.unwrap_or("the mail is so already".into())))
    }

    pub async fn move_note(&self) -> Result<Option<String>> {
        let Some([from, to]) = &self.route.move_note else { return Ok(None) };
        let (from, to, turn) = (from.render_path(self.context)?, to.render_path(self.context)?, self.turn());
        let work = move |notes: Notes| {
            let agent = &notes.viewer.default_agent;
            if !agent.workspace.join(&from).exists() {
                return Ok(format!("there is no {} to move", from.display()));
            }
            // An event may have put any sign in the name.
            let to = match notes.check_name(&safe_fs::real_path(&agent.workspace.join(&to))?) {
                Ok(()) => to,
                Err(_) => PathBuf::from(
                    Vec::from_iter(
                        to.to_string_lossy()
                            .split('/')
                            .map(|part| if part.is_empty() { String::new() } else { portable::name(part) }),
                    )
                    .join("/"),
                ),
            };
            let plan = plan_move(notes, agent, &from.to_string_lossy(), &to.to_string_lossy())?;
            let is_memory = [&plan.from, &plan.to].iter().any(|real| memory::is_memory(notes.viewer, real));
            ensure!(!is_memory, "a route does not move an instruction file");
            let done = format!("moved {} to {}", from.display(), to.display());
            let turn = notes.store.run_blocking(|db| turn(db, &done))?;
            let moved = move_note(notes, &notes.editor(Some(turn))?, agent, &plan);
            notes.close_turn(turn).and(moved).map(|_| done)
        };
        self.notes.run(work).await.map(Some)
    }
}
