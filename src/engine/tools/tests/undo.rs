//! Receipts and undo.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;

use crate::{
    engine::{
        ids::TurnId,
        journal::{
            ChangeKind, Undoing,
            entries::Change,
            receipt::{Receipt, Undone},
            store::ReceiptFilter,
            undo::UndoOutcome,
        },
    },
    testing::{
        Fixture,
        turn::{Turn, all_of, changes},
    },
};

async fn edit(home: &Fixture, note: &str, content: &str) -> TurnId {
    let mut turn = Turn::begin(home);
    turn.write(note, content).await.unwrap();
    turn.end().await.unwrap().turn
}

#[tokio::test]
async fn undo_keeps_later_edits_happens_once_and_can_be_undone() {
    let home = Fixture::new("");
    home.put("a.md", "one\n\ntwo\n\nthree\n");
    let turn = edit(&home, "a.md", "ONE\n\ntwo\n\nthree\n").await;
    home.put("a.md", "ONE\n\ntwo\n\nthree\nfour\n");
    let changes = changes(&home);
    let (first, second) = tokio::join!(changes.undo(all_of(turn)), changes.undo(all_of(turn)));
    assert_eq!(first.unwrap().outcome, UndoOutcome::Complete);
    assert!(second.unwrap().message.text().contains("undone already"));
    assert_eq!(home.read("a.md").unwrap(), "one\n\ntwo\n\nthree\nfour\n");

    let undo = home.db(|db| db.receipts(&ReceiptFilter::default(), 1))[0].id;
    changes.undo(all_of(undo)).await.unwrap();
    assert_eq!(home.read("a.md").unwrap(), "ONE\n\ntwo\n\nthree\nfour\n");
}

#[tokio::test]
async fn a_line_that_was_edited_again_is_left_and_named() {
    let home = Fixture::new("");
    home.put("a.md", "old\n");
    let turn = edit(&home, "a.md", "hers\n").await;
    home.put("a.md", "mine\n");
    let report = changes(&home).undo(all_of(turn)).await.unwrap();
    assert_eq!((report.outcome, home.read("a.md").unwrap()), (UndoOutcome::Incomplete, "mine\n".into()));
    assert!(report.message.text().contains("a.md"));
}

#[tokio::test]
async fn a_running_turn_is_not_undone_and_one_that_changed_nothing_has_no_receipt() {
    let home = Fixture::new("");
    home.put("a.md", "old\n");
    let mut turn = Turn::begin(&home);
    turn.write("a.md", "new\n").await.unwrap();
    assert!(changes(&home).undo(all_of(turn.id)).await.unwrap().message.text().contains("still running"));
    turn.write("a.md", "old\n").await.unwrap();
    assert!(turn.end().await.is_none());
    assert!(home.db(|db| db.receipts(&ReceiptFilter::default(), 1)).is_empty());
}

/// A lamp, which one turn has switched on.
struct Lamp {
    turn: TurnId,
    is_on: Mutex<bool>,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct SwitchedOn;

impl Change for SwitchedOn {
    const KIND: &str = "lamp";

    fn subject(&self) -> Vec<u8> {
        Vec::new()
    }
}

#[async_trait]
impl ChangeKind for Lamp {
    fn name(&self) -> &'static str {
        SwitchedOn::KIND
    }

    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        let undone = if *self.is_on.lock().unwrap() { Undone::Nothing } else { Undone::All };
        let receipt = Receipt {
            turn,
            lines: vec!["Lamp on".into()],
            is_uncertain: false,
            undone,
            has_diff: false,
            single_files: vec![],
            has_other_kinds: true,
            approvals: vec![],
        };
        Ok((turn == self.turn).then_some(receipt))
    }

    async fn undo(&self, _: &Undoing) -> Result<Vec<String>> {
        *self.is_on.lock().unwrap() = false;
        Ok(Vec::new())
    }
}

#[tokio::test]
async fn another_kind_of_change_shares_the_receipt_and_the_undo() {
    let home = Fixture::new("");
    let turn = edit(&home, "a.md", "new\n").await;
    home.db(|db| db.record(turn, &SwitchedOn));
    let lamp = Arc::new(Lamp { turn, is_on: true.into() });
    let changes = changes(&home).with_kind(lamp.clone());
    assert_eq!(changes.receipt(turn).await.unwrap().unwrap().lines, ["a.md +1 −0 (new)", "Lamp on"]);
    changes.undo(all_of(turn)).await.unwrap();
    assert_eq!((home.read("a.md"), *lamp.is_on.lock().unwrap()), (None, false));
    assert_eq!(changes.receipt(turn).await.unwrap().unwrap().undone, Undone::All);
}
