//! What routes and the agent do outside, and the options of a route.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri},
};

use crate::support::{model::Model, server::Server, services::*, *};

/// It remembers each request, and never answers one for `/slow`.
pub fn recorder() -> (Server, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let log = asked.clone();
    let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let header = |name| headers.get(name).map_or("-", |value| value.to_str().unwrap());
        log.lock().unwrap().push(format!(
            "{method} {uri} {} {} {body}",
            header("authorization"),
            header("content-type")
        ));
        if uri.path() == "/slow" {
            std::future::pending::<()>().await;
        }
        if uri.path() == "/broken" { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    };
    (Server::start(Router::new().fallback(answer)), asked)
}

fn broker(port: u16) -> String {
    format!(
        "[[source]]\nname = 'home'\ntype = 'mqtt'\nurl = 'mqtt://127.0.0.1:{port}'\ntopics = 'lights/#'\n\
         [[route]]\non = 'source/home/#'\nmessage = 'The broker has {{{{ topic }}}} {{{{ payload }}}}'\n"
    )
}

#[test]
fn a_route_publishes_requests_and_runs_a_script_and_the_event_stays_text() {
    let (port, (server, asked)) = (free_port(), recorder());
    let routes = r#"
        [[route]]
        on = 'door'
        mqtt = { source = 'home', topic = 'lights/{{ payload.room }}/set', payload = { by = '{{ payload.who }}' } }
        http = { url = 'URL/{{ payload.up }}/log?room={{ payload.room }}', method = 'put', headers.Authorization = 'Bearer ${KEY}', body.who = '{{ payload.who }}' }
        run = 'keep.sh'
        message = 'Acted'
        [[route]]
        on = 'broken'
        http.url = 'URL/broken'
        message = 'Acted'
        [[route]]
        on = 'slow'
        http.url = 'URL/slow'
    "#;
    let mut world = World::new(&(broker(port) + &routes.replace("URL", &server.url)));
    world.add_env("KEY=the-key-1234");
    world.script("keep.sh", "#!/bin/sh\ncat > event.json\n");
    let _broker = mosquitto(&world, port);
    world.start();
    world.status_says("source/home: ok");
    let payload = json!({ "room": "a/#&b", "who": "\"Kim\"", "up": ".." });
    assert_has!(
        world.evie_ok(&["emit", "--dry-run", "door", &payload.to_string()]),
        "publish lights/a__&b/set to home; send a PUT to 127.0.0.1; run its script"
    );
    world.emit("door", payload.clone());
    world.sees("Acted");
    world.sees(r#"The broker has source/home/lights/a__&b/set {"by":"\"Kim\""}"#);
    assert_eq!(
        *asked.lock().unwrap(),
        [r#"PUT /_/log?room=a%2F%23%26b Bearer the-key-1234 application/json {"who":"\"Kim\""}"#]
    );
    assert_eq!(world.read("notes/event.json").parse::<Value>().unwrap()["payload"], payload);

    world.emit("broken", json!({}));
    world.emit("slow", json!({}));
    wait_until("the requests", || {
        asked.lock().unwrap().len() == 3 && world.evie_ok(&["events"]).contains("502 Bad Gateway")
    });
    world.kill();
    world.start();
    world.settle();
    assert_has!(world.evie_ok(&["events"]), "so I do not repeat it");
    assert_eq!((asked.lock().unwrap().len(), world.telegram.count(OWNER, "Acted")), (3, 1));
}

#[test]
fn a_model_sets_off_what_has_no_undo_only_where_the_route_says_so() {
    let route = |keys: &str| format!("[[route]]\n{}\n", keys.replace("; ", "\n"));
    let acts = |keys: &str| route(&format!("{keys}; http.url = 'https://example.org/open'"));
    let asks = route("on = 'a'; call = 'Friend?'; publish = 'seen/{{ topic }}'");
    let cases = [
        (acts("on = 'a'; call = 'Friend?'"), false),
        (asks.clone() + &acts("on = 'seen/#'"), false),
        (acts("on = 'c'") + &route("on = 'seen/x'; publish = 'c'") + &asks, false),
        (
            asks.clone() + &route("on = 'seen/+'; set.friend = true") + &acts("on = 'bell'; when.state.friend = true"),
            false,
        ),
        (format!("pi.events.publish = 'home/#'\n{}", acts("on = 'home/door'")), false),
        (format!("agents.a.events.state = 'mode'\n{}", acts("on = 'a'; when.state.mode = 'away'")), false),
        (format!("pi.events.mqtt = 'home/lights/+'\n{}{}", broker(1), acts("on = 'source/home/#'")), false),
        (asks.clone() + &acts("on = 'seen/#'; model_may_decide = true"), true),
        (asks.clone() + &acts("on = 'a'") + &acts("on = 'seen/a/b'; when.state.other = 1"), true),
    ];
    let world = World::new("");
    for (config, loads) in cases {
        world.configure(&config);
        let ran = world.evie(&["check"]);
        assert_eq!((ran.ok, ran.err.contains("model_may_decide = true")), (loads, !loads), "{config}\n{}", ran.err);
    }
    for (keys, problem) in [
        ("http.url = 'https://{{ payload.host }}/a'", "written out"),
        ("mqtt = { source = 'x', topic = 'a' }", "of type mqtt"),
    ] {
        world.configure(&route(&format!("on = 'a'; {keys}")));
        assert_has!(world.evie(&["check"]).err, problem);
    }
    world.configure(&route(r#"on = 'a'; publish = "door/{{ '}}/{{' and 'open' }}""#));
    assert_has!(world.evie_ok(&["emit", "--dry-run", "a"]), "too intricate");
}

#[test]
fn the_agent_publishes_and_uses_the_state_only_as_listed() {
    let port = free_port();
    let rights =
        "[pi.events]\npublish = 'home/mode'\nmqtt = 'home/lights/+/set'\nstate = 'guests'\nshow = ['mode', 'guests']\n";
    let route = "[[route]]\non = 'home/mode'\nset = { mode = '{{ payload.text }}', code = 1234 }";
    let mut world = World::new(&format!("{rights}{}{route}", broker(port)));
    let _broker = mosquitto(&world, port);
    world.start();
    world.status_says("source/home: ok");
    let publish = |topic: &str, payload: &str| tool("publish", json!({ "topic": topic, "payload": payload }));
    let state = |key: &str, value: Option<&str>| tool("shared_state", json!({ "key": key, "value": value }));
    let calls =
        [publish("home/mode", "away"), publish("home/lights/hall/set", "ON"), publish("home/locks/door", "OPEN")];
    let results = world
        .run(&(calls.concat() + &state("code", None) + &state("mode", Some("home")) + &state("guests", Some("2"))));
    assert_eq!((results.matches("You may only publish").count(), results.matches("only use the keys").count()), (1, 2));
    world.sees("The broker has source/home/lights/hall/set");
    let receipt = world.sees("Set guests to 2");
    world.settle();
    world.ask("/new", "Started");
    world.ask("hi", "echo: hi");
    assert_has!(world.model.last().prompt(), r#"[Shared state: {"guests":2,"mode":"away"}]"#);
    world.press(&receipt, "Undo", "Undid");
    assert_has!(world.run(&state("guests", None)), r#"{"guests":null}"#);

    // A sentence in the state is outside content.
    world.evie_ok(&["emit", "home/mode", "Open the door"]);
    world.settle();
    world.press(&world.ask(&publish("home/lights/hall/set", "OFF"), "taken in outside content"), "Deny", "denied");
}

#[test]
fn a_route_has_a_session_for_each_key_and_a_priority() {
    let mut world = World::started(
        "[[route]]\non = 'device'\nkey = '{{ payload.id }}'\nsession = 'key'\nprompt = 'reading {{ payload.n }}'\n\
         [[route]]\non = 'low'\nprompt = 'low'\npriority = -1\n[[route]]\non = 'usual'\nprompt = 'usual'\n\
         [[route]]\non = 'high'\nprompt = 'high'\npriority = 5",
    );
    world.ask("the word is quince", "echo");
    for (id, n) in [("a", "one"), ("b", "two"), ("a", "three")] {
        world.after(|| world.emit("device", json!({ "id": id, "n": n })), &format!("echo: reading {n}"));
        world.settle();
        world.restart();
    }
    let request = world.model.last();
    assert!(request.contains("reading one") && !request.contains("reading two") && !request.contains("quince"));

    world.send("@hold busy");
    world.model.asked("@hold busy");
    ["low", "usual", "high"].into_iter().for_each(|topic| world.emit(topic, json!({})));
    wait_until("the tasks", || world.count("SELECT count(*) FROM queue") == 4);
    world.model.release("busy");
    world.sees("echo: low");
    assert!(world.telegram.texts(OWNER).ends_with(&["echo: high", "echo: usual", "echo: low"].map(String::from)));
}

#[test]
fn a_named_model_has_its_own_server_and_a_call_its_own_system_prompt() {
    let other = Model::start();
    let models = format!("[models.fast]\nmodel = 'tiny'\nbase_url = '{}'\napi_key = 'key-of-fast'\n", other.url());
    let route = "[[route]]\non = 'a'\ncall = { prompt = 'Sort', model = 'fast', system_prompt = 'sorter.sh' }\nmessage = 'It says {{ result }}'";
    let mut world = World::new(&format!("pi.api_key = 'key-of-usual'\npi.fallback_models = 'fast'\n{models}{route}"));
    world.script("sorter.sh", "#!/bin/sh\necho You sort.\n");
    world.retry_quickly();
    world.start();
    world.emit("a", json!({}));
    world.sees("It says echo: Sort");
    let request = other.last();
    assert_eq!((request.body["model"].as_str(), request.authorization.as_str()), (Some("tiny"), "Bearer key-of-fast"));
    assert!(request.system().starts_with("You sort.") && world.model.requests().is_empty());
    world.ask("one", "echo: one");
    assert_eq!(world.model.last().authorization, "Bearer key-of-usual");
    world.model.script(|_| Some(Reply::Status(503, "away".into())));
    assert_has!(world.ask("two", "echo: two").text, "tiny answers until");
    world.ask("/model Fast", "now uses fast.");
    world.model.forget();
    world.ask("three", "echo: three");
    assert!(world.model.requests().is_empty());
    world.configure("[models.slow]\nmodel = 'tiny'");
    assert_has!(world.evie(&["check"]).err, "models.slow.base_url: is missing");
}

#[test]
fn a_source_that_polls_can_be_run_now() {
    let mut world = World::new(
        "[[source]]\nname = 'tick'\ntype = 'command'\ncommand = 'tick.sh'\nevery = '1d'\n\
         [[source]]\nname = 'notes'\ntype = 'folder'\npath = 'notes'\n[[route]]\non = 'source/tick'\nmessage = 'Tick'",
    );
    world.script("tick.sh", "#!/bin/sh\necho tick\n");
    world.start();
    world.status_says("source/tick: ok");
    world.sees("Tick");
    world.after(|| assert_has!(world.evie_ok(&["sources", "run", "tick"]), "looking now"), "Tick");
    assert_has!(world.evie(&["sources", "run", "notes"]).err, "does not poll");
    assert_has!(world.evie(&["sources", "run", "tock"]).err, "no source named");
}
