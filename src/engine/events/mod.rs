//! TODO

pub mod event;
pub mod shared_state;
pub mod store;
