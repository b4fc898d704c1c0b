//! `scripts/run --demo`, which is the first thing that the README has a reader run.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use crate::support::*;

#[test]
fn the_demo_shows_what_the_readme_does_and_then_takes_a_line_of_ones_own() {
    let mut command = Command::new(repository().join("scripts/run"));
    // What Cargo tells a test of its package would have the script's Cargo build everything again.
    let is_cargos = |name: &String| ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it));
    std::env::vars().map(|(name, _)| name).filter(is_cargos).for_each(|name| _ = command.env_remove(name));
    command.arg("--demo").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut demo = command.spawn().unwrap();
    demo.stdin.take().unwrap().write_all(b"show the list\n").unwrap();
    let ran = Ran::from(demo.wait_with_output().unwrap());
    assert!(ran.ok, "{}{}", ran.out, ran.err);

    let readme = include_str!("../../README.md");
    let shown = readme.split_once("```text\n").unwrap().1.split_once("```").unwrap().0;
    shown.lines().for_each(|line| assert_has!(ran.out, line));
    assert_has!(ran.out, "Book the dentist", "/login#", "- tea");
    let notes = ran.out.split_once("The sample notes are in ").unwrap().1.split_once(", until").unwrap().0;
    assert!(!std::path::Path::new(notes).exists());
}
