//! Puts a schedule right after the clock has jumped.

use anyhow::Result;
use chrono::TimeDelta;
use chrono_tz::Tz;

use crate::{
    domain::{
        ids::ScheduleId,
        message::Message,
        series,
        setup::schedule::Schedule,
        timing::{self, Period, Time, Timing},
    },
    store::{Db, Mark, Progress, ScheduleEntry},
    sys::clock::{Correction, LONG_STEP},
};

/// As in cron, a smaller step back does not repeat what has just rung.
pub(super) const SMALL_STEP: TimeDelta = TimeDelta::hours(3);

/// Returns whether it has changed the schedule.
pub fn follow(db: &Db, id: ScheduleId, entry: &ScheduleEntry) -> Result<bool> {
    let ScheduleEntry { schedule, progress, .. } = entry;
    if !entry.in_config && follow_with_its_times(db, id, entry)? {
        return Ok(true);
    }
    let followed = followed(schedule, progress, db.now, db.settled, db.correction);
    followed.as_ref().map(|progress| db.set_progress(id, progress)).transpose().map(|set| set.is_some())
}

/// "In twenty minutes" was counted from a time that may have been wrong, so it moves with the clock.
fn follow_with_its_times(db: &Db, id: ScheduleId, entry: &ScheduleEntry) -> Result<bool> {
    let ScheduleEntry { schedule, progress, .. } = entry;
    let (since, mark) = (progress.since(), progress.before_step_back);
    let moved = |by: TimeDelta| {
        let [cursor, since] = [progress.cursor, since].map(|time| (time + by).min(db.now));
        Progress { cursor, since: Some(since), ..progress.clone() }
    };
    if let Some(mark) = mark.filter(|mark| mark.cursor <= db.now && !mark.moved_by.is_zero()) {
        let progress = followed(schedule, progress, db.now, db.settled, None).unwrap_or(progress.clone());
        move_times(db, id, entry, TimeDelta::from_std(mark.moved_by)?, &progress)?;
    } else if let Some(correction) = db.correction.filter(|it| since >= it.first_wrong && since > db.now) {
        let by = -TimeDelta::from_std(correction.ahead_by)?;
        move_times(db, id, entry, by, &moved(by))?;
        tell_new_time(db, entry, by)?;
    } else if let Some(step) = db.step_back.filter(|step| progress.is_set_after_step_back && step.from <= db.now) {
        let by = TimeDelta::from_std(step.behind_by.unwrap_or_default())?;
        move_times(db, id, entry, by, &Progress { is_set_after_step_back: false, ..moved(by) })?;
        tell_new_time(db, entry, by)?;
    } else if let Some(step) = db.step_back.filter(|step| since <= step.from && since - db.now > LONG_STEP) {
        // Whichever time is right, it then comes after the wait that was meant. The mark is its way back.
        let by = step.to - step.from;
        let mark = mark.unwrap_or(Mark::of(progress));
        let before_step_back = Some(Mark { moved_by: mark.moved_by + by.abs().to_std()?, ..mark });
        move_times(db, id, entry, by, &Progress { before_step_back, ..moved(by) })?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn move_times(db: &Db, id: ScheduleId, entry: &ScheduleEntry, by: TimeDelta, progress: &Progress) -> Result<()> {
    let Some(mut stored) = entry.from_chat.clone() else { return Ok(()) };
    let Schedule { timing, bounds, zone, .. } = &entry.schedule;
    if let Timing::At(time) = timing {
        stored.setup.at = Some((*time + by).to_rfc3339());
    }
    let moved = |time: Time| anyhow::Ok(moved_bound(timing, *zone, time, by)?.to_rfc3339());
    stored.setup.start = bounds.start.map(moved).transpose()?;
    stored.setup.until = bounds.until.map(moved).transpose()?;
    db.correct_chat_schedule(id, &stored, progress)
}

/// "On Mondays at nine" keeps its day and its time, however wrong the clock was.
fn moved_bound(timing: &Timing, zone: Tz, time: Time, by: TimeDelta) -> Result<Time> {
    let unit = match timing {
        Timing::At(_) | Timing::Every(_) => return Ok(time + by),
        Timing::Calendar(Period { months: 0, days, .. }) if days % 7 == 0 => TimeDelta::weeks(1),
        Timing::Calendar(_) | Timing::Cron(_) => TimeDelta::days(1),
    };
    let units = (by.as_seconds_f64() / unit.as_seconds_f64()).round() as i32;
    timing::in_zone(time.with_timezone(&zone).naive_local() + unit * units, zone)
}

fn tell_new_time(db: &Db, entry: &ScheduleEntry, moved_by: TimeDelta) -> Result<()> {
    let (Timing::At(time), Some(chat)) = (&entry.schedule.timing, &entry.target) else { return Ok(()) };
    if entry.is_alive() && !moved_by.is_zero() {
        let (title, when) = (entry.title(), series::moment(*time + moved_by, db.now, entry.schedule.zone));
        let text =
            format!("My clock was wrong when I set \"{title}\". It now comes on {when}. Tell me if that is wrong.");
        db.send(chat, Message::plain(text).with_trust(entry.trust))?;
    }
    Ok(())
}

/// `None` if the progress fits the clock as it is.
pub(super) fn followed(
    schedule: &Schedule,
    progress: &Progress,
    now: Time,
    settled: Time,
    correction: Option<Correction>,
) -> Option<Progress> {
    if let Some(mark) = progress.before_step_back.filter(|mark| mark.cursor <= now) {
        let unmarked = Progress { before_step_back: None, ..progress.clone() };
        // If the clock has jumped here, the step back was the error. Else it was the time before it.
        let has_jumped_here = settled < mark.cursor && progress.cursor < mark.cursor;
        return Some(match has_jumped_here {
            true => Progress { cursor: mark.cursor, since: Some(mark.since), ..unmarked },
            false => unmarked,
        });
    }
    if progress.cursor <= now {
        return None;
    }
    let skipped = schedule.series(now).after(now).take_while(|time| *time <= progress.cursor).take(2).count();
    if progress.cursor - now <= SMALL_STEP && skipped < 2 {
        return None;
    }
    let (dealt_with, before_step_back) = match correction {
        Some(correction) => (correction.last_right.min(now), None),
        None => (now, progress.before_step_back.or(Some(Mark::of(progress)))),
    };
    let cursor = timing::in_rhythm(&schedule.timing, progress.cursor, dealt_with);
    Some(Progress { cursor, before_step_back, ..progress.clone() })
}
