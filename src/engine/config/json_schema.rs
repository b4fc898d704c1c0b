//! The config's JSON Schema, for editors.

use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::file::File;
use crate::engine::feature::Features;

pub fn json_schema(features: Features) -> Value {
    // Taplo, which most editors use for TOML, knows draft 7 best.
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(for_toml));
    let generator = || settings.clone().into_generator();
    let mut schema = Value::from(generator().into_root_schema_for::<File>());
    schema["title"] = "Evie's config".into();
    for feature in features.settings() {
        let own = Value::from((feature.schema)(generator()));
        let table = if feature.is_in_notes { &mut schema["definitions"]["NotesSection"] } else { &mut schema };
        add_all(&mut table["properties"], &own["properties"]);
        add_all(&mut schema["definitions"], &own["definitions"]);
    }
    schema
}

fn add_all(object: &mut Value, more: &Value) {
    for (name, value) in more.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
}

/// TOML has no null. And the schema takes what the reader takes: a variable in place of any single value, and a
/// single value in place of a list.
fn for_toml(schema: &mut Schema) {
    schema.remove("default");
    schema.remove("format");
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    // The words of an enum with a type are moved into a choice without one, which is then left alone.
    if schema.get("type").is_some()
        && let Some(words) = schema.remove("enum")
    {
        schema.insert("anyOf".into(), json!([{ "enum": words }, { "pattern": r"\$\{" }]));
    }
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(one) => vec![one.clone()],
        None => return,
    };
    types.retain(|name| name != "null");
    let holds_tables = schema.get("items").is_some_and(|items| items.get("$ref").is_some());
    match types.first().and_then(Value::as_str) {
        Some("boolean" | "integer" | "number") => types.push("string".into()),
        Some("array") if !holds_tables => types.extend(["string".into(), "integer".into()]),
        _ => {}
    }
    schema.insert("type".into(), types.into());
}
