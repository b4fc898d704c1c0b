//! What Telegram refuses.

use std::sync::LazyLock;

use serde_json::Value;

/// A file of the public data. A test that needs one is marked as ignored, and its name starts with `on_public_data`.
pub fn public_data(name: &str) -> Value {
    let file = std::path::Path::new(&super::docker::prepared("EVIE_TEST_DATA")).join(name);
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// With it, the stand-in also checks the name and type of each field.
static SPEC: LazyLock<Option<Value>> =
    LazyLock::new(|| std::env::var_os("EVIE_TEST_DATA").map(|_| public_data("telegram-bot-api.json")));

fn require(holds: bool, why: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why.into()) }
}

pub fn check_call(method: &str, body: &Value) -> Result<(), String> {
    if let Some(spec) = &*SPEC {
        check_fields(spec, spec["methods"].get(method).ok_or("no such method")?, body)?;
    }
    if ["sendMessage", "editMessageText"].contains(&method) {
        check_text(body["text"].as_str().unwrap_or_default(), &body["entities"])?;
    }
    require(method != "sendMessageDraft", "Telegram takes a draft, but its Android app then cannot send")?;
    require(
        body["caption"].as_str().is_none_or(|caption| caption.encode_utf16().count() <= 1024),
        "caption is too long",
    )?;
    require(body["message_thread_id"] != 1, "message thread not found")?;
    let buttons: Vec<_> = body["reply_markup"]["inline_keyboard"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|row| row.as_array().unwrap())
        .collect();
    let is_sound =
        |button: &&Value| (1..=64).contains(&button["callback_data"].as_str().unwrap().len()) && button["text"] != "";
    require(buttons.len() <= 100 && buttons.iter().all(is_sound), "BUTTON_DATA_INVALID")
}

pub fn check_text(text: &str, entities: &Value) -> Result<(), String> {
    let units: Vec<u16> = text.encode_utf16().collect();
    require(!text.trim().is_empty(), "message text is empty")?;
    require(units.len() <= 4096, "message is too long")?;
    let span = |entity: &Value| {
        let start = entity["offset"].as_u64().unwrap() as usize;
        (start, start + entity["length"].as_u64().unwrap() as usize, entity["type"].as_str().unwrap().to_owned())
    };
    let spans: Vec<_> = entities.as_array().into_iter().flatten().map(span).collect();
    require(spans.len() <= 100, "too many entities")?;
    for (index, (start, end, kind)) in spans.iter().enumerate() {
        require(
            start < end && units.get(*start..*end).is_some_and(|inside| String::from_utf16(inside).is_ok()),
            "entity is out of bounds",
        )?;
        for (other_start, other_end, other) in spans[..index].iter().filter(|(from, to, _)| from < end && start < to) {
            require(
                (other_start <= start && end <= other_end) || (start <= other_start && other_end <= end),
                "entities cross",
            )?;
            let kinds = [kind.as_str(), other.as_str()];
            let has_code = kinds.iter().any(|kind| ["code", "pre"].contains(kind));
            require(kind != other && (!has_code || kinds.contains(&"blockquote")), "entities cannot nest so")?;
        }
    }
    Ok(())
}

fn check_fields(spec: &Value, shape: &Value, value: &Value) -> Result<(), String> {
    let fields = shape["fields"].as_array().map_or(&[][..], Vec::as_slice);
    for field in fields.iter().filter(|field| field["required"] == true) {
        require(value.get(field["name"].as_str().unwrap()).is_some(), &format!("{} is missing", field["name"]))?;
    }
    for (name, given) in value.as_object().ok_or("not an object")? {
        let field = fields.iter().find(|field| field["name"] == *name).ok_or(format!("unknown field {name}"))?;
        let fits = field["types"].as_array().unwrap().iter().any(|kind| has_type(spec, kind.as_str().unwrap(), given));
        require(fits, &format!("{name} has the wrong type"))?;
    }
    Ok(())
}

fn has_type(spec: &Value, kind: &str, value: &Value) -> bool {
    match (kind, kind.strip_prefix("Array of ")) {
        (_, Some(item)) => value.as_array().is_some_and(|items| items.iter().all(|each| has_type(spec, item, each))),
        ("Integer", _) => value.is_i64(),
        ("String" | "InputFile", _) => value.is_string(),
        ("Boolean", _) => value.is_boolean(),
        _ => check_fields(spec, &spec["types"][kind], value).is_ok(),
    }
}
