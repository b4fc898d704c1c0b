//! The manual's examples, run as they are written.

use std::{fs, path::PathBuf, process::Command};

use crate::support::{services::*, *};

fn pages() -> Vec<PathBuf> {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().unwrap() == "md")
        .chain(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)))
        .collect()
}

fn blocks(text: &str, language: &str) -> Vec<String> {
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs").join(name)).unwrap()
}

/// The recipe under the heading that starts with `title`.
fn recipe(title: &str) -> String {
    page("recipes.md").split("\n### ").find(|section| section.starts_with(title)).unwrap().into()
}

/// A world with the scripts and variables that the examples speak of, on a free port.
fn world_for(example: &str) -> World {
    let world = World::new(&example.replace(":7463", ":0"));
    world.add_env("DOORBELL_SECRET=sesame-sesame\nEVIE_API_TOKEN=api-token-for-tests\nOPENAI_API_KEY=not-a-key\nANTHROPIC_API_KEY=not-a-key\nGIT_TOKEN=not-a-token\nCAMERA_PASSWORD=not-a-password\nHOME_TOKEN=not-a-token");
    world.add_env(
        "MAIL_PASSWORD=not-a-password\nCALDAV_PASSWORD=not-a-password\nWORK_CALENDAR_URL=webcal://example.org/a",
    );
    fs::create_dir(world.path("scripts")).unwrap();
    for script in repository().join("scripts/prompts").read_dir().unwrap().flatten() {
        world.link(&format!("scripts/{}", script.file_name().display()), script.path());
    }
    world
}

fn run_shell(world: &World, text: &str) -> String {
    let script = blocks(text, "sh").concat().replace("http://127.0.0.1:7463", &world.base_url());
    let mut bash = Command::new("bash");
    let ran = Ran::from(
        bash.args(["-ec", &format!("set -o pipefail; source .env\n{script}")])
            .current_dir(world.path(""))
            .output()
            .unwrap(),
    );
    assert!(ran.ok, "{}{}", ran.out, ran.err);
    ran.out
}

#[test]
fn every_config_example_loads() {
    let examples: Vec<_> = pages().iter().flat_map(|page| blocks(&fs::read_to_string(page).unwrap(), "toml")).collect();
    assert!(examples.len() >= 12);
    let uncommented =
        include_str!("../../src/engine/config/default.toml").lines().map(|line| match line.strip_prefix("# ") {
            Some(rest) if rest.parse::<toml::Table>().is_ok() => format!("{rest}\n"),
            _ => format!("{line}\n"),
        });
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    compiler.add_resource("urn:config", page("config.schema.json").parse().unwrap()).unwrap();
    let schema = compiler.compile("urn:config", &mut schemas).unwrap();
    let fits_schema = |text: &str| {
        schemas.validate(&json!(text.parse::<toml::Table>().unwrap()), schema).map_err(|error| format!("{error:#}"))
    };
    assert!(fits_schema("pi.max_step = 1").is_err() && fits_schema("security.mode = 'yolo'").is_err());
    for example in examples.into_iter().chain([uncommented.collect()]) {
        assert_eq!(fits_schema(&example), Ok(()), "{example}");
        let world = world_for("");
        world.put("config.toml", &example);
        let ran = world.evie(&["check"]);
        assert!(ran.ok, "{example}\n{}", ran.err);
    }
}

#[test]
fn every_config_key_is_in_the_reference() {
    // A key that is like no other makes Evie list all that she knows in that table.
    let tables = [
        "",
        "[telegram]",
        "[pi]",
        "[security]",
        "[sandbox]",
        "[notes]",
        "[transcription]",
        "[budget]",
        "[http]",
        "[agents.a]",
        "[[chat]]",
        "[[schedule]]",
        "[[route]]",
        "[internet]",
        "[[calendar]]",
        "[[mailbox]]",
        "[sync]",
        "[[repo]]",
        "[route.move_note]",
        "[route.call]",
        "[route.publish]",
        "[route.mqtt]",
        "[route.http]",
        "[pi.events]",
        "[models.a]",
        "[skills.a]",
        "[mcp.a]",
    ];
    let sources = ["webhook", "folder", "command", "http", "feed", "mqtt", "ftp"]
        .map(|kind| format!("[[source]]\ntype = '{kind}'"));
    let all: Vec<_> = tables.iter().map(|table| table.to_string()).chain(sources).collect();
    let world = World::new("");
    let reference = page("config.md");
    world.put("config.toml", all.iter().map(|table| format!("{table}\n0000 = 1\n")).collect::<String>());
    let errors = world.evie(&["check"]).err;
    let lists: Vec<_> = errors.lines().filter_map(|line| line.split_once("the keys here are ")).collect();
    assert_eq!(lists.len(), all.len(), "{errors}");
    for key in lists.iter().flat_map(|(_, keys)| keys.split(", ")) {
        assert!(
            [format!("`{key}`"), format!("[{key}]"), format!("[{key}.")].iter().any(|form| reference.contains(form)),
            "{key} is not in config.md"
        );
    }
}

#[test]
fn links_between_the_pages_lead_somewhere() {
    let slug = |line: &str| {
        line.trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(['`', '[', ']', '.', ',', ':', '\''], "")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{link} in {}", page.display());
        }
    }
}

#[test]
fn the_doorbell_recipe_sends_a_message_with_no_model() {
    let recipe = recipe("A doorbell");
    let mut world = world_for(&blocks(&recipe, "toml")[0]);
    world.start();
    run_shell(&world, &recipe);
    world.sees("Door opened by the postman");
    assert!(world.model.requests().is_empty() && world.children().is_empty());
}

#[test]
fn the_folder_recipe_summarises_a_file_into_a_note() {
    let mut world = world_for(&blocks(&recipe("A dropped file"), "toml")[0]);
    fs::create_dir_all(world.path("home/scans")).unwrap();
    world.model.script(|request| {
        let path = request.prompt().split("Summarise the file ").nth(1)?.split(" in three").next()?.to_owned();
        Some(request.results().pop().map_or(Reply::Tool("read".into(), json!({ "path": path })), |text| {
            Reply::Text(format!("In short: {text}"))
        }))
    });
    world.start();
    world.status_says("source/scans: ok");
    world.put("home/scans/Gas bill.txt", "42 euros");
    world.sees("In short: 42 euros");
    assert_has!(world.read("notes/scans/Gas bill.md"), "---\nsource:", "In short: 42 euros");
}

#[test]
fn the_mqtt_recipe_wakes_the_agent_only_for_an_alarm_in_away_mode() {
    let port = free_port();
    let mut world = world_for(&blocks(&recipe("A reading"), "toml")[0].replace(":1883", &format!(":{port}")));
    let _broker = mosquitto(&world, port);
    world.model.script(|request| {
        request
            .tools()
            .is_empty()
            .then(|| Reply::Text(json!({ "alarming": request.prompt().contains("smoke") }).to_string()))
    });
    world.start();
    world.status_says("source/home: ok");
    let readings = [("home", "smoke", 0), ("away", "fine", 0), ("away", "smoke", 1)];
    for ((mode, reading, woken), number) in readings.into_iter().zip(1..) {
        world.evie_ok(&["emit", "home/mode", mode]);
        mqtt_publish(port, "sensors/kitchen", reading);
        wait_until("the call", || world.count("SELECT count(*) FROM events WHERE topic = 'home/reading'") == number);
        world.settle();
        assert_eq!(world.telegram.count(OWNER, "Nobody is home"), woken);
    }
}

#[test]
fn the_camera_recipe_makes_one_call_for_a_burst_and_sends_only_a_person_while_nobody_is_home() {
    let port = free_port();
    let example = blocks(&recipe("A camera"), "toml")[0].replace("0.0.0.0:2121", &format!("127.0.0.1:{port}"));
    let mut world = world_for(&format!("pi.images = true\n{}", example.replace("5s", "1h")));
    // The stand-in sees a person in a picture that ends in these bytes.
    let person = [pixel(), vec![0xff; 30]].concat();
    world.model.script(|request| Some(Reply::Text(json!({ "person": request.contains("////////////") }).to_string())));
    world.start();
    world.status_says("source/camera: ok");
    let bursts = [("home", &person, 0, 0), ("away", &pixel(), 1, 0), ("away", &person, 2, 1)];
    for (mode, picture, calls, photos) in bursts {
        world.evie_ok(&["emit", "home/mode", mode]);
        world.put("snap.png", picture);
        for _ in 0..5 {
            assert!(crate::uploads::curl(&world, port, "camera:not-a-password", "snap.png", "2026/12/snap.png").ok);
        }
        // The quiet time passes while Evie is down.
        wait_until("the routing", || world.count("SELECT count(*) FROM events WHERE outcomes IS NULL") == 0);
        world.stop();
        world.database().execute("UPDATE route_runs SET due = 0", []).unwrap();
        world.start();
        world.status_says("source/camera: ok");
        world.settle();
        assert_eq!((world.model.requests().len(), world.telegram.calls("sendPhoto").len()), (calls, photos));
    }
    assert!(world.model.requests().iter().all(|request| request.occurrences("data:image/png") == 1));
    assert_eq!(world.telegram.texts(OWNER).len(), 1);
    assert_eq!(world.sees("Somebody is at the door.").method, "sendPhoto");
}

#[test]
fn the_api_examples_work() {
    let page = page("api.md");
    let mut world = world_for(&format!(
        "security.mode = 'manual'\n{}{}",
        blocks(&page, "toml")[0],
        yearly("bins", "message = 'Bins!'")
    ));
    world.model.script(|request| {
        Some(
            request
                .results()
                .pop()
                .map_or(Reply::Tool("write".into(), json!({ "path": "shopping.md", "content": "milk\n" })), |_| {
                    Reply::Text("Added.".into())
                }),
        )
    });
    world.start();
    wait_until("health", || world.curl("/healthz", &[]) == (200, "ok\n".into()));
    let printed = run_shell(&world, &page);
    assert_has!(
        printed,
        "May I use write?",
        "shopping.md +1 −0",
        "user: Add milk",
        "assistant: Added.",
        "task 1 is done",
        "Undid turn 1."
    );
    assert_has!(printed, "bins is next at 20", "Running \"bins\" now.", "stored event", r#"{"text":"away"}"#);
    world.sees("Bins!");
    assert_eq!(world.curl("/v1/conversations/main", &[]).0, 401);
    let proof = ["-H", "Authorization: Bearer api-token-for-tests"];
    assert_eq!(world.curl("/v1/conversations/main/stream?task=999", &proof).0, 404);
    for (given, stored) in [(json!("hi"), json!({ "text": "hi" })), (json!(5), json!({ "text": "5", "value": 5 }))] {
        let body = json!({ "topic": "x", "payload": given }).to_string();
        let (_, event) = world.curl("/v1/events", &[proof[0], proof[1], "-d", &body]);
        assert_eq!(event.parse::<Value>().unwrap()["payload"], stored);
    }
}
