//! TODO

mod moving;
mod searching;
mod syntax;
mod writing;
