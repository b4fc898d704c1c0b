//! A route: which events it takes, and what it does with them.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    acts::{Acts, Body, HttpSetup, MqttSetup},
    condition::{Condition, OPERATORS},
    schema::Schema,
};
use crate::{
    engine::{
        config::{
            check::Check,
            prompt::PromptSource,
            values::{ScriptPath, TextOr, Verbatim, WrittenPrompt},
        },
        events::event::Pattern,
        log::conversation::Conversation,
        people::{person::Person, profile::KnownJob},
        queue::task::{Job, Overrides},
        trust::Trust,
    },
    features::{
        automations::{setups::stored::StoredSetup, sources::source::Source},
        mail::change::MailAction,
    },
    sys::{template::Template, timing},
};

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
    /// Publishes to an MQTT broker. This and the next two have no undo.
    pub mqtt: Option<MqttSetup>,
    /// Makes an HTTP request.
    pub http: Option<HttpSetup>,
    /// A script, which gets the event as JSON on its standard input.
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

#[derive(Clone)]
pub struct Route {
    pub name: String,
    pub on: Vec<Pattern>,
    pub when: Vec<Condition>,
    pub debounce: Option<Duration>,
    pub throttle: Option<Duration>,
    /// What `debounce` and `throttle` count by, and what a lasting session is for.
    pub key: Option<Template>,
    /// Events beyond it are dropped, as its author has asked.
    pub rate_limit: Option<Rate>,
    /// Events beyond it wait.
    pub pace: Option<Rate>,
    pub set: Fields,
    pub call: Option<Call>,
    /// With the folder of a move, or the text of a draft.
    pub mail: Option<(MailAction, Option<Template>)>,
    /// From and to.
    pub move_note: Option<[Template; 2]>,
    pub acts: Acts,
    pub publish: Option<Publish>,
    pub message: Option<RouteText>,
    pub sends_picture: bool,
    pub prompt: Option<RouteText>,
    pub save_to: Option<Template>,
    pub note: Option<Template>,
    pub front_matter: Fields,
    /// `None` is the owner's private chat.
    pub target: Option<Conversation>,
    /// This and `overrides` are for the task that `prompt` becomes.
    pub trust: Trust,
    pub overrides: Overrides,
    pub has_lasting_session: bool,
    pub priority: i32,
    /// `None` if it is in the config file.
    pub setup: Option<Arc<StoredSetup>>,
}

#[derive(Clone, Copy)]
pub struct Rate {
    pub count: u32,
    pub period: Duration,
}

/// The fields of a JSON object that a route makes.
pub type Fields = BTreeMap<String, Field>;

#[derive(Clone)]
pub enum Field {
    Template(Template),
    Fixed(Value),
}

#[derive(Clone)]
pub enum RouteText {
    Template(Template),
    Script(PathBuf),
}

#[derive(Clone)]
pub struct Call {
    pub prompt: Template,
    pub schema: Option<Arc<Schema>>,
    pub system_prompt: Option<PromptSource>,
    pub model: Option<String>,
}

#[derive(Clone)]
pub struct Publish {
    pub topic: Template,
    /// Empty passes the event's own payload on, with `result` added.
    pub payload: Fields,
}

impl Route {
    pub fn listens_to(&self, topic: &str) -> bool {
        self.on.iter().any(|pattern| pattern.matches(topic))
    }

    pub fn hears(&self, source: &Source) -> bool {
        self.on.iter().any(|pattern| pattern.overlaps(&source.topics()))
    }

    /// Whose rights and budget its work has.
    pub fn person(&self) -> Person {
        self.setup.as_ref().map_or(Person::Owner, |setup| setup.person.clone())
    }

    /// For a task that it queues on an event with so many `hops`.
    pub fn job(&self, hops: u32) -> Job {
        Job { kind: "event".into(), name: self.name.clone(), cause: self.cause(), hops: Some(hops), ..Job::default() }
    }

    pub fn cause(&self) -> String {
        format!("route {}", self.name)
    }

    /// The agents and models that it may ask.
    pub fn jobs(&self) -> Vec<KnownJob> {
        let of_call = self.call.as_ref().map(|call| Overrides { model: call.model.clone(), ..Overrides::default() });
        [self.overrides.clone()]
            .into_iter()
            .chain(of_call)
            .map(|overrides| KnownJob { table: "route", overrides })
            .collect()
    }

    pub fn templates(&self) -> Vec<&Template> {
        let mut all = Vec::from_iter([&self.key, &self.save_to, &self.note].into_iter().flatten());
        for text in [&self.message, &self.prompt] {
            if let Some(RouteText::Template(template)) = text {
                all.push(template);
            }
        }
        all.extend(self.call.as_ref().map(|call| &call.prompt));
        all.extend(self.mail.iter().flat_map(|(_, text)| text));
        all.extend(self.move_note.iter().flatten());
        all.extend(self.publish.as_ref().map(|publish| &publish.topic));
        all.extend(self.acts.mqtt.as_ref().map(|act| &act.topic));
        all.extend(self.acts.http.as_ref().map(|act| &act.url));
        let mut tables = vec![&self.set, &self.front_matter];
        tables.extend(self.publish.as_ref().map(|publish| &publish.payload));
        let bodies = self.acts.mqtt.iter().map(|act| &act.payload).chain(self.acts.http.iter().map(|act| &act.body));
        for body in bodies.flatten() {
            match body {
                Body::Text(template) => all.push(template),
                Body::Json(table) => tables.push(table),
            }
        }
        for field in tables.into_iter().flat_map(Fields::values) {
            if let Field::Template(template) = field {
                all.push(template);
            }
        }
        all
    }

    pub fn published_topics(&self) -> Option<Pattern> {
        self.publish.as_ref().map(|publish| Pattern::of_template(publish.topic.source()))
    }
}

impl RouteSetup {
    pub fn check(&self, check: &Check, name: String) -> Route {
        check.require("on", &self.on, "name a topic, such as \"source/doorbell\"");
        let does_something = check.has("set", &self.set)
            || check.has("call", &self.call)
            || check.has("mail", &self.mail)
            || check.has("move_note", &self.move_note)
            || check.has("mqtt", &self.mqtt)
            || check.has("http", &self.http)
            || check.has("run", &self.run)
            || check.has("publish", &self.publish)
            || check.has("message", &self.message)
            || check.has("prompt", &self.prompt)
            || check.has("save_to", &self.save_to);
        if !does_something {
            check.table_problem(
                "does nothing; give it one of set, call, mail, move_note, mqtt, http, run, publish, message, prompt, save_to",
            );
        }
        if (self.note.is_some() || self.front_matter.is_some()) && (self.save_to.is_none() || self.prompt.is_some()) {
            check.table_problem("note and front_matter need save_to, and no prompt");
        }
        check.privileged("mail", self.mail.is_some());
        let note = self.note.clone().map(|Verbatim::Text(text)| text);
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
            set: fields(&check.inner("set"), &self.set),
            call: self.call(&check.inner("call")),
            mail: self.mail.as_ref().and_then(|mail| check.ok("mail", mail_action(mail))),
            move_note: self.move_note(&check.inner("move_note")),
            acts: Acts {
                mqtt: self.mqtt.as_ref().and_then(|mqtt| mqtt.check(&check.inner("mqtt"))),
                http: self.http.as_ref().and_then(|http| http.check(&check.inner("http"))),
                run: check.script("run", &self.run),
                model_may_decide: self.model_may_decide == Some(true),
            },
            sends_picture: self.picture == Some(true),
            has_lasting_session: self.session.is_some(),
            priority: self.priority.unwrap_or(0),
            setup: None,
            note: check.parse("note", &note, Template::parse),
            front_matter: fields(&check.inner("front_matter"), &self.front_matter),
            publish: self.publish(&check.inner("publish")),
            message: route_text(check, "message", &self.message),
            prompt: route_text(check, "prompt", &self.prompt),
            save_to: check.parse("save_to", &self.save_to, Template::parse_path),
            target: check.target(self.chat_id, self.topic),
            // Even a trusted route's event is somebody else's text.
            trust: if is_trusted { Trust::Outside } else { Trust::Untrusted },
            overrides: check.overrides(&self.agent, &self.repo, &self.model),
        }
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

    fn call(&self, check: &Check) -> Option<Call> {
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
        Some(Call { prompt, system_prompt, schema: schema.map(Arc::new), model: call.model.or(self.model.clone()) })
    }

    fn move_note(&self, check: &Check) -> Option<[Template; 2]> {
        let MoveSetup { from, to } = self.move_note.as_ref()?;
        let [from, to] = [("from", from), ("to", to)].map(|(key, path)| {
            check.require(key, path, "give a path in the notes");
            check.parse(key, path, Template::parse_path)
        });
        Some([from?, to?])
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

fn mail_action(written: &TextOr<MailSetup>) -> Result<(MailAction, Option<Template>)> {
    let help =
        "must be archive, flag, unflag, mark_read, mark_unread, { move_to = \"FOLDER\" } or { draft = \"TEXT\" }";
    let (action, Verbatim::Text(text)) = match written {
        TextOr::Text(name) => {
            let action = serde_json::from_value(name.trim().to_lowercase().into()).ok();
            return Ok((action.filter(|it| ![MailAction::Move, MailAction::Draft].contains(it)).context(help)?, None));
        }
        TextOr::Table(MailSetup { move_to: Some(folder), draft: None }) => (MailAction::Move, folder),
        TextOr::Table(MailSetup { move_to: None, draft: Some(text) }) => (MailAction::Draft, text),
        TextOr::Table(_) => anyhow::bail!(help),
    };
    Ok((action, Some(Template::parse(text)?)))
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
