//! The notes, through their tools and commands.

mod commands;
mod moving;
mod searching;
mod syntax;
mod writing;
