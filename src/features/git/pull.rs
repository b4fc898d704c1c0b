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
    let undo = match pull.undo {
        Some(begun) => begun,
        None => {
            let act = sync_act(notes, "Took back half a pull")?;
            notes.store.run_blocking(|db| {
                let undo = db.add_act(&act)?;
                db.set_fact(&open_pull(), &Pull { undo: Some(undo), ..pull })?;
                Ok(undo)
            })?
        }
    };
    let refusals = notes.undo(turn, undo, None, None)?;
    refusals.iter().for_each(|refusal| tracing::warn!("a part of a pull stays, and is merged again: {refusal}"));
    notes.store.run_blocking(|db| {
        // The next pull brings the same lines, so undoing this would double them.
        [turn, undo].into_iter().try_for_each(|turn| db.forget_receipt(turn))?;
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
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{engine::files::edit::present::Wanted, testing::Fixture};

    const BEFORE: [(&str, &str); 3] =
        [("list.md", "- tea\n"), ("plain.md", "Only moved.\n"), ("edited.md", "one\ntwo\nthree\nfour\n")];

    fn household() -> Fixture {
        let home = Fixture::at("2027-03-01 08:00", "");
        BEFORE.iter().for_each(|(name, text)| home.put(name, text));
        home
    }

    /// An edit, a move, and a move with an edit. Then it calls `meanwhile`, and fails.
    fn half_a_pull(notes: Notes, meanwhile: impl FnOnce(&Path)) -> String {
        let (root, commit) = (&notes.viewer.notes_dir, "a".repeat(40).parse().unwrap());
        let half = pull_whole(notes, &commit, &commit, |editor| {
            let put = |name, text: &str| editor.change(&root.join(name), |_| Ok(Wanted::bytes(text)));
            put("list.md", "- tea\n- milk\n")?;
            put("plain 2.md", "Only moved.\n")?;
            put("edited 2.md", "one\ntwo\nthree\nfour\nfive\n")?;
            editor.remove_with_folders(root, &root.join("plain.md"))?;
            editor.remove_with_folders(root, &root.join("edited.md"))?;
            meanwhile(root);
            anyhow::bail!("the next file has been edited")
        });
        format!("{:#}", half.unwrap_err())
    }

    fn receipts(home: &Fixture) -> Vec<String> {
        home.db(|db| db.column("SELECT cause FROM receipts", []))
    }

    #[tokio::test]
    async fn a_taking_back_that_was_cut_off_at_any_step_ends_as_a_whole_one_does() {
        let at_mark =
            |count| format!("UPDATE OF undone_by ON journal WHEN (SELECT count(undone_by) FROM journal) >= {count}");
        for step in (0..5).map(at_mark).chain(["DELETE ON receipts".into()]) {
            let home = household();
            let trigger = format!("CREATE TRIGGER cut_off BEFORE {step} BEGIN SELECT raise(ABORT, 'cut off'); END");
            let cut_off_and_resume = move |notes: Notes| {
                notes.store.run_blocking(|db| db.execute(&trigger, []))?;
                assert!(half_a_pull(notes, |_| {}).contains("cut off"));
                notes.store.run_blocking(|db| db.execute("DROP TRIGGER cut_off", []))?;
                take_back_half_a_pull(notes)
            };
            home.notes.run(cut_off_and_resume).await.unwrap();
            assert_eq!([home.read("plain 2.md"), home.read("edited 2.md")], [None, None], "{step}");
            BEFORE.iter().for_each(|(name, text)| assert_eq!(home.read(name).as_deref(), Some(*text), "{step}"));
            assert_eq!(receipts(&home), Vec::<String>::new(), "{step}");
        }
    }

    #[tokio::test]
    async fn a_taking_back_that_leaves_a_file_has_no_undo_that_would_double_the_rest() {
        let home = household();
        let edit = |root: &Path| std::fs::write(root.join("list.md"), "- tea\n- oat milk\n").unwrap();
        home.notes.run(move |notes| Ok(half_a_pull(notes, edit))).await.unwrap();
        assert_eq!(receipts(&home), Vec::<String>::new());
    }
}
