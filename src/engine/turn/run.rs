//! One turn: the agent's work on a task, and on the messages that steer it.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    SessionManager,
    commands::as_typed,
    context::TurnContext,
    handover, limits,
    process::AgentProcess,
    prompt,
    record::{End, Record},
    recovery,
};
use crate::{
    engine::{
        backend::{
            Session,
            event::{AgentEvent, Request},
            launch::Prompt,
        },
        config::pi,
        failure::Advice,
        ids::TurnId,
        live::Registration,
        log::{message::Message, pending_context::ContextItem},
        people::{budget, usage::Spending},
        queue::{task::Task, turn::Usage},
        store::{Db, Queue},
        tools::{
            dispatcher::Dispatcher,
            offer::{self, Toolset},
            tool::ToolContext,
        },
        trust::Trust,
    },
    sys::text,
};

const ABORT_PATIENCE: Duration = Duration::from_secs(2);
const FORGOT: &str = "The model's server kept refusing our earlier conversation, so I have shortened it or left it out. \
    Tell me again what I seem to have lost.";

pub struct Turn<'a> {
    pub sessions: &'a SessionManager,
    pub context: TurnContext,
    pub registration: Registration,
    pub task: Task,
    /// The messages that have joined the task since it began.
    pub joined: Vec<Task>,
    pub record: Record,
    progress: Progress,
    /// That of the system prompt.
    prompt_trust: Trust,
    /// Messages that the agent has queued, and not yet put before the model.
    steering: VecDeque<Task>,
    /// A steering message that the agent took up only after it had answered the task.
    next_task: Option<Task>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    NotBegun,
    /// The agent has the prompt.
    Prompted,
    /// The model has the prompt.
    Begun,
}

impl<'a> Turn<'a> {
    pub fn new(sessions: &'a SessionManager, task: Task, context: TurnContext) -> Self {
        let registration = sessions.turns.register(task.id, &task.conversation, task.is_message());
        let expects_reasoning = context.settings.begins_in_reasoning;
        registration.turn.preview.send_modify(|preview| preview.expects_reasoning = expects_reasoning);
        // An earlier try may have said something beside its tool calls.
        let record = Record { remarks: task.result.iter().cloned().collect(), ..Record::default() };
        Self {
            sessions,
            context,
            registration,
            task,
            joined: Vec::new(),
            record,
            progress: Progress::NotBegun,
            prompt_trust: Trust::Own,
            steering: VecDeque::new(),
            next_task: None,
        }
    }

    /// The turn on which the agent is already at work, if there is one.
    pub fn successor(&mut self) -> Option<Self> {
        let task = self.next_task.take()?;
        let Record { model, fallback, .. } = &self.record;
        Some(Self {
            record: Record { model: model.clone(), fallback: fallback.clone(), was_counted: true, ..Record::default() },
            progress: Progress::Begun,
            steering: std::mem::take(&mut self.steering),
            ..Self::new(self.sessions, task, self.context.clone())
        })
    }

    pub async fn run(&mut self, process: &mut AgentProcess) -> End {
        if let Err(advice) = self.context.check_agent() {
            return End::Failed(advice.into());
        }
        let stop = self.registration.turn.stop.clone();
        let sessions = self.sessions;
        if self.progress == Progress::NotBegun {
            let early_end = tokio::select! {
                biased;
                () = stop.cancelled() => Some(End::Stopped),
                () = sessions.closing.cancelled() => Some(End::Interrupted),
                prepared = self.prepare(process) => prepared.unwrap_or_else(|error| Some(End::Failed(error))),
            };
            if let Some(end) = early_end {
                return end;
            }
        }
        let Some(session) = process.session() else { return End::Failed(anyhow!("the agent is gone")) };

        // The agent has only as many requests open as it has tool calls running, which bounds this channel.
        let (requests, received) = mpsc::unbounded_channel();
        let stop_tools = stop.child_token();
        let dispatcher = tokio::spawn(Dispatcher::new(self.tool_context(&stop_tools)).serve(received));
        let limit = self.context.viewer.config.pi.turn_timeout;
        let end = tokio::select! {
            biased;
            () = stop.cancelled() => End::Stopped,
            () = sessions.halt.cancelled() => End::Interrupted,
            () = tokio::time::sleep(limit) => {
                let limit = humantime::format_duration(limit);
                End::Failed(anyhow!("the turn took longer than {limit} (pi.turn_timeout)"))
            }
            result = self.converse(session, &requests) => result.unwrap_or_else(End::Failed),
        };
        self.registration.turn.ended.cancel();
        stop_tools.cancel();
        let abilities = self.context.abilities();
        if matches!(end, End::Stopped) || (!abilities.reports_each_call && matches!(end, End::Failed(_))) {
            match tokio::time::timeout(ABORT_PATIENCE, session.abort()).await {
                // What the agent does while it is being stopped is paid for all the same.
                Ok(Ok(events)) => {
                    for event in events {
                        self.spend(event.usage()).await;
                    }
                }
                _ => process.stop().await,
            }
        }
        // It changes files by itself, so it must have ended before the dispatcher takes its last look at them.
        if self.context.abilities().works_unseen
            && !(matches!(end, End::Answered | End::Replied(_)) && self.task.shares_session())
        {
            process.stop().await;
        }
        drop(requests);
        let _ = dispatcher.await;
        if !self.record.has_answered {
            return end;
        }
        // The answer is whole. Whatever went wrong after it, such as a compaction, only costs the process.
        if matches!(end, End::Failed(_) | End::Interrupted) {
            process.stop().await;
        }
        End::Answered
    }

    /// Starts the agent, and looks up the skill that the task names. Returns the turn's end if there is no such skill.
    async fn prepare(&mut self, process: &mut AgentProcess) -> Result<Option<End>> {
        process.session_for(&self.context).await?;
        self.prompt_trust = process.trust();
        // For an agent that works unseen, that waits for an approval.
        if self.prompt_trust < Trust::Own && !self.context.abilities().works_unseen {
            let task = self.task.clone();
            self.sessions.store.run(move |db| db.lower_trust_until_new(&task, Trust::Outside)).await?;
        }
        let session = process.session().context("the agent is gone")?;
        if !self.task.is_skill() {
            return Ok(None);
        }
        let skills = tokio::time::timeout(self.context.viewer.config.pi.turn_timeout, session.skills()).await;
        let skills =
            skills.ok().with_context(|| format!("{} did not answer in time", self.context.backend.name()))??;
        let (typed, arguments) = match self.task.clone_id() {
            Some(_) => ("/job", self.task.prompt.as_str()),
            None => self.task.prompt.split_once(char::is_whitespace).unwrap_or((&self.task.prompt, "")),
        };
        let wanted = as_typed(typed.trim_start_matches('/'));
        let Some(skill) = skills.iter().find(|skill| as_typed(&skill.name) == wanted) else {
            if let Some(advice) = self.context.viewer.hooks().find_map(|hooks| hooks.about_missing_skill(&wanted)) {
                return Ok(Some(End::Replied(advice)));
            }
            let typed = text::one_line(typed, 40);
            return Ok(Some(End::Replied(format!(
                "I do not know {typed}. /help lists the commands, and /skills the skills."
            ))));
        };
        self.task.prompt = format!("/{} {arguments}", skill.name);
        Ok(None)
    }

    fn tool_context(&self, stop: &CancellationToken) -> ToolContext {
        let SessionManager { store, workspaces, turns, health, sandbox, closing, .. } = self.sessions.clone();
        let notes = workspaces.of(&self.context.viewer);
        let task = self.task.clone();
        let agent = self.context.agent.clone();
        ToolContext {
            viewer: notes.viewer(),
            health,
            store,
            notes,
            turns,
            sandbox,
            task,
            agent,
            stop: stop.clone(),
            closing,
            denied: Default::default(),
            abilities: self.context.abilities(),
            state: Default::default(),
        }
    }

    async fn converse(
        &mut self,
        session: &mut dyn Session,
        requests: &mpsc::UnboundedSender<AgentEvent>,
    ) -> Result<End> {
        let backend = self.context.backend.clone();
        let mut changed = self.sessions.store.watch(Queue::TURNS);
        if self.progress == Progress::NotBegun
            && let Some(end) = self.begin(session, requests).await?
        {
            return Ok(end);
        }
        let can_be_steered = backend.abilities().steer && self.task.is_message() && self.task.shares_session();
        loop {
            let event = tokio::select! {
                biased;
                event = session.next() => event?,
                _ = changed.changed(), if can_be_steered && self.progress == Progress::Begun => {
                    self.steer(session).await?;
                    continue;
                }
            };
            self.spend(event.usage()).await;
            match event {
                AgentEvent::UserMessage if self.progress == Progress::Prompted => {
                    self.progress = Progress::Begun;
                    // A message may have come while the agent started.
                    changed.mark_changed();
                }
                AgentEvent::UserMessage => {
                    self.take_up_steering().await?;
                    if self.next_task.is_some() {
                        return Ok(End::Answered);
                    }
                }
                AgentEvent::Request { .. } | AgentEvent::Dialog { .. } => {
                    requests.send(event).ok().context("the tools are gone")?
                }
                AgentEvent::NextStep(reply) => {
                    self.check_limits().await?;
                    reply.send(());
                }
                AgentEvent::Summarising(reply) => {
                    let conversation = self.task.conversation.clone();
                    reply.send(self.sessions.store.run_retrying(move |db| db.outside_requests(&conversation)).await?);
                }
                AgentEvent::CallFailed { error, reply } => {
                    reply.send(
                        recovery::after_failed_call(&*backend, session, &self.context, &mut self.record, &error)
                            .await?,
                    );
                }
                AgentEvent::Rejected(error) => return Err(error),
                AgentEvent::TurnEnded => break,
                other => self.observe(other).await?,
            }
        }
        if !self.steering.is_empty() {
            // They came too late to steer. They are still in the queue, and are the next turns.
            session.clear_steering().await?;
        }
        match self.record.error.take() {
            Some(error) => Err(recovery::final_error(&self.record, &error)),
            None => Ok(End::Answered),
        }
    }

    /// Stored as each model call ends, so that the budget sees it at once and a kill does not erase it.
    async fn spend(&mut self, usage: Usage) {
        if usage == Usage::default() {
            return;
        }
        self.record.usage += usage;
        let task = self.task.clone();
        let viewer = self.context.viewer.clone();
        let Record { model, fallback, .. } = &self.record;
        let model = fallback.as_ref().map(|it| &it.model).or(model.as_ref().map(|it| &it.name)).cloned();
        let spend = move |db: &Db| {
            let session = task.shares_session().then_some(&task.conversation);
            let spending = Spending {
                day: budget::today(db, &viewer),
                spender: budget::spender(&viewer, Some(&task)),
                model: model.clone(),
                person: Some(task.person.clone()),
                usage,
            };
            db.spend(task.id, session, &spending)
        };
        if let Err(error) = self.sessions.store.unsynced().run_retrying(spend).await {
            tracing::error!("task {}: its usage is not recorded: {error:#}", self.task.id);
        }
    }

    async fn check_limits(&self) -> Result<()> {
        let viewer = self.context.viewer.reloaded(&self.sessions.registry.owner());
        let task = self.task.clone();
        let steps = self.record.steps;
        let limit = self.sessions.store.run(move |db| limits::reached(db, &viewer, &task, steps)).await?;
        limit.map_or(Ok(()), |limit| Err(limit.into()))
    }

    /// Hands the agent the prompt. Returns the turn's end if it does not get that far.
    async fn begin(
        &mut self,
        session: &mut dyn Session,
        requests: &mpsc::UnboundedSender<AgentEvent>,
    ) -> Result<Option<End>> {
        self.record.lacks_model = session.model().is_none();
        let model = session.model().ok_or_else(|| Advice(self.context.backend.no_model_advice().into()))?;
        let model = self.record.model.insert(model.clone());
        // A call has neither tools nor a history, so it needs less.
        if self.context.toolset != Toolset::Empty && model.is_too_small() {
            bail!(Advice(pi::window_too_small(model.context_window)));
        }
        if self.task.is_budgeted() || self.context.viewer.is_member() {
            self.check_limits().await?;
        }
        let mut told = None;
        if self.context.abilities().works_unseen {
            // Messages pass only a job that is running while it asks.
            let (store, id) = (&self.sessions.store, self.task.id);
            if !store.run_retrying(move |db| db.begin_try(id)).await? {
                return Ok(Some(End::Stopped));
            }
            self.record.was_counted = true;
            told = handover::approve(store, &self.context, &self.task, self.prompt_trust, requests).await?;
            if told.is_none() {
                return Ok(Some(End::Replied(format!("I did not pass that on to {}.", self.context.agent.name))));
            }
        }
        let task = self.task.clone();
        let begin = move |db: &Db| {
            let is_wanted = told.is_some() || db.begin_try(task.id)?;
            let items = told.clone().map_or_else(|| prompt::pending_context(db, &task, None), Ok)?;
            Ok((is_wanted, items, db.settings(&task.conversation)?.plan))
        };
        let (is_wanted, items, plan) = self.sessions.store.unsynced().run_retrying(begin).await?;
        if !is_wanted {
            return Ok(Some(End::Stopped));
        }
        self.record.was_counted = true;
        self.record.context_through = items.last().map(|item| item.id);
        let prompt = self.prompt(&self.task, items, plan).await?;
        if self.context.abilities().works_unseen {
            handover::ask(requests, Request::BeginUnseenWork).await?;
            self.task.tools_began = true;
        }
        session.prompt(prompt);
        self.progress = Progress::Prompted;
        Ok(None)
    }

    /// Hands the agent the messages that have come since. They stay in the queue until it takes them up.
    async fn steer(&mut self, session: &mut dyn Session) -> Result<()> {
        let store = &self.sessions.store;
        let lane = self.task.lane.clone();
        for task in store.run(move |db| db.open_messages(&lane)).await? {
            if [&self.task].into_iter().chain(&self.joined).chain(&self.steering).any(|own| own.id == task.id) {
                continue;
            }
            // Nothing overtakes a message that cannot steer.
            let is_new = Some(task.id) > self.context.backlog_through;
            if !is_new || task.is_skill() || !task.shares_session() || self.sessions.closing.is_cancelled() {
                break;
            }
            // These items stay for the next turn as well, since the agent may never take this message up.
            let reader = task.clone();
            let told = self.record.context_through;
            let items = store.run(move |db| prompt::pending_context(db, &reader, told)).await?;
            session.steer(self.prompt(&task, items, false).await?).await?;
            self.steering.push_back(task);
        }
        Ok(())
    }

    /// The model has got a steering message. It joins this turn, unless that has its answer already.
    async fn take_up_steering(&mut self) -> Result<()> {
        let Some(task) = self.steering.pop_front() else { return Ok(()) };
        let id = task.id;
        let joins = self.record.final_answer.is_none();
        let begin = move |db: &Db| {
            db.begin_try(id)?;
            // It joins between tool calls, so after a crash it is continued, like the turn.
            if joins { db.mark_tools_began(id) } else { Ok(()) }
        };
        self.sessions.store.run_retrying(begin).await?;
        if joins {
            self.joined.push(task);
        } else {
            self.next_task = Some(task);
        }
        Ok(())
    }

    async fn prompt(&self, task: &Task, items: Vec<ContextItem>, plan: bool) -> Result<Prompt> {
        let model = self.record.model.as_ref().context("the agent has no model")?;
        prompt::build(&self.sessions.store, &self.context, model, task, items, plan).await
    }

    async fn unmark(&mut self, left_out: Vec<TurnId>) -> Result<()> {
        if self.task.shares_session() && !left_out.is_empty() {
            let conversation = self.task.conversation.clone();
            let unmark = move |db: &Db| db.change_settings(&conversation, |settings| settings.unmark(&left_out));
            self.sessions.store.run_retrying(unmark).await?;
        }
        Ok(())
    }

    async fn observe(&mut self, event: AgentEvent) -> Result<()> {
        let record = &mut self.record;
        let preview = &self.registration.turn.preview;
        match event {
            AgentEvent::AnswerBegan => {
                record.has_answered = false;
                preview.send_modify(|preview| {
                    preview.said = record.said();
                    preview.growing.clear();
                    preview.activity = None;
                });
            }
            AgentEvent::Delta(delta) => preview.send_modify(|preview| preview.growing.push_str(&delta)),
            AgentEvent::ToolBegan { name, input } => {
                preview.send_modify(|preview| preview.activity = Some(offer::activity(&name, &input)));
                record.tools.push(name);
            }
            AgentEvent::AnswerEnded(answer) => {
                let is_remark = !answer.is_final && answer.error.is_none() && !answer.text.trim().is_empty();
                record.add_answer(answer, self.context.toolset != Toolset::Empty);
                // The usage of a whole turn does not tell how full the context is.
                if !self.context.abilities().reports_each_call {
                    record.context_tokens = None;
                }
                if is_remark {
                    let id = self.task.id;
                    let said = record.said();
                    self.sessions.store.unsynced().run(move |db| db.keep_said(id, &said)).await?;
                }
            }
            AgentEvent::Compacted { will_retry, left_out, .. } => {
                record.add_compaction(will_retry);
                self.unmark(left_out).await?;
            }
            AgentEvent::Forgot { left_out, .. } => {
                record.has_forgotten = true;
                record.notices.push(FORGOT.into());
                self.unmark(left_out).await?;
            }
            AgentEvent::Context { tokens, window } => {
                record.context_tokens = Some(tokens);
                record.model.iter_mut().for_each(|model| model.context_window = window);
            }
            AgentEvent::SummaryFailed(error) => tracing::warn!("task {}: the summary failed: {error}", self.task.id),
            AgentEvent::Notice(text)
                if self.task.is_message() || (self.context.abilities().works_unseen && self.task.shares_session()) =>
            {
                let to = self.task.conversation.clone();
                self.sessions.store.run(move |db| db.send(&to, Message::plain(text))).await?;
            }
            _ => {}
        }
        Ok(())
    }
}
