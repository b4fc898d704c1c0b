//! The daemon's tools as the model sees them. Every word here is paid for in every request.

use serde_json::{Map, Value, json};

use crate::{
    config::{Agent, Config},
    pi::ToolSpec,
    redact,
    task::{Origin, Task},
    text,
};

const READ_ONLY: [&str; 2] = ["read", "search_notes"];

struct Parameter {
    name: &'static str,
    description: &'static str,
    kind: &'static str,
    is_required: bool,
}

fn required(name: &'static str, description: &'static str) -> Parameter {
    Parameter { name, description, kind: "string", is_required: true }
}

fn optional(name: &'static str, description: &'static str) -> Parameter {
    Parameter { is_required: false, ..required(name, description) }
}

fn flag(name: &'static str, description: &'static str) -> Parameter {
    Parameter { kind: "boolean", ..optional(name, description) }
}

fn spec(name: &'static str, description: impl Into<String>, parameters: &[Parameter]) -> ToolSpec {
    let property = |it: &Parameter| (it.name.into(), json!({ "type": it.kind, "description": it.description }));
    let properties: Map<String, Value> = parameters.iter().map(property).collect();
    let required: Vec<_> = parameters.iter().filter(|it| it.is_required).map(|it| it.name).collect();
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec { name, description: description.into(), parameters }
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
            &[optional("text", "Text to find, in any case")],
        );
        return (vec![search], Some(READ_ONLY.map(Into::into).into()));
    }
    let mut specs = vec![
        spec(
            "bash",
            "Run a bash command in the working directory. Background jobs end with it. Use $TMPDIR for scratch files.",
            &[
                required("command", "The command"),
                flag("network", "True if it needs the network; the user may be asked"),
            ],
        ),
        spec(
            "add_schedule",
            "Schedule something for this chat. Give one of cron, every, at, in; and one of message, prompt.",
            &[
                required("name", "Short and unique"),
                optional("cron", "Five-field crontab, local time"),
                optional("every", "Interval, e.g. 2h"),
                optional("at", "Local time, e.g. 2027-03-01 17:00"),
                optional("in", "Delay, e.g. 20m"),
                optional("timezone", "For cron and at, if not local, e.g. Asia/Tokyo"),
                optional("message", "Reminder text, sent as it is"),
                optional("prompt", "A task for you to do then"),
            ],
        ),
        spec("list_schedules", "List this chat's schedules.", &[]),
        spec("remove_schedule", "Remove one of this chat's schedules.", &[required("name", "Its name")]),
        spec(
            "send_file",
            "Send a file to the user, as a photo or document.",
            &[required("path", "The file"), optional("caption", "A short text")],
        ),
        spec(
            "search_history",
            "Search what was said in this chat before, also before /new.",
            &[required("query", "A few words that must all occur")],
        ),
    ];
    let delegates =
        agent.delegates.iter().filter_map(|name| Some(format!("\n{name}: {}", config.agents.get(name)?.description)));
    if let delegates @ [_, ..] = delegates.collect::<Vec<_>>().as_slice() {
        let description = format!("Hand a task to another agent and get its answer. The agents:{}", delegates.concat());
        specs.push(spec(
            "delegate",
            description,
            &[required("agent", "Its name"), required("task", "All that it needs to know")],
        ));
    }
    (specs, agent.tools.clone())
}

/// A short line for the tool at work.
pub fn activity(tool: &str, input: &Value) -> String {
    let subject = ["command", "path", "query", "agent", "name"].iter().find_map(|key| input[key].as_str());
    text::one_line(&redact::text(&format!("{tool} {}", subject.unwrap_or_default())), 60)
}
