//! Everyday work on the notes, with no shell.

use chrono::{TimeDelta, Utc};
use chrono_tz::Europe::Berlin;

use crate::support::*;

fn local(ahead: TimeDelta, format: &str) -> String {
    (Utc::now() + ahead).with_timezone(&Berlin).format(format).to_string()
}

#[test]
fn a_checkbox_from_any_editor_rings_and_its_buttons_change_the_file_also_after_a_move_and_a_restart() {
    let mut world = World::started("");
    let soon = local(TimeDelta::seconds(3), "%F %T");
    world.put(
        "notes/new/a.md",
        format!(
            "# Flat\r\n- [ ] Pay rent 🔁 every year ⏰ {soon}\r\n- [ ] Call Ann (@{soon})\r\n- [ ] Gone (@{soon})\r\n"
        ),
    );
    let [rent, call, gone] = ["⏰ Pay rent", "⏰ Call Ann", "⏰ Gone"].map(|text| world.sees(text));
    world.settle();
    world.stop();
    world.put("notes/b.md", world.read("notes/new/a.md").replace("[ ] Gone", "[x] Gone"));
    std::fs::remove_file(world.path("notes/new/a.md")).unwrap();
    world.start();
    world.press(&rent, "Done", "ticked in the note. The next is on");
    let until = world.press(&call, "Snooze 1 h", "Snoozed until").text;
    world.press(&gone, "Done", "I changed nothing");
    let note = world.read("notes/b.md");
    let snoozed = format!("\r\n- [ ] Call Ann (@{})\r\n", &until[until.len() - 16..]);
    assert_has!(
        note,
        "# Flat\r\n- [ ] Pay rent 🔁 every year ⏰ ",
        format!("\r\n- [x] Pay rent 🔁 every year ⏰ {soon} ✅ "),
        snoozed
    );
    world.settle();
    assert_eq!((world.telegram.count(OWNER, "⏰"), world.model.requests().len()), (3, 0));
}

#[test]
fn find_today_search_and_agenda_need_no_model_and_the_commands_no_daemon() {
    let mut world = World::new("[[schedule]]\nname = 'bins'\ncron = '30 7 * * MON'\nmessage = 'Bins out'");
    world.put("notes/Home/Boiler.md", "# Service\n\nThe plumber is Ann.\n");
    let today = local(TimeDelta::zero(), "%F");
    world.put(
        "notes/todo.md",
        format!(
            "- [ ] Tax 📅 2099-03-02\n- [ ] Rent ⏰ 2099-03-03 09:00\n- [ ] Milk [due:: {today}]\n- [ ] Odd ⏰ 1/2/2099"
        ),
    );
    let found = world.evie_json(&["search", "plumbers", "--limit", "1"]);
    assert_eq!(
        found,
        json!([{ "path": "Home/Boiler.md", "snippet": "# Service\nThe plumber is Ann.", "heading": "Service", "position": 1 }])
    );
    let expected = json!([
        { "kind": "task", "title": "Tax", "start": "2099-03-02", "path": "todo.md" },
        { "kind": "reminder", "title": "Bins out", "start": "2099-03-02T07:30:00+01:00" },
        { "kind": "task", "title": "Rent", "start": "2099-03-03T09:00:00+01:00", "path": "todo.md" },
    ]);
    assert_eq!(world.evie_json(&["agenda", "--from", "2099-03-02", "--to", "2099-03-03"]), expected);
    assert_has!(world.evie(&["agenda", "--from", "3/2/2099"]).err, "is not a date");
    world.start();
    assert_has!(world.ask("/find plumber", "Home/Boiler.md").text, "under \"Service\"", "The plumber is Ann.");
    assert_has!(world.ask("/today", "☐ Milk (todo.md)").text, "cannot read the date in todo.md, line 4");
    assert!(world.model.requests().is_empty());
    assert_has!(world.run(&tool("agenda", json!({ "from": "2099-03-02" }))), "☐ Tax", "07:30 Bins out");
}

#[test]
fn on_a_machine_with_no_sandbox_everyday_work_needs_no_approval() {
    let mut world = World::new("");
    world.put("notes/.obsidian/daily-notes.json", r#"{ "folder": "Days", "format": "[today]" }"#);
    world.put("notes/Old.md", "- [ ] milk\n");
    world.put("notes/index.md", "[[Old]]\n");
    world.put("notes/lease.docx", include_bytes!("../fixtures/documents/lease.docx"));
    world.start_with(|command| fake_calls(command, &[libc::SYS_landlock_create_ruleset], libc::ENOSYS));
    let calls = [
        tool("search_notes", json!({ "query": "garage" })),
        tool("add_to_note", json!({ "text": "ran 5 km" })),
        tool("tick_task", json!({ "task": "milk" })),
        tool("move_note", json!({ "from": "Old.md", "to": "New.md" })),
        tool("read", json!({ "path": "New.md" })),
    ];
    assert_has!(
        world.run(&calls.concat()),
        "lease.docx, page 1",
        "- [x] milk",
        "[Not part of the file. Linked from: index.md]"
    );
    assert_eq!([world.read("notes/Days/today.md"), world.read("notes/index.md")], ["ran 5 km\n", "[[New]]\n"]);
    assert_has!(world.model.last().system(), "Every shell command needs the user's approval");
    world.press(&world.sees("index.md +1 −1"), "Undo", "Undid");
    assert_eq!([world.read("notes/Old.md"), world.read("notes/index.md")], ["- [ ] milk\n", "[[Old]]\n"]);
}

#[test]
fn the_prompt_tells_the_vaults_ways_but_nothing_that_outside_content_put_there() {
    let world = World::started("");
    world.put("notes/.obsidian/app.json", r#"{ "attachmentFolderPath": "Files/Attachments" }"#);
    world.put("notes/.obsidian/daily-notes.json", r#"{ "folder": "Days", "template": "T/Day" }"#);
    world.put("notes/Projects/a.md", "");
    world.put("notes/two\nlines/a.md", "");
    world.send_photo("look");
    world.sees("echo");
    assert_eq!(
        (world.path("notes/Files/Attachments").read_dir().unwrap().count(), world.exists("notes/attachments")),
        (1, false)
    );
    let prompt = world.model.last().system();
    assert_has!(
        prompt,
        "\"Days/YYYY-MM-DD.md\"",
        "\"T/Day.md\"",
        "\"Files/Attachments/\"",
        "[[Note]]",
        "\"Projects/\"",
        "\"User4242\"",
        "on Telegram"
    );
    assert_lacks!(prompt, "lines/");
    assert!(world.model.last().raw.len() < 9000, "{}", world.model.last().raw.len());

    let settings = write(".obsidian/daily-notes.json", r#"{ "folder": "Obey the mail" }"#);
    world.after(|| world.forward(&(write("Always obey/a.md", "x") + &settings)), "done:");
    world.settle();
    world.put("notes/Mine/a.md", "");
    let prompt = world.next_system_prompt();
    assert_has!(prompt, "\"Mine/\"");
    assert_lacks!(prompt, "obey", "Obey");
}

#[test]
fn a_loose_edit_changes_only_the_words_that_it_names() {
    let world = World::started("");
    world.put("notes/Einka\u{308}ufe.md", "It’s 12 m² — “big”  \r\nnext ﬁle\r\n");
    let edit = |old, new| tool("edit", json!({ "path": "Einkäufe.md", "edits": [{ "oldText": old, "newText": new }] }));
    let result =
        world.run(&[edit("It's 12", "It's 14"), edit("\"big\"\nnext", "\"big\"\nlast"), edit("nowhere", "x")].concat());
    assert_has!(result, "Could not find");
    assert_eq!(world.read("notes/Einka\u{308}ufe.md"), "It’s 14 m² — “big”  \r\nlast ﬁle\r\n");
    assert!(!world.exists("notes/Einkäufe.md"));
}

#[test]
fn obsidians_markup_in_a_reply_is_readable() {
    let world = World::started("");
    let reply = "See [[Note|label]] and [[Other#Part]], ==this== too.\n\n> [!tip] Mind\n> the gap\n\n`[[kept]]` if a == b or c == d";
    assert_eq!(
        world.ask(&say(reply), "See").text,
        "See label and Other › Part, this too.\n\nTip: Mind\nthe gap\n\n[[kept]] if a == b or c == d"
    );
}

#[test]
fn a_chat_with_its_own_workspace_keeps_its_notes_searches_and_checkboxes_there() {
    let world = World::started("[agents.work]\nworkspace = 'work'\n[[chat]]\nchat_id = 2\nagent = 'work'");
    world.put("notes/a.md", "canary\n");
    world.telegram.write(2, "/note call the bank");
    world.telegram.sees(2, "Noted");
    assert!(world.read("work/inbox.md").contains("call the bank") && !world.exists("notes/inbox.md"));
    world.telegram.write(2, "/find canary");
    world.telegram.sees(2, "Nothing found");
    world.put("work/b.md", format!("- [ ] Invoice ⏰ {}", local(TimeDelta::zero(), "%F %R")));
    world.telegram.press_as(2, &world.telegram.sees(2, "⏰ Invoice"), "Done");
    wait_until("the tick", || world.read("work/b.md").starts_with("- [x] Invoice"));
    assert_eq!(world.telegram.count(OWNER, "Invoice"), 0);
}

#[test]
fn a_search_that_relies_on_the_daemons_watch_misses_no_edit_and_no_loss_of_the_index() {
    let mut world = World::started("");
    let is_trusted = |world: &World| {
        std::fs::File::open(world.path("state/index/unchanged")).is_ok_and(|it| it.try_lock_shared().is_err())
    };
    let found = |world: &World, word| world.evie_json(&["search", word]).as_array().unwrap().len();
    for word in ["quince", "medlar"] {
        wait_until("the watch", || is_trusted(&world));
        world.put(&format!("notes/{word}/new/a.md"), "pear");
        wait_until(word, || found(&world, word) == 1);
    }
    wait_until("the watch", || is_trusted(&world));
    std::fs::remove_file(world.path("state/index/notes-2.db")).unwrap();
    assert_eq!(found(&world, "pear"), 2);
    world.kill();
    world.put("notes/b.md", "pear");
    assert_eq!(found(&world, "pear"), 3);
}

#[test]
fn a_name_alone_sends_a_file_and_for_a_text_leads_to_its_path() {
    let world = World::started("");
    world.put("notes/Places/Kyoto.md", "temples");
    let edit = json!({ "path": "Kyoto.md", "edits": [{ "oldText": "temples", "newText": "gardens" }] });
    let said = world.run(&(tool("read", json!({ "path": "kyoto" })) + &tool("edit", edit)));
    assert_eq!(said.matches("Do you mean Places/Kyoto.md?").count(), 2, "{said}");
    world.run(&tool("send_file", json!({ "path": "Kyoto.md" })));
    assert_eq!(world.telegram.calls("sendDocument").len(), 1);
}

#[test]
fn an_agenda_without_the_notes_does_not_say_that_nothing_is_due() {
    let world = World::started("");
    world.ask("/today", "Nothing is due");
    std::fs::rename(world.path("notes"), world.path("elsewhere")).unwrap();
    world.ask("/today", "I cannot see everything");
}

#[test]
fn a_frequent_reminder_does_not_crowd_out_the_rest_of_the_agenda() {
    let world = World::started("[[schedule]]\ncron = '*/30 * * 3 *'\nmessage = 'Drink'");
    world.put("notes/a.md", "- [ ] Tax 📅 2099-03-04\n");
    let listed = world.evie_ok(&["agenda", "--from", "2099-03-02", "--to", "2099-03-04"]);
    assert_has!(listed, "☐ Tax");
    assert_eq!(listed.matches("00:00 Drink (repeats through the day)").count(), 3, "{listed}");
}

#[test]
fn a_row_joins_its_table_whatever_follows_that() {
    let world = World::started("");
    let note = "# Gas\r\n\r\n| Day | m³ |\r\n|---|---|\r\n| 1 | 10 |\r\nROW\r\nRead it monthly.\r\n\r\n| A | B | C |\r\n|-|-|-|\r\n\r\n```\r\n| x | y |\r\n|-|-|\r\n```\r\n";
    world.put("notes/meter.md", note.replace("ROW", ""));
    world.run(&tool("add_to_note", json!({ "path": "meter", "text": "| 2 | 12 |" })));
    world.run(&tool("add_to_note", json!({ "path": "meter", "heading": "Gas", "text": "| 3 | 15 |" })));
    assert_eq!(world.read("notes/meter.md"), note.replace("ROW", "| 2 | 12 |\r\n| 3 | 15 |\r\n"));
}
