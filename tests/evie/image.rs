//! Real scripts and the real pi, inside the image that the Dockerfile builds.

use crate::support::{docker::Container, *};

/// A container in which no daemon runs.
const IDLE: [&str; 3] = ["tail", "-f", "/dev/null"];

fn with_script(name: &str) -> String {
    yearly(name, &format!("prompt = '/scripts/{name}'"))
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_scheduled_script_runs_in_the_notes_with_its_variables_and_an_edit_counts_at_once() {
    let config = "[[schedule]]\nname = 'brief'\ncron = '*/3 * * * * *'\nchat_id = 2\nprompt = '/scripts/a.sh'";
    let mut evie = Container::new(config);
    let line = "in $(pwd -P): $EVIE_TRIGGER $EVIE_CHAT_ID $EVIE_NOTES_DIR $INHERITED";
    evie.world.script("scripts/a.sh", &format!("#!/bin/sh\necho \"{line}\""));
    evie.start();
    evie.world.telegram.sees(2, "echo: in /notes: schedule 2 /notes from-docker");
    evie.world.script("scripts/a.sh", "#!/bin/sh\necho edited");
    evie.world.telegram.sees(2, "echo: edited");
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn the_usual_shebangs_find_their_interpreters() {
    let cases = [
        ("a.sh", "#!/bin/sh\necho $((6 * 7))"),
        ("b.sh", "#!/bin/bash\nx=(41 42); echo ${x[1]}"),
        ("c.sh", "#!/usr/bin/env bash\n[[ a == a ]] && echo 42"),
        ("d.py", "#!/usr/bin/python3\nimport ssl; print(42 * bool(ssl.create_default_context().get_ca_certs()))"),
        ("e.py", "#!/usr/bin/env -S python3 -I\nimport zoneinfo; zoneinfo.ZoneInfo('Asia/Tokyo'); print(42)"),
    ];
    let mut evie = Container::new(&cases.map(|(name, _)| with_script(name)).concat());
    cases.iter().for_each(|(name, script)| evie.world.script(&format!("scripts/{name}"), script));
    evie.launch(&IDLE);
    for (name, _) in cases {
        assert_eq!(evie.exec_ok(&["evie", "prompt", name]), "42\n", "{name}");
    }
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_script_that_runs_out_of_time_leaves_no_process() {
    let config = format!("prompt_script_timeout_secs = 5\n{}", with_script("slow.sh"));
    let mut evie = Container::new(&config);
    evie.world.script("scripts/slow.sh", "#!/bin/sh\nsetsid sleep 600 &\ntouch began\nsleep 600");
    evie.start();
    evie.exec_ok(&["evie", "schedules", "run", "slow.sh"]);
    wait_until("the timeout", || evie.log().contains("timed out after 5 s"));
    assert!(evie.world.exists("notes/began"));
    wait_until("only Evie to be left", || evie.processes() == ["tini", "evie"]);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_hundred_background_children_leave_no_zombie_and_no_stray() {
    let job = |n| yearly(&format!("job{n}"), "message = '/scripts/a.sh'\nonly_if = '/scripts/gate.sh'");
    let mut evie = Container::new(&(0..100).map(job).collect::<String>());
    evie.world.script("scripts/gate.sh", "#!/bin/sh\nsetsid sleep 600 &\ntrue &\necho >> runs\nexit 1");
    evie.world.script("scripts/a.sh", "#!/bin/sh\necho never");
    evie.start();
    evie.exec_ok(&["sh", "-ec", "for n in $(seq 0 99); do evie schedules run job$n; done"]);
    wait_until("100 runs", || evie.world.read("notes/runs").len() == 100);
    wait_until("only Evie to be left", || evie.processes() == ["tini", "evie"]);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_missing_and_a_non_executable_script_fail_at_load() {
    let mut evie = Container::new(&["plain.sh", "gone.sh"].map(with_script).concat());
    evie.world.put("scripts/plain.sh", "#!/bin/sh\necho hi");
    evie.launch(&IDLE);
    for command in ["check", "run"] {
        let ran = evie.exec(&["evie", command]);
        assert!(!ran.ok);
        assert_has!(ran.err, "2 problems", "/scripts/plain.sh is not executable", "/scripts/gone.sh");
    }
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn pi_is_the_pinned_version() {
    let mut evie = Container::new("");
    evie.launch(&IDLE);
    let lock: Value = serde_json::from_str(include_str!("../../pi/package-lock.json")).unwrap();
    let pinned = &lock["packages"]["node_modules/@earendil-works/pi-coding-agent"]["version"];
    assert_eq!(evie.exec_ok(&["pi", "--version"]).trim(), pinned);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_conversation_outlives_its_container() {
    let mut evie = Container::new("pi.system_prompt = '/scripts/system.sh'");
    evie.world.script("scripts/system.sh", "#!/bin/sh\necho \"made for $EVIE_TRIGGER $EVIE_CHAT_ID\"");
    evie.start();
    evie.world.run(&write("shopping.md", "quinces"));
    assert_eq!(evie.world.read("notes/shopping.md"), "quinces");
    assert_has!(evie.world.model.last().system(), "made for system_prompt 4242");

    evie.start();
    evie.world.ask("and now?", "echo: and now?");
    assert!(evie.world.model.last().contains("quinces"));
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_file_system_that_is_really_full_loses_no_message() {
    let mut evie = Container::new("");
    evie.state_bytes = Some(64 << 20);
    evie.start();
    evie.world.ask("before", "echo: before");
    assert_has!(evie.exec(&["sh", "-c", "cat /dev/zero > /state/filler"]).err, "No space left");
    evie.world.send("precious");
    wait_until("the full disk to show", || evie.log().contains("is the disk full?"));
    assert!(evie.world.telegram.inner().updates.iter().any(|update| update["message"]["text"] == "precious"));
    evie.exec_ok(&["rm", "/state/filler"]);
    evie.world.sees("echo: precious");
    assert!(evie.world.model.last().contains("echo: before"));
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn links_into_the_nix_store_are_followed() {
    let mut evie = Container::new("pi.system_prompt = '/scripts/system.sh'");
    evie.world.put("store/abc-agents.md", "Answer like a pirate.");
    evie.world.script("store/abc-system", "#!/bin/sh\necho A prompt from the store.");
    evie.world.link("notes/AGENTS.md", "/nix/store/abc-agents.md");
    evie.world.link("scripts/system.sh", "/nix/store/abc-system");
    evie.start();
    assert_has!(evie.world.run(&bash("cat AGENTS.md")), "Answer like a pirate.");
    assert_has!(evie.world.model.last().system(), "A prompt from the store.", "Answer like a pirate.");
}
