//! When schedules are due, and what people see of them.

use chrono_tz::Europe::Berlin;
use insta::assert_snapshot;
use serde_json::json;

use super::series;
use crate::{
    sys::timing::{Time, Timing, parse_time},
    testing::Fixture,
};

fn check(cron: &str, from: &str, expected: &[&str]) {
    let from = parse_time(from, Berlin).unwrap();
    let timing = Timing::cron(cron, from).unwrap();
    let show = |time: Time| time.with_timezone(&Berlin).format("%a %d %H:%M%z").to_string();
    assert_eq!(
        series::Series::new(&timing, Berlin, Default::default(), from)
            .after(from)
            .take(expected.len())
            .map(show)
            .collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn weekdays_count_as_in_crontab() {
    check("0 13 * * 1-5", "2027-01-01 00:00", &["Fri 01 13:00+0100", "Mon 04 13:00+0100"]);
    check("0 13 * * mon-Fri", "2027-01-01 14:00", &["Mon 04 13:00+0100"]);
    check("0 13 * * 0", "2027-01-01 00:00", &["Sun 03 13:00+0100"]);
    check("0 13 * * 7", "2027-01-01 00:00", &["Sun 03 13:00+0100"]);
    check("0 0 5 * SUN", "2027-01-01 00:00", &["Sun 03 00:00+0100", "Tue 05 00:00+0100"]);
    check("0 0 */2 * SUN", "2027-01-01 00:00", &["Sun 03 00:00+0100", "Sun 17 00:00+0100"]);
    check("@daily", "2027-01-01 00:00", &["Sat 02 00:00+0100"]);
}

#[test]
fn local_times_hold_across_clock_changes() {
    check("0 9 * * *", "2027-03-27 00:00", &["Sat 27 09:00+0100", "Sun 28 09:00+0200"]);
    check("30 2 * * *", "2027-03-27 12:00", &["Sun 28 03:00+0200", "Mon 29 02:30+0200"]);
    check("30 2 * * *", "2027-10-30 12:00", &["Sun 31 02:30+0200", "Mon 01 02:30+0100"]);
}

#[tokio::test]
async fn a_reminder_is_added_listed_paused_removed_and_brought_back() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.call("add_schedule", json!({ "name": "bins", "cron": "0 19 * * TUE", "message": "Put the bins out" })).await;
    home.typed("/schedules").await;
    home.press("Pause").await;
    home.typed("/schedules").await;
    home.press("Remove").await;
    home.typed("/schedules").await;
    home.typed("/undo").await;
    home.call("list_schedules", json!({})).await;
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn a_schedule_that_cannot_work_is_refused_with_the_reason() {
    let home = Fixture::at("2027-03-01 08:00", "");
    let timings = [
        json!({}),
        json!({ "at": "2027-02-01 09:00" }),
        json!({ "cron": "0 0 30 2 *" }),
        json!({ "every": "6M" }),
        json!({ "in": "1h", "at": "2027-03-02 09:00" }),
    ];
    for mut input in timings {
        (input["name"], input["message"]) = ("a".into(), "A".into());
        home.call("add_schedule", input).await;
    }
    home.call("remove_schedule", json!({ "name": "none" })).await;
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn a_reminder_that_came_due_while_evie_was_off_rings_late_and_can_be_snoozed() {
    let home = Fixture::at("2027-03-01 08:00", "");
    home.call("add_schedule", json!({ "name": "tea", "at": "2027-03-01 08:02", "message": "Tea" })).await;
    home.set_clock("2027-03-01 08:09");
    let _workers = home.start(&super::FEATURE);
    home.sees("Tea").await;
    home.press("1 h").await;
    home.typed("/schedules").await;
    assert_snapshot!(home.transcript());
}
