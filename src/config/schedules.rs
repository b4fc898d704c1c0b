//! `[[schedule]]`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::ensure;
use chrono::Utc;
use chrono_tz::Tz;

use super::{agents::Agent, reader::Section, routes::Route};
use crate::{
    prompt_script::PromptSource,
    schedule::{Kind, Schedule},
    task::Options,
    template::Template,
    timing::{self, Timing},
};

pub fn read(top: &mut Section, zone: Tz, agents: &BTreeMap<String, Agent>, routes: &[Route]) -> Vec<Schedule> {
    let sections = top.repeated("schedule").into_iter().zip(1..);
    let schedules: Vec<_> = sections.filter_map(|(section, number)| read_one(section, number, zone, agents)).collect();
    for schedule in schedules.iter().filter(|schedule| schedule.kind == Kind::Timer) {
        let topic = schedule.topic();
        if !routes.iter().any(|route| route.listens_to(&topic)) {
            top.problem(
                "schedule",
                format!("{:?} does nothing; give it a prompt or a message, or add a route on {topic}", schedule.name),
            );
        }
    }
    top.require_unique("schedule", schedules.iter().map(|schedule| &schedule.name));
    schedules
}

fn read_one(mut section: Section, number: usize, zone: Tz, agents: &BTreeMap<String, Agent>) -> Option<Schedule> {
    section.require_one(&["cron", "every", "at"]);
    let is_timer = !section.has("prompt") && !section.has("message");
    if !is_timer {
        section.require_one(&["prompt", "message"]);
    }
    if section.has("message") {
        for key in ["session", "model", "agent", "network", "may_schedule"].into_iter().filter(|key| section.has(key)) {
            section.problem(key, "needs a prompt; a message is sent without the agent");
        }
    }
    let name = section.parsed("name", |name| {
        ensure!(name != "system", "\"system\" names the system prompt; choose another name");
        ensure!(!name.contains(['/', '+', '#']), "a name cannot hold /, + or #, because it becomes part of a topic");
        Ok(name.to_owned())
    });
    let zone = section.parsed("timezone", timing::parse_zone).unwrap_or(zone);
    let timing = read_timing(&mut section, zone);
    let prompt = section.prompt("prompt").map(|text| (Kind::Prompt, text));
    let said = prompt.or(section.prompt("message").map(|text| (Kind::Message, text)));
    let agent = section.agent(agents);
    let model = section.string("model");
    let is_new = section.choice("session", &[("chat", false), ("new", true)]).unwrap_or(false);
    let network = section.flag("network").unwrap_or(false);
    let options = Options {
        // In the chat's own session, any outside content there would make the network ask again.
        fresh: is_new || network || agent.is_some() || model.is_some(),
        model,
        network,
        may_schedule: section.flag("may_schedule").unwrap_or(false),
        agent,
        ..Options::default()
    };
    let target = section.target();
    let save_to = section.parsed("save_to", Template::parse_path);
    let only_if = section.script("only_if");
    let catch_up = section.flag("catch_up").unwrap_or(true);
    let (timing, (kind, text)) =
        timing.zip(said.or(is_timer.then(|| (Kind::Timer, PromptSource::Literal(String::new())))))?;
    let is_named = name.is_some();
    let name = name.unwrap_or(format!("schedule-{number}"));
    Some(Schedule { name, is_named, timing, zone, target, kind, text, only_if, catch_up, save_to, options })
}

fn read_timing(section: &mut Section, zone: Tz) -> Option<Timing> {
    let cron = section.parsed("cron", |text| Timing::cron(text, Utc::now()));
    let every = section.parsed("every", |text| {
        let period = timing::parse_duration(text)?;
        ensure!(period >= Duration::from_secs(1), "must be a second or more");
        Ok(Timing::Every(period))
    });
    let at = section.parsed("at", |text| timing::parse_time(text, zone).map(Timing::At));
    let timing = cron.or(every).or(at);
    match timing {
        None => section.warn("", "has no time, so it never runs"),
        Some(Timing::At(time)) if time < Utc::now() => {
            section.warn("at", "is in the past; unless it is still owed, it can be removed")
        }
        Some(_) => {}
    }
    timing
}
