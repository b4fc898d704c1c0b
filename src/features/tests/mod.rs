//! TODO

mod config;
