//! The usual size, and ten times it.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{measure::*, support::*};

pub fn chats() {
    for count in [5, 50] {
        let users: Vec<i64> = (1..=count).collect();
        let world = World::started(&format!("telegram.allowed_users = {users:?}"));
        let began = Instant::now();
        users.iter().for_each(|user| world.telegram.write(*user, "hi"));
        let times: Samples = users.iter().map(|user| world.telegram.sees(*user, "echo").at - began).collect();
        println!(
            "{count} cold chats at once: {times}; all in {:.1} s; daemon's peak RSS {:.1} MiB",
            began.elapsed().as_secs_f64(),
            mib(world.pid(), "status", "VmHWM:")
        );
    }
}

pub fn messages() {
    for count in [10_000, 100_000] {
        let mut world = World::started("");
        reply(&world, "a message of the usual length, about the dentist and the shopping", "echo");
        world.stop();
        let numbers = format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})");
        let copies = [
            ("transcript", "conversation, speaker, created, text", " || ' no' || i"),
            (
                "tasks",
                "conversation, lane, person, origin, details, trust, state, result, created, finished, prompt",
                "",
            ),
            ("messages", "conversation, channel, chat, buttons_live, created, finished, body", ""),
        ];
        for (table, columns, varied) in copies {
            let copy = format!(
                "{numbers} INSERT INTO {table} ({columns}) SELECT {columns}{varied} FROM n, {table} WHERE id = (SELECT max(id) FROM {table})"
            );
            world.database().execute(&copy, []).unwrap();
        }
        world.start();
        let warm: Samples = (0..60).map(|_| reply(&world, "hi", "echo")).skip(10).collect();
        let search: Samples = (0..20)
            .map(|_| reply(&world, &tool("search_history", json!({ "query": "dentist no1234" })), "no1234"))
            .collect();
        println!("{count} stored messages: warm reply {warm}; a turn that searches {search}");
    }
}

pub fn notes() {
    for count in [1000, 10_000] {
        let world = World::started("");
        (0..count)
            .for_each(|n| world.put(&format!("notes/{}/note {n}.md", n % 100), format!("note {n}\n").repeat(200)));
        for user in [OWNER, 2] {
            world.telegram.write(user, "hi");
            world.telegram.sees(user, "echo");
        }
        let began = Instant::now();
        world.telegram.write(2, &bash("echo x >> first.md"));
        world.appears("state/history.git");
        let meanwhile = reply(&world, "hi", "echo");
        let first = world.telegram.sees(2, "first.md +1").at - began;
        let turns = |lines: &str, expected| (0..20).map(|_| reply(&world, lines, expected)).collect::<Samples>();
        let reading = turns(&bash("pwd"), "done");
        let changing = turns(&bash("echo x >> a.md"), "a.md +1");
        println!(
            "{count} notes: first snapshot {:.1} s, and a chat that talks meanwhile {} ms",
            first.as_secs_f64(),
            meanwhile.as_millis()
        );
        println!(
            "  a turn whose command reads: {reading}\n  one whose command changes: {changing}; history costs {:.0} ms",
            changing.median() - reading.median()
        );
    }
}

/// The notes are copies of the public LoCoMo ones, so each question has far more good matches than is usual.
pub fn search() {
    let data = bot_rules::public_data("locomo-notes.json");
    let texts: Vec<_> = data["notes"].as_object().unwrap().values().map(|text| text.as_str().unwrap()).collect();
    let questions = data["questions"].as_array().unwrap().iter().step_by(10).map(|it| it["question"].as_str().unwrap());
    for count in [1000, 10_000] {
        let mut world = World::new("pi.idle_timeout = '3s'");
        (0..count).for_each(|n| world.put(&format!("notes/{}/note {n}.md", n % 100), texts[n % texts.len()]));
        let began = Instant::now();
        world.start();
        reply(&world, "hi", "echo");
        world.appears("state/index");
        let meanwhile: Samples = (0..10).map(|_| reply(&world, "hi", "echo")).collect();
        world.evie_ok(&["search"]);
        let indexing = began.elapsed().as_secs_f64();
        wait_until("pi's idle stop", || world.children().is_empty());
        let by_command = |world: &World, question: &str| {
            let began = Instant::now();
            world.evie_ok(&["search", question]);
            began.elapsed()
        };
        let beside_daemon: Samples = questions.clone().map(|it| by_command(&world, it)).collect();
        let in_chat: Samples = questions.clone().map(|it| reply(&world, &format!("/find {it}"), ".md")).collect();
        sleep(Duration::from_secs(15));
        let bytes: u64 =
            world.path("state/index").read_dir().unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum();
        println!(
            "{count} notes: indexed in {indexing:.1} s, into {} MB; a reply meanwhile {meanwhile}",
            bytes / 1_000_000
        );
        println!("  /find: {in_chat}\n  evie search: {beside_daemon}");
        println!("  idle afterwards: {:.1} MiB not backed by a file", mib(world.pid(), "smaps_rollup", "Pss_Anon:"));
        world.stop();
        println!(
            "  evie search with no daemon: {}",
            questions.clone().map(|it| by_command(&world, it)).collect::<Samples>()
        );
    }
}

pub fn undo() {
    let median = |count: usize| {
        let world = World::started("");
        (0..count)
            .for_each(|n| world.put(&format!("notes/{}/note {n}.md", n % 100), format!("note {n}\n").repeat(200)));
        let once = |_| {
            world.ask(&bash("rm -r ./*"), "more");
            reply(&world, "/undo", "Undid turn")
        };
        (0..3).map(once).collect::<Samples>().median()
    };
    let [few, many] = [1500, 12_000].map(median);
    println!("undo of 1,500 files: {few:.0} ms; of 12,000: {many:.0} ms; ratio {:.1}", many / few);
}

pub fn replies() {
    for kb in [4, 40] {
        let world = World::started("pi.context_window = 100000000");
        let text =
            "Some **bold** words, a [link](https://example.com) and `code`, in a paragraph of about 100 bytes..\n\n"
                .repeat(kb * 10)
                + "END";
        world.model.script(move |_| Some(Reply::Text(text.clone())));
        let times: Samples = (0..8).map(|_| reply(&world, "hi", "END")).skip(1).collect();
        println!("a reply of {kb} KB, in {} parts: {times}", world.telegram.shown(OWNER).len());
    }
}

pub fn turns() {
    let world = World::started("");
    for turn in 1..=5000 {
        match turn {
            _ if turn % 100 == 1 => reply(&world, "/new", "Started"),
            _ if turn % 10 == 5 => reply(&world, &bash("date > a.md"), "done"),
            _ => reply(&world, "hi", "echo"),
        };
        world.model.forget();
        if turn % 1000 == 0 {
            sleep(Duration::from_millis(200));
            let files = std::fs::read_dir(format!("/proc/{}/fd", world.pid())).unwrap().count();
            println!(
                "after {turn} turns: own memory {:.1} MiB, {files} open files, {} children",
                mib(world.pid(), "status", "RssAnon:"),
                world.children().len()
            );
        }
    }
}

pub fn events() {
    let route = |n| {
        format!(
            "[[route]]\non = 'source/+'\nwhen = {{ 'payload.n' = {n} }}\nset = {{ last = '{{{{ payload.id }}}}' }}\n"
        )
    };
    let source = "[[source]]\nname = 's'\ntype = 'command'\ncommand = 'feed'\n";
    let mut world = World::new(&format!("{source}{}", (0..100).map(route).collect::<String>()));
    world.script("feed", "#!/bin/sh\nfor n in 1 2 3; do until [ -e $n ]; do sleep 0.01; done; cat $n; done; sleep 600");
    world.start();
    for batch in 1..=3 {
        world.put(
            "lines",
            (0..10_000).map(|n| format!("{}\n", json!({ "id": batch * 10_000 + n, "n": n % 100 }))).collect::<String>(),
        );
        let began = Instant::now();
        std::fs::rename(world.path("lines"), world.path(&format!("notes/{batch}"))).unwrap();
        let routed =
            "SELECT coalesce((SELECT min(id) - 1 FROM events WHERE outcomes IS NULL), (SELECT max(id) FROM events), 0)";
        wait_until("the routing", || world.count(routed) == batch * 10_000);
        let rate = 10_000.0 / began.elapsed().as_secs_f64();
        let memory = mib(world.pid(), "status", "RssAnon:");
        println!("10,000 events against 100 routes: {rate:.0} a second; own memory then {memory:.1} MiB");
    }
}
