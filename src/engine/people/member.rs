//! Members: people whom the owner has invited, and who have notes of their own.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::engine::{log::conversation::Chat, queue::turn::Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Their private chat.
    pub chat: Chat,
    /// As the owner wrote it.
    pub name: String,
    /// The name of their folder in `members_dir`. It never changes, and nobody else ever gets it.
    pub folder: String,
    /// `None` is the owner's.
    pub zone: Option<Tz>,
    pub cap: Option<Cap>,
    /// Their record stays, so that what was theirs stays private.
    pub is_removed: bool,
}

/// The most that a member may spend in a day.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cap {
    Dollars(f64),
    Tokens(u32),
}

impl Member {
    /// Their line in `/usage`. It does not tell the owner what they spend on.
    pub fn spender(&self) -> String {
        format!("member {}", self.folder)
    }
}

impl Cap {
    pub fn is_reached_by(self, spent: Usage) -> bool {
        match self {
            Self::Dollars(limit) => spent.cost >= limit,
            Self::Tokens(limit) => spent.tokens >= limit.into(),
        }
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Dollars(limit) => write!(f, "${limit:.2} a day"),
            Self::Tokens(limit) => write!(f, "{limit} tokens a day"),
        }
    }
}

/// `$0.50`, or `200000 tokens`. A number alone could be either, so it is refused.
impl FromStr for Cap {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = text.trim().to_lowercase();
        let cap = match (plain.strip_suffix("tokens"), plain.strip_prefix('$').or(plain.strip_suffix('$'))) {
            (Some(count), _) => count.replace([',', '_', ' '], "").parse().ok().map(Self::Tokens),
            (_, Some(amount)) => amount.trim().parse().ok().filter(|it| (0.0..1e6).contains(it)).map(Self::Dollars),
            _ => None,
        };
        cap.context("Write the cap as $0.50, as 200000 tokens, or as none.")
    }
}
