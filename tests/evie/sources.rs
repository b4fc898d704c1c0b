//! Each kind of source, against real peers on loopback.

use std::{
    io::{Read, Write},
    sync::{Arc, Mutex},
};

use axum::{Router, http::HeaderMap, routing::get};
use hmac::{KeyInit, Mac};

use crate::support::{server::Server, services::*, *};

const SHOW: &str = "[[route]]\non = 'source/#'\nmessage = '{{ topic }} {{ payload }}'\n";
const HOOK: &str =
    "http.listen = '127.0.0.1:0'\n[[source]]\nname = 'bell'\ntype = 'webhook'\nsecret = 'sesame-sesame'\n";
const BEARER: [&str; 2] = ["-H", "Authorization: Bearer sesame-sesame"];

fn source(keys: &str) -> String {
    format!("[[source]]\nname = 's'\n{keys}\n{SHOW}")
}

#[test]
fn a_webhook_takes_proof_any_body_and_each_delivery_once() {
    let mut world = World::started(&format!("{HOOK}{SHOW}"));
    let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(b"sesame-sesame").unwrap().chain_update("signed").finalize();
    let signature = hex::encode(mac.into_bytes());
    let github = format!("X-Hub-Signature-256: sha256={signature}");
    let plain = format!("X-Signature: {signature}");
    let proved = |more: &[&'static str]| [&BEARER, more].concat();
    let cases = [
        ("/hook/bell", proved(&["--json", r#"{"a":1}"#, "-H", "X-Delivery-Id: 1"]), 200),
        ("/hook/bell", proved(&["--json", r#"{"a":1}"#, "-H", "X-Delivery-Id: 1"]), 200),
        ("/hook/bell/front", proved(&["-d", "who=Kim+L%C3%A9e"]), 200),
        ("/hook/bell", proved(&["-F", "who=Kim", "-F", "photo=@/dev/null"]), 200),
        ("/hook/bell", proved(&["-d", "Backup failed: exit=1"]), 200),
        ("/hook/bell", vec!["-d", "signed", "-H", &github, "-H", "X-GitHub-Event: push"], 200),
        ("/hook/bell", vec!["-d", "signed", "-H", &plain], 200),
        ("/hook/bell", vec!["-d", "forged", "-H", &plain], 401),
        ("/hook/bell", vec!["-d", "x", "-H", "Authorization: Bearer wrong"], 401),
        ("/hook/bell", vec!["-d", "x"], 401),
        ("/hook/bell", proved(&["--json", "{broken"]), 400),
        ("/hook/other", proved(&["-d", "x"]), 404),
        ("/v1/tasks", proved(&[]), 401),
    ];
    for (path, arguments, status) in &cases {
        assert_eq!(world.curl(path, arguments).0, *status, "{arguments:?}");
    }
    world.settle();
    world.restart();
    assert_has!(world.curl(cases[0].0, &cases[0].1).1, "\"duplicate\":true");
    world.settle();
    let expected = [
        r#"source/bell {"a":1}"#,
        r#"source/bell/front {"who":"Kim Lée"}"#,
        r#"source/bell {"photo":"null","who":"Kim"}"#,
        r#"source/bell {"text":"Backup failed: exit=1"}"#,
        r#"source/bell/push {"text":"signed"}"#,
        r#"source/bell {"text":"signed"}"#,
    ];
    assert_eq!(world.telegram.texts(OWNER), expected);
}

#[test]
fn a_webhook_bounds_size_rate_and_slow_clients() {
    let world = World::started(HOOK);
    let slow =
        ["POST /hook/bell HTTP/1.1\r\n", "POST /hook/bell HTTP/1.1\r\nContent-Length: 5\r\n\r\nx"].map(|start| {
            let mut stream = std::net::TcpStream::connect(world.base_url().trim_start_matches("http://")).unwrap();
            stream.write_all(start.as_bytes()).and(stream.set_read_timeout(Some(server::PATIENCE))).unwrap();
            stream
        });
    world.put("large", vec![b'x'; 1_000_001]);
    assert_eq!(
        world
            .curl(
                "/hook/bell",
                &[&BEARER[..], &["--data-binary", &format!("@{}", world.path("large").display())]].concat()
            )
            .0,
        413
    );
    let (last, answers) = world.curl("/hook/bell?[1-121]", &[&BEARER[..], &["-d", "x"]].concat());
    assert_eq!((answers.matches("\"duplicate\":false").count(), last), (120, 429));
    for mut stream in slow {
        stream.read_to_end(&mut Vec::new()).expect("the slow client was never cut off");
    }
}

#[test]
fn a_folder_reports_settled_files_also_those_that_came_while_evie_was_down() {
    let mut world = World::new(
        "[[source]]\nname = 's'\ntype = 'folder'\npath = 'in'\nsettle = '3s'\n[[route]]\non = 'source/s/+'\nmessage = '{{ payload.event }} {{ payload.name }} {{ payload.text }}'",
    );
    world.start();
    world.status_says("source/s: cannot watch");
    world.put("draft/old.txt", "old");
    std::fs::rename(world.path("draft"), world.path("in")).unwrap();
    world.logs("source s works again");
    for (path, text) in [("in/sub/a.txt", "half"), ("in/sub/a.txt", "whole"), ("in/.hidden", ""), ("in/b.part", "")] {
        world.put(path, text);
    }
    world.link("in/link", "../.env");
    world.sees("added a.txt whole");
    world.after(|| world.put("in/old.txt", "newer"), "changed old.txt newer");
    world.stop();
    std::fs::rename(world.path("in/old.txt"), world.path("in/z.txt")).unwrap();
    world.start();
    world.sees("added z.txt");
    assert_eq!(
        world.telegram.texts(OWNER),
        ["added a.txt whole", "changed old.txt newer", "removed old.txt", "added z.txt newer"]
    );
}

#[test]
fn a_command_that_ends_is_started_again_and_ids_remove_duplicates_across_restarts() {
    let mut world = World::new(&source("type = 'command'\ncommand = 'feed'"));
    world.script("feed", "#!/bin/sh\necho x >> runs; echo '{\"id\": 1}'; [ $(wc -l < runs) -gt 2 ] || exit 3; echo plain; exec sleep 600");
    world.start();
    world.sees("plain");
    world.logs("exited with code 3");
    world.restart();
    world.telegram.nth(2, OWNER, r#"source/s {"text":"plain"}"#);
    assert_eq!(world.telegram.count(OWNER, r#"{"id":1}"#), 1);
    world.stop();
    wait_until("the script to go", || world.children().is_empty());
}

#[test]
fn a_line_that_is_too_long_is_dropped_and_the_next_one_is_not() {
    let mut world = World::new(&source("type = 'command'\ncommand = 'feed'"));
    world.script("feed", "#!/bin/sh\necho one; head -c 1500000 /dev/zero; echo; echo two; exec sleep 600");
    world.start();
    world.sees("two");
    assert_eq!(world.telegram.texts(OWNER).len(), 2);
    assert_has!(world.log(), "over the limit of 1 MB");
}

#[test]
fn a_polled_page_is_published_when_it_changes() {
    let page = Arc::new(Mutex::new(("one", 0)));
    let served = page.clone();
    let serve = async move |headers: HeaderMap| {
        let mut page = served.lock().unwrap();
        page.1 += usize::from(headers["x-key"] == "k");
        page.0
    };
    let server = Server::start(Router::new().route("/", get(serve)));
    let world = World::started(&source(&format!(
        "type = 'http'\nurl = '{}'\nevery = '100ms'\nheaders.X-Key = 'k'",
        server.url
    )));
    let polled = |times| wait_until("the polls", || page.lock().unwrap().1 >= times);
    polled(3);
    *page.lock().unwrap() = ("two", 0);
    polled(3);
    world.settle();
    assert_eq!(world.telegram.texts(OWNER), [r#"source/s {"text":"two"}"#]);
}

#[test]
fn mqtt_reconnects_and_gets_what_came_while_evie_was_down() {
    let port = free_port();
    let mut world =
        World::new(&source(&format!("type = 'mqtt'\nurl = 'mqtt://127.0.0.1:{port}'\ntopics = ['home/#']")));
    let broker = mosquitto(&world, port);
    world.start();
    world.status_says("source/s: ok");
    world.stop();
    mqtt_publish(port, "home/attic", "21.5");
    world.start();
    world.sees(r#"source/s/home/attic {"text":"21.5","value":21.5}"#);

    drop(broker);
    world.status_says("source/s: the broker");
    let _broker = mosquitto(&world, port);
    world.status_says("source/s: ok");
    world.after(|| mqtt_publish(port, "home/door", r#"{"open":true}"#), r#"source/s/home/door {"open":true}"#);
}

#[test]
fn json_in_a_form_s_payload_field_is_unpacked() {
    let route =
        "[[route]]\non = 'source/hub'\nwhen = { 'payload.action' = 'opened' }\nmessage = 'New: {{ payload.title }}'";
    let world = World::started(&format!(
        "http.listen = '127.0.0.1:0'\n[[source]]\nname = 'hub'\ntype = 'webhook'\nopen = true\n{route}"
    ));
    let field = r#"payload={"action": "opened", "title": "a & b"}"#;
    for form in [vec!["--data-urlencode", field], vec!["--form-string", field, "-F", "thumb=@/dev/null"]] {
        world.after(|| assert_eq!(world.curl("/hook/hub", &form).0, 200), "New: a & b");
    }
}
