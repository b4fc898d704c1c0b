//! One turn: pi's work on a task, and on the messages that steer it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use chrono::Utc;
use tokio::sync::mpsc;

use super::{
    prompt,
    record::{End, Record},
    seat::{Cast, Seat},
};
use crate::{
    app::App,
    failure::Advice,
    live::Listed,
    message::Message,
    pi::{self, Event, Image, Pi},
    store::{Aside, Db, Queue},
    task::{Control, Origin, Task},
    tools::{self, Toolbox},
};

const ABORT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Turn<'a> {
    pub app: &'a Arc<App>,
    lane: String,
    pub cast: Cast,
    pub listed: Listed<'a>,
    /// The task, and the messages that have joined it since.
    first: Task,
    pub joined: Vec<Task>,
    /// `None` until pi has the prompt.
    steering: Option<Steering>,
    pub record: Record,
}

/// The user's messages that pi has queued and not yet put before the model.
#[derive(Default)]
pub struct Steering {
    queued: VecDeque<Task>,
    has_begun: bool,
}

impl<'a> Turn<'a> {
    pub fn new(app: &'a Arc<App>, lane: &str, task: Task, cast: Cast) -> Self {
        let listed = app.turns.list(&task);
        Self {
            app,
            lane: lane.into(),
            cast,
            listed,
            first: task,
            joined: Vec::new(),
            steering: None,
            record: Record::default(),
        }
    }

    /// The turn for a steering message that pi took up only after it had answered this one.
    pub fn successor(&self, (task, steering): (Task, Steering)) -> Self {
        let record = Record { model: self.record.model.clone(), was_counted: true, ..Record::default() };
        Self { steering: Some(steering), record, ..Self::new(self.app, &self.lane, task, self.cast.clone()) }
    }

    pub fn task(&self) -> &Task {
        &self.first
    }

    pub fn set_prompt(&mut self, prompt: String) {
        self.first.prompt = prompt;
    }

    /// Runs `work` unless the user or a shutdown ends the turn first.
    pub async fn unless_ended<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T, End> {
        tokio::select! {
            biased;
            () = self.listed.turn.stop.cancelled() => Err(End::Stopped),
            () = self.app.closing.cancelled() => Err(End::Interrupted),
            result = work => result.map_err(End::Failed),
        }
    }

    pub async fn run(&mut self, seat: &mut Seat) -> (End, Option<(Task, Steering)>) {
        if self.steering.is_none()
            && let Err(end) = self.unless_ended(seat.pi_for(&self.first, &self.cast)).await
        {
            return (end, None);
        }
        let Some(pi) = seat.pi() else { return (End::Failed(anyhow!("pi is gone")), None) };
        // pi has only as many requests open as it has tool calls running, which bounds this channel.
        let (requests, received) = mpsc::unbounded_channel();
        let stop = self.listed.turn.stop.clone();
        let halt = self.app.halt.clone();
        let limit = self.cast.config.pi.turn_timeout;
        let stop_tools = stop.child_token();
        let toolbox = Toolbox::new(self.app.clone(), self.first.clone(), self.cast.agent.clone(), stop_tools.clone());
        let toolbox = tokio::spawn(toolbox.serve(received, pi.responder()));
        let (end, successor) = tokio::select! {
            biased;
            () = stop.cancelled() => (End::Stopped, None),
            () = halt.cancelled() => (End::Interrupted, None),
            () = tokio::time::sleep(limit) => {
                let limit = humantime::format_duration(limit);
                (End::Failed(anyhow!("the turn took longer than {limit} (pi.turn_timeout)")), None)
            }
            result = self.converse(pi, requests) => result.unwrap_or_else(|error| (End::Failed(error), None)),
        };
        self.listed.turn.ended.cancel();
        stop_tools.cancel();
        let aborted = match end {
            End::Stopped => tokio::time::timeout(ABORT_PATIENCE, pi.abort()).await.ok().and_then(Result::ok),
            _ => Some(Vec::new()),
        };
        match aborted {
            Some(events) => events.iter().for_each(|event| self.record.add_usage(event)),
            None => seat.leave().await,
        }
        let _ = toolbox.await;
        if self.record.has_answered && matches!(end, End::Failed(_) | End::Interrupted) {
            seat.leave().await;
        }
        (if self.record.has_answered { End::Answered } else { end }, successor)
    }

    async fn converse(
        &mut self,
        pi: &mut Pi,
        requests: mpsc::UnboundedSender<Event>,
    ) -> Result<(End, Option<(Task, Steering)>)> {
        let mut changed = self.app.store.watch(Queue::Tasks);
        let mut steering = match self.steering.take() {
            Some(steering) => steering,
            None => match self.begin(pi).await? {
                Some(steering) => steering,
                None => return Ok((End::Stopped, None)),
            },
        };
        let can_be_steered = self.first.origin == Origin::User && !self.first.is_fresh();
        loop {
            let event = tokio::select! {
                biased;
                event = pi.next() => event?,
                _ = changed.changed(), if can_be_steered && steering.has_begun => {
                    self.steer(pi, &mut steering).await?;
                    continue;
                }
            };
            self.record.add_usage(&event);
            match event {
                Event::UserMessage if !steering.has_begun => {
                    steering.has_begun = true;
                    // Something may have come while pi started.
                    changed.mark_changed();
                }
                Event::UserMessage => {
                    let Some(task) = steering.queued.pop_front() else { continue };
                    let id = task.id;
                    let joins = self.record.answers.is_empty();
                    // A message joins between tool calls, so after a crash it is continued, like the turn.
                    let take_up = move |db: &Db| {
                        db.begin_try(id)?;
                        if joins { db.mark_tools_began(id) } else { Ok(()) }
                    };
                    self.app.store.insist(take_up).await;
                    if !joins {
                        return Ok((End::Answered, Some((task, steering))));
                    }
                    self.joined.push(task);
                }
                Event::Request { .. } | Event::Dialog { .. } => {
                    requests.send(event).ok().context("the tools are gone")?
                }
                Event::Rejected { why, lacks_key: true } => {
                    return Err(anyhow!(why).context(Advice(pi::NO_MODEL.into())));
                }
                Event::Rejected { why, .. } => bail!("pi refused the prompt: {why}"),
                Event::Settled => break,
                other => self.observe(other).await?,
            }
        }
        if !steering.queued.is_empty() {
            // They came too late to steer. They are still in the queue, and are the next turns.
            pi.clear_queue().await?;
        }
        self.record.error.take().map_or(Ok((End::Answered, None)), |error| bail!("the model failed: {error}"))
    }

    /// `None` if the task was stopped while pi started.
    async fn begin(&mut self, pi: &Pi) -> Result<Option<Steering>> {
        self.record.model = Some(pi.model.clone().ok_or_else(|| Advice(pi::NO_MODEL.into()))?);
        let task = self.first.clone();
        let begin = move |db: &Db| {
            Ok((db.begin_try(task.id)?, asides_for(db, &task, 0)?, db.settings(&task.conversation)?.plan))
        };
        let (true, asides, plan) = self.app.store.unsynced().insist(begin).await else { return Ok(None) };
        self.record.was_counted = true;
        self.record.asides_through = asides.last().map_or(0, |aside| aside.id);
        let task = &self.first;
        let preface = prompt::preface(&self.first, &asides, plan, Utc::now(), self.cast.config.zone);
        match task.options.control {
            Some(Control::Invoke) => pi.invoke(&task.prompt, &preface).await,
            _ => pi.prompt(&(preface + &task.prompt), &self.images(task).await?).await,
        }
        Ok(Some(Steering::default()))
    }

    /// Hands pi the messages that have come since. They stay in the queue until it takes them up.
    async fn steer(&self, pi: &mut Pi, steering: &mut Steering) -> Result<()> {
        let lane = self.lane.clone();
        for task in self.app.store.run(move |db| db.open_messages(&lane)).await? {
            if [&self.first].into_iter().chain(&self.joined).chain(&steering.queued).any(|own| own.id == task.id) {
                continue;
            }
            // Nothing overtakes an older message or a command.
            let can_steer = task.id > self.cast.backlog_through && task.options.control.is_none() && !task.is_fresh();
            if !can_steer || self.app.closing.is_cancelled() {
                break;
            }
            // These asides stay for the next turn as well, since pi may never take this message up.
            let steerer = task.clone();
            let told = self.record.asides_through;
            let asides = self.app.store.run(move |db| asides_for(db, &steerer, told)).await?;
            let preface = prompt::preface(&task, &asides, false, Utc::now(), self.cast.config.zone);
            pi.steer(&(preface + &task.prompt), &self.images(&task).await?).await?;
            steering.queued.push_back(task);
        }
        Ok(())
    }

    async fn images(&self, task: &Task) -> Result<Vec<Image>> {
        if task.options.images.is_empty() || !self.record.model.as_ref().is_some_and(|model| model.takes_images) {
            return Ok(Vec::new());
        }
        let cast = self.cast.clone();
        let task = task.clone();
        Ok(tokio::task::spawn_blocking(move || prompt::images(&cast.config, &cast.agent, &task)).await?)
    }

    async fn observe(&mut self, event: Event) -> Result<()> {
        let record = &mut self.record;
        let preview = &self.listed.turn.preview;
        match event {
            Event::AnswerBegan => {
                record.has_answered = false;
                preview.send_modify(|preview| preview.restart());
            }
            Event::Delta(delta) => preview.send_modify(|preview| preview.push(&delta)),
            Event::ToolBegan { name, input } => {
                preview.send_modify(|preview| preview.activity = Some(tools::activity(&name, &input)));
                record.tools.push(name);
            }
            Event::AnswerEnded(answer) => record.add_answer(answer),
            Event::Compacted(_) => record.add_compaction(),
            Event::Notice(text) if self.first.origin == Origin::User => {
                let to = self.first.conversation.clone();
                self.app.store.run(move |db| db.send(&to, Message::plain(text))).await?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// The asides after `told` that go with `task`. Marks the conversation if either brings outside content.
fn asides_for(db: &Db, task: &Task, told: i64) -> Result<Vec<Aside>> {
    let mut asides = if task.is_fresh() { Vec::new() } else { db.asides(&task.conversation)? };
    asides.retain(|aside| aside.id > told);
    if task.options.outside || asides.iter().any(|aside| aside.outside) {
        db.mark_outside(task)?;
    }
    Ok(asides)
}
