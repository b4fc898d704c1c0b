//! What a calendar's entry means for the person's time.

use calcard::icalendar::{
    ICalendarComponent, ICalendarEntry, ICalendarParameterName, ICalendarProperty as Property, ICalendarStatus,
};

use super::expand::text_of;
use crate::sys::text;

const MAX_NAMED: usize = 3;

/// `None` for an ordinary appointment. `own` are the person's mail addresses, in lower case.
pub fn of(event: &ICalendarComponent, own: &[String]) -> Option<String> {
    let address = |attendee: &ICalendarEntry| {
        // iCloud names people by a path, and gives their address beside it.
        let beside = attendee.parameter(&ICalendarParameterName::Email).and_then(|it| it.as_text());
        let written =
            beside.or(attendee.values.first().and_then(|value| value.as_text())).unwrap_or_default().to_lowercase();
        written.trim_start_matches("mailto:").to_owned()
    };
    let has_answered = |attendee: &ICalendarEntry, answer: &str| {
        let given = attendee.parameter(&ICalendarParameterName::Partstat).and_then(|it| it.as_text());
        given.unwrap_or("NEEDS-ACTION").eq_ignore_ascii_case(answer)
    };
    let attendees = || event.properties(&Property::Attendee);
    let person = attendees().find(|attendee| own.contains(&address(attendee)));
    let is_organiser = event.property(&Property::Organizer).is_some_and(|it| own.contains(&address(it)));
    let at_outlook = event.entries.iter().find_map(|entry| match &entry.name {
        Property::Other(name) if name.eq_ignore_ascii_case("X-MICROSOFT-CDO-BUSYSTATUS") => {
            entry.values.first()?.as_text()
        }
        _ => None,
    });
    // Without the person's address, any of those who have declined may be the person.
    let declined = attendees().filter(|it| person.is_none() && !is_organiser && has_answered(it, "DECLINED"));
    let declined = Vec::from_iter(declined.take(MAX_NAMED).map(address));

    if person.is_some_and(|person| has_answered(person, "DECLINED")) {
        Some("declined".into())
    } else if !declined.is_empty() {
        Some(format!("declined by {}", text::one_line(&declined.join(", "), 150)))
    } else if text_of(event, &Property::Transp).eq_ignore_ascii_case("TRANSPARENT") || at_outlook == Some("FREE") {
        Some("marked as free".into())
    } else if person.is_some_and(|person| has_answered(person, "TENTATIVE"))
        || event.status() == Some(&ICalendarStatus::Tentative)
        || at_outlook == Some("TENTATIVE")
    {
        Some("tentative".into())
    } else if !is_organiser && person.is_some_and(|person| has_answered(person, "NEEDS-ACTION")) {
        Some("invitation not answered".into())
    } else {
        None
    }
}
