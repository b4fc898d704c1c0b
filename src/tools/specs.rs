//! The daemon's tools as the model sees them. Every word here is paid for in every request.

use serde_json::{Map, Value, json};

use crate::{
    config::{Agent, Config},
    pi::ToolSpec,
    task::{Origin, Task},
};

const READ_ONLY: [&str; 2] = ["read", "search_notes"];

/// A parameter is its name and description; a leading `?` makes it optional, a leading `!` a flag.
fn spec(name: &'static str, description: impl Into<String>, parameters: &[(&str, &str)]) -> ToolSpec {
    let property = |(name, description): &(&str, &str)| {
        let kind = if name.starts_with('!') { "boolean" } else { "string" };
        (name.trim_start_matches(['?', '!']).to_owned(), json!({ "type": kind, "description": description }))
    };
    let properties: Map<String, Value> = parameters.iter().map(property).collect();
    let required: Vec<_> =
        parameters.iter().map(|(name, _)| *name).filter(|name| !name.starts_with(['?', '!'])).collect();
    ToolSpec {
        name,
        description: description.into(),
        parameters: json!({ "type": "object", "properties": properties, "required": required }),
    }
}

/// The tools to register, and the patterns of the only ones that the model gets.
pub fn for_task(config: &Config, agent: &Agent, task: &Task) -> (Vec<ToolSpec>, Option<Vec<String>>) {
    if task.origin == Origin::Call {
        return (Vec::new(), Some(Vec::new()));
    }
    if task.options.untrusted {
        let search = spec(
            "search_notes",
            "Find lines in the notes, or without text list the files.",
            &[("?text", "Text to find, in any case")],
        );
        return (vec![search], Some(READ_ONLY.map(Into::into).into()));
    }
    let mut specs = vec![
        spec(
            "bash",
            "Run a bash command in the working directory. Background jobs end with it. Use $TMPDIR for scratch files.",
            &[("command", "The command"), ("!network", "True if it needs the network; the user may be asked")],
        ),
        spec(
            "add_schedule",
            "Schedule something for this chat. Give one of cron, every, at, in; and one of message, prompt.",
            &[
                ("name", "Short and unique"),
                ("?cron", "Five-field crontab, local time"),
                ("?every", "Interval, e.g. 2h"),
                ("?at", "Local time, e.g. 2027-03-01 17:00"),
                ("?in", "Delay, e.g. 20m"),
                ("?message", "Reminder text, sent as it is"),
                ("?prompt", "A task for you to do then"),
            ],
        ),
        spec("list_schedules", "List this chat's schedules.", &[]),
        spec("remove_schedule", "Remove one of this chat's schedules.", &[("name", "Its name")]),
        spec(
            "send_file",
            "Send a file to the user, as a photo or document.",
            &[("path", "The file"), ("?caption", "A short text")],
        ),
        spec(
            "search_history",
            "Search what was said in this chat before, also before /new.",
            &[("query", "A few words that must all occur")],
        ),
    ];
    let delegates =
        agent.delegates.iter().filter_map(|name| Some(format!("\n{name}: {}", config.agents.get(name)?.description)));
    if let delegates @ [_, ..] = delegates.collect::<Vec<_>>().as_slice() {
        let description = format!("Hand a task to another agent and get its answer. The agents:{}", delegates.concat());
        specs.push(spec("delegate", description, &[("agent", "Its name"), ("task", "All that it needs to know")]));
    }
    (specs, agent.tools.clone())
}

/// A short line for the tool at work.
pub fn activity(tool: &str, input: &Value) -> String {
    let subject = ["command", "path", "query", "agent", "name"].iter().find_map(|key| input[key].as_str());
    crate::text::one_line(&crate::redact::text(&format!("{tool} {}", subject.unwrap_or_default())), 60)
}
