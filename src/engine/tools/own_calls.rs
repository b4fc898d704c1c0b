//! The policy, for an agent that runs its own commands and opens files itself.
//!
//! Its shell shares its network, so whatever it reads could be sent anywhere. Hence it is shown no outside content
//! without an approval.

use anyhow::{Result, ensure};

use super::{
    approval,
    dispatcher::Dispatcher,
    pull, sharing,
    tool::{Audience, Intent, ToolContext},
};
use crate::{
    engine::{
        backend::event::OwnCall,
        config::agent::Mode,
        failure::Advice,
        files::system_prompt,
        policy::{Effect, shell},
        trust::Trust,
    },
    sys::{redact, sandbox::paths::Place, text},
};

/// What a grant for it is known by.
const OUTSIDE_CONTENT: &str = "outside_content";
/// Of each text, and of all together.
const MAX_SHOWN_CHARS: (usize, usize) = (1500, 15_000);

impl Dispatcher {
    /// The calls have the names of pi's, so that the same patterns and grants fit them.
    pub async fn permit_own_call(&mut self, call: OwnCall) -> Result<()> {
        let context = self.context().clone();
        let mut intents = Vec::new();
        match call {
            OwnCall::Command(command) => {
                pull::is_pull(&context, &command)?;
                // No kernel holds it to that guess, so nothing may pass that could open a socket or run a program.
                let only_reads = shell::only_reads(&command)
                    && !["<", "$", "--hostname-bin"].iter().any(|sign| command.contains(sign));
                let names_shared = sharing::is_named_in(&context, &command).await?;
                intents.push((
                    "bash",
                    Intent::new(Effect::Shell { wants_network: !only_reads, only_reads, names_shared }, command),
                ));
            }
            OwnCall::Read(paths) => {
                for path in paths {
                    intents.push(("read", Intent::read_file(&context, path).await?));
                }
            }
            OwnCall::Write { paths, change } => {
                for path in paths {
                    intents.push(("write", Intent::write_file(&context, path, &change).await?));
                }
            }
            OwnCall::Fetch(what) => {
                ask_to_show(&context, &[format!("What it finds with: {what}")]).await?;
                return context.lower_trust(Trust::Outside).await;
            }
            OwnCall::Other { tool, input } => return self.authorise_foreign(&tool, &input).await.map(drop),
        }
        for (tool, intent) in intents {
            // The kernel would refuse it even after an approval.
            let is_beyond = matches!(
                intent.effect,
                Effect::Read(Place::Outside) | Effect::Write { place: Place::Outside | Place::Readable, .. }
            );
            ensure!(
                !is_beyond || context.sandbox.lack().is_some(),
                "Blocked. That path is outside the sandbox; sandbox.read and sandbox.write widen it."
            );
            let permit = self.authorise(tool, Audience::Trusted, intent).await?;
            if let (Effect::Read(_), Some(real), Trust::Own) = (permit.effect, permit.file, permit.trust) {
                let name = format!("The file {}", real.display());
                if context.notes.run(move |notes| Ok(notes.outside_files()?.trust_of(&real))).await? < Trust::Own {
                    ask_to_show(&context, &[name]).await?;
                    context.lower_trust(Trust::Outside).await?;
                }
            }
        }
        Ok(())
    }
}

/// The error is the reason for a refusal.
pub async fn ask_to_show(context: &ToolContext, outside: &[String]) -> Result<()> {
    let most = MAX_SHOWN_CHARS.0.min(MAX_SHOWN_CHARS.1 / outside.len().max(1));
    let beginning = |whole: &String| {
        let rest = whole.chars().count().saturating_sub(most);
        let remark = if rest > 0 { format!("\n[and {rest} more characters]") } else { String::new() };
        format!("{}{remark}", text::clip(&redact::text(whole), most))
    };
    let intent =
        Intent::new(Effect::ShowOutside, "").showing(Vec::from_iter(outside.iter().map(beginning)).join("\n\n"));
    let intent =
        intent.saying(format!("show the agent {} something that a stranger may have written", context.agent.name));
    Box::pin(approval::authorise(context, OUTSIDE_CONTENT, Audience::Trusted, intent)).await.map(drop)
}

/// Such an agent may write without asking, so the guard goes up as soon as its conversation is marked.
pub async fn guard_prompt(context: &ToolContext) -> Result<()> {
    let ToolContext { store, viewer, task, agent, .. } = context;
    let own = task.clone();
    let is_bypass = approval::chain(context)?.iter().all(|agent| agent.mode == Mode::Bypass);
    ensure!(
        is_bypass || context.sandbox.lack().is_none(),
        Advice(format!(
            "This machine cannot confine the agent {}, so only an agent in bypass mode can hand it work.",
            agent.name
        ))
    );
    if is_bypass || store.run(move |db| db.trust_of(&own)).await? == Trust::Own {
        return Ok(());
    }
    system_prompt::watch(store, viewer, task).await
}
