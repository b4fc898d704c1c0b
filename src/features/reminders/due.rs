//! What is due: a pure function of a schedule, how far it has got, and the time.

use chrono::TimeDelta;

use super::{schedule::Schedule, store::Progress};
use crate::sys::timing::{self, Time, Timing};

/// An occurrence that is older than this was missed, for instance while the machine slept.
const ON_TIME: TimeDelta = TimeDelta::seconds(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    Never,
    At(Time),
    Now {
        due: Time,
        late: bool,
    },
    /// Missed, and not caught up on: the cursor moves here.
    Missed {
        through: Time,
    },
}

/// Every occurrence up to `cursor` is dealt with. Where the clock has gone back, `jumps` has moved the cursor.
pub fn decide(schedule: &Schedule, since: Time, cursor: Time, now: Time, started: Time) -> Due {
    // A start that lies in the future means that the clock has been set back.
    let awake_since = if started <= now { started.max(now - ON_TIME) } else { now - ON_TIME };
    match schedule.series(since).next_after(cursor) {
        None => Due::Never,
        Some(due) if due > now => Due::At(due),
        Some(due) if due > awake_since => Due::Now { due, late: false },
        Some(due) if schedule.catch_up => Due::Now { due, late: true },
        Some(_) if matches!(schedule.timing, Timing::Every(_)) && schedule.bounds.start.is_none() => {
            Due::Missed { through: now }
        }
        Some(_) => Due::Missed { through: awake_since },
    }
}

/// The cursor once `due` is claimed at `now`. It covers whatever else has come due meanwhile.
pub fn claimed(timing: &Timing, due: Time, now: Time) -> Time {
    timing::in_rhythm(timing, due, now.max(due))
}

/// Whether its last time has passed, also if the clock turns out to be wrong.
pub fn is_over(schedule: &Schedule, progress: &Progress, settled: Time) -> bool {
    let has_ended = schedule.series(progress.since()).next_after(progress.cursor).is_none();
    has_ended && !progress.run_now && progress.cursor <= settled && progress.before_step_back.is_none()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use chrono_tz::Tz;
    use proptest::prelude::*;

    use super::*;
    use crate::{
        features::reminders::schedule::Kind,
        sys::timing::{day, parse_time},
    };

    /// Zones with a gap at 02:00, at midnight, of half an hour, and with none.
    const ZONES: [Tz; 6] = [
        Tz::Europe__Berlin,
        Tz::America__Chicago,
        Tz::America__Santiago,
        Tz::Australia__Lord_Howe,
        Tz::Asia__Kolkata,
        Tz::UTC,
    ];

    fn schedule(timing: Timing, zone: Tz) -> Schedule {
        Schedule {
            name: "x".into(),
            is_named: true,
            timing,
            bounds: Default::default(),
            until_done: None,
            zone,
            target: None,
            kind: Kind::Timer,
            only_if: None,
            catch_up: true,
            is_brief: false,
            save_to: None,
        }
    }

    fn utc(text: &str) -> Time {
        parse_time(text, Tz::UTC).unwrap()
    }

    /// A daemon, with what it has fired.
    struct Run {
        schedule: Schedule,
        cursor: Time,
        now: Time,
        started: Time,
        fired: Vec<(Time, bool)>,
    }

    impl Run {
        fn new(schedule: Schedule, now: Time) -> Self {
            Self { schedule, cursor: now, now, started: now, fired: Vec::new() }
        }

        fn stay_awake(&mut self, minutes: i64) {
            let end = self.now + TimeDelta::minutes(minutes);
            loop {
                match decide(&self.schedule, self.cursor, self.cursor, self.now, self.started) {
                    Due::At(time) if time <= end => self.now = time,
                    Due::At(_) | Due::Never => return self.now = end,
                    Due::Missed { through } => self.cursor = through,
                    Due::Now { due, late } => {
                        self.fired.push((due, late));
                        self.cursor = claimed(&self.schedule.timing, due, self.now);
                    }
                }
            }
        }

        fn restart_after(&mut self, minutes: i64) {
            self.now += TimeDelta::minutes(minutes);
            self.started = self.now;
        }
    }

    #[test]
    fn what_was_missed_runs_once_and_late_unless_it_should_not() {
        let nine = || schedule(Timing::cron("0 9 * * *", utc("2027-01-01 00:00")).unwrap(), Tz::UTC);
        let hourly = schedule(Timing::Every(Duration::from_secs(3600)), Tz::UTC);
        let cases = [
            (nine(), vec![(utc("2027-01-01 09:00"), true)]),
            (Schedule { catch_up: false, ..nine() }, vec![]),
            (hourly.clone(), vec![(utc("2027-01-01 09:55"), true), (utc("2027-01-04 14:55"), false)]),
            (Schedule { catch_up: false, ..hourly }, vec![(utc("2027-01-04 15:00"), false)]),
        ];
        for (schedule, expected) in cases {
            let mut run = Run::new(schedule, utc("2027-01-01 08:55"));
            run.restart_after(3 * 24 * 60 + 305);
            run.stay_awake(90);
            assert_eq!(run.fired, expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_daily_job_fires_once_each_local_day(zone in 0..ZONES.len(), hour in 0..23, minute in 0..60, spring: bool) {
            let zone = ZONES[zone];
            let start = utc(if spring { "2027-03-10 12:00" } else { "2027-09-01 12:00" });
            let daily = Timing::cron(&format!("{minute} {hour} * * *"), start).unwrap();
            let mut run = Run::new(schedule(daily, zone), start);
            run.stay_awake(70 * 24 * 60);
            prop_assert!(run.fired.len() >= 69 && run.fired.iter().all(|(_, late)| !late));
            for pair in run.fired.windows(2) {
                prop_assert_eq!(day(pair[0].0, zone).succ_opt(), Some(day(pair[1].0, zone)));
            }
        }

        #[test]
        fn through_restarts_sleep_and_clocks_set_back_nothing_repeats_and_nothing_stays_due(
            zone in 0..ZONES.len(),
            cron in prop::sample::select(vec!["30 2 * * *", "*/20 * * * *", "0 0,12 * * 0"]),
            steps in prop::collection::vec((0..3, 1..2000i64, 0..600i64), 1..12),
        ) {
            let start = utc("2027-10-29 00:00");
            let mut run = Run::new(schedule(Timing::cron(cron, start).unwrap(), ZONES[zone]), start);
            for (kind, away, awake) in steps {
                match kind {
                    0 => run.restart_after(away),
                    1 => run.now += TimeDelta::minutes(away),
                    _ => run.now -= TimeDelta::minutes(away),
                }
                let before = run.fired.len();
                let owed = run.schedule.series(run.cursor).next_after(run.cursor).unwrap() <= run.now;
                run.stay_awake(0);
                prop_assert_eq!(run.fired.len() - before, usize::from(owed));
                run.stay_awake(awake);
            }
            prop_assert!(run.fired.windows(2).all(|pair| pair[0].0 < pair[1].0));
        }
    }
}
