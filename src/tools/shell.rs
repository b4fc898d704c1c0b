//! `bash`, and the read-only `search_notes` that untrusted tasks get instead.

use anyhow::{Result, bail};
use serde_json::Value;

use super::{Toolbox, approval::Terms, argument};
use crate::{
    guard::{
        Paths, Rights,
        policy::{Call, Effect},
        shell::{self, Finished},
    },
    layout, safe_fs,
};

const DENIALS: [&str; 6] = [
    "Permission denied",
    "Operation not permitted",
    "name resolution",
    "resolve host",
    "Failed to connect",
    "Couldn't connect",
];
const HOW_TO_ASK: &str = "[The sandbox may be the cause. For the network, call bash again with network: true. For a \
    file outside the notes, use the read or write tool. Both ask the user.]";
const IN_PLAN_MODE: &str = "[The conversation is read-only, with no network, until the user sends /plan again.]";

impl Toolbox {
    pub(super) async fn bash(&mut self, input: &Value) -> Result<String> {
        let command = argument(input, "command")?;
        let wants_network = input["network"] == true;
        let only_reads = shell::only_reads(command);
        let mut terms = self
            .authorise(
                Call { tool: "bash", subject: command, effect: Effect::Shell { wants_network, only_reads } },
                command,
            )
            .await?;
        let hint = if terms.read_only { IN_PLAN_MODE } else { HOW_TO_ASK };
        terms.read_only |= only_reads;
        let call = if terms.read_only { None } else { Some(self.begin_changes(terms.marked).await?) };
        let finished = self.run_shell(&terms, command, &[]).await;
        if let Some(call) = call {
            self.end_changes(call).await;
        }
        let Finished { output, code } = finished?;
        // `curl -s` fails without a word.
        let lacked_network = !terms.network && command.contains("://") && (code != Some(0) || output.is_empty());
        let was_denied = terms.sandboxed && (lacked_network || DENIALS.iter().any(|denial| output.contains(denial)));
        let output = if was_denied { format!("{output}\n{hint}").trim_start().into() } else { output };
        match code {
            Some(0) if output.is_empty() => Ok("(no output)".into()),
            Some(0) => Ok(output),
            Some(code) => bail!("{output}\n[The command exited with code {code}.]"),
            None if self.stop.is_cancelled() => bail!("{output}\n[The command was stopped.]"),
            None => bail!(
                "{output}\n[The command was ended at the time limit of {}.]",
                humantime::format_duration(self.agent.sandbox.timeout)
            ),
        }
    }

    /// The model's text is only ever an argument here, and neither program follows a link.
    pub(super) async fn search_notes(&mut self, input: &Value) -> Result<String> {
        let text = input["text"].as_str().unwrap_or_default();
        let terms = Terms {
            sandboxed: true,
            read_only: true,
            network: false,
            ..self.authorise_lookup("search_notes", text).await?
        };
        let script = match text {
            "" => "find . -name '.?*' -prune -o -type f -print | head -n 500",
            _ => r#"grep -rIniF --exclude='.?*' --exclude-dir='.?*' -e "$1" . | cut -c 1-400 | head -n 200"#,
        };
        let Finished { output, .. } = self.run_shell(&terms, script, &[text]).await?;
        Ok(if output.is_empty() { "Nothing found.".into() } else { output })
    }

    async fn run_shell(&self, terms: &Terms, script: &str, arguments: &[&str]) -> Result<Finished> {
        let config = self.config.clone();
        let agent = self.agent.clone();
        let home = layout::shell_home(&config.state_dir, &self.task.conversation);
        let Terms { sandboxed, read_only, network, .. } = *terms;
        let prepare = move || {
            let home = safe_fs::real_path(&home)?;
            let rights = sandboxed.then(|| Rights { paths: Paths::of(&config, &agent), home, read_only, network });
            shell::prepare(&config, &agent, rights)
        };
        let command = tokio::task::spawn_blocking(prepare).await??;
        shell::run(command, script, arguments, self.agent.sandbox.timeout, &self.stop).await
    }
}
