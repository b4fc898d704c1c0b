//! `git pull`, `push` and `fetch` in the agent's shell. This guesses from the words, so it is a help and no guard.

use anyhow::{Result, bail, ensure};

use super::tool::ToolContext;
use crate::engine::{
    ids::TurnId,
    journal::{
        Changes,
        act::{Act, Via},
    },
    policy::shell,
    store::Db,
    trust::provenance::Writer,
};

/// Whether the command is a pull into the workspace. Fails where a tool must be used in its place.
pub fn is_pull(context: &ToolContext, command: &str) -> Result<bool> {
    let command = command.replace("2>&1", "").replace("2>/dev/null", "");
    // What follows `<<` is text.
    let steps = shell::steps(command.split("<<").next().unwrap_or_default());
    let steps: Vec<Vec<_>> = steps.map(|step| step.split_whitespace().collect()).collect();
    let has = |verbs: &[&str]| steps.iter().any(|step| matches!(step[..], ["git", verb, ..] if verbs.contains(&verb)));
    let workspace = &context.agent.workspace;
    // Then it may be meant for another repository.
    let leaves = |step: &Vec<&str>| match step[..] {
        ["cd", ref words @ ..] => workspace.join(words.join(" ").trim_matches(['"', '\''])) != *workspace,
        _ => false,
    };
    if !has(&["pull", "push", "fetch"]) || steps.iter().any(leaves) {
        return Ok(false);
    }
    if let Some(advice) = context.viewer.hooks().find_map(|hooks| hooks.instead_of_git(&context.viewer, &context.agent))
    {
        bail!("Nothing was run: {advice}");
    }
    let edits_no_file = |step: &Vec<&str>| match step[..] {
        [] => true,
        ["cd" | "ls" | "head" | "tail" | "echo" | "pwd" | "true", ..] => !step.concat().contains('>'),
        ["git", verb, ..] => ["pull", "push", "fetch", "add", "commit", "status", "log", "diff"].contains(&verb),
        _ => false,
    };
    ensure!(
        !has(&["pull"]) || steps.iter().all(edits_no_file),
        "Nothing was run. Run `git pull` as a command of its own, so that Undo can tell your edits from pulled ones."
    );
    Ok(has(&["pull"]))
}

/// A pull is a turn of its own, so that undoing the rest leaves what it brought.
pub async fn begin_pull(context: &ToolContext) -> Result<TurnId> {
    let task = context.task.clone();
    let act = Act::by(&task.person, &task.conversation, Via::Chat, "git pull");
    // The agent chooses the remote, which may be one that it has made.
    let begin = move |db: &Db| {
        let trust = db.trust_of(&task)?;
        db.add_act(&Act { writer: Writer::of_model(trust), ..act.with_trust(trust) })
    };
    context.store.run(begin).await
}

/// It still gets a receipt: the agent chooses the remote, and hooks can change anything.
pub async fn end_pull(context: &ToolContext, pull: TurnId) -> Result<()> {
    let Some(mut receipt) = Changes::new(context.notes.clone()).close_turn(pull).await? else {
        return Ok(());
    };
    receipt.lines.insert(0, "Pulled with git:".into());
    let task = context.task.clone();
    let tell = move |db: &Db| {
        // `/undo` means what was asked for, also if the pull came after it.
        if db.conversation_of_receipt(task.root())?.is_some() {
            db.note_change(task.root())?;
        }
        db.send(&task.conversation, receipt.message().with_trust(db.trust_of(&task)?)).map(drop)
    };
    context.store.run(tell).await
}
