//! The ground moves: the history, the notes, the database and a session are deleted, filled and damaged.

use std::{
    fs,
    os::unix::fs::{FileExt, PermissionsExt},
};

use crate::support::*;

fn remind(world: &World, name: &str) {
    world.ask(&tool("add_schedule", json!({ "name": name, "cron": "0 0 1 1 *", "message": "ding" })), "Scheduled");
}

#[test]
fn a_history_that_is_deleted_or_damaged_is_rebuilt_before_the_next_change() {
    let world = World::started("");
    world.put("notes/diary.md", "dear diary\n");
    let objects = || {
        let folders = world.path("state/history.git/objects").read_dir().unwrap();
        folders.flat_map(|folder| folder.unwrap().path().read_dir().unwrap()).map(|object| object.unwrap().path())
    };
    let overwrite = |garbage: &str| {
        for object in objects() {
            fs::set_permissions(&object, PermissionsExt::from_mode(0o600)).unwrap();
            fs::write(object, garbage).unwrap();
        }
    };
    let damages: [&dyn Fn(); 5] = [
        &|| fs::remove_dir_all(world.path("state/history.git")).unwrap(),
        &|| objects().for_each(|object| fs::remove_file(object).unwrap()),
        &|| overwrite("garbage"),
        &|| overwrite(""),
        &|| world.put("state/history.git/config", "junk junk"),
    ];
    for damage in damages {
        for change in [bash("rm diary.md"), write("diary.md", "")] {
            world.ask(&bash("echo x >> other.md"), "other.md +1");
            damage();
            world.send(&change);
            world.settle();
            world.ask("/undo", "turn");
            assert_eq!(world.read("notes/diary.md"), "dear diary\n");
        }
    }
}

#[test]
fn a_result_that_the_history_has_no_room_for_is_on_its_own_receipt_and_costs_no_other_turn() {
    let mut world = World::new("http.listen = '127.0.0.1:0'");
    world.start_on_small_disk("state", 8);
    world.ask(&write("a.md", "first\n"), "a.md +1");
    world.run(&bash("head -c 9000000 /dev/urandom > big.bin; echo x > b.md"));
    world.put("notes/by hand.md", "mine\n");
    let undone = world.ask("/undo", " turn ");
    assert_eq!([world.read("notes/a.md"), world.read("notes/by hand.md")], ["first\n", "mine\n"]);
    assert_has!(undone.text, "Undid part of turn 2", "big.bin", "no room");
    assert_has!(world.sees("b.md +1").text, "big.bin (new)");
    assert_eq!(world.ask(&bash("echo y > c.md"), "c.md +1").text, "c.md +1 −0 (new)");

    fs::write(world.on_small_disk("state/filler"), vec![0; 8_000_000]).unwrap_err();
    assert_eq!(world.curl("/healthz", &[]).0, 503);
}

#[test]
fn an_excluded_folder_stays_out_of_the_history_and_its_losses_are_named() {
    let world = World::started("notes.exclude = ['Photos/**', './Films/', '**/cache', '*.iso']");
    let noise = |seed: u32| {
        (0..500_000u32).flat_map(|n| (n ^ seed).wrapping_mul(2_654_435_761).to_le_bytes()).collect::<Vec<_>>()
    };
    let excluded = ["Photos/2026/a.jpg", "Films/b.mkv", "cache/c", "x/cache/d", "x/e.iso"];
    excluded.iter().zip(0..).for_each(|(path, seed)| world.put(&format!("notes/{path}"), noise(seed)));
    world.put("notes/Photos of note.md", "kept\n");
    let receipt = world.ask(&bash("mv Films Movies2; mv Movies2 Films; rm Photos/2026/a.jpg Photos*.md"), "a.jpg");
    assert_has!(receipt.text, "Photos/2026/a.jpg: deleted; not in the history, cannot be undone");
    world.press(&receipt, "Undo", "Undid part");
    assert_eq!(world.read("notes/Photos of note.md"), "kept\n");
    assert!((1..500_000).contains(&world.evie_json(&["status"])["history_bytes"].as_u64().unwrap()));

    for (from, to) in [("Films/b.mkv", "b.mkv"), ("Photos of note.md", "Films/a.md")] {
        let receipt = world.ask(&bash(&format!("mv '{from}' {to}")), &format!("{from} → {to}"));
        world.ask(&bash("date >> other.md"), "other.md +1");
        world.press(&receipt, "Undo", "Undid turn");
        assert!(world.exists(&format!("notes/{from}")) && !world.exists(&format!("notes/{to}")));
    }

    world.reload("");
    world.press(&world.ask(&bash("rm x/e.iso"), "e.iso"), "Undo", "Undid turn");
    assert!(world.evie_json(&["status"])["history_bytes"].as_u64() > Some(2_000_000));
    assert_has!(world.evie_ok(&["status"]), "History: ");
}

#[test]
fn nothing_is_written_where_the_notes_were_and_a_note_waits_for_them() {
    for leaves_empty_folder in [false, true] {
        let mut world = World::started("[agents.plain]\n[agents.work]\nworkspace = 'notes/work'");
        world.ask("/note first", "Noted");
        fs::rename(world.path("notes"), world.path("away")).unwrap();
        if leaves_empty_folder {
            fs::create_dir(world.path("notes")).unwrap();
        }
        let is_untouched = |world: &World| {
            world.path("notes").read_dir().map(Iterator::count).ok() == leaves_empty_folder.then_some(0)
        };
        world.send("/note second");
        world.settle();
        assert!(is_untouched(&world));
        world.sees("I have kept this");
        world.sees("I write nothing there");
        world.restart();
        assert_has!(world.ask(&write("a.md", "x"), "could not answer").text, "The notes are gone");
        assert_has!(world.evie(&["doctor"]).out, "Notes: The notes are gone");
        let status = world.evie(&["status"]);
        assert!(!status.ok && status.out.contains("The notes are gone") && is_untouched(&world));

        fs::rename(world.path("away"), world.path("notes")).unwrap();
        world.sees("I can write the notes again");
        assert_has!(world.read("notes/inbox.md"), " first\n- ", " second\n");
        world.evie_ok(&["status"]);
    }
}

#[test]
fn a_download_onto_full_notes_is_absent() {
    let mut world = World::new("");
    world.start_on_small_disk("notes", 1);
    let mut document = world.telegram.file(&vec![7; 2_000_000]);
    document["file_name"] = "tax.pdf".into();
    world.after(|| world.telegram.post(OWNER, OWNER, json!({ "document": document })), "I could not take tax.pdf");
    assert_eq!(world.path(&world.on_small_disk("notes")).read_dir().unwrap().count(), 0);
}

#[test]
fn a_damaged_database_is_named_with_the_way_back() {
    let mut world = World::started("");
    world.ask("hi", "echo");
    world.stop();
    let damage = |world: &World, table: &str| {
        let page = world.count(&format!("SELECT rootpage FROM sqlite_schema WHERE name = '{table}'"));
        let file = fs::File::options().write(true).open(world.path("state/evie.db")).unwrap();
        file.write_all_at(&[0xff; 4096], (page as u64 - 1) * 4096).unwrap();
    };
    // Nothing reads this table, so only a check finds it.
    damage(&world, "folder_files");
    world.start();
    let status = world.evie(&["status"]);
    assert!(!status.ok && status.out.contains("is damaged"), "{}", status.out);
    world.stop();

    damage(&world, "tasks_open");
    let ran = world.evie(&["run"]);
    assert!(!ran.ok);
    assert_has!(ran.err, "evie.db is damaged", "restore a backup");
    assert_lacks!(ran.err, "disk full");
    assert_has!(world.evie(&["status"]).err, "is damaged");
}

#[test]
fn what_is_confirmed_after_the_database_was_deleted_is_stored() {
    let mut world = World::started("");
    remind(&world, "before");
    for (name, files) in
        [("one", &["evie.db"][..]), ("all", &["evie.db", "evie.db-wal", "evie.db-shm"]), ("log", &["evie.db-wal"])]
    {
        world.settle();
        files.iter().for_each(|file| fs::remove_file(world.path("state").join(file)).unwrap());
        remind(&world, name);
        world.kill();
        world.start();
        assert_has!(world.evie_ok(&["schedules"]), "before", name);
    }
}

#[test]
fn a_database_that_is_moved_in_under_evie_is_used_whole_after_a_restart() {
    let mut world = World::started("");
    remind(&world, "old");
    world.stop();
    world.database().execute("VACUUM INTO ?", [world.path("copy.db").to_str()]).unwrap();
    world.start();
    remind(&world, "newer");
    world.settle();
    fs::rename(world.path("copy.db"), world.path("state/evie.db")).unwrap();
    world.evie(&["status"]);
    world.logs("was replaced");
    assert!(!world.daemon.take().unwrap().wait().unwrap().success());
    world.start();
    assert_lacks!(world.evie_ok(&["schedules"]), "newer");
    assert_eq!(world.count("SELECT count(*) FROM schedules, pragma_integrity_check WHERE integrity_check = 'ok'"), 1);
}

#[test]
fn a_session_file_with_a_line_removed_is_reported() {
    let mut world = World::started("");
    ["one", "two", "three"].iter().for_each(|text| drop(world.ask(text, "echo")));
    world.stop();
    let file = world.path("state/sessions").read_dir().unwrap().next().unwrap().unwrap().path();
    let session = fs::read_to_string(&file).unwrap();
    fs::write(&file, session.split_inclusive('\n').filter(|line| !line.contains("echo: two")).collect::<String>())
        .unwrap();
    world.start();
    world.ask("four", "echo: four");
    assert_eq!(world.telegram.count(OWNER, "was damaged"), 1);
}

#[test]
fn a_large_undo_shows_that_it_is_under_way() {
    let world = World::started("");
    let receipt = world.ask(&bash("mkdir d; cd d; seq 1100 | xargs touch"), "more");
    world.press(&receipt, "Undo", "Undid turn");
    assert!(!world.exists("notes/d") && world.telegram.count(OWNER, "of 1101 files so far") > 0);
}
