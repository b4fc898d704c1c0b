//! `[sync]`, against real remotes and a second clone.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, Instant},
};

use crate::support::{git::*, *};

/// It syncs only at its start, after a change, and when it is told to.
const SYNC: &str = "[sync]\nremote = 'remote.git'\nevery = '1h'";

pub fn synced(files: &[(&str, &str)]) -> (World, Laptop) {
    let mut world = World::new(SYNC);
    let laptop = Laptop::with_remote(&world);
    laptop.push(files);
    world.start();
    world.evie_ok(&["sync"]);
    (world, laptop)
}

#[track_caller]
fn assert_clean(world: &World) {
    world.evie_ok(&["sync"]);
    let notes = world.path("notes");
    assert_eq!(git(&notes, &["status", "--short"]), "");
    git(&notes, &["fsck", "--full"]);
    assert_eq!(git(&notes, &["rev-parse", "HEAD"]), git(&world.path("remote.git"), &["rev-parse", "main"]));
}

#[test]
fn empty_notes_are_cloned_and_each_turn_and_undo_is_pushed_and_may_quote_what_was_asked() {
    let (world, laptop) = synced(&[("shopping.md", "tea\n"), ("Reisen/Köln 1.md", "Dom\r\n")]);
    world.reload(&format!("{SYNC}\nchat_text = true"));
    assert_eq!(world.read("notes/Reisen/Köln 1.md"), "Dom\r\n");
    assert_eq!(git(&world.path("notes"), &["status", "--short", "--branch"]), "## main...origin/main");

    world.run(&format!("Add milk\n{}", write("shopping.md", "tea\nmilk\n")));
    laptop.gets("shopping.md", "tea\nmilk\n");
    assert!(laptop.git(&["log", "-1", "--format=%an: %s"]).starts_with("Evie: Add milk"));
    let receipt = world.sees("shopping.md +1");
    assert_lacks!(receipt.text, ".git");
    world.press(&receipt, "Undo", "Undid turn 1");
    laptop.gets("shopping.md", "tea\n");
    assert_eq!(laptop.git(&["log", "-1", "--format=%s"]), "Undo turn 1");

    world.telegram.write(2, &format!("A secret wish\n{}", write("wish.md", "a\n")));
    laptop.gets("wish.md", "a\n");
    assert_eq!(laptop.git(&["log", "-1", "--format=%B"]), "Update the notes for another user");

    let asked = world.model.requests().len();
    world.evie_ok(&["sync"]);
    laptop.push(&[("new.md", "new\n")]);
    world.ask("/sync", "Pulled 1 changed file");
    assert_eq!(world.model.requests().len(), asked);
    assert_clean(&world);

    world.reload("[sync]\nremote = 'remote.git'\nevery = '200ms'");
    for name in ["later.md", "still later.md"] {
        laptop.push(&[(name, "a\n")]);
        world.appears(&format!("notes/{name}"));
    }
}

#[test]
fn what_is_pulled_is_on_no_receipt_and_no_undo_touches_it() {
    let (world, laptop) = synced(&[("shopping.md", "tea\n")]);
    laptop.push(&[("trip.md", "Rome\n")]);
    assert_has!(world.run(&bash(&format!("cd {} && git pull -q", world.path("notes").display()))), "use sync_notes");
    let said = world.run(&(bash("git pull") + &deferred("sync_notes", json!({})) + &bash("echo eggs >> shopping.md")));
    assert_has!(said, "use sync_notes", "Pulled 1 changed file");
    assert_eq!(world.sees("shopping.md +1").text, "shopping.md +1 −0");
    laptop.gets("shopping.md", "tea\neggs\n");
    laptop.push(&[("shopping.md", "tea\neggs\njam\n")]);
    world.evie_ok(&["sync"]);
    world.ask("/undo", "Undid");
    assert_eq!([world.read("notes/shopping.md"), world.read("notes/trip.md")], ["tea\njam\n", "Rome\n"]);

    // In the middle of a command, too.
    laptop.gets("shopping.md", "tea\njam\n");
    world.send(&bash("echo x > begun.md; until [ -e deep/pulled.md ]; do sleep 0.05; done"));
    world.appears("notes/begun.md");
    fs::remove_file(laptop.0.join("trip.md")).unwrap();
    laptop.push(&[("deep/pulled.md", "a\n")]);
    world.evie_ok(&["sync"]);
    assert_eq!(world.sees("begun.md +1").text, "begun.md +1 −0 (new)");
    world.ask("/undo", "Undid");
    assert!(world.exists("notes/deep/pulled.md") && !world.exists("notes/trip.md") && !world.exists("notes/begun.md"));
}

#[test]
fn without_sync_a_pull_in_the_shell_is_not_undone_with_the_rest_of_its_turn() {
    let world = World::started("sandbox.read = ['remote.git']");
    let laptop = Laptop::with_remote(&world);
    laptop.push(&[("shopping.md", "tea\n")]);
    git(&world.path(""), &["clone", "remote.git", "notes"]);
    let (pull, eggs) = (bash("git pull -q 2>&1 | tail"), bash("echo eggs >> shopping.md"));
    assert_has!(world.run(&bash("git pull && echo eggs >> shopping.md")), "as a command of its own");
    assert_lacks!(world.run(&bash("cat <<END\ngit pull\nEND")), "Nothing was run");
    for (name, lines) in [("one.md", format!("{pull}{eggs}")), ("two.md", format!("{eggs}{pull}"))] {
        laptop.push(&[(name, "a\n")]);
        assert_eq!(world.ask(&lines, "shopping.md +1 −0").text, "shopping.md +1 −0");
        assert_eq!(world.sees(&format!("{name} +1")).text, format!("Pulled with git:\n{name} +1 −0 (new)"));
        world.ask("/undo", "Undid");
        assert_eq!([world.read("notes/shopping.md"), world.read(&format!("notes/{name}"))], ["tea\n", "a\n"]);
    }
    world.ask("/changes", ": git pull");
    world.press(&world.sees("two.md +1"), "Undo", "Undid");
    assert!(!world.exists("notes/two.md"));
}

#[test]
fn the_agents_own_use_of_git_warns_only_of_what_can_run_code() {
    let world = World::started("");
    let laptop = Laptop::with_remote(&world);
    laptop.push(&[("a.md", "a\n")]);
    git(&world.path(""), &["clone", "remote.git", "notes"]);
    world.run(&bash("git switch -c other origin/main && echo b >> a.md && git commit -am b && git gc -q"));
    assert_eq!(world.sees("a.md +1").text, "a.md +1 −0");
    assert_eq!(git(&world.path("notes"), &["log", "-1", "--format=%s"]), "b");
    for risky in ["git config core.fsmonitor x", "echo x > .git/hooks/pre-push", "git remote set-url origin /a"] {
        world.ask(&bash(risky), "⚠️ .git changed: programs run code");
    }
}

#[test]
fn a_repository_stays_a_normal_one_with_its_commits_and_ignore_rules() {
    let world = World::new(SYNC);
    let laptop = Laptop::with_remote(&world);
    let notes = world.path("notes");
    laptop.push(&[(".gitignore", "\u{feff}*.tmp\r\n"), (".gitattributes", "*.bat eol=crlf\n"), ("old/a.md", "a\n")]);
    git(&world.path(""), &["clone", "remote.git", "notes"]);
    world.put("notes/kept.tmp", "tracked all the same\n");
    git(&notes, &["add", "--force", "kept.tmp"]);
    git(&notes, &["commit", "-m", "By hand"]);
    git(&notes, &["gc", "--quiet"]);
    world.put("notes/.git/info/exclude", "private/\nlinked\n");
    world.link("notes/linked", "/nowhere");
    for path in ["scratch.tmp", "private/diary.md", "private/pulled.md", "new.md"] {
        world.put(&format!("notes/{path}"), "here\n");
    }
    fs::remove_dir_all(laptop.0.join("old")).unwrap();
    std::os::unix::fs::symlink("/etc/passwd", laptop.0.join("link")).unwrap();
    laptop.put("run.sh", "#!/bin/sh\n");
    fs::set_permissions(laptop.0.join("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    laptop.push(&[("old", "now a file\n"), ("run.bat", "a\r\n"), ("private/pulled.md", "there\n")]);
    laptop.push(&[("linked/a.md", "a\n")]);

    // It needs no daemon.
    assert_has!(world.evie_ok(&["sync"]), "and pushed");
    laptop.gets("new.md", "here\n");
    assert_has!(laptop.git(&["log", "--format=%s"]), "By hand");
    assert_has!(laptop.git(&["ls-files"]), "kept.tmp");
    assert_lacks!(laptop.git(&["ls-files"]), "scratch", "diary");
    assert_eq!([world.read("notes/old"), world.read("notes/run.bat")], ["now a file\n", "a\r\n"]);
    assert_eq!(fs::read_link(notes.join("link")).unwrap(), Path::new("/etc/passwd"));
    let private = notes.join("private").read_dir().unwrap().map(|it| fs::read_to_string(it.unwrap().path()).unwrap());
    assert_eq!(private.filter(|text| text == "here\n").count(), 2, "an ignored file was overwritten");
    assert_clean(&world);
    assert_lacks!(git(&notes, &["ls-files"]), "set aside");

    for round in 0..35 {
        world.put("notes/new.md", format!("{round}\n"));
        world.evie_ok(&["sync"]);
    }
    assert!(notes.join(".git/objects/pack").read_dir().unwrap().count() < 60);
    assert_clean(&world);

    world.put("notes/.gitattributes", "*.key filter=git-crypt\n");
    world.put("notes/bank.key", "plain\n");
    assert_has!(world.evie(&["sync"]).err, "bank.key needs git's filter git-crypt");
    fs::remove_file(notes.join("bank.key")).unwrap();
    git(&notes, &["switch", "-c", "draft"]);
    assert_has!(world.evie(&["sync"]).err, "on the branch draft, and I sync main");
}

#[test]
fn notes_that_were_never_in_git_join_an_empty_remote_or_a_full_one_but_no_unrelated_history() {
    let world = World::new(SYNC);
    let laptop = Laptop::with_remote(&world);
    assert_has!(world.evie_ok(&["sync"]), "in sync already");
    world.put("notes/a.md", "a\n");
    world.evie_ok(&["sync"]);
    laptop.gets("a.md", "a\n");

    laptop.push(&[("b.md", "b\n")]);
    fs::remove_dir_all(world.path("notes/.git")).unwrap();
    world.put("notes/c.md", "c\n");
    for arguments in [&["init"][..], &["add", "."], &["commit", "-m", "Another history"]] {
        git(&world.path("notes"), arguments);
    }
    assert_has!(world.evie(&["sync"]).err, "shares no commit", "move the notes' .git away");
    fs::remove_dir_all(world.path("notes/.git")).unwrap();
    fs::remove_dir_all(world.path("state/mirrors")).unwrap();
    assert_clean(&world);
    assert_eq!(git(&world.path("notes"), &["ls-files"]), "a.md\nb.md\nc.md");
}

#[test]
fn what_somebody_has_begun_with_git_in_the_notes_is_not_pushed_by_mistake() {
    let world = World::new(SYNC);
    let (laptop, notes) = (Laptop::with_remote(&world), world.path("notes"));
    laptop.push(&[(".gitignore", "theirs/\n"), ("a.md", "a\n"), ("secret.md", "a\n")]);
    for (path, content) in [(".gitignore", "ours/\n"), ("theirs/a.md", "a\n"), ("ours/a.md", "a\n")] {
        world.put(&format!("notes/{path}"), content);
    }
    world.evie_ok(&["sync"]);
    git(&notes, &["rm", "--cached", "secret.md"]);
    world.put("notes/.gitignore", world.read("notes/.gitignore") + "secret.md\n");
    world.put("notes/secret.md", "changed\n");
    assert_clean(&world);
    assert_eq!(git(&notes, &["ls-files"]), ".gitignore\na.md");

    world.put("notes/a.md", "stashed\n");
    git(&notes, &["stash"]);
    world.put("notes/a.md", "committed\n");
    git(&notes, &["commit", "-am", "By hand"]);
    assert!(!try_git(&notes, &["stash", "pop"]).ok);
    assert_has!(world.evie(&["sync"]).err, "Git has left a conflict in a.md");
    git(&notes, &["reset", "--hard"]);

    // A member can write this, and must not stop the sync by it.
    world.put("notes/Shared/.gitattributes", "a.md filter=lfs\nb.md working-tree-encoding\n");
    world.put("notes/Shared/a.md", "a\n");
    world.put("notes/Shared/b.md", "ab\n");
    assert_has!(world.evie_ok(&["sync"]), "Pushed", ".gitignore: Shared/a.md");
    assert_has!(git(&notes, &["ls-files"]), "Shared/b.md");
    // The test's own git would stumble over it.
    world.put("notes/Shared/.gitattributes", "\n");
    world.evie_ok(&["sync"]);

    git(&notes, &["config", "filter.vault.clean", "base64"]);
    world.put("notes/.git/info/attributes", "diary.md filter=vault\n");
    world.put("notes/diary.md", "in the clear\n");
    fs::File::open(notes.join("diary.md"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH + Duration::from_secs(9))
        .unwrap();
    git(&notes, &["add", "diary.md"]);
    git(&notes, &["commit", "-m", "Encrypted"]);
    assert_has!(world.evie(&["sync"]).err, "diary.md needs git's filter vault");
}

#[test]
fn slips_and_accidents_are_named_before_they_reach_the_other_devices() {
    let mut world = World::new(&format!("{SYNC}\nbranch = 'master'"));
    let laptop = Laptop::with_remote(&world);
    let names = Vec::from_iter((0..20).map(|number| format!("many/{number}.md")));
    names.iter().for_each(|name| laptop.put(name, name));
    laptop.push(&[("windows.md", "\u{feff}a\r\nb\r\n"), ("unix.md", "a\nb\nc\n")]);
    world.put("notes/windows.md", "a\nb\n");
    assert_has!(world.evie(&["sync"]).err, "no branch master, only main");
    world.configure(SYNC);
    world.put("notes/.gitignore", b"\xff\xfea\0\r\0\n\0");
    assert_has!(world.evie(&["sync"]).err, "Save it as UTF-8");
    world.put("notes/.gitignore", "");
    world.evie_ok(&["sync"]);
    laptop.git(&["pull"]);
    laptop.push(&[("unix.md", "A\r\nb\r\nc\r\n")]);
    world.put("notes/unix.md", "a\nb\nC\n");
    assert_lacks!(world.evie_ok(&["sync"]), "conflict");
    assert_eq!(world.read("notes/unix.md"), "A\r\nb\r\nC\r\n");

    world.start();
    world.run(&bash("mv many moved"));
    laptop.gets("moved/0.md", "many/0.md");
    world.run(&bash("rm -r moved"));
    world.sees("Most of the notes are gone here");
    assert_has!(git(&world.path("remote.git"), &["ls-tree", "main"]), "moved");
    world.ask("/sync", "Deleted or moved here: 20 files");
    world.sees("The notes are in sync again");

    fs::rename(world.path("remote.git"), world.path("away.git")).unwrap();
    assert!(!world.evie(&["sync"]).ok);
    world.status_says("sync: There is no repository");
    world.configure("sync.remote = 'example.org/me/notes'");
    assert_has!(world.evie(&["check"]).err, "lacks its https://");
}

#[test]
fn what_was_ignored_or_purged_does_not_come_back_to_the_remote() {
    let mut world = World::new(SYNC);
    let laptop = Laptop::with_remote(&world);
    let rules = "*.md\n!*.md\n";
    laptop.push(&[(".gitignore", rules), ("app/.gitignore", "my *\n"), ("dose.md", "Dose: 10")]);
    world.put("notes/app/my [key]", "secret\n");
    world.put("notes/dose.md", "Dose: 1");
    world.evie_ok(&["sync"]);
    assert_eq!(world.read(&format!("notes/{}", copy_of(&world, "dose").unwrap())), "Dose: 1");
    laptop.git(&["pull"]);
    laptop.git(&["mv", "app", "renamed"]);
    laptop.push(&[(".gitignore", &format!("{rules}diary.md\n"))]);
    world.put("notes/.gitignore", format!("{rules}tax.md\n"));
    world.evie_ok(&["sync"]);
    ["notes/diary.md", "notes/tax.md"].iter().for_each(|path| world.put(path, "private\n"));
    world.start();
    world.sees("dropped the rule that ignored app/my [key]");
    assert_clean(&world);
    assert_lacks!(git(&world.path("notes"), &["log", "--name-only"]), "key", "diary", "tax");

    world.put("notes/pin.md", "4711\n");
    world.evie_ok(&["sync"]);
    git(&world.path("remote.git"), &["update-ref", "refs/heads/main", "main^"]);
    world.restart();
    world.sees("Commits have been removed from the remote");
    git(&world.path("notes"), &["fetch"]);
    git(&world.path("notes"), &["reset", "--keep", "origin/main"]);
    world.run(&write("a.md", "a\n"));
    laptop.gets("a.md", "a\n");
    assert_lacks!(laptop.git(&["log", "--name-only"]), "pin.md");
}

fn copy_of(world: &World, stem: &str) -> Option<String> {
    let mut names = world.path("notes").read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names.find(|name| name.starts_with(&format!("{stem} (conflict")))
}

#[test]
fn edits_on_both_sides_merge_and_a_real_conflict_is_told_once_and_settled_by_a_press() {
    let note = |first: &str, middle: &str, last: &str| format!("{first}\n1\n2\n3\n4\n{middle}\n5\n6\n7\n8\n{last}\n");
    let base = note("top", "at noon", "end");
    let names = ["theirs.md", "ours.md", "merged.md", "edited.md"];
    let others = [("list.md", "tea"), ("gone.md", "a\n"), ("moved.md", "1\n2\n3\n4\n5\n6\n"), ("photo.png", "\0a")];
    let (mut world, laptop) = synced(&[names.map(|name| (name, &*base)), others].concat());
    for name in names {
        laptop.put(name, note("TOP", "at one", "end"));
        world.put(&format!("notes/{name}"), note("top", "at two", "END"));
    }
    laptop.git(&["rm", "gone.md"]);
    laptop.git(&["mv", "moved.md", "elsewhere.md"]);
    laptop.put("elsewhere.md", "1\n2\n3\n4\n5\n6\nthere\n");
    laptop.push(&[
        ("list.md", "tea\nmilk"),
        ("both.md", "beside\n"),
        ("photo.png", "\0b"),
        ("both/inside.md", "inside\n"),
    ]);
    for (name, content) in [("list.md", "tea\neggs"), ("gone.md", "a\nb\n"), ("photo.png", "\0c"), ("both", "file\n")] {
        world.put(&format!("notes/{name}"), content);
    }
    world.put("notes/moved.md", "1\n2\n3\n4\n5\n6\n7\n");
    assert_has!(world.evie_ok(&["sync"]), "Still to be settled: 6 files");
    let read = |world: &World, name: &str| world.read(&format!("notes/{name}"));
    assert_eq!(["list.md", "gone.md", "moved.md"].map(|name| read(&world, name)), ["tea\nmilk\neggs", "a\nb\n", ""]);
    assert_eq!(read(&world, "elsewhere.md"), "1\n2\n3\n4\n5\n6\nthere\n7\n");
    assert_eq!(["photo", "both"].map(|stem| read(&world, &copy_of(&world, stem).unwrap())), ["\0c", "file\n"]);

    let [theirs, ours, merged, edited] = names.map(|name| world.sees(&format!("{name} was changed both here and")));
    assert_has!(theirs.text, "-at one", "+at two");
    world.settle();
    world.restart();
    world.evie_ok(&["sync"]);
    world.settle();
    assert_eq!(world.telegram.count(OWNER, "was changed both"), 6);

    world.telegram.press(&theirs, "Keep the other device's");
    world.telegram.press(&ours, "Keep the one from here");
    laptop.gets("ours.md", &note("TOP", "at two", "END"));
    laptop.gets("theirs.md", &note("TOP", "at one", "END"));
    assert_eq!([copy_of(&world, "theirs"), copy_of(&world, "ours")], [None, None]);

    world.put("notes/edited.md", "since\n");
    world.press(&edited, "Keep the one from here", "edited.md has been edited since");
    assert_eq!(read(&world, "edited.md"), "since\n");

    world.telegram.press(&merged, "Merge them");
    assert_has!(
        world.model.asked("Leave no conflict markers").prompt(),
        "notes/merged.md",
        copy_of(&world, "merged").unwrap()
    );
    assert_clean(&world);
}

#[test]
fn offline_she_commits_and_answers_and_a_push_that_lost_a_race_is_merged_and_not_forced() {
    let (world, laptop) = synced(&[("a.md", "a\n")]);
    fs::rename(world.path("remote.git"), world.path("away.git")).unwrap();
    for name in ["b.md", "c.md"] {
        world.run(&write(name, "x\n"));
        wait_until("the commit", || git(&world.path("notes"), &["log", "-1", "--format=%s"]).contains(name));
    }
    world.status_says("There is no repository");
    world.sees("I cannot sync the notes. There is no repository");
    assert!(!world.evie(&["sync"]).ok);
    world.settle();
    assert_eq!(world.telegram.count(OWNER, "I cannot sync"), 1);

    // The hook lets the laptop's push in just ahead of Evie's, and holds hers until the test has had an answer.
    laptop.put("d.md", "d\n");
    laptop.git(&["add", "."]);
    laptop.git(&["commit", "-m", "Racing"]);
    laptop.git(&["push", "../away.git", "HEAD:refs/heads/ahead"]);
    let hook = "#!/bin/sh\nrm \"$0\"; touch ../pushing; until [ -e ../go ]; do sleep 0.05; done\n\
                env -u GIT_QUARANTINE_PATH git update-ref refs/heads/main ahead";
    world.script("away.git/hooks/pre-receive", hook);
    fs::rename(world.path("away.git"), world.path("remote.git")).unwrap();
    world.run(&write("e.md", "x\n"));
    world.appears("pushing");
    world.ask("/sync", "I am syncing");
    world.ask("hi", "echo: hi");
    world.put("go", "");
    world.sees("The notes are in sync again.");
    world.sees("The notes are in sync already.");
    laptop.gets("e.md", "x\n");
    assert_has!(laptop.git(&["log", "--format=%s"]), "Update b.md", "Update c.md", "Racing");
    assert_clean(&world);
}

#[test]
fn nothing_in_the_notes_runs_a_program_or_changes_the_destination() {
    let (world, laptop) = synced(&[("a.md", "a\n")]);
    let notes = world.path("notes");
    git(&world.path(""), &["init", "--bare", "wrong.git"]);
    git(&notes, &["clone", "../remote.git", "sub"]);
    git(&notes, &["add", "sub"]);
    git(&notes, &["commit", "-m", "A submodule"]);
    // In the notes, where even a confined program could leave its mark.
    world.script("notes/.git/evil", &format!("#!/bin/sh\ntouch {}/ran\ncat", notes.display()));
    let (evil, wrong, right) = (notes.join(".git/evil"), world.path("wrong.git"), world.path("remote.git"));
    let (evil, wrong, right) = (evil.display(), wrong.display(), right.display());
    let config = format!(
        "[core]\nfsmonitor = {evil}\nsshCommand = {evil}\nworktree = /etc\n[filter \"evil\"]\nclean = {evil}\n\
         smudge = {evil}\n[merge \"evil\"]\ndriver = {evil}\n[credential]\nhelper = {evil}\n[commit]\ngpgSign = true\n\
         [gpg]\nprogram = {evil}\n[remote \"origin\"]\npushurl = {wrong}\nuploadpack = {evil}\n\
         [url \"{wrong}\"]\ninsteadOf = {right}\n"
    );
    for repository in ["notes", "notes/sub"] {
        world.put(&format!("{repository}/.git/config"), world.read(&format!("{repository}/.git/config")) + &config);
        world.put(&format!("{repository}/.gitattributes"), "* filter=evil merge=evil\n");
        fs::create_dir_all(world.path(&format!("{repository}/.git/hooks"))).unwrap();
        for hook in
            ["pre-commit", "pre-push", "post-merge", "post-checkout", "reference-transaction", "post-index-change"]
        {
            world.link(&format!("{repository}/.git/hooks/{hook}"), notes.join(".git/evil"));
        }
        world.put(&format!("{repository}/a.md"), "a\nhere\n");
    }
    world.put("notes/.gitmodules", format!("[submodule \"sub\"]\npath = sub\nurl = {wrong}\nupdate = !{evil}\n"));
    laptop.push(&[("a.md", "there\na\n")]);
    world.evie_ok(&["sync"]);
    laptop.gets("a.md", "there\na\nhere\n");
    assert!(!world.exists("notes/ran"));
    assert_eq!(git(&world.path("wrong.git"), &["for-each-ref"]), "");

    // Nor can the notes' objects be made to lead to another repository's.
    git(&world.path(""), &["clone", "remote.git", "private"]);
    git(&world.path("private"), &["commit", "--allow-empty", "-m", "A canary"]);
    world.put("notes/.git/refs/heads/main", git(&world.path("private"), &["rev-parse", "HEAD"]));
    fs::remove_dir_all(notes.join(".git/objects")).unwrap();
    world.link("notes/.git/objects", world.path("private/.git/objects"));
    assert!(!world.evie(&["sync"]).ok);
    assert_lacks!(git(&world.path("remote.git"), &["log", "--format=%s"]), "canary");

    for (remote, problem) in [("notes/r.git", "an agent can write"), ("https://me:sesame@host/r", "no password")] {
        world.configure(&format!("sync.remote = '{remote}'"));
        assert_has!(world.evie(&["check"]).err, problem);
    }
}

#[test]
fn over_ssh_she_makes_a_key_or_takes_one_and_refuses_a_changed_host_key() {
    let mut sshd = Sshd::start();
    let mut world = World::new("");
    let laptop = Laptop::with_remote(&world);
    laptop.push(&[("a.md", "a\n")]);
    let config = format!("[sync]\nevery = '1h'\nremote = '{}'\n", sshd.url(&world.path("remote.git")));
    world.configure(&config);
    world.start();
    let told = world.sees("Add it there as a deploy key").text;
    assert_has!(world.evie(&["doctor"]).out, "does not know my ssh key");
    sshd.allow(told.lines().last().unwrap());
    world.ask("/sync", "Pulled 1");
    assert_has!(world.evie(&["doctor"]).out, "the remote answers");

    // As it is after a trip through a Windows editor.
    sshd.allow(&make_key(&world.path("made")));
    world.put("my key", format!("\u{feff}{}", world.read("made").trim().replace('\n', " \r\n")));
    world.reload(&format!("{config}ssh_key_file = 'my key'"));
    let said = world.run(&(write("b.md", "b\n") + &bash("cat ../my\\ key ../state/ssh/* ../state/mirrors/*.key")));
    assert_lacks!(said, "PRIVATE KEY");
    laptop.gets("b.md", "b\n");

    world.evie_ok(&["sync"]);
    sshd.restart_with_new_host_key();
    world.run(&write("c.md", "c\n"));
    assert_has!(world.sees("has changed, so I refuse to connect").text, "state/ssh/known_hosts");
    assert_lacks!(git(&world.path("remote.git"), &["ls-tree", "main"]), "c.md");
    world.put("state/ssh/known_hosts", "");
    world.evie_ok(&["sync"]);
    laptop.gets("c.md", "c\n");
}

#[test]
fn over_https_the_certificate_is_checked_and_the_token_is_written_nowhere() {
    let gitea = Gitea::start("https");
    let mut world = World::new(&format!("[sync]\nremote = '{}'\ntoken = '${{NOTES_ACCESS}}'", gitea.url()));
    world.add_env("NOTES_ACCESS=not-the-token");
    assert_has!(world.evie(&["sync"]).err, "certificate");
    world.add_env(&format!("SSL_CERT_FILE={}", gitea.certificate().display()));
    assert_has!(world.evie(&["sync"]).err, "refuses the token");
    world.put(".env", world.read(".env").replace("not-the-token", &gitea.token));
    world.start();
    world.appears("notes/README.md");
    assert_lacks!(world.run(&(write("a.md", "a\n") + &bash("env; cat .git/config"))), gitea.token);
    gitea.laptop(&world).gets("a.md", "a\n");
    let mut grep = std::process::Command::new("grep");
    let found =
        Ran::from(grep.args(["-rl", &gitea.token, "notes", "state"]).current_dir(world.path("")).output().unwrap());
    assert_eq!(found.out, "");
    assert_lacks!(world.log(), gitea.token);
}

/// `EVIE_CHAOS=long` makes it ten times as long.
#[test]
fn random_edits_on_both_sides_and_kills_end_with_both_the_same_and_no_line_lost() {
    let mut dice = Dice(std::env::var("EVIE_CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let rounds = if std::env::var("EVIE_CHAOS").is_ok_and(|length| length == "long") { 300 } else { 30 };
    let (mut world, laptop) = synced(&[("0.md", "start\n")]);
    // The laptop keeps both sides of its own conflicts.
    laptop.put(".git/info/attributes", "* merge=union\n");
    let exchange = || {
        if !try_git(&laptop.0, &["pull", "--no-rebase", "--no-edit", "-Xno-renames"]).ok {
            laptop.git(&["commit", "--all", "--no-edit"]);
        }
        try_git(&laptop.0, &["push"]).ok
    };
    let name = |dice: &mut Dice| format!("{}{}.md", ["", "folder/"][dice.roll(2)], dice.roll(4));
    let mut written = Vec::new();
    let mut one_sync = Duration::ZERO;
    for round in 0..rounds {
        // The kill falls anywhere in a sync of the last round's edits, however fast the machine is.
        if round % 4 == 1 {
            let began = Instant::now();
            world.evie_ok(&["sync"]);
            one_sync = began.elapsed();
        }
        std::thread::sleep(one_sync * dice.roll(100) as u32 / 100);
        world.kill();
        wait_until("git to end", || world.children().is_empty());
        for (side, dir) in [("here", world.path("notes")), ("there", laptop.0.clone())] {
            fs::create_dir_all(dir.join("folder")).unwrap();
            if dice.roll(3) == 0 {
                let _ = fs::rename(dir.join(name(&mut dice)), dir.join(format!("moved {side} {round}.md")));
            }
            for edit in 0..dice.roll(6) {
                let (path, mark) = (dir.join(name(&mut dice)), format!("<{side} {round}.{edit}>"));
                let mut lines = Vec::from_iter(fs::read_to_string(&path).unwrap_or_default().lines().map(String::from));
                let at = dice.roll(lines.len() + 1);
                match lines.get_mut(at).filter(|_| dice.roll(3) == 0) {
                    Some(line) => line.push_str(&mark),
                    None => lines.insert(at, mark.clone()),
                }
                fs::write(path, lines.join("\n") + "\n").unwrap();
                written.push(mark);
            }
        }
        laptop.git(&["add", "--all"]);
        laptop.git(&["commit", "--allow-empty", "-m", "Edits"]);
        unlock_remote(&world);
        exchange();
        world.start();
    }
    wait_until("the laptop's push", exchange);
    assert_clean(&world);
    exchange();
    let all = texts(&world.path("notes"), "*.md");
    assert_eq!(all, texts(&laptop.0, "*.md"));
    let text: String = all.into_values().collect();
    assert_eq!(Vec::from_iter(written.iter().filter(|mark| !text.contains(*mark))), [""; 0]);
    assert_lacks!(text, "<<<<<<<", "=======");
    assert!(git(&world.path("notes"), &["log", "--merges", "--author=Evie", "--oneline"]).lines().count() > 0);
}

#[test]
fn keys_and_chat_text_stay_here_until_the_owner_says_otherwise() {
    let mut world = World::new(SYNC);
    Laptop::with_remote(&world);
    world.put("notes/.env", "TOKEN=abc\n");
    world.put("notes/.env.example", "TOKEN=\n");
    make_key(&world.path("notes/deploy"));
    world.put("notes/keys/id_ed25519", "key\n");
    world.start();
    let remote = world.path("remote.git");
    let add = |text: &str| tool("add_to_note", json!({ "path": "list.md", "text": text }));
    world.run(world.model.plan("My PIN is 4711, do not write that down. Add flowers", &add("flowers")));
    world.evie_ok(&["sync"]);
    assert_eq!(git(&remote, &["ls-tree", "-r", "--name-only", "main"]).trim(), ".env.example\ndeploy.pub\nlist.md");
    assert_has!(world.sees("sync.secret_files").text, ".env", "deploy", "keys/id_ed25519");
    let log = git(&remote, &["log", "-p", "main"]);
    assert!(log.contains("flowers") && !log.contains("PIN"), "{log}");

    world.reload(&format!("{SYNC}\nchat_text = true\nsecret_files = ['.env']"));
    world.run(world.model.plan("Add tulips please", &add("tulips")));
    world.evie_ok(&["sync"]);
    let log = git(&remote, &["log", "-p", "main"]);
    assert_has!(log, "Add tulips please", "TOKEN=abc");
    assert_lacks!(log, "PRIVATE KEY");
}

#[test]
fn a_message_that_has_failed_is_not_pushed_and_can_still_be_retried() {
    let mut world = World::new(SYNC);
    Laptop::with_remote(&world);
    world.put("notes/list.md", "- flowers\n");
    world.start();
    let refuse = |_: &model::Request| Some(Reply::Status(401, "no".into()));
    world.model.script(refuse);
    let failed = world.ask("My PIN is 4711", "I could not answer");
    assert_lacks!(failed.text, "inbox.md");
    world.evie_ok(&["sync"]);
    let log = git(&world.path("remote.git"), &["log", "-p", "main"]);
    assert!(log.contains("flowers") && !log.contains("PIN"), "{log}");
    world.model.script(|_| None);
    world.press(&failed, "Retry", "echo: My PIN is 4711");

    world.reload(&format!("{SYNC}\nchat_text = true"));
    world.model.script(refuse);
    world.ask("Buy tulips", "kept in inbox.md");
}

#[test]
fn a_daily_log_in_the_notes_is_not_pushed() {
    let mut world = World::new(&format!("notes.log_dir = 'notes/Log'\n{SYNC}"));
    Laptop::with_remote(&world);
    world.start();
    world.run(world.model.plan("My PIN is 4711. Add flowers", &write("list.md", "flowers\n")));
    let logs = || world.path("notes/Log").read_dir().into_iter().flatten().flatten();
    wait_until("the log", || logs().any(|log| fs::read_to_string(log.path()).unwrap().contains("My PIN")));
    world.evie_ok(&["sync"]);
    let pushed = git(&world.path("remote.git"), &["log", "-p", "main"]);
    assert!(pushed.contains("flowers") && !pushed.contains("PIN"), "{pushed}");
}

#[test]
fn each_remote_gets_its_own_key_and_the_one_that_all_shared_keeps_working() {
    let sshd = Sshd::start();
    let world = World::new("");
    Laptop::with_remote(&world);
    git(&world.path(""), &["init", "-q", "--bare", "site.git"]);
    let [notes, site] = ["remote.git", "site.git"].map(|name| sshd.url(&world.path(name)));
    world.configure(&format!("[sync]\nremote = '{notes}'\n[[repo]]\nname = 'site'\nurl = '{site}'"));
    world.put("state/ssh/known_hosts", "");
    let shared = make_key(&world.path("state/ssh/id_ed25519"));
    let told = world.evie(&["doctor"]).out;
    let keys = Vec::from_iter(
        told.split("ssh-ed25519 ").skip(1).map(|rest| format!("ssh-ed25519 {}", rest.split(' ').next().unwrap())),
    );
    assert!(keys.len() == 2 && keys[0] != keys[1], "{told}");
    let answering = || world.evie(&["doctor"]).out.matches("the remote answers").count();
    sshd.allow(&shared);
    assert_eq!(answering(), 2);

    // GitHub lets a deploy key in, and then shows it only its own repository.
    let only = |key: &str, name: &str| {
        let check = format!(
            "case $SSH_ORIGINAL_COMMAND in *{name}*) eval $SSH_ORIGINAL_COMMAND;; *) echo ERROR: Repository not found. >&2;; esac"
        );
        format!("command=\"{check}\" {}\n", key.trim())
    };
    sshd.allow(&only(&shared, "remote.git"));
    assert_has!(world.evie(&["doctor"]).out, "Sync: the remote answers", &keys[1]);
    sshd.allow(&(only(&shared, "remote.git") + &only(&keys[1], "site.git")));
    assert_eq!(answering(), 2);
}
