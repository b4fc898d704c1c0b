//! The config and `.env`, as people write them.

use crate::support::*;

#[test]
fn problems_come_together_each_with_its_file_and_key() {
    let world = World::new("");
    let config = "notes_dri = 'x'\ntimezone = 'Europe/Berlim'\n[telegram]\ntoken = '${NOPE}'\nallowed_users = ['@kim']\n\
                  [pi]\nidle_timeout = 15\nexpose_errors = true\n[[schedule]]\ncron = '61 * * * *'\nevery = '1h'\nprompt = 'x'";
    world.put("config.toml", config);
    world.add_env("PASSWORD=two secret-words");
    let ran = world.evie(&["check"]);
    assert!(!ran.ok);
    assert_has!(
        ran.err,
        "config.toml: notes_dri: unknown key; did you mean notes_dir?",
        "config.toml: timezone: \"Europe/Berlim\" is not a time zone; use a name such as \"Europe/Berlin\"",
        "config.toml: telegram.token: NOPE is not set",
        "config.toml: telegram.allowed_users: \"@kim\"",
        "config.toml: pi.idle_timeout: \"15\" is not a duration",
        "config.toml: pi.expose_errors: unknown key; move it above",
        "config.toml: schedule[1]: needs exactly one of cron, every, at",
        "config.toml: schedule[1].cron: ",
        ".env: line 2: ",
    );
    assert_lacks!(ran.err, "secret-words");
}

#[test]
fn variables_come_from_dot_env_then_the_environment_and_paths_start_at_the_config() {
    let world = World::new("");
    let config = "notes_dir = \"${A}/${B}/${C:-fallback}/$${D}\"\r\nstate_dir = '~/state'\r\ntimezone = 'america/chicago'\r\n[security]\r\nmode = 'Auto'\r\n";
    world.put("config.toml", format!("\u{feff}{config}"));
    world.put(".env", "\u{feff}export A = \"from file\"  # note\r\nB=\r\n");
    let checked: Ran = world.command(&["check"]).env("A", "loses").env("B", "inherited").output().unwrap().into();
    let notes = world.path("from file/inherited/fallback/${D}");
    let state = world.path("home/state");
    assert_has!(
        checked.out,
        format!("Notes: {}\n", notes.display()),
        format!("State: {}\n", state.display()),
        "America/Chicago"
    );
    assert!(!state.exists(), "check changed something");
}

#[test]
fn a_file_that_cannot_be_read_says_why_and_shows_no_secret() {
    let world = World::new("");
    let utf16: Vec<u8> = "\u{feff}a = 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content, expected) in [
        (utf16, "not UTF-8"),
        ("\ntoken = “hunter2hunter2”".into(), "curly quotes"),
        ("\ntoken = hunter2hunter2".into(), "line 2"),
    ] {
        world.put("config.toml", content);
        let error = world.evie(&["check"]).err;
        assert_has!(error, "config.toml", expected);
        assert_lacks!(error, "hunter2");
    }
}

#[test]
fn init_writes_a_config_that_works_and_never_overwrites() {
    let world = World::new("");
    assert_has!(world.evie(&["init"]).err, "exists already");
    std::fs::remove_file(world.path("config.toml")).unwrap();
    assert_has!(world.evie(&["check"]).err, "`evie init` writes one");
    world.evie_ok(&["init"]);
    assert!(world.read("config.toml").starts_with("#:schema config.schema.json\n"));
    assert_eq!(world.read("config.schema.json"), world.evie_ok(&["schema"]));
    world.add_env(&format!("EVIE_BASE_URL={}\nEVIE_MODEL=qwen3:8b", world.model.url()));
    let path = format!("{}:{}", pinned_pi().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let ran: Ran = world.command(&["ask", "hi"]).env("PATH", path).output().unwrap().into();
    assert_eq!(
        (ran.out.as_str(), &world.model.last().body["model"]),
        ("echo: hi\n", &json!("qwen3:8b")),
        "{}",
        ran.err
    );
    assert!(world.exists("home/notes") && world.exists("home/.local/state/evie/evie.db"));
}

#[test]
fn routes_that_only_look_like_slips_get_no_warning() {
    let world = World::new(
        r#"pi.events.publish = ['source/in/sorted']
        source = [{ name = 'in', type = 'folder', path = 'notes' }]
        route = [
            { on = 'source/in/added', prompt = 'Rename {{ payload.path }} to the form {date}-{name}.pdf' },
            { on = 'source/in/sorted', message = '{{ payload.kind }}' },
            { on = 'a', http = { url = 'http://127.0.0.1:1/', body = { query = '{ viewer {name} }' } } },
            { on = 'b', message = '{% if payload.a %}{% set result = 1 %}{% endif %}{{ result }}' },
        ]"#,
    );
    let checked = world.evie(&["check"]);
    assert!(checked.ok, "{}", checked.err);
    assert_lacks!(checked.out + &checked.err, "route:", "route[");
}

#[test]
fn a_published_topic_excuses_no_other_topic_of_the_route() {
    let world = World::new("pi.events.publish = ['a/#']\n[[route]]\non = ['a/*', 'source/typo']\nmessage = 'a'");
    let checked = world.evie(&["check"]);
    assert_has!(checked.out + &checked.err, "* is no wildcard", "no [[source]] is named \"typo\"");
}
