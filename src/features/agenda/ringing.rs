//! Checkboxes that ring, and the daily digest of tasks. Neither needs a model.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use anyhow::Result;
use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use serde::{Deserialize, Serialize};

use super::{authors, buttons::CheckboxButton, days::make_agenda, settings::AgendaSettings};
use crate::{
    engine::{
        config::Config,
        files::{handle::Notes, scope::Scope, workspace::Workspace},
        log::{conversation::Conversation, message::Message},
        people::{self, names, person::Person, viewer::Viewer},
        store::{Db, facts::Fact},
        trust::Trust,
    },
    features::{
        notes::{FoundCheckbox, RungCheckbox, dated_checkboxes},
        reminders::{self, SMALL_STEP},
    },
    sys::{
        hash::sha256,
        text,
        timing::{self, Time},
    },
};

/// A checkbox that is first seen up to this long after its time still rings: a sync may have been slow.
const GRACE: TimeDelta = TimeDelta::days(1);
/// After this it is called late.
const LATE: TimeDelta = TimeDelta::minutes(2);
/// More late ones than this come as one list.
const MAX_LATE: usize = 5;
/// So do more than this at one time.
const MAX_AT_ONCE: usize = 20;
const MAX_LISTED: usize = 30;

/// Kept in the database, since the index can be deleted.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Rung {
    /// Nothing before this rings. It follows the settled time at a distance of [`GRACE`], but only while Evie runs.
    floor: Option<Time>,
    /// What has rung since, by the hash of its text and time.
    tasks: HashMap<String, RungTask>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RungTask {
    time: Time,
    /// It rings once for each note that has it, but not again if such a note is moved.
    notes: Vec<PathBuf>,
}

struct Due {
    to: Conversation,
    time: Time,
    rung: RungCheckbox,
    /// As its chat knows it.
    note: String,
    trust: Trust,
}

/// Sends what is due at `now`, going by the index as it is. Returns when that should be done next.
pub fn ring(notes: Notes, now: Time) -> Result<Option<Time>> {
    let owner = match notes.viewer.member() {
        Some(member) => Some(member.chat.clone().into()),
        None => notes.store.run_blocking(|db| people::owner(db, &notes.viewer.config))?,
    };
    let Some(owner) = owner else { return Ok(None) };
    let fact = &rung_in(&notes.viewer.default_agent.name);
    let (before, doubted) =
        notes.store.run_blocking(|db| Ok((db.fact::<Rung>(fact)?.unwrap_or_default(), db.now - db.settled)))?;
    let mut rung = before.clone();
    // A floor in the future stays, since either it or the clock may be wrong.
    let floor = before.floor.filter(|floor| *floor <= now).unwrap_or(now - GRACE);
    if before.floor == Some(floor) {
        // These have rung early, by a clock that was ahead.
        rung.tasks.retain(|_, task| task.time <= now + SMALL_STEP);
    }
    let mut next = Vec::from_iter(send_digest(notes, &owner, now)?);
    let destinations = destinations(notes.viewer, &owner)?;
    let (outside, shared) = (notes.outside_files()?, notes.viewer.shared_dir());
    let mut by_task = BTreeMap::<_, Vec<Due>>::new();
    for found in dated_checkboxes(notes)? {
        let Some(alarm) = found.checkbox.alarm else { continue };
        let time = timing::in_zone(alarm, notes.viewer.zone)?;
        if time > now {
            next.push(time);
        } else if time >= floor
            && let Some(to) = destinations.iter().find(|to| found.path.starts_with(&to.folder))
        {
            let mut due = Due::new(&found, alarm, time, to, outside.trust_of_line(&found.path, &found.checkbox.line));
            if shared.as_ref().is_some_and(|shared| found.path.starts_with(shared)) {
                // It rings for whoever wrote it, and for the owner if that is not known.
                match notes.store.run_blocking(|db| author_of(db, &notes.viewer.config, &due.rung))? {
                    Some(member @ Person::Member(_)) if member != *notes.viewer.person() => continue,
                    Some(Person::Member(_)) => {}
                    _ if notes.viewer.is_member() => continue,
                    Some(Person::User(chat)) => due.to = chat.into(),
                    _ => {}
                }
            }
            let key = sha256(format!("{} {alarm} {}", due.rung.workspace, due.rung.text));
            by_task.entry(key).or_default().push(due);
        }
    }
    let mut by_chat = HashMap::<_, Vec<_>>::new();
    for (key, mut same) in by_task {
        same.dedup_by(|next, first| next.rung.note == first.rung.note);
        let known = rung.tasks.get(&key).map(|task| task.notes.clone()).unwrap_or_default();
        let more = same.len().saturating_sub(known.len());
        for due in same.into_iter().filter(|due| !known.contains(&due.rung.note)).take(more) {
            let task = rung.tasks.entry(key.clone()).or_insert(RungTask { time: due.time, notes: Vec::new() });
            task.notes.push(due.rung.note.clone());
            by_chat.entry(due.to.clone()).or_default().push(due);
        }
    }
    by_chat
        .values_mut()
        .for_each(|due| due.sort_by_cached_key(|due| (due.time, due.note.clone(), due.rung.text.clone())));
    // In steps of an hour, so that most passes write nothing.
    let next_floor = if before.floor.is_some() { now - doubted - GRACE } else { floor };
    if before.floor.is_none_or(|floor| next_floor - floor > TimeDelta::hours(1)) {
        rung.floor = Some(next_floor);
        rung.tasks.retain(|_, task| task.time >= next_floor);
    }
    if rung != before {
        notes.store.run_retrying_blocking(|db| {
            // A pass that began with an older config may have got there first.
            if db.fact::<Rung>(fact)?.unwrap_or_default() != before {
                return Ok(());
            }
            by_chat.iter().try_for_each(|(to, due)| send(db, notes.viewer, to, due, now))?;
            db.set_fact(fact, &rung)
        })?;
    }
    Ok(next.into_iter().min())
}

/// As they are now, since a member may have been removed or become an allowed user.
fn author_of(db: &Db, config: &Config, checkbox: &RungCheckbox) -> Result<Option<Person>> {
    let Some(author) = authors::checkbox_author(db, &checkbox.text, checkbox.alarm)? else { return Ok(None) };
    names::chat_of(db, config, &author)?.map(|chat| people::person_of(db, config, &chat)).transpose()
}

/// Where the checkboxes of a folder ring.
struct Destination<'a> {
    chat: Conversation,
    scope: Scope<'a>,
    folder: PathBuf,
}

/// The first that holds a checkbox is its own: the chat of an agent with a workspace of its own, else the owner's.
fn destinations<'a>(viewer: &'a Viewer, owner: &Conversation) -> Result<Vec<Destination<'a>>> {
    let mut all = Vec::new();
    for (chat, name) in &viewer.chat_agents {
        let agent = viewer.agent(name)?;
        if !viewer.notes_dir.starts_with(&agent.workspace) {
            let scope = Scope::of(viewer, agent)?;
            all.push(Destination { chat: chat.clone(), folder: scope.base.clone(), scope });
        }
    }
    all.sort_by_key(|it| Reverse(it.folder.components().count()));
    for Workspace { key, root } in Workspace::all(viewer)? {
        all.push(Destination { chat: owner.clone(), scope: Scope::of(viewer, viewer.agent(&key)?)?, folder: root });
    }
    Ok(all)
}

impl Due {
    fn new(
        found: &FoundCheckbox,
        alarm: NaiveDateTime,
        time: Time,
        Destination { chat, scope, .. }: &Destination,
        trust: Trust,
    ) -> Self {
        let Workspace { key, root } = &scope.workspace;
        let note = found.path.strip_prefix(root).unwrap_or(&found.path).into();
        let rung = RungCheckbox { workspace: key.clone(), note, text: found.checkbox.text.clone(), alarm };
        let viewer = scope.viewer;
        let note =
            viewer.through_shared_link(&found.path).map_or(scope.shown(&found.path), |it| it.display().to_string());
        Self { to: chat.clone(), time, rung, note, trust }
    }
}

fn send(db: &Db, viewer: &Viewer, to: &Conversation, due: &[Due], now: Time) -> Result<()> {
    let tell = |message: Message, trust| {
        db.add_context(to, &format!("From the notes' checkboxes, the user was sent this: {}", message.text()), trust)?;
        db.record_said(to, "reminder", &message.text(), trust)?;
        db.send(to, message.with_trust(trust)).map(drop)
    };
    let is_late = |due: &Due| now - due.time > LATE;
    let many_are_late = due.iter().filter(|due| is_late(due)).count() > MAX_LATE;
    let (mut listed, mut single): (Vec<_>, Vec<_>) = due.iter().partition(|due| many_are_late && is_late(due));
    listed.extend(single.drain(MAX_AT_ONCE.min(single.len())..));
    for due in single {
        let late = if is_late(due) {
            format!("\nLate: this was due {}.", timing::local(due.time, viewer.zone))
        } else {
            String::new()
        };
        let message = Message::plain(format!("⏰ {}", text::clip(&due.rung.text, 2000)))
            .and_plain(format!("In {}{late}", due.note));
        tell(
            reminders::with_buttons(message, |snooze| {
                CheckboxButton::Checkbox { rung: due.rung.clone(), snooze }.into()
            }),
            due.trust,
        )?;
    }
    let Some(trust) = listed.iter().map(|due| due.trust).min() else { return Ok(()) };
    listed.sort_by_key(|due| Reverse(due.time));
    let line = |due: &&Due| {
        format!("\n☐ {} {} ({})", timing::local(due.time, viewer.zone), text::one_line(&due.rung.text, 100), due.note)
    };
    let lines: String = listed.iter().take(MAX_LISTED).map(line).collect();
    let heading = format!("⏰ {} came due. /today shows what is open.", text::count(listed.len(), "task"));
    tell(Message::plain(heading + &lines), trust)
}

/// Returns when the next one is due. A day with no task due has none, whatever is overdue.
fn send_digest(notes: Notes, owner: &Conversation, now: Time) -> Result<Option<Time>> {
    let Some(time_of_day) = notes.viewer.settings::<AgendaSettings>().task_digest else { return Ok(None) };
    let on = |day: NaiveDate| timing::in_zone(day.and_time(time_of_day), notes.viewer.zone);
    let today = timing::day(now, notes.viewer.zone);
    if on(today)? > now {
        return on(today).map(Some);
    }
    if notes.store.run_blocking(|db| db.fact(&last_digest(&notes.viewer.default_agent.name)))? != Some(today) {
        let agenda = make_agenda(notes, &notes.viewer.default_agent, &[], today, today, now)?;
        notes.store.run_retrying_blocking(|db| {
            if !agenda.items.is_empty() {
                db.add_context(owner, &format!("The user was sent today's tasks: {}", agenda.text()), agenda.trust)?;
                db.send(owner, Message::plain(format!("Your tasks for {}", agenda.text())).with_trust(agenda.trust))?;
            }
            db.set_fact(&last_digest(&notes.viewer.default_agent.name), &today)
        })?;
    }
    today.succ_opt().map(on).transpose()
}

/// Which checkboxes have rung lately, in the notes of this agent: the default one, or a member's.
fn rung_in(agent: &str) -> Fact<Rung> {
    Fact::new(format!("rung-checkboxes/{agent}"))
}

/// The last day for which the digest of that agent's tasks was made.
fn last_digest(agent: &str) -> Fact<NaiveDate> {
    Fact::new(format!("task-digest/{agent}"))
}
