//! Prompt scripts.

use crate::support::*;

const BRIEF: &str = "[[schedule]]\nname = 'brief'\ncron = '0 0 1 1 *'\n";

fn with_brief(prompt: &str) -> World {
    World::new(&format!("prompt_script_timeout_secs = '${{LIMIT:-120}}'\n{BRIEF}prompt = {prompt}"))
}

#[test]
fn a_value_is_a_script_by_its_ending_unless_it_says_otherwise() {
    let cases = [
        ("'bin/a.sh'", "ran"),
        ("'bin/a.py'", "ran"),
        ("'~/a.sh'", "ran"),
        ("'link.sh'", "ran"),
        ("{ script = 'bin/a' }", "ran"),
        ("{ literal = 'bin/a.sh' }", "bin/a.sh"),
        ("'Review a.py today, ${NOT_A_VARIABLE}'", "Review a.py today, ${NOT_A_VARIABLE}"),
    ];
    for (value, expected) in cases {
        let world = with_brief(value);
        ["bin/a.sh", "bin/a.py", "bin/a", "home/a.sh"]
            .iter()
            .for_each(|name| world.script(name, "#!/bin/sh\ntouch ran; echo ran"));
        world.link("link.sh", "bin/a");
        assert_lacks!(world.evie_ok(&["check"]), "warning");
        assert!(!world.exists("notes/ran"), "loading ran the script");
        assert_eq!(world.evie_ok(&["prompt", "brief"]).trim(), expected);
    }
}

#[test]
fn a_script_that_cannot_be_one_fails_loading() {
    let cases = [
        ("'Review main.py'", "{ literal = "),
        ("'plain.sh'", "is not executable; run chmod +x"),
        ("'folder.sh'", "is a directory"),
        ("'  '", "must not be empty"),
        ("{ scrpt = 'a' }", "must be text"),
    ];
    for (value, expected) in cases {
        let world = with_brief(value);
        world.put("plain.sh", "#!/bin/sh\necho hi");
        world.put("folder.sh/file", "");
        for command in ["check", "run"] {
            let ran = world.evie(&[command]);
            assert!(!ran.ok);
            assert_has!(ran.err, "config.toml: schedule[1].prompt: ", expected);
        }
    }
}

#[test]
fn a_likely_slip_is_warned_of() {
    for value in ["'brief.SH'", "'brief.sh '", "'a.sh --today'"] {
        let world = with_brief(value);
        world.put("a.sh", "");
        assert_has!(world.evie_ok(&["check"]), "warning", "is taken as literal text");
    }
}

#[test]
fn each_failure_names_its_cause_and_leaves_no_process() {
    let cases = [
        ("#!/bin/sh\necho partial; echo oops >&2; exit 3", "exited with code 3", "oops"),
        ("#!/bin/sh\nprintf ' \\n\\t'", "empty output", ""),
        ("#!/bin/sh\necho stuck >&2; setsid sleep 600 & sleep 600", "timed out after 5 s", "stuck"),
        ("#!/bin/sh\nyes", "limit of 1 MiB", ""),
        ("#!/bin/sh\nyes | head -c 30000000 >&2; echo the-end >&2; exit 1", "exited with code 1", "the-end"),
        ("echo hi", "has no shebang", ""),
        ("#!/bin/sh\r\necho hi\r\n", "(CRLF)", ""),
        ("\u{feff}#!/bin/sh\necho hi", "byte order mark", ""),
        ("#!/no/such/python\n", "interpreter \"/no/such/python\"", ""),
        ("#!/usr/bin/env no-such-python\n", "interpreter \"no-such-python\"", ""),
    ];
    let world = with_brief("'a.sh'");
    for (script, cause, stderr) in cases {
        world.script("a.sh", script);
        world.add_env(if cause.starts_with("timed out") { "LIMIT=5" } else { "LIMIT=" });
        let ran = world.evie(&["prompt", "brief"]);
        let checked = world.evie_ok(&["check"]);
        assert!(!ran.ok && ran.out.is_empty() && ran.err.len() < 5000 && world.children().is_empty(), "{script}");
        assert_has!(ran.err, "a.sh", cause, stderr, "surface=schedule");
        assert_eq!(checked.contains(cause), !script.starts_with("#!/bin/sh\n"), "{checked}");
    }
}

#[test]
fn a_background_child_and_bad_bytes_do_no_harm() {
    let world = with_brief("'a.sh'");
    world.script("a.sh", "#!/bin/sh\nsleep 600 &\nprintf 'caf\\351'");
    let ran = world.evie(&["prompt", "brief"]);
    assert_eq!((ran.out.as_str(), world.children()), ("caf\u{fffd}\n", vec![]));
    assert_has!(ran.err, "not UTF-8");
}

#[test]
fn the_system_prompt_is_resolved_at_each_start_of_pi_and_replaces_the_old_one() {
    let mut world = World::new("pi.system_prompt = 'system.sh'");
    world.script(
        "system.sh",
        "#!/bin/sh\necho x >> runs; echo \"FIRST $EVIE_TRIGGER $EVIE_CHAT_ID $PWD\"; yes pad | head -n 50000",
    );
    world.start();
    ["one", "two"].iter().for_each(|text| drop(world.ask(text, "echo")));
    assert_has!(world.model.last().system(), format!("FIRST system_prompt 4242 {}", world.path("notes").display()));
    assert_eq!(world.read("notes/runs"), "x\n");

    world.script("system.sh", "#!/bin/sh\necho SECOND $EVIE_CHAT_ID");
    world.restart();
    world.ask("three", "echo");
    assert!(world.model.last().contains("SECOND 4242") && !world.model.last().contains("FIRST"));
    world.evie_ok(&["ask", "four"]);
    assert_has!(world.model.last().system(), "SECOND 0");

    world.configure(&format!("pi.system_prompt = '{}'", repository().join("scripts/prompts/system.sh").display()));
    world.put("notes/recipes/a.md", "");
    assert_has!(world.evie_ok(&["prompt", "system"]), "You are Evie", "- recipes");
}

#[test]
fn a_failing_system_prompt_aborts_the_start_and_tells_what_expose_errors_allows() {
    for expose in [false, true] {
        let mut world = World::new(&format!("expose_errors = {expose}\npi.system_prompt = 'system.sh'"));
        world.script("system.sh", "#!/bin/sh\necho hidden-stderr >&2; exit 9");
        world.start();
        let told = world.ask("hi", "I could not answer");
        assert_eq!([told.text.contains("system.sh"), told.text.contains("exited with code 9")], [expose; 2]);
        assert_lacks!(told.text, "hidden-stderr");
        assert_has!(world.log(), "hidden-stderr", "surface=system_prompt", "exit_code=9", "task 1");
        assert!(world.children().is_empty() && world.model.requests().is_empty());

        world.script("system.sh", "#!/bin/sh\necho mended");
        world.press(&told, "Retry", "echo: hi");
    }
}

#[test]
fn a_traceback_is_shown_line_by_line() {
    let world = with_brief("'a.py'");
    world.script("a.py", "#!/usr/bin/env python3\nraise ValueError('no such day')");
    let shown = world.evie(&["prompt", "brief"]).err;
    assert_has!(shown, "\n    Traceback (most recent call last):\n", "\n    ValueError: no such day\n");
}
