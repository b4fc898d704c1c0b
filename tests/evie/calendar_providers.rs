//! Calendars as providers really serve them.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::Utc;

use crate::support::{
    docker::output_of,
    home_servers::*,
    pages::Pages,
    quirks::{Quirk, http_proxy},
    *,
};

const DENTIST: &str = "SUMMARY:Dentist\nDTSTART:20990302T090000Z";

fn at(url: &str) -> String {
    format!("[[calendar]]\nname = 'home'\ncaldav = '{url}'\nusername = 'me'\npassword = '{PASSWORD}'\n")
}

fn feed(url: &str) -> String {
    format!("[[calendar]]\nname = 'work'\nics = '{url}'\n")
}

fn agenda(world: &World) -> String {
    world.evie_ok(&["agenda", "--from", "2099-03-02"])
}

fn today() -> String {
    Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format("%Y%m%d").to_string()
}

#[test]
fn declined_and_free_events_and_to_dos_are_listed_for_what_they_are() {
    let server = Radicale::start();
    let invitation = |title: &str, own: &str, other: &str| {
        let people =
            format!("ATTENDEE;PARTSTAT={own}:MAILTO:Me@Example.org\nATTENDEE;PARTSTAT={other}:mailto:you@example.org");
        server.put(
            title,
            &format!("SUMMARY:{title}\nDTSTART:20990302T090000Z\nORGANIZER:mailto:boss@example.org\n{people}"),
        );
    };
    invitation("Review", "DECLINED", "ACCEPTED");
    invitation("Planning", "ACCEPTED", "DECLINED");
    server.put("focus", "SUMMARY:Focus\nDTSTART:20990302T120000Z\nTRANSP:TRANSPARENT");
    server.put("party", "SUMMARY:Party\nDTSTART:20990302T190000Z\nORGANIZER:mailto:a@example.org\nATTENDEE;EMAIL=me@example.org:/1/principal/");
    server.put_task("tax", "SUMMARY:Tax\nDUE:20990302T130000Z");
    server.put_task("late", "SUMMARY:Gutter\nDUE;VALUE=DATE:20200101");
    server.put_task("done", "SUMMARY:Bins\nDUE;VALUE=DATE:20990302\nSTATUS:COMPLETED");
    let world = World::new(&Radicale::config(server.port));
    let text = agenda(&world);
    assert_has!(text, "Review (home; declined by me@example.org)", "Focus (home; marked as free)");
    assert_has!(text, "☐ 14:00 Tax (home)", "Overdue: 1\n☐ Gutter (home), since 2020-01-01");
    assert_lacks!(text, "Bins");
    world.configure(&(Radicale::config(server.port) + "address = 'me@example.org'"));
    assert_has!(agenda(&world), "Review (home; declined)", "Planning (home)", "Party (home; invitation not answered)");
    assert_eq!(world.evie_json(&["agenda", "--from", "2099-03-02"])[1]["status"], "declined");
}

#[test]
fn scheduled_tasks_and_the_hour_of_a_due_one_are_on_their_day() {
    let world = World::new("");
    world.put("notes/a.md", "- [ ] Mow ⏳ 2099-03-02\n- [ ] Rake [scheduled:: 2099-03-02] [due:: 2099-04-01]\n- [ ] Call 📅 2099-03-02 14:00\n");
    assert_has!(agenda(&world), "☐ Mow (a.md)", "☐ Rake (a.md)", "☐ 14:00 Call (a.md)");
}

#[test]
fn an_answer_with_failures_in_it_is_named_as_incomplete() {
    let server = Radicale::start();
    let failures = |_| {
        let response =
            |status| format!("<response><href>/me/home/</href><status>HTTP/1.1 {status}</status></response>");
        let all = ["500 Internal Server Error", "507 Insufficient Storage"].map(response).concat();
        format!("<multistatus xmlns='DAV:'>{all}</multistatus>")
    };
    let proxy = http_proxy(
        server.port,
        move |asked| if asked.method == "REPORT" { Quirk::Rewrite(failures) } else { Quirk::Pass },
    );
    let text = agenda(&World::new(&at(&format!("{}/me/home", proxy.url))));
    assert_has!(text, "The calendar home is incomplete", "500");
    assert_lacks!(text, "Nothing is due");
}

#[test]
fn an_hourly_series_of_many_years_has_all_its_hours() {
    let pages = Pages::start();
    let url = pages.serve("/a", "text/calendar", ics("a", "SUMMARY:Water\nDTSTART:20220101T001500\nRRULE:FREQ=HOURLY"));
    let listed = World::new(&feed(&url)).evie_json(&["agenda", "--from", "2099-03-02"]);
    assert_eq!(listed.as_array().unwrap().len(), 24);
    assert_has!(listed[0]["start"].as_str().unwrap(), "2099-03-02T00:15");
}

#[test]
fn a_feeds_charset_holds_and_a_line_may_be_folded_inside_a_letter() {
    let pages = Pages::start();
    let event = ics("a", &DENTIST.replace("Dentist", "Müll"));
    let latin = encoding_rs::WINDOWS_1252.encode(&event).0.into_owned();
    let (before, after) = event.as_bytes().split_at(event.find('ü').unwrap() + 1);
    let cases = [
        ("text/calendar; charset=iso-8859-1", latin.clone(), "Müll"),
        ("text/calendar", [before, b"\r\n ", after].concat(), "Müll"),
        ("text/calendar", latin, "not UTF-8"),
    ];
    for (content_type, body, expected) in cases {
        assert_has!(agenda(&World::new(&feed(&pages.serve("/a", content_type, body)))), expected);
    }
}

#[test]
fn outlooks_feed_loads() {
    let outlook = http_proxy(0, |asked| match asked.headers["user-agent"].to_str().unwrap().contains("Chrome/") {
        true => Quirk::Answer(ics("a", DENTIST).into_response()),
        false => Quirk::Answer(StatusCode::INTERNAL_SERVER_ERROR.into_response()),
    });
    assert_has!(agenda(&World::new(&feed(&outlook.url))), "Dentist");
}

#[test]
fn calendars_are_found_from_the_server_or_the_account_and_are_named() {
    let server = Radicale::start();
    server.put("dentist", DENTIST);
    server.add_calendar("a1b2", "Choir");
    server.add_calendar("c3d4", "Sport 2026/27");
    // As at Nextcloud, the server's own address is a page.
    let nextcloud = http_proxy(server.port, |asked| match &*asked.path {
        "/" => Quirk::Answer(StatusCode::METHOD_NOT_ALLOWED.into_response()),
        "/.well-known/caldav" => Quirk::Answer(Redirect::permanent("/dav/").into_response()),
        "/dav/" => {
            asked.path = "/".into();
            Quirk::Pass
        }
        _ => Quirk::Pass,
    });
    let radicale = format!("http://127.0.0.1:{}", server.port);
    let mut world = World::new("");
    for url in [&radicale, &format!("{radicale}/me"), &nextcloud.url] {
        world.configure(&at(url));
        assert_has!(agenda(&world), "Dentist (home/home)");
    }
    assert_has!(world.evie(&["doctor"]).out, "home/Choir", "home/Sport 2026/27");

    world.start();
    let add = |calendar| {
        deferred("change_event", json!({ "title": "Sing", "start": "2099-03-02 19:00", "calendar": calendar }))
    };
    assert_has!(world.run(&add(Value::Null)), "Name one of the calendars", "home/Choir");
    assert_has!(world.run(&add("choir".into())), "Added to home/Choir");
    assert_has!(agenda(&world), "Sing (home/Choir)");
    world.ask("/undo", "Removed from home/Choir");
    assert_lacks!(agenda(&world), "Sing");

    world.configure(&at(&format!("{radicale}/me/hmoe")));
    assert_has!(agenda(&world), "is missing", "404");
}

#[test]
fn the_password_does_not_follow_a_redirect_to_a_stranger() {
    let is_asked = Arc::new(AtomicBool::new(false));
    let asked = is_asked.clone();
    let stranger = http_proxy(0, move |_| {
        asked.store(true, Ordering::SeqCst);
        Quirk::Pass
    });
    let url = stranger.url.clone();
    let server = http_proxy(0, move |_| Quirk::Answer(Redirect::temporary(&url).into_response()));
    assert_has!(agenda(&World::new(&at(&server.url))), "gets no password");
    assert!(!is_asked.load(Ordering::SeqCst));
}

#[test]
fn a_server_that_wants_digest_lets_her_in() {
    let server = Radicale::start();
    server.put("dentist", DENTIST);
    let md5 = |text: String| {
        let code = "import hashlib, sys; print(hashlib.md5(sys.argv[1].encode()).hexdigest(), end='')";
        output_of(Command::new("python3").args(["-c", code, &text]))
    };
    let baikal = http_proxy(server.port, move |asked| {
        let given = asked.headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        let field =
            |key: &str| given.split(", ").find_map(|it| it.strip_prefix(key)).unwrap_or_default().trim_matches('"');
        let (user, request) =
            (md5(format!("me:BaikalDAV:{PASSWORD}")), md5(format!("{}:{}", asked.method, asked.path)));
        if field("response=") != md5(format!("{user}:n1:{}:{}:auth:{request}", field("nc="), field("cnonce="))) {
            let challenge = [("www-authenticate", r#"Digest realm="BaikalDAV",qop="auth",nonce="n1",opaque="o""#)];
            return Quirk::Answer((StatusCode::UNAUTHORIZED, challenge).into_response());
        }
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("me:{PASSWORD}")));
        asked.headers.insert("authorization", basic.parse().unwrap());
        Quirk::Pass
    });
    let config = at(&format!("{}/me/home", baikal.url));
    assert_has!(World::new(&config).evie(&["doctor"]).out, "Calendar home: 0 events");
    assert_has!(
        World::new(&config.replace(PASSWORD, "wrong")).evie(&["doctor"]).out,
        "refuses the username or the password"
    );
}

#[test]
fn a_calendar_with_a_self_signed_certificate_is_reached_with_the_pin_that_doctor_shows() {
    let server = Radicale::start_with_tls();
    let config = at(&format!("https://127.0.0.1:{}/me/home", server.port));
    let world = World::new(&config);
    assert_has!(agenda(&world), "certificate", "evie doctor");
    let shown = world.evie(&["doctor"]).out;
    let fingerprint = shown.split("certificate = \"").nth(1).expect(&shown).split('"').next().unwrap();
    world.configure(&format!("{config}certificate = '{fingerprint}'"));
    assert_has!(agenda(&world), "Nothing is due");
}

#[test]
fn a_server_that_hangs_costs_neither_the_days_events_nor_the_brief() {
    let server = Radicale::start();
    server.put("dentist", &format!("SUMMARY:Dentist\nDTSTART;VALUE=DATE:{}\nDURATION:P2D", today()));
    let hangs = Arc::new(AtomicBool::new(false));
    let is_hanging = hangs.clone();
    let proxy =
        http_proxy(server.port, move |_| if is_hanging.load(Ordering::SeqCst) { Quirk::Hang } else { Quirk::Pass });
    let brief = yearly("brief", &format!("prompt = '{}'", repository().join("scripts/prompts/brief.py").display()));
    let world = World::new(&(brief + &at(&format!("{}/me/home", proxy.url))));
    assert_lacks!(world.evie_ok(&["agenda"]), "ago");
    hangs.store(true, Ordering::SeqCst);
    assert_has!(world.evie_ok(&["prompt", "brief"]), "Dentist", "slow to answer", "as it was 1 minute ago");
    hangs.store(false, Ordering::SeqCst);
    drop(server);
    assert_has!(world.evie_ok(&["agenda"]), "Dentist", "502", "ago");
    assert_has!(agenda(&world), "is missing");
}

#[test]
fn the_daemon_saves_an_answer_that_nobody_has_asked_for() {
    let server = Radicale::start();
    server.put("dentist", &format!("SUMMARY:Dentist\nDTSTART;VALUE=DATE:{}\nDURATION:P2D", today()));
    let world = World::started(&Radicale::config(server.port));
    let saved = || {
        world.path("state/calendars").read_dir().into_iter().flatten().flatten().any(|it| it.file_name().len() == 64)
    };
    wait_until("the saved answer", saved);
    drop(server);
    assert_has!(world.ask("/today", "Dentist").text, "ago");
    world.reload("");
    wait_until("its removal", || !saved());
}

#[test]
fn one_calendar_of_an_account_that_fails_keeps_its_saved_events() {
    let server = Radicale::start();
    server.put("dentist", &format!("SUMMARY:Dentist\nDTSTART;VALUE=DATE:{}\nDURATION:P2D", today()));
    server.add_calendar("choir", "Choir");
    let fails = Arc::new(AtomicBool::new(false));
    let is_failing = fails.clone();
    let proxy =
        http_proxy(server.port, move |asked| match asked.path.contains("home") && is_failing.load(Ordering::SeqCst) {
            true => Quirk::Answer(StatusCode::INTERNAL_SERVER_ERROR.into_response()),
            false => Quirk::Pass,
        });
    let world = World::new(&at(&format!("{}/me/", proxy.url)));
    world.evie_ok(&["agenda"]);
    fails.store(true, Ordering::SeqCst);
    for _ in 0..2 {
        assert_has!(world.evie_ok(&["agenda"]), "Dentist", "home/home is incomplete", "as it was 1 minute ago");
    }
}
