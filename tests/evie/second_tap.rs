//! One press does one thing, to what the person saw. In a real Chromium.

use chrono::Utc;
use chrono_tz::Europe::Berlin;

use crate::support::{browser::Browser, session::http, *};

/// Between two taps, in milliseconds.
const GAPS: [u32; 3] = [120, 250, 400];

/// A phone's screen, which the list fills.
fn phone(world: &World) -> Browser {
    let mut browser = Browser::signed_in(world, world.evie_ok(&["web"]).trim());
    browser.run("await page.setViewportSize({ width: 375, height: 600 })");
    browser
}

/// `which` is `first` or `last`.
fn tap_twice(browser: &mut Browser, name: &str, which: &str, gap: u32) {
    browser.run(&format!("await tapTwice(page.getByRole('button', {{ name: /^{name}/ }}).{which}(), {gap})"));
}

fn chats_in(browser: &mut Browser) -> u64 {
    browser.run("return page.locator('main a[href^=\"/chat/\"]').count()").as_u64().unwrap()
}

fn fill_the_chat(browser: &mut Browser) {
    browser.write(&say(&"A line.\n\n".repeat(40))).sees("A line.");
}

#[test]
fn approve_never_answers_the_next_question() {
    let world = World::started(&format!("security.mode = 'manual'\n{}", http("")));
    let mut browser = phone(&world);
    fill_the_chat(&mut browser);
    for gap in GAPS {
        browser.write(&(bash(&format!("touch read{gap}")) + &bash(&format!("touch unread{gap}"))));
        tap_twice(&mut browser, "Approve", "last", gap);
        world.appears(&format!("notes/read{gap}"));
        assert!(!world.exists(&format!("notes/unread{gap}")));
        browser
            .sees(&format!("touch unread{gap}"))
            .sees("Waiting for you")
            .click("Deny")
            .sees(&format!("read{gap} +0"));
    }
}

#[test]
fn undo_is_not_undone() {
    let world = World::started(&http(""));
    let mut browser = phone(&world);
    fill_the_chat(&mut browser);
    for (gap, page) in GAPS.into_iter().flat_map(|gap| [(gap, "/"), (gap, "/changes")]) {
        let name = format!("{gap}-{}.md", page.len());
        browser.go("/").write(&write(&name, "x\n")).sees(&format!("{name} +1")).go(page);
        let undos = world.count("SELECT count(*) FROM undos");
        tap_twice(&mut browser, "Undo$", if page == "/" { "last" } else { "first" }, gap);
        world.settle();
        assert_eq!(world.count("SELECT count(*) FROM undos"), undos + 1, "{page} after {gap} ms");
        assert!(!world.exists(&format!("notes/{name}")));
    }
}

#[test]
fn done_leaves_the_other_reminders_alone() {
    let world = World::started(&http(""));
    let mut browser = phone(&world);
    fill_the_chat(&mut browser);
    let remind =
        |n| tool("add_schedule", json!({ "name": format!("r{n}"), "in": "1s", "message": format!("Chore {n}") }));
    browser.write(&String::from_iter((0..12).map(remind)));
    let open = "return page.getByRole('button', { name: 'Done', exact: true }).count()";
    wait_until("the reminders", || browser.run(open) == 12);
    // What comes under the finger depends on how the buttons wrap.
    let taps = [240, 280, 320, 375].into_iter().flat_map(|width| [(width, 120), (width, 400)]);
    for ((width, gap), left) in taps.zip((0..12).rev()) {
        browser.run(&format!("await page.setViewportSize({{ width: {width}, height: 600 }})"));
        tap_twice(browser.reload(), "Done", "last", gap);
        assert_eq!((browser.run(open), world.evie_json(&["schedules"])), (json!(left), json!([])), "{width} px");
    }
}

#[test]
fn a_circle_ticks_one_task() {
    let world = World::started(&http(""));
    let today = Utc::now().with_timezone(&Berlin).date_naive();
    world.put("notes/Tasks.md", String::from_iter((0..30).map(|n| format!("- [ ] Task {n:02} 📅 {today}\n"))));
    let mut browser = phone(&world);
    browser.go("/today");
    for (gap, count) in GAPS.into_iter().zip(1..) {
        tap_twice(&mut browser, "Tick", "first", gap);
        assert_eq!(world.read("notes/Tasks.md").matches("[x]").count(), count);
    }
}

#[test]
fn the_circle_of_a_task_that_is_done_does_not_tick_another_that_reads_the_same() {
    let world = World::started(&http(""));
    let today = Utc::now().with_timezone(&Berlin).date_naive();
    let note = |first| format!("## Morning\n- [{first}] Pills 📅 {today}\n## Evening\n- [ ] Pills 📅 {today}\n");
    world.put("notes/Tasks.md", note(' '));
    let mut browser = phone(&world);
    browser.go("/today");
    world.put("notes/Tasks.md", note('x'));
    browser.run("await page.getByRole('button', { name: 'Tick' }).first().click()");
    browser.sees("That line has changed meanwhile");
    assert_eq!(world.read("notes/Tasks.md"), note('x'));
}

#[test]
fn on_a_slow_line_sign_in_run_now_and_new_chat_happen_once() {
    let world = World::started(&format!("{}{}", http(""), yearly("bins", "message = 'Bins!'")));
    let mut browser = Browser::open(&world);
    browser.go(world.evie_ok(&["web"]).trim());
    // The request arrives at once, and its answer late.
    browser.run(
        "const line = await context.newCDPSession(page);
        await line.send('Network.enable');
        await line.send('Network.emulateNetworkConditions', { offline: false, latency: 700, downloadThroughput: -1, uploadThroughput: -1 })",
    );
    // The second gap is longer than any button is held.
    for (gap, count) in [(300, 1), (600, 2)] {
        browser.run("await context.clearCookies()");
        browser.go("about:blank").go(world.evie_ok(&["web"]).trim());
        tap_twice(&mut browser, "Sign in", "last", gap);
        assert_eq!(browser.run("return page.url().includes('/chat/')"), true);
        tap_twice(browser.go("/automations"), "Run now", "last", gap);
        world.telegram.nth(count, OWNER, "Bins!");
        world.settle();
        assert_eq!(world.telegram.count(OWNER, "Bins!"), count);
        let chats = chats_in(browser.go("/chats"));
        tap_twice(&mut browser, "New chat", "first", gap);
        assert_eq!(chats_in(browser.go("/chats")), chats + 1);
    }
}

#[test]
fn keys_that_are_typed_while_the_line_is_down_arrive_in_order() {
    let world = World::started(&http("terminal = true"));
    world.put("notes/t/keep.md", "");
    world.put("notes/t/a.tmp", "");
    let mut browser = Browser::signed_in(&world, world.evie_ok(&["web"]).trim());
    browser.click("Terminal").click("Shell").sees("notes $").types("rm t/*").sees("rm t/*");
    browser.run(
        "await page.route('**/input', (route) => route.abort());
        await Promise.all([page.waitForEvent('requestfailed'), page.keyboard.type('.tmp', { delay: 30 })]);
        await page.unroute('**/input')",
    );
    browser.types("; echo o''ver\n").sees("over");
    assert!(world.exists("notes/t/keep.md") && !world.exists("notes/t/a.tmp"));
}
