//! Events and the shared state, which any feature can publish to. What listens to them is a feature.

pub mod event;
pub mod shared_state;
pub mod store;
