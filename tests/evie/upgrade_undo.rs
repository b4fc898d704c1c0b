//! What 0.2.0 recorded in its four records of changes is undone from its old buttons.
//!
//! `tests/fixtures/changes-8` is what `record_changes` left, with `EVIE_BINARY` naming 0.2.0 and
//! `EVIE_WRITE_FIXTURE` that folder.

use std::{fs, path::Path, process::Command};

use crate::{
    setups::approve,
    support::{docker::output_of, home_servers::Radicale, *},
};

fn config(calendar: &Radicale) -> String {
    let kept = "task_retention = '99y'\nnotes.history_retention = '99y'\npi.events.state = 'mode'\n";
    format!("{kept}{}", Radicale::config(calendar.port))
}

fn copy(from: &[&Path], to: &Path) {
    output_of(Command::new("cp").arg("-r").args(from).arg(to));
}

fn record_changes(to: &Path) {
    let calendar = Radicale::start();
    let world = World::started(&config(&calendar));
    for (name, text) in
        [("list.md", "tea\n"), ("Boiler.md", "In the cellar.\n"), ("Winter.md", "[[Boiler]]\n"), ("old.md", "old\n")]
    {
        world.put(&format!("notes/{name}"), text);
    }
    let turns = [
        tool(
            "add_schedule",
            json!({ "name": "fern", "every": "90m", "start": "2099-03-01 09:00", "message": "Water it" }),
        ),
        tool("add_schedule", json!({ "name": "bins", "at": "2099-03-01 17:00", "message": "Bins" })),
        tool("remove_schedule", json!({ "name": "bins" })),
        write("list.md", "tea\nmilk\n") + &bash("rm old.md; mkdir new; echo x > new/new.md"),
        tool("move_note", json!({ "from": "Boiler", "to": "Heating" })),
        deferred("shared_state", json!({ "key": "mode", "value": "away" })),
        deferred("change_event", json!({ "title": "Choir", "start": "2099-03-23 19:00" })),
        deferred("change_event", json!({ "title": "Dentist", "start": "2099-03-24 09:00" }))
            + &write("undone.md", "x\n"),
    ];
    turns.iter().for_each(|lines| drop(world.run(lines)));
    world.settle();
    world.ask("/undo", "Undid turn 8.");
    approve(&world, "[skills.tea]\ndescription = 'Makes tea'\ntext = 'Boil'");
    world.settle();
    world.evie_ok(&["backup", &world.path("backup.tar").display().to_string()]);
    fs::create_dir_all(to.join("evie")).unwrap();
    let parts = ["evie.db", "history.git"];
    output_of(
        Command::new("tar")
            .arg("-xf")
            .arg(world.path("backup.tar"))
            .args(["--exclude=hooks", "--exclude=sound-*", "-C"])
            .arg(to.join("evie"))
            .args(parts),
    );
    copy(&[&world.path("notes")], to);
    fs::create_dir(to.join("calendar")).unwrap();
    let events = calendar.folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    events
        .filter(|path| path.extension().is_some_and(|it| it == "ics"))
        .for_each(|event| copy(&[&event], &to.join("calendar")));
}

fn check_each_is_undone(from: &Path) {
    let calendar = Radicale::start();
    copy(&[&from.join("calendar/.")], &calendar.folder());
    let mut world = World::new(&config(&calendar));
    copy(&[&from.join("evie/.")], &world.path("state"));
    copy(&[&from.join("notes")], &world.path(""));
    // Git keeps no modes.
    output_of(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(world.path("notes")));
    world.telegram.inner().next_update += 1000;
    world.start();
    let press_undo = |receipt: &str, turn: u32| {
        let button =
            "SELECT min(outbox.id || ':' || button.key) FROM outbox, json_each(body, '$.new.buttons[0]') AS button
                      WHERE button.value ->> 'label' = 'Undo' AND instr(body, ?) ";
        let data: String = world.database().query_row(button, [receipt], |row| row.get(0)).unwrap();
        let press = json!({ "id": "1", "from": telegram::user(OWNER), "message": { "chat": telegram::chat(OWNER) }, "data": data });
        world.after(|| world.telegram.update("callback_query", press), &format!("Undid turn {turn}."));
    };
    let note = |name: &str| world.read(&format!("notes/{name}"));

    assert_has!(world.ask("/undo 8", "urn 8").text, "undone already");
    press_undo("Undid turn 8.", 9);
    assert_has!(calendar.export() + &note("undone.md"), "Dentist", "Choir", "x\n");
    world.ask("/undo 8", "Undid turn 8.");
    press_undo("Choir", 7);
    assert_lacks!(calendar.export(), "Dentist", "Choir");
    press_undo("Set up: tea", 10);
    assert_lacks!(world.next_system_prompt(), "Makes tea");
    press_undo("away", 6);
    assert_lacks!(world.run(&deferred("shared_state", json!({ "key": "mode" }))), "away");
    press_undo("Heating.md", 5);
    assert_eq!([note("Boiler.md"), note("Winter.md"), note("Heating.md")], ["In the cellar.\n", "[[Boiler]]\n", ""]);
    world.put("notes/list.md", "tea\nmilk\neggs\n");
    press_undo("old.md", 4);
    assert_eq!([note("list.md"), note("old.md")], ["tea\neggs\n", "old\n"]);
    assert!(!world.exists("notes/new"));
    press_undo("Removed reminder", 3);
    let next = |name: &str| {
        world
            .evie_json(&["schedules", "--next", "2"])
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .map(|it| it["next"].clone())
    };
    assert_eq!(next("bins"), Some(json!(["2099-03-01T17:00:00+01:00"])));
    assert_eq!(next("fern"), Some(json!(["2099-03-01T09:00:00+01:00", "2099-03-01T10:30:00+01:00"])));
    press_undo("Water it", 1);
    assert_eq!(next("fern"), None);
}

#[test]
fn every_kind_of_change_that_format_8_recorded_is_undone_from_its_old_button() {
    match std::env::var_os("EVIE_WRITE_FIXTURE").filter(|dir| dir == "tests/fixtures/changes-8") {
        Some(dir) => record_changes(&repository().join(dir)),
        None => check_each_is_undone(&repository().join("tests/fixtures/changes-8")),
    }
}
