//! Typing, pressing and tool calls, with a transcript of all that comes of them for `insta::assert_snapshot!`.

use serde_json::Value;

use crate::{
    engine::{
        commands::Input,
        ids::MessageId,
        log::{Body, conversation::Conversation},
        people::{member::Member, person::Person},
        store::{Db, Queue},
    },
    testing::{Fixture, turn::Turn},
};

#[derive(Default)]
pub struct Transcript {
    text: String,
    /// Each conversation that has had input, with the last entry of its log that `text` has.
    places: Vec<(Conversation, Option<MessageId>)>,
}

impl Fixture {
    /// The owner, in the main terminal.
    pub fn owner(&self) -> Input {
        Input {
            person: Person::Owner,
            conversation: Conversation::main_terminal(),
            arrived: self.store.now(),
            key: None,
        }
    }

    /// Adds a member, and returns them in their private chat.
    pub fn member(&self, name: &str, id: i64) -> Input {
        let conversation = id.to_string().parse::<Conversation>().unwrap();
        let chat = conversation.chat.clone();
        let member = Member {
            chat: chat.clone(),
            name: name.into(),
            folder: name.to_lowercase(),
            zone: None,
            cap: None,
            is_removed: false,
        };
        self.db(|db| db.put_member(&member));
        Input { person: Person::Member(chat), conversation, ..self.owner() }
    }

    /// The owner types a message or a command.
    pub async fn typed(&self, text: &str) {
        self.typed_by(&self.owner(), text).await;
    }

    pub async fn typed_by(&self, input: &Input, text: &str) {
        let who = if input.person == Person::Owner { "" } else { "(member) " };
        self.record(&input.conversation, &format!("> {who}{text}"));
        let commit = self.engine.typed(input, text).await;
        if let Some(turn) = self.db(commit) {
            self.record(&input.conversation, &format!("(queued as turn {turn})"));
        }
    }

    /// The owner presses the latest live button whose label holds `label`.
    pub async fn press(&self, label: &str) {
        let input = self.owner();
        let log = self.db(|db| db.log_after(&input.conversation, None));
        let found = log.iter().rev().filter(|entry| entry.buttons_live).find_map(|entry| {
            let Body::New(message) = &entry.body else { return None };
            Some((entry.id, message.all_buttons().position(|button| button.label.contains(label))?))
        });
        let (message, button) = found.unwrap_or_else(|| panic!("no button {label:?} in:\n{}", self.transcript()));
        self.record(&input.conversation, &format!("> [{label}]"));
        self.db(self.engine.press(&input, message, button).await.unwrap().expect("the press was refused"));
    }

    /// A turn of the owner's with this one tool call. The transcript gets what the model reads, and the receipt.
    pub async fn call(&self, tool: &str, input: Value) {
        self.call_beside(tool, input, async {}).await;
    }

    /// The same for a call that asks first. The owner answers with the button `label`.
    pub async fn call_and_press(&self, tool: &str, input: Value, label: &str) {
        let answer = async {
            let question = |db: &Db| Ok(db.open_questions()?.pop());
            self.store.until(Queue::MESSAGES, question).await.unwrap();
            self.press(label).await;
        };
        self.call_beside(tool, input, answer).await;
    }

    async fn call_beside(&self, tool: &str, input: Value, meanwhile: impl Future<Output = ()>) {
        let main = Conversation::main_terminal();
        self.record(&main, &format!("> {tool} {input}"));
        let mut turn = Turn::begin(self);
        let mut is_done = false;
        let meanwhile = async {
            meanwhile.await;
            is_done = true;
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            never = meanwhile => never,
            result = super::soon(turn.call(tool, input)) => result,
        };
        assert!(is_done, "{tool} asked nothing: {result:?}");
        self.record(&main, &result.unwrap_or_else(|error| format!("error: {error:#}")));
        if let Some(receipt) = turn.end().await {
            self.record(&main, &format!("receipt: {}", receipt.lines.join("\n")));
        }
    }

    /// All that has been typed, pressed, called and said so far.
    pub fn transcript(&self) -> String {
        self.record(&Conversation::main_terminal(), "");
        let folder = self.dir.path().canonicalize().unwrap();
        self.transcript.lock().unwrap().text.trim().replace(folder.to_str().unwrap(), "…")
    }

    /// Adds what Evie has said since the last line, and then `line`.
    fn record(&self, conversation: &Conversation, line: &str) {
        let Transcript { text, places } = &mut *self.transcript.lock().unwrap();
        if places.iter().all(|(known, _)| known != conversation) {
            places.push((conversation.clone(), None));
        }
        for (conversation, place) in places {
            for entry in self.db(|db| db.log_after(conversation, *place)) {
                *place = Some(entry.id);
                match entry.body {
                    Body::New(message) => {
                        let buttons = Vec::from_iter(message.all_buttons().map(|button| format!("[{}]", button.label)));
                        *text += &format!("{}\n", format!("{}\n{}", message.text(), buttons.join(" ")).trim_end());
                    }
                    Body::CloseButtons { outcome, .. } => *text += &format!("(buttons closed: {outcome})\n"),
                    Body::Incoming { .. } | Body::Delete(_) => {}
                }
            }
        }
        *text += &format!("{}{line}\n", if line.starts_with('>') { "\n" } else { "" });
    }
}
