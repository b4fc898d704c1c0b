//! The only reader of the system's time. A home server's clock can be wrong by years, so nothing else believes it.

use std::{
    ops::Range,
    time::{Duration, Instant, UNIX_EPOCH},
};

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

type Time = DateTime<Utc>;

/// A smaller step is no jump.
const DRIFT: TimeDelta = TimeDelta::minutes(1);
/// Less time than this is believed to have passed, even if Evie did not see it pass.
const SHORT_GAP: TimeDelta = TimeDelta::minutes(10);
/// After a longer step back, what was set before it would come far too late.
const LONG_STEP: TimeDelta = TimeDelta::days(1);
/// A longer gap is believed once Evie has run for this long without the clock taking it back.
const DOUBT: Duration = Duration::from_hours(7 * 24);
/// How often a sleeper looks whether the clock has jumped.
const LOOK_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Clock {
    #[cfg(test)]
    offset: std::sync::Arc<std::sync::Mutex<TimeDelta>>,
}

impl Clock {
    pub fn system() -> Self {
        Self {
            #[cfg(test)]
            offset: Default::default(),
        }
    }

    #[cfg(not(test))]
    pub fn now(&self) -> Time {
        Utc::now()
    }

    #[cfg(test)]
    pub fn now(&self) -> Time {
        Utc::now() + *self.offset.lock().unwrap()
    }

    /// It goes on running from there.
    #[cfg(test)]
    pub fn set(&self, time: Time) {
        *self.offset.lock().unwrap() = time - Utc::now();
    }

    /// Returns soon after the clock has been set, or the machine has slept.
    pub async fn jumped(&self) {
        loop {
            let (before, began) = (self.now(), Instant::now());
            tokio::time::sleep(LOOK_EVERY).await;
            if (self.now() - (before + began.elapsed())).abs() > DRIFT {
                return;
            }
        }
    }

    /// Sleeps until `time`, or for good if there is none. After a jump it returns early.
    pub async fn sleep_until(&self, time: Option<Time>) {
        let Some(time) = time else { return std::future::pending().await };
        let wait = (time - self.now()).to_std().unwrap_or_default();
        let _ = tokio::time::timeout(wait, self.jumped()).await;
    }
}

/// What the clock has said so far. It is stored, so that a start with a wrong clock is a jump too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    last: Option<Time>,
    /// Oldest first.
    gaps: Vec<Gap>,
    /// Set if the latest jump has taken a gap back.
    pub correction: Option<Correction>,
    /// The last long step back that was no correction, until the clock returns from it.
    step_back: Option<Range<Time>>,
    pub skew: Skew,
}

/// How far the clock has gone back in long steps. Nothing tells on which side of such a step it was right.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Skew {
    /// A step lowers this, and a return from it restores it exactly.
    pub seconds: i64,
    /// By how many seconds the last return was longer than its step.
    pub overshoot: i64,
}

/// Time that Evie did not see pass. It was an outage, or the clock is wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Gap {
    from: Time,
    to: Time,
    doubt_left: Duration,
    /// It has taken a step back again.
    #[serde(default)]
    is_return: bool,
}

/// The clock had been ahead, and has been put right.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub last_right: Time,
    pub first_wrong: Time,
    pub ahead_by: Duration,
}

/// Rounded up, so that nothing that goes back with the clock ends up in its future.
fn whole_seconds(step: &Range<Time>) -> i64 {
    (step.end - step.start).num_seconds() + 1
}

impl Timeline {
    /// Takes in a reading, after Evie has run for `running` since the last. Returns how far the clock has jumped.
    pub fn advance(&mut self, now: Time, running: Duration) -> Option<TimeDelta> {
        self.gaps.iter_mut().for_each(|gap| gap.doubt_left = gap.doubt_left.saturating_sub(running));
        self.gaps.retain(|gap| !gap.doubt_left.is_zero());
        let expected = self.last.replace(now)? + running;
        let jump = now - expected;
        if jump > SHORT_GAP {
            self.go_forward(expected, now);
        } else if jump < -DRIFT {
            self.go_back(expected, now);
        }
        (jump.abs() > DRIFT).then_some(jump)
    }

    fn go_forward(&mut self, from: Time, to: Time) {
        // Much less than the step is an outage.
        let is_return = |step: &mut Range<Time>| from <= step.end && (to - from) * 2 > step.end - step.start;
        let step = self.step_back.take_if(is_return);
        self.gaps.push(Gap { from, to, doubt_left: DOUBT, is_return: step.is_some() });
        let Some(step) = step else { return };
        self.step_back = Some(to..step.end).filter(|rest| rest.end - rest.start > LONG_STEP);
        let returned = whole_seconds(&step) - self.step_back.as_ref().map_or(0, whole_seconds);
        self.skew = Skew { seconds: self.skew.seconds + returned, overshoot: (to - from).num_seconds() - returned };
    }

    fn go_back(&mut self, from: Time, now: Time) {
        // The right time includes all that Evie has run since. A clock that starts anew at each boot lacks that.
        let earliest = |gap: &Gap| gap.from + DOUBT.saturating_sub(gap.doubt_left) - DRIFT;
        let landing = self.gaps.iter().find(|gap| (earliest(gap)..gap.to).contains(&now)).cloned();
        if landing.is_some() {
            self.gaps.retain(|gap| gap.from < now);
            self.gaps.iter_mut().for_each(|gap| gap.to = gap.to.min(now));
        }
        let ahead_by = (from - now).to_std().unwrap_or_default();
        let outage = landing.filter(|gap| !gap.is_return);
        self.correction = outage.map(|gap| Correction { last_right: gap.from, first_wrong: gap.to, ahead_by });
        // It may have been ahead before, and that part of the step puts it right.
        let passed = self.gaps.iter().filter(|gap| !gap.is_return && now <= gap.from && gap.to <= from);
        let step = now..from - passed.map(|gap| gap.to - gap.from).sum::<TimeDelta>();
        if self.correction.is_none() && step.end - step.start > LONG_STEP {
            self.skew.seconds -= whole_seconds(&step);
            self.step_back = Some(step);
        }
    }

    /// `now`, less all that is still in doubt. Whatever is thrown away for its age goes by this.
    pub fn settled(&self, now: Time) -> Time {
        now - self.gaps.iter().map(|gap| gap.to - gap.from).sum::<TimeDelta>()
    }
}

/// The kernel's time, which stamps files. It is for comparing with those, so no test sets it.
pub fn since_epoch() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    fn day(number: i64) -> Time {
        DateTime::UNIX_EPOCH + TimeDelta::days(20_000 + number)
    }

    fn since_day_0() -> Timeline {
        Timeline { last: Some(day(0)), ..Timeline::default() }
    }

    #[test]
    fn an_outage_is_believed_after_a_week_of_running() {
        let mut timeline = since_day_0();
        assert_eq!(timeline.advance(day(100), Duration::ZERO), Some(TimeDelta::days(100)));
        assert_eq!(timeline.advance(day(106), 6 * DAY), None);
        assert_eq!(timeline.settled(day(106)), day(6));
        timeline.advance(day(107), DAY);
        assert_eq!(timeline.settled(day(107)), day(107));
    }

    #[test]
    fn a_clock_that_starts_anew_at_each_boot_corrects_nothing() {
        let mut timeline = since_day_0();
        timeline.advance(day(365), Duration::ZERO);
        timeline.advance(day(366), DAY);
        timeline.advance(day(0), Duration::ZERO);
        assert_eq!(timeline.correction, None);
    }

    #[test]
    fn the_skew_follows_a_clock_that_goes_to_and_fro_and_no_outage() {
        let mut timeline = since_day_0();
        let mut skew_after = |number, running| {
            timeline.advance(day(number), running);
            (timeline.skew.seconds as f64 / DAY.as_secs_f64()).round()
        };
        assert_eq!([skew_after(-365, Duration::ZERO), skew_after(-300, DAY)], [-365.0, -365.0]);
        assert_eq!([skew_after(2, DAY), skew_after(-298, DAY)], [0.0, -301.0]);
        assert_eq!([skew_after(2, 300 * DAY), skew_after(5, Duration::ZERO)], [-301.0, -301.0]);
    }

    #[test]
    fn only_a_jump_back_into_a_gap_is_a_correction() {
        let mut timeline = since_day_0();
        timeline.advance(day(365), Duration::ZERO);
        timeline.advance(day(2), DAY);
        let correction = Correction { last_right: day(0), first_wrong: day(365), ahead_by: 364 * DAY };
        assert_eq!((timeline.correction, timeline.settled(day(2))), (Some(correction), day(0)));
        timeline.advance(day(-365), Duration::ZERO);
        assert_eq!(timeline.correction, None);
    }
}
