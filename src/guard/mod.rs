//! Containment: what the agent may do, and the kernel's help in holding it to that.

pub mod arguments;
mod audit;
pub mod budget;
pub mod home;
pub mod household;
pub mod limits;
pub mod network;
pub mod paths;
pub mod people;
pub mod policy;
pub mod probe;
mod sandbox;
pub mod setups;
pub mod shell;
mod syscalls;
mod viewer;

pub use audit::weaknesses;
pub use home::Home;
pub use paths::{Paths, Place};
pub use probe::Support;
pub use sandbox::{Confinement, Rights};
pub use viewer::Viewer;
