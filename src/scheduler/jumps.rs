//! Puts a schedule right after the clock has jumped.

use anyhow::Result;
use chrono::TimeDelta;

use crate::{
    domain::{
        ids::ScheduleId,
        message::Message,
        series,
        setup::schedule::Schedule,
        timing::{self, Time, Timing},
    },
    store::{Db, Mark, Progress, ScheduleEntry},
    sys::clock::Correction,
};

/// As in cron, a smaller step back does not repeat what has just rung.
pub(super) const SMALL_STEP: TimeDelta = TimeDelta::hours(3);

/// Returns whether it has changed the schedule.
pub fn follow(db: &Db, id: ScheduleId, entry: &ScheduleEntry) -> Result<bool> {
    let ScheduleEntry { schedule, progress, .. } = entry;
    let was_made_by_wrong_clock = |it: &Correction| progress.since() >= it.first_wrong && progress.since() > db.now;
    if let Some(correction) = db.correction.filter(was_made_by_wrong_clock)
        && !entry.in_config
    {
        return move_back(db, id, entry, TimeDelta::from_std(correction.ahead_by)?).map(|()| true);
    }
    let followed = followed(schedule, progress, db.now, db.settled, db.correction);
    followed.as_ref().map(|progress| db.set_progress(id, progress)).transpose().map(|set| set.is_some())
}

/// "In twenty minutes" was counted from a wrong time, so it moves with the clock.
fn move_back(db: &Db, id: ScheduleId, entry: &ScheduleEntry, by: TimeDelta) -> Result<()> {
    let Some(mut stored) = entry.from_chat.clone() else { return Ok(()) };
    let earlier = |time: Time| (time - by).to_rfc3339();
    if let Timing::At(time) = entry.schedule.timing {
        stored.setup.at = Some(earlier(time));
        if entry.is_alive() {
            let when = series::moment(time - by, db.now, entry.schedule.zone);
            let title = entry.title();
            let text =
                format!("My clock was wrong when I set \"{title}\". It now comes on {when}. Tell me if that is wrong.");
            db.send(&stored.conversation, Message::plain(text).with_trust(entry.trust))?;
        }
    }
    stored.setup.start = entry.schedule.bounds.start.map(earlier);
    stored.setup.until = entry.schedule.bounds.until.map(earlier);
    let [cursor, since] = [entry.progress.cursor, entry.progress.since()].map(|time| (time - by).min(db.now));
    db.correct_chat_schedule(id, &stored, &Progress { cursor, since: Some(since), ..entry.progress.clone() })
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
        None => (now, progress.before_step_back.or(Some(Mark { cursor: progress.cursor, since: progress.since() }))),
    };
    let cursor = timing::in_rhythm(&schedule.timing, progress.cursor, dealt_with);
    Some(Progress { cursor, before_step_back, ..progress.clone() })
}
