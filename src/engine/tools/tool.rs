//! What a tool is.

use std::{
    any::Any,
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, PoisonError},
};

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{own_calls, permit::Permit, question::Layout, sharing};
use crate::{
    engine::{
        backend::Abilities,
        config::agent::Agent,
        files::{
            handle::{Notes, NotesHandle},
            memory,
            workspace::Workspace,
        },
        live::{Health, Turns},
        people::{names, viewer::Viewer},
        policy::{
            Effect,
            home::{self, Privilege},
            paths,
        },
        queue::task::Task,
        store::Store,
        trust::{
            Trust,
            provenance::{Provenance, SeenIn},
            said::Said,
        },
    },
    sys::{safe_fs, sandbox::probe::Support},
};

/// The type's fields are the tool's arguments, and their doc comments are what the model reads about them.
/// Every word of those and of the description is paid for in every request.
pub trait Tool: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// `Trust::Outside` if a stranger may have written any part of the result. That marks the conversation.
    const RESULT: Trust;
    /// Where the addresses in outside content that it returns are from. It only goes into a question about one.
    const LINKS: SeenIn = SeenIn::Elsewhere;
    const AUDIENCE: Audience = Audience::Trusted;
    /// For a tool that is rarely needed: it is left out of the prompt until the model searches for it.
    const IS_DEFERRED: bool = false;
    /// False where even a call that only reads must wait for the earlier ones, and hold up the later.
    const CAN_RUN_BESIDE: bool = true;

    /// `None` if this agent does not get the tool.
    fn description(_viewer: &Viewer, _agent: &Agent) -> Option<String> {
        Some(Self::DESCRIPTION.into())
    }

    /// What the call would do. It must change nothing. An error refuses the call before anybody is asked.
    fn intent(&self, context: &ToolContext) -> impl Future<Output = Result<Intent>> + Send;

    /// Called only once the intent is allowed. The model reads the output, or the error.
    fn run(self, context: &ToolContext, permit: Permit) -> impl Future<Output = Result<Output>> + Send;
}

/// Which tasks get a tool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    Trusted,
    /// Also those of events and guests. They get it whatever the agent's `tools` say, so it must only read the notes.
    Everybody,
}

/// What the tools of one turn work with.
#[derive(Clone)]
pub struct ToolContext {
    pub viewer: Viewer,
    pub store: Store,
    pub notes: NotesHandle,
    pub turns: Turns,
    pub health: Health,
    pub sandbox: Support,
    pub task: Task,
    pub agent: Agent,
    /// The turn is over, or has been stopped.
    pub stop: CancellationToken,
    /// Evie is shutting down.
    pub closing: CancellationToken,
    /// The tool, the summary and the text of each call that the user has denied in this turn.
    pub denied: Arc<Mutex<HashSet<[String; 3]>>>,
    /// Those of the agent's back end.
    pub abilities: Abilities,
    /// See [`Self::state`].
    pub state: Arc<std::sync::Mutex<Vec<Arc<dyn Any + Send + Sync>>>>,
}

impl ToolContext {
    /// A value that tools keep from call to call. There is one of each type, and it is dropped when the turn ends.
    pub fn state<T: Default + Send + 'static>(&self) -> Arc<Mutex<T>> {
        let mut all = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = all.iter().find_map(|state| state.clone().downcast().ok()) {
            return found;
        }
        let new = Arc::<Mutex<T>>::default();
        all.push(new.clone());
        new
    }

    /// The addresses in `text` have that provenance in this conversation.
    pub async fn remember_addresses(&self, text: String, provenance: Provenance) -> Result<()> {
        let conversation = self.task.conversation.clone();
        self.store.unsynced().run(move |db| db.remember_addresses(&conversation, &text, provenance)).await
    }

    /// Before a text of this trust reaches the model in another way than as a tool's result, such as in a refusal.
    pub async fn reveal(&self, text: &str, trust: Trust) -> Result<()> {
        if trust < Trust::Own && self.abilities.works_unseen {
            own_calls::ask_to_show(self, &[text.into()]).await?;
        }
        self.lower_trust(trust).await
    }

    /// What the person has just said.
    pub async fn said(&self) -> Result<Said> {
        let turn = self.task.root();
        self.store.run(move |db| db.just_said(turn)).await
    }

    /// A text of this trust is about to reach the model.
    pub async fn lower_trust(&self, trust: Trust) -> Result<()> {
        let task = self.task.clone();
        self.store.run(move |db| db.lower_trust(&task, trust).map(drop)).await?;
        if self.abilities.works_unseen { own_calls::guard_prompt(self).await } else { Ok(()) }
    }
}

/// What a call would do, for the policy to judge.
pub struct Intent {
    pub effect: Effect,
    /// What a `tool:pattern` in the config is matched against.
    pub subject: String,
    /// Completes "This would …" in a question. Without it, the effect is put into words.
    pub summary: Option<String>,
    /// The exact call, which stands below that.
    pub shown: String,
    pub layout: Layout,
    /// The real path of the file that it reads or writes.
    pub file: Option<PathBuf>,
    /// The one host that it addresses, if it can reach no other.
    pub host: Option<String>,
    /// It is judged before this one, for a call that does two things.
    pub first: Option<Box<Intent>>,
    /// It is a `git pull`, whose changes get a receipt of their own.
    pub is_pull: bool,
}

impl Intent {
    /// For anything but a file. `subject` is the call's main argument.
    pub fn new(effect: Effect, subject: impl Into<String>) -> Self {
        let subject = subject.into();
        Self {
            effect,
            summary: None,
            shown: subject.clone(),
            layout: Layout::Call,
            subject,
            file: None,
            host: None,
            first: None,
            is_pull: false,
        }
    }

    /// For a call that changes nothing and opens no file.
    pub fn lookup(subject: impl Into<String>) -> Self {
        Self::new(Effect::None, subject)
    }

    /// For a call that does both. Its permit is that of `next`.
    pub fn and(self, next: Self) -> Self {
        Self { first: Some(Box::new(self)), ..next }
    }

    /// `summary` completes "This would …", in plain words.
    pub fn saying(self, summary: String) -> Self {
        Self { summary: Some(summary), ..self }
    }

    /// It must be exactly what would happen.
    pub fn showing(self, shown: String) -> Self {
        Self { shown, ..self }
    }

    pub fn laid_out(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// The tool can then use [`Permit::read_file`]. `path` starts at the agent's workspace.
    pub async fn read_file(context: &ToolContext, path: impl Into<PathBuf>) -> Result<Self> {
        Self::on_file(context, path.into(), false).await
    }

    /// The tool can then use [`Permit::edit`] too. `change` says what would be written.
    pub async fn write_file(context: &ToolContext, path: impl Into<PathBuf>, change: &str) -> Result<Self> {
        let intent = Self::on_file(context, path.into(), true).await?;
        let shown = format!("{}\n\n{change}", intent.subject);
        Ok(intent.showing(shown))
    }

    async fn on_file(context: &ToolContext, path: PathBuf, writes: bool) -> Result<Self> {
        sharing::check_reach(context, &path)?;
        let agent = context.agent.clone();
        let conversation = context.task.conversation.clone();
        let resolve = move |notes: Notes| {
            let home = home::of(notes.viewer, &conversation, Privilege::Plain)?;
            // The model is told of `$TMPDIR`, and takes it for a path.
            let absolute = match path.iter().position(|part| part == "$TMPDIR") {
                Some(at) => home.temp.join(path.iter().skip(at + 1).collect::<PathBuf>()),
                None => agent.workspace.join(&path),
            };
            let real = safe_fs::real_path(&safe_fs::as_stored(&absolute))?;
            let place = paths::of(notes.viewer, &agent).with_writable(home.dir).place(&real);
            let effect = match writes {
                true => {
                    notes.check_name(&real)?;
                    let has_history = Workspace::holding(notes.viewer, &real)?.is_some();
                    let border = notes.store.run_blocking(|db| names::border(db, notes.viewer))?;
                    Effect::Write {
                        place,
                        is_unheld_memory: !has_history && memory::is_memory(notes.viewer, &real),
                        shared: border.is_some_and(|shared| real.starts_with(shared)).then_some(Provenance::Composed),
                    }
                }
                false => Effect::Read(place),
            };
            Ok(Self { file: Some(real.clone()), ..Self::new(effect, real.to_string_lossy()) })
        };
        context.notes.run(resolve).await
    }
}

/// A tool's result. A `String` becomes one with `into()`.
pub struct Output {
    pub text: String,
    /// That of the stored texts that it quotes.
    pub trust: Trust,
}

impl<T: Into<String>> From<T> for Output {
    fn from(text: T) -> Self {
        Self { text: text.into(), trust: Trust::Own }
    }
}
