//! One run of `git`, which obeys no config but Evie's and the mirror's.

use std::{
    ffi::OsStr,
    fs::File,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use crate::{
    engine::failure::Advice,
    sys::{
        process::{Tail, Tree},
        text,
    },
};

/// For a first clone on a slow line. A connection that has gone silent ends much sooner.
const TIME_LIMIT: Duration = Duration::from_secs(3600);
const MAX_OUTPUT_BYTES: u64 = 100_000_000;
const SETTINGS: [(&str, &str); 7] = [
    ("core.hooksPath", "/dev/null"),
    ("core.excludesFile", "/dev/null"),
    ("core.attributesFile", "/dev/null"),
    ("core.fsync", "all"),
    ("core.protectHFS", "true"),
    ("core.quotePath", "false"),
    // The keeper would end it halfway.
    ("gc.autoDetach", "false"),
];

pub struct Git {
    command: Command,
    settings: usize,
    input: Vec<u8>,
}

pub struct Ran {
    pub code: Option<i32>,
    pub output: Vec<u8>,
    pub errors: String,
}

/// The fields of an answer that git gives with `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    output.split_inclusive(|byte| *byte == 0).map(|field| OsStr::from_bytes(field.strip_suffix(&[0]).unwrap_or(field)))
}

/// For git's `-z --stdin`.
pub fn listed<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}

impl Git {
    /// `command` runs git, with an environment that holds no secret.
    pub fn new(mut command: Command, mirror: &Path) -> Self {
        command.env("GIT_DIR", mirror).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_ALLOW_PROTOCOL", "none"),
            // Its errors are read.
            ("LC_ALL", "C"),
        ]);
        let git = Self { command, settings: 0, input: Vec::new() };
        SETTINGS.iter().fold(git, |git, (key, value)| git.set(key, value))
    }

    /// A setting of git's. It travels in the environment, so it may be a secret.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        let number = self.settings;
        self.settings += 1;
        self.env(&format!("GIT_CONFIG_KEY_{number}"), key)
            .env(&format!("GIT_CONFIG_VALUE_{number}"), value)
            .env("GIT_CONFIG_COUNT", (number + 1).to_string())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn reading(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    pub fn writing(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    /// For a command whose failure is an answer.
    pub async fn try_run(mut self, arguments: &[&str]) -> Result<Ran> {
        let missing = |error| Advice(format!("I cannot start git ({error}). Install it, and try again."));
        let mut tree = Tree::spawn(self.command.args(arguments)).map_err(missing)?;
        let (stdin, stdout, stderr) = (tree.stdin.take(), tree.stdout.take(), tree.stderr.take());
        let (mut output, mut errors) = (Vec::new(), Tail::new(4000));
        let write = async {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its own error says why.
                let _ = stdin.write_all(&self.input).await;
            }
        };
        let read = async {
            match stdout {
                Some(stdout) => stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await,
                None => Ok(0),
            }
        };
        let work = async { tokio::join!(write, read, errors.fill(stderr), tree.wait()) };
        let ((), read, (), status) = tokio::time::timeout(TIME_LIMIT, work).await.context("git took over an hour")?;
        if read? as u64 == MAX_OUTPUT_BYTES {
            bail!("git's answer is over the limit of 100 MB");
        }
        Ok(Ran { code: status?.code(), output, errors: errors.text() })
    }

    pub async fn run(self, arguments: &[&str]) -> Result<Vec<u8>> {
        let ran = self.try_run(arguments).await?;
        if ran.code != Some(0) {
            bail!("git {} failed: {}", arguments.first().unwrap_or(&""), text::one_line(&ran.errors, 400));
        }
        Ok(ran.output)
    }

    pub async fn text(self, arguments: &[&str]) -> Result<String> {
        Ok(text::decode(&self.run(arguments).await?).trim_end().into())
    }
}
