//! The record of a pull into the notes, by which one that was cut off is taken back or finished.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{checkout::Checkout, dot_git::Head, mirror::Id};
use crate::engine::{
    files::{edit::Editor, handle::Notes},
    ids::TurnId,
    journal::act::Act,
    log::conversation::Conversation,
    people,
    store::facts::Fact,
    trust::provenance::Writer,
};

#[derive(Serialize, Deserialize)]
struct Pull {
    turn: Option<TurnId>,
    from: String,
    to: String,
    /// All its files are written.
    is_whole: bool,
    /// The turn that takes it back. After a kill it goes on, or its first part would stay among the changes.
    #[serde(default)]
    undo: Option<TurnId>,
}

fn sync_act(notes: Notes, cause: &str) -> Result<Act> {
    let owner = notes.store.run_blocking(|db| people::owner(db, &notes.viewer.config))?;
    Ok(Act { writer: Writer::Person, ..Act::unasked(&owner.unwrap_or(Conversation::main_terminal()), cause) })
}

/// If `write` fails, what it has written is taken back.
pub fn pull_whole(notes: Notes, from: &Id, to: &Id, write: impl FnOnce(&Editor) -> Result<()>) -> Result<()> {
    let written = notes.act(&sync_act(notes, "Pulled by the sync")?, |editor| {
        let pull =
            Pull { turn: editor.turn(), from: from.to_string(), to: to.to_string(), is_whole: false, undo: None };
        notes.store.run_blocking(|db| db.set_fact(&open_pull(), &pull))?;
        let written = write(&editor);
        // An act that has changed nothing gives its number back.
        notes.store.run_retrying_blocking(|db| match pull.turn.map(|turn| db.undo_progress(turn)).transpose()? {
            Some((_, 1..)) => db.set_fact(
                &open_pull(),
                &Pull { is_whole: written.is_ok(), from: from.to_string(), to: to.to_string(), ..pull },
            ),
            _ => db.forget(&open_pull()),
        })?;
        written
    });
    take_back_half_a_pull(notes).and(written)
}

pub fn take_back_half_a_pull(notes: Notes) -> Result<()> {
    let pull: Option<Pull> = notes.store.run_blocking(|db| db.fact(&open_pull()))?;
    let Some(pull @ Pull { turn: Some(turn), is_whole: false, .. }) = pull else { return Ok(()) };
    let act = sync_act(notes, "Took back half a pull")?;
    let undo = match pull.undo {
        Some(begun) => begun,
        None => notes.store.run_blocking(|db| {
            let undo = db.add_act(&act)?;
            db.set_fact(&open_pull(), &Pull { undo: Some(undo), ..pull })?;
            Ok(undo)
        })?,
    };
    let refusals = notes.undo(turn, undo, None, None)?;
    refusals.iter().for_each(|refusal| tracing::warn!("a part of a pull stays, and is merged again: {refusal}"));
    notes.store.run_blocking(|db| {
        if refusals.is_empty() {
            [turn, undo].into_iter().try_for_each(|turn| db.forget_receipt(turn))?;
        }
        db.forget(&open_pull())
    })
}

/// Moves the branch to a pull whose files are all in place, unless it is there already.
pub async fn finish_pull(checkout: &Checkout<'_>, head: &mut Head) -> Result<()> {
    let look = |notes: Notes| {
        take_back_half_a_pull(notes)?;
        notes.store.run_blocking(|db| db.fact::<Pull>(&open_pull()))
    };
    let Some(Pull { from, to, .. }) = checkout.notes.run(look).await? else { return Ok(()) };
    let to = to.parse()?;
    if head.commit == Some(from.parse()?) && checkout.mirror.has(&to).await? {
        checkout.advance(head, &to).await?;
    }
    checkout.notes.store().run(|db| db.forget(&open_pull())).await
}

/// A pull whose files are being written, or whose commit has yet to become the notes' own.
fn open_pull() -> Fact<Pull> {
    Fact::new("sync/pull")
}

#[cfg(test)]
#[tokio::test]
async fn a_taking_back_that_was_cut_off_leaves_no_change_to_undo() {
    use crate::{engine::files::edit::present::Wanted, testing::Fixture};

    let home = Fixture::at("2027-03-01 08:00", "");
    home.put("list.md", "- tea\n");
    let cut_off_and_resume = |notes: Notes| {
        let sql = |sql: &str| notes.store.run_blocking(|db| db.execute(sql, []));
        let (list, commit) = (notes.viewer.notes_dir.join("list.md"), "a".repeat(40).parse()?);
        sql("CREATE TRIGGER cut_off BEFORE DELETE ON receipts BEGIN SELECT raise(ABORT, 'cut off'); END")?;
        let half = pull_whole(notes, &commit, &commit, |editor| {
            editor.edit(&list, |_| Ok(Wanted::bytes("- tea\n- milk\n")))?;
            anyhow::bail!("the next file has been edited")
        });
        assert!(format!("{:#}", half.unwrap_err()).contains("cut off"));
        sql("DROP TRIGGER cut_off")?;
        take_back_half_a_pull(notes)?;
        notes.store.run_blocking(|db| db.column::<String>("SELECT cause FROM receipts", []))
    };
    assert_eq!(home.notes.run(cut_off_and_resume).await.unwrap(), Vec::<String>::new());
    assert_eq!(home.read("list.md").unwrap(), "- tea\n");
}
