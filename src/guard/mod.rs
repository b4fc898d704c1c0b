//! Containment: what the agent may do, and the kernel's help in holding it to that.

mod audit;
mod paths;
pub mod policy;
mod sandbox;
pub mod shell;

pub use audit::weaknesses;
pub use paths::{Paths, Place};
pub use sandbox::{Rights, has_landlock};
