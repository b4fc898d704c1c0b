//! The shared folder and the family group: nothing private crosses into them unsaid.

use chrono::{TimeDelta, Utc};

use crate::{
    household::{ask, join},
    support::{
        session::{Session, http},
        *,
    },
};

const ALEX: i64 = 71;
const GROUP: i64 = -100;

fn household(config: &str) -> World {
    let world = World::started(config);
    join(&world, ALEX, "Alex");
    world
}

fn moving(from: &str, to: &str) -> String {
    tool("move_note", json!({ "from": from, "to": to }))
}

#[test]
fn a_bare_name_does_not_lead_into_the_shared_folder() {
    let world = household("");
    world.put("notes/Shared/Gift ideas.md", "Socks\n");
    let add = |path: &str| tool("add_to_note", json!({ "path": path, "text": "A ring" }));
    assert_has!(world.run(&add("Gift ideas")), "Shared/Gift ideas");
    assert_has!(ask(&world, ALEX, ALEX, &add("Gift ideas"), "done:").text, "Shared/Gift ideas");
    world.run(&add("./Gift ideas"));
    assert_eq!(world.read("notes/Shared/Gift ideas.md"), "Socks\n");
    assert_has!(world.read("notes/Gift ideas.md"), "A ring");
}

#[test]
fn a_private_rename_stays_private_and_a_shared_one_mends_everybodys_links() {
    let world = household("");
    world.put("notes/Plans.md", "See [[Trip]]\n");
    world.put("notes/Shared/Trip.md", "See [[Plans]]\n");
    world.put("state/members/alex/Mine.md", "See [[Trip]]\n");
    world.put("state/members/alex/MEMORY.md", "See [[Trip]]\n");
    world.run(&moving("Plans.md", "Divorce.md"));
    assert_eq!(world.read("notes/Shared/Trip.md"), "See [[Plans]]\n");

    assert_lacks!(world.run(&moving("Shared/Trip.md", "Shared/Rome.md")), "Mine");
    assert_eq!(world.read("state/members/alex/Mine.md"), "See [[Rome]]\n");
    assert_lacks!(world.read("state/members/alex/MEMORY.md"), "Rome");
    ask(&world, ALEX, ALEX, &moving("Shared/Rome.md", "Shared/Italy.md"), "done:");
    world.settle();
    assert_eq!(world.read("notes/Divorce.md") + &world.read("state/members/alex/Mine.md"), "See [[Italy]]\n".repeat(2));
    assert_lacks!(world.telegram.texts(ALEX).concat(), "Divorce");
    assert_lacks!(world.telegram.texts(OWNER).concat(), "Mine");
}

#[test]
fn a_shared_checkbox_rings_for_whoever_wrote_it() {
    let world = household("");
    let soon = (Utc::now() + TimeDelta::seconds(5)).with_timezone(&chrono_tz::Europe::Berlin).format("%F %T");
    ask(&world, ALEX, ALEX, &write("Shared/Chores.md", &format!("- [ ] Bins ⏰ {soon}\n")), "done:");
    let ring = world.telegram.sees(ALEX, "⏰ Bins");
    world.telegram.press_as(ALEX, &ring, "Done");
    wait_until("the tick", || world.read("notes/Shared/Chores.md").contains("[x] Bins"));
    assert_eq!(world.telegram.count(OWNER, "Bins"), 0);
}

#[test]
fn a_member_cannot_tell_a_note_of_the_owners_from_one_that_is_not_there() {
    let world = household("");
    world.put("notes/Divorce.md", "Soon");
    let probe = |name: &str| {
        let paths = [format!("Shared/../{name}.md"), world.path(&format!("notes/{name}.md")).display().to_string()];
        let calls = paths.map(|path| {
            let by_path = ["read", "send_file", "delete_note"].map(|name| tool(name, json!({ "path": path })));
            by_path.concat() + &moving(&path, "mine.md") + &bash(&format!("stat {path}"))
        });
        ask(&world, ALEX, ALEX, &calls.concat(), "done:").text.replace(name, "NAME")
    };
    assert_eq!(probe("Divorce"), probe("Wedding"));
    assert!(!world.model.last().tools().contains(&"bash"));
}

#[test]
fn a_member_copies_moves_and_deletes_without_a_shell() {
    let world = household("");
    world.put("state/members/alex/Old/Cake.md", "Flour\n");
    let calls = [
        tool("copy_file", json!({ "from": "Old/Cake.md", "to": "Shared/" })),
        moving("Old/Cake.md", "Old/Pie.md"),
        tool("search_notes", json!({})),
        tool("delete_note", json!({ "path": "Old" })),
    ];
    assert_has!(ask(&world, ALEX, ALEX, &calls.concat(), "done:").text, "Old/Pie.md");
    assert_eq!(world.read("notes/Shared/Cake.md"), "Flour\n");
    assert!(!world.exists("state/members/alex/Old/Pie.md"));
}

#[test]
fn the_shared_folder_is_there_before_any_chat_and_a_folder_in_its_way_is_moved() {
    let mut world = household(&http(""));
    world.put("notes/Shared/Trip.md", "Rome\n");
    assert_has!(Session::of(&world.web_link(ALEX)).page("/note?path=Shared/Trip.md"), "Rome");
    world.stop();
    std::fs::remove_file(world.path("state/members/alex/Shared")).unwrap();
    world.put("state/members/alex/Shared/x.md", "Mine\n");
    world.start();
    assert_has!(Session::of(&world.web_link(ALEX)).page("/note?path=Shared/Trip.md"), "Rome");
    assert_eq!(world.read("state/members/alex/Shared (private)/x.md"), "Mine\n");
    assert!(!world.exists("notes/Shared/x.md"));
}

#[test]
fn personal_memory_stays_out_of_a_group() {
    let world = World::started(&format!("telegram.allowed_groups = [{GROUP}]"));
    for (file, text) in [("MEMORY.md", "A surprise party"), ("USER.md", "A diagnosis"), ("SOUL.md", "Be cheerful")] {
        world.put(&format!("notes/{file}"), text);
    }
    let mention = json!([{ "type": "mention", "offset": 0, "length": 9 }]);
    world.telegram.post(OWNER, GROUP, json!({ "text": "@evie_bot hi", "entities": mention }));
    world.telegram.sees(GROUP, "echo");
    assert_has!(world.model.last().system(), "Be cheerful");
    assert_lacks!(world.model.last().system(), "surprise party", "diagnosis");
    assert_has!(world.next_system_prompt(), "surprise party", "diagnosis");
}
