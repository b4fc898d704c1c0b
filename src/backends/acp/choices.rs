//! What a session lets one choose: its model, its mode, and how hard it thinks.

use anyhow::Result;
use serde_json::{Value, json};

use crate::sys::json_rpc::Connection;

/// The answer that opened the session, kept up to date.
pub struct Choices {
    session: String,
    offer: Value,
}

struct Choice {
    id: String,
    /// What people type.
    name: String,
}

impl Choices {
    pub fn new(session: &str, offer: Value) -> Self {
        Self { session: session.into(), offer }
    }

    fn option(&self, category: &str) -> Option<&Value> {
        self.offer["configOptions"].as_array()?.iter().find(|option| option["category"] == category)
    }

    fn all(&self, category: &str) -> Vec<Choice> {
        // Before there were options, models and modes had lists of their own.
        let (list, key) = match (self.option(category), category) {
            (Some(option), _) => (&option["options"], "value"),
            (None, "model") => (&self.offer["models"]["availableModels"], "modelId"),
            (None, "mode") => (&self.offer["modes"]["availableModes"], "id"),
            _ => return Vec::new(),
        };
        let entries = list.as_array().into_iter().flatten();
        let ungrouped =
            entries.flat_map(|entry| entry["options"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice));
        let choice = |entry: &Value| {
            let id = entry[key].as_str()?;
            // Kimi has such an id for the model of its variables.
            let name = if id.starts_with("__") { entry["name"].as_str().unwrap_or(id) } else { id };
            Some(Choice { id: id.into(), name: name.into() })
        };
        ungrouped.filter_map(choice).collect()
    }

    pub fn names(&self, category: &str) -> Vec<String> {
        // Evie has a choice of that name herself.
        self.all(category).into_iter().map(|choice| choice.name).filter(|name| name != "default").collect()
    }

    pub fn model(&self) -> String {
        let id = self.option("model").map_or(&self.offer["models"]["currentModelId"], |option| &option["currentValue"]);
        let id = id.as_str().unwrap_or("default");
        self.all("model").into_iter().find(|choice| choice.id == id).map_or(id.into(), |choice| choice.name)
    }

    /// A name that is not offered is passed on, since some agents take more than they list.
    pub async fn choose(&mut self, connection: &mut Connection, category: &str, name: &str) -> Result<()> {
        let offered = self.all(category).into_iter().find(|choice| choice.name.eq_ignore_ascii_case(name));
        let id = offered.map_or(name.into(), |choice| choice.id);
        if let Some(option) = self.option(category) {
            if option["currentValue"] != id {
                let params = json!({ "sessionId": self.session, "configId": option["id"], "value": id });
                self.offer["configOptions"] =
                    connection.request("session/set_config_option", params).await?["configOptions"].clone();
            }
        } else if category == "mode" {
            connection.request("session/set_mode", json!({ "sessionId": self.session, "modeId": id })).await?;
        } else if category == "model" {
            connection.request("session/set_model", json!({ "sessionId": self.session, "modelId": id })).await?;
            self.offer["models"] =
                json!({ "availableModels": self.offer["models"]["availableModels"], "currentModelId": id });
        }
        Ok(())
    }
}
