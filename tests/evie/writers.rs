//! Several writers of one note, and the names that Evie makes up.

use std::{
    fs,
    io::Write,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use crate::{
    household::{self, join},
    support::{browser::Browser, git::*, session::http, *},
    sync::synced,
};

const ALEX: i64 = 71;

pub fn add(path: &str, text: &str) -> String {
    tool("add_to_note", json!({ "path": path, "text": text }))
}

#[test]
fn two_people_who_add_at_once_keep_every_item() {
    let world = World::started("");
    join(&world, ALEX, "Alex");
    // A long note takes a while to read, so the calls overlap.
    world.put("notes/Shared/Shopping.md", "- [x] bought long ago\n".repeat(20_000));
    for round in 0..5 {
        for user in [OWNER, ALEX] {
            let item = format!("- item {user}.{round}");
            world.telegram.write(user, &format!("@hold {round}\n{}", add("Shared/Shopping.md", &item)));
            world.model.asked(&item);
        }
        world.model.release(&round.to_string());
        for user in [OWNER, ALEX] {
            world.telegram.nth(round + 1, user, "Added to");
        }
    }
    assert_eq!(world.read("notes/Shared/Shopping.md").matches("- item").count(), 10);
}

#[test]
fn a_program_that_appends_all_the_time_loses_no_line() {
    let world = World::started("");
    world.put("notes/Log.md", "# Mine\n\n# Theirs\n");
    let (log, is_over) = (world.path("notes/Log.md"), AtomicBool::new(false));
    let append = || {
        let lines = (0..5000).take_while(|_| !is_over.load(Ordering::Relaxed)).map(|number| format!("theirs {number}"));
        let append = |line: &String| {
            fs::File::options().append(true).open(&log).unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
            std::thread::sleep(Duration::from_millis(5));
        };
        Vec::from_iter(lines.inspect(append))
    };
    let call = |number: usize| {
        let heading = ["Mine", "Theirs"][number % 2];
        tool("add_to_note", json!({ "path": "Log", "heading": heading, "text": format!("mine {number}") }))
    };
    let theirs = std::thread::scope(|scope| {
        let program = scope.spawn(append);
        world.run(&String::from_iter((0..10).map(call)));
        is_over.store(true, Ordering::Relaxed);
        program.join().unwrap()
    });
    let note = world.read("notes/Log.md");
    assert_eq!(Vec::from_iter(note.lines().filter(|line| line.starts_with("theirs"))), theirs);
    assert_eq!(note.matches("mine ").count(), 10);
}

#[test]
fn an_editor_that_is_saving_is_waited_for() {
    let world = World::started("");
    world.ask("hi", "echo: hi");
    let (note, backup) = (world.path("notes/inbox.md"), world.path("notes/inbox.md~"));
    for message in [add("inbox.md", "- mine"), "/note mine".into()] {
        for puts_it_aside in [false, true] {
            world.put("notes/inbox.md", "- old\n");
            let open = match puts_it_aside {
                true => fs::rename(&note, &backup).ok().and(None),
                false => fs::File::create(&note).ok(),
            };
            world.send(&message);
            // A slow disk.
            std::thread::sleep(Duration::from_millis(400));
            open.unwrap_or_else(|| fs::File::create(&note).unwrap()).write_all(b"- old\n- saved\n").unwrap();
            let _ = fs::remove_file(&backup);
            world.settle();
            let text = world.read("notes/inbox.md");
            assert!(text.starts_with("- old\n- saved\n") && text.ends_with(" mine\n"), "{message}: {text}");
        }
    }
}

#[test]
fn nothing_is_confirmed_that_a_program_with_the_note_open_would_overwrite() {
    let world = World::started("");
    world.put("notes/inbox.md", "- old\n");
    let mut open = fs::File::create(world.path("notes/inbox.md")).unwrap();
    assert_has!(world.run(&add("inbox.md", "- mine")), "another program keeps it open");
    world.send("/note noted");
    world.sees("I keep what you have noted");
    open.write_all(b"- old\n- a line that is longer than all that Evie adds\n").unwrap();
    drop(open);
    wait_until("the note", || world.read("notes/inbox.md").ends_with(" noted\n"));
    assert_eq!(world.read("notes/inbox.md").lines().count(), 3);
}

#[test]
fn write_takes_back_no_removal_and_no_new_order() {
    let world = World::started("");
    let (read, stale) = (tool("read", json!({ "path": "list.md" })), "- tea\n- rice\n- jam\n- mine\n");
    for (now, told) in [
        (Some("- rice\n- jam\n"), "leave these out, unless the user wants otherwise:\n- tea"),
        (Some("- tea\n  - rice\n- jam\n"), "keep these, unless the user wants otherwise:\n  - rice"),
        (Some("- jam\n- rice\n- tea\n"), "Read all of it again"),
        (None, "the file is gone"),
    ] {
        world.put("notes/list.md", "- tea\n- rice\n- jam\n");
        world.run(&read);
        fs::remove_file(world.path("notes/list.md")).unwrap();
        now.inspect(|now| world.put("notes/list.md", now));
        assert_has!(world.run(&write("list.md", stale)), "Nothing was written", told);
        assert_eq!(world.read("notes/list.md"), now.unwrap_or_default());
        // Now it knows, and may do so on purpose.
        world.run(&format!("{}{}", if told.starts_with("Read") { &read } else { "" }, write("list.md", stale)));
        assert_eq!(world.read("notes/list.md"), stale);
    }
}

#[test]
fn lines_that_are_not_edited_keep_their_ends() {
    let world = World::started(&http(""));
    world.put("notes/a.md", "a\r\nb\nc\r\nd\n");
    let mut browser = Browser::signed_in(&world, world.evie_ok(&["web"]).trim());
    browser.go("/edit?path=a.md").fill("textarea", "a\nb\nnew\nc\nd\n").click("Save").sees("Saved.");
    assert_eq!(world.read("notes/a.md"), "a\r\nb\nnew\nc\r\nd\n");
    world.run(&(tool("read", json!({ "path": "a.md" })) + &write("a.md", "a\nb\nc\n")));
    assert_eq!(world.read("notes/a.md"), "a\r\nb\nc\r\n");
}

#[test]
fn a_daily_note_that_both_devices_have_begun_gets_the_items_of_both() {
    let (world, laptop) = synced(&[("a.md", "")]);
    laptop.push(&[("today.md", "# Today\r\n- theirs\r\n# Later\r\n"), ("essay.md", "Theirs.\n")]);
    world.put("notes/today.md", "# Today\n- ours\n# Later\n- [ ] call\n");
    world.put("notes/essay.md", "Ours.\n");
    world.evie_ok(&["sync"]);
    assert_eq!(world.read("notes/today.md"), "# Today\r\n- theirs\r\n- ours\r\n# Later\r\n- [ ] call\r\n");
    world.sees("essay.md was changed both here");
}

#[test]
fn write_and_edit_erase_nothing_that_came_after_the_reading() {
    let world = World::started("sandbox.timeout = '1m'");
    world.put("notes/list.md", "tea\n");
    world.run(&tool("read", json!({ "path": "list.md" })));
    world.put("notes/list.md", "tea\nmilk\n");
    let refusal = world.run(&write("list.md", "tea\nrice\n"));
    assert_eq!(world.read("notes/list.md"), "tea\nmilk\n");
    assert_has!(refusal, "Nothing was written", "milk");
    // Now it knows the line, and may drop it on purpose.
    world.run(&write("list.md", "tea\nrice\n"));
    assert_eq!(world.read("notes/list.md"), "tea\nrice\n");

    world.put("notes/seen.md", "tea\n");
    world.run(&bash("cat seen.md"));
    world.put("notes/seen.md", "tea\nmilk\n");
    assert_has!(world.run(&write("seen.md", "tea\nrice\n")), "Nothing was written", "milk");

    world.put("notes/seen.md", "\u{feff}---\r\ndue: 1\r\n---\r\ntea\r\nmilk\r\n");
    let glimpse = tool("read", json!({ "path": "seen.md", "limit": 1 }));
    assert_has!(world.run(&(glimpse + &write("seen.md", "---\n"))), "Nothing was written", "due: 1");
    world.run(&write("seen.md", "---\ndue: 1\n---\ntea\n"));
    let due =
        tool("edit", json!({ "path": "seen.md", "edits": [{ "oldText": "---\ntea", "newText": "due: 2\n---\ntea" }] }));
    assert_has!(world.run(&due), "a key twice");
    assert_eq!(world.read("notes/seen.md"), "\u{feff}---\r\ndue: 1\r\n---\r\ntea\r\n");

    world.reload("security.mode = 'manual'");
    let edit = tool("edit", json!({ "path": "list.md", "edits": [{ "oldText": "tea", "newText": "green tea" }] }));
    let question = world.ask(&edit, "May I");
    world.put("notes/list.md", "tea\nrice\njam\n");
    world.press(&question, "Approve", "done:");
    assert_eq!(world.read("notes/list.md"), "green tea\nrice\njam\n");
}

#[test]
fn the_editor_merges_what_does_not_clash_and_replaces_the_rest_only_when_told() {
    let world = World::started(&http(""));
    world.put("notes/a.md", "one\ntwo\n");
    let mut browser = Browser::signed_in(&world, world.evie_ok(&["web"]).trim());
    browser.go("/edit?path=a.md").fill("textarea", "ONE\ntwo\n");
    world.put("notes/a.md", "one\ntwo\nthree\n");
    browser.run("await tapTwice(page.getByRole('button', { name: 'Save' }), 300)");
    assert_eq!(world.read("notes/a.md"), "ONE\ntwo\nthree\n");

    browser.go("/edit?path=a.md").fill("textarea", "mine\ntwo\nthree\n");
    let theirs = "theirs\ntwo\nthree\nfour\n";
    world.put("notes/a.md", theirs);
    browser.run("await tapTwice(page.getByRole('button', { name: 'Save' }), 300)");
    browser.sees("changed the same lines").click("Save").sees("changed the same lines").check("edit-conflict");
    assert_eq!((browser.text(".diff del"), world.read("notes/a.md")), ("-theirs".into(), theirs.into()));
    browser.click("Replace the newer version").sees("Saved.");
    assert_eq!(world.read("notes/a.md"), "mine\ntwo\nthree\nfour\n");
    world.ask("/undo", "Undid");
    assert_eq!(world.read("notes/a.md"), theirs);

    browser.go("/edit?path=a.md").fill("textarea", &format!("{theirs}five\n"));
    world.run(&tool("move_note", json!({ "from": "a", "to": "b" })));
    browser.click("Save").sees("Saved.");
    assert_eq!([world.read("notes/a.md"), world.read("notes/b.md")], ["".into(), format!("{theirs}five\n")]);
}

#[test]
fn a_draft_from_a_conflict_meets_the_conflict_again() {
    let world = World::started(&http(""));
    world.put("notes/a.md", "one\n");
    let mut browser = Browser::signed_in(&world, world.evie_ok(&["web"]).trim());
    browser.go("/edit?path=a.md").fill("textarea", "mine\n");
    world.put("notes/a.md", "theirs\n");
    browser.click("Save").fill("textarea", "mine!\n").go("/today");
    browser.go("/edit?path=a.md").sees("your text from last time").click("Save");
    assert_eq!(world.read("notes/a.md"), "theirs\n");
    browser.sees("changed the same lines");
}

#[test]
fn front_matter_is_merged_by_its_keys() {
    let (block, bare) = ("---\ntitle: a\n---\ntext\n", "text\n");
    let (world, laptop) = synced(&[("same key.md", block), ("other keys.md", block), ("new blocks.md", bare)]);
    let with = |note: &str, key: &str| match note {
        "new blocks.md" => format!("---\n{key}\n---\n{bare}"),
        _ => block.replace("a\n", &format!("a\n{key}\n")),
    };
    for (note, theirs, ours) in [
        ("same key.md", "status: done", "status: open"),
        ("other keys.md", "status: done", "room: hall"),
        ("new blocks.md", "status: done", "room: hall"),
    ] {
        laptop.put(note, with(note, theirs));
        world.put(&format!("notes/{note}"), with(note, ours));
    }
    laptop.push(&[]);
    world.evie_ok(&["sync"]);
    assert_eq!(world.read("notes/same key.md"), with("same key.md", "status: done"));
    world.sees("same key.md was changed both here and on another device");
    for note in ["other keys.md", "new blocks.md"] {
        let merged = world.read(&format!("notes/{note}"));
        assert_has!(merged, "status: done\n", "room: hall\n");
        assert_eq!(merged.matches("---").count(), 2, "{merged}");
    }
}

#[test]
fn a_move_that_is_killed_halfway_is_finished_and_its_repeat_is_no_error() {
    let mut world = World::started("");
    world.put("notes/Boiler.md", "In the cellar.\n");
    let names = Vec::from_iter((0..600).map(|number| format!("notes/many/{number:03}.md")));
    names.iter().for_each(|name| world.put(name, "See [[Boiler]].\n"));
    let call = json!({ "from": "Boiler", "to": "Heating" });
    world.send(&tool("move_note", call.clone()));
    wait_until("the first link", || world.read(&names[0]).contains("Heating"));
    world.kill();
    // One that is mended already and one that is not are edited while Evie is down.
    let edited = [&names[0], &names[599]];
    edited.iter().for_each(|name| world.put(name, world.read(name).replace(".\n", "!\nMine.\n")));
    let again = std::sync::Mutex::new(Some(Reply::Tool("move_note".into(), call)));
    world.model.script(move |_| again.lock().unwrap().take());
    world.start();
    let receipt = world.sees("Heating.md");
    let count = |text: &str| names.iter().filter(|name| world.read(name).replace("!\nMine", "") == text).count();
    assert_eq!(count("See [[Heating]].\n"), 600);
    assert_lacks!(world.model.last().results().concat(), "There is no");
    assert_has!(receipt.text, "many/000.md", "and 589 more");
    world.press(&receipt, "Undo", "Undid turn 1.");
    assert_eq!((count("See [[Boiler]].\n"), world.path("notes/many").read_dir().unwrap().count()), (600, 600));
    assert!(edited.iter().all(|name| world.read(name).ends_with("Mine.\n")));
}

#[test]
fn a_note_that_somebody_else_has_moved_is_not_begun_again_unawares() {
    let world = World::started("");
    world.put("notes/Lists/Shopping.md", "- tea\n");
    let rename = tool("move_note", json!({ "from": "Shopping", "to": "Groceries" }));
    household::ask(&world, 2, 2, &rename, "Moved to");
    assert_has!(world.run(&add("Lists/Shopping.md", "- milk")), "has been moved to Lists/Groceries.md");
    fs::rename(world.path("notes/Lists"), world.path("notes/Home")).unwrap();
    assert_has!(world.run(&add("Lists/Groceries.md", "- milk")), "has been moved to Home/Groceries.md");
    assert!(!world.exists("notes/Lists"));

    let archive = tool("move_note", json!({ "from": "Groceries", "to": "Last week" }));
    assert_has!(world.run(&(archive + &add("Home/Groceries.md", "- milk"))), "Created Home/Groceries.md");
}

#[test]
fn write_does_not_begin_a_note_again_that_was_moved_after_the_reading() {
    let world = World::started("");
    world.put("notes/Shopping.md", "- tea\n");
    world.run(&tool("read", json!({ "path": "Shopping.md" })));
    household::ask(&world, 2, 2, &tool("move_note", json!({ "from": "Shopping", "to": "Groceries" })), "Moved to");
    assert_has!(world.run(&write("Shopping.md", "- tea\n- milk\n")), "Nothing was written", "has been moved");
    assert!(!world.exists("notes/Shopping.md"));
    // Now it knows, and may begin a new one on purpose.
    world.run(&write("Shopping.md", "- milk\n"));
    assert_eq!([world.read("notes/Shopping.md"), world.read("notes/Groceries.md")], ["- milk\n", "- tea\n"]);
}

#[test]
fn a_canvas_follows_a_move() {
    let world = World::started("");
    let canvas = |path: &str, name: &str| {
        format!(
            r#"{{"nodes":[{{"id":"1","type":"file","file":"{path}"}},{{"id":"2","type":"text","text":"See [[{name}]]"}}]}}"#
        )
    };
    world.put("notes/Home/Boiler.md", "");
    world.put("notes/House.canvas", canvas("Home/Boiler.md", "Boiler"));
    world.run(&tool("move_note", json!({ "from": "Boiler", "to": "Cellar/Heating" })));
    assert_eq!(world.read("notes/House.canvas"), canvas("Cellar/Heating.md", "Heating"));
    world.sees("House.canvas");
}

#[test]
fn new_names_fit_every_device() {
    let (world, laptop) = synced(&[("a.md", "small\n"), ("b.md", "b\n"), ("Old: one.md", "theirs\n")]);
    let calls = [
        add("Talk: bees?", "hives"),
        write("Why?.md", "x"),
        write("A.md", "large\n"),
        tool("move_note", json!({ "from": "b", "to": "con" })),
        bash("echo x > 'Shell: made*.md'; echo y > A.MD; echo '[[Shell: made*]]' > link.md"),
        add("Old: one", "mine"),
    ];
    assert_has!(world.run(&calls.concat()), "Talk - bees.md");
    world.evie_ok(&["sync"]);
    laptop.git(&["pull"]);
    let notes = texts(&laptop.0, "*");
    let unfit = Vec::from_iter(notes.keys().filter(|name| name.contains([':', '?', '*']) || name.starts_with("con.")));
    assert_eq!(unfit, ["Old: one.md"], "only a name that was there already may stay");
    assert_eq!(notes.keys().filter(|name| name.eq_ignore_ascii_case("a.md")).count(), 1);
    assert_eq!([&notes["a.md"], &notes["Shell - made.md"]], ["small\n", "x\n"]);
    assert_eq!(notes["link.md"], "[[Shell - made]]\n");
    assert_has!(notes["Old: one.md"], "theirs", "mine");
}

#[test]
fn links_that_follow_another_persons_move_go_back_only_with_that_move() {
    let world = World::started("");
    join(&world, ALEX, "Alex");
    world.put("notes/Shared/Boiler.md", "In the cellar.\n");
    world.put("notes/Mine.md", "See [[Boiler]].\n");
    world.run(&add("Mine.md", "- ask about [[Boiler]]"));
    let rename = tool("move_note", json!({ "from": "Shared/Boiler.md", "to": "Heating" }));
    household::ask(&world, ALEX, ALEX, &rename, "→");
    wait_until("the links", || world.read("notes/Mine.md").matches("[[Heating]]").count() == 2);
    world.settle();
    let mending = world.count("SELECT turn FROM receipts WHERE cause GLOB 'Mended links*'");
    assert_has!(world.ask(&format!("/undo {mending}"), &format!(" turn {mending}.")).text, "undo that move");
    let adding = world.count("SELECT min(turn) FROM receipts");
    world.ask(&format!("/undo {adding}"), &format!("Undid turn {adding}."));
    assert_eq!(world.read("notes/Mine.md").trim_end(), "See [[Heating]].");
}
