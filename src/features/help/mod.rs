//! Lets the model answer questions about Evie herself, from the manual and from her status.

pub mod hooks;
pub mod manual;
pub mod status;

use crate::engine::{feature::Feature, tools::tool_type::ToolType};

pub const FEATURE: Feature = Feature {
    tools: &[ToolType::of::<manual::ReadManual>(), ToolType::of::<status::ReadStatus>()],
    hooks: Some(&hooks::HelpHooks),
    ..Feature::EMPTY
};
