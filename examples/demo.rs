//! `scripts/run --demo`: the real daemon, pi and prompt scripts on sample notes, with the tests' scripted model.

#![allow(dead_code, reason = "the demo uses only part of the tests' stand-ins")]

#[path = "../tests/evie/support/model.rs"]
mod model;
#[path = "../tests/evie/support/model_rules.rs"]
mod model_rules;
#[path = "../tests/evie/support/other_apis.rs"]
mod other_apis;
#[path = "../tests/evie/support/server.rs"]
mod server;

use std::{
    fs,
    io::IsTerminal,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use model::{Model, Reply, Request};
use serde_json::json;

const HINT: &str =
    "Try \"add bread\", \"show the list\", \"remind me to stretch\", /undo, /changes, /schedules, /web or /help.";

const NOTES: [(&str, &str); 4] = [
    ("shopping.md", "# Shopping\n\n- tea\n"),
    (
        "Home/Boiler.md",
        "---\ntags: home\n---\nIt stands in the cellar, and was fitted in 2019.\n\n## Service\n\n\
         | Year | Work | Cost |\n|---|---|---|\n| 2024 | Check | 90 |\n| 2025 | New valve | 240 |\n\n\
         > [!tip] Pressure\n> Top it up when it falls below **1 bar**.\n",
    ),
    ("Home/Winter.md", "Before the first frost, look at the [[Boiler]].\n\n![[Boiler#Service]]\n"),
    (
        "Recipes/Lentil soup.md",
        "1. Soften an onion.\n2. Add red lentils and stock.\n\nWhat is missing goes on [[shopping]].\n",
    ),
];

const AUTOMATIONS: &str = "[http]\nlisten = '127.0.0.1:0'\n\
    [[schedule]]\nname = 'bins'\ncron = '0 19 * * TUE'\nmessage = 'Put the bins out'\n\
    [[route]]\nname = 'mode'\non = 'home/mode'\nset = { mode = '{{ payload.text }}' }\n\
    [[route]]\nname = 'door'\non = 'home/door'\nwhen = { 'state.mode' = 'away' }\n\
    message = 'The door opened while you are away.'\n";

fn script(request: &Request) -> Reply {
    let prompt = request.prompt();
    let results = request.results();
    let typed = prompt.lines().last().unwrap_or_default().to_lowercase();
    let say = |text: &str| Reply::Text(format!("(scripted) {text}"));
    let after = |word: &str| {
        typed.split_once(word).map(|(_, rest)| rest.split(" to the").next().unwrap_or(rest).trim().to_owned())
    };
    if prompt.contains("Write my morning brief") {
        let tasks: Vec<_> = prompt
            .lines()
            .take_while(|line| !line.starts_with("Open tasks"))
            .filter(|line| line.starts_with("- "))
            .collect();
        return say(&format!("Good morning. The brief's script found these:\n{}", tasks.join("\n")));
    }
    match (after("remind me to "), after("add "), results.as_slice()) {
        (Some(what), _, []) => {
            Reply::Tool("add_schedule".into(), json!({ "name": what, "in": "10s", "message": what }))
        }
        (Some(_), _, [result]) => say(result),
        (_, Some(item), []) => {
            Reply::Tool("add_to_note".into(), json!({ "path": "shopping.md", "text": format!("- {item}") }))
        }
        (_, Some(item), [_]) => say(&format!("Added {item}.")),
        (_, _, []) if typed.contains("list") => Reply::Tool("read".into(), json!({ "path": "shopping.md" })),
        (_, _, [list]) => {
            let items: Vec<_> = list.lines().filter(|line| line.starts_with("- ")).collect();
            say(&format!("This is on your [[shopping]] list:\n\n{}", items.join("\n")))
        }
        _ => say(&format!("I am a script, not a model, and know only a few phrases. {HINT}")),
    }
}

fn write_sample(dir: &Path, model: &Model) -> Result<()> {
    let prompts = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/prompts");
    let url = model.url();
    let system = prompts.join("system.sh");
    let brief = prompts.join("brief.py");
    let config = format!(
        "notes_dir = 'notes'\nstate_dir = 'state'\nexpose_errors = true\n\
         [pi]\nmodel = 'scripted'\nbase_url = '{url}'\nsystem_prompt = {system:?}\n\
         [[schedule]]\nname = 'brief'\ncron = '30 7 * * *'\nprompt = {brief:?}\n{AUTOMATIONS}"
    );
    let day = |days: i64| (chrono::Local::now() + chrono::TimeDelta::days(days)).date_naive();
    let todo = format!(
        "- [ ] Book the dentist 📅 {}\n- [x] Pay the rent\n- [ ] Water the fern 📅 {}\n\
         - [ ] Call about the [[Boiler]] 📅 {}\n- [ ] Return the library books 📅 {}\n",
        day(0),
        day(0),
        day(2),
        day(-3)
    );
    for (path, text) in NOTES.into_iter().chain([("todo.md", todo.as_str())]) {
        let file = dir.join("notes").join(path);
        fs::create_dir_all(file.parent().unwrap_or(dir))?;
        fs::write(file, text)?;
    }
    Ok(fs::write(dir.join("config.toml"), config)?)
}

fn main() -> Result<()> {
    let binary = std::env::args().nth(1).context("start this with scripts/run --demo")?;
    let dir = tempfile::TempDir::with_prefix("evie-demo-")?;
    let model = Model::start();
    model.script(|request| Some(script(request)));
    write_sample(dir.path(), &model)?;
    let evie = |arguments: &[&str]| {
        let mut command = Command::new(&binary);
        command.env("EVIE_CONFIG", dir.path().join("config.toml")).env("EVIE_LOG", "warn").args(arguments);
        command
    };
    println!("This is the real Evie with the real pi. The model is scripted: no account, and no intelligence.");
    println!("The sample notes are in {}, until you leave.", dir.path().join("notes").display());

    // Ctrl-C is for the chat; the daemon goes when this program does.
    let mut daemon = evie(&["run"]);
    std::os::unix::process::CommandExt::process_group(&mut daemon, 0);
    // SAFETY: plain system calls. A handler, unlike ignoring, is not inherited.
    unsafe {
        extern "C" fn carry_on(_: i32) {}
        libc::signal(libc::SIGINT, carry_on as *const () as usize);
        std::os::unix::process::CommandExt::pre_exec(&mut daemon, || {
            Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM))
        });
    }
    let mut daemon = daemon.stdin(Stdio::null()).spawn()?;
    server::wait_until("the daemon", || evie(&["status"]).output().is_ok_and(|status| status.status.success()));

    println!("\n$ evie schedules run brief");
    evie(&["schedules", "run", "brief"]).status()?;
    let is_over = |tasks: &str| tasks.contains(" done ") || tasks.contains(" failed ");
    let has_briefed = || evie(&["tasks"]).output().is_ok_and(|tasks| is_over(&String::from_utf8_lossy(&tasks.stdout)));
    let has_failed =
        || evie(&["schedules"]).output().is_ok_and(|listed| String::from_utf8_lossy(&listed.stdout).contains("failed"));
    server::wait_until("the brief", || has_briefed() || has_failed());
    evie(&["chat"]).stdin(Stdio::null()).status()?;
    for (topic, payload) in [("home/mode", "home"), ("home/door", "opened")] {
        ensure!(evie(&["emit", topic, payload]).output()?.status.success(), "the demo failed");
    }
    for line in ["Add oat milk to the shopping list", "/undo"] {
        println!("\n> {line}");
        ensure!(evie(&["ask", line]).status()?.success(), "the demo failed");
    }
    // The chat below would show these again.
    evie(&["chat"]).stdin(Stdio::null()).output()?;
    println!("\n$ evie web");
    ensure!(evie(&["web"]).status()?.success(), "the demo failed");
    if std::io::stdin().is_terminal() {
        println!("\nYour turn. {HINT}");
    }
    evie(&["chat"]).status()?;

    // SAFETY: the id is that of our own child, which has not been waited for.
    unsafe { libc::kill(daemon.id() as i32, libc::SIGTERM) };
    Ok(daemon.wait().map(drop)?)
}
