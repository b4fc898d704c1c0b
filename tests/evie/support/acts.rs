//! What the owner does in a `World`, each with the wait for what comes of it.

use std::{io::Write, process::Stdio};

use serde_json::{Value, json};

use super::{
    phrases::pixel,
    server::{wait_for, wait_until},
    telegram::{OWNER, Shown},
    world::{Ran, World},
};

/// Waits for the latest code in `log`.
#[track_caller]
pub fn pairing_code(log: impl Fn() -> String) -> String {
    wait_for("the pairing code", || Some(log().rsplit_once(": /start ")?.1.split_once('\n')?.0.to_owned()))
}

impl World {
    #[track_caller]
    pub fn pair(&self) {
        self.ask(&format!("/start {}", pairing_code(|| self.log())), "Hello");
    }

    /// The owner writes `text`.
    pub fn send(&self, text: &str) {
        self.telegram.write(OWNER, text);
    }

    /// The owner pastes a text that Telegram cuts into `pieces`.
    pub fn paste(&self, pieces: &[&str]) {
        self.telegram.at_once(100, || pieces.iter().for_each(|piece| self.send(piece)));
    }

    /// Waits for `text` in the owner's chat.
    #[track_caller]
    pub fn sees(&self, text: &str) -> Shown {
        self.telegram.sees(OWNER, text)
    }

    /// Does `act`, and waits for the next message in the owner's chat that holds `expected`.
    #[track_caller]
    pub fn after(&self, act: impl FnOnce(), expected: &str) -> Shown {
        let before = self.telegram.count(OWNER, expected);
        act();
        self.telegram.nth(before + 1, OWNER, expected)
    }

    #[track_caller]
    pub fn ask(&self, text: &str, expected: &str) -> Shown {
        self.after(|| self.send(text), expected)
    }

    #[track_caller]
    pub fn press(&self, message: &Shown, label: &str, expected: &str) -> Shown {
        self.after(|| self.telegram.press(message, label), expected)
    }

    /// Waits until a preview starts with `text`.
    #[track_caller]
    pub fn previews(&self, text: &str) {
        wait_until(text, || self.telegram.has_preview(text));
    }

    /// The owner sends a photo.
    pub fn send_photo(&self, caption: &str) {
        self.telegram.post(OWNER, OWNER, json!({ "caption": caption, "photo": [self.telegram.file(&pixel())] }));
    }

    /// The owner forwards `text`, which marks the conversation.
    pub fn forward(&self, text: &str) {
        let origin = json!({ "type": "hidden_user", "sender_user_name": "Someone", "date": 1 });
        self.telegram.post(OWNER, OWNER, json!({ "text": text, "forward_origin": origin }));
    }

    /// The system prompt of a new conversation.
    #[track_caller]
    pub fn next_system_prompt(&self) -> String {
        self.ask("/new", "Started");
        self.ask("hi", "echo: hi");
        self.model.last().system()
    }

    /// Has the agent follow `lines`, and returns what its tools gave.
    #[track_caller]
    pub fn run(&self, lines: &str) -> String {
        self.ask(lines, "done:").text
    }

    /// Like [`Self::run`], but the lines are the model's own idea.
    #[track_caller]
    pub fn run_unasked(&self, lines: &str) -> String {
        self.run(&self.model.unasked(lines))
    }

    /// Does `act`, and presses `label` on each question until the model has finished. Returns those questions.
    #[track_caller]
    pub fn answering(&self, label: &str, act: impl FnOnce()) -> Vec<Shown> {
        let before = self.telegram.count(OWNER, "done:");
        let mut questions: Vec<Shown> = vec![];
        act();
        loop {
            let is_new = |shown: &Shown| {
                shown.buttons().iter().any(|(it, _)| *it == label) && questions.iter().all(|it| it.id != shown.id)
            };
            let next = wait_for("a question or the answer", || {
                let question = self.telegram.shown(OWNER).into_iter().find(is_new);
                (question.is_some() || self.telegram.count(OWNER, "done:") > before).then_some(question)
            });
            let Some(question) = next else { break };
            self.telegram.press(&question, label);
            questions.push(question);
        }
        self.settle();
        questions
    }

    /// Waits until nothing is queued, running or unsent.
    #[track_caller]
    pub fn settle(&self) {
        wait_until("Evie to be idle", || {
            let is_confirmed = self.telegram.inner().updates.is_empty();
            let open = "SELECT (SELECT count(*) FROM inbox WHERE body IS NOT NULL) + (SELECT count(*) FROM queue)
                        + (SELECT count(*) FROM events WHERE outcomes IS NULL) + (SELECT count(*) FROM route_runs)
                        + (SELECT count(*) FROM outbox WHERE finished IS NULL AND channel = 'telegram')";
            is_confirmed && self.count(open) == 0
        });
    }

    /// Runs a schedule, and waits until that fire is over.
    #[track_caller]
    pub fn fire(&self, name: &str) {
        self.evie_ok(&["schedules", "run", name]);
        wait_until("the fire", || self.count("SELECT count(*) FROM schedules WHERE progress ->> 'run_now'") == 0);
        self.settle();
    }

    #[track_caller]
    pub fn emit(&self, topic: &str, payload: Value) {
        self.evie_ok(&["emit", topic, &payload.to_string()]);
    }

    #[track_caller]
    pub fn reload(&self, config: &str) {
        self.configure(config);
        self.evie_ok(&["reload"]);
    }

    /// Waits until `evie status` says `text`.
    #[track_caller]
    pub fn status_says(&self, text: &str) {
        wait_until(text, || self.evie(&["status"]).out.contains(text));
    }

    /// Runs a command with `input` on a pipe.
    pub fn typing(&self, arguments: &[&str], input: &str) -> Ran {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }
}
