//! Messages through the real pi while Evie is killed and Telegram fails, all from one seed. Each round also has a
//! message in the web app, and a checkbox that comes through the sync and rings.
//! `EVIE_CHAOS=long` makes it 1,000 messages over 20 chats with 100 kills; `EVIE_CHAOS_SEED` picks another run.

use std::{collections::BTreeMap, time::Duration};

use rusqlite::{Connection, OpenFlags};

use crate::support::{
    git::{Laptop, texts, try_git, unlock_remote},
    session::Session,
    telegram::Shown,
    *,
};

const PER_ROUND: usize = 10;
/// The first of `allowed_users` is the owner, whose chat a checkbox rings in.
const FIRST_USER: i64 = 1;

fn number(shown: &Shown) -> Option<usize> {
    let number = shown.text.strip_prefix("echo: m").map(|number| number.parse().unwrap());
    assert!(number.is_some() || shown.text.contains("chore "), "neither an answer nor a reminder: {}", shown.text);
    number
}

fn query(world: &World, sql: &str) -> Vec<String> {
    // Read-only, so that recovering the database is left to Evie.
    let database = Connection::open_with_flags(world.path("state/evie.db"), OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    database.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().flatten().collect()
}

/// After a kill: for each chat, the one message whose answer Evie may have been waiting for.
fn sends_under_way(world: &World) -> Vec<String> {
    query(world, "SELECT body, min(id) FROM outbox WHERE finished IS NULL AND channel = 'telegram' GROUP BY chat")
}

fn web_answers(world: &World) -> Vec<String> {
    let text = "body ->> '$.new.blocks[0].markdown'";
    query(world, &format!("SELECT {text} FROM outbox WHERE channel != 'telegram' AND {text} LIKE 'echo:%' ORDER BY id"))
}

#[test]
fn nothing_is_lost_reordered_or_repeated() {
    let (rounds, chats) = if std::env::var("EVIE_CHAOS").is_ok_and(|size| size == "long") { (100, 20) } else { (6, 4) };
    let seed = std::env::var("EVIE_CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let users = Vec::from_iter(1..=chats);
    let mut world = World::new(&format!(
        "telegram = {{ poll_timeout = '1s', allowed_users = {users:?} }}\nsync.remote = 'remote.git'\n{}",
        session::http("")
    ));
    let laptop = Laptop::with_remote(&world);
    laptop.push(&[("start.md", "")]);
    world.start();
    let app = Session::of(world.evie_ok(&["web"]).trim());
    let mut dice = Dice(seed);
    let mut fault_dice = Dice(!seed);
    world.telegram.faults(move |call| match (fault_dice.roll(40), call.method.as_str()) {
        (0, "sendMessage") => Some(Fault::RetryAfter(1)),
        (0, "getUpdates") => Some(Fault::Hang),
        (1 | 2, _) => Some(Fault::BadGateway),
        (3, _) => Some(Fault::Reset),
        (4, _) => Some(Fault::LoseAnswer),
        _ => None,
    });
    let answered = |world: &World| {
        // On a busy machine, half an answer is shown as a preview.
        let telegram = world.telegram.inner();
        telegram
            .shown
            .iter()
            .filter(|it| !it.is_preview())
            .filter_map(number)
            .collect::<std::collections::BTreeSet<_>>()
    };
    let mut sent = BTreeMap::<i64, Vec<usize>>::new();
    let mut cut_off = Vec::new();
    let mut notes = BTreeMap::from([("start.md".to_owned(), String::new())]);
    for round in 0..rounds {
        let first_chat = dice.roll(chats);
        for message in round * PER_ROUND..(round + 1) * PER_ROUND {
            let chat = ((first_chat + dice.roll(3)) % chats + 1) as i64;
            sent.entry(chat).or_default().push(message);
            world.telegram.write(chat, &format!("m{message}"));
        }
        wait_until("the web app's answers", || web_answers(&world).len() >= round);
        let write_in_app = || app.write("/chat/main", &format!("key{round}"), &format!("w{round}"));
        write_in_app();
        let now = chrono::Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format("%F %T");
        let (path, text) = (format!("{round}.md"), format!("- [ ] chore {round}. ⏰ {now}\n"));
        laptop.commit(&[(&path, &text)]);
        notes.insert(path, text);
        // After a kill in the middle of a pull, Evie pushes what she had pulled as a commit of her own.
        wait_until("the laptop's push", || {
            laptop.git(&["pull", "--rebase"]);
            try_git(&laptop.0, &["push"]).ok
        });
        // No message meets more than two kills: after a third, Evie would rightly give it up.
        let progress = round * PER_ROUND + dice.roll(PER_ROUND);
        wait_until("progress", || {
            Some(answered(&world)).is_some_and(|done| {
                done.len() >= progress && done.range(..round * PER_ROUND).count() == round * PER_ROUND
            })
        });
        std::thread::sleep(Duration::from_micros(dice.roll(30_000) as u64));
        world.kill();
        unlock_remote(&world);
        cut_off.extend(sends_under_way(&world));
        // The kill may have taken a 429 with it, unread.
        world.telegram.inner().quiet.clear();
        world.start();
        // As a browser does that has had no answer.
        write_in_app();
    }
    world.evie_ok(&["sync"]);
    laptop.git(&["pull", "--ff-only"]);
    assert_eq!(texts(&laptop.0, "*"), notes);
    let chores = Vec::from_iter((0..rounds).map(|round| format!("chore {round}.")));
    chores.iter().for_each(|chore| drop(world.telegram.sees(FIRST_USER, chore)));
    world.settle();
    assert_eq!(web_answers(&world), Vec::from_iter((0..rounds).map(|round| format!("echo: w{round}"))));

    let mut duplicates = 0;
    for (chat, expected) in sent {
        let shown = world.telegram.shown(chat);
        for pair in shown.windows(2).filter(|pair| pair[0].text == pair[1].text) {
            // Each kill excuses one repeat.
            let mark = chores.iter().find(|chore| pair[0].text.contains(*chore)).cloned();
            let mark = mark.unwrap_or(format!("{}\"", pair[0].text));
            let mut excuse = || cut_off.iter().position(|body| body.contains(&mark)).map(|at| cut_off.swap_remove(at));
            assert!(pair[0].answer_was_lost || excuse().is_some(), "{} came twice for no reason", pair[0].text);
            duplicates += 1;
        }
        let mut got: Vec<_> = shown.iter().filter_map(number).collect();
        got.dedup();
        assert_eq!(got, expected, "chat {chat}");
    }
    let mut texts = world.telegram.texts(FIRST_USER);
    texts.dedup();
    for chore in &chores {
        assert_eq!(texts.iter().filter(|text| text.contains(chore)).count(), 1, "{chore}");
    }
    println!(
        "{} messages, {rounds} each in the web app and as checkboxes, {rounds} kills: 0 lost, 0 out of order, {duplicates} duplicates after a lost answer",
        rounds * PER_ROUND
    );
}
