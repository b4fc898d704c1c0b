//! The web app's other pages, in a real Chromium.

use chrono::{TimeDelta, Utc};
use chrono_tz::Europe::Berlin;

use crate::{
    grants::{list_events, with_mcp_server},
    support::{
        browser::Browser,
        session::{Session, http},
        *,
    },
};

const PAGES: [(&str, &str); 15] = [
    ("chat", "/"),
    ("chats", "/chats"),
    ("today", "/today"),
    ("notes", "/notes"),
    ("changes", "/changes"),
    ("schedules", "/automations"),
    ("grants", "/automations/grants"),
    ("setups", "/automations/setups"),
    ("routes", "/automations/routes"),
    ("events", "/automations/events"),
    ("trial", "/automations/events/try?event=1"),
    ("usage", "/usage"),
    ("log", "/log"),
    ("status", "/status"),
    ("settings", "/settings"),
];
const HOSTILE: &str = "\"'></textarea><marquee><img src=x onerror=alert(1)>{{ 7 }}";
const DOOR: &str = "[[source]]\nname = 'bell'\ntype = 'webhook'\nsecret = 'sesame-sesame'\n\
    [[route]]\nname = 'door'\non = 'home/door'\nwhen = { 'payload.text' = 'open' }\nmessage = 'Door!'\n\
    [[route]]\nname = 'echo'\non = 'say/#'\nmessage = '{{ payload.text }}'\n";

fn day(offset: i64) -> String {
    (Utc::now().with_timezone(&Berlin) + TimeDelta::days(offset)).date_naive().to_string()
}

fn owners_browser(world: &World) -> Browser {
    Browser::signed_in(world, world.evie_ok(&["web"]).trim())
}

#[test]
fn a_week_at_the_end_of_the_calendar_is_refused() {
    let world = World::started(&http(""));
    let session = Session::of(&world.web_link(OWNER));
    for day in ["%2B262142-12-31", "-262143-01-01"] {
        let (status, page) = session.get(&format!("/today?day={day}"));
        assert_eq!(status, 400);
        assert_has!(page, "There is no such week.");
    }
}

#[test]
fn every_page_is_sound_while_it_is_empty() {
    let world = World::started(&http(""));
    let mut browser = owners_browser(&world);
    for (name, address) in PAGES.into_iter().chain([("missing", "/open?name=Nothing"), ("problem", "/terminal")]) {
        browser.go(address).check(&format!("empty-{name}"));
    }
    let installable = "const cdp = await context.newCDPSession(page); await page.goto('/today');
        const { installabilityErrors } = await cdp.send('Page.getInstallabilityErrors');
        return [(await cdp.send('Page.getAppManifest')).errors, installabilityErrors.filter((it) => it.errorId !== 'in-incognito')]";
    assert_eq!(browser.run(installable), json!([[], []]));
}

#[test]
fn hostile_text_in_every_field_stays_text() {
    let schedule = yearly("job", &format!("message = {}", json!(HOSTILE)));
    let world = World::started(&format!("{}{DOOR}{schedule}", http("")));
    let name = format!("{}.md", HOSTILE.replace('/', ""));
    let markdown = format!(
        "{HOSTILE}\n\n# {HOSTILE}\n\n[a](javascript:alert(1)) ![b](http://127.0.0.1:1/b.png) [[{HOSTILE}]] ![[x.png|{HOSTILE}]]\n\n\
         <script>alert(1)</script>\n\n```{HOSTILE}\n{HOSTILE}\n```\n\n|{HOSTILE}|\n|:-:|\n|{}|\n\n- [ ] {HOSTILE} 📅 {}\n",
        "w".repeat(300),
        day(0)
    );
    world.put(
        &format!("notes/in {name}/{name}"),
        format!("---\ntitle: {}\n---\n[[{name}]] ![[{name}]]\n{markdown}", json!(HOSTILE)),
    );
    world.emit(&format!("say/{HOSTILE}"), json!({ "text": HOSTILE }));
    let skill =
        deferred("set_up", json!({ "toml": format!("[skills.a]\ndescription = 'a'\ntext = {}", json!(HOSTILE)) }));
    world.press(&world.ask(&skill, "May I?"), "Approve", "Set up: a");
    let remind = tool("add_schedule", json!({ "name": "tea", "in": "1h", "message": HOSTILE }));
    // Evie makes up no such name herself.
    world.put(&format!("notes/{name}"), "");
    let mut browser = owners_browser(&world);
    browser
        .click("New chat")
        .write(&format!("{HOSTILE}\n{}{remind}{}", write(&name, &markdown), say(&markdown)))
        .sees(".md +");
    browser.click("Options of this chat").fill("[name=title]", HOSTILE).click("Rename");

    let query = |page: &str, text: &str| {
        format!("{page}={}", String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())))
    };
    let nested = format!("in {name}/{name}");
    let more = [
        ("note", query("/note?path", &nested)),
        ("edit", query("/edit?path", &nested)),
        ("past", query("/changes?path", &name)),
        ("search", query("/notes?q", HOSTILE)),
        ("missing", query("/open?name", &format!("{HOSTILE}x"))),
        ("problem", query("/automations/events?topic", &format!("{HOSTILE}#"))),
    ];
    let without_text = ["grants", "routes", "usage", "status", "settings"];
    let pages = PAGES.into_iter().filter(|(name, _)| !without_text.contains(name));
    for (name, address) in pages.chain(more.iter().map(|(name, address)| (*name, address.as_str()))) {
        browser.go(address).check(&format!("hostile-{name}"));
        let shown = browser.run("return page.textContent('main')");
        assert_has!(shown.as_str().unwrap(), "<marquee>");
    }
}

#[test]
fn notes_are_found_read_followed_and_edited_without_overwriting() {
    let mut world = World::new(&format!("notes.exclude = ['Photos/**']\n{}", http("")));
    let boiler = "\u{feff}---\r\ntags: home\r\n---\r\nIn the cellar.\r\n\r\n## Service\r\n\r\n| Year | Work |\r\n|---|--:|\r\n| 2025 | New valve |\r\n\r\n## Other\r\n\r\nNot embedded.\r\n";
    world.put("notes/Home/Boiler.md", boiler);
    world.put("notes/Photos/dial.png", pixel());
    world.put("notes/Winter.md", "\nLook at the [[boiler#Service|heating]] and [[Nowhere]].\n\n![[Boiler#Service]]\n\n![[dial.png]] ![[Winter]]\n\n> [!tip] Frost\n> Drain the ==tap==.\n\n- [x] Salt\n- [ ] Shovel\n");
    world.start();
    let mut browser = owners_browser(&world);
    browser.click("Notes").sees("Changed last").check("notes").fill("#query", "shov");
    browser.sees("Shovel").check("notes-search").key("ArrowDown").key("Enter").sees("New valve");
    browser.run("await page.waitForFunction(() => document.querySelector('article img').naturalWidth === 1)");
    assert_lacks!(browser.check("note").text("main"), "Not embedded", "[[");
    assert_eq!(browser.text("a.missing"), "Nowhere");
    browser.click("Notes").click("Photos").click("dial.png").check("note-picture").go("/note?path=Winter.md");
    browser.run(
        "await click(page.getByRole('link', { name: 'heating' }).first()); await page.locator('h3:target').waitFor()",
    );
    assert_has!(browser.check("note-linked").text("main"), "In the cellar.", "Linked from", "Winter");

    browser.click("Edit").check("edit").run("await page.focus('textarea')");
    browser.key("Control+End").types("Mine.");
    world.put("notes/Home/Boiler.md", format!("{boiler}Theirs.\r\n"));
    browser.key("Control+s").sees("Saved, together with");
    assert_eq!(world.read("notes/Home/Boiler.md"), format!("{boiler}Mine.\r\nTheirs.\r\n"));

    // An unsaved text comes back, but not as an edit of the version that has come since.
    browser.go("/edit?path=Winter.md").fill("textarea", "Stale.").go("/today");
    let winter = world.read("notes/Winter.md").replace("Salt", "Grit");
    world.put("notes/Winter.md", &winter);
    browser.run("await page.goBack()");
    browser.sees("your text from last time").click("Save").sees("changed the same lines");
    assert_eq!(browser.run("return page.inputValue('textarea')"), "Stale.");
    assert_eq!(world.read("notes/Winter.md"), winter);
    browser.click("Cancel");

    browser.go("/edit?path=Winter.md").click("Save").sees("Saved.");
    assert_eq!(world.read("notes/Winter.md"), winter);
    browser
        .go("/open?name=Nowhere")
        .click("Start this note")
        .fill("textarea", "Here.")
        .click("Save")
        .sees("Linked from");
    assert_eq!(world.read("notes/Nowhere.md"), "Here.");
    assert_eq!(browser.run("return page.evaluate(() => localStorage.length)"), 0);
    world.put("notes/old.md", b"caf\xe9");
    browser.go("/edit?path=old.md").sees("not UTF-8");
}

#[test]
fn tasks_are_ticked_and_changes_undone() {
    let world = World::started(&http(""));
    let tasks = format!(
        "- [ ] Water the fern 📅 {}\n- [ ] Return the books 📅 {}\n- [ ] Pay the rent 📅 {}\n",
        day(0),
        day(-3),
        day(2)
    );
    world.put("notes/Tasks.md", &tasks);
    world.put("notes/Shopping.md", "- tea\n- rice\n");
    let asked = |text: &str, calls: String| world.run(&format!("{text}\n{calls}"));
    asked("Add oat milk", write("Shopping.md", "- tea\n- oat milk\n"));
    asked(
        "Start a packing list",
        write("Packing.md", "- tent\n")
            + &tool("add_schedule", json!({ "name": "dentist", "in": "2h", "message": "Call the dentist" })),
    );
    let mut browser = owners_browser(&world);
    browser.click("Today").sees("Overdue").sees("Call the dentist").check("today");
    browser.click("Tick Water the fern").sees("Ticked “Water the fern”");
    assert_has!(world.read("notes/Tasks.md"), "- [x] Water the fern", "- [ ] Return");
    assert_eq!(browser.text("main").matches("Water the fern").count(), 1);
    world.put("notes/Tasks.md", "- [ ] Something else\n");
    browser.click("Tick Pay the rent").sees("That line has changed meanwhile");

    browser.click("Changes").sees("+- oat milk").sees("+- tent").check("changes");
    browser.go("/note?path=Shopping.md").click("History");
    assert_lacks!(browser.sees("-- rice").text("main"), "Packing");
    browser.click("Undo").sees("Undid turn").sees("Undone");
    assert_eq!(world.read("notes/Shopping.md"), "- tea\n- rice\n");
}

#[test]
fn automations_show_their_results_and_say_why_a_route_did_not_match() {
    let world = with_mcp_server(&format!("{}{DOOR}{}", http(""), yearly("bins", "message = 'Bins!'")));
    world.press(&world.ask(&list_events("work"), "May I"), "Always allow this tool", "done:");
    world.run(&tool("add_schedule", json!({ "name": "fern", "every": "3 days", "message": "Water the fern" })));
    let mut browser = owners_browser(&world);
    let on_bins = |label: &str| format!("await click(page.locator('li', {{ hasText: 'bins' }}).getByText('{label}'))");
    browser.click("Automations").run(&on_bins("Run now"));
    world.sees("Bins!");
    wait_until("the result", || browser.reload().text("main").contains("Last time:"));
    browser.run(&on_bins("Pause"));
    browser.sees("Paused \"bins\"").check("schedules").click("Remove").sees("Removed \"fern\"");
    browser.click("Grants").check("grants").click("Revoke").sees("Revoked.").sees("Nothing is allowed for good");

    browser.click("Events").sees("timer/bins");
    world.emit("home/door", json!({ "text": "shut" }));
    browser.sees("door: skipped").check("events").run("await click(page.getByText('Why?').first())");
    browser.sees("does not match: it listens to say/#").check("trial");
    browser.fill("[name=payload]", "open").click("Try it, and change nothing").sees("Door!");
    assert_eq!(world.telegram.count(OWNER, "Door!"), 0);
    browser.click("Send it").sees("The event is sent.");
    world.sees("Door!");
    browser.click("Routes").sees("Source: a webhook").sees("Last today at").check("routes");
    world.put("config.toml", "nonsense");
    browser.click("Reload the config").sees("the old one stays");
}

#[test]
fn spending_is_charted_by_model_person_and_schedule_beside_the_log_and_the_status() {
    let world = World::started(&format!("{}{}", http(""), yearly("brief", "prompt = 'Brief me'")));
    world.ask("hi", "echo: hi");
    world.fire("brief");
    world.telegram.write(2, "hello");
    world.telegram.sees(2, "echo: hello");
    let session = Session::of(&world.web_link(OWNER));
    let row = |name: &str, tokens: u32| format!("{name}</td><td>{tokens}</td>");
    assert_has!(session.page("/usage"), row("custom/scripted", 330), "330 tokens a day");
    assert_has!(session.page("/usage?by=person"), row("You", 220), row("", 110));
    assert_has!(session.page("/usage?by=schedule"), row("chat", 220), row("schedule brief", 110));

    for back in 0..40 {
        for (model, cost) in [("large", (back * 7 % 11) as f64 / 20.0), ("small", 0.04)] {
            let sql = "INSERT INTO usage VALUES (?, 'chat', ?, NULL, 20000, ?)";
            world.database().execute(sql, rusqlite::params![day(-back), model, cost]).unwrap();
        }
    }
    let mut browser = owners_browser(&world);
    browser.click("Usage").sees("$0.54 a day").check("usage");
    assert_has!(browser.click("Earlier").text("table"), "small\t200k\t$0.40");
    browser
        .click("Daily log")
        .sees("schedule brief")
        .check("log")
        .click("Status")
        .sees("Evie is healthy")
        .check("status");
    std::fs::rename(world.path("notes"), world.path("elsewhere")).unwrap();
    assert_lacks!(browser.reload().text("main"), "Evie is healthy");
    assert_has!(browser.click("Notes").text("main"), "notes");
}
