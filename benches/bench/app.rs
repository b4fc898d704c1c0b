//! The web app, with 10,000 notes and 100,000 messages.

use std::{
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    measure::*,
    support::{
        services::Service,
        session::{Session, http},
        *,
    },
};

const NOTES: usize = 10_000;
const PAGES: [&str; 20] = [
    "/chat/main",
    "/chat/main?before=50000",
    "/chats",
    "/today",
    "/notes",
    "/notes?folder=7",
    "/notes/results?q=paint",
    "/notes/results?q=what+did+Caroline+resea",
    "/note?path=7/note+7.md",
    "/edit?path=7/note+7.md",
    "/open?name=note+7",
    "/changes",
    "/changes?path=7/note+7.md",
    "/automations",
    "/automations/routes",
    "/automations/events",
    "/usage",
    "/log",
    "/status",
    "/settings",
];

/// The notes are copies of the public LoCoMo ones. Each links to two others, and one in fifty has a task for today.
fn filled() -> World {
    let data = bot_rules::public_data("locomo-notes.json");
    let texts: Vec<_> = data["notes"].as_object().unwrap().values().map(|text| text.as_str().unwrap()).collect();
    let schedules: String = (0..50).map(|n| yearly(&format!("s{n}"), "message = 'Bins'")).collect();
    let mut world = World::new(&format!(
        "pi.idle_timeout = '3s'\n{}{schedules}[[route]]\non = 'door'\nset = {{ a = 'b' }}",
        http("")
    ));
    for n in 0..NOTES {
        let task = if n % 50 == 0 {
            format!("- [ ] Task {n} 📅 {}", chrono::Utc::now().date_naive())
        } else {
            String::new()
        };
        let text = format!("{}\n\n[[note {}]] [[note {}]]\n{task}\n", texts[n % texts.len()], n / 10, (n + 1) % NOTES);
        world.put(&format!("notes/{}/note {n}.md", n % 100), text);
    }
    world.start();
    for n in 0..20 {
        world.evie_ok(&["ask", &tool("add_to_note", json!({ "path": "7/note 7.md", "text": format!("line {n}") }))]);
        world.emit("door", json!({ "number": n }));
    }
    world.evie_ok(&["ask", &say(&"A **paragraph** of an answer, with a [[note 7|link]].\n\n".repeat(8))]);
    world.stop();
    let columns = "channel, is_incoming, body, cause, buttons_live, created, finished";
    let copy = format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000),
         named(i, name) AS (SELECT i, iif(i % 2, 'main', 'web-' || (i % 200)) FROM n)
         INSERT INTO messages (conversation, chat, {columns}) SELECT name, name, {columns}
         FROM named CROSS JOIN (SELECT * FROM messages ORDER BY id DESC LIMIT 2)"
    );
    assert_eq!(world.database().execute(&copy, []).unwrap(), 100_000);
    world.start();
    world.evie_ok(&["search"]);
    sleep(Duration::from_secs(5));
    world
}

pub fn pages() {
    let world = filled();
    let session = Session::of(&world.web_link(OWNER));
    for page in PAGES {
        let fetch = || {
            let (status, answer) = session.request(page, &["-w", "\n%{time_total} %{size_download}"]);
            assert!(status < 400, "{answer}");
            let (seconds, bytes) = answer.lines().last().unwrap().split_once(' ').unwrap();
            (Duration::from_secs_f64(seconds.parse().unwrap()), bytes.parse::<usize>().unwrap())
        };
        let (times, sizes): (Vec<_>, Vec<_>) = (0..30).map(|_| fetch()).unzip();
        println!(
            "{page}: {} KB, first {} ms, {}",
            sizes[0].div_ceil(1000),
            times[0].as_millis(),
            Samples::from_iter(times)
        );
    }
    let end = world.count("SELECT max(id) FROM messages");
    let _tab = Service(session.curl(&format!("/chat/main/stream?after={end}")).stdout(Stdio::null()).spawn().unwrap());
    sleep(Duration::from_secs(10));
    let before = cpu(world.pid());
    sleep(Duration::from_secs(30));
    let own = mib(world.pid(), "status", "RssAnon:");
    println!(
        "with a tab open: {:.4} s of CPU in 30 s, {own:.1} MiB of own memory",
        (cpu(world.pid()) - before).as_secs_f64()
    );
}

/// A message in a new chat, sent two seconds after its first key.
pub fn typing() {
    let world = World::started(&format!("pi.max_processes = 30\n{}", http("")));
    let session = Session::of(&world.web_link(OWNER));
    let (mut own, mut bare) = (Samples::default(), Samples::default());
    for _ in 0..10 {
        let chat = session.submit("/chats", &[]);
        let mut tab = Service(session.curl(&format!("{chat}/stream?after=0")).stdout(Stdio::piped()).spawn().unwrap());
        session.json(&format!("{chat}/typing"), json!({}));
        sleep(Duration::from_secs(2));
        let sent = Instant::now();
        session.write(&chat, "1", "hi");
        let mut lines =
            std::io::BufRead::lines(std::io::BufReader::new(tab.0.stdout.take().unwrap())).map(Result::unwrap);
        assert!(lines.any(|line| line.contains("echo: hi") && line.contains("article")));
        own.push(sent.elapsed());
        let began = Instant::now();
        let mut pi = BarePi::start(&world);
        pi.reply("hi");
        bare.push(began.elapsed());
    }
    println!("Evie, with curl's start: {own}\nbare pi, cold: {bare}\nratio {:.2}", own.median() / bare.median());
}
