//! What a route can do, and the effect of each action. Every safety check on routes goes by the effect.

use std::{collections::BTreeMap, iter::once, path::PathBuf, sync::Arc};

use serde_json::Value;

use super::{
    irreversible::{Body, HttpRequest, MqttPublish},
    schema::Schema,
};
use crate::{engine::config::prompt::PromptSource, features::mail::MailAction, sys::template::Template};

#[derive(Clone)]
pub enum RouteAction {
    /// Changes the shared state.
    Set(Fields),
    Call(ModelCall),
    /// Changes the event's mail. The template is the folder of a move, or the text of a draft.
    Mail(MailAction, Option<Template>),
    MoveNote {
        from: Template,
        to: Template,
    },
    Mqtt(MqttPublish),
    Http(HttpRequest),
    /// Runs a script, with the event on its standard input.
    Run(PathBuf),
    Publish(Publish),
    Message {
        text: RouteText,
        with_picture: bool,
    },
    Prompt(RouteText),
    Save(Save),
}

/// What an action can touch. The checks match on this without a wildcard, so a new effect must pass each of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RouteEffect {
    SendsText,
    /// Sends a picture that lies in the notes or among the uploads.
    SendsFile,
    AsksModel,
    AddsToNote,
    MovesNote,
    ChangesMail,
    /// Makes an event or changes the shared state, either of which can set off other routes.
    FeedsRoutes,
    /// Reaches beyond Evie, and has no undo.
    Irreversible,
}

impl RouteAction {
    pub fn effect(&self) -> RouteEffect {
        match self {
            Self::Message { with_picture: false, .. } => RouteEffect::SendsText,
            Self::Message { with_picture: true, .. } => RouteEffect::SendsFile,
            Self::Call(_) | Self::Prompt(_) => RouteEffect::AsksModel,
            Self::Save(_) => RouteEffect::AddsToNote,
            Self::MoveNote { .. } => RouteEffect::MovesNote,
            Self::Mail(..) => RouteEffect::ChangesMail,
            Self::Set(_) | Self::Publish(_) => RouteEffect::FeedsRoutes,
            Self::Mqtt(_) | Self::Http(_) | Self::Run(_) => RouteEffect::Irreversible,
        }
    }

    /// Whether it needs nothing but the database: no file, script, server or model's answer.
    pub fn is_instant(&self) -> bool {
        match self {
            Self::Set(_) | Self::Publish(_) => true,
            Self::Message { text, with_picture } => text.template().is_some() && !with_picture,
            Self::Prompt(text) => text.template().is_some(),
            Self::Save(save) => save.is_of_answer,
            Self::Call(_) | Self::Mail(..) | Self::MoveNote { .. } | Self::Mqtt(_) | Self::Http(_) | Self::Run(_) => {
                false
            }
        }
    }

    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Set(fields) => templates_in(fields).collect(),
            Self::Call(call) => vec![&call.prompt],
            Self::Mail(_, argument) => argument.iter().collect(),
            Self::MoveNote { from, to } => vec![from, to],
            Self::Mqtt(publish) => {
                once(&publish.topic).chain(publish.payload.iter().flat_map(Body::templates)).collect()
            }
            Self::Http(request) => once(&request.url).chain(request.body.iter().flat_map(Body::templates)).collect(),
            Self::Run(_) => Vec::new(),
            Self::Publish(publish) => once(&publish.topic).chain(templates_in(&publish.payload)).collect(),
            Self::Message { text, .. } | Self::Prompt(text) => text.template().into_iter().collect(),
            Self::Save(save) => once(&save.path).chain(&save.note).chain(templates_in(&save.front_matter)).collect(),
        }
    }
}

/// One model call without tools.
#[derive(Clone)]
pub struct ModelCall {
    pub prompt: Template,
    pub schema: Option<Arc<Schema>>,
    pub system_prompt: Option<PromptSource>,
    pub model: Option<String>,
}

#[derive(Clone)]
pub struct Publish {
    pub topic: Template,
    /// Empty passes the event's own payload on, with `result` added.
    pub payload: Fields,
}

#[derive(Clone)]
pub struct Save {
    pub path: Template,
    /// What to write. Without it, that is the model's result, the message or the payload.
    pub note: Option<Template>,
    pub front_matter: Fields,
    /// The route has a prompt, and it is that turn which saves its answer.
    pub is_of_answer: bool,
}

/// The fields of a JSON object that a route makes.
pub type Fields = BTreeMap<String, Field>;

#[derive(Clone)]
pub enum Field {
    Template(Template),
    Fixed(Value),
}

#[derive(Clone)]
pub enum RouteText {
    Template(Template),
    Script(PathBuf),
}

impl RouteText {
    pub fn template(&self) -> Option<&Template> {
        match self {
            Self::Template(template) => Some(template),
            Self::Script(_) => None,
        }
    }
}

pub fn templates_in(fields: &Fields) -> impl Iterator<Item = &Template> {
    fields.values().filter_map(|field| match field {
        Field::Template(template) => Some(template),
        Field::Fixed(_) => None,
    })
}
