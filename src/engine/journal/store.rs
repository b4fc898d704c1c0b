//! Which turns have changed something, and for whom. What they changed is in the journal.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Row, params};

use super::act::{Act, Via};
use crate::{
    engine::{
        ids::TurnId,
        log::conversation::{Chat, Conversation},
        people::{person::Person, store::IS_NO_MEMBERS},
        store::{
            Db,
            sql::{Json, time},
        },
        trust::Trust,
    },
    sys::timing::Time,
};

/// An act has its row before its first change.
const HAS_CHANGES: &str = "EXISTS (SELECT 1 FROM journal WHERE journal.turn = receipts.turn)";

#[derive(Clone)]
pub struct ChangingTurn {
    pub id: TurnId,
    pub conversation: Conversation,
    /// When it last changed something.
    pub time: Time,
    pub author: Option<Person>,
    pub via: Via,
    /// That of an act. Any other turn has a record of its own.
    pub cause: Option<String>,
    /// For when that record is gone, or there never was one.
    pub trust: Trust,
}

/// Which receipts to list.
#[derive(Clone, Default)]
pub struct ReceiptFilter {
    /// Only this conversation. If neither it nor `chat` is given, all but members' chats count.
    pub conversation: Option<Conversation>,
    /// With its topics.
    pub chat: Option<Chat>,
    /// Also what this person has done on a page.
    pub person: Option<Person>,
    /// Only those that somebody has asked for, or only the others.
    pub is_asked: Option<bool>,
    pub turns: Option<Vec<TurnId>>,
    /// The turn whose receipt ends the page before.
    pub before: Option<TurnId>,
}

fn changing_turn(row: &Row) -> rusqlite::Result<ChangingTurn> {
    Ok(ChangingTurn {
        id: row.get("turn")?,
        conversation: row.get("conversation")?,
        time: time(row, "changed")?,
        author: row.get("author")?,
        via: row.get("via")?,
        cause: row.get("cause")?,
        trust: row.get("trust")?,
    })
}

impl Db<'_> {
    /// Makes the turn the one that has changed something last.
    pub fn note_change(&self, turn: TurnId) -> Result<()> {
        let bump = "UPDATE receipts SET changed = ?, id = (SELECT max(id) + 1 FROM receipts) WHERE turn = ?";
        if self.execute(bump, params![self.now_ms(), turn])? == 0 {
            let add = "INSERT INTO receipts (turn, conversation, changed, author, hops)
                       SELECT turns.id, turns.conversation, ?, person, coalesce(details ->> '$.job.hops' + 1, 0)
                       FROM turns LEFT JOIN tasks USING (id) WHERE turns.id = ?";
            self.execute(add, params![self.now_ms(), turn])?;
        }
        Ok(())
    }

    /// Returns the number under which its changes are recorded.
    pub fn add_act(&self, act: &Act) -> Result<TurnId> {
        let turn = self.next_turn_id()?;
        let Act { author, via, cause, trust, hops, writer, .. } = act;
        let sql = "INSERT INTO receipts (turn, conversation, changed, author, via, cause, trust, hops, writer)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let conversation = self.current(&act.conversation)?;
        self.insert(sql, params![turn, conversation, self.now_ms(), author, via, cause, trust, hops, writer])?;
        Ok(turn)
    }

    /// For one that has changed nothing. The next turn gets its number, if none has taken a later one.
    pub fn withdraw_act(&self, turn: TurnId) -> Result<()> {
        self.forget_receipt(turn)?;
        self.execute("UPDATE sqlite_sequence SET seq = seq - 1 WHERE name = 'tasks' AND seq = ?", [turn]).map(drop)
    }

    /// Newest first.
    pub fn receipts(&self, filter: &ReceiptFilter, limit: usize) -> Result<Vec<ChangingTurn>> {
        let ReceiptFilter { conversation, chat, person, is_asked, turns, before } = filter;
        let sql = format!(
            "SELECT * FROM receipts
             WHERE (coalesce(conversation = ?1, conversation = ?2 OR conversation GLOB ?2 || ':*', {IS_NO_MEMBERS})
                    OR (via = 'page' AND author = ?3))
               AND coalesce((via != 'unasked') = ?4, 1)
               AND (?5 IS NULL OR turn IN (SELECT value FROM json_each(?5)))
               AND (?6 IS NULL OR id < (SELECT id FROM receipts WHERE turn = ?6))
               AND {HAS_CHANGES}
             ORDER BY id DESC LIMIT ?7"
        );
        let turns = turns.as_ref().map(Json);
        self.rows(&sql, params![conversation, chat, person, is_asked, turns, before, limit], changing_turn)
    }

    /// `None` if the turn has changed nothing. A receipt outlives its task.
    pub fn changing_turn(&self, turn: TurnId) -> Result<Option<ChangingTurn>> {
        self.row("SELECT * FROM receipts WHERE turn = ?", [turn], changing_turn)
    }

    pub fn conversation_of_receipt(&self, turn: TurnId) -> Result<Option<Conversation>> {
        Ok(self.changing_turn(turn)?.map(|turn| turn.conversation))
    }

    /// A trigger removes its entries with it. So one stays while any of those has yet to be settled.
    pub fn forget_receipt(&self, turn: TurnId) -> Result<()> {
        let sql = "DELETE FROM receipts WHERE turn = ? AND turn NOT IN (SELECT turn FROM journal WHERE NOT is_done)";
        self.execute(sql, [turn]).map(drop)
    }

    /// Returns the turns that it has forgotten.
    pub fn prune_receipts(&self, age: Duration) -> Result<Vec<TurnId>> {
        // One that came after a young one only looks old, since the clock was behind.
        let sql = "DELETE FROM receipts WHERE changed < ?1
                   AND id < coalesce((SELECT min(id) FROM receipts WHERE changed BETWEEN ?1 AND ?2), id + 1) RETURNING turn";
        let old = self.column(sql, [self.ago_ms(age), self.now_ms()])?;
        // A call that a kill has left open can outlast its turn's record.
        self.execute("DELETE FROM journal WHERE turn NOT IN (SELECT turn FROM receipts)", []).map(|_| old)
    }
}
