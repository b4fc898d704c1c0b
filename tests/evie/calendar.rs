//! Calendars, against Radicale.

use axum::{Router, routing::get};

use crate::support::{home_servers::*, server::Server, services::free_port, *};

fn days(world: &World) -> Vec<String> {
    let items = world.evie_json(&["agenda", "--from", "2099-03-01", "--to", "2099-03-31"]);
    let line = |item: &Value| format!("{:.16} {}", item["start"].as_str().unwrap(), item["title"].as_str().unwrap());
    items.as_array().unwrap().iter().map(line).collect()
}

fn id_on(world: &World, day: &str) -> String {
    let listed = world.run(&tool("agenda", json!({ "from": day })));
    listed.split("id ").nth(1).expect(&listed).split([')', ';']).next().unwrap().into()
}

fn change(input: Value) -> String {
    deferred("change_event", input)
}

/// The receipt of a change.
fn changed(world: &World, input: Value, line: &str) -> Shown {
    world.run(&change(input));
    world.settle();
    let receipt = world.telegram.shown(OWNER).pop().unwrap();
    assert_has!(receipt.text, line);
    receipt
}

#[test]
fn events_are_added_moved_and_removed_and_undo_takes_each_back() {
    let server = Radicale::start();
    let mut world = World::started(&Radicale::config(server.port));
    let new = json!({ "title": "Choir", "start": "2099-03-23 19:00", "repeat": "FREQ=WEEKLY;COUNT=2" });
    let added = changed(&world, new, "Added to home: Choir (Mon 23 Mar 2099 at 19:00–20:00); repeats: weekly, count 2");
    let series = ["2099-03-23T19:00 Choir", "2099-03-30T19:00 Choir"];
    assert_eq!(days(&world), series);

    let first = id_on(&world, "2099-03-23");
    let later = json!({ "id": id_on(&world, "2099-03-30"), "start": "2099-03-31" });
    let moved = changed(&world, later, "📅 Changed in home");
    assert_eq!(days(&world), [series[0], "2099-03-31T19:00 Choir"]);
    let all = json!({ "id": first, "remove": true, "series": true });
    changed(&world, all, "📅 Removed from home");
    assert_lacks!(server.export(), "Choir");
    world.restart();
    world.ask("/undo", "Back in home");
    world.press(&moved, "Undo", "Undid");
    assert_eq!(days(&world), series);
    world.press(&added, "Undo", "Undid");
    assert_lacks!(server.export(), "Choir");
    assert_eq!(world.telegram.count(OWNER, "May I"), 0);
    assert_lacks!(world.log() + &world.model.last().body.to_string(), PASSWORD);
}

#[test]
fn a_change_made_elsewhere_is_never_overwritten() {
    let server = Radicale::start();
    let dentist = |title: &str| server.put("dentist", &format!("SUMMARY:{title}\nDTSTART:20990302T090000Z"));
    dentist("Dentist");
    let world = World::started(&Radicale::config(server.port));
    let stale = id_on(&world, "2099-03-02");
    dentist("Dentist with the card");
    assert_has!(world.run(&change(json!({ "id": stale, "remove": true }))), "changed or removed since");
    let receipt = changed(&world, json!({ "id": id_on(&world, "2099-03-02"), "title": "Mine" }), "📅 Changed");
    dentist("Theirs");
    assert_has!(world.press(&receipt, "Undo", "Could not undo").text, "since");
    assert_eq!(days(&world), ["2099-03-02T10:00 Theirs"]);
}

#[test]
fn a_crash_after_the_servers_answer_neither_hides_nor_repeats_a_change() {
    crash_after_adding("", "2099-03-23", "Mon 23 Mar 2099");
}

/// Radicale spells such a start in another way than it was sent.
#[test]
fn a_crash_in_utc_neither_hides_nor_repeats_a_change() {
    crash_after_adding("timezone = 'UTC'\n", "2099-03-23T19:00", "Mon 23 Mar 2099 at 19:00–20:00");
}

fn crash_after_adding(config: &str, start: &str, in_words: &str) {
    let server = Radicale::start();
    let relay = Relay::start(server.port, "PUT /");
    let mut world = World::started(&format!("{config}{}", Radicale::config(relay.port)));
    let event = json!({ "title": "Choir", "start": start });
    world.send(&change(event.clone()));
    relay.wait_for_the_loss();
    world.kill();
    // The resumed model has seen no result, and so makes the call again.
    let again = std::sync::Mutex::new(Some(Reply::Tool("change_event".into(), event)));
    world.model.script(move |_| again.lock().unwrap().take());
    world.start();
    world.sees("📅 Added to home: Choir");
    world.settle();
    assert_has!(world.model.last().results().concat(), "📅 Added to home: Choir");
    let receipt = world.telegram.shown(OWNER).pop().unwrap();
    assert_eq!(receipt.text, format!("📅 Added to home: Choir ({in_words})"));
    assert_eq!(days(&world), [format!("{start} Choir")]);
    world.press(&receipt, "Undo", "Undid");
    assert_eq!(days(&world), [""; 0]);
}

#[test]
fn a_feed_joins_today_and_a_calendar_that_is_down_is_named() {
    let daily =
        || async { format!("\u{feff}{}", ics("a", "SUMMARY:Bins\nDTSTART;VALUE=DATE:20200101\nRRULE:FREQ=DAILY")) };
    let feed = Server::start(Router::new().route("/private-1234/basic.ics", get(daily)));
    let config = format!("[[calendar]]\nname = 'town'\nics = '{}/private-1234/basic.ics'\n", feed.url);
    let world = World::started(&(config + &Radicale::config(free_port())));
    assert_has!(world.ask("/today", "Bins (town)").text, "The calendar home is missing");
    let doctor = world.evie(&["doctor"]);
    assert!(!doctor.ok);
    assert_has!(doctor.out, "Calendar town", "Calendar home");
    drop(feed);
    let listed = world.run(&tool("agenda", json!({})));
    assert_has!(listed, "Bins", "The calendar town is not up to date");
    assert_lacks!(listed + &world.log(), "Nothing is due", "private-1234");
}
