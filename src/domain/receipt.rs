//! A receipt: what one turn changed, with the buttons to look at it and to take it back.

use super::{
    ids::TurnId,
    message::{Action, Button, Message},
};

const MAX_LINES: usize = 12;

#[derive(Clone, Debug)]
pub struct Receipt {
    pub turn: TurnId,
    pub lines: Vec<String>,
    /// Other work overlapped with the turn, so some of the changes may not be its own.
    pub is_uncertain: bool,
    pub undone: Undone,
    /// There is more to see than the lines say.
    pub has_diff: bool,
    /// Changes that take effect only once they are approved.
    pub approvals: Vec<Approval>,
}

/// How much of a turn has been taken back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Undone {
    Nothing,
    Part,
    All,
}

impl Undone {
    pub fn of(undone: usize, changes: usize) -> Self {
        match undone {
            0 => Self::Nothing,
            _ if undone < changes => Self::Part,
            _ => Self::All,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub warning: String,
    pub button: Button,
}

impl Receipt {
    /// For changes that have a line each and nothing more to show. `None` if there are none.
    pub fn of_lines(turn: TurnId, mut lines: Vec<String>, undone: usize) -> Option<Self> {
        let undone = Undone::of(undone, lines.len());
        let more = lines.split_off(lines.len().min(MAX_LINES)).len();
        lines.extend((more > 0).then(|| format!("… and {more} more")));
        let receipt = Self { turn, lines, is_uncertain: false, undone, has_diff: false, approvals: Vec::new() };
        (!receipt.lines.is_empty()).then_some(receipt)
    }

    /// Adds the same turn's changes of another kind.
    pub fn merge(mut self, other: Self) -> Self {
        self.lines.extend(other.lines);
        self.approvals.extend(other.approvals);
        self.is_uncertain |= other.is_uncertain;
        self.has_diff |= other.has_diff;
        if self.undone != other.undone {
            self.undone = Undone::Part;
        }
        self
    }

    pub fn message(&self) -> Message {
        let mut lines = self.lines.clone();
        if self.is_uncertain {
            lines.push(
                "⚠️ This overlapped with other work on the notes, so some changes may not be this turn's.".into(),
            );
        }
        lines.extend(self.approvals.iter().map(|approval| approval.warning.clone()));
        let diff = self.has_diff.then(|| Button::new("Diff", Action::Diff(self.turn)));
        let undo = Button::new("Undo", Action::Undo { turn: self.turn, confirmed: false });
        let approvals = self.approvals.iter().map(|approval| approval.button.clone());
        Message::plain(lines.join("\n")).and_buttons(diff.into_iter().chain([undo])).and_buttons(approvals)
    }
}
