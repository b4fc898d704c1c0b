//! A set-up in plain words: what it watches, opens, runs and spends. People approve these words, so they leave out
//! nothing that acts, and whatever the model has written stands in quotes or behind a bar.

use std::{sync::Arc, time::Duration};

use reqwest::header::HeaderMap;

use crate::{
    engine::{
        config::{
            add_on::{AddOn, McpServer, McpTransport, Skill},
            agent::Agent,
            prompt::PromptSource,
        },
        events::event,
    },
    features::automations::{
        routes::{
            action::{Field, Fields, RouteAction, RouteText},
            irreversible::Body,
            route::Route,
            schema::Schema,
        },
        sources::source::{Site, Source, SourceKind, Watched},
    },
    sys::{template::Template, text},
};

fn quoted(text: &str) -> String {
    let plain = text::visible(text).replace(['“', '”'], "\"");
    format!("“{}”", Vec::from_iter(plain.split(['\n', '\u{2028}', '\u{2029}'])).join(" ↵ "))
}

fn template(template: &Template) -> String {
    quoted(template.source())
}

fn barred(text: &str) -> String {
    text::visible(text).split(['\n', '\u{2028}', '\u{2029}']).map(|line| format!("\n│ {line}")).collect()
}

fn time(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

fn with_headers(headers: &HeaderMap) -> String {
    let header = |(name, value): (_, &reqwest::header::HeaderValue)| {
        format!(", with the header {}", quoted(&format!("{name}: {}", text::decode(value.as_bytes()))))
    };
    headers.iter().map(header).collect()
}

fn site(Site { url, every, headers }: &Site) -> String {
    format!("{url} every {}{}", time(*every), with_headers(headers))
}

pub fn source(source: &Source) -> String {
    let what = match &source.kind {
        SourceKind::Feed(feed) => format!("Watches for new items in the feed {}", site(feed)),
        SourceKind::Http(page) => format!("Watches for any change of {}", site(page)),
        SourceKind::Page(page, Watched { json, text, regex }) => {
            let whole = if *text { "the text" } else { "the content" };
            let part = json.as_ref().map_or(whole.into(), |path| format!("the value {}", quoted(path)));
            let narrowed = regex.as_ref().map(|regex| format!("what fits {} in ", quoted(regex))).unwrap_or_default();
            format!("Watches {narrowed}{part} of {}", site(page))
        }
        SourceKind::Folder { path, .. } => format!("Watches the folder {}", quoted(&path.to_string_lossy())),
        SourceKind::Webhook { .. } => format!("Opens the webhook /hook/{}, for whoever has its secret", source.name),
        SourceKind::Mqtt(broker) => {
            let topics = Vec::from_iter(broker.topics.iter().map(|topic| quoted(topic.as_str())));
            let user = broker.username.as_ref().map(|name| format!(", as {}", quoted(name))).unwrap_or_default();
            let retained = if broker.retained { ", also to what it has retained" } else { "" };
            format!("Listens to {} on the broker {}{user}{retained}", topics.join(" and "), broker.url)
        }
        SourceKind::Ftp(ftp) => {
            let place = match (&ftp.path, ftp.keep) {
                (Some(path), _) => quoted(&path.to_string_lossy()),
                (None, Some(keep)) => format!("my own storage, and are deleted after {}", time(keep)),
                (None, None) => "my own storage, and are deleted when this set-up is removed".into(),
            };
            format!(
                "Opens {} and the ports {} to {} for FTP uploads of up to {} MB, with the user {} and a password. They go to {}",
                ftp.listen,
                ftp.passive_ports.start(),
                ftp.passive_ports.end(),
                ftp.max_mb,
                quoted(&ftp.username),
                place,
            ) + &ftp
                .passive_host
                .as_ref()
                .map(|host| format!(". Devices are told to send them to {}", quoted(host)))
                .unwrap_or_default()
        }
        SourceKind::Command { .. } => "Runs a script".into(),
        SourceKind::Mailbox(_) => "Watches a mailbox".into(),
        SourceKind::Forge { .. } => "Watches a repository".into(),
    };
    format!("• {what} (source/{}).", source.name)
}

fn fields(fields: &Fields) -> String {
    let field = |(name, field): (&String, &Field)| match field {
        Field::Template(value) => format!("{} = {}", quoted(name), template(value)),
        Field::Fixed(value) => format!("{} = {}", quoted(name), quoted(&value.to_string())),
    };
    Vec::from_iter(fields.iter().map(field)).join(", ")
}

fn body(body: &Option<Body>) -> String {
    match body {
        None => "no content".into(),
        Some(Body::Text(text)) => template(text),
        Some(Body::Json(table)) => fields(table),
    }
}

fn route_text(text: &RouteText) -> String {
    if let RouteText::Template(text) = text { template(text) } else { "what a script prints".into() }
}

fn prompt(prompt: &PromptSource) -> String {
    if let PromptSource::Literal(text) = prompt { barred(text) } else { " what a script prints".into() }
}

fn model(name: &Option<String>) -> String {
    name.as_ref().map_or("the model".into(), |name| format!("the model {}", quoted(name)))
}

fn trigger(route: &Route) -> String {
    let topic = |pattern: &str| quoted(event::split_private(pattern).map_or(pattern, |(_, rest)| rest));
    let mut words = format!("On {}", Vec::from_iter(route.on.iter().map(|it| topic(it.as_str()))).join(" or "));
    words.extend(route.when.iter().map(|test| format!(", if {}", quoted(&test.to_string()))));
    words.extend(route.debounce.map(|quiet| format!(", after {} of quiet", time(quiet))));
    words.extend(route.throttle.map(|pause| format!(", at most once in {}", time(pause))));
    words.extend(route.key.as_ref().map(|key| format!(", for each {}", template(key))));
    words.extend(route.rate_limit.map(|rate| format!(", at most {} times in {}", rate.count, time(rate.period))));
    words.extend(
        route
            .pace
            .map(|rate| format!(", at most {} times in {} (any more wait their turn)", rate.count, time(rate.period))),
    );
    words.extend((route.priority != 0).then(|| format!(", with the priority {}", route.priority)));
    words
}

pub fn route(route: &Route) -> String {
    let steps = route.actions.iter().map(|action| format!("\n  – {}", step(route, action)));
    format!("• {}:{}", trigger(route), steps.collect::<String>())
}

fn step(route: &Route, action: &RouteAction) -> String {
    match action {
        RouteAction::Set(state) => format!("sets the shared state {}", fields(state)),
        RouteAction::Call(call) => {
            let told =
                call.system_prompt.as_ref().map(|text| format!(". It is told:{}", prompt(text))).unwrap_or_default();
            let form = |schema: &Arc<Schema>| {
                format!("up to three model calls, for an answer of the form {}", quoted(&schema.source.to_string()))
            };
            let cost = call.schema.as_ref().map_or("a model call".into(), form);
            format!("asks {} {}, which costs {cost}{told}", model(&call.model), template(&call.prompt))
        }
        RouteAction::Mail(..) => "changes the mail".into(),
        RouteAction::MoveNote { from, to } => format!("moves the note {} to {}", template(from), template(to)),
        RouteAction::Mqtt(publish) => {
            let kept = if publish.retain { ", where it is retained" } else { "" };
            let (payload, topic) = (body(&publish.payload), template(&publish.topic));
            format!("sends {payload} to {topic} on the broker of {}{kept}. That has no undo", publish.source)
        }
        RouteAction::Http(request) => {
            let (url, headers) = (template(&request.url), with_headers(&request.headers));
            format!("sends {} to {url} as a {}{headers}. That has no undo", body(&request.body), request.method)
        }
        RouteAction::Run(_) => "runs a script. That has no undo".into(),
        RouteAction::Publish(publish) => {
            let payload = if publish.payload.is_empty() { "the event".into() } else { fields(&publish.payload) };
            format!("passes {payload} on as {}", template(&publish.topic))
        }
        RouteAction::Message { text, with_picture } => {
            let picture = if *with_picture { ", with the picture" } else { "" };
            format!("sends this chat {}{picture}", route_text(text))
        }
        RouteAction::Prompt(text) => {
            let is_another = |name: &&String| route.setup.as_ref().is_none_or(|setup| setup.agent != **name);
            let other = route.overrides.agent.as_ref().filter(is_another);
            let who = other.map_or("me".into(), |name| format!("the agent {name}"));
            let session = if route.has_lasting_session { " It remembers the earlier events." } else { "" };
            format!(
                "asks {who} {}. That costs a turn of {}, which can read the notes and change nothing.{session} The answer comes here",
                route_text(text),
                model(&route.overrides.model),
            )
        }
        RouteAction::Save(save) => {
            let what = save.note.as_ref().map_or("the result".into(), template);
            let properties = fields(&save.front_matter);
            let with = if properties.is_empty() { "" } else { ", with " };
            format!("adds {what} to the note {}{with}{properties}", template(&save.path))
        }
    }
}

pub fn agent(agent: &Agent) -> String {
    let mut words = format!(
        "• Adds the agent {} ({}), with no more rights than I have here.",
        agent.name,
        quoted(&agent.description)
    );
    words += &format!(" It uses {}.", model(&agent.model));
    let list = |names: &[String]| Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ");
    words.extend(
        agent
            .tools
            .as_ref()
            .map(|tools| format!(" Its only tools: {}.", if tools.is_empty() { "none".into() } else { list(tools) })),
    );
    words.extend((!agent.delegates.is_empty()).then(|| format!(" It may hand tasks to {}.", list(&agent.delegates))));
    words.extend(agent.system_prompt.as_ref().map(|text| format!(" Its instructions:{}", prompt(text))));
    words
}

fn heading<T>(noun: &str, AddOn { name, description, agent, .. }: &AddOn<T>) -> String {
    let only = agent.as_ref().map(|agent| format!(", only for the agent {agent}")).unwrap_or_default();
    let about = if description.is_empty() { String::new() } else { format!(" ({})", quoted(description)) };
    format!("• Adds the {noun} {name}{about}{only}.")
}

pub fn skill(skill: &Skill) -> String {
    format!("{} I will follow these instructions:{}", heading("skill", skill), barred(&skill.content))
}

pub fn mcp_server(server: &McpServer) -> String {
    let what = match &server.content {
        McpTransport::Local { program, arguments, env } => {
            let command = Vec::from_iter([program].into_iter().chain(arguments).map(|word| quoted(word))).join(" ");
            let env: String =
                env.iter().map(|(name, value)| format!(", with {}", quoted(&format!("{name}={value}")))).collect();
            format!(
                "It runs {command}{env}. That is confined: it can read the notes, but neither change them nor use the network"
            )
        }
        McpTransport::Remote { url, headers } => {
            format!("It connects to {url}{}, which gets what I pass to its tools", with_headers(headers))
        }
    };
    format!("{} {what}.", heading("MCP server", server))
}
