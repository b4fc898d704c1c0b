//! All that Evie changes for anybody is among the changes, under its own author.

use std::fs;

use crate::{
    household::{self, join},
    support::{
        session::{Session, http},
        *,
    },
    sync::synced,
    writers::add,
};

const ALEX: i64 = 71;
const UNTIL_GO: &str = "echo x > mine.md; until [ -e go.md ]; do sleep 0.05; done; rm go.md";

fn ferns_buttons(world: &World) -> Shown {
    let list = world.ask("/schedules", "Water it\n");
    if list.buttons().iter().any(|(label, _)| *label == "1") { world.press(&list, "1", "To change it") } else { list }
}

fn now() -> String {
    chrono::Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format("%F %T").to_string()
}

#[test]
fn what_evie_writes_for_others_during_a_command_is_not_that_turns() {
    let world = World::started(&http(""));
    join(&world, ALEX, "Alex");
    let app = Session::of(&world.web_link(OWNER));
    world.put("notes/Shared/Shopping.md", "- tea\n");
    world.send(&bash(UNTIL_GO));
    world.appears("notes/mine.md");
    household::ask(&world, ALEX, ALEX, &add("Shared/Shopping", "- milk"), "Added to");
    app.submit("/edit", &[("path", "page.md"), ("version", "none"), ("text", "typed")]);
    world.put("notes/go.md", "");
    let receipt = world.sees("mine.md +1");
    world.press(&receipt, "Undo", "Undid");
    assert_eq!([world.read("notes/Shared/Shopping.md"), world.read("notes/page.md")], ["- tea\n- milk\n", "typed"]);
    assert_eq!(receipt.text, "mine.md +1 −0 (new)");
    household::ask(&world, ALEX, ALEX, "/undo", "Undid");
    assert_eq!(world.read("notes/Shared/Shopping.md"), "- tea\n");
}

#[test]
fn one_file_of_a_receipt_is_undone_alone_in_each_front_end() {
    let world = World::started(&http(""));
    world.send(&bash(&format!("touch b.md c.md d.md; {UNTIL_GO}")));
    world.appears("notes/mine.md");
    world.put("notes/by hand.md", "typed\n");
    world.put("notes/go.md", "");
    let choice = world.press(&world.sees("mine.md +1"), "One file", "Which file");
    world.press(&choice, "mine.md", "Undid mine.md of turn 1.");
    world.press(&choice, "mine.md", "is undone already");
    world.ask("/undo 1 B", "Undid b.md");
    world.evie_ok(&["undo", "1", "--file", "c.md"]);
    let app = Session::of(&world.web_link(OWNER));
    assert_has!(app.page("/changes/1"), "Partly undone", "Undo only this: d.md");
    app.submit("/changes/1", &[("file", "d.md")]);
    let left = Vec::from_iter(world.path("notes").read_dir().unwrap().map(|entry| entry.unwrap().file_name()));
    assert_eq!(left, ["by hand.md"]);
}

#[test]
fn an_edit_and_a_tick_in_the_web_app_can_be_undone() {
    let world = World::started(&http(""));
    let task = "- [ ] Bins 🔁 every week 📅 2027-01-04";
    world.put("notes/Tasks.md", format!("{task}\n"));
    let app = Session::of(&world.web_link(OWNER));
    app.submit("/edit", &[("path", "new.md"), ("version", "none"), ("text", "typed")]);
    let tick = [("path", "Tasks.md"), ("number", "0"), ("line", task), ("day", "2027-01-04")];
    app.submit("/today", &tick);
    assert_eq!(world.read("notes/Tasks.md").lines().count(), 2);
    assert_has!(world.ask("/changes", "").text, "Ticked in the web app", "Edited in the web app");
    world.ask("/undo", "Undid");
    assert_eq!(world.read("notes/Tasks.md"), format!("{task}\n"));
    world.ask("/undo 1", "Undid");
    assert!(!world.exists("notes/new.md"));
}

#[test]
fn done_and_remove_can_be_undone() {
    let world = World::started("");
    let task = format!("- [ ] Tablets ⏰ {}\n", now());
    world.put("notes/Tasks.md", &task);
    world.press(&world.sees("⏰ Tablets"), "Done", "✅ Done");
    assert_has!(world.ask("/undo", "").text, "Undid");
    assert_eq!(world.read("notes/Tasks.md"), task);

    world.run(&tool("add_schedule", json!({ "name": "fern", "every": "3 days", "message": "Water it" })));
    let before = world.evie_json(&["schedules"]);
    world.press(&ferns_buttons(&world), "Remove", "Removed");
    world.ask("/undo", "Undid");
    assert_eq!(world.evie_json(&["schedules"])[0]["next"], before[0]["next"]);
}

#[test]
fn a_button_does_nothing_to_a_schedule_that_has_changed_since_it_was_shown() {
    let world = World::started("");
    let wish = |message: &str, change: bool| {
        tool("add_schedule", json!({ "name": "fern", "every": "3 days", "message": message, "change": change }))
    };
    world.run(&wish("Water it", false));
    let list = ferns_buttons(&world);
    world.run(&wish("Call the doctor", true));
    world.telegram.press(&list, "Remove");
    world.settle();
    assert_has!(world.evie_ok(&["schedules"]), "fern");
    world.sees("so I did nothing");
}

#[test]
fn a_large_file_comes_back_however_it_was_removed_or_overwritten() {
    let world = World::started("");
    let video = Vec::from_iter((0..11_000_000_u32).map(|number| (number % 251) as u8));
    world.put("notes/video.mp4", &video);
    let delete = tool("delete_note", json!({ "path": "video.mp4" }));
    for call in [bash("rm video.mp4"), bash("echo short > video.mp4"), write("video.mp4", "x"), delete] {
        world.run(&call);
        assert!(world.read("notes/video.mp4").len() < 10, "{call}");
        world.settle();
        world.ask("/undo", " turn ");
        assert!(fs::read(world.path("notes/video.mp4")).is_ok_and(|now| now == video), "{call}");
    }
}

#[test]
fn delete_note_needs_no_shell_and_names_the_links_that_it_breaks() {
    let world = World::started("");
    world.put("notes/Home/Boiler.md", "In the cellar.\n");
    world.put("notes/Winter.md", "See [[Boiler]].\n");
    let delete = |path: &str| tool("delete_note", json!({ "path": path }));
    let said = world.run(&["boiler", "Home", "Nothing", "../config.toml"].map(delete).concat());
    assert_has!(said, "Deleted Home/Boiler.md.", "is a folder", "There is no");
    assert!(world.exists("config.toml"));
    let receipt = world.sees("Home/Boiler.md +0 −1: deleted");
    assert_has!(receipt.text, "Winter.md");
    world.press(&receipt, "Undo", "Undid turn 1.");
    assert_eq!(world.read("notes/Home/Boiler.md"), "In the cellar.\n");
}

#[test]
fn a_move_is_shown_as_one_and_keeps_the_notes_past() {
    let world = World::started(&http(""));
    world.put("notes/Boiler.md", "In the cellar.\n");
    world.run(&add("Boiler", "New valve."));
    let added = world.sees("Boiler.md +");
    world.run(&tool("move_note", json!({ "from": "Boiler", "to": "Heating" })));
    world.run(&bash("mkdir Home; mv Heating.md Home"));
    world.settle();
    let past = Session::of(&world.web_link(OWNER)).page("/changes?path=Home/Heating.md");
    assert_has!(past, "+New valve.", "Boiler.md → Heating.md", "Heating.md → Home/Heating.md");
    assert_lacks!(past, "deleted", "(new)");
    // Evie does not see this move happen.
    fs::rename(world.path("notes/Home"), world.path("notes/House")).unwrap();
    world.press(&added, "Undo", "Undid turn 1.");
    assert_eq!(world.read("notes/House/Heating.md"), "In the cellar.\n");
}

#[test]
fn a_pull_that_deletes_most_notes_waits_for_a_yes_and_can_be_undone() {
    let names = Vec::from_iter((0..50).map(|number| format!("{number}.md")));
    let (mut world, laptop) = synced(&Vec::from_iter(names.iter().map(|name| (name.as_str(), name.as_str()))));
    let count = |world: &World| names.iter().filter(|name| world.exists(&format!("notes/{name}"))).count();
    laptop.git(&["rm", "*.md"]);
    laptop.push(&[]);
    world.restart();
    wait_until("the sync", || count(&world) == 0 || world.telegram.count(OWNER, "deleted on another device") > 0);
    assert_eq!(count(&world), 50);
    world.ask("/sync", "Pulled 50");
    assert_eq!(count(&world), 0);
    world.press(&world.ask("/changes", "deleted"), "Undo", "Undid");
    assert_eq!(count(&world), 50);
}

#[test]
fn a_file_that_the_remote_refuses_is_no_obstacle_once_it_is_gone() {
    let (world, laptop) = synced(&[("a.md", "a\n")]);
    git::git(&world.path("remote.git"), &["config", "receive.maxInputSize", "1m"]);
    world.run(&bash("head -c 2000000 /dev/urandom > scan.pdf"));
    assert!(!world.evie(&["sync"]).ok);
    world.run(&bash("rm scan.pdf; echo b > b.md"));
    world.evie_ok(&["sync"]);
    laptop.gets("b.md", "b\n");
}

#[test]
fn a_note_that_was_moved_on_both_sides_stays_one() {
    let list = "# Shopping\n- tea\n- rice\n- salt\n";
    let (world, laptop) = synced(&[("Shopping.md", list)]);
    laptop.git(&["rm", "Shopping.md"]);
    laptop.push(&[("Lists/Shopping.md", &format!("{list}- jam\n"))]);
    world.run(&(tool("move_note", json!({ "from": "Shopping", "to": "Groceries" })) + &add("Groceries", "- milk")));
    world.evie_ok(&["sync"]);
    let notes = git::texts(&world.path("notes"), "*.md");
    assert_eq!(Vec::from_iter(notes.keys()), ["Lists/Groceries.md"]);
    assert_has!(notes["Lists/Groceries.md"], "- jam\n", "- milk\n");
}

#[test]
fn a_tick_from_the_laptop_follows_a_list_whose_name_a_new_one_has_taken() {
    let (world, laptop) = synced(&[("Shopping.md", "- [ ] tea\n- [ ] rice\n")]);
    laptop.push(&[("Shopping.md", "- [x] tea\n- [ ] rice\n")]);
    world.run(&(tool("move_note", json!({ "from": "Shopping", "to": "Last week" })) + &add("Shopping", "- [ ] milk")));
    world.evie_ok(&["sync"]);
    let notes = Vec::from_iter(git::texts(&world.path("notes"), "*.md").into_values());
    assert_eq!(notes, ["- [x] tea\n- [ ] rice\n", "- [ ] milk\n"]);
}

#[test]
fn the_next_note_from_a_template_is_not_taken_for_the_last_one() {
    let template = "mood:\nsleep:\nweather:\n";
    let (world, laptop) = synced(&[("01.md", template)]);
    laptop.push(&[("01.md", "mood: low\nsleep:\nweather:\nDentist\n")]);
    world.put("notes/01.md", "mood: good\nsleep: 8\nweather: rain\n");
    world.put("notes/02.md", template);
    world.evie_ok(&["sync"]);
    assert_eq!(world.read("notes/02.md"), template);
    assert_has!(world.read("notes/01.md"), "Dentist");
}

#[test]
fn an_undo_touches_neither_a_copy_nor_what_has_become_another_persons_own() {
    let world = World::started("");
    join(&world, ALEX, "Alex");
    household::ask(&world, ALEX, ALEX, &write("Shared/Gift.md", "a book\n"), "Gift.md +1");
    world.run(&tool("move_note", json!({ "from": "Shared/Gift.md",  "to": "Private/" })));
    household::ask(&world, ALEX, ALEX, "/undo", "moved or deleted since");
    assert_eq!(world.read("notes/Private/Gift.md"), "a book\n");

    world.ask("/note buy milk", "Noted");
    world.put("notes/Archive/inbox.md", world.read("notes/inbox.md"));
    world.put("notes/inbox.md", "all new\n");
    world.ask("/undo", "Could not undo");
    assert_has!(world.read("notes/Archive/inbox.md"), "buy milk");
}

#[test]
fn edits_follow_two_notes_of_which_one_has_taken_the_others_place() {
    let [old, new] = ["- [ ] tea\n- [ ] rice\n", "- [ ] jam\n- [ ] salt\n"];
    let (world, laptop) = synced(&[("Archive/List.md", old), ("List.md", new)]);
    let [old, new] = [format!("{old}- eggs\n"), new.replacen("[ ]", "[x]", 1)];
    laptop.push(&[("Archive/List.md", &old), ("List.md", &new)]);
    world.run(&bash("mv Archive/List.md Archive/Older.md; mv List.md Archive"));
    world.evie_ok(&["sync"]);
    let notes = Vec::from_iter(git::texts(&world.path("notes"), "*.md"));
    assert_eq!(notes, [("Archive/List.md".into(), new), ("Archive/Older.md".into(), old)]);
}

#[test]
fn undoing_a_pull_that_moved_and_edited_a_note_never_leaves_two() {
    let (world, laptop) = synced(&[("List.md", "- tea\n- rice\n")]);
    laptop.git(&["rm", "List.md"]);
    laptop.push(&[("Lists/Shopping.md", "- tea\n- rice\n- jam\n")]);
    world.evie_ok(&["sync"]);
    world.run(&tool("move_note", json!({ "from": "Shopping", "to": "Groceries" })));
    assert_has!(world.ask("/changes", "Pulled").text, "List.md → Lists/Shopping.md");
    world.ask("/undo 1", " turn 1");
    world.evie_ok(&["sync"]);
    assert_eq!(Vec::from_iter(git::texts(&world.path("notes"), "*.md").into_keys()), ["Lists/Groceries.md"]);
}
