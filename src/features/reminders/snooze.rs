//! The buttons under a reminder, and until when each puts it off.

use anyhow::Result;
use chrono::{Days, NaiveTime, TimeDelta};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::{
    engine::log::message::{Action, Button, Message},
    sys::timing::{self, Time},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Snooze {
    /// At seven or, where that is less than an hour away or past, in an hour.
    Evening,
    /// At nine.
    Tomorrow,
    #[serde(untagged)]
    Minutes(u32),
}

impl Snooze {
    pub fn until(self, now: Time, zone: Tz) -> Result<Time> {
        let at = |days, hour| {
            let day = timing::day(now, zone) + Days::new(days);
            timing::in_zone(day.and_time(NaiveTime::MIN) + TimeDelta::hours(hour), zone)
        };
        match self {
            Self::Minutes(minutes) => Ok(now + TimeDelta::minutes(minutes.into())),
            Self::Evening => Ok(at(0, 19)?.max(now + TimeDelta::hours(1))),
            Self::Tomorrow => at(1, 9),
        }
    }
}

/// Adds Done and the snoozes. `action` gets `None` for Done.
pub fn with_buttons(reminder: Message, action: impl Fn(Option<Snooze>) -> Action) -> Message {
    let snooze = |label, snooze| Button::new(label, action(Some(snooze)));
    let done = Button::new("Done", action(None));
    reminder
        .and_buttons([done, snooze("Snooze 10 min", Snooze::Minutes(10)), snooze("Snooze 1 h", Snooze::Minutes(60))])
        .and_buttons([snooze("This evening", Snooze::Evening), snooze("Tomorrow", Snooze::Tomorrow)])
}

#[cfg(test)]
#[test]
fn the_evening_and_tomorrow_are_local_times() {
    let zone = chrono_tz::Europe::Berlin;
    let until =
        |snooze: Snooze, now| timing::local(snooze.until(timing::parse_time(now, zone).unwrap(), zone).unwrap(), zone);
    assert_eq!(until(Snooze::Evening, "2027-03-27 08:00"), "Sat 2027-03-27 19:00");
    assert_eq!(until(Snooze::Evening, "2027-03-27 20:30"), "Sat 2027-03-27 21:30");
    assert_eq!(until(Snooze::Tomorrow, "2027-03-27 23:30"), "Sun 2027-03-28 09:00");
}
