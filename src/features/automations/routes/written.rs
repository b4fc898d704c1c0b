//! `[[route]]` as it is written, and the checks that make a [`Route`] of it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    action::{Field, Fields, ModelCall, Publish, RouteAction, RouteText, Save},
    condition::{Condition, OPERATORS},
    irreversible::{HttpSetup, MqttSetup},
    route::{Rate, Route},
    schema::Schema,
};
use crate::{
    engine::{
        config::{
            check::Check,
            prompt::PromptSource,
            values::{ScriptPath, TextOr, Verbatim, WrittenPrompt},
        },
        trust::Trust,
    },
    features::mail::MailAction,
    sys::{template::Template, timing},
};

const ACTION_KEYS: [&str; 11] =
    ["set", "call", "mail", "move_note", "mqtt", "http", "run", "publish", "message", "prompt", "save_to"];

/// `[[route]]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteSetup {
    /// Its pending work is kept under this name. The default is its first topic.
    pub name: Option<String>,
    /// Topic patterns, such as "source/+/added".
    pub on: Option<Vec<String>>,
    /// Conditions that must all hold.
    pub when: Option<BTreeMap<String, Value>>,
    /// Wait for this much quiet, then take the last event.
    pub debounce: Option<String>,
    /// Take one event, then none for this long.
    pub throttle: Option<String>,
    /// A template for what debounce, throttle and session count by.
    pub key: Option<String>,
    /// Such as "10/1h".
    pub rate_limit: Option<String>,
    /// Shared state to change.
    pub set: Option<BTreeMap<String, Value>>,
    /// One model call without tools. Its answer is `result`.
    pub call: Option<TextOr<CallSetup>>,
    /// What to do to the mail that the event is about, such as "archive".
    pub mail: Option<TextOr<MailSetup>>,
    /// Moves a note, and mends the links to it.
    pub move_note: Option<MoveSetup>,
    /// Publishes to an MQTT broker, which has no undo.
    pub mqtt: Option<MqttSetup>,
    /// Makes an HTTP request, which has no undo.
    pub http: Option<HttpSetup>,
    /// A script, which gets the event as JSON on its standard input. It has no undo.
    pub run: Option<ScriptPath>,
    /// Lets a model's answer set off mqtt, http or run.
    pub model_may_decide: Option<bool>,
    /// A new event.
    pub publish: Option<TextOr<PublishSetup>>,
    /// A template or a script, sent as it is.
    pub message: Option<WrittenPrompt>,
    /// The message comes with the event's picture.
    pub picture: Option<bool>,
    /// A template or a script, asked of the agent.
    pub prompt: Option<WrittenPrompt>,
    /// A note that gets the result.
    pub save_to: Option<String>,
    /// A template for what save_to writes.
    pub note: Option<Verbatim>,
    /// More properties for a note that save_to creates.
    pub front_matter: Option<BTreeMap<String, Value>>,
    /// The Telegram chat, if not the owner's.
    pub chat_id: Option<i64>,
    /// A topic in that chat.
    pub topic: Option<i32>,
    /// "owner" gives the turn the chat's session and tools.
    pub trust: Option<RouteTrust>,
    /// Another agent. It implies a fresh session.
    pub agent: Option<String>,
    /// Makes the prompt a job in this [[repo]], which ends in a pull request. It needs trust = "owner".
    pub repo: Option<String>,
    /// Another model. It implies a fresh session.
    pub model: Option<String>,
    /// "key" gives the prompt a lasting session of its own, one for each value of key.
    pub session: Option<RouteSession>,
    /// Of the jobs that wait in a chat, the one with the highest goes first. The default is 0.
    pub priority: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallSetup {
    pub prompt: Option<Verbatim>,
    /// A JSON schema that the answer must match.
    pub schema: Option<Value>,
    /// Text or a script.
    pub system_prompt: Option<WrittenPrompt>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishSetup {
    pub topic: Option<Verbatim>,
    /// Without this, the event's own payload is passed on.
    pub payload: Option<BTreeMap<String, Value>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailSetup {
    /// A template for the folder to move it to.
    pub move_to: Option<Verbatim>,
    /// A template for a reply, which goes into Drafts.
    pub draft: Option<Verbatim>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveSetup {
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouteTrust {
    Untrusted,
    Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouteSession {
    Key,
}

impl RouteSetup {
    pub fn check(&self, check: &Check, name: String) -> Route {
        check.require("on", &self.on, "name a topic, such as \"source/doorbell\"");
        // One that is written and unusable has a problem of its own.
        let written = json!(self);
        if !ACTION_KEYS.iter().any(|key| check.has(key, &written.get(key).filter(|value| !value.is_null()))) {
            check.table_problem(format!("does nothing; give it one of {}", ACTION_KEYS.join(", ")));
        }
        if (self.note.is_some() || self.front_matter.is_some()) && (self.save_to.is_none() || self.prompt.is_some()) {
            check.table_problem("note and front_matter need save_to, and no prompt");
        }
        check.privileged("mail", self.mail.is_some());
        let is_trusted = self.trust == Some(RouteTrust::Owner);
        check.privileged("trust", is_trusted);
        if self.repo.is_some() && !(is_trusted && check.has("prompt", &self.prompt)) {
            check.problem("repo", "needs a prompt, and trust = \"owner\", because a job changes files");
        }
        check.privileged("model_may_decide", self.model_may_decide == Some(true));
        if self.picture == Some(true) {
            check.require("message", &self.message, "the picture comes with it");
        }
        if self.session.is_some() {
            check.require("prompt", &self.prompt, "only a prompt has a session");
        }
        if self.session.is_some() && self.repo.is_some() {
            check.problem("session", "a job in a repo starts afresh each time; remove one of the two keys");
        }
        Route {
            name,
            on: check.list("on", &self.on, str::parse).unwrap_or_default(),
            when: self.conditions(&check.inner("when")),
            debounce: check.duration("debounce", &self.debounce),
            throttle: check.duration("throttle", &self.throttle),
            key: check.parse("key", &self.key, Template::parse),
            rate_limit: check.parse("rate_limit", &self.rate_limit, rate),
            pace: None,
            actions: self.actions(check),
            model_may_decide: self.model_may_decide == Some(true),
            has_lasting_session: self.session.is_some(),
            priority: self.priority.unwrap_or(0),
            setup: None,
            target: check.target(self.chat_id, self.topic),
            // Even a trusted route's event is somebody else's text.
            trust: if is_trusted { Trust::Outside } else { Trust::Untrusted },
            overrides: check.overrides(&self.agent, &self.repo, &self.model),
        }
    }

    /// In the order in which they are done.
    fn actions(&self, check: &Check) -> Vec<RouteAction> {
        let set = Some(fields(&check.inner("set"), &self.set)).filter(|fields| !fields.is_empty());
        let with_picture = self.picture == Some(true);
        let prompt = route_text(check, "prompt", &self.prompt);
        let save = self.save(check, prompt.is_some());
        let all = [
            set.map(RouteAction::Set),
            self.call(&check.inner("call")).map(RouteAction::Call),
            self.mail.as_ref().and_then(|mail| check.ok("mail", mail_action(mail))),
            self.move_note(&check.inner("move_note")),
            self.mqtt.as_ref().and_then(|mqtt| mqtt.check(&check.inner("mqtt"))).map(RouteAction::Mqtt),
            self.http.as_ref().and_then(|http| http.check(&check.inner("http"))).map(RouteAction::Http),
            check.script("run", &self.run).map(RouteAction::Run),
            self.publish(&check.inner("publish")).map(RouteAction::Publish),
            route_text(check, "message", &self.message).map(|text| RouteAction::Message { text, with_picture }),
            prompt.map(RouteAction::Prompt),
            save.map(RouteAction::Save),
        ];
        all.into_iter().flatten().collect()
    }

    fn save(&self, check: &Check, is_of_answer: bool) -> Option<Save> {
        let note = check.parse("note", &self.note.clone().map(|Verbatim::Text(text)| text), Template::parse);
        let front_matter = fields(&check.inner("front_matter"), &self.front_matter);
        let path = check.parse("save_to", &self.save_to, Template::parse_path)?;
        Some(Save { path, note, front_matter, is_of_answer })
    }

    fn conditions(&self, check: &Check) -> Vec<Condition> {
        let mut all = Vec::new();
        for (path, value) in self.when.iter().flatten() {
            // `"payload.a" = …` and `payload.a = …` look alike, but TOML makes nested tables of the second.
            let is_nested = !path.contains('.');
            check.ok(path, add_conditions(&mut all, check, path, value, is_nested));
        }
        all
    }

    fn call(&self, check: &Check) -> Option<ModelCall> {
        let call = match self.call.clone()? {
            TextOr::Text(prompt) => CallSetup { prompt: Some(Verbatim::Text(prompt)), ..CallSetup::default() },
            TextOr::Table(call) => call,
        };
        check.require("prompt", &call.prompt, "say what to ask the model");
        let schema = call.schema.and_then(|schema| check.ok("schema", json_schema(schema)));
        let Verbatim::Text(prompt) = call.prompt?;
        if prompt.trim().is_empty() {
            check.problem("prompt", "must not be empty");
        }
        let prompt = check.ok("prompt", Template::parse(&prompt))?;
        let system_prompt = check.prompt("system_prompt", &call.system_prompt);
        Some(ModelCall {
            prompt,
            system_prompt,
            schema: schema.map(Arc::new),
            model: call.model.or(self.model.clone()),
        })
    }

    fn move_note(&self, check: &Check) -> Option<RouteAction> {
        let MoveSetup { from, to } = self.move_note.as_ref()?;
        let [from, to] = [("from", from), ("to", to)].map(|(key, path)| {
            check.require(key, path, "give a path in the notes");
            check.parse(key, path, Template::parse_path)
        });
        Some(RouteAction::MoveNote { from: from?, to: to? })
    }

    fn publish(&self, check: &Check) -> Option<Publish> {
        let publish = match self.publish.clone()? {
            TextOr::Text(topic) => PublishSetup { topic: Some(Verbatim::Text(topic)), payload: None },
            TextOr::Table(publish) => publish,
        };
        check.require("topic", &publish.topic, "name the new event's topic");
        let payload = fields(&check.inner("payload"), &publish.payload);
        let Verbatim::Text(topic) = publish.topic?;
        let topic = check.ok("topic", check.author.expand(&topic)).filter(|topic| !topic.trim().is_empty())?;
        Some(Publish { topic: check.ok("topic", Template::parse(topic.trim()))?, payload })
    }
}

fn mail_action(written: &TextOr<MailSetup>) -> Result<RouteAction> {
    let help =
        "must be archive, flag, unflag, mark_read, mark_unread, { move_to = \"FOLDER\" } or { draft = \"TEXT\" }";
    let (action, Verbatim::Text(text)) = match written {
        TextOr::Text(name) => {
            let action = serde_json::from_value(name.trim().to_lowercase().into()).ok();
            let action = action.filter(|it| ![MailAction::Move, MailAction::Draft].contains(it)).context(help)?;
            return Ok(RouteAction::Mail(action, None));
        }
        TextOr::Table(MailSetup { move_to: Some(folder), draft: None }) => (MailAction::Move, folder),
        TextOr::Table(MailSetup { move_to: None, draft: Some(text) }) => (MailAction::Draft, text),
        TextOr::Table(_) => anyhow::bail!(help),
    };
    Ok(RouteAction::Mail(action, Some(Template::parse(text)?)))
}

fn add_conditions(all: &mut Vec<Condition>, check: &Check, path: &str, value: &Value, is_nested: bool) -> Result<()> {
    let Value::Object(table) = value else {
        all.push(Condition::new(path, "eq", expanded(check, value)?)?);
        return Ok(());
    };
    for (key, value) in table {
        if is_nested && !OPERATORS.contains(&key.as_str()) {
            add_conditions(all, check, &format!("{path}.{key}"), value, true)?;
        } else {
            all.push(Condition::new(path, key, expanded(check, value)?)?);
        }
    }
    Ok(())
}

/// With the variables filled in, in a text or a list of texts.
fn expanded(check: &Check, value: &Value) -> Result<Value> {
    match value {
        Value::String(text) => check.author.expand(text).map(Value::String),
        Value::Array(items) => items.iter().map(|item| expanded(check, item)).collect(),
        other => Ok(other.clone()),
    }
}

pub fn fields(check: &Check, written: &Option<BTreeMap<String, Value>>) -> Fields {
    let field = |value| match expanded(check, value)? {
        Value::String(text) => Template::parse(&text).map(Field::Template),
        fixed => Ok(Field::Fixed(fixed)),
    };
    written.iter().flatten().filter_map(|(name, value)| Some((name.clone(), check.ok(name, field(value))?))).collect()
}

fn route_text(check: &Check, key: &str, written: &Option<WrittenPrompt>) -> Option<RouteText> {
    match check.prompt(key, written)? {
        PromptSource::Script(script) => Some(RouteText::Script(script)),
        PromptSource::Literal(text) => check.ok(key, Template::parse(&text)).map(RouteText::Template),
    }
}

/// It is written as a table, or as JSON in a text.
fn json_schema(written: Value) -> Result<Schema> {
    match written {
        Value::String(text) => Schema::new(serde_json::from_str(&text).context("is not JSON")?),
        table => Schema::new(table),
    }
}

/// `10/1h`, `10/hour` or `10 per hour`.
fn rate(text: &str) -> Result<Rate> {
    let help = || format!("{text:?} is not a rate; write it as \"10/1h\"");
    let (count, period) = text.split_once('/').or(text.split_once(" per ")).with_context(help)?;
    let count = count.trim().parse().ok().filter(|count| *count > 0).with_context(help)?;
    let period = timing::parse_duration(period).or_else(|_| timing::parse_duration(&format!("1{}", period.trim())));
    Ok(Rate { count, period: period.ok().with_context(help)? })
}
