//! The folders, the sandbox and the programs of this machine.

use std::{collections::BTreeSet, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::{Finding, Verdict};
use crate::{
    engine::{
        files::{handle::Workspaces, presence},
        people::{registry::Registry, viewer::Viewer},
        policy::{
            paths::{self, probe_sandbox},
            shell,
        },
        store::Store,
    },
    features::documents,
    prompt_script::{self, Trigger},
    sys::{
        safe_fs,
        sandbox::{SandboxRules, home::Home, probe::Support},
    },
};

const MIN_FREE_BYTES: u64 = 200_000_000;
const LIST_MISSING: &str = r#"for name; do command -v "$name" >/dev/null || echo "$name"; done"#;
const SHELL_PATIENCE: Duration = Duration::from_secs(30);
/// Alone in backticks, only these are taken for programs: other words there are mostly tools and their arguments.
const COMMON_PROGRAMS: [&str; 13] =
    ["ls", "rg", "fd", "jq", "git", "curl", "wget", "python3", "node", "pandoc", "pdftotext", "ffmpeg", "sqlite3"];

pub async fn config_warnings(viewer: Viewer) -> Vec<Finding> {
    viewer.config.warnings.iter().map(|warning| Finding::new("Config", Verdict::Warn, warning)).collect()
}

pub async fn folders(viewer: Viewer) -> Vec<Finding> {
    let store = Store::inspect(&viewer.config.state_dir).and_then(|store| store.check().map(|()| store));
    let present = match &store {
        Ok(store) => check_notes(&viewer, store).await,
        Err(_) => Ok(()),
    };
    vec![
        Finding::of("Notes", present.and_then(|()| folder(&viewer.notes_dir))),
        Finding::of("State", store.and_then(|_| folder(&viewer.config.state_dir))),
    ]
}

async fn check_notes(viewer: &Viewer, store: &Store) -> Result<()> {
    presence::create_workspaces(viewer, store)?;
    Workspaces::new(Registry::new(viewer.config.clone()), store.clone()).owners().check_present().await
}

fn folder(dir: &Path) -> Result<String> {
    // One that Evie has yet to create will be on its parent's disk.
    let existing = dir.ancestors().find(|dir| dir.exists()).unwrap_or(dir);
    if let Some(problem) = safe_fs::why_not_writable(existing) {
        bail!(problem);
    }
    let disk = rustix::fs::statvfs(existing)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let found = format!("{} has {:.1} GB of disk space free", dir.display(), free as f64 / 1e9);
    ensure!(free >= MIN_FREE_BYTES, "{found}; free some space, because a full disk stops Evie");
    Ok(found)
}

pub async fn shell(viewer: Viewer) -> Vec<Finding> {
    let support = probe_sandbox(&viewer);
    let sandbox = match (run(&viewer, support, "ls >/dev/null", &[]).await, support.lack()) {
        (Ok(_), Some(lack)) => {
            let text =
                format!("{lack} Commands work, but each asks first. The README says which machines have the sandbox.");
            Finding::new("Sandbox", Verdict::Warn, text)
        }
        (ran, _) => Finding::of("Sandbox", ran.map(|_| "a confined command works in the notes".into())),
    };
    vec![sandbox, Finding::of("Programs", programs(&viewer, support).await), documents(&viewer, support).await]
}

async fn documents(viewer: &Viewer, support: Support) -> Finding {
    let is_missing =
        |program: &documents::Program, missing: &str| program.names.iter().all(|name| missing.contains(name));
    match run(viewer, support, LIST_MISSING, &documents::PROGRAMS.map(|program| program.names).concat()).await {
        Ok(missing) if documents::PROGRAMS.iter().any(|program| is_missing(program, &missing)) => {
            let lacking = documents::PROGRAMS.iter().filter(|program| is_missing(program, &missing));
            let lacking = Vec::from_iter(lacking.map(ToString::to_string)).join(", ");
            Finding::new("Documents", Verdict::Warn, format!("for PDFs and HEIC photos, install {lacking}"))
        }
        looked => Finding::of("Documents", looked.map(|_| "the programs for PDFs and HEIC photos are there".into())),
    }
}

async fn programs(viewer: &Viewer, support: Support) -> Result<String> {
    let context = viewer.prompt_context(Trigger::SystemPrompt, None);
    let prompt = prompt_script::resolve(&viewer.system_prompt, &context).await;
    let prompt = prompt.context("the system prompt failed; `evie prompt system` shows why")?;
    let names: Vec<_> = named_programs(&prompt).chain(["bash"]).collect::<BTreeSet<_>>().into_iter().collect();
    let missing = run(viewer, support, LIST_MISSING, &names).await?;
    ensure!(
        missing.is_empty(),
        "the agent's shell lacks {}; install that under /usr, or add its folder to PATH and to sandbox.read",
        missing.replace("rg", "rg (ripgrep)").replace('\n', ", ")
    );
    Ok(format!("the agent's shell has {}", names.join(", ")))
}

/// The first word of what stands in backticks, where it is a common program or an option follows it.
fn named_programs(prompt: &str) -> impl Iterator<Item = &str> {
    prompt.split('`').skip(1).step_by(2).filter_map(|span| {
        let (first, rest) = span.split_once(' ').unwrap_or((span, ""));
        let is_name = first.starts_with(char::is_alphabetic) && !first.contains(char::is_whitespace);
        (COMMON_PROGRAMS.contains(&first) || (is_name && rest.starts_with('-'))).then_some(first)
    })
}

/// Runs `script` as the agent's shell would, and returns its output.
async fn run(viewer: &Viewer, support: Support, script: &str, arguments: &[&str]) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let agent = &viewer.default_agent;
    let dir = safe_fs::real_path(scratch.path())?;
    let home = Home { temp: dir.join("tmp"), dir };
    let rights = SandboxRules {
        no_links_or_modes: false,
        paths: paths::of(viewer, agent),
        home,
        read_only: false,
        network: false,
        support,
    };
    let command = shell::prepare(viewer, agent, Some(rights))?;
    let finished = shell::run(command, script, arguments, SHELL_PATIENCE, None, &CancellationToken::new()).await;
    let finished = finished.context("install bash under /usr or /bin")?;
    ensure!(finished.code == Some(0), "a command fails in the notes; check their permissions: {}", finished.output);
    Ok(finished.output)
}
