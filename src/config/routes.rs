//! `[[route]]`.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value as Json;
use toml::Value;

use super::{agents::Agent, reader::Section, sources::Source};
use crate::{
    condition::{Condition, OPERATORS},
    event::Pattern,
    ids::Conversation,
    prompt_script::PromptSource,
    schema::Schema,
    task::Options,
    template::Template,
    timing,
};

const ACTIONS: [&str; 6] = ["set", "call", "publish", "message", "prompt", "save_to"];

#[derive(Clone)]
pub struct Route {
    pub name: String,
    pub on: Vec<Pattern>,
    pub when: Vec<Condition>,
    pub debounce: Option<Duration>,
    pub throttle: Option<Duration>,
    /// What `debounce` and `throttle` count by.
    pub key: Option<Template>,
    pub rate_limit: Option<(u32, Duration)>,
    pub set: Vec<(String, Filling)>,
    pub call: Option<Call>,
    pub publish: Option<Publish>,
    pub message: Option<Wording>,
    pub prompt: Option<Wording>,
    pub save_to: Option<Template>,
    /// `None` is the owner's private chat.
    pub target: Option<Conversation>,
    /// Those of the task that `prompt` becomes.
    pub options: Options,
}

#[derive(Clone)]
pub enum Filling {
    Template(Template),
    Fixed(Json),
}

#[derive(Clone)]
pub enum Wording {
    Template(Template),
    /// Always a script: literal text is a template.
    Script(PromptSource),
}

#[derive(Clone)]
pub struct Call {
    pub prompt: Template,
    pub schema: Option<Arc<Schema>>,
    pub model: Option<String>,
}

#[derive(Clone)]
pub struct Publish {
    pub topic: Template,
    /// Empty passes the event's own payload on, with `result` added.
    pub payload: Vec<(String, Filling)>,
}

impl Route {
    pub fn listens_to(&self, topic: &str) -> bool {
        self.on.iter().any(|pattern| pattern.matches(topic))
    }
}

pub fn read(top: &mut Section, agents: &BTreeMap<String, Agent>) -> Vec<Route> {
    let mut routes: Vec<_> = top.repeated("route").into_iter().map(|section| read_one(section, agents)).collect();
    name_the_rest(&mut routes);
    top.require_unique("route", routes.iter().map(|route| &route.name));
    routes
}

/// Pending work is kept under a route's name, so the default is its topic and not its place in the config.
fn name_the_rest(routes: &mut [Route]) {
    let mut taken: HashSet<_> = routes.iter().map(|route| route.name.to_lowercase()).collect();
    for route in routes.iter_mut().filter(|route| route.name.is_empty()) {
        let topic = route.on.first().map_or("route", Pattern::as_str);
        let mut names = [topic.to_owned()].into_iter().chain((2..).map(|number| format!("{topic} ({number})")));
        route.name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
    }
}

fn read_one(mut section: Section, agents: &BTreeMap<String, Agent>) -> Route {
    section.require("on", "name a topic, such as \"source/doorbell\"");
    if !ACTIONS.iter().any(|action| section.has(action)) {
        section.problem("", format!("does nothing; give it one of {}", ACTIONS.join(", ")));
    }
    let agent = section.agent(agents);
    let model = section.string("model");
    let untrusted = section.choice("trust", &[("untrusted", true), ("owner", false)]).unwrap_or(true);
    let conditions = section.entries("when", conditions);
    Route {
        name: section.string("name").unwrap_or_default(),
        on: section.list("on", str::parse).unwrap_or_default(),
        when: conditions.into_iter().flat_map(|(_, conditions)| conditions).collect(),
        debounce: section.duration("debounce"),
        throttle: section.duration("throttle"),
        key: section.parsed("key", Template::parse),
        rate_limit: section.parsed("rate_limit", rate),
        set: section.entries("set", filling),
        call: section.table_or_text("call", "prompt").and_then(|call| read_call(call, &model)),
        publish: section.table_or_text("publish", "topic").and_then(read_publish),
        message: wording(&mut section, "message"),
        prompt: wording(&mut section, "prompt"),
        save_to: section.parsed("save_to", Template::parse_path),
        target: section.target(),
        options: Options {
            fresh: agent.is_some() || model.is_some(),
            untrusted,
            outside: true,
            agent,
            model,
            ..Options::default()
        },
    }
}

/// Warns of patterns that are valid, and yet most likely never match.
pub fn warn_of_slips(top: &Section, routes: &[Route], sources: &[Source]) {
    for pattern in routes.iter().flat_map(|route| &route.on).map(Pattern::as_str) {
        let source = pattern.strip_prefix("source/").and_then(|rest| rest.split('/').next());
        let is_unknown = |name: &&str| !["+", "#"].contains(name) && sources.iter().all(|source| source.name != *name);
        if pattern.contains('*') {
            top.warn("route", format!("in {pattern:?}, * is no wildcard; + stands for one level, and # for the rest"));
        } else if let Some(name) = source.filter(is_unknown) {
            top.warn("route", format!("no [[source]] is named {name:?}, so only `evie emit` reaches {pattern:?}"));
        }
    }
}

fn json(section: &Section, value: Value) -> Result<Json> {
    Ok(match value {
        Value::String(text) => section.reading.env.interpolate(&text)?.into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(items) => items.into_iter().map(|item| json(section, item)).collect::<Result<_>>()?,
        other => serde_json::to_value(other)?,
    })
}

/// `"payload.a" = …` and `payload.a = …` look alike, but TOML makes nested tables of the second.
fn conditions(section: &Section, path: &str, value: Value) -> Result<Vec<Condition>> {
    fn gather(section: &Section, path: &str, value: Value, may_descend: bool) -> Result<Vec<Condition>> {
        let Value::Table(table) = value else { return Ok(vec![Condition::new(path, "eq", json(section, value)?)?]) };
        let each = |(key, value): (String, Value)| match may_descend && !OPERATORS.contains(&key.as_str()) {
            true => gather(section, &format!("{path}.{key}"), value, true),
            false => Ok(vec![Condition::new(path, &key, json(section, value)?)?]),
        };
        Ok(table.into_iter().map(each).collect::<Result<Vec<_>>>()?.concat())
    }
    gather(section, path, value, !path.contains('.'))
}

fn filling(section: &Section, _name: &str, value: Value) -> Result<Filling> {
    match json(section, value)? {
        Json::String(text) => Template::parse(&text).map(Filling::Template),
        fixed => Ok(Filling::Fixed(fixed)),
    }
}

fn wording(section: &mut Section, key: &'static str) -> Option<Wording> {
    match section.prompt(key)? {
        script @ PromptSource::Script(_) => Some(Wording::Script(script)),
        PromptSource::Literal(text) => {
            Template::parse(&text).inspect_err(|error| section.problem(key, error)).ok().map(Wording::Template)
        }
    }
}

/// `10/1h`, `10/hour` or `10 per hour`.
fn rate(text: &str) -> Result<(u32, Duration)> {
    let parts = text.split_once('/').or(text.split_once(" per "));
    let rate = parts.and_then(|(count, period)| {
        let period = timing::parse_duration(period).or_else(|_| timing::parse_duration(&format!("1{}", period.trim())));
        count.trim().parse().ok().filter(|count| *count > 0).zip(period.ok())
    });
    rate.with_context(|| format!("{text:?} is not a rate; write it as \"10/1h\""))
}

fn read_call(mut section: Section, route_model: &Option<String>) -> Option<Call> {
    section.require("prompt", "say what to ask the model");
    let schema = section.raw("schema", |_, value| {
        let schema = match value {
            Value::String(text) => serde_json::from_str(&text).map_err(|error| anyhow!("is not JSON: {error}"))?,
            table => serde_json::to_value(table)?,
        };
        Schema::new(schema).map(|schema| Some(Arc::new(schema)))
    });
    let model = section.string("model").or(route_model.clone());
    let prompt = section.raw("prompt", |_, value| {
        let Value::String(text) = value else { bail!("must be text") };
        ensure!(!text.trim().is_empty(), "must not be empty");
        Template::parse(&text).map(Some)
    });
    Some(Call { prompt: prompt?, schema, model })
}

fn read_publish(mut section: Section) -> Option<Publish> {
    section.require("topic", "name the new event's topic");
    let payload = section.entries("payload", filling);
    Some(Publish { topic: section.parsed("topic", Template::parse)?, payload })
}
