//! Receipts and undo, on notes as people have them.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

use crate::{support::*, writers::add};

/// Every path's mode, and its bytes or its link's target.
fn picture(dir: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in dir.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let found = path.symlink_metadata().unwrap();
        let content =
            fs::read_link(&path).map(|target| target.into_os_string().into_encoded_bytes()).or(fs::read(&path));
        if found.is_dir() {
            all.extend(picture(&path));
        }
        all.insert(path, (found.mode(), content.unwrap_or_default()));
    }
    all
}

fn git(dir: &Path, arguments: &[&str]) -> String {
    let ran = Ran::from(Command::new("git").current_dir(dir).args(arguments).output().unwrap());
    assert!(ran.ok, "{}", ran.err);
    ran.out
}

fn vault(config: &str) -> World {
    let mut world = World::new(config);
    let files: [(&str, &[u8]); 8] = [
        (".obsidian/app.json", b"{}"),
        ("Café & co/Résumé 2026.md", b"one\r\ntwo\r\n"),
        ("latin1.txt", b"caf\xe9\n"),
        ("photo.png", b"\x89PNG\0\x01"),
        ("shopping.md", b"tea\n"),
        ("project/readme.md", b"nested\n"),
        (".gitignore", b"*\n"),
        (".gitattributes", b"* text eol=lf filter=planted\n"),
    ];
    files.iter().for_each(|(path, content)| world.put(&format!("notes/{path}"), content));
    fs::set_permissions(world.path("notes/latin1.txt"), PermissionsExt::from_mode(0o640)).unwrap();
    world.put("outside/secret.md", "canary");
    world.link("notes/elsewhere", world.path("outside"));
    let planted = format!("touch {}", world.path("planted").display());
    for repository in ["notes", "notes/project"].map(|dir| world.path(dir)) {
        git(&repository, &["init", "-q"]);
        for key in ["core.fsmonitor", "filter.planted.clean"] {
            git(&repository, &["config", key, &planted]);
        }
    }
    world.start();
    world
}

#[test]
fn undo_restores_exact_bytes_and_modes_after_a_restart_and_can_be_undone() {
    let mut world = vault("");
    let before = picture(&world.path("notes"));
    world.run(&(bash("ls; cat shopping.md | wc -l") + &tool("read", json!({ "path": "shopping.md" }))));
    assert!(!world.exists("state/history.git"), "reading took a snapshot");

    let edit =
        tool("edit", json!({ "path": "shopping.md", "edits": [{ "oldText": "tea", "newText": "tea\nmilk\neggs" }] }));
    let shell = "rm -r Caf* elsewhere; echo x >> latin1.txt; chmod 755 latin1.txt; mv photo.png moved.png; rm project/readme.md; \
                 mkdir -p project/readme.md new/empty; ln -s /etc new/link; echo 1 > .obsidian/app.json";
    world.run(&(edit + &bash(shell) + &write("deep/er/note.md", "x")));
    let receipt = world.sees("shopping.md +2 −0");
    assert_has!(
        receipt.text,
        "⚠️ Café & co/Résumé 2026.md +0 −2: deleted",
        "photo.png → moved.png",
        "deep/er/note.md +1 −0 (new)"
    );
    assert_has!(world.press(&receipt, "Diff", "=== shopping.md").text, " tea\n+milk\n+eggs");
    let after = picture(&world.path("notes"));

    world.restart();
    let undone = world.press(&receipt, "Undo", "Undid turn 2.");
    assert_eq!(picture(&world.path("notes")), before);
    world.press(&receipt, "Undo", "undone already");
    world.ask("hi", "echo: hi");
    assert_has!(world.model.last().prompt(), "The user undid", "shopping.md");
    world.press(&undone, "Undo", "Undid turn 3.");
    assert_eq!(picture(&world.path("notes")), after);

    world.stop();
    assert_has!(world.evie_ok(&["undo", "2"]), "Undid turn 2.");
    assert_eq!(picture(&world.path("notes")), before);
    let history = world.path("state/history.git");
    assert_lacks!(git(&history, &["cat-file", "--batch-all-objects", "--batch"]), "canary");
    git(&history, &["fsck"]);
    assert!(!world.exists("planted"));
}

#[test]
fn a_shrunken_note_is_flagged_and_restored() {
    let world = World::started("");
    let long = "a line worth keeping\n".repeat(700);
    world.put("notes/diary.md", &long);
    world.run(&write("diary.md", "twenty-four bytes, this\n"));
    world.sees("⚠️ diary.md +1 −700: lost more than half");
    assert_has!(git(&world.path("state/history.git"), &["show", "--stat", "turns/1"]), "700 deletions");
    world.ask("/undo", "Undid turn 1.");
    assert_eq!(world.read("notes/diary.md"), long);
}

#[test]
fn later_edits_stay_and_a_conflict_is_refused_by_name() {
    let world = World::started("");
    for name in ["a.md", "b.md"] {
        world.put(&format!("notes/{name}"), "tea\n");
    }
    world.run(&bash("echo milk | tee -a a.md b.md c.md"));
    world.put("notes/b.md", "tea\noat milk\n");
    world.run(&bash("echo eggs >> a.md"));
    let list = world.ask("/changes", "Turn 1, ");
    assert_lacks!(list.text.split("Turn 1").next().unwrap(), "b.md");
    assert_has!(
        world.press(&list, "Undo 1", "Undid part of turn 1").text,
        "b.md: the same lines have been edited since"
    );
    assert_eq!([world.read("notes/a.md"), world.read("notes/b.md")], ["tea\neggs\n", "tea\noat milk\n"]);
    assert!(!world.exists("notes/c.md"));
    world.telegram.write(2, "/undo 2");
    world.telegram.sees(2, "No turn with that number");
}

#[test]
fn turns_side_by_side_keep_their_own_changes_and_an_overlap_asks_first() {
    let world = World::started("");
    world.send(&format!(
        "{}@hold go\n{}",
        bash("touch mine"),
        bash("touch began; until [ -e theirs2 ]; do sleep 0.05; done")
    ));
    wait_until("the first call", || world.model.requests().len() == 2);
    world.telegram.write(2, &bash("touch theirs1"));
    assert_eq!(world.telegram.sees(2, "theirs1").text, "theirs1 +0 −0 (new)");

    world.model.release("go");
    world.appears("notes/began");
    world.ask("/note captured meanwhile", "Noted");
    world.telegram.write(2, &bash("touch theirs2"));
    let receipt = world.sees("overlapped with other work");
    assert_lacks!(receipt.text, "theirs1", "inbox.md");
    let question = world.press(&receipt, "Undo", "Undo it anyway?");
    assert!(world.exists("notes/mine"));
    world.press(&question, "Undo anyway", "Undid turn");
    assert!(!world.exists("notes/mine") && world.exists("notes/theirs1") && world.exists("notes/inbox.md"));
}

#[test]
fn a_stopped_turn_has_a_receipt() {
    let world = World::started("");
    world.send(&bash("echo x > half.md; sleep 600"));
    world.appears("notes/half.md");
    world.send("/stop");
    world.press(&world.sees("half.md +"), "Undo", "Undid turn");
    assert!(!world.exists("notes/half.md"));
    world.ask("hi", "echo: hi");
    assert!(!world.model.last().contains("was blocked"));
}

#[test]
fn what_cannot_be_undone_and_what_runs_code_is_named() {
    let world = vault("notes.max_file_mb = 1");
    world.put("notes/film.mkv", vec![1; 1_000_001]);
    world.run(&bash("rm -rf film.mkv project/.git; echo x > .git/hooks/post-commit; mkdir -p .pi .obsidian/plugins; touch .pi/a .obsidian/plugins/b"));
    let receipt = world.sees("film.mkv: deleted");
    assert_has!(
        receipt.text,
        "project/.git: deleted; not in the history",
        "⚠️ .git changed: programs run code",
        ".pi/a +0 −0 (new): programs",
        "plugins/b +0 −0 (new): programs"
    );
    assert_has!(world.press(&receipt, "Undo", "Undid part").text, "project/.git: it is not in the history");
    assert!(fs::read(world.path("notes/film.mkv")).unwrap() == vec![1; 1_000_001]);
    assert!(world.exists("notes/.git/hooks/post-commit") && !world.exists("notes/.pi"));
}

#[test]
fn what_is_not_in_the_history_is_moved_back_and_never_overwritten() {
    let world = vault("notes.max_file_mb = 1");
    for (name, byte) in [("film.mkv", 1), ("scan.pdf", 2)] {
        world.put(&format!("notes/{name}"), vec![byte; 1_000_001]);
    }
    let before = picture(&world.path("notes"));
    world.run(&bash("mv project archive; mkdir media; mv film.mkv media; mv scan.pdf shopping.md; echo x > new.md"));
    let after = picture(&world.path("notes"));
    let receipt = world.sees("film.mkv → media/film.mkv");
    assert_has!(receipt.text, "project/.git → archive/.git", "scan.pdf → shopping.md", "shopping.md +0 −1: deleted");
    let is_flagged = |line: &str| line.starts_with("⚠️");
    assert!(!receipt.text.lines().skip_while(|line| is_flagged(line)).any(is_flagged), "{}", receipt.text);
    assert_lacks!(receipt.text, "cannot be undone");
    assert_lacks!(world.press(&receipt, "Diff", "=== film.mkv → ").text, "cannot be undone");
    let undone = world.press(&receipt, "Undo", "Undid turn 1.");
    assert!(picture(&world.path("notes")) == before);
    world.press(&undone, "Undo", "Undid turn 2.");
    assert!(picture(&world.path("notes")) == after);

    let receipt = world.ask(&bash("seq 200000 >> latin1.txt"), "latin1.txt changed");
    let undone = world.press(&receipt, "Undo", "Undid turn");
    assert!(picture(&world.path("notes")) == after);
    world.press(&undone, "Undo", "Undid turn");
    assert!(world.read("notes/latin1.txt").ends_with("200000\n"));
}

#[test]
fn large_files_go_back_in_the_right_order_and_nothing_makes_room_for_one_that_is_gone() {
    let world = vault("notes.max_file_mb = 1");
    for (name, byte) in [("b", 1), ("c", 2)] {
        world.put(&format!("notes/{name}"), vec![byte; 1_000_001]);
    }
    fs::set_permissions(world.path("notes/project"), PermissionsExt::from_mode(0o700)).unwrap();
    let before = picture(&world.path("notes"));
    world.run(&bash("mv b a; mv c b; mv project archive"));
    world.press(&world.sees("b → a"), "Undo", "Undid turn 1.");
    assert!(picture(&world.path("notes")) == before);

    let receipt = world.ask(&bash("mv b original; echo small > b"), "b → original");
    fs::remove_file(world.path("notes/original")).unwrap();
    world.press(&receipt, "Undo", "original: it has been moved or deleted since");
    assert_eq!(world.read("notes/b"), "small\n");
}

#[test]
fn history_is_pruned_by_age_and_keeps_what_the_next_undo_needs() {
    let world = World::started("notes.history_retention = '1s'");
    world.put("notes/a.md", "ancient\n");
    world.run(&write("a.md", "current\n"));
    let objects = || {
        Ran::from(
            Command::new("git")
                .current_dir(world.path("state/history.git"))
                .args(["cat-file", "--batch-all-objects", "--batch"])
                .output()
                .unwrap(),
        )
    };
    wait_until("the pruning", || {
        Some(objects().out).is_some_and(|objects| objects.contains("current") && !objects.contains("ancient"))
    });
    world.ask("/undo", "I have changed no notes");
}

#[test]
fn a_move_that_cannot_go_back_keeps_its_copy_and_scratch_files_do_not_block_undo() {
    let world = World::started("");
    world.put("notes/inbox.md", "old\n");
    world.run(&bash("mv inbox.md archive.md"));
    world.run(&(bash("echo x > scratch") + &bash("rm scratch")));
    world.put("notes/inbox.md", "milk\n");
    world.ask("/undo", "archive.md: it was moved here, and cannot go back");
    assert_eq!(world.read("notes/archive.md"), "old\n");
}

#[test]
fn the_daemons_own_writes_are_no_turns_even_during_the_first_snapshot() {
    let world = World::started("notes.log_dir = 'notes/journal'");
    (0..2000).for_each(|n| world.put(&format!("notes/many/{n}.md"), n.to_string()));
    world.put("notes/journal/mine.md", "x\n");
    world.send(&bash("rm journal/mine.md"));
    world.appears("state/history.git");
    world.ask("/note precious", "Noted");
    assert_eq!(world.sees("deleted").text, "⚠️ journal/mine.md +0 −1: deleted");
}

#[test]
fn edit_leaves_a_latin_1_note_unharmed_and_another_agents_change_has_a_receipt() {
    let world = vault("agents.a = { workspace = 'own', sandbox.write = ['notes'] }");
    let edit = tool("edit", json!({ "path": "latin1.txt", "edits": [{ "oldText": "caf", "newText": "th" }] }));
    assert_has!(world.run(&edit), "not UTF-8");
    assert_eq!(fs::read(world.path("notes/latin1.txt")).unwrap(), b"caf\xe9\n");
    world.ask("/agent a", "now talking to a");
    let receipt = world.ask(&(bash("rm ../notes/shopping.md") + &write("../notes/new.md", "x")), "shopping.md +0 −1");
    assert_has!(receipt.text, "new.md +1");
}

#[test]
fn an_undo_never_takes_a_later_line_that_reads_like_its_own() {
    let world = World::started("");
    let names = ["edited.md", "by hand.md", "ticked.md", "back.md", "twice.md"];
    names.iter().for_each(|name| world.put(&format!("notes/{name}"), "- [ ] bread\n"));
    let add_milk = |names: &[&str]| world.run(&String::from_iter(names.iter().map(|name| add(name, "- [ ] milk"))));
    add_milk(&names);
    world.run(&bash("sed -i /milk/d edited.md; sed -i '/milk/s/ ]/x]/' ticked.md"));
    world.put("notes/by hand.md", "- [ ] bread\n");
    world.run(&bash("sed -i /milk/d back.md"));
    world.ask("/undo", "Undid turn 3.");
    add_milk(&names[..3]);
    world.run(&bash("echo '- [ ] milk' >> twice.md; mv edited.md moved.md"));

    let refusals = world.ask("/undo 1", "Undid part of turn 1").text;
    assert_eq!(refusals.matches("the same lines have been edited since").count(), 3, "{refusals}");
    let left = |name: &str| world.read(&format!("notes/{name}.md")).matches("- [ ] milk").count();
    assert_eq!(["moved", "by hand", "ticked", "back", "twice"].map(left), [1, 1, 1, 0, 1]);
}

#[test]
fn a_link_that_a_later_move_has_mended_is_still_the_turns_own() {
    let world = World::started("");
    world.put("notes/Boiler.md", "In the cellar.\n");
    world.put("notes/added.md", "- tea\n");
    world.put("notes/changed.md", "Ask about [the boiler](Boiler.md)\n");
    world.run(
        &(add("added.md", "- see [[Boiler]]") + &bash("sed -i 's/$/ today/' changed.md; echo '[[Boiler]]' > new.md")),
    );
    for (from, to) in [("Boiler", "Cellar/Gas boiler"), ("changed", "Later/changed")] {
        world.run(&tool("move_note", json!({ "from": from, "to": to })));
    }
    let mended = world.read("notes/Later/changed.md");
    assert_has!(mended, "Gas%20boiler.md) today");
    world.ask("/undo 1", "Undid turn 1.");
    assert_eq!(world.read("notes/added.md"), "- tea\n");
    assert_eq!(world.read("notes/Later/changed.md"), mended.replace(" today", ""));
    assert!(!world.exists("notes/new.md"));
}

#[test]
fn a_new_list_under_the_old_name_is_no_edit_of_the_one_that_was_put_away() {
    let world = World::started("");
    world.put("notes/list.md", "- tea\n- rice\n");
    world.run(&add("list.md", "- milk"));
    fs::create_dir(world.path("notes/Archive")).unwrap();
    fs::rename(world.path("notes/list.md"), world.path("notes/Archive/list.md")).unwrap();
    world.run(&bash("echo '- jam' > list.md"));
    world.ask("/undo 1", "Undid turn 1.");
    assert_eq!([world.read("notes/list.md"), world.read("notes/Archive/list.md")], ["- jam\n", "- tea\n- rice\n"]);
}

/// Undoes turn 1, and calls `meanwhile` while the undo waits to write `note`. Returns the report.
fn undo_held_up_at(world: &World, note: &str, meanwhile: impl FnOnce()) -> String {
    // The undo waits for a program that has the note open to write.
    let kept_open = fs::File::options().append(true).open(world.path(&format!("notes/{note}"))).unwrap();
    world.telegram.write(OWNER, "/undo 1");
    let intended = format!("SELECT count(*) FROM journal WHERE NOT is_done AND subject = CAST('{note}' AS BLOB)");
    wait_until("the undo of the note", || world.count(&intended) > 0);
    meanwhile();
    drop(kept_open);
    world.telegram.sees(OWNER, " turn 1").text
}

#[test]
fn an_undo_follows_a_note_that_is_moved_while_it_is_at_work() {
    let world = World::started("");
    let put_away = |name: &str| {
        fs::rename(world.path(&format!("notes/{name}")), world.path(&format!("notes/Archive/{name}"))).unwrap()
    };
    world.put("notes/a.md", "- tea\n");
    world.put("notes/b.md", "- rice\n");
    world.run(&bash("echo '- milk' | tee -a a.md b.md"));
    fs::create_dir(world.path("notes/Archive")).unwrap();
    // To find this one, the undo lists the notes, and so sees the other in its old place.
    put_away("a.md");
    assert_has!(undo_held_up_at(&world, "b.md", || put_away("b.md")), "Undid turn 1.");
    assert_eq!([world.read("notes/Archive/a.md"), world.read("notes/Archive/b.md")], ["- tea\n", "- rice\n"]);
}

#[test]
fn an_undo_looks_again_for_a_note_that_was_on_its_way_while_the_notes_were_listed() {
    let world = World::started("");
    let carry = |from: &str, to: &str| fs::rename(world.path(from), world.path(to)).unwrap();
    world.put("notes/a.md", "- tea\n");
    world.put("notes/b.md", "- rice\n");
    world.run(&bash("echo '- milk' | tee -a a.md b.md"));
    fs::create_dir(world.path("notes/Archive")).unwrap();
    carry("notes/a.md", "notes/Archive/a.md");
    carry("notes/b.md", "b.md");
    assert_has!(undo_held_up_at(&world, "Archive/a.md", || carry("b.md", "notes/Archive/b.md")), "Undid turn 1.");
    assert_eq!(world.read("notes/Archive/b.md"), "- rice\n");
}

#[test]
fn an_undo_does_not_claim_to_have_removed_a_new_note_that_is_moved_while_it_is_at_work() {
    let world = World::started("");
    world.run(&bash("echo '- milk' > a.md"));
    fs::create_dir(world.path("notes/Archive")).unwrap();
    let put_away = || fs::rename(world.path("notes/a.md"), world.path("notes/Archive/a.md")).unwrap();
    assert_has!(undo_held_up_at(&world, "a.md", put_away), "a.md: it has been moved");
    assert_eq!(world.read("notes/Archive/a.md"), "- milk\n");
}

#[test]
fn an_undo_finds_its_line_wherever_it_has_moved_or_says_that_it_cannot() {
    let world = World::started("");
    let names = ["twice.md", "sorted.md", "by hand.md", "twins.md"];
    names.iter().for_each(|name| world.put(&format!("notes/{name}"), "- apples\n- pears\n- tea\n"));
    world.run(&bash("echo '- milk' >> twice.md"));
    world.run(&bash("echo '- milk' | tee -a *.md"));
    world.ask("/undo 1", "Undid turn 1.");
    world.run(&bash("sort -o sorted.md sorted.md"));
    world.put("notes/by hand.md", "- apples\n- milk\n- pears\n- tea\n");
    world.put("notes/twins.md", "- milk\n- apples\n- milk\n- pears\n- tea\n");
    assert_has!(world.ask("/undo 2", "Undid part of turn 2").text, "twins.md: the same lines");
    assert_eq!(names.map(|name| world.read(&format!("notes/{name}")).matches("milk").count()), [0, 0, 0, 2]);
}

#[test]
fn an_undo_leaves_a_heading_that_is_in_use_and_names_the_links_that_it_breaks() {
    let world = World::started("");
    world.put("notes/week.md", "## Monday\n- run\n");
    world.put("notes/Boiler.md", "In the cellar.\n");
    let under_tuesday = |text: &str| tool("add_to_note", json!({ "path": "week", "heading": "Tuesday", "text": text }));
    world.run(&(under_tuesday("- gym") + &bash("mv Boiler.md Heating.md")));
    world.run(&under_tuesday("- [[Heating]]"));
    let expected = world.read("notes/week.md").replace("- gym\n", "");
    assert_has!(world.ask("/undo 1", "Undid turn 1.").text, "Broken link in week.md: Heating");
    assert_eq!(world.read("notes/week.md"), expected);
}
