//! The largest input in its worst shape, under a cap on memory, while a second chat talks.

use std::{
    io::Write,
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::support::*;

const CAP_BYTES: u64 = 200_000_000;
const HOOK: &str =
    "http.listen = '127.0.0.1:0'\n[[source]]\nname = 'h'\ntype = 'webhook'\nsecret = 'the-hook-secret'\n";
const BEARER: [&str; 2] = ["-H", "Authorization: Bearer the-hook-secret"];

/// Runs `work`, and beside it a second chat whose every message must be answered.
fn under_pressure(config: &str, work: impl FnOnce(&World)) {
    let world = World::started(&format!("pi.context_window = 100000000\n{config}"));
    // Node needs more than the cap, so both chats get their pi first.
    for user in [OWNER, 2] {
        world.telegram.write(user, "hi");
        world.telegram.sees(user, "echo: hi");
    }
    let cap = libc::rlimit { rlim_cur: CAP_BYTES, rlim_max: CAP_BYTES };
    assert_eq!(unsafe { libc::prlimit(world.pid() as i32, libc::RLIMIT_DATA, &cap, std::ptr::null_mut()) }, 0);

    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (is_done, telegram) = (AtomicBool::new(false), &world.telegram);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in 0.. {
                let was_done = is_done.load(Relaxed);
                telegram.write(2, &format!("ping {number}."));
                telegram.sees(2, &format!("echo: ping {number}."));
                if was_done {
                    break;
                }
            }
        });
        let _done = Done(&is_done);
        work(&world);
    });
}

fn answer_with(world: &World, text: String) {
    world.model.script(move |request| request.prompt().ends_with("go").then(|| Reply::Text(text.clone())));
    world.send("go");
}

fn post(world: &World, payload: &Value) {
    world.put("payload", payload.to_string());
    let body = format!("@{}", world.path("payload").display());
    assert_eq!(world.curl("/hook/h", &[&BEARER[..], &["--data-binary", &body]].concat()).0, 200);
}

#[test]
fn a_table_s_output_is_in_proportion_and_a_very_long_reply_comes_as_a_file() {
    under_pressure("", |world| {
        let table = |header, rows| format!("|{}|\n|-|\n{}\nEND", "h".repeat(header), "|x\n".repeat(rows));
        answer_with(world, table(30_000, 15_000));
        wait_until("the file", || world.telegram.calls("sendDocument").len() == 1);
        answer_with(world, table(5000, 100));
        world.sees("END");
        assert!(world.telegram.texts(OWNER).concat().len() < 12_000);
        answer_with(world, format!("[{}](https://example.com/{}) LINK", "a *b* ".repeat(500), "u".repeat(25_000)));
        world.sees("LINK");
    });
}

#[test]
fn a_template_s_work_and_output_are_bounded() {
    let templates = [
        ("nested", "{% for a in payload.items %}{% for b in payload.items %}{% endfor %}{% endfor %}"),
        ("indent", "{{ payload.text | indent(payload.n) }}"),
        ("repeat", "{{ [1] * payload.many }}"),
        ("loop", "{% for item in payload.items %}- line number {{ item }}\n{% endfor %}"),
    ];
    let route = |(name, text)| format!("[[route]]\nname = '{name}'\non = 'source/h'\nmessage = {}\n", json!(text));
    under_pressure(&format!("{HOOK}{}", templates.map(route).concat()), |world| {
        post(world, &json!({ "items": vec![7; 50_000], "text": "a\nb", "n": 10_000_000_000u64, "many": 90_000_000 }));
        world.sees("…");
        assert!((20_000..20_200).contains(&world.telegram.texts(OWNER).concat().chars().count()));
        for name in ["nested", "indent", "repeat"] {
            assert_eq!(world.log().matches(&format!("route {name} failed")).count(), 1);
        }
    });
}

#[test]
fn a_template_with_too_many_terms_is_refused_at_load() {
    let sum = |terms| format!("[[route]]\non = 'a'\nmessage = 'sum {{{{ payload.n{} }}}}'", "+1".repeat(terms));
    assert_has!(World::new(&sum(200_000)).evie(&["check"]).err, "over 200 operators");
    let world = World::started(&sum(199));
    world.after(|| world.emit("a", json!({ "n": 1 })), "sum 200");
}

#[test]
fn a_regex_is_answered_or_refused_on_the_largest_payload() {
    let route = |name, regex| {
        format!(
            "[[route]]\nname = '{name}'\non = 'source/h'\nwhen = {{ 'payload.text' = {{ regex = '{regex}' }} }}\nmessage = '{name}'\n"
        )
    };
    let routes = route("matched", ".{0,1000}urgent") + &route("costly", "1.{1000}!");
    under_pressure(&format!("{HOOK}{routes}"), |world| {
        let text: String = (0..56_000).map(|number| format!("{number:016b}")).collect();
        post(world, &json!({ "text": text + " urgent" }));
        world.sees("matched");
        world.logs("the regex is too costly");
    });
}

#[test]
fn a_file_of_very_many_lines_gets_a_receipt_without_a_diff() {
    under_pressure("", |world| {
        world.put("notes/many.txt", "a\nb\n".repeat(2_400_000));
        let receipt = world.ask(&bash("yes | head -n 4800000 > many.txt"), "many.txt");
        assert_eq!(receipt.text, "many.txt changed");
        world.press(&receipt, "Diff", "=== many.txt");
        world.press(&receipt, "Undo", "Undid turn");
    });
}

#[test]
fn strangers_on_the_port_cost_little_and_shut_nobody_out() {
    under_pressure(&format!("{HOOK}[[route]]\non = 'source/h'\nmessage = 'got {{{{ payload.n }}}}'"), |world| {
        let address = world.base_url().replace("http://", "");
        let stranger = |bytes: &[u8]| {
            let mut stream = TcpStream::connect(&address).unwrap();
            stream.set_write_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
            let _ = stream.write_all(bytes);
            stream
        };
        let unfinished = |head: &str, length: usize| {
            format!("POST {head}\r\nHost: a\r\nContent-Length: {length}\r\n\r\n{}", "x".repeat(length - 1))
        };
        let large = ["/v1/events HTTP/1.1", "/hook/h HTTP/1.1"].map(|head| unfinished(head, 8_000_000));
        let mut strangers: Vec<_> = (0..40).map(|number| stranger(large[number % 2].as_bytes())).collect();
        post(world, &json!({ "n": 1 }));
        world.sees("got 1");

        let signed = unfinished("/hook/h HTTP/1.1\r\nX-Signature: 00", 1_000_000);
        strangers.extend((0..256).map(|_| stranger(signed.as_bytes())));
        let never_read = "GET /none HTTP/1.1\r\nHost: a\r\n\r\n".repeat(30_000);
        strangers.extend((0..256).map(|_| stranger(never_read.as_bytes())));
        post(world, &json!({ "n": 2 }));
        world.sees("got 2");
    });
}

#[test]
fn messages_for_a_terminal_that_nobody_reads_have_the_cap_of_a_chat() {
    let source = "[[source]]\nname = 's'\ntype = 'command'\ncommand = 'feed'\n";
    let mut world =
        World::new(&format!("telegram = false\n{source}[[route]]\non = 'source/s'\nmessage = '{{{{ payload }}}}'"));
    world.script("feed", "#!/bin/sh\nseq 1100; sleep 600");
    world.start();
    wait_until("the routing", || world.count("SELECT count(outcomes) FROM events") == 1100);
    assert_eq!(world.count("SELECT count(*) FROM outbox"), 1000);
}
