//! `evie backup`, `evie restore`, and the nightly copies of the database.

use std::{
    fs,
    os::unix::{
        fs::{FileExt, PermissionsExt},
        process::CommandExt,
    },
    process::Command,
};

use crate::{
    clock::{set_clock, start_at},
    household::{ask, join},
    support::{
        docker::output_of,
        session::{Session, http},
        *,
    },
};

const ALEX: i64 = 71;

fn shown(world: &World, relative: &str) -> String {
    world.path(relative).display().to_string()
}

/// With a reminder, a change to undo, a member's note, and two scripts. Its backup is `backup.tar`.
fn lived_in(flags: &[&str]) -> (World, Shown, String) {
    let mut world = World::new("");
    world.script("scripts/hello.sh", "#!/bin/sh\necho \"hello $GREETED\"");
    world.add_env("# Mine\nGREETED='the world'");
    world.configure(&format!("members_dir = 'members'\n{}", yearly("hello", "message = 'scripts/hello.sh'")));
    world.put("notes/a.md", "old\n");
    world.put(&format!("notes/{}/ü \n.md", "long name ".repeat(20)), "odd");
    world.link("notes/link.md", "a.md");
    world.link("notes/outside", "../scripts");
    world.start();
    let reminder = tool("add_schedule", json!({ "name": "passport", "at": "2099-03-01 17:00", "message": "Renew it" }));
    world.run(&format!("the word is quince\n{}{reminder}", write("a.md", "new\n")));
    let receipt = world.sees("a.md +1 −1");
    join(&world, ALEX, "Alex");
    ask(&world, ALEX, ALEX, &write("diary.md", "Dear diary"), "done:");
    world.settle();
    let said = world.evie_ok(&[&["backup", &shown(&world, "backup.tar")], flags].concat());
    world.stop();
    (world, receipt, said)
}

fn wipe(world: &World) {
    ["notes", "state", "members", "scripts"].iter().for_each(|dir| fs::remove_dir_all(world.path(dir)).unwrap());
    ["config.toml", ".env"].iter().for_each(|file| fs::remove_file(world.path(file)).unwrap());
}

fn files_in(world: &World, relative: &str) -> String {
    output_of(
        Command::new("sh")
            .args(["-c", "find . -type f ! -name lock -exec cksum {} + | sort"])
            .current_dir(world.path(relative)),
    )
}

#[test]
fn a_backup_says_what_it_holds_and_restores_to_other_paths_on_an_empty_machine() {
    let (mut world, receipt, said) = lived_in(&[]);
    assert_has!(
        said,
        "the config",
        "notes/outside leads to",
        ".env",
        "scripts, and keys that the config names: 1 file",
        "members' notes: 1 file",
        "your notes: 2 files"
    );
    assert_eq!(world.path("backup.tar").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let notes = files_in(&world, "notes");
    wipe(&world);
    let places =
        ["notes", "state", "members"].map(|name| [format!("--{name}-dir"), shown(&world, &format!("new/{name}"))]);
    let restored = world
        .command(&["restore", "-"])
        .args(places.concat())
        .stdin(fs::File::open(world.path("backup.tar")).unwrap())
        .output();
    let restored = Ran::from(restored.unwrap());
    assert!(restored.ok && restored.err.is_empty(), "{}", restored.err);
    assert_has!(restored.out, shown(&world, "new/notes"), "Now start Evie");
    assert_eq!(files_in(&world, "new/notes"), notes);
    assert!(world.path("new/notes/link.md").is_symlink() && !world.exists("state") && !world.exists("notes"));
    assert_has!(world.read(".env"), "# Mine");

    world.start();
    world.ask("hello again", "echo: hello again");
    assert!(world.model.last().contains("quince"));
    assert_eq!(world.evie_ok(&["prompt", "hello"]), "hello the world\n");
    assert_has!(world.ask("/schedules", "Renew it").text, "2099");
    world.press(&receipt, "Undo", "Undid turn");
    assert_eq!(world.read("new/notes/a.md"), "old\n");
    assert_has!(ask(&world, ALEX, ALEX, &tool("read", json!({ "path": "diary.md" })), "done:").text, "Dear diary");
    assert_has!(ask(&world, ALEX, ALEX, "/undo", "Undid turn").text, "diary.md");
}

#[test]
fn a_restore_overwrites_nothing_unasked_and_keeps_what_it_replaces() {
    let (mut world, ..) = lived_in(&[]);
    let backup = shown(&world, "backup.tar");
    world.start();
    assert_has!(world.evie(&["restore", &backup, "--overwrite"]).err, "stop Evie first");
    world.run(&format!("{}{}", write("a.md", "later\n"), write("b.md", "kept\n")));
    world.stop();
    fs::remove_file(world.path("state/cache")).unwrap();
    let before = files_in(&world, "");
    let refused = world.evie(&["restore", &backup]);
    assert_has!(refused.err, "nothing was restored", "the state in", "notes/a.md", "--overwrite");
    assert_lacks!(refused.err, "hello.sh", "diary.md");
    assert_eq!(files_in(&world, ""), before);

    let said = world.evie_ok(&["restore", &backup, "--overwrite"]);
    let aside = said.split_once("is now in ").unwrap().1.split(". Remove").next().unwrap();
    assert_eq!(fs::read_to_string(format!("{aside}{}", shown(&world, "notes/a.md"))).unwrap(), "later\n");
    assert_eq!((world.read("notes/a.md"), world.read("notes/b.md")), ("new\n".into(), "kept\n".into()));
    world.start();
    world.ask("hello again", "echo: hello again");
    assert!(world.model.last().contains("quince") && !world.model.last().contains("kept"));
}

#[test]
fn a_folder_that_cannot_be_written_stops_a_restore_before_it_changes_anything() {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    let (world, ..) = lived_in(&[]);
    let set_mode = |mode| fs::set_permissions(world.path("scripts"), fs::Permissions::from_mode(mode)).unwrap();
    world.put("scripts/hello.sh", "later");
    world.put("notes/a.md", "later\n");
    fs::remove_file(world.path("state/cache")).unwrap();
    let before = files_in(&world, "");
    set_mode(0o555);
    let mut restore = world.command(&["restore", &shown(&world, "backup.tar"), "--overwrite"]);
    // Root could write there all the same. For anybody else this fails, and is not needed.
    let obey_modes = || {
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) };
        Ok(())
    };
    let refused = Ran::from(unsafe { restore.pre_exec(obey_modes) }.output().unwrap());
    set_mode(0o755);
    assert_has!(refused.err, "nothing was restored", format!("cannot write in {}", shown(&world, "scripts")));
    assert_eq!(files_in(&world, ""), before);
}

#[test]
fn a_restore_says_which_variables_it_has_not_replaced_and_where_the_links_lead() {
    let (world, ..) = lived_in(&[]);
    let backup = shown(&world, "backup.tar");
    world.put("state/settings.toml", "address = 'http://old.lan:7463/'");
    world.evie_ok(&["backup", &backup]);
    wipe(&world);
    world.put(".env", "GREETED=you\n");
    let said = world.evie_ok(&["restore", &backup]);
    assert_has!(said, "keeps its own GREETED", "Her links lead to http://old.lan:7463/");
    assert_lacks!(said, "the world");
    assert_has!(world.read(".env"), "GREETED=you\n", "TELEGRAM_BOT_TOKEN");
    assert_lacks!(world.read(".env"), "the world");
    assert_has!(world.read(".env.restored"), "GREETED='the world'");
}

#[test]
fn a_config_that_is_there_stays_and_says_where_things_go() {
    let (old, _, said) = lived_in(&["--without-notes"]);
    assert_has!(said, "It does not hold:\n  your notes");
    let mut world = World::new("");
    let config = world.read("config.toml");
    let said = world.evie_ok(&["restore", &shown(&old, "backup.tar")]);
    assert_has!(said, "stays as it is", "config.restored.toml", "Your notes are not in it");
    assert_eq!((world.read("config.toml"), files_in(&world, "notes")), (config, String::new()));
    assert_has!(world.read(".env"), "GREETED='the world'");
    world.telegram.inner().next_update += 1000;
    world.start();
    world.ask("/schedules", "Renew it");
    assert_has!(ask(&world, ALEX, ALEX, &tool("read", json!({ "path": "diary.md" })), "done:").text, "Dear diary");
}

#[test]
fn what_is_no_whole_backup_restores_nothing() {
    let (world, ..) = lived_in(&[]);
    assert_has!(world.evie(&["backup", &shown(&world, "notes/b.tar")]).err, "among the notes");
    let whole = fs::read(world.path("backup.tar")).unwrap();
    wipe(&world);
    let blocks = whole.len() / 512;
    let cuts = [0, 700, whole.len() / 2, blocks * 3 / 4 * 512, (blocks - 4) * 512, (blocks - 2) * 512];
    for broken in cuts.map(|cut| whole[..cut].to_vec()).into_iter().chain([b"Dear diary".repeat(500)]) {
        world.put("broken.tar", &broken);
        let ran = world.evie(&["restore", &shown(&world, "broken.tar")]);
        assert!(
            !ran.ok && (ran.err.contains("cut short") || ran.err.contains("no backup of Evie's")),
            "{}: {}",
            broken.len(),
            ran.err
        );
        assert!(!world.exists("config.toml") && !world.exists("state/evie.db") && !world.exists("notes/a.md"));
    }
}

#[test]
fn no_backup_without_its_notes_or_with_a_damaged_database_replaces_a_good_one() {
    let (world, ..) = lived_in(&[]);
    let (file, good) = (shown(&world, "backup.tar"), fs::read(world.path("backup.tar")).unwrap());
    // As when their disk is not mounted.
    fs::rename(world.path("notes"), world.path("away")).unwrap();
    fs::create_dir(world.path("notes")).unwrap();
    assert_has!(world.evie(&["backup", &file]).err, "The notes are gone", "without the notes");
    world.evie_ok(&["backup", &shown(&world, "other.tar"), "--without-notes"]);

    let page = world.count("SELECT rootpage FROM sqlite_schema WHERE name = 'folder_files'") as u64;
    let database = fs::File::options().write(true).open(world.path("state/evie.db")).unwrap();
    database.write_all_at(&[0xff; 4096], (page - 1) * 4096).unwrap();
    assert_has!(world.evie(&["backup", &file, "--without-notes"]).err, "is damaged");
    assert!(fs::read(&file).unwrap() == good);
}

#[test]
fn a_backup_of_0_2_0_restores() {
    let mut world = World::new("task_retention = '99y'\ntelegram.allowed_users = []");
    let state = repository().join("tests/fixtures/state-8/state");
    // As 0.2.0 wrote it: the database, and then the rest of the state.
    let pack = "tar -cf \"$0\" evie.db $(ls | grep -v evie.db)";
    output_of(Command::new("sh").args(["-c", pack, &shown(&world, "old.tar")]).current_dir(state));
    assert_has!(world.evie_ok(&["restore", &shown(&world, "old.tar")]), "0.2.0 or earlier", "Your notes are not in it");
    world.model.release("old");
    world.telegram.inner().next_update += 1000;
    world.start();
    world.sees("echo: unanswered");
    world.ask("/schedules", "Renew it");
}

#[test]
fn settings_offers_the_download() {
    let world = World::started(&http(""));
    world.put("notes/a.md", "mine");
    let owner = Session::of(&world.web_link(OWNER));
    assert_has!(owner.page("/settings/backup"), "Download a backup");
    let mut curl = Command::new("curl");
    curl.args(["-sS", "-b", &owner.cookie, "-H", &format!("Origin: {}", owner.base), "-d", "notes=on", "-o"]);
    output_of(curl.args([shown(&world, "download.tar"), format!("{}/settings/backup", owner.base)]));
    let other = World::new("");
    other.evie_ok(&["restore", &shown(&world, "download.tar")]);
    assert_eq!(other.read("notes/a.md"), "mine");
}

#[test]
fn a_week_of_nightly_copies_is_kept_and_damage_costs_a_day() {
    let mut world = World::new("");
    let copies = |world: &World| {
        let names = world
            .path("state/nightly")
            .read_dir()
            .into_iter()
            .flatten()
            .map(|it| it.unwrap().file_name().into_string().unwrap());
        std::collections::BTreeSet::from_iter(names.filter(|name| name.ends_with(".db")))
    };
    let remind = |world: &World, name| {
        world.run(&tool("add_schedule", json!({ "name": name, "at": "2099-03-01 17:00", "message": name })))
    };
    start_at(&mut world, "+0");
    remind(&world, "passport");
    for day in 1..=9 {
        let before = copies(&world).pop_last();
        set_clock(&world, &format!("+{day}d"));
        // Any work shows her that the clock has moved.
        world.ask("/status", "Model");
        wait_until("the night's copy", || copies(&world).pop_last() != before);
    }
    wait_until("a week of them", || copies(&world).len() == 7);
    remind(&world, "dentist");
    world.stop();

    let mut damaged = fs::read(world.path("state/evie.db")).unwrap();
    damaged[8192..].fill(7);
    world.put("state/evie.db", &damaged);
    world.put(&format!("state/nightly/{}", copies(&world).last().unwrap()), "also damaged");
    start_at(&mut world, "+9d");
    let news = world.sees("My database was damaged").text;
    let listed = world.ask("/schedules", "passport").text;
    assert_lacks!(listed, "dentist");
    assert_eq!(fs::read(news.rsplit(' ').next().unwrap().trim_end_matches('.')).unwrap(), damaged);

    world.stop();
    world.put("state/evie.db", "");
    start_at(&mut world, "+9d");
    world.ask("/schedules", "passport");
}
