//! The web app's chat, in a real Chromium.

use std::process::Stdio;

use crate::support::{
    browser::Browser,
    session::{Session, http},
    *,
};

fn chatting(config: &str) -> (World, Browser) {
    let world = World::started(&format!("{config}\n{}", http("")));
    let mut browser = Browser::signed_in(&world, world.evie_ok(&["web"]).trim());
    browser.click("New chat").sees("What can I do for you?");
    (world, browser)
}

#[test]
fn an_answer_streams_asks_changes_and_is_undone() {
    let (world, mut browser) = chatting("security.mode = 'manual'");
    world.put("notes/list.md", "tea\n");
    browser.write(&say("It is **nearly** all ⏸a⏸done.")).sees("nearly");
    assert_eq!(browser.text("#preview strong"), "nearly");
    browser.reload().sees("nearly");
    world.model.release("a");
    browser.run(
        "await page.locator('#entries .evie').waitFor(); await page.locator('#preview').waitFor({ state: 'hidden' })",
    );
    assert_eq!(browser.text("#entries .evie"), "It is nearly all done.");

    browser.write(&write("list.md", "coffee\n")).sees("Evie is waiting for your answer");
    browser.sees("Waiting for you: write list.md");
    assert_has!(browser.text("#activity"), "list.md");
    browser.check("chat-approval").click("Approve").sees("✅ Approved").sees("list.md +1 −1");
    browser.run("await page.getByText('Diff', { exact: true }).click()");
    assert_eq!((browser.text(".diff del"), browser.text(".diff ins")), ("-tea".into(), "+coffee".into()));
    browser.check("chat-receipt").click("Undo").sees("Undid turn");
    assert_eq!(world.read("notes/list.md"), "tea\n");

    let asking = world.command(&["ask", &write("other.md", "x")]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn();
    let _asking = services::Service(asking.unwrap());
    browser.sees("Needs you");

    browser.write("@hold never\nwait");
    world.model.asked("@hold never");
    browser.click("Stop").sees("Stopped.").run("await page.locator('#stop').waitFor({ state: 'hidden' })");
    assert!(world.telegram.shown(OWNER).is_empty());
}

#[test]
fn a_reload_a_lost_answer_and_a_restart_lose_and_double_nothing() {
    let (mut world, mut browser) = chatting("");
    assert!(world.pis().is_empty());
    browser.types("half a tho");
    let pi = wait_for("pi to start ahead", || world.pis().pop());
    browser.reload().key("End").types("ught").key("Enter").sees("echo: half a thought");
    assert_eq!(world.pis(), [pi]);

    // Evie gets each of two tries, and the browser neither answer.
    browser.run(
        "await page.route('**/messages', async (route) => { await route.fetch(); await route.abort() }, { times: 2 })",
    );
    browser.write("/note once").write("second").sees("echo: second");
    assert_eq!(world.read("notes/inbox.md").matches("once").count(), 1);

    world.kill();
    browser.write("third").sees("No connection");
    let address = browser.run("const here = page.url(); await page.goto('about:blank'); return here");
    world.start();
    browser.go(address.as_str().unwrap()).sees("echo: third");
    world.restart();
    world.evie_ok(&["ask", "-c", address.as_str().unwrap().rsplit('/').next().unwrap(), "fourth"]);
    browser.sees("echo: fourth");
    let live = browser.text("#entries");
    for word in ["thought", "second", "third", "fourth"] {
        assert_eq!(live.matches(word).count(), 2, "{live}");
    }
    assert_eq!(browser.reload().text("#entries"), live);

    let old = "[{ key: 'old', text: 'last week', files: [], written: Date.now() - 7 * 24 * 3600_000 }]";
    browser.run(&format!(
        "await page.evaluate(() => localStorage.setItem(`unsent:${{location.pathname}}`, JSON.stringify({old})))"
    ));
    assert_eq!(browser.reload().sees("waited for over two days").run("return page.inputValue('#text')"), "last week");
    assert_eq!(browser.text("#entries"), live);
}

#[test]
fn an_open_tab_asks_for_nothing_while_its_clock_runs() {
    let (world, mut browser) = chatting("");
    browser.run("await page.clock.install()");
    browser
        .reload()
        .write("hi")
        .sees("echo: hi")
        .run("await page.locator('#unsent:empty').waitFor({ state: 'attached' })");
    let chat = browser.run("requests.length = 0; return page.url().split('/').pop()");
    // Each line from Evie, such as her heartbeat, tells the page that its connection lives.
    for round in 0..6 {
        browser.run("await page.clock.runFor(50_000)");
        world.evie_ok(&["ask", "-c", chat.as_str().unwrap(), &format!("round {round}")]);
        browser.sees(&format!("echo: round {round}"));
    }
    assert_eq!(browser.run("return requests"), json!([]));
}

#[test]
fn files_are_attached_or_pasted_and_come_back() {
    let (world, mut browser) = chatting("pi.images = true\nagents.work.workspace = 'work'");
    let paste = "await page.evaluate((bytes) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], 'image.png', { type: 'image/png' }));
        document.getElementById('text').dispatchEvent(new ClipboardEvent('paste', { clipboardData }));
    }, BYTES)";
    browser.run(&paste.replace("BYTES", &json!(pixel()).to_string()));
    browser.sees("image.png ×").write("what is this?").sees("echo: what is this?");
    assert!(world.model.last().contains("image_url"));
    let shows_picture = |kind: &str| {
        format!("await page.waitForFunction(() => document.querySelector('{kind} img')?.naturalWidth === 1)")
    };
    browser.run(&shows_picture(".mine"));
    browser.write("/status").sees("Context:");
    assert_lacks!(browser.text("#entries"), "Outside content");

    browser.run("await page.setInputFiles('#picker', { name: '../bill.txt', mimeType: 'text/plain', buffer: Buffer.from('42 euros') })");
    browser.write("file this").sees("echo: file this").write("/status").sees("Outside content has come in");
    let prompt = world.model.last().prompt();
    let saved = prompt.split_once("is saved as ").unwrap().1.split(']').next().unwrap();
    assert_eq!(world.read(&format!("notes/{saved}")), "42 euros");

    world.put("notes/cat.png", pixel());
    browser.write(&tool("send_file", json!({ "path": "cat.png" }))).run(&shows_picture(".evie"));
    world.put("notes/.trash/cat.png", pixel());
    browser.write(&tool("send_file", json!({ "path": ".trash/cat.png" }))).sees("shows only files of the notes");

    browser.click("New chat").write("/agent work").sees("now talking to work");
    browser.run(&paste.replace("BYTES", &json!(pixel()).to_string()));
    browser.write("and this?").run(&shows_picture(".mine"));
    world.put("work/dog.png", pixel());
    browser.write(&tool("send_file", json!({ "path": "dog.png" }))).run(&shows_picture(".evie"));
}

#[test]
fn chats_are_started_renamed_pinned_and_removed_beside_the_telegram_one() {
    let (world, mut browser) = chatting("");
    world.ask("from the phone", "echo: from the phone");
    let remind = tool("add_schedule", json!({ "name": "tea", "in": "1h", "message": "Tea" }));
    browser
        .write(&format!("Plan the trip\n{remind}"))
        .sees("done:")
        .run("await page.getByRole('link', { name: 'Plan the trip' }).waitFor()");
    assert!(browser.text("h1").starts_with("Plan the trip"));
    browser.click("Options of this chat").fill("[name=title]", "Trip").check("chat-options").click("Rename");
    browser.click("Options of this chat").click("Pin to the top");
    browser.run("await click(page.getByRole('link', { name: 'Telegram' }))");
    browser.sees("echo: from the phone").write("from the desk");
    world.sees("echo: from the desk");
    world.send("and back");
    browser.sees("echo: and back").reload();
    assert!(browser.text(".chats ul").starts_with("Trip\nPinned"));

    browser.run("await click(page.getByRole('link', { name: 'Trip' }))");
    browser.click("Options of this chat").click("Remove").sees("Reminders or jobs still report to that chat");
    browser.click("Undo").sees("Undid turn").click("Options of this chat").click("Remove").sees("The chat is removed");
    assert_lacks!(browser.text("main"), "Trip");
    assert_eq!(world.count("SELECT count(*) FROM transcript WHERE text LIKE '%trip%'"), 0);

    browser.click("New chat").types("/sch").sees("List reminders and jobs").check("chat-commands");
    browser.key("Tab").key("Enter").sees("There are no schedules");
}

#[test]
fn a_long_chat_comes_in_pages_that_leave_nothing_out() {
    let world = World::started(&http(""));
    let session = Session::of(&world.web_link(OWNER));
    (0..70)
        .for_each(|n| session.write("/chat/main", &format!("k{n}"), &format!("/status line-{n}. {}", "<".repeat(500))));
    let mut pages = vec![session.page("/chat/main")];
    while let Some((_, rest)) = pages.last().unwrap().split_once("href=\"?before=") {
        pages.push(session.page(&format!("/chat/main?before={}", rest.split('"').next().unwrap())));
    }
    assert!(pages.len() > 2 && pages.iter().all(|page| page.len() < 100_000));
    (0..70).for_each(|n| assert_eq!(pages.concat().matches(&format!("line-{n}.")).count(), 1, "{n}"));
}
