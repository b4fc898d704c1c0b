//! A household works on the same three notes while Evie is killed, all from one seed: two people, four sub-agents, the
//! web app, Done presses, a laptop through the sync, and another program. They add lines, tick tasks and move notes.
//! `EVIE_CHAOS=long` makes it 10,000 edits and 100 kills; `EVIE_CHAOS_SEED` picks another run.

mod agents;
mod ledger;
mod others;

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use ledger::{Ledger, Lines, lists};

use crate::{
    household::{ask, join},
    support::{
        git::{Laptop, unlock_remote},
        session::{Session, http},
        *,
    },
};

const ALEX: i64 = 71;
const NOTES: [&str; 3] = ["apples", "bills", "chores"];

/// Also when a thread fails, so that the others end.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn household() -> (World, Laptop) {
    let mut world =
        World::new(&format!("pi.max_processes = 7\nsync = {{ remote = 'remote.git', every = '500ms' }}\n{}", http("")));
    let laptop = Laptop::with_remote(&world);
    let links = NOTES.map(|name| format!("See [[{name}]].\n")).concat();
    for name in NOTES {
        laptop.put(&format!("Shared/{name}.md"), String::from_iter((0..20).map(|n| format!("{name} {n}\n"))) + &links);
    }
    laptop.push(&[("Shared/Index.md", &links)]);
    world.start();
    world.appears("notes/Shared/Index.md");
    join(&world, ALEX, "Alex");
    (world, laptop)
}

/// Everybody works until Evie is killed, and the agents go on after her restart.
fn round(world: &mut World, laptop: &Laptop, app: &Session, ledger: &Arc<Ledger>, number: usize, dice: &mut Dice) {
    let before = ledger.edits_by_evie();
    let tasks = others::hand_out_tasks(ledger, number);
    world.model.script(agents::script(ledger.clone(), number, tasks.of_agents, Dice(dice.roll(1 << 30) as u64)));
    for (user, job) in [(OWNER, "owner"), (ALEX, "member"), (2, "lead")] {
        world.telegram.write(user, "/new");
        world.telegram.write(user, &format!("job {job}{number} {}", agents::words()));
    }
    let is_over = AtomicBool::new(false);
    let [for_app, for_laptop] = [(); 2].map(|()| Dice(dice.roll(1 << 30) as u64));
    std::thread::scope(|scope| {
        let _raise = Raise(&is_over);
        scope.spawn(|| others::use_the_app(app, ledger, number, &tasks.of_app, &is_over, for_app));
        scope.spawn(|| others::use_the_laptop(laptop, ledger, number, &is_over, for_laptop));
        let progress = before + 1 + dice.roll(agents::EDITS_PER_ROUND * 2 / 3);
        wait_until("progress", || {
            others::press_done(&world.telegram, ledger);
            others::approve(&world.telegram, &[OWNER, ALEX, 2]);
            ledger.edits_by_evie() >= progress
        });
        std::thread::sleep(Duration::from_micros(dice.roll(30_000) as u64));
        world.signal(libc::SIGKILL);
    });
    world.kill();
    unlock_remote(world);
    world.start();
    for (user, job) in [(OWNER, "owner"), (ALEX, "member"), (2, "lead")] {
        wait_until(job, || {
            others::press_done(&world.telegram, ledger);
            others::approve(&world.telegram, &[OWNER, ALEX, 2]);
            world.telegram.count(user, &format!("finished {job}{number}.")) > 0
        });
    }
    world.model.forget();
}

/// The authors of the lines that a turn may have added or ticked, as each line's mark begins.
fn authors(cause: &str) -> String {
    match cause.strip_prefix("job ") {
        Some(job) => format!("{}-", job.split(' ').next().unwrap()),
        None if cause.contains("web app") => "app".into(),
        None if cause.contains("Done") => "ring".into(),
        None => "laptop".into(),
    }
}

#[derive(Debug, Default)]
struct Undone {
    turns: usize,
    whole: usize,
    /// Of the agents' turns.
    own_lines: usize,
    left_lines: usize,
}

/// Undoes each turn alone, and then that undo.
fn undo_each(world: &World, ledger: &Ledger, at_most: usize, dice: &mut Dice) -> Undone {
    let sql =
        "SELECT turn, coalesce(receipts.cause, prompt) FROM receipts LEFT JOIN tasks ON tasks.id = turn ORDER BY turn";
    let database = world.database();
    let mut statement = database.prepare(sql).unwrap();
    let mut turns: Vec<(i64, String)> =
        statement.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    while turns.len() > at_most {
        turns.remove(dice.roll(turns.len()));
    }
    let (before, mut undone) = (Lines::of(&ledger.shared), Undone { turns: turns.len(), ..Undone::default() });
    for (turn, cause) in &turns {
        // After an undo that moves a note, the owner's links to it may be mended in a turn of their own.
        let newest = || world.count("SELECT coalesce(max(turn), 0) FROM receipts WHERE cause LIKE 'Undo of turn %'");
        let undo = |turn: i64| match cause.starts_with("job member") {
            true => ask(world, ALEX, ALEX, &format!("/undo {turn}"), &format!(" turn {turn}.")).text,
            false => Some(world.evie(&["undo", &turn.to_string()])).map(|ran| ran.out + &ran.err).unwrap(),
        };
        let (last, report) = (newest(), format!("turn {turn}, {cause}: {}", undo(*turn)));
        let after = Lines::of(&ledger.shared);
        after.assert_sound(&report);
        let (changed, own) = (before.differences(&after), authors(cause));
        assert!(changed.iter().all(|mark| mark.starts_with(&own)), "{changed:?} in {report}");
        let is_whole = report.contains(&format!("Undid turn {turn}."));
        if cause.starts_with("job ") {
            let own = BTreeSet::from_iter(ledger.confirmed(&own));
            let left = &own - &changed;
            assert!(left.is_empty() || !is_whole, "{left:?} stayed in {report}");
            (undone.own_lines, undone.left_lines) = (undone.own_lines + own.len(), undone.left_lines + left.len());
        } else if own != "laptop" && is_whole {
            assert_eq!(changed.len(), 1, "{report}");
        }
        undone.whole += usize::from(is_whole);
        if newest() != last {
            let redone = undo(newest());
            let changed = before.differences(&Lines::of(&ledger.shared));
            assert!(changed.is_empty(), "{changed:?} after {redone} of {report}");
        }
    }
    undone
}

#[test]
fn no_line_is_lost_or_doubled_no_link_breaks_and_each_undo_takes_only_its_own() {
    let is_long = std::env::var("EVIE_CHAOS").is_ok_and(|size| size == "long");
    let (least_kills, least_edits, undos) = if is_long { (100, 10_000, 300) } else { (4, 0, 40) };
    let mut dice = Dice(std::env::var("EVIE_CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let (mut world, laptop) = household();
    let app = Session::of(world.evie_ok(&["web"]).trim());
    let ledger = Arc::new(Ledger::new(world.path("notes/Shared")));
    let (is_over, for_program) = (AtomicBool::new(false), Dice(dice.roll(1 << 30) as u64));
    let mut kills = 0;
    std::thread::scope(|scope| {
        let _raise = Raise(&is_over);
        scope.spawn(|| others::be_another_program(&ledger, &is_over, for_program));
        while kills < least_kills || ledger.edits_by_evie() < least_edits {
            round(&mut world, &laptop, &app, &ledger, kills, &mut dice);
            kills += 1;
        }
    });
    world.telegram.sees(OWNER, "⏰ ring");
    others::press_done(&world.telegram, &ledger);
    world.settle();
    others::press_done(&world.telegram, &ledger);
    world.settle();
    world.evie_ok(&["sync"]);
    laptop.git(&["fetch"]);
    laptop.git(&["reset", "--hard", "origin/main"]);
    for folder in [&ledger.shared, &laptop.0.join("Shared")] {
        let lines = Lines::of(folder);
        lines.assert_sound("the end");
        ledger.assert_all_in(&lines);
    }
    assert!(lists(&ledger.shared).iter().all(|path| !path.to_string_lossy().contains("conflict")));

    world.reload(&format!("pi.max_processes = 7\n[http]\nlisten = '{}'", app.base.trim_start_matches("http://")));
    let undone = undo_each(&world, &ledger, undos, &mut dice);
    let Undone { turns, whole, own_lines, left_lines } = undone;
    // Where a note was moved by hand and another begun under its name, an undo cannot always tell the two apart, and
    // leaves its lines. How often that comes about is a matter of timing, but an undo that leaves most is of no use.
    assert!(left_lines * 2 < own_lines, "{undone:?}");
    println!("{}, {kills} kills: 0 lost, 0 doubled, 0 broken links", ledger.summary());
    println!("{turns} turns undone alone and redone, {whole} of them whole: none took another's line");
    println!("of the agents' {own_lines} lines in those, {left_lines} stayed, each in a file that the report named");
}
