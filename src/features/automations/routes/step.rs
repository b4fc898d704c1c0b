//! The slow part of each of a route's actions: what needs a model, a server, a script or a file.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    action::{ModelCall, RouteAction, RouteText},
    perform,
    plan::{self, Prepared},
    route::Route,
    store::Event,
};
use crate::{
    engine::{
        files::{
            handle::{Notes, NotesHandle},
            memory,
        },
        ids::TurnId,
        journal::on_servers,
        log::{conversation::Conversation, message::Attachment},
        people::{person::Person, viewer::Viewer},
        queue::{
            Ending,
            task::{NewTask, Origin},
            turn::State,
        },
        store::{Db, Store},
        trust::Trust,
    },
    features::{
        automations::uploads,
        mail::{self, MailAction},
        notes::{move_note, plan_move},
    },
    prompt_script::{self, Trigger},
    sys::{blocking, portable, safe_fs, template::Template},
};

const MAX_CALL_TRIES: usize = 3;

/// One route at work on one event.
pub struct Step<'a> {
    pub store: &'a Store,
    /// As of the first action, so that a reload does not change the rest.
    pub viewer: &'a Viewer,
    pub notes: &'a NotesHandle,
    pub route: &'a Route,
    pub event: &'a Event,
    pub target: &'a Conversation,
}

impl Step<'_> {
    /// Returns what was done, in words, if the action is finished with that.
    pub async fn take(
        &self,
        action: &RouteAction,
        context: &mut Value,
        prepared: &mut Prepared,
    ) -> Result<Option<String>> {
        let (viewer, route) = (self.viewer, self.route);
        Ok(match action {
            RouteAction::Call(call) => {
                context["result"] = self.call(call, context).await?;
                None
            }
            RouteAction::Mail(change, argument) => Some(self.mail(*change, argument.as_ref(), context).await?),
            RouteAction::MoveNote { from, to } => Some(self.move_note(from, to, context).await?),
            RouteAction::Mqtt(publish) => Some(perform::mqtt(viewer, route, publish, context).await?),
            RouteAction::Http(request) => Some(perform::http(viewer, route, request, context).await?),
            RouteAction::Run(script) => Some(perform::script(viewer, script, self.target, context).await?),
            RouteAction::Message { text, with_picture } => {
                if *with_picture {
                    match self.picture().await {
                        Ok(picture) => prepared.attachment = Some(picture),
                        // The message may be an alarm, so it goes out all the same.
                        Err(error) => prepared.done.push(format!("sent no picture: {error:#}")),
                    }
                }
                prepared.message = self.printed(text, context).await?;
                None
            }
            RouteAction::Prompt(text) => {
                prepared.prompt = self.printed(text, context).await?;
                None
            }
            RouteAction::Set(_) | RouteAction::Publish(_) | RouteAction::Save(_) => None,
        })
    }

    async fn picture(&self) -> Result<Attachment> {
        let payload = self.event.payload.clone();
        self.notes.run(move |notes| uploads::attachment(notes.viewer, &payload)).await
    }

    /// `None` unless `text` is a script. That finds the event in a file.
    async fn printed(&self, text: &RouteText, context: &Value) -> Result<Option<String>> {
        let RouteText::Script(script) = text else { return Ok(None) };
        let (_file, script_context) = perform::for_script(self.viewer, self.target, context).await?;
        prompt_script::resolve_script(script, &script_context).await.map(Some)
    }

    async fn call(&self, call: &ModelCall, context: &Value) -> Result<Value> {
        let route = self.route;
        let script_context = self.viewer.prompt_context(Trigger::SystemPrompt, Some(self.target));
        let system_prompt = match &call.system_prompt {
            Some(source) => Some(prompt_script::resolve(source, &script_context).await?),
            None => None,
        };
        let (template, values) = (call.prompt.clone(), context.clone());
        let task = NewTask {
            conversation: self.target.clone(),
            person: route.person(),
            origin: Origin::Call {
                name: route.name.clone(),
                cause: route.cause(),
                hops: self.event.hops,
                model: call.model.clone(),
                picture: uploads::picture_of(&self.event.payload),
                system_prompt,
                agent: route.setup.as_ref().map(|setup| setup.agent.clone()),
            },
            prompt: blocking::run(move || plan::prompt(&template, &values)).await??.labelled,
            trust: Trust::Untrusted,
            repeats: None,
            words: String::new(),
        };
        self.ask_model(call, task).await
    }

    /// One call without tools. With a schema, a wrong answer is shown to the model, and it tries again.
    async fn ask_model(&self, call: &ModelCall, mut task: NewTask) -> Result<Value> {
        let Some(schema) = &call.schema else { return self.answer(task).await.map(Value::String) };
        task.prompt = format!("[Answer with JSON alone, matching this schema: {}]\n{}", schema.source, task.prompt);
        let mut result = schema.read(&self.answer(task.clone()).await?);
        for _ in 1..MAX_CALL_TRIES {
            let Err(flaw) = result else { break };
            let prompt = format!("[Your last answer was refused: {flaw:#}]\n{}", task.prompt);
            result = schema.read(&self.answer(NewTask { prompt, ..task.clone() }).await?);
        }
        result.with_context(|| format!("no answer matched the schema in {MAX_CALL_TRIES} tries"))
    }

    async fn answer(&self, task: NewTask) -> Result<String> {
        let id = self.store.run_retrying(move |db| db.enqueue(&task)).await?;
        let done = self.store.finished(id).await?;
        ensure!(done.state == State::Done, "the call (task {id}) failed: {}", done.error.unwrap_or_default());
        Ok(done.result.unwrap_or_default())
    }

    /// Records a turn that has ended already, and that no agent ever gets.
    fn turn(&self) -> impl FnOnce(&Db, &str) -> Result<TurnId> + use<> {
        let origin = Origin::Job(Box::new(self.route.job(self.event.hops)));
        let task = NewTask { origin, trust: Trust::Untrusted, ..NewTask::message(self.target, &Person::Owner, "") };
        move |db, what| {
            let id = db.enqueue(&NewTask { prompt: what.into(), ..task })?;
            db.end_turn(id, &Ending::Done(String::new())).map(|_| id)
        }
    }

    /// Returns what was done, in words.
    async fn mail(&self, action: MailAction, argument: Option<&Template>, context: &Value) -> Result<String> {
        let id = self.event.payload["id"].as_str().context("mail needs an event whose payload has a mail's id")?;
        let argument = argument.map(|template| template.render(context)).transpose()?;
        let (viewer, turn) = (self.notes.viewer(), self.turn());
        let plan = async || mail::plan_change(&viewer, id, action, argument.as_deref()).await;
        let call = format!("route/{}/{}/{id}", self.route.name, self.event.id);
        let line = on_servers::perform(self.store, &viewer, call, |db, change| turn(db, &change.line), plan).await?;
        Ok(line.unwrap_or("the mail is so already".into()))
    }

    /// Returns what was done, in words.
    async fn move_note(&self, from: &Template, to: &Template, context: &Value) -> Result<String> {
        let (from, to, turn) = (from.render_path(context)?, to.render_path(context)?, self.turn());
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
        self.notes.run(work).await
    }
}
