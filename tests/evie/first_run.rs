//! A new installation: who can claim her, and the way through her first pages.

use crate::support::{fresh::*, internet, services::free_port, session::Session, *};

#[test]
fn only_the_last_link_in_the_log_claims_her_and_only_once() {
    let mut world = World::fresh();
    world.start();
    let old = first_link(|| world.log());
    world.restart();
    let link = first_link(|| world.log());
    world.evie_ok(&["status"]);
    let stranger = Session::signed_out(&world.base_url());
    assert_has!(stranger.page("/login"), "Nobody has set Evie up yet");
    for code in [&old, "0000-0000-0000-0000", ""] {
        assert_has!(stranger.send("/login", &[("link", code)]), "403 Forbidden", "That is not the code");
    }
    for path in ["/settings/model/server", "/settings/telegram", "/settings/backup", "/settings/next"] {
        assert_eq!(stranger.form(path, &[("url", &world.model.url()), ("telegram.token", TOKEN)]).0, 401, "{path}");
    }
    let owner = Session::of(&link);
    assert_has!(owner.get("/").1, "location: /settings/model");
    assert_eq!(stranger.form("/login", &[("link", &link)]).0, 403);

    // With a token from the page, the log holds no second way to become the owner.
    assert_has!(owner.send("/settings/telegram", &[("telegram.token", TOKEN)]), "https://t.me/evie_bot?start=", "<svg");
    world.logs("connected to Telegram");
    world.ask("/start", "Open the link under Settings");
    owner.submit("/logins/1/end", &[]);
    world.restart();
    assert_eq!(world.log().matches("/login#").count(), 2);
    assert_lacks!(world.log(), "/start ", "ERROR");
}

#[test]
fn it_can_be_left_and_resumed_and_works_without_telegram() {
    let mut world = World::fresh();
    world.start();
    let owner = Session::of(&first_link(|| world.log()));
    owner.use_server(world.model.url().trim_end_matches("/v1"));
    assert_has!(
        owner.send("/settings/timezone", &[("timezone", "Mars/Olympus")]),
        "422",
        "value=\"Mars/Olympus\"",
        "Step 2 of 6"
    );
    assert_has!(owner.send("/settings/timezone", &[("timezone", "asia/tokyo ")]), "in Asia/Tokyo", "Step 3 of 6");
    world.restart();
    assert_has!(owner.get("/").1, "location: /settings/notes");
    assert_has!(owner.page("/settings"), "Continue setting up", "scripted", "Asia/Tokyo");
    for step in ["notes", "telegram", "accounts"] {
        owner.submit("/settings/next", &[("step", step)]);
    }
    assert_has!(owner.send("/settings/brief", &[("time", "06:30")]), "Messages");
    wait_until("the brief", || owner.page("/chat/main").contains("Nothing is due"));
    assert_eq!(world.model.requests().iter().filter(|request| request.contains("my morning brief")).count(), 1);
    assert_has!(world.evie_json(&["schedules"])[0]["next"][0].to_string(), "T06:30:00+09:00");
    assert_has!(owner.get("/").1, "location: /chat/main");
    assert_has!(world.model.last().system(), format!("give the link {}/settings/accounts", world.base_url()));

    // A bot can come later, and the brief then moves to it.
    owner.pair(&world);
    assert_has!(owner.page("/settings/brief"), "It still comes in this app");
    assert_has!(owner.send("/settings/brief", &[("time", "08:00"), ("weekdays", "on")]), "Saved.", "checked");
    world.evie_ok(&["schedules", "run", "morning-brief"]);
    world.sees("Your brief");
    assert_has!(owner.send("/settings/brief", &[("stop", "yes")]), "no morning brief any more");
    assert_eq!(world.evie_json(&["schedules"]), json!([]));
}

#[test]
fn with_a_token_no_port_opens_and_a_port_that_is_taken_stops_nothing() {
    let mut world = World::fresh();
    world.add_env(&format!("TELEGRAM_BOT_TOKEN={TOKEN}"));
    world.start();
    world.pair();
    assert_lacks!(world.log(), "listening on", "/login#");

    let (mut world, port) = (World::fresh(), free_port());
    let _taken = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    world.add_env(&format!("EVIE_SETUP_LISTEN=127.0.0.1:{port}"));
    world.start();
    assert_has!(world.log(), "the web app is off, since I cannot listen", "EVIE_WEB_LISTEN");
}

#[test]
fn links_go_to_the_name_that_the_owner_has_used_and_lead_back_there_after_signing_in() {
    let mut world = World::fresh();
    world.start();
    let at_home = ["-H", "Host: nas.lan:7463", "-H", "Origin: http://nas.lan:7463", "-X", "POST", "--data-urlencode"];
    let code = format!("link={}", first_link(|| world.log()).split_once('#').unwrap().1.to_uppercase());
    let browser = Session::signed_out(&world.base_url());
    assert_eq!(browser.request("/login", &[&at_home[..], &[&code]].concat()).0, 303);
    let link = world.evie_ok(&["web"]);
    assert!(link.starts_with("http://nas.lan:7463/login#"), "{link}");

    let (_, answer) = browser.request("/settings/accounts", &["-H", "Accept: text/html"]);
    let cookie = answer.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap().into();
    assert_eq!(Session { cookie, ..browser }.submit("/login", &[("link", link.trim())]), "/settings/accounts");
}

#[test]
fn over_plain_http_a_public_address_can_neither_claim_her_nor_enter_or_get_a_secret() {
    internet::with_names(&["evie.example"], &[], |_| {
        let mut world = World::fresh();
        world.add_env("EVIE_SETUP_LISTEN=0.0.0.0:7463");
        world.start();
        let link = first_link(|| world.log());
        assert!(link.starts_with("http://127.0.0.1:7463/login#"), "{link}");
        let outside = Session::signed_out("http://evie.example:7463");
        assert_has!(outside.get("/login").1, "403", "without encryption");
        assert_eq!(outside.form("/login", &[("link", &link)]).0, 403);

        let owner = Session::of(&link);
        let outside = Session { cookie: owner.cookie.clone(), ..outside };
        assert_eq!(outside.get("/settings").0, 200);
        for path in ["/settings/telegram", "/settings/model/server", "/settings/backup", "/automations/setups/secret"] {
            assert_has!(outside.form(path, &[("telegram.token", TOKEN)]).1, "403", "without encryption");
        }
        assert_eq!(owner.request("/settings/accounts", &["-H", "X-Forwarded-For: 1.2.3.4"]).0, 403);
        assert_eq!(
            owner
                .request("/settings/accounts", &["-H", "X-Forwarded-For: 1.2.3.4", "-H", "X-Forwarded-Proto: https"])
                .0,
            200
        );
        assert_lacks!(world.read("state/settings.toml"), TOKEN);
    });
}
