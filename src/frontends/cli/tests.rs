//! Scripts rely on the names of subcommands and flags, which clap takes from names in the code.

use clap::CommandFactory;
use insta::assert_snapshot;

use super::Cli;

fn lines(command: &clap::Command, above: &str) -> String {
    let name = format!("{above}{}", command.get_name());
    let mut all = name.clone();
    for argument in command.get_arguments() {
        all.extend(argument.get_short().map(|short| format!(" -{short}")));
        all.extend(argument.get_long().map(|long| format!(" --{long}")));
        all.extend(argument.get_env().map(|variable| format!(" ${}", variable.display())));
    }
    all.push('\n');
    all.extend(command.get_subcommands().map(|below| lines(below, &format!("{name} "))));
    all
}

#[test]
fn subcommands_and_flags_keep_their_names() {
    assert_snapshot!(lines(&Cli::command(), ""));
}
