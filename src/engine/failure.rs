//! What a chat is told of an error.

use std::fmt;

use crate::sys::text;

/// An error in Evie's own words, which says what to do and holds no secret. The chat always gets its text.
#[derive(Clone, Debug)]
pub struct Advice(pub String);

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Advice {}

/// A server no longer takes an account's password or token. Only its person can mend that.
#[derive(Clone, Copy, Debug)]
pub enum LoginRefused {
    Password,
    OAuth,
}

impl fmt::Display for LoginRefused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Password => "its server refuses the username or the password; some want an app password",
            Self::OAuth => "its login has ended; sign in again under Settings → Accounts in the web app",
        })
    }
}

impl std::error::Error for LoginRefused {}

/// Why a model call failed. The chat gets this in fixed words, since the provider's own may hold anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModelFailure {
    Key,
    Credit,
    UnknownModel,
    Overloaded,
    /// The server broke down, perhaps over this very request.
    ServerError,
    Unreachable,
    Overflow,
    NoTools,
    Picture,
    Refused,
}

/// A provider's error: its class, and its own words.
#[derive(Clone, Debug)]
pub struct ModelError {
    pub class: ModelFailure,
    pub text: String,
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for ModelError {}

impl ModelFailure {
    /// An error that reads as `text`, and from which [`Self::of`] gets this class back.
    pub fn error(self, text: String) -> anyhow::Error {
        ModelError { class: self, text }.into()
    }

    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<ModelError>().map(|error| error.class)
    }

    /// Another model may work now, and this one later.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Credit | Self::Overloaded | Self::ServerError | Self::Unreachable)
    }

    /// Every turn fails so, until somebody mends it.
    pub fn lasts(self) -> bool {
        matches!(self, Self::Key | Self::Credit | Self::UnknownModel | Self::Unreachable | Self::NoTools)
    }

    /// What was sent may be the cause, so sending it again could fail every later turn.
    pub fn may_be_content(self) -> bool {
        matches!(self, Self::ServerError | Self::Overflow | Self::Picture | Self::Refused)
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Key => "Check the key in .env or in Settings, or log in again there or with `evie pi`.",
            Self::Credit => "Add credit at the provider, or choose another model with /model.",
            Self::UnknownModel => {
                "Check EVIE_MODEL or pi.model, or the model in Settings, or choose another model with /model."
            }
            Self::Overloaded | Self::ServerError => "Try again in a few minutes.",
            Self::Unreachable => "Check that it runs and that the network is up; `evie doctor` tries it.",
            Self::Overflow => {
                "Send less at a time, or shorten MEMORY.md and the other instruction files. `evie doctor` checks the \
                 context's size."
            }
            Self::NoTools => "Choose a model that supports tool calls, and switch them on in its server.",
            Self::Picture => "Try another picture. If the model takes none, set EVIE_IMAGES or pi.images to false.",
            Self::Refused => "Try other words. If it keeps happening, `evie doctor` tries the model.",
        }
    }
}

impl fmt::Display for ModelFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "The model's provider rejected the key",
            Self::Credit => "The account for the model is out of credit",
            Self::UnknownModel => "The server does not know the model's name",
            Self::Overloaded => "The model is overloaded",
            Self::ServerError => "The model's server had an error of its own",
            Self::Unreachable => "The model's server is unreachable, or broke off its answer",
            Self::Overflow => "That does not fit in the model's context",
            Self::NoTools => "The model cannot use tools",
            Self::Picture => "The model's server refused a picture",
            Self::Refused => "The model's server refused the request",
        })
    }
}

/// The sentences that follow "it failed". `reference` is what to look for in the log.
pub fn explain(expose_errors: bool, error: &anyhow::Error, reference: &str) -> String {
    if let Some(advice) = error.downcast_ref::<Advice>() {
        return advice.to_string();
    }
    let class = ModelFailure::of(error).map(|class| format!("{class}. {} ", class.advice())).unwrap_or_default();
    if !expose_errors {
        return format!("{class}For the cause, look for \"{reference}\" in the log.");
    }
    let cause = text::one_line(&format!("{error:#}"), 600);
    format!("{class}Cause: {}. Look for \"{reference}\" in the log.", cause.trim_end_matches('.'))
}
