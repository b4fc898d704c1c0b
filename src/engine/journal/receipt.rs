//! A receipt: what one turn changed, with the buttons to look at it and to take it back.

use crate::engine::{
    ids::TurnId,
    log::message::{Action, Button, Message},
};

#[derive(Clone, Debug)]
pub struct Receipt {
    pub turn: TurnId,
    pub lines: Vec<String>,
    /// Other work overlapped with the turn, so some of the changes may not be its own.
    pub is_uncertain: bool,
    pub undone: Undone,
    /// There is more to see than the lines say.
    pub has_diff: bool,
    /// The files that can be undone alone, and have not been.
    pub single_files: Vec<String>,
    /// It lists more than files.
    pub has_other_kinds: bool,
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
    /// For changes that have a line each and nothing more to show. `None` if there are none. None is left out, since
    /// a line may be all that shows what went out.
    pub fn of_lines(turn: TurnId, lines: Vec<String>, undone: usize) -> Option<Self> {
        let undone = Undone::of(undone, lines.len());
        let receipt = Self {
            turn,
            lines,
            is_uncertain: false,
            undone,
            has_diff: false,
            single_files: Vec::new(),
            has_other_kinds: true,
            approvals: Vec::new(),
        };
        (!receipt.lines.is_empty()).then_some(receipt)
    }

    /// Adds the same turn's changes of another kind.
    pub fn merge(mut self, other: Self) -> Self {
        self.lines.extend(other.lines);
        self.approvals.extend(other.approvals);
        self.single_files.extend(other.single_files);
        self.is_uncertain |= other.is_uncertain;
        self.has_diff |= other.has_diff;
        self.has_other_kinds |= other.has_other_kinds;
        if self.undone != other.undone {
            self.undone = Undone::Part;
        }
        self
    }

    /// Whether undoing one file is anything else than undoing all.
    pub fn offers_single_files(&self) -> bool {
        self.single_files.len() > 1 || (self.single_files.len() == 1 && self.has_other_kinds)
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
        let undo = Button::new("Undo", Action::undo(self.turn));
        let one =
            self.offers_single_files().then(|| Button::new("One file…", Action::PickFile { turn: self.turn, page: 0 }));
        let approvals = self.approvals.iter().map(|approval| approval.button.clone());
        Message::plain(lines.join("\n")).and_buttons(diff.into_iter().chain([undo]).chain(one)).and_buttons(approvals)
    }
}
