//! An actor's pi: started when a task needs it, and replaced when a task needs another.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::time::Instant;

use super::slots::{Slot, Slots};
use crate::{
    app::App,
    config::{Agent, Config},
    ids::{self, Conversation, TaskId},
    layout,
    message::Message,
    notes::Notes,
    people,
    pi::{
        self, Launch, Pi,
        session_file::{self, Found},
    },
    prompt_script::{self, PromptContext, Trigger},
    store::{Db, Settings},
    task::{Origin, Task},
    tools,
};

const MAX_START: Duration = Duration::from_secs(120);
const CALL_SYSTEM_PROMPT: &str = "You are one step in an automation. Answer with only what is asked for.";

pub struct Seat {
    app: Arc<App>,
    slots: Arc<Slots>,
    taken: Option<Taken>,
}

struct Taken {
    pi: Pi,
    config: Arc<Config>,
    launch: Launch,
    since: Instant,
    slot: Option<Slot>,
}

/// Who runs a task, and how.
#[derive(Clone)]
pub struct Cast {
    pub config: Arc<Config>,
    pub agent: Agent,
    pub settings: Settings,
    /// Messages up to here were waiting already. They do not steer, and get turns of their own.
    pub backlog_through: TaskId,
}

impl Cast {
    pub fn of(db: &Db, config: Arc<Config>, task: &Task) -> Result<Self> {
        let session = format!("{}-{}.jsonl", db.now.format("%Y%m%d-%H%M%S"), ids::random_hex(4)?);
        let settings =
            db.change_settings(&task.conversation, |settings| _ = settings.session.get_or_insert(session))?;
        let agent = match task.options.agent.as_deref().and_then(|name| config.agents.get(name)) {
            Some(named) => named,
            None => people::agent_for(db, &config, &task.conversation, &settings)?,
        };
        Ok(Self { agent: agent.clone(), settings, backlog_through: db.last_task()?, config })
    }

    pub fn model(&self, task: &Task) -> Option<String> {
        let configured = |model: &Option<String>| model.as_deref().map(|model| pi::qualified(&self.config, model));
        let chosen = self.settings.model.clone().filter(|_| task.options.agent.is_none());
        configured(&task.options.model).or(chosen).or(configured(&self.agent.model))
    }

    fn launch(&self, task: &Task) -> Launch {
        let (tools, only_tools) = tools::for_task(&self.config, &self.agent, task);
        let session = self.settings.session.as_ref().filter(|_| !task.is_fresh());
        Launch {
            workspace: self.agent.workspace.clone(),
            session: session.map(|name| self.config.state_dir.join(layout::SESSIONS).join(name)),
            model: self.model(task),
            thinking: self.settings.thinking.clone().filter(|_| !task.is_fresh()),
            tools,
            only_tools,
        }
    }
}

/// Resolved at every start of pi. The instruction files join it afterwards.
async fn system_prompt(cast: &Cast, task: &Task) -> Result<String> {
    let config = &cast.config;
    let agent = &cast.agent;
    let context = config.prompt_context(Trigger::SystemPrompt, Some(&task.conversation));
    let context = PromptContext { notes_dir: agent.workspace.clone(), ..context };
    let source = agent.system_prompt.as_ref().unwrap_or(&config.pi.system_prompt);
    prompt_script::resolve(source, &context).await.context("the system prompt failed")
}

fn report_loss(db: &Db, to: &Conversation, found: Found) -> Result<()> {
    let what = match found {
        Found::Damaged => "was damaged, and is set aside in the state directory",
        Found::Nothing if db.settings(to)?.context_tokens > 0 => "is empty or gone",
        Found::Nothing | Found::Intact => return Ok(()),
    };
    db.change_settings(to, |settings| settings.context_tokens = 0)?;
    let text = format!("The file with our conversation {what}, so I am starting afresh. Your notes are not affected.");
    db.send(to, Message::plain(text)).map(drop)
}

impl Seat {
    pub fn new(app: Arc<App>, slots: Arc<Slots>) -> Self {
        Self { app, slots, taken: None }
    }

    pub fn pi(&mut self) -> Option<&mut Pi> {
        self.taken.as_mut().map(|taken| &mut taken.pi)
    }

    pub fn held_for(&self) -> Duration {
        self.taken.as_ref().map_or(Duration::ZERO, |taken| taken.since.elapsed())
    }

    /// A pi that fits `task`. Cancelling this leaves the seat empty.
    pub async fn pi_for(&mut self, task: &Task, cast: &Cast) -> Result<&mut Pi> {
        let launch = cast.launch(task);
        // A pi with no model is asked again: somebody may have logged in.
        let fits = |taken: &Taken| {
            taken.launch == launch && Arc::ptr_eq(&taken.config, &cast.config) && taken.pi.model.is_some()
        };
        if task.is_fresh() || !self.taken.as_ref().is_some_and(fits) {
            let slot = match self.stop_pi().await {
                // A delegate works in the place of its caller, who only waits. So it cannot deadlock.
                _ if task.origin == Origin::Delegate => None,
                Some(slot) => Some(slot),
                None => Some(self.slots.take().await?),
            };
            let pi = self.start(task, cast, launch.clone()).await?;
            self.taken = Some(Taken { pi, config: cast.config.clone(), launch, since: Instant::now(), slot });
        }
        self.pi().context("pi is gone")
    }

    async fn start(&self, task: &Task, cast: &Cast, launch: Launch) -> Result<Pi> {
        let is_call = task.origin == Origin::Call;
        let prompt = if is_call { CALL_SYSTEM_PROMPT.into() } else { system_prompt(cast, task).await? };
        let agent = cast.agent.clone();
        let session = launch.session.clone();
        let to = task.conversation.clone();
        let prepare = move |notes: Notes| {
            if let Some(file) = session {
                let found = session_file::prepare(&file, &agent.workspace)?;
                notes.store.run_blocking(|db| report_loss(db, &to, found))?;
            }
            if is_call { Ok(String::new()) } else { notes.memory(&agent) }
        };
        let prompt = prompt + &self.app.notes(prepare).await?;
        let start = Pi::start(cast.config.clone(), launch, prompt);
        tokio::time::timeout(MAX_START.min(cast.config.pi.turn_timeout), start)
            .await
            .ok()
            .context("pi did not start in time")?
    }

    async fn stop_pi(&mut self) -> Option<Slot> {
        let Taken { pi, slot, .. } = self.taken.take()?;
        pi.stop().await;
        slot
    }

    pub async fn leave(&mut self) {
        self.stop_pi().await;
    }
}
