//! `evie import openclaw`, on what the real OpenClaw writes.

use std::process::Command;

use crate::support::{docker::output_of, *};

/// Every file's name, time and content.
fn fingerprint(world: &World) -> String {
    let list = "find . -printf '%p %T@\\n' -type f -exec cksum {} + | sort";
    output_of(Command::new("sh").args(["-c", list]).current_dir(world.path("home/.openclaw")))
}

fn names_of_schedules(world: &World) -> Vec<String> {
    world.evie_json(&["schedules"]).as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[test]
fn what_openclaw_has_written_comes_over_once_without_secrets_and_is_undone_as_one() {
    let mut world = World::new("");
    let tests = repository().join("tests/openclaw");
    let node = std::env::var("EVIE_TEST_OPENCLAW_NODE").unwrap_or_default();
    let path =
        format!("{}:{node}:{}:/usr/sbin", tests.join("node_modules/.bin").display(), std::env::var("PATH").unwrap());
    world.put("home/tmp/.keep", "");
    let mut openclaw = Command::new("unshare");
    openclaw
        .args(["--net", "--map-root-user", "sh", "-c", "ip link set lo up && exec \"$0\""])
        .arg(tests.join("make-home.sh"));
    output_of(
        openclaw.env_clear().env("PATH", path).env("HOME", world.path("home")).env("TMPDIR", world.path("home/tmp")),
    );

    let workspace = |name: &str| format!("home/.openclaw/workspace/{name}");
    world.put(&workspace("SOUL.md"), world.read(&workspace("SOUL.md")) + "\nAnswer like a butler.\n");
    world.put(
        &workspace("TOOLS.md"),
        "The key is made-up-key-of-the-model, the bot 123456789:made-up-token-of-the-bot.\n",
    );
    world.put(&workspace("MEMORY.md"), "\u{feff}- Likes tea\r\n- Has a cat\r\n");
    world.put(&workspace("memory/2026-10-01.md"), "The plumber came.\n");
    world.put(&workspace("projects/plan.md"), "Not a memory");
    let skill = "---\nname: Rain Check\ndescription: Use when asked: will it rain\nmetadata:\n  { \"openclaw\": { \"emoji\": \"☔\", }, }\n---\nRun {baseDir}/rain.sh";
    world.put(&workspace("skills/weather/SKILL.md"), skill);
    world.script(&workspace("skills/weather/rain.sh"), "#!/bin/sh\necho No rain");
    world.put(&workspace("skills/weather/token.env"), "TOKEN=abc");
    world.put("notes/MEMORY.md", "- Likes tea\n");
    let (theirs, nothing) = (fingerprint(&world), Vec::<String>::new());
    world.start();

    let preview = world.evie_ok(&["import", "openclaw"]);
    assert_has!(
        preview,
        "would bring over",
        "SOUL.md",
        "1 file in memory/",
        "the skill rain-check",
        "the job heartbeat",
        "Add --apply"
    );
    assert_has!(
        preview,
        "USER.md: it is OpenClaw's template",
        "the job command: it runs a command",
        "the job trigger: it runs"
    );
    assert_has!(
        preview,
        "own upkeep",
        "the channel telegram",
        "projects",
        "token.env: it holds a key",
        "a password in TOOLS.md"
    );
    assert_eq!((world.read("notes/MEMORY.md"), names_of_schedules(&world)), ("- Likes tea\n".into(), nothing.clone()));

    let done = world.evie_ok(&["import", "openclaw", "--apply"]);
    assert_has!(world.evie_ok(&["import", "openclaw", "--apply"]), "nothing new");
    assert_eq!(world.read("notes/MEMORY.md"), "- Likes tea\n\n- Has a cat\n");
    assert_eq!(names_of_schedules(&world), ["news", "inbox", "passport", "resting", "heartbeat"]);
    let listed = world.evie_json(&["schedules"]);
    assert_has!(listed[0]["next"][0].to_string(), "-01-01T07:30:00-05:00");
    assert_has!(listed[2]["next"][0].to_string(), "-01-02T09:00:00+01:00");
    assert_eq!([&listed[3]["paused"], &listed[4]["paused"]], [true, true]);
    assert_has!(world.run(&bash("skills/rain-check/rain.sh")), "No rain");
    let system = world.model.last().system();
    assert_has!(system, "like a butler", "Has a cat", "Use when asked: will it rain", "The key is [redacted]");
    world.evie_ok(&["schedules", "run", "news"]);
    world.model.asked("or say NO_REPLY");
    let leaks =
        Command::new("grep").args(["-r", "made-up-", "notes", "state/"]).current_dir(world.path("")).output().unwrap();
    assert_eq!(Ran::from(leaks).out + &done.matches("made-up-").collect::<String>(), "");
    assert_eq!(fingerprint(&world), theirs);

    world.settle();
    world.evie_ok(&["undo", done.split_once("`evie undo ").unwrap().1.split('`').next().unwrap()]);
    assert_eq!((world.read("notes/MEMORY.md"), names_of_schedules(&world)), ("- Likes tea\n".into(), nothing));
    assert!(!world.exists("notes/SOUL.md") && !world.exists("notes/memory/2026-10-01.md"));
    assert_lacks!(world.evie_ok(&["setups"]), "rain-check");
    world.evie_ok(&["import", "openclaw", "--apply", "--with-secrets"]);
    assert_has!(world.read("notes/AGENTS.md"), "made-up-key-of-the-model");
}

/// The fixture is what OpenClaw 2026.5.22 wrote for seven `cron add` commands.
#[test]
fn the_jobs_of_an_earlier_release_come_over_from_a_copied_folder_without_a_daemon() {
    let world = World::new("");
    let folder = world.path("copy").display().to_string();
    assert_has!(world.evie(&["import", "openclaw", &folder]).err, "has no openclaw.json");
    world.put("copy/openclaw.json", "{ botToken: 'a-secret-token', ");
    let refusal = world.evie(&["import", "openclaw", &folder]).err;
    assert_has!(refusal, "is not valid JSON5");
    assert_lacks!(refusal, "a-secret-token");

    let agents =
        "list: [{ id: 'work' }, { id: 'home', default: true, workspace: '/home/me/.openclaw/workspace-home', }]";
    world.put("copy/openclaw.json", format!("// Mine\n{{ agents: {{ {agents} }} }}"));
    world.put("copy/workspace-home/HEARTBEAT.md", "# Checks\n- Look at the inbox\n");
    let jobs = std::fs::read_to_string(repository().join("tests/fixtures/openclaw-2026.5/jobs.json")).unwrap();
    world.put("copy/cron/jobs.json", jobs.replace("2030-", "2020-"));
    let done = world.evie_ok(&["import", "openclaw", &folder, "--apply"]);
    assert_has!(done, "the job once: that time is in the past", "the agent work", "it uses Evie's model");
    assert_eq!(
        names_of_schedules(&world),
        ["cron-tz", "six-field", "every", "main-event", "telegram", "disabled", "heartbeat"]
    );
    assert_has!(world.evie_json(&["schedules"])[1]["next"][0].to_string(), "T09:00:00");
}
