//! What comes faster than Evie may take it waits, and a command takes only its share of the machine.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::{Router, routing::get};

use crate::{
    setups::approve,
    support::{server::Server, *},
    watching::{Site, rss},
};

#[test]
fn scans_beyond_the_pace_of_a_set_up_wait_their_turn() {
    let mut world = World::started("");
    world.put("notes/scans/.keep", "");
    let source = "[[source]]\nname = 'scans'\ntype = 'folder'\npath = 'scans'\nsettle = '1s'\n";
    approve(
        &world,
        &format!("{source}[[route]]\non = 'source/scans/added'\nsave_to = 'filed/{{{{ payload.stem }}}}.md'"),
    );
    wait_until("the source", || world.count("SELECT count(*) FROM facts WHERE key LIKE '%folder/%'") > 0);
    (0..70).for_each(|number| world.put(&format!("notes/scans/{number}.txt"), "a bill"));
    let filed = |world: &World| world.path("notes/filed").read_dir().map_or(0, Iterator::count);
    wait_until("the first hour's", || filed(&world) == 60);
    assert_has!(world.sees("The set-up scans").text, "wait their turn");
    world.stop();
    assert_eq!(filed(&world), 60);
    world.database().execute("UPDATE windows SET until = 0", []).unwrap();
    world.start();
    wait_until("the rest", || filed(&world) == 70);
}

#[test]
fn more_events_than_tasks_may_wait_are_all_answered_in_order() {
    let source = "[[source]]\nname = 'many'\ntype = 'command'\ncommand = './many.sh'\nevery = '1h'\n";
    let mut world =
        World::new(&format!("{source}[[route]]\non = 'source/many'\nprompt = '''\n@hold all\nn{{{{ payload.n }}}}'''"));
    world.script("many.sh", "#!/bin/sh\nfor n in $(seq 103); do echo \"{\\\"n\\\": $n}\"; done");
    world.start();
    wait_until("the events", || world.count("SELECT count(outcomes) FROM events WHERE topic = 'source/many'") == 103);
    // The model would only take time.
    let stop = "UPDATE tasks SET state = 'done', finished = 1 WHERE state = 'queued' AND id < 100";
    world.database().execute(stop, []).unwrap();
    world.model.release("all");
    world.settle();
    let answers = world.telegram.texts(OWNER);
    assert!(answers.ends_with(&["n100", "n101", "n102", "n103"].map(|it| format!("echo: {it}"))), "{answers:?}");
}

#[test]
fn a_route_that_feeds_itself_through_a_folder_comes_to_an_end() {
    let source = "[[source]]\nname = 'all'\ntype = 'folder'\npath = 'notes'\nsettle = '10ms'\n";
    let world =
        World::started(&format!("{source}[[route]]\non = 'source/all/added'\nsave_to = '{{{{ payload.stem }}}}+.md'"));
    world.status_says("source/all: ok");
    world.put("notes/a.md", "x");
    wait_until("the chain's end", || world.evie_ok(&["events"]).contains("the chain is 8 events long"));
    assert_eq!(world.path("notes").read_dir().unwrap().count(), 9);
}

#[test]
fn every_new_item_of_a_feed_is_an_event() {
    let site = Site::start(rss(&["<guid>old</guid>"]));
    let world = World::started(&format!(
        "[[source]]\nname = 's'\ntype = 'feed'\nurl = '{}/blog/feed'\nevery = '100ms'",
        site.server.url
    ));
    world.status_says("source/s: ok");
    let items = Vec::from_iter((0..250).map(|number| format!("<guid>{number}</guid><title>{number}</title>")));
    site.serve(200, rss(&Vec::from_iter(items.iter().map(String::as_str))));
    let count = || world.count("SELECT count(*) FROM events WHERE topic = 'source/s'");
    wait_until("the items", || count() > 0);
    assert_eq!(count(), 250);
}

#[test]
fn feeds_are_read_a_few_at_a_time() {
    let [open, most, all] = [(); 3].map(|()| Arc::new(AtomicUsize::new(0)));
    let counters = (open, most.clone(), all.clone());
    let serve = async move || {
        let (open, most, all) = &counters;
        most.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
        // A site takes a while.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        open.fetch_sub(1, SeqCst);
        all.fetch_add(1, SeqCst);
        rss(&["<title>a</title>"])
    };
    let site = Server::start(Router::new().route("/feed", get(serve)));
    let source = |number| format!("[[source]]\nname = 's{number}'\ntype = 'feed'\nurl = '{}/feed'\n", site.url);
    let _world = World::started(&String::from_iter((0..50).map(source)));
    wait_until("all feeds", || all.load(SeqCst) >= 50);
    assert!(most.load(SeqCst) <= 4, "{most:?} at once");
}

#[test]
fn a_command_that_takes_too_much_is_ended_and_ordinary_ones_are_not() {
    let world = World::started("");
    let take =
        |megabytes: u32| bash(&format!("python3 -c 'import time; a = b\"x\" * {megabytes}_000_000; time.sleep(60)'"));
    assert_has!(world.run(&take(1500)), "the limit of 1000 MB of memory (sandbox.max_memory_mb)");
    assert_has!(world.run(&bash("for n in $(seq 150); do setsid sleep 60 & done; sleep 60")), "100 processes");
    wait_until("their end", || {
        world.children().iter().all(|pid| world.read(&format!("/proc/{pid}/comm")) != "sleep\n")
    });

    let node = Ran::from(std::process::Command::new("node").args(["-p", "process.execPath"]).output().unwrap()).out;
    let node = node.trim();
    let installed = std::path::Path::new(node).ancestors().nth(2).unwrap().display();
    world.reload(&format!("sandbox = {{ read = ['{installed}'], max_disk_mb = 20, max_memory_mb = 300 }}"));
    let ordinary = [
        bash(&format!("{node} -p 'new WebAssembly.Memory({{ initial: 100 }}) && Buffer.alloc(1e8, 1).length'")),
        bash("seq 300 | xargs -P 20 -n 1 echo | wc -l"),
    ];
    let said = world.run(&ordinary.concat());
    assert_has!(said, "100000000\n300");
    assert_lacks!(said, "ended");
    assert_has!(world.run(&take(400)), "300 MB of memory");
    for command in
        ["yes > $TMPDIR/out.txt", "for n in $(seq 200); do yes | head -c 5000000 > $TMPDIR/$n; sleep 0.01; done"]
    {
        assert_has!(world.run(&bash(command)), "20 MB of new data on the disk (sandbox.max_disk_mb)");
    }
}

#[test]
fn no_command_fills_the_disk_and_a_note_waits_for_room() {
    let mut world = World::new("");
    world.start_on_small_disk("notes", 8);
    // A pipe takes no room. That shows only on a disk to which no other test writes.
    let said = world.run(&bash("yes | head -c 100000000 | wc -c; sleep 0.2"));
    assert_has!(said, "100000000");
    assert_lacks!(said, "ended");
    let said = world.run(&bash("yes > out.txt"));
    world.ask("/note first", "Noted");
    assert_has!(said, "half of the disk's free space");

    let (filler, inbox) = (world.on_small_disk("notes/filler"), world.on_small_disk("notes/inbox.md"));
    std::fs::write(&filler, vec![0; 8_400_000]).unwrap_err();
    let long = "second ".repeat(580);
    world.ask(&format!("/note {long}"), "I have kept this");
    std::fs::remove_file(filler).unwrap();
    wait_until("the note", || world.read(&inbox).contains(long.trim()));
    assert_eq!(world.read(&inbox).matches("second").count(), 580);
}

/// The processor time that `act` costs Evie, in ticks: on her async thread, and in all. A busy machine changes neither.
fn ticks_for(world: &World, act: impl FnOnce()) -> [u64; 2] {
    let ticks = |stat: String| -> u64 {
        world
            .read(&stat)
            .rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(11)
            .take(2)
            .map(|it| it.parse::<u64>().unwrap())
            .sum()
    };
    let read = || [format!("/proc/{0}/task/{0}/stat", world.pid()), format!("/proc/{}/stat", world.pid())].map(ticks);
    let before = read();
    act();
    let after = read();
    [after[0] - before[0], after[1] - before[1]]
}

#[test]
fn a_rename_among_namesakes_takes_no_more_than_their_number_times_as_long() {
    let [few, many] = [600, 6000].map(|count| {
        let mut world = World::new("");
        (0..count)
            .for_each(|number| world.put(&format!("notes/{number}/index.md"), "See [it](index.md) and [[index]].\n"));
        world.start();
        world.evie_ok(&["search", "See"]);
        let rename =
            |number| tool("move_note", json!({ "from": format!("{number}/index.md"), "to": format!("start{number}") }));
        world.run(&rename(0));
        world.settle();
        ticks_for(&world, || assert_has!(world.run(&rename(1)), "Moved to"))[1]
    });
    assert!(many < 20 * few, "{few} and {many} ticks");
}

#[test]
fn adding_to_a_huge_note_does_not_hold_up_the_other_chats() {
    let world = World::started("");
    world.ask("hi", "echo: hi");
    let [short, huge] = [2, 200_000].map(|count| {
        world.put("notes/Tasks.md", "# All\n".to_owned() + &"- [ ] a\n".repeat(count));
        let add = tool("add_to_note", json!({ "path": "Tasks.md", "heading": "All", "text": "- [ ] b" }));
        ticks_for(&world, || assert_has!(world.run(&add), "Added to"))[0]
    });
    assert!(huge < 3 * short + 10, "{short} and {huge} ticks");
}
