//! TODO

pub mod addresses;
pub mod browser;
pub mod noted_addresses;
pub mod page;
pub mod search;
pub mod settings;
pub mod tools;
