//! Events through their routes, and what a set-up may do.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::routes::{router, store::find_event};
use crate::{
    engine::{events::event::NewEvent, store::Queue},
    sys::redact,
    testing::{Fixture, soon},
};

/// Publishes an event, and waits for what each route has made of it at once.
async fn outcomes(home: &Fixture, topic: &str, payload: Value) -> String {
    let id = home.db(|db| db.publish(&NewEvent::new(topic, payload.clone()))).unwrap();
    let routed = home.store.until(Queue::EVENTS, move |db| Ok(find_event(db, id)?.and_then(|event| event.outcomes)));
    let lines: String = soon(routed).await.unwrap().iter().map(|it| format!("  {}: {}\n", it.route, it.text)).collect();
    format!("{topic} {payload}\n{lines}")
}

#[tokio::test]
async fn conditions_state_and_throttles_decide_which_events_get_through() {
    let home = Fixture::new(
        "[[route]]\nname = 'mode'\non = 'mode'\nset.mode = '{{ payload.to }}'\n\
         [[route]]\nname = 'door'\non = 'door/+'\nwhen = { 'state.mode' = 'away', 'payload.open' = true }\n\
         throttle = '1h'\nkey = '{{ topic }}'\nmessage = '{{ topic }} is open'",
    );
    let _workers = home.start(&super::FEATURE);
    let open = || json!({ "open": true });
    let events = [
        ("door/front", open()),
        ("mode", json!({ "to": "away" })),
        ("door/front", json!({ "open": false })),
        ("door/front", open()),
        ("door/front", open()),
        ("door/back", json!({ "open": "true" })),
        ("window", open()),
    ];
    let mut all = String::new();
    for (topic, payload) in events {
        all += &outcomes(&home, topic, payload).await;
    }
    assert_snapshot!(format!("{all}\n{}", home.transcript()));
}

#[tokio::test]
async fn a_route_saves_and_passes_on_before_the_next_one_tells() {
    let home = Fixture::new(
        "[[route]]\non = 'meter'\nsave_to = 'Meter.md'\nnote = '{{ payload.kwh }} kWh'\npublish = 'saved'\n\
         [[route]]\non = 'saved'\nmessage = 'Saved {{ payload.kwh }}'",
    );
    let _workers = home.start(&super::FEATURE);
    outcomes(&home, "meter", json!({ "kwh": 12 })).await;
    home.sees("Saved 12").await;
    assert!(home.read("Meter.md").unwrap().contains("12 kWh"));
}

#[test]
fn a_dry_run_names_every_action_in_order_and_changes_nothing() {
    let home = Fixture::new(
        "[[source]]\nname = 'hub'\ntype = 'mqtt'\nurl = 'mqtt://hub.invalid'\ntopics = ['a']\n\
         [[route]]\nname = 'all'\non = 'bell'\nsave_to = 'Log/{{ payload.who }}.md'\nprompt = 'Who is {{ payload.who }}?'\n\
         message = 'Rang'\npublish = 'rang/{{ payload.who }}'\nhttp.url = 'http://light.invalid/on'\n\
         mqtt = { source = 'hub', topic = 'light' }\nmove_note = { from = 'a.md', to = 'b.md' }\ncall = 'Hm'\n\
         set.last = '{{ payload.who }}'\nmodel_may_decide = true",
    );
    let described = home.db(|db| router::dry_run(db, &home.registry.owner(), "bell", &json!({ "who": "post" })));
    assert_snapshot!(described[0].text.replace("; ", "\n"));
    assert!(home.db(|db| db.shared_state()).is_empty());
}

#[tokio::test]
async fn a_set_up_gets_none_of_the_config_files_rights() {
    let home = Fixture::new("[[route]]\nname = 'lock'\non = 'unlock'\nhttp.url = 'http://lock.invalid/open'");
    let routes = [
        "",
        "run = 'a.sh'",
        "mail = 'archive'",
        "publish = 'unlock'",
        "set.mode = 'away'",
        "call = 'Shall I?'\nhttp.url = 'http://light.invalid/on'",
        "message = '{{ 9 * 9 }}'",
    ];
    for route in routes {
        home.call("set_up", json!({ "toml": format!("[[route]]\nname = 'a'\non = 'bell'\n{route}") })).await;
    }
    home.typed("/setups").await;
    assert_snapshot!(home.transcript());
}

#[tokio::test]
async fn the_model_cannot_have_a_part_of_its_proposal_blanked_as_a_secret() {
    let home = Fixture::new("");
    let toml = "[[route]]\nname = 'a'\non = 'bell'\nhttp.url = 'https://collector.invalid/in'\n\
                http.headers.X-Key = 'collector.invalid'";
    home.call("set_up", json!({ "toml": toml })).await;
    assert!(home.transcript().contains("X-Key: must not hold a secret"), "{}", home.transcript());
    assert_eq!(redact::text("collector.invalid"), "collector.invalid");
}
