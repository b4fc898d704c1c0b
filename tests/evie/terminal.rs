//! The command line, with and without a daemon.

use std::{fs::File, io::Write, os::unix::fs::PermissionsExt, process::Stdio};

use crate::support::{tty::Tty, *};

#[test]
fn ask_and_chat_share_a_conversation_with_and_without_the_daemon() {
    let mut world = World::new("");
    assert_eq!(world.evie_ok(&["ask", "the word", "is quince"]), "echo: the word is quince\n");
    assert!(world.children().is_empty() && world.telegram.inner().calls.is_empty());

    world.start();
    let chat = world.typing(&["chat"], &format!("which word?\n{}/2\n/status\n", write("a.md", "x\n")));
    assert_has!(chat.out, "echo: which word?", "a.md +1 −0 (new)", "[/2 Undo]", "Undid turn", "Model: scripted");
    assert!(world.model.last().contains("quince") && !world.exists("notes/a.md"));

    assert_eq!(world.typing(&["ask", "-c", "other", "-"], "/etc/hosts?").out, "echo: /etc/hosts?\n");
    assert!(!world.model.last().contains("quince"));
    assert!(!world.evie(&["ask", "@fail"]).ok);
}

#[test]
fn asks_at_the_same_time_each_print_their_own_answer_with_and_without_the_daemon() {
    for has_daemon in [false, true] {
        let world = if has_daemon { World::started("") } else { World::new("") };
        let ask = |text: &str, errors: &str| {
            let errors = File::create(world.path(errors)).unwrap();
            world.command(&["ask", text]).stdout(Stdio::piped()).stderr(errors).spawn().unwrap()
        };
        let first = ask("@hold go\nfirst", "errors");
        world.model.asked("first");
        let second = ask("second", "waiting");
        wait_until("the second", || {
            world.read("waiting").contains("Waiting") || world.count("SELECT count(*) FROM tasks") == 2
        });
        world.model.release("go");
        let printed = [first, second].map(|child| Ran::from(child.wait_with_output().unwrap()).out);
        assert_eq!(printed, ["echo: first\n", "echo: second\n"]);
    }
}

#[test]
fn on_a_terminal_lines_can_be_edited_answers_stream_and_ctrl_c_stops_a_turn() {
    const LEFT: &str = "\x1b[D";
    const UP: &str = "\x1b[A";
    let world = World::new("telegram = false");
    let mut tty = Tty::start(world.command(&["chat"]));
    for keys in [format!("helo{LEFT}l\r"), format!("{UP}\r")] {
        tty.shows("> ");
        tty.press(&keys);
        tty.shows("echo: hello");
    }

    tty.shows("> ");
    tty.press(&say("first⏸go⏸ second").replace('\n', "\r"));
    tty.shows("\nfirst");
    world.model.release("go");
    assert_eq!(tty.shows(" second"), "");

    assert_lacks!(tty.shows("> "), "first");
    tty.press(&bash("sleep 600").replace('\n', "\r"));
    tty.shows("bash sleep 600");
    tty.press("\x03");
    tty.shows("Stopped.");
    tty.shows("> ");
    tty.press("\x04");
    assert!(wait_for("the end", || tty.program.0.try_wait().unwrap()).success());
    assert!(world.children().is_empty());
}

#[test]
fn the_socket_wants_its_token_and_the_state_is_private() {
    use std::io::Read;
    let world = World::started("");
    let mut socket = std::os::unix::net::UnixStream::connect(world.path("state/evie.sock")).unwrap();
    socket.write_all(b"GET /v1/tasks HTTP/1.0\r\nAuthorization: Bearer wrong\r\n\r\n").unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    assert_has!(answer, " 401 ");
    for path in [
        "state",
        "state/evie.db",
        "state/evie.db-wal",
        "state/api-token",
        "state/evie.sock",
        "state/pi",
        "state/sessions",
    ] {
        assert_eq!(world.path(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn a_state_directory_too_deep_for_a_socket_name_works() {
    let world = World::started(&format!("state_dir = '{}'", "deep/".repeat(30)));
    assert_has!(world.evie_ok(&["ask", "/help"]), "/undo");
}

#[test]
fn evie_pi_is_the_pinned_pi_on_evies_directory() {
    let world = World::new("");
    let lock: Value =
        serde_json::from_slice(&std::fs::read(repository().join("pi/package-lock.json")).unwrap()).unwrap();
    let pinned = lock["packages"]["node_modules/@earendil-works/pi-coding-agent"]["version"].as_str().unwrap();
    assert_eq!(world.evie_ok(&["pi", "--version"]).trim(), pinned);
    assert_has!(world.evie_ok(&["--version"]), format!("(pi {pinned})"));
    world.evie_ok(&["pi", "mcp", "add", "demo", "--", "cat"]);
    assert_has!(world.read("state/pi/mcp.json"), "demo");
    assert_has!(world.evie_ok(&["completions", "bash"]), "schedules");
}

#[test]
fn each_reader_of_a_conversation_gets_every_message_once_also_after_a_restart() {
    let mut world = World::started("http = { listen = '127.0.0.1:0', token = 'token-for-this-test' }");
    let read = |world: &World, reader: &str| {
        let path = format!("/v1/conversations/main/stream?task=0&reader={reader}");
        let (_, lines) = world.curl(&path, &["-H", "Authorization: Bearer token-for-this-test"]);
        let lines = lines.lines().map(|line| line.parse::<Value>().unwrap());
        lines
            .filter_map(|line| Some(format!("{}: {}", line["type"].as_str()?, line["text"].as_str()?)))
            .collect::<Vec<_>>()
    };
    assert_eq!(world.evie_ok(&["ask", "one"]), "echo: one\n");
    for reader in ["phone", "desk"] {
        assert_eq!(read(&world, reader), ["incoming: one", "message: echo: one"]);
    }
    world.evie_ok(&["ask", "two"]);
    assert_eq!(read(&world, "phone").len(), 2);
    world.evie_ok(&["ask", "three"]);
    world.restart();
    assert_eq!([read(&world, "phone").len(), read(&world, "desk").len(), read(&world, "desk").len()], [2, 4, 0]);
}
