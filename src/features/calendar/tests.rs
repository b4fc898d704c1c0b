use chrono_tz::Europe::Berlin;

use super::{
    edit::{self, Fields},
    events::*,
    expand::{self, CalendarEvent, When},
};

fn calendar(body: &str) -> String {
    let lines: Vec<_> = body.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    format!("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{}\r\nEND:VCALENDAR\r\n", lines.join("\r\n"))
}

fn event(uid: &str, lines: &str) -> String {
    format!("BEGIN:VEVENT\nUID:{uid}\nSUMMARY:{uid}\n{}\nEND:VEVENT\n", lines.replace(" | ", "\n"))
}

fn expanded(text: &str, first: &str, last: &str) -> (Vec<CalendarEvent>, Vec<String>) {
    expand::events(&parse(text).unwrap()[0], first.parse().unwrap(), last.parse().unwrap(), Berlin, &[])
}

/// In Berlin's time.
fn starts(text: &str, first: &str, last: &str) -> Vec<String> {
    let (events, problems) = expanded(text, first, last);
    assert_eq!(problems, [""; 0]);
    events.iter().map(|event| format!("{} {}", event.start.local().format("%m-%d %H:%M"), event.title)).collect()
}

fn weekly() -> String {
    let master = "DTSTART;TZID=America/New_York:20270301T090000 | DTEND;TZID=America/New_York:20270301T100000 | \
                  RRULE:FREQ=WEEKLY;UNTIL=20270405T130000Z | EXDATE;TZID=America/New_York:20270308T090000";
    let moved = "RECURRENCE-ID:20270322T130000Z | DTSTART:20270323T170000Z | DTEND:20270323T180000Z";
    calendar(&(event("call", master) + &event("call", moved)))
}

#[test]
fn a_series_keeps_its_own_clock_and_has_its_exceptions() {
    let expected = ["03-01 15:00", "03-15 14:00", "03-23 18:00", "03-29 15:00", "04-05 15:00"];
    assert_eq!(starts(&weekly(), "2027-03-01", "2027-04-30"), expected.map(|time| format!("{time} call")));
    assert_eq!(starts(&weekly(), "2027-03-22", "2027-03-22"), [""; 0]);
    for ending in ["\n", "\r", "  \r\n"] {
        assert_eq!(starts(&weekly().replace("\r\n", ending), "2027-03-01", "2027-04-30").len(), expected.len());
    }
}

#[test]
fn an_occurrence_is_moved_or_cancelled_only_in_its_own_series() {
    let daily = "DTSTART:20270301T080000Z | RRULE:FREQ=DAILY;COUNT=2";
    let cancelled = "RECURRENCE-ID:20270302T080000Z | DTSTART:20270302T080000Z | STATUS:CANCELLED";
    let text = calendar(&[event("a", daily), event("b", daily), event("b", cancelled)].concat());
    assert_eq!(starts(&text, "2027-03-02", "2027-03-09"), ["03-02 09:00 a"]);
}

#[test]
fn a_zone_is_known_by_its_windows_name_or_by_its_definition() {
    let own = "BEGIN:VTIMEZONE\nTZID:Customized Time Zone
        BEGIN:STANDARD\nDTSTART:16010101T020000\nTZOFFSETFROM:-0700\nTZOFFSETTO:-0800
        RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=1SU;BYMONTH=11\nEND:STANDARD
        BEGIN:DAYLIGHT\nDTSTART:16010101T020000\nTZOFFSETFROM:-0800\nTZOFFSETTO:-0700
        RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=2SU;BYMONTH=3\nEND:DAYLIGHT\nEND:VTIMEZONE\n";
    let windows = event("windows", "DTSTART;TZID=\"Tokyo Standard Time\":20270701T170000");
    let defined = event("defined", "DTSTART;TZID=Customized Time Zone:20270701T090000");
    let text = calendar(&[own, &windows, &defined].concat());
    assert_eq!(starts(&text, "2027-07-01", "2027-07-01"), ["07-01 10:00 windows", "07-01 18:00 defined"]);
    let unknown = calendar(&event("odd", "DTSTART;TZID=Nowhere:20270701T090000"));
    assert!(expanded(&unknown, "2027-07-01", "2027-07-01").1[0].contains("unknown zone Nowhere"));
}

#[test]
fn whole_days_end_before_their_dtend() {
    let trip = event("trip", "DTSTART;VALUE=DATE:20270301 | DTEND;VALUE=DATE:20270303");
    let birthday = event("birthday", "DTSTART;VALUE=DATE:19500303 | RRULE:FREQ=YEARLY");
    let text = calendar(&(trip + &birthday));
    assert_eq!(starts(&text, "2027-03-02", "2027-03-02"), ["03-01 00:00 trip"]);
    assert_eq!(starts(&text, "2027-03-03", "2027-03-03"), ["03-03 00:00 birthday"]);
}

#[test]
fn what_cannot_be_read_is_named_and_never_taken_for_an_empty_calendar() {
    assert!(parse("<html>Sign in</html>").is_err() && parse(&weekly().replace("END:VCALENDAR", "")).is_err());
    let flood = event("flood", "DTSTART:20200101T000000Z | RRULE:FREQ=SECONDLY");
    let (events, problems) =
        expanded(&calendar(&(flood + &event("a", "DTSTART:20270301T080000Z"))), "2027-03-01", "2027-03-01");
    assert!(events.len() == 1 && problems[0].contains("\"flood\" is left out"), "{problems:?}");
}

fn fields(title: Option<&str>, start: Option<&str>) -> Fields {
    let start =
        start.map(|time| When::At(time.parse::<chrono::DateTime<chrono::Utc>>().unwrap().with_timezone(&Berlin)));
    Fields {
        title: title.map(Into::into),
        start,
        end: None,
        location: None,
        description: None,
        rule: None,
        is_outside: false,
    }
}

#[test]
fn one_occurrence_is_changed_or_removed_and_the_rest_stays() {
    let text = weekly().replace("UID:call\r\n", "UID:call\r\nX-OTHER-APP:kept\r\n");
    let on = |text: &str, day| expanded(text, day, day).0.remove(0);
    let later = fields(None, Some("2027-03-16T10:00:00Z"));
    let text = edit::changed(&text, &on(&text, "2027-03-15"), false, Some(&later), Berlin).unwrap().unwrap();
    let text = edit::changed(&text, &on(&text, "2027-03-23"), false, None, Berlin).unwrap().unwrap();
    assert_eq!(starts(&text, "2027-03-01", "2027-03-31"), ["03-01 15:00 call", "03-16 11:00 call", "03-29 15:00 call"]);
    assert!(text.contains("X-OTHER-APP:kept"));
    assert_eq!(edit::changed(&text, &on(&text, "2027-03-01"), true, None, Berlin).unwrap(), None);
}

#[test]
fn nobody_is_invited_by_a_title_and_a_meeting_with_guests_is_left_alone() {
    let title = "Tea; at five\r\nATTENDEE:mailto:stranger@example.org";
    let (_, text) = edit::new_event(&fields(Some(title), Some("2027-03-01T16:00:00Z")), Berlin).unwrap();
    assert!(!text.contains("\nATTENDEE"));
    assert!(starts(&text, "2027-03-01", "2027-03-01")[0].starts_with("03-01 17:00 Tea; at five"));
    let meeting = calendar(&event("a", "DTSTART:20270301T080000Z | ATTENDEE:mailto:guest@example.org"));
    let event = expanded(&meeting, "2027-03-01", "2027-03-01").0.remove(0);
    assert!(edit::changed(&meeting, &event, false, None, Berlin).is_err());
}

#[test]
fn a_change_to_a_series_reaches_its_last_occurrence_and_those_that_were_moved() {
    let on = |text: &str, day| expanded(text, day, day).0.remove(0);
    let text = calendar(&event("a", "DTSTART:20270301T170000Z | RRULE:FREQ=WEEKLY;UNTIL=20270308T170000Z"));
    let later = fields(None, Some("2027-03-01T19:00:00Z"));
    let text = edit::changed(&text, &on(&text, "2027-03-01"), true, Some(&later), Berlin).unwrap().unwrap();
    assert_eq!(starts(&text, "2027-03-01", "2027-03-31"), ["03-01 20:00 a", "03-08 20:00 a"]);
    let renamed = fields(Some("new"), None);
    let text = edit::changed(&weekly(), &on(&weekly(), "2027-03-01"), true, Some(&renamed), Berlin).unwrap().unwrap();
    assert_eq!(starts(&text, "2027-03-23", "2027-03-29"), ["03-23 18:00 new", "03-29 15:00 new"]);
}

#[test]
fn only_the_latest_version_counts_and_no_length_overflows() {
    let versions = event("a", "DTSTART:20270301T080000Z") + &event("a", "SEQUENCE:1 | DTSTART:20270301T090000Z");
    let endless = event("b", "DTSTART:20270101T233000Z | DURATION:P95005417D");
    assert_eq!(
        starts(&calendar(&(versions + &endless)), "2027-03-01", "2027-03-01"),
        ["01-02 00:30 b", "03-01 10:00 a"]
    );
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn fuzz_any_times_and_rules(
        times in proptest::collection::vec("(00000101|19700101|20270301|20270328|99991231)(T(023000|235960)Z?)?", 4),
        zone in "|;VALUE=DATE|;TZID=Own|;TZID=Pacific/Kiritimati",
        length in "-?P(1|0|99999|4294967295)(D|W)|PT(1|4294967295)H",
        rule in "FREQ=(SECONDLY|DAILY|WEEKLY|MONTHLY|YEARLY)(;(COUNT|INTERVAL|BYMONTHDAY|BYSETPOS|BYWEEKNO|BYMONTH)=(0|1|-1|31|65535|4294967295)|;BYDAY=(MO|-1SU|99FR)){0,3}",
        offset in "[+-](0000|0200|9999)",
        day in "0000-01-01|2027-03-28|9999-12-31",
    ) {
        let [start, end, other, change] = &times[..] else { unreachable!() };
        let own = format!(
            "BEGIN:VTIMEZONE\nTZID:Own\nBEGIN:STANDARD\nDTSTART:{change}\nTZOFFSETFROM:+0100\nTZOFFSETTO:{offset}\nEND:STANDARD\nEND:VTIMEZONE\n"
        );
        let events = [
            event("a", &format!("DTSTART{zone}:{start} | DTEND{zone}:{end} | RRULE:{rule} | EXDATE{zone}:{other}")),
            event("a", &format!("RECURRENCE-ID{zone}:{other} | DTSTART{zone}:{end} | DURATION:{length}")),
            event("b", &format!("DTSTART{zone}:{start} | DURATION:{length} | RDATE{zone}:{other}")),
        ];
        for found in expanded(&calendar(&(own + &events.concat())), &day, &day).0 {
            proptest::prop_assert!(found.start.day() <= day.parse().unwrap());
        }
    }
}
