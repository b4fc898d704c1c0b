//! Who gets into the web app, and what each of them reaches there.

use std::process::Stdio;

use crate::{
    household::join,
    support::{
        browser::Browser,
        services::Service,
        session::{Session, http},
        *,
    },
};

const ALEX: i64 = 71;
const PAGES: [&str; 15] = [
    "/chats",
    "/today?day=2099-03-01",
    "/notes",
    "/notes?q=secret",
    "/notes/results?q=secret",
    "/note?path=diary.md",
    "/edit?path=diary.md",
    "/file?path=diary.md",
    "/changes",
    "/changes?path=diary.md",
    "/automations",
    "/automations/grants",
    "/automations/setups",
    "/usage?by=schedule",
    "/log",
];
const OWNERS_PAGES: [&str; 5] =
    ["/automations/routes", "/automations/events", "/automations/events/try", "/status", "/terminal"];

#[test]
fn a_link_works_once_outlives_its_preview_and_gives_a_login_that_outlives_a_restart() {
    let mut world = World::started(&http(""));
    let link = world.web_link(OWNER);
    let mut browser = Browser::open(&world);
    browser.go("/today").sees("Send /web to Evie").check("login");
    // A preview that runs the page's scripts.
    browser.go("/notes").go(&link).check("login-link").reload();
    browser.key("Enter").sees("This link signs you in");
    let stranger = Session::signed_out(&world.base_url());
    assert_has!(stranger.form("/login", &[("link", &link)]).1, "403 Forbidden", "has been used");

    let late = world.evie_ok(&["web"]);
    world.database().execute("UPDATE login_links SET expires = 1", []).unwrap();
    assert_eq!(stranger.form("/login", &[("link", &late)]).0, 403);
    let other = Session::of(world.evie_ok(&["web"]).trim());
    world.restart();
    browser.go("/settings").sees("This browser").sees("A browser on an unknown device");
    let stored = world.read("state/evie.db") + &world.read("state/evie.db-wal") + &world.log();
    assert_lacks!(stored, other.cookie.trim_start_matches("evie="));

    let mut stream = Service(other.curl("/chat/main/stream?after=0").stdout(Stdio::piped()).spawn().unwrap());
    std::io::Read::read_exact(stream.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    browser.run("await click(page.locator('li', { hasText: 'unknown device' }).getByRole('button'))");
    browser.sees("That browser is signed out.");
    wait_for("the stream's end", || stream.0.try_wait().unwrap());
    assert_eq!(other.get("/today").0, 401);

    let unused = world.evie_ok(&["web"]);
    browser.go("/");
    world.ask("/web revoke", "Signed out 1 browser");
    browser.sees("Welcome to Evie");
    assert_eq!(stranger.form("/login", &[("link", &unused)]).0, 403);
}

#[test]
fn a_link_is_given_only_in_private_and_only_while_the_app_is_on() {
    let mut world = World::started("telegram = { allowed_groups = [-100], require_mention = false }");
    world.ask("/web", "EVIE_WEB_URL");
    assert_has!(world.evie(&["web"]).err, "The web app is off");
    world.add_env(&format!("EVIE_WEB_URL=http://localhost:{}", services::free_port()));
    world.restart();
    world.telegram.post(OWNER, -100, json!({ "text": "/web" }));
    world.telegram.sees(-100, "ask me in private");
    assert_has!(world.evie_ok(&["ask", "-c", "2", "/web"]), "ask me in private");
    assert_eq!(world.count("SELECT count(*) FROM login_links"), 0);
    Session::of(&world.web_link(2)).page("/today");
}

#[test]
fn nothing_is_done_for_a_stranger_another_site_or_a_foreign_host_name() {
    let world = World::started(&http("terminal = true\ntoken = 'api-token-for-tests'"));
    world.put("notes/diary.md", "a secret");
    let (owner, stranger) = (Session::of(&world.web_link(OWNER)), Session::signed_out(&world.base_url()));
    let streams = ["/chat/main/stream?after=0", "/automations/events/stream", "/terminal/1/output?after=0"];
    for page in PAGES.iter().chain(&OWNERS_PAGES).chain(&streams).chain(&["/", "/settings", "/open?name=diary"]) {
        assert_eq!(stranger.get(page).0, 401, "{page}");
        assert_eq!(owner.request(page, &["-H", "Host: rebound.example"]).0, 403, "{page}");
    }
    for page in PAGES.iter().chain(&OWNERS_PAGES) {
        assert_has!(owner.get(page).1, "200 OK", "default-src 'none'", "nosniff");
    }
    let forms =
        ["/chats", "/chat/main", "/chat/main/messages", "/chat/main/files", "/chat/main/buttons", "/chat/main/typing"];
    let more = [
        "/today",
        "/edit",
        "/changes/1",
        "/automations",
        "/automations/grants",
        "/automations/setups",
        "/automations/routes",
    ];
    for form in
        forms.iter().chain(&more).chain(&["/automations/events/try", "/terminal", "/terminal/1/input", "/logins/1/end"])
    {
        assert_eq!(stranger.form(form, &[]).0, 401, "{form}");
        for origin in ["Origin: http://127.0.0.1:1", "Origin: null", "Origin:"] {
            assert_eq!(owner.request(form, &["-d", "", "-H", origin]).0, 403, "{form} {origin}");
        }
    }
    // A login is no token, and the API answers under any name.
    assert_eq!(owner.get("/v1/status").0, 401);
    assert_eq!(
        stranger.request("/v1/tasks", &["-H", "Host: any.example", "--oauth2-bearer", "api-token-for-tests"]).0,
        200
    );
}

#[test]
fn behind_a_proxy_links_and_cookies_use_the_public_address() {
    let world = World::started(&http("public_url = 'https://evie.example.org'"));
    let link = world.web_link(OWNER);
    assert!(link.starts_with("https://evie.example.org/login#"));
    let proxied = [
        "-H",
        "Host: evie.example.org",
        "-H",
        "Origin: https://evie.example.org",
        "--data-urlencode",
        &format!("link={link}"),
    ];
    assert_has!(Session::signed_out(&world.base_url()).request("/login", &proxied).1, "HttpOnly; SameSite=Lax; Secure");

    let reply = world.ask(&say("That is in [[Home/Boiler|your note]]."), "That is in your note.");
    assert_eq!(reply.body["entities"][0]["url"], "https://evie.example.org/open?name=Home%2FBoiler");
}

#[test]
fn only_files_of_the_notes_are_served_and_none_can_run() {
    let world = World::started(&http(""));
    world.put("notes/page.html", "<script>alert(1)</script>");
    world.put("notes/drawing.svg", "<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>");
    world.put("notes/.git/config", "hidden");
    world.link("notes/link.md", world.path(".env"));
    let owner = Session::of(&world.web_link(OWNER));
    assert_has!(owner.get("/file?path=page.html").1, "application/octet-stream", "attachment;", "policy: sandbox;");
    assert_has!(owner.get("/file?path=drawing.svg").1, "image/svg+xml", "attachment;", "policy: sandbox;");
    for path in ["../.env", "../config.toml", "link.md", "/etc/passwd", ".git/config", "../state/api-token", "a%00.md"]
    {
        for page in ["note", "file"] {
            assert_eq!(owner.get(&format!("/{page}?path={path}")).0, 404, "{page} {path}");
        }
    }
    for path in ["../planted.md", "link.md", ".obsidian/a.md", "run.sh"] {
        assert_eq!(owner.form("/edit", &[("path", path), ("version", "none"), ("text", "x")]).0, 409, "{path}");
    }
    assert!(!world.exists("planted.md") && !world.exists("notes/run.sh") && world.read(".env").contains(TOKEN));
}

#[test]
fn a_member_sees_only_what_is_theirs_and_nobody_else_sees_that() {
    let world = World::started(&http("terminal = true"));
    join(&world, ALEX, "Alex");
    world.put("notes/Shared/list.md", "for all, beside [[diary]]\n");
    let people = [(OWNER, "owl"), (ALEX, "ant")].map(|(id, canary)| {
        let session = Session::of(&world.web_link(id));
        let chat = session.submit("/chats", &[]);
        let remind = tool(
            "add_schedule",
            json!({ "name": canary, "at": "2099-03-01 17:00", "message": format!("{canary}-canary") }),
        );
        let diary =
            write("diary.md", &format!("secret {canary}-canary [[list]]\n- [ ] {canary}-canary 📅 2099-03-01\n"));
        session.write(&chat, "1", &format!("{canary}-canary\n{diary}{remind}"));
        wait_until("the receipt", || session.page(&chat).contains("diary.md +2"));
        let newest = |table: &str, column: &str| world.count(&format!("SELECT max({column}) FROM {table}")).to_string();
        let ids =
            [newest("receipts", "turn"), newest("schedules", "id"), newest("messages", "id"), newest("logins", "id")];
        (session, chat, format!("{canary}-canary"), ids)
    });
    world.settle();
    assert_eq!(world.telegram.count(ALEX, "canary") + world.telegram.count(OWNER, "canary"), 0);

    let folders = ["notes", "state/members/alex"].map(|folder| world.path(folder).display().to_string());
    for (own, other) in [(0, 1), (1, 0)] {
        let ((session, _, canary, _), (_, their_chat, theirs, [turn, schedule, message, login])) =
            (&people[own], &people[other]);
        let all: String =
            PAGES.iter().chain(&["/note?path=Shared/list.md", "/settings"]).map(|page| session.page(page)).collect();
        assert_has!(all, canary, "for all");
        assert_lacks!(all, theirs);
        let diary = format!("{}/diary.md", folders[other]);
        let aimed = ["note", "file", "changes"].map(|page| format!("/{page}?path={diary}"));
        assert_eq!(session.get(&format!("/notes?folder={}", folders[other])).0, 404);
        assert_has!(
            session.page("/notes") + &session.page("/notes?folder=Shared"),
            "folder=Shared",
            "Shared%2Flist.md"
        );
        let by_id = [
            their_chat.clone(),
            format!("{their_chat}/stream?after=0"),
            format!("/changes/{turn}"),
            format!("/changes/{turn}/diff"),
        ];
        for page in aimed.iter().chain(&by_id).chain([&format!("/chat/{}", [OWNER, ALEX][other])]) {
            assert_eq!(session.get(page).0, 404, "{page}");
        }
        assert_lacks!(
            session.get("/note?path=Shared/../diary.md").1 + &session.get(&format!("/edit?path={diary}")).1,
            theirs
        );
        assert_eq!(session.json(&format!("{their_chat}/messages"), json!({ "key": "2", "text": "/undo" })), 404);
        assert_eq!(session.form(their_chat, &[("action", "remove")]).0, 404);
        assert_eq!(session.form(&format!("/changes/{turn}"), &[]).0, 404);
        let press = json!({ "message": message.parse::<i64>().unwrap(), "button": 1 });
        assert_eq!(session.json(&format!("{}/buttons", people[own].1), press), 409);
        session.form("/automations", &[("id", schedule), ("action", "remove")]);
        session.form(&format!("/logins/{login}/end"), &[]);
        let line = format!("- [ ] {theirs} 📅 2099-03-01");
        session.form("/today", &[("path", &diary), ("number", "1"), ("line", &line), ("day", "2099-03-01")]);
        assert_has!(people[other].0.page("/automations"), theirs);
        assert_has!(people[other].0.page("/edit?path=diary.md"), line);
    }

    let (member, user) = (&people[1].0, Session::of(&world.web_link(2)));
    for page in OWNERS_PAGES {
        assert_eq!((member.get(page).0, user.get(page).0), (403, 403), "{page}");
    }
    assert_lacks!(member.page("/usage?by=schedule"), "></span>chat<");
    assert_lacks!(["/chats", "/changes", "/automations", "/log"].map(|page| user.page(page)).concat(), "canary");
    world.press(&world.ask("/people remove Alex", "Remove Alex?"), "Yes, remove Alex", "Removed Alex");
    join(&world, ALEX, "Alex");
    assert_eq!(member.get("/today").0, 401);
}
