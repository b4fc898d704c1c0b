//! `scripts/bench`: the release binary, with its default and safe settings, against loopback stand-ins.

#![allow(dead_code, unused_imports, unused_macros, reason = "only part of the tests' support is used here")]

mod app;
mod capabilities;
mod growth;
mod headline;
mod measure;
#[path = "../../tests/evie/support/mod.rs"]
mod support;
mod sync;

const PARTS: [(&str, fn()); 20] = [
    ("jobs", headline::jobs),
    ("start", headline::start),
    ("warm", headline::warm),
    ("cold", headline::cold),
    ("idle", headline::idle),
    ("request", headline::request),
    ("resume", headline::resume),
    ("subagents", headline::subagents),
    ("chats", growth::chats),
    ("messages", growth::messages),
    ("notes", growth::notes),
    ("search", growth::search),
    ("undo", growth::undo),
    ("replies", growth::replies),
    ("turns", growth::turns),
    ("events", growth::events),
    ("capabilities", capabilities::capabilities),
    ("sync", sync::sync),
    ("pages", app::pages),
    ("typing", app::typing),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    for (name, run) in
        PARTS.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!("\n== {name}");
        run();
    }
}
