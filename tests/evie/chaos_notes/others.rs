//! Those who write without the agent.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use super::ledger::{Edit, Ledger, lists};
use crate::support::{
    git::{Laptop, try_git},
    session::Session,
    telegram::Telegram,
    *,
};

pub struct Tasks {
    pub of_agents: Vec<String>,
    pub of_app: String,
}

pub fn pick(shared: &Path, dice: &mut Dice) -> PathBuf {
    wait_for("a note", || {
        let mut all = lists(shared);
        all.retain(|path| !path.ends_with("Index.md"));
        (!all.is_empty()).then(|| all.swap_remove(dice.roll(all.len())))
    })
}

/// As `>>` does, but that it begins no file. False if the note has just moved.
fn append(note: &Path, line: &str) -> bool {
    File::options()
        .append(true)
        .open(note)
        .map(|mut file| file.write_all(format!("{line}\n").as_bytes()).unwrap())
        .is_ok()
}

/// In place. Returns the task's mark.
fn tick(note: &Path, author: &str) -> Option<String> {
    let (mut file, mut text) = (File::options().read(true).write(true).open(note).ok()?, String::new());
    file.read_to_string(&mut text).unwrap();
    let at = text.find(&format!("- [ ] {author}"))?;
    file.write_all_at(b"x", at as u64 + 3).unwrap();
    text[at + 6..].lines().next().map(Into::into)
}

/// Into the folder `Old`, or out of it. Links by name go on working.
fn move_aside(shared: &Path, note: &Path) -> bool {
    let folder = if note.parent() == Some(shared) { shared.join("Old") } else { shared.into() };
    let to = folder.join(note.file_name().unwrap());
    let flags = rustix::fs::RenameFlags::NOREPLACE;
    fs::create_dir_all(&folder).is_ok()
        && rustix::fs::renameat_with(rustix::fs::CWD, note, rustix::fs::CWD, to, flags).is_ok()
}

/// Returns what was done, and to which line.
fn edit_a_file(shared: &Path, author: &str, mark: String, dice: &mut Dice) -> Option<(Edit, String)> {
    let note = pick(shared, dice);
    match dice.roll(20) {
        0 => move_aside(shared, &note).then_some((Edit::Move, mark)),
        1..6 => tick(&note, author).map(|mark| (Edit::Tick, mark)),
        _ => append(&note, &format!("- [ ] {mark}")).then_some((Edit::Add, mark)),
    }
}

pub fn hand_out_tasks(ledger: &Ledger, round: usize) -> Tasks {
    let of_job = |job| (10..14).map(move |number| format!("{job}{round}-{number}"));
    let tasks = Tasks {
        of_agents: ["owner", "member", "lead"].into_iter().flat_map(of_job).collect(),
        of_app: format!("app{round}-0"),
    };
    let now = chrono::Utc::now().with_timezone(&chrono_tz::Europe::Berlin).format("%F %T");
    let mut dice = Dice(round as u64);
    for task in tasks.of_agents.iter().chain([&tasks.of_app, &format!("ring{round}-0 ⏰ {now}")]) {
        wait_until("a note that stays", || append(&pick(&ledger.shared, &mut dice), &format!("- [ ] {task}")));
        ledger.confirm("program", Edit::Add, task.split(' ').next().unwrap());
    }
    tasks
}

pub fn be_another_program(ledger: &Ledger, is_over: &AtomicBool, mut dice: Dice) {
    for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        if let Some((edit, mark)) = edit_a_file(&ledger.shared, "program", format!("program0-{number}"), &mut dice) {
            ledger.confirm("program", edit, &mark);
        }
        std::thread::sleep(Duration::from_millis(dice.roll(200) as u64));
    }
}

/// The lines of the note that has the task with this mark.
fn note_with(mark: &str, shared: &Path) -> HashSet<String> {
    let mut texts = lists(shared).into_iter().flat_map(fs::read_to_string);
    let text = texts.find(|text| text.contains(&format!("] {mark}\n"))).unwrap_or_default();
    text.lines().map(|line| line.replace("[x]", "[ ]")).collect()
}

/// Notes move and get other names, so this goes by what they hold.
fn is_in_the_same_note(mark: &str, on_laptop: &Path, at_home: &Path) -> bool {
    let lines = note_with(mark, on_laptop);
    2 * lines.intersection(&note_with(mark, at_home)).count() > lines.len()
}

/// What it cannot push, it gives up. It also gives up a tick that would be a real conflict: if a note is put away and
/// another begun under its name, Evie puts the laptop's next lines in the new one, while the laptop has them in the old.
pub fn use_the_laptop(laptop: &Laptop, ledger: &Ledger, round: usize, is_over: &AtomicBool, mut dice: Dice) {
    for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        try_git(&laptop.0, &["fetch"]);
        laptop.git(&["reset", "--hard", "origin/main"]);
        let shared = laptop.0.join("Shared");
        if let Some((edit, mark)) = edit_a_file(&shared, "laptop", format!("laptop{round}-{number}"), &mut dice)
            && (edit != Edit::Tick || is_in_the_same_note(&mark, &shared, &ledger.shared))
        {
            laptop.commit(&[]);
            if try_git(&laptop.0, &["push"]).ok {
                ledger.confirm("laptop", edit, &mark);
            }
        }
        std::thread::sleep(Duration::from_millis(dice.roll(600) as u64));
    }
}

/// Empty while Evie is down.
fn request(app: &Session, path: &str, fields: &[(&str, &str)]) -> String {
    let mut curl = app.curl(path);
    let mut body = tempfile::NamedTempFile::new().unwrap();
    if !fields.is_empty() {
        body.write_all(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().as_bytes())
            .unwrap();
        curl.args(["-L", "-H", &format!("Origin: {}", app.base), "-d", &format!("@{}", body.path().display())]);
    }
    Ran::from(curl.output().unwrap()).out
}

pub fn use_the_app(app: &Session, ledger: &Ledger, round: usize, task: &str, is_over: &AtomicBool, mut dice: Dice) {
    for number in (1..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let note = pick(&ledger.shared, &mut dice);
        let path = format!("Shared/{}", note.strip_prefix(&ledger.shared).unwrap().display());
        let page = request(app, &format!("/edit?path={}", path.replace(' ', "%20")), &[]);
        let between = |start: &str, end: &str| Some(page.split_once(start)?.1.split_once(end)?.0);
        let (Some(version), Some(text)) =
            (between("name=\"version\" value=\"", "\""), between("dir=\"auto\">\n", "</textarea>"))
        else {
            continue;
        };
        let (mut lines, open) = (Vec::from_iter(text.lines()), format!("- [ ] {task}"));
        if let Some(at) = lines.iter().position(|line| *line == open) {
            let fields = [("path", &*path), ("number", &at.to_string()), ("line", &open), ("day", "2027-01-01")];
            if request(app, "/today", &fields).contains("Ticked “") {
                ledger.confirm("web app", Edit::Tick, task);
            }
        } else if version != "none" {
            let (mark, at) = (format!("app{round}-{number}"), dice.roll(lines.len() + 1));
            let line = format!("- {mark}");
            lines.insert(at, &line);
            let fields = [("path", &*path), ("version", version), ("text", &(lines.join("\n") + "\n"))];
            if request(app, "/edit", &fields).contains("303 See Other") {
                ledger.confirm("web app", Edit::Add, &mark);
            }
        }
        std::thread::sleep(Duration::from_millis(dice.roll(400) as u64));
    }
}

/// Presses each Done that shows, unless a press is still on its way.
pub fn press_done(telegram: &Telegram, ledger: &Ledger) {
    let is_quiet = telegram.inner().updates.is_empty();
    for shown in telegram.shown(OWNER) {
        let Some(mark) = shown.text.strip_prefix("⏰ ").and_then(|text| text.lines().next()) else { continue };
        if shown.text.contains("ticked in the note") {
            ledger.confirm("Done", Edit::Tick, mark);
        } else if is_quiet && !shown.buttons().is_empty() {
            telegram.press(&shown, "Done");
        }
    }
}

/// Words that nobody has said, such as the name of a note that has just been moved away, make Evie ask.
pub fn approve(telegram: &Telegram, users: &[i64]) {
    if telegram.inner().updates.is_empty() {
        let is_question = |shown: &Shown| shown.buttons().iter().any(|(label, _)| *label == "Approve");
        for question in users.iter().flat_map(|user| telegram.shown(*user)).filter(is_question) {
            telegram.press_as(question.chat, &question, "Approve");
        }
    }
}
