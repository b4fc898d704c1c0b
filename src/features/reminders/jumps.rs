//! Puts a schedule right after the clock has jumped.

use anyhow::Result;
use chrono::TimeDelta;
use chrono_tz::Tz;

use super::{
    list::ScheduleEntry,
    schedule::Schedule,
    store::{
        ChatSchedule, Mark, Progress, ScheduleId, change_progress, correct_chat_schedule, remove_follow_ups,
        set_progress,
    },
};
use crate::{
    engine::{log::message::Message, store::Db},
    sys::{
        clock::{Correction, Skew},
        timing::{self, Period, Time, Timing},
    },
};

/// As in cron, a smaller step back does not repeat what has just rung.
pub const SMALL_STEP: TimeDelta = TimeDelta::hours(3);
/// A clock that is wrong only until the network is up is not worth a message.
const TIME_TO_RETURN: TimeDelta = TimeDelta::minutes(10);

/// Returns whether it has changed the schedule.
pub fn follow(db: &Db, id: ScheduleId, entry: &ScheduleEntry) -> Result<bool> {
    let ScheduleEntry { schedule, progress, from_chat, .. } = entry;
    if let Some(stored) = from_chat
        && let Some((by, progress)) = shifted(progress, db.now, db.skew, db.correction)
    {
        correct_chat_schedule(db, id, &with_times_moved(stored, schedule, by)?, &progress)?;
        return Ok(true);
    }
    let Some(followed) = followed(schedule, progress, db.now, db.settled, db.correction) else { return Ok(false) };
    if db.correction.is_some() && followed.cursor < progress.cursor {
        // It has rung too early, and rings again.
        remove_follow_ups(db, id)?;
    }
    set_progress(db, id, &followed).map(|()| true)
}

/// "In twenty minutes" was counted from a time that may have been wrong, so it moves with the clock. Returns how far.
fn shifted(
    progress: &Progress,
    now: Time,
    skew: Skew,
    correction: Option<Correction>,
) -> Option<(TimeDelta, Progress)> {
    let mut shifted = Progress { skew: skew.seconds, ..progress.clone() };
    let by = if skew.seconds != progress.skew {
        let step = skew.seconds - progress.skew;
        let was_set_while_behind = step > 0 && progress.shift == 0;
        let shift = progress.shift + step + if was_set_while_behind { skew.overshoot } else { 0 };
        // A clock that is ahead at each boot is put right by a little less each time than it had jumped.
        shifted.shift = if step < 0 && 2 * shift.abs() < progress.shift.abs() { 0 } else { shift };
        let is_as_last_told = shifted.shift == 0 && progress.tell_at.is_some();
        shifted.tell_at = (!is_as_last_told).then_some(now + TIME_TO_RETURN);
        TimeDelta::try_seconds(shifted.shift - progress.shift)?
    } else {
        let was_set_while_ahead = |it: &Correction| progress.since() >= it.first_wrong && progress.since() > now;
        shifted.tell_at = Some(now);
        let ahead_by = TimeDelta::from_std(correction.filter(was_set_while_ahead)?.ahead_by).ok()?;
        -ahead_by.max(progress.since() - now)
    };
    shifted.before_step_back =
        progress.before_step_back.map(|it| Mark { cursor: it.cursor + by, since: it.since + by });
    Some((by, Progress { cursor: progress.cursor + by, since: Some(progress.since() + by), ..shifted }))
}

fn with_times_moved(stored: &ChatSchedule, schedule: &Schedule, by: TimeDelta) -> Result<ChatSchedule> {
    let Schedule { timing, bounds, zone, .. } = schedule;
    let mut stored = stored.clone();
    if let Timing::At(time) = timing {
        stored.setup.at = Some((*time + by).to_rfc3339());
    }
    let moved = |time: Time| anyhow::Ok(moved_bound(timing, *zone, time, by)?.to_rfc3339());
    stored.setup.start = bounds.start.map(moved).transpose()?;
    stored.setup.until = bounds.until.map(moved).transpose()?;
    Ok(stored)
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

/// Says when a single reminder now comes, if it is time to. The date may have been meant, and not the wait.
pub fn tell_new_time(db: &Db, id: ScheduleId, entry: &ScheduleEntry) -> Result<()> {
    if entry.progress.tell_at.is_none_or(|time| time > db.now) {
        return Ok(());
    }
    if let (Timing::At(time), Some(chat)) = (&entry.schedule.timing, &entry.target) {
        let (title, when) = (entry.title(), timing::moment(*time, db.now, entry.schedule.zone));
        let text = format!("My clock has been wrong, so \"{title}\" now comes on {when}. Tell me if that is wrong.");
        db.send(chat, Message::plain(text).with_trust(entry.trust))?;
    }
    change_progress(db, id, |progress| progress.tell_at = None).map(drop)
}

/// `None` if the progress fits the clock as it is.
pub fn followed(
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
        None => (now, progress.before_step_back.or(Some(Mark { cursor: progress.cursor, since: progress.since() }))),
    };
    let cursor = timing::in_rhythm(&schedule.timing, progress.cursor, dealt_with);
    Some(Progress { cursor, before_step_back, ..progress.clone() })
}
