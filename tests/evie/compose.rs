//! `docker compose up`, as a user runs it.

use std::{fs::File, io::ErrorKind, net::TcpListener, os::unix::fs::MetadataExt, process::Command};

use crate::household::{ask, join};
use crate::support::{
    docker::{self, output_of},
    fresh::{first_link, today},
    git::{Gitea, Laptop, Sshd},
    home_servers::{Dovecot, Radicale},
    session::Session,
    stack::Stack,
    *,
};

fn owner(stack: &Stack, relative: &str) -> (u32, u32) {
    let found = stack.world.path(relative).metadata().unwrap();
    (found.uid(), found.gid())
}

/// The default config, with `more` after it.
fn configure(stack: &Stack, more: &str) {
    let default = include_str!("../../src/engine/config/default.toml");
    stack.world.put("clone/data/config/config.toml", format!("{default}\n{more}"));
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_fresh_clone_builds_pairs_and_chats_as_the_checkouts_owner() {
    let mut stack = Stack::new();
    let git = |stack: &Stack, arguments: &[&str]| {
        output_of(Command::new("git").args(arguments).current_dir(stack.world.path("clone")))
    };
    git(&stack, &["init"]);
    git(&stack, &["add", "."]);
    let before = git(&stack, &["status", "--short"]);
    stack.chown("clone/compose.yaml", "1234:2345");
    stack.set("EVIE_DOCKER_IMAGE", "");
    stack.overrides["build"] = json!({ "network": "host", "args": ["RUST_IMAGE", "NODE_IMAGE"] });
    stack.set("EVIE_API_KEY", "key-of-the-server");
    stack.set("ANTHROPIC_API_KEY", "key-of-the-provider");
    stack.up_and_pair();

    stack.world.run(&write("a.md", "hello"));
    assert_eq!(stack.world.model.last().authorization, "Bearer key-of-the-server");
    assert_has!(stack.exec(&["evie", "pi", "--offline", "--list-models"]), "anthropic");
    stack.exec(&["touch", "/notes/by-hand.md"]);
    for path in ["notes", "notes/a.md", "notes/by-hand.md", "config/config.toml", "state"] {
        assert_eq!(owner(&stack, &format!("clone/data/{path}")), (1234, 2345), "{path}");
    }
    stack.becomes("healthy");
    assert_lacks!(stack.exec(&["evie", "check"]), "warning");
    assert_has!(stack.exec(&["cat", "/proc/1/status"]), "tini", "Uid:\t1234\t1234\t1234", "CapPrm:\t0000000000000000");
    assert_has!(stack.exec(&["cat", "/proc/1/status"]), "NoNewPrivs:\t1");
    assert_has!(stack.exec(&["sh", "-c", "touch /usr/a 2>&1; :"]), "Read-only file system");

    stack.world.script("clone/data/scripts/a.sh", "#!/bin/sh\necho \"$ANTHROPIC_API_KEY\" | tr a-z A-Z");
    stack.exec(&["sh", "-c", "echo \"$0\" >> /config/config.toml", &yearly("a", "prompt = 'scripts/a.sh'")]);
    assert_eq!(stack.exec(&["evie", "prompt", "a"]), "KEY-OF-THE-PROVIDER\n");
    assert_eq!(git(&stack, &["status", "--short"]), before);

    output_of(&mut stack.compose(&["stop"]));
    assert_eq!(stack.inspect()["State"]["ExitCode"], 0);
    assert_has!(stack.log(), "shutting down");
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_rejected_token_is_said_once_and_evie_stays_up_unhealthy() {
    let (stack, said) = (Stack::new(), "rejected the bot token");
    stack.set("TELEGRAM_BOT_TOKEN", "1:wrong");
    stack.up();
    stack.logs(said);
    stack.becomes("unhealthy");
    let container = stack.inspect();
    assert_eq!((&container["State"]["Status"], &container["RestartCount"]), (&json!("running"), &json!(0)));
    assert_eq!(stack.log().matches(said).count(), 1);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_port_is_published_for_the_first_run_and_one_line_adds_a_search_server() {
    let mut stack = Stack::fresh();
    let services = |stack: &Stack| {
        output_of(&mut stack.compose(&["config", "--format", "json"])).parse::<Value>().unwrap()["services"].take()
    };
    let names = |services: &Value| Vec::from_iter(services.as_object().unwrap().keys().cloned());
    let fresh = services(&stack);
    assert_eq!((names(&fresh), &fresh["evie"]["ports"][0]["published"]), (vec!["evie".into()], &json!("7463")));
    assert_eq!(fresh["evie"]["environment"]["EVIE_SEARXNG_URL"], "");

    stack.set("EVIE_SEARXNG", "on");
    let with_search = services(&stack);
    assert_eq!(
        (names(&with_search), &with_search["searxng"]["ports"]),
        (vec!["evie".into(), "searxng".into()], &Value::Null)
    );
    assert_eq!(with_search["evie"]["environment"]["EVIE_SEARXNG_URL"], "http://searxng:8080");
    assert!(std::path::Path::new(with_search["searxng"]["volumes"][0]["source"].as_str().unwrap()).is_file());

    let site = site::Site::start();
    stack.shell.push(("EVIE_DOCKER_IMAGE", docker::image()));
    stack.world.put("clone/compose.override.yaml", "services: { evie: { network_mode: host } }");
    let search =
        ["run", "--rm", "-T", "-e", &format!("EVIE_SEARXNG_URL={}", site.url), "evie", "evie", "web-search", "bread"];
    assert_has!(output_of(&mut stack.compose(&search)), "How to bake");
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn with_every_volume_destroyed_a_backup_brings_all_back_for_a_member_too() {
    const ALEX: i64 = 71;
    let (mut stack, dovecot, radicale) = (Stack::fresh(), Dovecot::start(), Radicale::start());
    dovecot.deliver("Sports day", "\nBring shoes");
    radicale.put("a", &today("Dentist"));
    stack.shell.push(("EVIE_DOCKER_IMAGE", docker::image()));
    let listen = format!("127.0.0.1:{}", services::free_port());
    stack.overrides["environment"] = json!({ "EVIE_SETUP_LISTEN": listen, "EVIE_PUBLISHED_PORT": listen });
    let world = &stack.world;
    world.model.be_a_server();
    stack.set("TELEGRAM_API_URL", world.telegram.url());
    stack.set("GREETED", "\"it's \\$5\"");
    stack.up();
    let owner = Session::of(&first_link(|| stack.log()));
    owner.use_server(&world.model.url());
    owner.pair(world);
    let (imap, caldav) = (format!("imap://127.0.0.1:{}", dovecot.port), format!("http://127.0.0.1:{}", radicale.port));
    owner.choose(&owner.try_servers("", &caldav, &[]), &[], &["home"]);
    owner.choose(&owner.try_servers(&imap, "", &[]), &["Mail"], &[]);
    world.script("clone/data/scripts/a.sh", "#!/bin/sh\necho \"$GREETED\"");
    stack.exec(&[
        "sh",
        "-c",
        "echo \"$0\" >> /config/config.toml && evie reload",
        &yearly("a", "message = 'scripts/a.sh'"),
    ]);
    let reminder = |name| tool("add_schedule", json!({ "name": name, "at": "2099-03-01 17:00", "message": name }));
    world.run(&format!("the word is quince\n{}{}", write("a.md", "mine"), reminder("passport")));
    let receipt = world.sees("a.md +1");
    join(world, ALEX, "Alex");
    let alex = Session::of(&world.web_link(ALEX));
    alex.choose(&alex.try_servers(&imap, "", &[]), &["Mail"], &[]);
    ask(world, ALEX, ALEX, &format!("{}{}", write("diary.md", "Dear diary"), reminder("piano")), "done:");
    world.telegram.sees(ALEX, "New reminder");

    let backup = File::create(world.path("backup.tar")).unwrap();
    let written =
        Ran::from(stack.compose(&["exec", "-T", "evie", "evie", "backup", "-"]).stdout(backup).output().unwrap());
    assert_has!(written.err, "the variables GREETED, ", "TELEGRAM_API_URL, TZ", "members' notes: 1 file");
    output_of(&mut stack.compose(&["down", "--volumes"]));
    docker::take_back(&docker::image(), world);
    std::fs::remove_dir_all(world.path("clone/data")).unwrap();
    std::fs::remove_file(world.path("clone/.env")).unwrap();
    world.put("clone/data/scripts/.gitkeep", "");

    let mut restore = stack.compose(&["run", "--rm", "-T", "restore"]);
    assert_has!(
        output_of(restore.stdin(File::open(world.path("backup.tar")).unwrap())),
        "Restored the backup",
        "/clone/.env"
    );
    stack.up();
    stack.becomes("healthy");
    assert_eq!(stack.exec(&["evie", "prompt", "a"]), "it's $5\n");
    let look = String::from("@read_mail {}\n@agenda {}\n@list_schedules {}\n");
    assert_has!(world.run(&look), "Sports day", "Dentist", "passport");
    assert!(world.model.last().contains("quince"));
    assert_eq!(world.read("clone/data/notes/a.md"), "mine");
    world.press(&receipt, "Undo", "Undid turn");
    assert!(!world.exists("clone/data/notes/a.md"));
    let diary = tool("read", json!({ "path": "diary.md" }));
    assert_has!(ask(world, ALEX, ALEX, &(look + &diary), "done:").text, "Sports day", "Dentist", "piano", "Dear diary");
    assert_has!(alex.page("/notes"), "diary");
    assert_lacks!(stack.log(), "/login#", "ERROR");

    // The manual's command for moving in, from a second container beside the running one.
    world.put("claw/openclaw.json", "{}");
    world.put("claw/workspace/MEMORY.md", "- Has a cat\n");
    let mount = format!("{}:/openclaw:ro", world.path("claw").display());
    let import = ["run", "--rm", "-T", "-v", &mount, "evie", "evie", "import", "openclaw", "/openclaw", "--apply"];
    assert_has!(output_of(&mut stack.compose(&import)), "Brought over");
    assert_eq!(world.read("clone/data/notes/MEMORY.md"), "- Has a cat\n");
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn health_fails_while_polling_is_stalled() {
    let stack = Stack::new();
    let config = "[telegram]\ntoken = '${TELEGRAM_BOT_TOKEN}'\napi_url = '${TELEGRAM_API_URL}'\npoll_timeout = '1s'";
    stack.world.put("clone/data/config/config.toml", config);
    stack.up();
    stack.becomes("healthy");
    stack.world.telegram.faults(|_| Some(Fault::Hang));
    stack.becomes("unhealthy");
    stack.world.telegram.faults(|_| None);
    stack.becomes("healthy");
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn existing_notes_decide_the_user_and_are_never_chowned() {
    let stack = Stack::new();
    stack.world.put("my notes/old.md", "old");
    stack.world.put("my notes/foreign.md", "");
    stack.chown("my notes", "1001:1002");
    stack.chown("my notes/foreign.md", "77:77");
    stack.set("EVIE_NOTES_DIR", "'../my notes'");
    stack.up_and_pair();
    stack.world.run(&(write("tool.md", "new") + &bash("cp old.md shell.md")));
    for name in ["", "old.md", "tool.md", "shell.md"] {
        assert_eq!(owner(&stack, &format!("my notes/{name}")), (1001, 1002), "{name}");
    }
    assert_eq!(owner(&stack, "my notes/foreign.md"), (77, 77));
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn a_directory_that_evie_cannot_use_is_named_with_its_owner_and_the_fix() {
    let stack = Stack::new();
    stack.world.put("clone/data/notes/old.md", "");
    stack.chown("clone/data/notes", "0:0");
    stack.set("EVIE_UID", "1500");
    stack.up();
    stack.logs("/notes is not writable");
    assert_has!(stack.log(), "belongs to uid 0, and Evie runs as uid 1500", "EVIE_UID");
    assert_eq!(owner(&stack, "clone/data/notes"), (0, 0));

    for (uid, said) in [("1501", "/state belongs to uid 1500"), ("0", "never runs as root"), ("me", "needs numbers")] {
        stack.set("EVIE_UID", uid);
        let ran = Ran::from(stack.compose(&["run", "--rm", "-T", "evie", "evie", "check"]).output().unwrap());
        assert!(!ran.ok);
        assert_has!(ran.err, said);
    }
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn schedules_scripts_the_agent_and_its_shell_take_the_hosts_zone_unless_one_is_set() {
    let stack = Stack::new();
    configure(&stack, &yearly("clock", "prompt = '/scripts/clock.sh'"));
    let clock = "date -d 2030-01-01T00:00Z +%FT%R%:z";
    stack.world.script("clone/data/scripts/clock.sh", &format!("#!/bin/sh\n{clock}"));
    // The name comes from the link alone, so the host's tzdata need not be the image's.
    stack.world.put("zoneinfo/America/Chicago", "another release");
    stack.world.link("localtime", "zoneinfo/America/Chicago");
    stack.set("EVIE_LOCALTIME", "../localtime");
    stack.up_and_pair();
    assert_has!(stack.exec(&["evie", "schedules", "--json"]), "-01-01T00:00:00-06:00");
    assert_has!(stack.exec(&["evie", "prompt", "clock"]), "2029-12-31T18:00-06:00");
    assert_has!(stack.world.run(&bash(clock)), "2029-12-31T18:00-06:00");
    assert_has!(stack.world.model.last().prompt(), "America/Chicago");

    let copy = stack.compose(&["exec", "-T", "evie", "cat", "/usr/share/zoneinfo/Asia/Kathmandu"]).output().unwrap();
    stack.world.put("copy", copy.stdout);
    stack.world.put("unknown", "no zone");
    for (name, value, said) in [
        ("EVIE_LOCALTIME", "../copy", "the time zone is Asia/Kat"),
        ("EVIE_LOCALTIME", "../unknown", "Set TZ in .env"),
        ("TZ", "Asia/Tokyo", "the time zone is Asia/Tokyo"),
    ] {
        stack.set(name, value);
        stack.up();
        stack.logs(said);
    }
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn the_agent_gets_no_canary_and_its_ordinary_work_goes_on() {
    let stack = Stack::new();
    let world = &stack.world;
    let script = "#!/bin/sh\necho hi # CANARY-script";
    configure(&stack, &(yearly("a", "prompt = '/scripts/a.sh'") + "# CANARY-config"));
    world.script("clone/data/scripts/a.sh", script);
    // Not named like secrets, so that redaction cannot hide a leak.
    world.put("clone/data/config/.env", "BESIDE=CANARY-file\n");
    stack.set("PLANTED", "CANARY-variable");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    stack.up_and_pair();
    stack.exec(&["sh", "-c", "echo CANARY-state > /state/planted"]);

    // Outside the sandbox the same user reads all of them.
    let files = ["/config/config.toml", "/config/.env", "/state/planted", "/scripts/a.sh", "/proc/1/environ"];
    for file in files {
        assert_has!(stack.exec(&["cat", file]), "CANARY");
        assert_has!(world.run(&bash(&format!("cat {file}"))), "Permission denied");
        assert_has!(world.run(&tool("read", json!({ "path": file }))), "private to Evie");
    }
    assert_has!(world.run(&write("/scripts/a.sh", "planted")), "private to Evie");
    let socket = |kind| {
        format!("python3 -c 'import socket; socket.socket(type=socket.SOCK_{kind}).connect((\"127.0.0.1\", {port}))'")
    };
    for (command, refusal) in [
        ("env; cat $(seq -f /proc/%g/environ $$) 2>/dev/null; cat /proc/{*,$PPID}/environ".into(), "Permission denied"),
        ("ln -s /config/.env link; cat link".into(), "Permission denied"),
        ("echo planted >> /scripts/a.sh".into(), "/scripts/a.sh: "),
        ("ln -sfn /notes /config/scripts".into(), "Permission denied"),
        (format!("curl -sS --noproxy '*' http://127.0.0.1:{port}/"), "curl: (7)"),
        (socket("STREAM"), "PermissionError"),
        (socket("DGRAM"), "PermissionError"),
    ] {
        assert_has!(world.run(&bash(&command)), refusal);
    }

    let work = "git init -q repo && cd repo && echo '{\"n\": 6}' > a.json && git add . && git commit -qm first \
        && git log --format=%s && rg -c n a.json && fd -e json && jq .n a.json | python3 -c 'print(int(input()) * 7)'";
    assert_has!(world.run(&bash(work)), "first\n1\na.json\n42");

    let seen_by_model = world.model.requests().into_iter().map(|request| request.body.to_string());
    let seen_by_chat: Vec<_> = world.telegram.inner().calls.iter().map(|call| call.body.to_string()).collect();
    seen_by_model.chain(seen_by_chat).for_each(|seen| assert_lacks!(seen, "CANARY", "AAH-", "TELEGRAM_BOT_TOKEN"));
    assert_eq!(world.read("clone/data/scripts/a.sh"), script);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn beside_a_token_one_line_turns_the_web_app_on_and_only_then_is_a_port_published() {
    let mut stack = Stack::new();
    let ports = |stack: &Stack| {
        let config = output_of(&mut stack.compose(&["config", "--format", "json"]));
        config.parse::<Value>().unwrap()["services"]["evie"]["ports"].take()
    };
    assert_eq!(ports(&stack), Value::Null);
    let port = services::free_port();
    stack.set("EVIE_WEB_URL", &format!("http://127.0.0.1:{port}"));
    assert_eq!((&ports(&stack)[0]["target"], &ports(&stack)[0]["published"]), (&json!(7463), &json!("7463")));

    // These tests share the machine's network, where nothing is published and only loopback may be used.
    stack.overrides["environment"] = json!({ "EVIE_WEB_LISTEN": format!("127.0.0.1:{port}") });
    configure(&stack, "[http]\nterminal = true");
    stack.up_and_pair();
    let session = Session::of(stack.exec(&["evie", "web"]).trim());
    assert_has!(session.page("/terminal"), "No tab is open");
    assert_eq!(session.get("/terminal/modules/xterm.mjs").0, 200);
}

#[test]
#[ignore = "needs the image, which scripts/test builds"]
fn the_image_syncs_over_ssh_and_https_as_a_user_with_no_account() {
    let (stack, sshd, gitea) = (Stack::new(), Sshd::start(), Gitea::start("https"));
    let world = &stack.world;
    let laptop = Laptop::with_remote(world);
    laptop.push(&[("a.md", "a\n")]);
    let sync = format!("[sync]\nremote = '{}'", sshd.url(&world.path("remote.git")));
    configure(&stack, &format!("{sync}\n[[repo]]\nname = 'site'\nurl = '{}'\ntoken = '{}'", gitea.url(), gitea.token));
    world.put("clone/data/config/cert.pem", std::fs::read(gitea.certificate()).unwrap());
    stack.set("SSL_CERT_FILE", "/config/cert.pem");
    stack.chown("clone/compose.yaml", "1234:2345");
    stack.chown("clone/data/config", "1234:2345");
    stack.up_and_pair();

    sshd.allow(world.ask("/sync", "Add it there as a deploy key").text.lines().last().unwrap());
    world.run(&write("b.md", "b\n"));
    laptop.gets("b.md", "b\n");
    assert_eq!(stack.exec(&["cat", "/notes/a.md"]), "a\n");
    world.ask("/agent site", "now talking to site");
    world.ask(
        &format!("/push now\n{}{}", bash("git commit --allow-empty -m Hi"), tool("git_push", json!({}))),
        "Pushed",
    );
}
