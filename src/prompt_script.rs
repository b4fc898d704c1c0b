//! Prompts that are programs: a script's output, at the moment that it is needed.

use std::{
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use teloxide::types::ChatId;
use tokio::{io::AsyncReadExt, process::Command};

use crate::{
    engine::{config::prompt::PromptSource, log::conversation::Conversation},
    sys::{
        blocking,
        process::{self, Tail, Tree},
        text,
    },
};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
pub(crate) const KEPT_STDERR_BYTES: usize = 2048;

#[derive(Clone)]
pub struct PromptContext {
    pub trigger: Trigger,
    /// 0 outside Telegram.
    pub chat_id: ChatId,
    pub notes_dir: PathBuf,
    pub timeout: Duration,
    /// On top of the daemon's own environment.
    pub env: Vec<(String, String)>,
}

/// The surface that a script serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    SystemPrompt,
    Schedule,
    Event,
    Source,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::SystemPrompt => "system_prompt",
            Self::Schedule => "schedule",
            Self::Event => "event",
            Self::Source => "source",
        })
    }
}

/// Scripts have been promised Telegram's number for a chat, and 0 for any other.
pub(crate) fn chat_id(conversation: Option<&Conversation>) -> ChatId {
    ChatId(conversation.and_then(|conversation| conversation.chat.address.parse().ok()).unwrap_or(0))
}

/// A failure has no fallback. Its error names the script and the cause; stderr goes to the log alone.
pub async fn resolve(source: &PromptSource, context: &PromptContext) -> Result<String> {
    match source {
        PromptSource::Literal(text) => Ok(text.clone()),
        PromptSource::Script(script) => resolve_script(script, context).await,
    }
}

pub(crate) async fn resolve_script(script: &Path, context: &PromptContext) -> Result<String> {
    let judge = |code, output: String| {
        ensure!(code == 0, "exited with code {code}");
        ensure!(!output.trim().is_empty(), "printed nothing (empty output)");
        Ok(output.trim_end().into())
    };
    run(script, context, Stdio::null(), judge).await
}

/// Exit code 0 goes on, 1 does not, and anything else is a failure.
pub(crate) async fn gate(script: &Path, context: &PromptContext) -> Result<bool> {
    let judge = |code, _| {
        ensure!(code == 0 || code == 1, "exited with code {code}");
        Ok(code == 0)
    };
    run(script, context, Stdio::null(), judge).await
}

/// For a script that acts. What it prints is dropped.
pub(crate) async fn perform(script: &Path, context: &PromptContext, input: File) -> Result<()> {
    let judge = |code, _| {
        ensure!(code == 0, "exited with code {code}");
        Ok(())
    };
    run(script, context, input.into(), judge).await
}

/// The file itself is executed, so its shebang picks the interpreter.
pub(crate) async fn spawn(script: &Path, context: &PromptContext, input: Stdio) -> Result<Tree> {
    let path = script.to_owned();
    let search = context.env.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.clone());
    if let Some(flaw) = blocking::run(move || flaw(&path, search)).await? {
        bail!("{flaw}");
    }
    let mut command: Command = process::command(script);
    command.current_dir(&context.notes_dir).envs(context.env.iter().cloned());
    command.env("EVIE_TRIGGER", context.trigger.to_string()).env("EVIE_CHAT_ID", context.chat_id.to_string());
    command.env("EVIE_NOTES_DIR", &context.notes_dir);
    command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
    Tree::spawn(&mut command).with_context(|| match context.notes_dir.is_dir() {
        true => "could not be started".into(),
        false => format!("could not be started, because the notes are gone from {}", context.notes_dir.display()),
    })
}

/// `judge` gets the exit code and the output.
async fn run<T>(
    script: &Path,
    context: &PromptContext,
    input: Stdio,
    judge: impl FnOnce(i32, String) -> Result<T>,
) -> Result<T> {
    let mut stderr = Tail::new(KEPT_STDERR_BYTES);
    let mut exit_code = None;
    let work = async {
        let mut tree = spawn(script, context, input).await?;
        let finished = tokio::time::timeout(context.timeout, collect(&mut tree, &mut stderr)).await;
        tree.kill().await;
        let (code, bytes) = finished
            .map_err(|_| anyhow!("timed out after {} s (prompt_script_timeout_secs)", context.timeout.as_secs()))??;
        exit_code = Some(code);
        if str::from_utf8(&bytes).is_err() {
            tracing::warn!("script {} printed bytes that are not UTF-8; they are replaced", script.display());
        }
        judge(code, text::decode(&bytes))
    };
    work.await.map_err(|error: anyhow::Error| {
        let error = anyhow!("script {} {error:#}", script.display());
        log_failure(&error, context, exit_code, &stderr);
        error
    })
}

pub(crate) fn log_failure(error: &anyhow::Error, context: &PromptContext, exit_code: Option<i32>, stderr: &Tail) {
    let code = exit_code.map(|code| format!(" exit_code={code}")).unwrap_or_default();
    tracing::warn!("{error} surface={}{code}{}", context.trigger, stderr.indented());
}

/// The pipes close when the script ends, because whatever it left in the background is ended too.
async fn collect(tree: &mut Tree, stderr: &mut Tail) -> Result<(i32, Vec<u8>)> {
    let stdout = tree.stdout.take().context("has no output")?;
    let errors = tree.stderr.take();
    let read = async {
        let mut bytes = Vec::new();
        stdout.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await?;
        ensure!(bytes.len() as u64 <= MAX_OUTPUT_BYTES, "printed more than the limit of 1 MiB");
        Ok(bytes)
    };
    let (bytes, ()) = tokio::try_join!(read, stderr.fill(errors).map(Ok))?;
    Ok((tree.wait().await?.code().unwrap_or(-1), bytes))
}

/// Why the script cannot run, as far as its first line tells. `search` replaces the process's PATH.
///
/// Without this check, glibc would hand a file with no shebang to `/bin/sh`.
pub(crate) fn flaw(script: &Path, search: Option<String>) -> Option<String> {
    let mut head = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut head).ok()?;
    let first = text::decode(head.split(|byte| *byte == b'\n').next()?);
    if head.starts_with(b"\x7fELF") {
        return None;
    }
    let Some(shebang) = first.strip_prefix("#!") else {
        return Some("has no shebang; make its first line #!/bin/sh, #!/usr/bin/env python3 or the like".into());
    };
    if !head.starts_with(b"#!") {
        return Some("has a byte order mark before its shebang; save it as UTF-8 without BOM".into());
    }
    if shebang.ends_with('\r') {
        return Some("has a shebang with a Windows line ending (CRLF); save it with LF".into());
    }
    let mut words = shebang.split_whitespace();
    let program = words.next().unwrap_or_default();
    let missing = match words.find(|word| !word.starts_with('-') && !word.contains('=')) {
        _ if !Path::new(program).is_file() => program,
        Some(name) if program.ends_with("/env") => {
            let search = search.or(std::env::var("PATH").ok())?;
            Some(name).filter(|name| !std::env::split_paths(&search).any(|dir| dir.join(name).is_file()))?
        }
        _ => return None,
    };
    Some(format!("needs the interpreter {missing:?}, which is missing; install it, or change the shebang"))
}
