//! Runs one of the agent's commands.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{net::unix::pipe, process::Command};
use tokio_util::sync::CancellationToken;

use crate::{
    engine::{config::agent::Agent, people::viewer::Viewer},
    sys::{
        process::{self, Tail, Tree},
        safe_fs,
        sandbox::{
            Confinement, SandboxRules,
            limits::{Allowance, Exceeded},
            paths::Paths,
        },
    },
};

const MAX_OUTPUT_BYTES: usize = 50_000;

const PASSED_VARIABLES: [&str; 6] = ["LANG", "LC_ALL", "USER", "TZDIR", "LOCALE_ARCHIVE", "SSL_CERT_FILE"];

pub struct Finished {
    pub output: String,
    /// `None` if it was stopped, ran out of time, or was ended for taking too much.
    pub code: Option<i32>,
    pub exceeded: Option<Exceeded>,
}

/// Looks at the file system, so call it off the async threads. Without `rights` nothing confines it.
pub fn prepare(viewer: &Viewer, agent: &Agent, rights: Option<SandboxRules>) -> Result<Command> {
    prepare_program("bash", viewer, agent, rights)
}

/// A command for `program`, with the environment and the confinement of the agent's shell.
pub fn prepare_program(
    program: impl AsRef<OsStr>,
    viewer: &Viewer,
    agent: &Agent,
    rights: Option<SandboxRules>,
) -> Result<Command> {
    let mut command = process::command(program);
    command.current_dir(&agent.workspace).env_clear().stdin(Stdio::null());
    let Some(rights) = rights else {
        command.envs(viewer.agent_env()).envs(viewer.config.proxy.variables());
        return Ok(command);
    };
    let SandboxRules { paths, home, .. } = &rights;
    home.prepare().context("cannot prepare the shell's home")?;
    let passed = PASSED_VARIABLES.into_iter().chain(agent.sandbox.env.iter().map(String::as_str));
    command.env("LANG", "C.UTF-8").envs(passed.filter_map(|name| Some((name, viewer.config.env.get(name)?))));
    command
        .env("HOME", &home.dir)
        .env("TMPDIR", &home.temp)
        .env("TZ", viewer.zone.name())
        .env("PATH", search_path(paths)?);
    if rights.network {
        command.envs(viewer.config.proxy.variables());
    }

    let confinement = Confinement::new(&rights)?;
    // SAFETY: `enter` makes plain system calls and allocates nothing.
    unsafe { command.pre_exec(move || confinement.enter()) };
    Ok(command)
}

/// The daemon's PATH without the directories that the sandbox hides, which would shadow working programs.
fn search_path(paths: &Paths) -> Result<OsString> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let all = std::env::split_paths(&inherited).chain(["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from));
    // On NixOS a directory such as /run/current-system/sw/bin is a link into the store.
    let usable = all.filter(|dir| dir.is_absolute() && safe_fs::real_path(dir).is_ok_and(|real| paths.may_read(&real)));
    Ok(std::env::join_paths(usable)?)
}

/// Runs `script` with `arguments` as `$1`…. Nothing that it started is left when this returns.
pub async fn run(
    mut command: Command,
    script: &str,
    arguments: &[&str],
    limit: Duration,
    allowance: Option<&Allowance>,
    stop: &CancellationToken,
) -> Result<Finished> {
    let (reader, writer) = std::io::pipe()?;
    command.args(["-c", script, "bash"]).args(arguments).stdout(writer.try_clone()?).stderr(writer);
    allowance.inspect(|allowance| allowance.limit_file_size(&mut command));
    let mut tree = Tree::spawn(&mut command).context("cannot start bash")?;
    drop(command);
    let mut tail = Tail::new(MAX_OUTPUT_BYTES);
    let reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let watched = allowance.zip(tree.root());
    let watch = async {
        match watched {
            Some((allowance, root)) => allowance.watch(root).await,
            None => std::future::pending().await,
        }
    };
    let work = async {
        let ((), status) = tokio::join!(tail.fill(Some(reader)), tree.wait());
        status
    };
    let (code, exceeded) = tokio::select! {
        status = work => (status?.code(), None),
        exceeded = watch => (None, Some(exceeded?)),
        () = tokio::time::sleep(limit) => (None, None),
        () = stop.cancelled() => (None, None),
    };
    tree.kill().await;

    let cut = if tail.is_cut() { "[Only the last 50 KB of the output are shown.]\n" } else { "" };
    Ok(Finished { output: format!("{cut}{}", tail.text()), code, exceeded })
}

/// The commands of a pipeline or a list. Separators between quotes are text.
pub fn steps(command: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    command.split(move |c| {
        match quote {
            Some(open) if open == c => quote = None,
            None if "'\"".contains(c) => quote = Some(c),
            _ => {}
        }
        quote.is_none() && "|&;\n".contains(c)
    })
}

/// Whether a command plainly only looks. It needs no snapshot where the kernel keeps it
/// read-only, since a wrong guess then costs an error and no note.
pub fn only_reads(command: &str) -> bool {
    const READERS: [&str; 17] = [
        "ls", "cat", "head", "tail", "wc", "rg", "grep", "find", "fd", "pwd", "cd", "date", "stat", "du", "jq", "cut",
        "diff",
    ];
    const WRITERS: [&str; 11] = [">", "`", "(", "-delete", "-exec", "-ok", "-fprint", "-fls", "--pre", " -x", " -X"];
    let command = command.replace("2>/dev/null", "").replace("2>&1", "");
    // Anything cleverer than plain quotes is not "plainly".
    let reads =
        steps(&command).filter_map(|piece| piece.split_whitespace().next()).all(|program| READERS.contains(&program));
    reads && !WRITERS.iter().chain(&["\\'", "\\\"", "#"]).any(|sign| command.contains(sign))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_plain_looking_counts_as_reading() {
        for command in ["ls -la", "rg -i 'a|b' . 2>/dev/null | head -5", "cd a && cat \"b;c\""] {
            assert!(super::only_reads(command), "{command}");
        }
        for command in
            ["cat a > b", "ls; rm a", "find . -delete", "cat $(rm a)", "ls\nmv a b", "fd a -x rm", "ls \\' ; rm a"]
        {
            assert!(!super::only_reads(command), "{command}");
        }
    }
}
