//! The tool `bash`, which runs a command in the sandbox.

#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::agent::Agent,
        feature::Feature,
        files::{authors::outside, handle::Notes},
        people::viewer::Viewer,
        policy::{
            Effect, arguments,
            home::{self, Privilege},
            paths,
            shell::{self, Finished},
        },
        tools::{
            permit::{Permit, ShellRights},
            pull, sharing,
            tool::{Intent, Output, Tool, ToolContext},
            tool_type::ToolType,
        },
        trust::Trust,
    },
    sys::{
        blocking, disk,
        read_watch::ReadWatch,
        sandbox::{SandboxRules, limits::Allowance},
    },
};

pub const FEATURE: Feature = Feature { tools: &[ToolType::of::<Bash>()], ..Feature::EMPTY };

const DENIALS: [&str; 6] = [
    "Permission denied",
    "Operation not permitted",
    "name resolution",
    "resolve host",
    "Failed to connect",
    "Couldn't connect",
];
const FILE_SIZE_ERRORS: [&str; 2] = ["file size limit exceeded", "file too large"];
const HOW_TO_ASK: &str = "[The sandbox may be the cause. For the network, call bash again with network: true. For a \
    file outside the notes, use the read or write tool. Both ask the user.]";
const BESIDE_SHARED: &str = "[This conversation has outside content, so a command can neither change the shared folder nor \
                             add, remove or replace a file beside it. Use the other tools, or name that folder in the \
                             command, if only in a comment. The user is then asked.]";
const DISK_FILLED: &str = "\n[The disk filled up, so files in $TMPDIR or ~ have been removed.]";
const IN_PLAN_MODE: &str = "[The conversation is read-only, with no network, until the user sends /plan again.]";

#[derive(Deserialize, JsonSchema)]
pub struct Bash {
    /// The command
    command: String,
    /// If it needs the network; the user may be asked
    #[serde(default)]
    network: bool,
}

impl Tool for Bash {
    const NAME: &str = "bash";
    const DESCRIPTION: &str = "Run a command in the notes. Background jobs end with it. Keep \
        scratch files in $TMPDIR, not ~.";
    const RESULT: Trust = Trust::Own;

    /// Landlock cannot keep a command from finding out which files other people have.
    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        viewer.member().is_none().then(|| Self::DESCRIPTION.into())
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let is_pull = pull::is_pull(context, &self.command)?;
        let names_shared = sharing::is_named_in(context, &self.command).await?;
        let effect =
            Effect::Shell { wants_network: self.network, only_reads: shell::only_reads(&self.command), names_shared };
        let host = if self.network { arguments::host_of_command(&self.command) } else { None };
        Ok(Intent { host, is_pull, ..Intent::new(effect, &self.command) })
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let is_fenced = permit.guards_prompt && !permit.is_approved && !permit.shell.read_only;
        let fence = if is_fenced { sharing::border(context).await? } else { None };
        let watch = OutsideWatch::begin(context).await?;
        let Finished { mut output, code, exceeded } = run_shell(context, &permit, &self.command, fence.clone()).await?;
        watch.end(context, &output).await?;
        if let Some(limit) = exceeded {
            bail!("{output}\n[The command was ended at {limit}. What it has written so far is still there.]");
        }
        // `curl -s` fails without a word.
        let lacked_network =
            !permit.shell.network && self.command.contains("://") && (code != Some(0) || output.is_empty());
        let looks_denied = lacked_network || DENIALS.iter().any(|denial| output.contains(denial));
        if permit.shell.sandboxed && looks_denied {
            let hint = match fence {
                _ if permit.in_plan_mode => IN_PLAN_MODE,
                Some(_) if !lacked_network => BESIDE_SHARED,
                _ => HOW_TO_ASK,
            };
            output = format!("{output}\n{hint}").trim_start().into();
        }
        let limit = humantime::format_duration(context.agent.sandbox.timeout);
        match code {
            Some(0) if output.is_empty() => Ok("(no output)".into()),
            Some(0) => Ok(output.into()),
            Some(code) => bail!("{output}\n[The command exited with code {code}.]"),
            None if context.stop.is_cancelled() => bail!("{output}\n[The command was stopped.]"),
            None => bail!("{output}\n[The command was ended at the time limit of {limit}.]"),
        }
    }
}

/// Finds out whether a command has read a file with outside content.
struct OutsideWatch {
    files: Vec<PathBuf>,
    /// `None` without files, or if they cannot be watched.
    reads: Option<ReadWatch>,
}

impl OutsideWatch {
    async fn begin(context: &ToolContext) -> Result<Self> {
        let begin = |notes: Notes| {
            let files = notes.outside_files()?.candidates();
            Ok(Self { reads: if files.is_empty() { None } else { ReadWatch::new(&files).ok() }, files })
        };
        context.notes.run(begin).await
    }

    /// Marks the conversation if it has.
    async fn end(self, context: &ToolContext, output: &str) -> Result<()> {
        let output = output.to_owned();
        let look = move |notes: Notes| {
            let Some(reads) = self.reads else { return Ok(!self.files.is_empty() || outside::is_clipped(&output)) };
            let is_listed = |file: &&PathBuf| {
                outside::is_wordy(file)
                    && file.file_name().is_some_and(|name| output.contains(&*name.to_string_lossy()))
            };
            let listed = self.files.iter().filter(is_listed).map(PathBuf::as_path);
            let seen = Vec::from_iter(reads.files_read().into_iter().chain(listed));
            let is_outside = !seen.is_empty() && notes.outside_files()?.trust_of_all(seen) < Trust::Own;
            // Nobody need wait for the kernel to let go of it.
            std::thread::spawn(move || drop(reads));
            Ok(is_outside || outside::is_clipped(&output))
        };
        if context.notes.run(look).await? { context.lower_trust(Trust::Outside).await } else { Ok(()) }
    }
}

/// `fence` is a folder that it may not change.
async fn run_shell(context: &ToolContext, permit: &Permit, script: &str, fence: Option<PathBuf>) -> Result<Finished> {
    let viewer = context.viewer.clone();
    let agent = context.agent.clone();
    let conversation = context.task.conversation.clone();
    let support = context.sandbox;
    let ShellRights { sandboxed, read_only, network, is_host_granted } = permit.shell;
    let privilege = match (permit.is_approved || is_host_granted, network) {
        (true, _) => Privilege::Approved,
        (false, true) if permit.trust < Trust::Own => Privilege::OnlineAndMarked,
        (false, true) => Privilege::Online,
        (false, false) => Privilege::Plain,
    };
    let prepare = move || {
        let home = home::of(&viewer, &conversation, privilege)?;
        // A disk that is full already is not this command's doing, so its files are then left alone.
        let scratch = disk::has_room(&viewer.config.state_dir, 0).then(|| [home.temp.clone(), home.dir.clone()]);
        let rights = sandboxed.then(|| SandboxRules {
            paths: fence.iter().fold(paths::of(&viewer, &agent), |paths, folder| paths.with_read_only(folder)),
            home,
            read_only,
            network,
            no_links_or_modes: false,
            support,
        });
        let folders = [&agent.workspace, &viewer.config.state_dir].into_iter().chain(&agent.sandbox.write);
        let allowance = Allowance::new(agent.sandbox.limits, folders.cloned());
        shell::prepare(&viewer, &agent, rights).map(|command| (command, scratch, allowance))
    };
    let (command, scratch, allowance) = blocking::run(prepare).await??;
    let mut finished =
        shell::run(command, script, &[], context.agent.sandbox.timeout, Some(&allowance), &context.stop).await?;

    let output = finished.output.to_lowercase();
    if finished.code == Some(128 + libc::SIGXFSZ) || FILE_SIZE_ERRORS.iter().any(|error| output.contains(error)) {
        finished.output += &format!("\n[A file stops growing at {}.]", allowance.for_one_file().1);
    }

    let state_dir = context.viewer.config.state_dir.clone();
    if blocking::run(move || home::make_room(&state_dir, scratch.into_iter().flatten())).await? {
        finished.output.push_str(DISK_FILLED);
    }
    // The shell needs the proxy's address whole; the model does not.
    for password in context.viewer.config.proxy.passwords() {
        finished.output = finished.output.replace(&format!(":{password}@"), ":[redacted]@");
    }
    Ok(finished)
}
