//! A route: which events it takes, and what it does with them.

use std::{sync::Arc, time::Duration};

use super::{
    action::{RouteAction, RouteEffect},
    condition::Condition,
};
use crate::{
    engine::{
        events::event::Pattern,
        log::conversation::Conversation,
        people::{person::Person, profile::KnownJob},
        queue::task::{Job, Overrides},
        trust::Trust,
    },
    features::automations::{setups::stored::StoredSetup, sources::source::Source},
    sys::template::Template,
};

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
    /// In the order in which they are done.
    pub actions: Vec<RouteAction>,
    /// A model's answer may set off what has no undo.
    pub model_may_decide: bool,
    /// `None` is the owner's private chat.
    pub target: Option<Conversation>,
    /// That of the task which a prompt becomes.
    pub trust: Trust,
    /// The agent, model and session of that task.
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
        let of_call = |action: &RouteAction| match action {
            RouteAction::Call(call) => Some(Overrides { model: call.model.clone(), ..Overrides::default() }),
            _ => None,
        };
        let all = [self.overrides.clone()].into_iter().chain(self.actions.iter().filter_map(of_call));
        all.map(|overrides| KnownJob { table: "route", overrides }).collect()
    }

    pub fn templates(&self) -> Vec<&Template> {
        self.key.iter().chain(self.actions.iter().flat_map(RouteAction::templates)).collect()
    }

    /// Whether any of its actions has an effect that passes `test`.
    pub fn has_effect(&self, test: impl Fn(RouteEffect) -> bool) -> bool {
        self.actions.iter().map(RouteAction::effect).any(test)
    }

    /// Whether all of it fits in the transaction that routes the event.
    pub fn is_instant(&self) -> bool {
        self.actions.iter().all(RouteAction::is_instant)
    }

    /// Whether it has a `call`, whose answer its later actions can use as `result`.
    pub fn has_call(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, RouteAction::Call(_)))
    }

    /// The keys of the shared state that it sets.
    pub fn state_keys(&self) -> Vec<&String> {
        let keys = self.actions.iter().filter_map(|action| match action {
            RouteAction::Set(fields) => Some(fields.keys()),
            _ => None,
        });
        keys.flatten().collect()
    }

    /// The name of the source whose MQTT broker it publishes to.
    pub fn broker(&self) -> Option<&str> {
        self.actions.iter().find_map(|action| match action {
            RouteAction::Mqtt(publish) => Some(publish.source.as_str()),
            _ => None,
        })
    }

    pub fn published_topics(&self) -> Option<Pattern> {
        self.actions.iter().find_map(|action| match action {
            RouteAction::Publish(publish) => Some(Pattern::of_template(publish.topic.source())),
            _ => None,
        })
    }
}
