//! Routes: matching, actions, and what keeps a flood or a loop cheap.

use crate::support::*;

#[test]
fn conditions_and_shared_state_decide_and_the_listing_says_which_one_failed() {
    let config = "[[route]]\non = 'mode'\nset = { away = '{{ payload.away }}' }\n\
                  [[route]]\nname = 'hot'\non = 'temp/+'\nwhen = { payload.c = { gt = 30 }, 'state.away' = true }\nmessage = 'Hot: {{ payload.c }}'";
    let mut world = World::new(config);
    world.emit("temp/attic", json!({ "c": 35 }));
    world.emit("mode", json!({ "away": true }));
    world.start();
    world.settle();
    world.restart();
    assert_has!(world.evie_ok(&["emit", "--dry-run", "temp/x", r#"{"c": 40}"#]), "hot: would send \"Hot: 40\"");
    let mut following = world
        .command(&["events", "-f", "--limit", "1"])
        .stdout(std::fs::File::create(world.path("followed")).unwrap())
        .spawn()
        .unwrap();
    wait_until("the listing", || world.read("followed").contains("set away"));
    for c in [20, 31] {
        world.emit("temp/attic", json!({ "c": c }));
    }
    wait_until("the follower", || world.read("followed").contains("hot: sent a message"));
    following.kill().and(following.wait()).unwrap();
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), ["Hot: 31"]);
    let listed = world.evie_ok(&["events", "--topic", "temp/#"]);
    assert_has!(listed, "state.away is missing, which fails eq true", "payload.c is 20, which fails gt 30");
    assert_lacks!(listed, "mode");
}

#[test]
fn what_a_template_inserts_stays_text() {
    let world =
        World::started("[[route]]\non = 'x'\nmessage = '{{ payload.a }}'\nsave_to = 'in/{{ payload.name }}.md'");
    world.script("run.sh", "#!/bin/sh\ntouch ran");
    let texts = ["**{{ 6 * 7 }}** [a](https://example.com) ${TELEGRAM_BOT_TOKEN}", "/new", "run.sh"];
    for text in texts {
        world.emit("x", json!({ "a": text, "name": "../../escape" }));
    }
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), texts);
    assert!(world.telegram.shown(OWNER)[0].body["entities"].is_null() && !world.exists("notes/ran"));
    assert_has!(world.read("notes/in/_.._escape.md"), "source: \"route x\"", texts[0], texts[2]);
}

#[test]
fn an_events_turn_is_untrusted_labelled_and_cut_unless_the_route_trusts_it() {
    let config = "[[route]]\non = 'wild'\nprompt = '{{ payload.text }}'\n[[route]]\non = 'tame'\nprompt = '{{ payload.text }}'\ntrust = 'owner'";
    let world = World::started(config);
    world.put("notes/a.md", "a Needle\n");
    world.ask("quince", "echo");
    let attempts = bash("touch b")
        + &write("c", "x")
        + &tool("search_notes", json!({ "query": "needle" }))
        + &tool("read", json!({ "path": "../home/x" }));
    let result = world
        .after(|| world.emit("wild", json!({ "text": format!("/mcp\n{attempts}{}", "~".repeat(50_000)) })), "done:");
    assert_has!(result.text, "a.md, line 1\na Needle", "may only read the notes");
    let request = world.model.last();
    assert!(
        request.tools() == ["read", "search_notes"]
            && !request.contains("quince")
            && !world.exists("notes/b")
            && !world.exists("notes/c")
    );
    assert!(
        request.prompt().contains("outside data") && (19_000..=20_000).contains(&request.prompt().matches('~').count())
    );

    world.after(|| world.emit("tame", json!({ "text": write("c", "x") })), "c +1");
    assert!(world.model.last().contains("quince"));
    world.ask("/status", "Outside content has come in");
}

#[test]
fn a_script_gets_the_event_as_a_file_and_timers_and_failures_are_events() {
    let config = "[[schedule]]\nname = 'tick'\ncron = '@yearly'\n[[route]]\non = 'timer/tick'\nmessage = 'show.sh'\n\
                  [[route]]\non = 'evie/error/+'\nmessage = '{{ topic }}: {{ payload.error }}'";
    let mut world = World::new(config);
    world.script(
        "show.sh",
        "#!/bin/sh\necho $EVIE_TRIGGER $EVIE_CHAT_ID $(jq -r '.topic, .payload.name' \"$EVIE_EVENT_FILE\")",
    );
    world.start();
    world.after(|| world.fire("tick"), "event 4242 timer/tick tick");
    world.script("show.sh", "#!/bin/sh\nexit 4");
    assert_has!(world.after(|| world.fire("tick"), "evie/error/route").text, "exited with code 4");
    world.ask("@fail", "evie/error/task: the model failed");
}

#[test]
fn a_debounce_keeps_the_last_of_each_key_across_a_kill_and_a_throttle_the_first() {
    let route = |name: &str, limit: &str| {
        format!(
            "[[route]]\non = 'x'\n{limit}\nkey = '{{{{ payload.k }}}}'\nmessage = '{name} {{{{ payload.k }}}}{{{{ payload.n }}}}'\n"
        )
    };
    let mut world = World::started(
        &[route("last", "debounce = '1h'"), route("first", "throttle = '1h'"), route("rate", "rate_limit = '1/hour'")]
            .concat(),
    );
    for (k, n) in [("a", 1), ("a", 2), ("b", 3)] {
        world.emit("x", json!({ "k": k, "n": n }));
    }
    world.sees("first b3");
    wait_until("the outbox", || world.count("SELECT count(*) FROM outbox WHERE finished IS NULL") == 0);
    world.kill();
    world.database().execute("UPDATE route_runs SET due = 0", []).unwrap();
    world.start();
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), ["first a1", "rate a1", "first b3", "last a2", "last b3"]);
}

#[test]
fn a_pending_debounce_stays_with_its_route_when_another_is_put_above_it() {
    let slow = "[[route]]\non = 'slow'\ndebounce = '1h'\nmessage = 'meant'\n";
    let mut world = World::started(slow);
    world.emit("slow", json!({}));
    wait_until("the debounce", || world.count("SELECT count(*) FROM route_runs") == 1);
    world.stop();
    world.configure(&format!("[[route]]\non = 'alarm'\nmessage = 'Fire!'\n{slow}"));
    world.database().execute("UPDATE route_runs SET due = 0", []).unwrap();
    world.start();
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), ["meant"]);
}

#[test]
fn check_warns_of_a_route_that_will_never_match() {
    let world = World::new("route = [{ on = ['source/dorbell', 'home/*', 'source/+'], message = 'x' }]");
    let said = world.evie_ok(&["check"]);
    assert_has!(said, "no [[source]] is named \"dorbell\"", "* is no wildcard");
    assert_eq!(said.matches("warning").count(), 2);
}

#[test]
fn old_events_are_pruned_unless_a_route_still_waits_on_them() {
    let world = World::started("event_retention = '1s'\n[[route]]\non = 'slow'\ndebounce = '1h'\nmessage = 'x'");
    world.emit("slow", json!({}));
    world.emit("other", json!({}));
    wait_until("the pruning", || !world.evie_ok(&["events"]).contains("other"));
    assert_has!(world.evie_ok(&["events"]), "slow");
}

#[test]
fn a_chain_stops_after_eight_hops_and_identical_tasks_collapse() {
    let world = World::started(
        "[[route]]\nname = 'ask'\non = 'loop'\npublish = 'loop'\n[[route]]\non = 'ask'\nprompt = 'look'",
    );
    world.send("@hold go\nbusy");
    world.model.asked("busy");
    for topic in ["loop", "ask", "ask", "ask"] {
        world.emit(topic, json!({}));
    }
    wait_until("the routing", || world.count("SELECT count(*) FROM events WHERE outcomes IS NULL") == 0);
    world.model.release("go");
    world.settle();
    assert_eq!(
        (world.count("SELECT count(*) FROM events WHERE topic = 'loop'"), world.telegram.count(OWNER, "echo: look")),
        (9, 1)
    );
}

#[test]
fn a_call_is_held_to_its_schema_for_three_tries() {
    let config = "[[route]]\non = 'x'\nmessage = 'Level {{ result.level }}'\ncall = { prompt = '{{ payload.text }}', schema = { type = 'object', required = ['level'] } }";
    let world = World::started(config);
    let tries = std::sync::Mutex::new(vec!["```json\n{\"level\": 3}\n```", "{}", "prose"]);
    world.model.script(move |_| Some(Reply::Text(tries.lock().unwrap().pop().unwrap_or("never").into())));
    world.after(|| world.emit("x", json!({ "text": "rate this" })), "Level 3");
    assert!(world.model.last().tools().is_empty() && world.model.last().prompt().contains("missing properties"));
    world.emit("x", json!({ "text": "again" }));
    world.settle();
    assert_has!(world.evie_ok(&["events"]), "no answer matched the schema in 3 tries");
    assert_eq!((world.model.requests().len(), world.telegram.texts(OWNER).len()), (6, 1));
}

#[test]
fn a_flood_of_messages_does_not_starve_the_chat() {
    let mut world = World::new(
        "[[source]]\nname = 's'\ntype = 'command'\ncommand = 'flood'\nevery = '1d'\n[[route]]\non = 'source/s'\nmessage = 'n{{ payload.value }}'",
    );
    world.script("flood", "#!/bin/sh\nseq 200");
    world.telegram.faults(|call| (call.method == "sendMessage").then_some(Fault::BadGateway));
    world.start();
    wait_until("the flood", || world.count("SELECT count(*) FROM outbox") == 200);
    world.send("/stop");
    wait_until("the reply", || world.count("SELECT count(*) FROM outbox") == 201);
    world.telegram.faults(|_| None);
    assert!(world.sees("Nothing is running").id < world.sees("n2").id);
}

#[test]
fn neither_a_payload_that_cannot_be_read_back_nor_a_failing_save_holds_a_message_up() {
    let world = World::started(
        "http.listen = '127.0.0.1:0'\n[[source]]\nname = 's'\ntype = 'webhook'\nopen = true\n\
         [[route]]\non = 'source/s'\nmessage = 'alarm'\nsave_to = 'folder'",
    );
    world.put("notes/folder/file", "");
    world.after(|| drop(world.curl("/hook/s", &["-d", r#"{"a":1,"$serde_json::private::RawValue":"x"}"#])), "alarm");
    assert_has!(world.evie_ok(&["events"]), "sent a message; could not save");
    assert_eq!(world.curl("/hook/s", &[]), (405, r#"{"error":"405 Method Not Allowed"}"#.into()));
}
