//! Lets the model answer questions about Evie herself, from the manual and from her status.

mod hooks;
mod manual;
mod status;
#[cfg(test)]
mod tests;

use crate::engine::{feature::Feature, tools::tool_type::ToolType};

pub const FEATURE: Feature = Feature {
    tools: &[ToolType::of::<manual::ReadManual>(), ToolType::of::<status::ReadStatus>()],
    hooks: Some(&hooks::HelpHooks),
    ..Feature::EMPTY
};
