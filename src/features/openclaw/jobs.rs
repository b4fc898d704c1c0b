//! Scheduled jobs, and the heartbeat.

use anyhow::{Context, Result, bail, ensure};
use chrono::DateTime;
use serde_json::Value;

use super::{
    home::Home,
    plan::{Plan, PlannedJob},
};
use crate::{
    engine::{config::values::WrittenPrompt, turn::answer::SILENCE},
    features::reminders::{ScheduleSetup, SessionChoice},
    sys::{text, timing},
};

/// How the keys of the jobs start that OpenClaw makes for its own upkeep.
const OWN_JOBS: [&str; 3] = ["skill-collection-review:", "memory-core:", "openclaw-backup"];
const HEARTBEAT_COST: &str = "each run calls the model, so resume it only if you want that";

pub fn add(plan: &mut Plan, home: &Home) -> Result<()> {
    let mut checklist =
        home.workspace_file("HEARTBEAT.md")?.filter(|(_, is_template)| !is_template).map(|(text, _)| text);
    for job in home.jobs()? {
        let is_for_another = job["agentId"].as_str().is_some_and(|agent| agent != home.agent);
        if job["payload"]["kind"] == "heartbeat" {
            checklist = if is_for_another { checklist } else { home.scratch_of(&job)?.or(checklist) };
            continue;
        }
        let title = text::one_line(job["name"].as_str().unwrap_or("job"), 55);
        let converted = if is_for_another { Err(anyhow::anyhow!("it is another agent's")) } else { convert(&job) };
        match converted {
            Ok(planned) => push(plan, &title, planned),
            Err(why) => plan.left.push(format!("the job {title}: {why}")),
        }
    }
    if let Some(checklist) = checklist.filter(|text| has_tasks(text)) {
        let every =
            home.config["agents"]["defaults"]["heartbeat"]["every"].as_str().filter(|every| !every.starts_with('0'));
        let prompt =
            format!("Work through this list. If nothing needs my attention, answer only {SILENCE}.\n\n{checklist}");
        let setup = ScheduleSetup {
            every: Some(every.unwrap_or("30m").into()),
            session: Some(SessionChoice::New),
            ..with_prompt(&prompt)
        };
        push(plan, "heartbeat", PlannedJob { setup, is_paused: true, remarks: vec![HEARTBEAT_COST.into()] });
    }
    Ok(())
}

/// Under a name that no other job of the plan has.
fn push(plan: &mut Plan, title: &str, mut job: PlannedJob) {
    let title = title.replace(['/', '+', '#'], "-");
    let is_free = |name: &String| {
        plan.jobs
            .iter()
            .all(|other| other.setup.name.as_ref().is_none_or(|it| it.to_lowercase() != name.to_lowercase()))
    };
    job.setup.name = [title.clone()].into_iter().chain((2..).map(|number| format!("{title} {number}"))).find(is_free);
    if let Some(WrittenPrompt::Literal { literal }) = &mut job.setup.prompt {
        *literal = plan.take_text(literal, &format!("the job {title}"));
    }
    plan.jobs.push(job);
}

/// Headings, empty items and the link in OpenClaw's template are none.
pub fn has_tasks(checklist: &str) -> bool {
    let is_task = |line: &str| {
        !line.starts_with(['#', '`', '<'])
            && !line.contains("](/gateway/")
            && line.replace("[x]", "").contains(char::is_alphanumeric)
    };
    checklist.lines().map(str::trim).any(is_task)
}

fn with_prompt(text: &str) -> ScheduleSetup {
    let literal = text.trim().replace("HEARTBEAT_OK", SILENCE);
    ScheduleSetup { prompt: Some(WrittenPrompt::Literal { literal }), ..ScheduleSetup::default() }
}

/// The error says why it is left.
pub fn convert(job: &Value) -> Result<PlannedJob> {
    let (payload, delivery) = (&job["payload"], &job["delivery"]);
    let text = payload["message"].as_str().or(payload["text"].as_str()).unwrap_or_default();
    let key = job["declarationKey"].as_str().unwrap_or_default();
    ensure!(
        !OWN_JOBS.iter().any(|own| key.starts_with(own)) && !text.starts_with("__openclaw_"),
        "it is OpenClaw's own upkeep"
    );
    let is_prompt = payload["kind"] == "agentTurn" || payload["kind"] == "systemEvent";
    ensure!(
        is_prompt && job["trigger"].is_null(),
        "it runs a command or a script, which only the config file can name"
    );
    ensure!(delivery["mode"] != "webhook", "it reports to a webhook; a route in the config file can do that");
    ensure!(!text.trim().is_empty(), "it has no text");

    let quiet = if delivery["mode"] == "none" {
        format!("\n\nUnless something has failed, answer only {SILENCE}.")
    } else {
        String::new()
    };
    let mut setup = with_prompt(&format!("{text}{quiet}"));
    setup.session = (job["sessionTarget"] == "isolated").then_some(SessionChoice::New);
    set_times(&mut setup, &job["schedule"])?;
    let remarks = [
        (!delivery["to"].is_null(), "it reports to your chat, whichever it had before"),
        (!payload["model"].is_null(), "it uses Evie's model"),
        (payload["toolsAllow"].as_array().is_some_and(|tools| !tools.contains(&"*".into())), "it has Evie's tools"),
    ];
    let remarks = remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark.into()).collect();
    Ok(PlannedJob { setup, is_paused: job["enabled"] == false, remarks })
}

fn set_times(setup: &mut ScheduleSetup, schedule: &Value) -> Result<()> {
    let time = |ms: &Value| Some(DateTime::from_timestamp(ms.as_i64()? / 1000, 0)?.to_rfc3339());
    match schedule["kind"].as_str().unwrap_or_default() {
        "cron" => {
            let fields = Vec::from_iter(schedule["expr"].as_str().unwrap_or_default().split_whitespace());
            setup.cron = Some(match fields.split_first() {
                Some((second, rest)) if rest.len() == 5 && second.parse::<u8>().is_ok() => rest.join(" "),
                Some((_, rest)) if rest.len() == 5 => bail!("it runs more often than once a minute"),
                _ => fields.join(" "),
            });
            setup.timezone = schedule["tz"].as_str().map(Into::into);
        }
        "every" => {
            let seconds = schedule["everyMs"].as_u64().context("it has no interval")? / 1000;
            ensure!(seconds >= 60, "it runs more often than once a minute");
            let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "m")]
                .into_iter()
                .find(|(size, _)| seconds % size == 0)
                .unwrap_or((1, "s"));
            setup.every = Some(format!("{}{unit}", seconds / size));
            setup.start = time(&schedule["anchorMs"]);
        }
        "at" => {
            // For OpenClaw, a time without an offset is UTC.
            let written = schedule["at"].as_str().and_then(|at| timing::parse_time(at, chrono_tz::UTC).ok());
            setup.at = Some(
                written.map(|time| time.to_rfc3339()).or(time(&schedule["atMs"])).context("its time cannot be read")?,
            );
        }
        _ => bail!("it is set off by a program, which only the config file can name"),
    }
    Ok(())
}
