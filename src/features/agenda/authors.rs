//! Who has written each timed checkbox in the shared folder, since it rings for them.

use std::collections::HashMap;

use anyhow::Result;
use chrono::NaiveDateTime;
use rusqlite::params;

use crate::{
    engine::{people::person::Person, store::Db},
    sys::{hash, markdown::checkbox::Checkbox},
};

/// The text and the time of each that `new` has added. A tick or a snooze leaves as many open ones with that text as
/// there were, and so adds none.
pub fn added_checkboxes(old: &str, new: &str) -> Vec<(String, NaiveDateTime)> {
    let mut before = alarms_by_text(old);
    let mut added = Vec::new();
    for (text, alarms) in alarms_by_text(new) {
        let earlier = before.remove(&text).unwrap_or_default();
        if alarms.len() > earlier.len() {
            added
                .extend(alarms.into_iter().filter(|alarm| !earlier.contains(alarm)).map(|alarm| (text.clone(), alarm)));
        }
    }
    added
}

fn alarms_by_text(note: &str) -> HashMap<String, Vec<NaiveDateTime>> {
    let mut by_text = HashMap::<_, Vec<_>>::new();
    for checkbox in note.lines().filter_map(Checkbox::parse).filter(|checkbox| checkbox.is_open) {
        if let Some(alarm) = checkbox.alarm {
            by_text.entry(checkbox.text).or_default().push(alarm);
        }
    }
    by_text
}

pub fn set_checkbox_author(db: &Db, text: &str, alarm: NaiveDateTime, person: &Person) -> Result<()> {
    let row = params![hash::short(text), alarm.to_string(), person];
    db.execute("REPLACE INTO checkbox_authors VALUES (NULL, ?, ?, ?)", row).map(drop)
}

/// A checkbox that is snoozed or repeats has another time, and stays its author's.
pub fn checkbox_author(db: &Db, text: &str, alarm: NaiveDateTime) -> Result<Option<Person>> {
    let sql = "SELECT person FROM checkbox_authors WHERE hash = ?1
               ORDER BY alarm = ?2 DESC, time(alarm) = time(?2) DESC, id DESC LIMIT 1";
    Ok(db.column(sql, params![hash::short(text), alarm.to_string()])?.pop())
}
