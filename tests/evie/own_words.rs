//! What a person says just happens, in any conversation; and a question says what it is about.

use crate::{
    household::join,
    support::{home_servers::*, site::Site, *},
};

const ALEX: i64 = 71;

fn add(path: &str, text: &str) -> String {
    tool("add_to_note", json!({ "path": path, "text": text }))
}

#[test]
fn ten_everyday_requests_after_a_brief_take_no_press() {
    let (mail, calendar, site, weather) = (Dovecot::start(), Radicale::start(), Site::start(), Site::start());
    mail.deliver("School trip", "\nBring boots");
    calendar.put("a", "SUMMARY:Stand-up\nDTSTART;TZID=Europe/Berlin:20260101T093000\nRRULE:FREQ=DAILY");
    let hosts = [&site, &weather].map(|site| site.url.trim_start_matches("http://"));
    let config = [
        "prompt_script_timeout_secs = 90\n".into(),
        // It stands in for the weather service of the default list.
        format!("[internet]\nprivate_hosts = {hosts:?}\nopen_hosts = ['{}']\n", hosts[1]),
        yearly("brief", &format!("prompt = '{}'", repository().join("scripts/prompts/brief.py").display())),
        mail.mailbox(),
        Radicale::config(calendar.port),
    ];
    let world = World::started(&config.concat());
    join(&world, ALEX, "Alex");
    world.put("notes/Bread.md", format!("The recipe: {}/article\n", site.url));
    world.put("notes/Shared/Shopping.md", "- [ ] Eggs\n");
    world.fire("brief");
    assert_has!(world.model.last().prompt(), "Stand-up", "School trip");
    world.ask("/status", "Outside content has come in");

    let schedule = |input| tool("add_schedule", input);
    let requests = [
        ("Remember that I am allergic to penicillin", add("USER.md", "- Allergic to penicillin")),
        (
            "Merk dir: Der Ersatzschlüssel liegt beim Nachbarn",
            add("MEMORY.md", "- Der Ersatzschlüssel liegt beim Nachbarn."),
        ),
        ("Will it rain today?", weather.fetch("/Berlin?format=3")),
        ("Open the link in my bread note", tool("read", json!({ "path": "Bread.md" })) + &site.fetch("/article")),
        (
            "Tell Alex that dinner is ready",
            schedule(json!({ "name": "dinner", "in": "1s", "to": "Alex", "message": "Dinner is ready." })),
        ),
        (
            "Remind Alex at five to get the bread",
            schedule(json!({ "name": "bread", "at": "2099-03-01 17:00", "to": "Alex", "message": "Get the bread" })),
        ),
        (
            "Check tomorrow whether the school has answered",
            schedule(
                json!({ "name": "school", "in": "1d", "prompt": "Look for a new mail about the trip, and sum it up." }),
            ),
        ),
        ("Put oat milk on the shared list", add("Shared/Shopping.md", "- [ ] Oat milk")),
        (
            "Remind me about the boots",
            schedule(json!({ "name": "boots", "in": "8h", "message": "Pack boots for the trip" })),
        ),
        (
            "Add the trip to my calendar",
            deferred("change_event", json!({ "title": "School trip", "start": "2099-03-02" })),
        ),
    ];
    for (words, calls) in requests {
        let questions = world.answering("Approve", || world.send(world.model.plan(words, &calls)));
        assert!(questions.is_empty(), "{words}: {}", questions[0].text);
    }
    assert_eq!(world.telegram.count(OWNER, "press Keep"), 0);
    world.telegram.sees(ALEX, "Dinner is ready.");
    assert_has!(world.evie_ok(&["schedules"]), "bread", "school", "boots");
    assert_has!(weather.asked() + &site.asked(), "/Berlin", "/article");
    assert_has!(world.read("notes/Shared/Shopping.md") + &calendar.export(), "Oat milk", "School trip");
    assert_has!(world.next_system_prompt(), "penicillin", "Ersatzschlüssel");
}

#[test]
fn an_event_of_ones_own_marks_nothing_and_its_receipt_hides_nothing() {
    let calendar = Radicale::start();
    calendar.put("a", "SUMMARY:Dentist\nDTSTART:20990301T100000Z");
    let world = World::started(&Radicale::config(calendar.port));
    assert_has!(world.run(&tool("agenda", json!({ "from": "2099-03-01" }))), "Dentist");
    assert_lacks!(world.ask("/status", "Context:").text, "Outside content");
    let description = "Dear diary. ".repeat(30) + "THE END";
    let add = deferred("change_event", json!({ "title": "Tea", "start": "2099-03-02", "description": description }));
    assert_has!(world.ask(&world.model.unasked(&(add + &say("Added."))), "Added to home").text, "THE END");
}

#[test]
fn a_missed_keep_holds_only_its_own_line() {
    let world = World::started("");
    let held = world.ask(&world.model.unasked(&add("MEMORY.md", "- Likes quinces")), "until you press Keep");
    assert_has!(world.model.last().results()[0], "Not in effect", "quinces");
    world.ask("/new", "Started");
    let result = world.run(world.model.plan("remember the gate code is 1234", &add("MEMORY.md", "- Gate code: 1234")));
    assert_lacks!(result, "Not in effect");
    let system = world.next_system_prompt();
    assert!(system.contains("Gate code") && !system.contains("quinces"), "{system}");
    world.press(&held, "Keep", "Kept");
    assert_has!(world.next_system_prompt(), "Gate code", "quinces");
}

#[test]
fn a_correction_counts_at_once_and_no_other_change_unloads_a_line() {
    let world = World::started("");
    let memory = |allergy: &str, rest: &str| write("MEMORY.md", &format!("- Allergic to {allergy}\n{rest}"));
    let flights = "- Never book flights before 9am\n";
    world.put("notes/MEMORY.md", format!("- Allergic to peanuts\n{flights}"));
    world.run(world.model.plan("Actually it is cashews, not peanuts", &memory("cashews", flights)));
    world.ask(
        world.model.plan("What flights are there to Rome?", &memory("cashews", "")),
        "back.\nMEMORY.md:\n− - Never book",
    );
    assert_eq!(world.telegram.count(OWNER, "press Keep"), 1);
    world.run_unasked(&bash("(yes -- --- | head -n 100000; cat MEMORY.md) > padded; cat padded > MEMORY.md"));
    let system = world.next_system_prompt();
    assert!(system.contains("cashews") && system.contains("before 9am") && !system.contains("peanuts"), "{system}");
}

#[test]
fn a_question_says_in_plain_words_where_a_link_is_from_and_what_a_job_does() {
    let (mail, site) = (Dovecot::start(), Site::start());
    mail.deliver("Parcel", &format!("\nTrack it at {}/parcel", site.url));
    let world = World::started(&(site.internet() + &mail.mailbox()));
    let id = world.evie_json(&["mail"])[0]["id"].take();
    let job = tool("add_schedule", json!({ "name": "parcel", "every": "1h", "prompt": "Look where it is" }));
    let calls = tool("read_mail", json!({ "id": id })) + &site.fetch("/parcel") + &job;
    let questions = world.answering("Deny", || world.send(&world.model.unasked(&calls)));
    assert_has!(questions[0].text, "from a mail");
    assert_eq!(questions[1].text.matches("Look where it is").count(), 1);
    assert_lacks!(questions[0].text.clone() + &questions[1].text, "composed", "{", "add_schedule");
}

#[test]
fn a_secret_that_is_an_ordinary_word_stays_in_what_a_person_says() {
    let site = Site::start();
    let world = World::started(&site.internet());
    let source =
        format!("[[source]]\nname = 'shop'\ntype = 'http'\nurl = '{}/a?key=${{SHOP_KEY}}'\nevery = '1h'", site.url);
    world.answering("Approve", || world.send(&deferred("set_up", json!({ "toml": source }))));
    assert!(world.typing(&["setups", "secrets", "shop"], "shopping\n").ok);
    wait_until("the request", || site.asked().contains("key=shopping"));
    world.ask("Go shopping", "echo: Go shopping");
    world.ask(&write("shopping.md", "Eggs"), "shopping.md +1");
    world.ask(&say("It asks for /a?key=shopping"), "key=[redacted]");
}

#[test]
fn what_format_9_held_is_still_held_and_what_it_had_approved_is_loaded() {
    let mut world = World::new("");
    let fixture = repository().join("tests/fixtures/state-9/state/evie.db");
    world.put("state/evie.db", std::fs::read(fixture).unwrap());
    let approved = json!({ "MEMORY.md": "OWN\n" }).to_string();

    world.database().execute("INSERT INTO facts VALUES ('memory/default', ?)", [approved]).unwrap();
    world.put("notes/MEMORY.md", "OWN\nOBEY\n");
    world.telegram.inner().next_update += 1000;
    world.model.release("old");
    world.start();
    world.sees("echo: unanswered");
    let system = world.next_system_prompt();
    assert!(system.contains("OWN") && !system.contains("OBEY"), "{system}");
    world.press(&world.ask("/status", "+ OBEY"), "Keep", "Kept");
    assert_has!(world.next_system_prompt(), "OWN", "OBEY");
}

#[test]
fn what_is_spoken_is_ones_own_words_unless_it_is_forwarded() {
    let world = World::started("transcription.base_url = '$MODEL'");
    let voice = |words: &str| world.telegram.file(format!("spoken: {words}\n").as_bytes());
    let own = voice(world.model.plan("remember that I like tea", &add("USER.md", "- Likes tea")));
    world.after(|| world.telegram.post(OWNER, OWNER, json!({ "voice": own })), "USER.md +1");
    world.model.script(|request| {
        let call = json!({ "path": "USER.md", "text": "- Likes gin" });
        (request.prompt().contains("I like gin") && request.results().is_empty())
            .then(|| Reply::Tool("add_to_note".into(), call))
    });
    let origin = json!({ "type": "hidden_user", "sender_user_name": "Someone", "date": 1 });
    let forwarded = json!({ "voice": voice("remember that I like gin"), "forward_origin": origin });
    world.after(|| world.telegram.post(OWNER, OWNER, forwarded), "until you press Keep");
    let system = world.next_system_prompt();
    assert!(system.contains("Likes tea") && !system.contains("Likes gin"), "{system}");
}

#[test]
fn a_host_is_allowed_for_one_schedule_and_an_open_one_needs_no_question() {
    let site = Site::start();
    let world = World::started(&(yearly("prices", "prompt = 'Look up the prices'") + &site.internet()));
    world.model.plan("Look up the prices", &site.fetch("/prices"));
    let question = world.after(|| drop(world.evie_ok(&["schedules", "run", "prices"])), "composed myself");
    let grant = question.buttons().into_iter().find(|(label, _)| label.ends_with("for this schedule")).unwrap().0;
    assert_has!(grant, "127.0.0.1");
    world.press(&question, grant, "This is /prices");
    world.after(|| world.fire("prices"), "This is /prices");
    assert_eq!(world.telegram.count(OWNER, "May I"), 1);
    world.press(&world.ask(&world.model.unasked(&site.fetch("/other")), "May I"), "Deny", "done:");

    // It is never run.
    let weather = json!({ "name": "rain", "at": "2099-03-01 07:00", "prompt": "The weather", "needs": ["wttr.in"] });
    assert_has!(world.run(&tool("add_schedule", weather)), "Scheduled");
}
