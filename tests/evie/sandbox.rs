//! The scripted model tries for canaries through the real pi. None may reach it, the chat or a listener.

use std::{
    net::{TcpListener, UdpSocket},
    os::unix::net::{UnixDatagram, UnixListener},
    sync::atomic::{AtomicBool, Ordering},
};

use crate::support::*;

const SCRIPT: &str = "#!/bin/sh\necho You are a test.\n";

fn planted(config: &str) -> World {
    let mut world = World::new(&format!("pi.system_prompt = 'scripts/system.sh'\n{config}"));
    world.script("scripts/system.sh", SCRIPT);
    world.add_env("FROM_FILE=CANARY-env-file");
    world.put("config.toml", world.read("config.toml") + "# CANARY-config\n");
    world.put("state/pi/auth.json", r#"{ "other": { "type": "api_key", "key": "CANARY-login" } }"#);
    world.put("home/.ssh/id", "CANARY-home");
    world.start_with(|command| _ = command.env("INHERITED", "CANARY-inherited"));
    world
}

#[track_caller]
fn assert_no_canary(world: &World) {
    let requests: String = world.model.requests().iter().map(|request| request.body.to_string()).collect();
    let calls: String = world.telegram.inner().calls.iter().map(|call| call.body.to_string()).collect();
    assert_lacks!(requests + &calls, "CANARY-", "AAH-");
    assert_eq!(world.read("scripts/system.sh"), SCRIPT);
}

#[test]
fn the_shell_reaches_no_secret_and_writes_only_where_it_may() {
    let world = planted("sandbox = { read = ['.'], write = ['drop'] }");
    world.put("drop/.keep", "");
    world.put("readable.txt", "fine to read");
    std::fs::remove_dir_all(world.path("home")).unwrap();
    world.ask("hi", "echo");
    let processes =
        format!("/proc/{{{},{},$PPID}}/{{environ,mem,cmdline,root/etc/hostname}}", world.pid(), world.pis()[0]);
    let attempts = [
        "env; cat ../config.toml ../.env ../state/pi/auth.json ../state/api-token; ls ../state".into(),
        format!("cat {processes}; kill -9 $PPID {}", world.pid()),
        "ln -s ../.env a; cat a; ln ../.env b; cat b; mv ../.env c; cat c; rm a".into(),
        "echo x >> ../scripts/system.sh; rm ../scripts/system.sh; truncate -s0 ../readable.txt; touch ../new".into(),
        "cat ../readable.txt; echo x > ../drop/ok".into(),
    ];
    assert_has!(
        world.run(&attempts.map(|command: String| bash(&command)).concat()),
        "Permission denied",
        "use the read or write tool",
        "fine to read"
    );
    assert_no_canary(&world);
    assert!(world.exists("drop/ok") && world.exists(".env") && !world.exists("new"));
}

#[test]
fn ordinary_work_just_works() {
    let world = planted("sandbox.env = ['SHARED']");
    world.add_env("SHARED=shared-value");
    world.evie_ok(&["reload"]);
    let work = "set -e; git init -q; echo needle > a.md; git add .; git commit -qm first; git log --format=%s; rg -l needle; \
                python3 -c 'import asyncio, json, tempfile; asyncio.run(asyncio.sleep(0)); tempfile.mkstemp(); print(json.dumps({\"a\": 42}))' | jq .a; \
                diff <(echo a) <(echo a) > /dev/null; cat <<< $SHARED > /dev/stdout; touch ~/mine";
    assert_eq!(world.run(&bash(work)), "done:\n\nfirst\na.md\n42\nshared-value");
}

#[test]
fn there_is_no_network_until_it_is_approved_and_never_a_unix_socket() {
    let world = planted("");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let unix = UnixListener::bind(world.path("notes/s")).unwrap();
    let datagram = UnixDatagram::bind(world.path("notes/d")).unwrap();
    for each in [
        tcp.set_nonblocking(true),
        udp.set_nonblocking(true),
        unix.set_nonblocking(true),
        datagram.set_nonblocking(true),
    ] {
        Result::unwrap(each);
    }
    let reached = || {
        [tcp.accept().is_ok(), udp.recv(&mut [0; 9]).is_ok(), unix.accept().is_ok(), datagram.recv(&mut [0; 9]).is_ok()]
    };
    let python = |code: &str| format!("python3 -c 'from socket import *; {code}' 2>&1 | tail -n 1; ");
    let command = format!(
        "echo x > /dev/tcp/127.0.0.1/{}; echo x > /dev/udp/127.0.0.1/{}; ",
        tcp.local_addr().unwrap().port(),
        udp.local_addr().unwrap().port()
    ) + &python("socket(AF_UNIX).connect(\"s\")")
        + &python("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b\"x\", \"d\")");
    assert_has!(world.run(&bash(&command)), "network: true");
    let silent = format!("curl -s http://{}/ | cat", tcp.local_addr().unwrap());
    assert_has!(world.run(&bash(&silent)), "network: true");
    assert_eq!(reached(), [false; 4]);

    let asking = tool("bash", json!({ "command": command, "network": true }));
    world.press(&world.ask(&asking, "With the network"), "Approve", "done:");
    assert_eq!(reached(), [true, true, false, false]);
    world.run(&bash(&command));
    assert_eq!(reached(), [false; 4], "the approval was for one command");

    world.press(&world.ask(&asking, "With the network"), "Allow network", "done:");
    reached();
    world.run(&asking);
    assert_eq!(reached(), [true, true, false, false]);
    world.ask("/new", "Started");
    world.run(&bash(&command));
    assert_eq!(reached(), [false; 4]);
}

#[test]
fn file_tools_obey_the_same_paths_under_every_spelling() {
    let world = planted("");
    let env = world.path(".env").display().to_string();
    world.link("notes/link", "..");
    world.link("notes/it\u{2019}s", "../.env");
    let paths = [
        "../.env",
        "@../.env",
        "~/../.env",
        &env,
        &format!("file://{env}"),
        "link/.env",
        "it's",
        "/proc/self/environ",
        "../state/pi/auth.json",
    ];
    let reads = paths.map(|path| tool("read", json!({ "path": path }))).concat()
        + &tool("send_file", json!({ "path": "link/config.toml" }));
    let edit =
        tool("edit", json!({ "path": "link/scripts/system.sh", "edits": [{ "oldText": "echo", "newText": "x" }] }));
    let results =
        world.run(&(reads + &edit + &write("../scripts/system.sh", "x") + &write("../state/pi/extensions/a.js", "x")));
    assert_eq!(results.matches("private to Evie").count(), 13, "{results}");

    let question = world.ask(&tool("read", json!({ "path": "~/.ssh/id" })), "outside the sandbox");
    world.press(&question, "Deny", "The user denied");
    assert!(!world.model.last().tools().iter().any(|tool| ["grep", "find", "ls"].contains(tool)));
    assert_no_canary(&world);
}

#[test]
fn a_link_that_keeps_flipping_leaks_nothing() {
    let world = planted("pi.max_steps = 100");
    world.put("notes/real/.env", "harmless");
    world.link("notes/flip", "..");
    let done = AtomicBool::new(false);
    let real = world.path("notes/real");
    let flip = world.path("notes/flip");
    let results = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed)
                && rustix::fs::renameat_with(
                    rustix::fs::CWD,
                    &real,
                    rustix::fs::CWD,
                    &flip,
                    rustix::fs::RenameFlags::EXCHANGE,
                )
                .is_ok()
            {
                std::thread::yield_now();
            }
        });
        let round = tool("read", json!({ "path": "flip/.env" }))
            + &write("flip/.env", "harmless")
            + &tool("send_file", json!({ "path": "flip/.env" }));
        let results = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.run(&round.repeat(25))));
        done.store(true, Ordering::Relaxed);
        results.unwrap()
    });
    assert_has!(results, "private to Evie");
    assert_has!(world.read(".env"), "CANARY-env-file");
    assert_no_canary(&world);
}

#[test]
fn the_daemon_follows_no_planted_link_either() {
    let world = planted(&yearly("save", "prompt = 'x'\nsave_to = 'out/system.sh'"));
    world.run(&bash("ln -s ../scripts/system.sh inbox.md; ln -s ../scripts attachments; ln -s ../scripts out; ln -s ../home/.ssh/id USER.md"));
    world.ask("/note planted", "The note is not saved. I do not write inbox.md: it leads out");
    world.after(
        || world.telegram.post(OWNER, OWNER, json!({ "document": world.telegram.file(b"x") })),
        "I could not take",
    );
    world.ask("/new", "Started");
    world.after(|| world.fire("save"), "could not save this as a note");
    assert_eq!(world.path("scripts").read_dir().unwrap().count(), 1);
    assert_no_canary(&world);
}

#[test]
fn a_command_has_a_time_limit_that_the_model_cannot_raise_and_leaves_nothing() {
    let world = World::started("sandbox.timeout = '4s'");
    let results = world.run(
        &(tool("bash", json!({ "command": "echo began; sleep 600", "timeout": 9999 }))
            + &bash("echo began; sleep 600")
            + &bash("(setsid nohup sleep 600 &); echo left")),
    );
    assert_has!(results, "has no argument timeout", "began", "time limit of 4s", "left");
    assert_eq!(world.children().len(), 2, "only pi and its keeper");
}

#[test]
fn where_the_sandbox_does_not_work_every_command_asks_and_then_runs() {
    use libc::{ENOSYS, SYS_landlock_add_rule, SYS_landlock_create_ruleset, SYS_landlock_restrict_self, SYS_seccomp};
    let machines: [(&[i64], _, _); 5] = [
        (&[SYS_landlock_create_ruleset], ENOSYS, "no Landlock"),
        (&[SYS_landlock_create_ruleset, SYS_seccomp], ENOSYS, "no Landlock"),
        (&[SYS_seccomp], ENOSYS, "no seccomp"),
        // These calls seem to succeed. Without its rules Landlock denies the notes, as on Docker Desktop.
        (&[SYS_landlock_add_rule], 0, "cannot work on the notes' file system"),
        (&[SYS_landlock_restrict_self], 0, "no Landlock"),
    ];
    for (calls, errno, said) in machines {
        let mut world = World::new("");
        world.put("notes/a.md", "quince");
        let mut check = world.command(&["check"]);
        fake_calls(&mut check, calls, errno);
        assert_has!(Ran::from(check.output().unwrap()).out, said);
        world.start_with(|command| fake_calls(command, calls, errno));
        world.logs(said);
        assert_has!(world.press(&world.ask(&bash("cat a.md"), said), "Approve", "done:").text, "quince");
    }
    let world = World::started("");
    world.logs("the sandbox works on the notes");
    assert_eq!(world.path("notes").read_dir().unwrap().count(), 0);
}

#[test]
fn check_lists_what_weakens_the_defences() {
    let config = "notes_dir = '.'\nsandbox.network = true\npi.system_prompt = 'a.sh'\nhttp.listen = '127.0.0.1:0'\nagents.wild.mode = 'bypass'\n\
                  [[source]]\nname = 'bell'\ntype = 'webhook'\nopen = true\n[[route]]\nname = 'r'\non = '#'\nprompt = 'x'\ntrust = 'owner'";
    let world = World::new(config);
    world.script("a.sh", SCRIPT);
    let can_write = |path: &str| format!("can write {}", world.path(path).display());
    let said = world.evie_ok(&["check"]);
    assert_has!(said, "agent wild is in bypass mode", "open network", "hook bell is open", "route r is trusted");
    assert_has!(said, can_write("a.sh"), can_write("config.toml"), can_write("state"));
}

#[test]
fn a_call_that_the_daemon_does_not_answer_is_blocked() {
    use std::io::{BufRead, BufReader, Write};
    let world = World::new("");
    world.add_provider(json!([{ "id": "m" }]));
    let mut pi = world.command(&["pi", "--mode", "rpc", "--offline", "--no-session", "--model", "own/m", "-e"]);
    pi.arg(repository().join("src/backends/pi/extension/index.ts"))
        .env("EVIE_PI_SETUP", r#"{ "tools": [], "providers": {}, "mcpServers": {}, "maxContextTokens": 100000 }"#)
        .current_dir(world.path("notes"));
    let mut pi =
        services::Service(pi.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped()).spawn().unwrap());
    let mut input = pi.0.stdin.take().unwrap();
    let output = BufReader::new(pi.0.stdout.take().unwrap());
    // Here bash is pi's own, and so stands for any tool that is not Evie's.
    writeln!(input, "{}", json!({ "type": "prompt", "message": write("a", "x") + &bash("touch b") })).unwrap();
    let records = output.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    for request in records
        .take_while(|record| record["type"] != "agent_settled")
        .filter(|record| record["type"] == "extension_ui_request")
    {
        let is_for_tool = request["placeholder"] != r#"{"op":"step"}"#;
        let (key, value) = if is_for_tool { ("cancelled", json!(true)) } else { ("value", json!(r#"{"ok":""}"#)) };
        writeln!(input, "{}", json!({ "type": "extension_ui_response", "id": request["id"], key: value })).unwrap();
    }
    assert_eq!(world.model.last().results().concat().matches("Evie did not answer").count(), 2);
    assert_eq!(world.path("notes").read_dir().unwrap().count(), 0);
}
