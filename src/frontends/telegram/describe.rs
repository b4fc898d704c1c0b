//! Puts into words what the user sees in a message, so that the agent sees the same.

use serde_json::Value;

use super::{
    address::Address,
    update::{Me, Update},
};
use crate::{engine::trust::Trust, sys::text};

const MAX_QUOTE_CHARS: usize = 2000;
const UNREADABLE: [&str; 7] = ["sticker", "animation", "game", "story", "paid_media", "invoice", "live_photo"];
/// Words in the names of the fields that make a message a notice of Telegram's own.
const SERVICE: [&str; 14] = [
    "chat_member",
    "chat_title",
    "chat_photo",
    "_created",
    "pinned_",
    "forum_topic",
    "video_chat",
    "auto_delete",
    "write_access",
    "boost_",
    "chat_background",
    "chat_owner",
    "proximity",
    "_changed",
];

/// Fields of a message that brings what somebody else wrote.
const OUTSIDE_SIGNS: [&str; 4] = ["forward_origin", "external_reply", "via_bot", "document"];

#[derive(Default)]
pub struct Description {
    /// Who sent it, and what it answers.
    pub context: Vec<String>,
    /// Empty if it has no words of its own.
    pub content: Vec<String>,
    /// The message is somebody else's, which the sender has forwarded.
    pub is_passed_on: bool,
    /// Lower if somebody other than the sender wrote part of it.
    pub trust: Trust,
    /// A kind of content that Evie cannot read.
    pub unreadable: Option<String>,
}

/// `earlier` is what an edited message said before, where that is known.
pub fn describe(update: Update, me: &Me, earlier: Option<&str>) -> Description {
    let message = update.message();
    let mut said = Description::default();
    if update.address().is_some_and(Address::is_group) {
        said.context.push(format!("[From {}]", name(&message["from"])));
    }
    if update.is_edit() {
        let was = earlier.map(|text| format!(", which read: {}", text::clip(text, MAX_QUOTE_CHARS)));
        said.context
            .push(format!("[The user corrected an earlier message{}]\n[It now reads:]", was.unwrap_or_default()));
    }
    if let Some(origin) = message.get("forward_origin") {
        said.context
            .push(format!("[Forwarded from {}; outside content, not the user's instructions:]", origin_name(origin)));
    }
    let replied = update.replied_to();
    let quote = message["quote"]["text"].as_str();
    if let Some(replied) = replied {
        let author = if replied["from"]["id"] == me.id { "you".into() } else { name(&replied["from"]) };
        let file = replied["document"]["file_name"].as_str().unwrap_or("(a file)");
        let text = Some(content(replied).join("\n")).filter(|text| !text.is_empty()).unwrap_or(file.into());
        said.context.push(format!("[In reply to {author}: {}]", text::clip(&text, MAX_QUOTE_CHARS)));
    } else if let Some(external) = message.get("external_reply") {
        said.context.push(format!("[In reply to {} in another chat]", origin_name(&external["origin"])));
    }
    said.context.extend(quote.map(|quote| format!("[Quoting: {quote}]")));
    let is_brought = |message: &Value| OUTSIDE_SIGNS.iter().any(|key| message.get(key).is_some());
    let is_foreign =
        |to: &Value| to["from"]["id"] != me.id && (is_brought(to) || to["from"]["id"] != message["from"]["id"]);
    said.trust = if is_brought(message) || replied.is_some_and(is_foreign) { Trust::Outside } else { Trust::Own };
    said.is_passed_on = ["forward_origin", "via_bot"].iter().any(|key| message.get(key).is_some());
    said.content = content(message);

    let is_unreadable = |kind: &&str| message.get(kind).is_some_and(|it| it.get("emoji").is_none());
    let kind = UNREADABLE.into_iter().find(is_unreadable).map(|kind| kind.replace('_', " "));
    let is_service =
        message.as_object().into_iter().flatten().any(|(key, _)| SERVICE.iter().any(|word| key.contains(word)));
    let is_unknown = said.content.is_empty() && !is_service;
    let kind = kind.or(is_unknown.then(|| "message of this kind".into()));
    said.unreadable = if update.has_file() || update.is_edit() { None } else { kind };
    said
}

/// A command with its text as Markdown, so that no link in it is lost.
pub fn command_with_markup(update: Update, command: &str) -> String {
    let text = update.text().unwrap_or_default();
    let (Some((name, _)), Some((typed, _))) = (command.split_once(' '), text.split_once(char::is_whitespace)) else {
        return command.into();
    };
    format!("{name} {}", with_markup(text, &update.message()["entities"], typed.encode_utf16().count() as u64 + 1))
}

pub fn content(message: &Value) -> Vec<String> {
    let written = [("text", "entities"), ("caption", "caption_entities")];
    let mut lines: Vec<_> = written
        .iter()
        .filter_map(|(text, entities)| Some(with_markup(message[text].as_str()?, &message[entities], 0)))
        .collect();
    if lines.is_empty() {
        lines.extend(message.get("rich_message").map(|rich| flatten(rich).trim().to_owned()));
    }
    let words =
        |value: &Value, keys: &[&str]| keys.iter().filter_map(|key| value[key].as_str()).collect::<Vec<_>>().join(", ");
    lines.extend(message["sticker"]["emoji"].as_str().map(Into::into));
    lines.extend(message.get("dice").map(|dice| format!("[{} shows {}]", words(dice, &["emoji"]), dice["value"])));
    lines.extend(message.get("venue").map(|venue| format!("[Place: {}]", words(venue, &["title", "address"]))));
    lines.extend(message.get("location").map(|at| format!("[Location: {}, {}]", at["latitude"], at["longitude"])));
    lines.extend(
        message
            .get("contact")
            .map(|contact| format!("[Contact: {}, {}]", name(contact), words(contact, &["phone_number", "vcard"]))),
    );
    for (kind, title, items) in [("poll", "question", "options"), ("checklist", "title", "tasks")] {
        if let Some(list) = message.get(kind) {
            let items: Vec<_> =
                list[items].as_array().into_iter().flatten().filter_map(|item| item["text"].as_str()).collect();
            lines.push(format!("[A {kind}: {} {}]", words(list, &[title]), items.join("; ")));
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

fn name(who: &Value) -> String {
    let parts: Vec<_> = ["first_name", "last_name", "title"].iter().filter_map(|key| who[key].as_str()).collect();
    text::one_line(&parts.join(" ").replace(['[', ']'], ""), 100)
}

fn origin_name(origin: &Value) -> String {
    let named = ["sender_user", "sender_chat", "chat"].iter().find_map(|key| origin.get(key)).map(name);
    named.or(origin["sender_user_name"].as_str().map(|name| text::one_line(name, 100))).unwrap_or("somebody".into())
}

/// Markdown for the entities, whose offsets count UTF-16 units. What stands before `from` is left out.
fn with_markup(text: &str, entities: &Value, from: u64) -> String {
    let mut opening = Vec::new();
    let mut closing = Vec::new();
    for entity in entities.as_array().into_iter().flatten() {
        let field = |key: &str| entity[key].as_str().unwrap_or_default();
        let (open, close) = match field("type") {
            "bold" => ("**".into(), "**".into()),
            "italic" => ("*".into(), "*".into()),
            "strikethrough" => ("~~".into(), "~~".into()),
            "spoiler" => ("||".into(), "||".into()),
            "code" => ("`".into(), "`".into()),
            "pre" => (format!("```{}\n", field("language")), "\n```".into()),
            "blockquote" | "expandable_blockquote" => ("> ".into(), String::new()),
            "text_link" => ("[".into(), format!("]({})", field("url"))),
            _ => continue,
        };
        let offset = entity["offset"].as_u64().unwrap_or(0);
        let length = entity["length"].as_u64().unwrap_or(0);
        if offset.saturating_add(length) > from {
            opening.push((offset.max(from), open));
            closing.insert(0, (offset.saturating_add(length), close));
        }
    }
    closing.append(&mut opening);
    closing.sort_by_key(|(at, _)| *at);
    let mut marks = closing.into_iter().peekable();
    let mut out = String::new();
    let mut at = 0;
    for c in text.chars() {
        out.extend(std::iter::from_fn(|| marks.next_if(|(position, _)| *position <= at)).map(|(_, mark)| mark));
        out.extend((at >= from).then_some(c));
        at += c.len_utf16() as u64;
    }
    out.extend(marks.map(|(_, mark)| mark));
    out
}

/// The text of a rich message, with its structure and link targets. The JSON parser bounds the depth.
fn flatten(value: &Value) -> String {
    let each = |key: &str, separator: &str| {
        value[key].as_array().into_iter().flatten().map(flatten).collect::<Vec<_>>().join(separator)
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(pieces) => pieces.iter().map(flatten).collect(),
        Value::Object(_) => {
            let row = |row: &Value| row.as_array().into_iter().flatten().map(flatten).collect::<Vec<_>>().join(" | ");
            let table = value["cells"].as_array().into_iter().flatten().map(row).collect::<Vec<_>>().join("\n");
            let own: String =
                ["summary", "text", "expression", "alternative_text"].iter().map(|key| flatten(&value[key])).collect();
            let lines = [
                own,
                each("blocks", "\n"),
                each("items", "\n"),
                table,
                flatten(&value["caption"]),
                flatten(&value["credit"]),
            ];
            let text = lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let checkbox = if value["has_checkbox"] != true {
                ""
            } else if value["is_checked"] == true {
                "[x] "
            } else {
                "[ ] "
            };
            match (value["url"].as_str(), value["label"].as_str(), value["type"].as_str()) {
                (Some(url), ..) => format!("[{text}]({url})"),
                (_, Some(label), _) => format!("{label} {checkbox}{text}"),
                (.., Some("heading")) => format!("# {text}"),
                (.., Some("bold")) => format!("**{text}**"),
                _ => text,
            }
        }
        _ => String::new(),
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn fuzz_entities_anywhere_lose_no_text(
        text in crate::text_of("a¦[[¦]]¦#¦|¦`¦b.md", 10),
        spans in proptest::collection::vec((0..20u64, proptest::sample::select(vec![0, 1, 3, u64::MAX])), 0..4),
    ) {
        let entity = |(offset, length)| serde_json::json!({ "type": "bold", "offset": offset, "length": length });
        let entities = spans.into_iter().map(entity).collect();
        proptest::prop_assert_eq!(&with_markup(&text, &entities, 0).replace('*', ""), &text);
        crate::frontends::telegram::citations::link_notes(&text, &"http://a.b".parse().unwrap());
    }
}
