//! Whether a tool call may go ahead: one pure function.

use wildmatch::WildMatch;

use super::Place;
use crate::config::{Mode, Security};

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub tool: &'a str,
    /// The command, the path, or the arguments as JSON: what `tool:pattern` is matched against.
    pub subject: &'a str,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Looks something up, or only calls other tools, which are judged in their turn.
    None,
    Read(Place),
    Write {
        place: Place,
        is_memory: bool,
    },
    /// `only_reads` is then enforced by the kernel.
    Shell {
        wants_network: bool,
        only_reads: bool,
    },
    AddSchedule {
        is_plain_message: bool,
    },
    RemoveSchedule,
    /// A tool of an MCP server or an extension. It runs outside the sandbox.
    Foreign,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub mode: Mode,
    pub security: &'a Security,
    /// Patterns; `None` is every tool.
    pub tools: Option<&'a [String]>,
    pub has_landlock: bool,
    pub plan: bool,
    pub untrusted: bool,
    /// The conversation has taken in outside content.
    pub marked: bool,
    pub network_configured: bool,
    /// The user allowed it until `/new`.
    pub network_granted: bool,
    pub may_schedule: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// With the reason, for the user.
    Ask(&'static str),
    /// With the reason, for the agent.
    Deny(&'static str),
}

impl Call<'_> {
    /// A pattern is `tool` or `tool:subject`, with `*` and `?` in either.
    pub fn matches(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| {
            let (tool, subject) = pattern.split_once(':').unwrap_or((pattern, "*"));
            WildMatch::new_case_insensitive(tool).matches(self.tool) && WildMatch::new(subject).matches(self.subject)
        })
    }
}

impl Situation<'_> {
    /// Whether a command gets the network without asking.
    pub fn has_network(&self) -> bool {
        !self.plan && (self.network_granted || (self.network_configured && !self.marked))
    }
}

pub fn decide(call: Call, now: Situation) -> Verdict {
    use Effect::*;
    use Verdict::*;
    const MARKED: &str = "This conversation has taken in outside content.";

    let changes = match call.effect {
        None | Read(_) => false,
        Shell { wants_network, only_reads } => wants_network || !now.has_landlock || !(only_reads || now.plan),
        Write { .. } | AddSchedule { .. } | RemoveSchedule | Foreign => true,
    };
    match call.effect {
        _ if now.tools.is_some_and(|tools| !call.matches(tools)) => Deny("This agent does not have that tool."),
        Read(Place::Outside | Place::Private) | Shell { .. } if now.untrusted => {
            Deny("This task may only read the notes.")
        }
        _ if changes && now.untrusted => Deny("This task may only read the notes."),
        _ if changes && now.plan => Deny("The conversation is read-only until the user sends /plan again."),
        AddSchedule { .. } | RemoveSchedule if !now.may_schedule => {
            Deny("A turn that no person began cannot change schedules.")
        }
        _ if now.mode == Mode::Bypass => Allow,
        Read(Place::Private) | Write { place: Place::Private, .. } => Deny("That path is private to Evie."),
        Shell { .. } if !now.has_landlock => Ask("This kernel has no Landlock, so the command would run unconfined."),
        Shell { wants_network: true, .. } if !now.has_network() => Ask("The command would have the network."),
        Read(Place::Outside) | Write { place: Place::Outside | Place::Readable, .. } => {
            Ask("The path is outside the sandbox.")
        }
        Write { is_memory: true, .. } | AddSchedule { is_plain_message: false } | Foreign if now.marked => Ask(MARKED),
        _ if call.matches(&now.security.approve) => Ask("It matches security.approve."),
        _ if changes && now.mode == Mode::Manual => Ask("Evie is in manual mode."),
        Foreign if !call.matches(&now.security.allow) => Ask("The tool runs outside the sandbox."),
        _ => Allow,
    }
}

#[cfg(test)]
mod tests {
    use super::{Effect::*, Place::*, *};

    /// Each row is a call and its verdict in each situation: `.` allows, `?` asks, `x` denies.
    #[test]
    fn the_policy_is_this_table() {
        let security = Security {
            approve: vec!["bash:*git push*".into()],
            allow: vec!["mcp__home__*".into()],
            ..Security::default()
        };
        let tools = ["read".to_owned()];
        let auto = Situation {
            mode: Mode::Auto,
            security: &security,
            tools: Option::None,
            has_landlock: true,
            plan: false,
            untrusted: false,
            marked: false,
            network_configured: false,
            network_granted: false,
            may_schedule: true,
        };
        let situations = [
            auto,
            Situation { mode: Mode::Manual, ..auto },
            Situation { mode: Mode::Bypass, marked: true, ..auto },
            Situation { plan: true, mode: Mode::Bypass, ..auto },
            Situation { untrusted: true, mode: Mode::Bypass, ..auto },
            Situation { has_landlock: false, ..auto },
            Situation { network_configured: true, ..auto },
            Situation { network_configured: true, marked: true, ..auto },
            Situation { network_granted: true, marked: true, ..auto },
            Situation { may_schedule: false, ..auto },
            Situation { tools: Some(&tools), ..auto },
        ];
        let shell = |wants_network, only_reads| Shell { wants_network, only_reads };
        let write = |place, is_memory| Write { place, is_memory };
        let rows = [
            ("...........", "read", "", Read(Writable)),
            ("??..x??????", "read", "", Read(Outside)),
            ("xx..xxxxxxx", "read", "", Read(Private)),
            (".?.xx.....x", "write", "", write(Writable, false)),
            (".?.xx..??.x", "write", "", write(Writable, true)),
            ("??.xx?????x", "write", "", write(Readable, false)),
            ("xx.xxxxxxxx", "write", "", write(Private, false)),
            ("....x?....x", "bash", "ls", shell(false, true)),
            (".?..x?....x", "bash", "rm a", shell(false, false)),
            ("??.xx?.?.?x", "bash", "curl a", shell(true, false)),
            ("??..x?????x", "bash", "cd a\ngit push -f", shell(false, false)),
            (".?.xx....xx", "add_schedule", "", AddSchedule { is_plain_message: true }),
            (".?.xx..??xx", "add_schedule", "", AddSchedule { is_plain_message: false }),
            (".?.xx....xx", "remove_schedule", "", RemoveSchedule),
            ("..........x", "search_history", "", None),
            ("??.xx?????x", "mcp__mail__send", "", Foreign),
            (".?.xx..??.x", "mcp__home__light", "", Foreign),
        ];
        for (expected, tool, subject, effect) in rows {
            let sign = |situation| match decide(Call { tool, subject, effect }, situation) {
                Verdict::Allow => '.',
                Verdict::Ask(_) => '?',
                Verdict::Deny(_) => 'x',
            };
            assert_eq!(situations.map(sign).iter().collect::<String>(), expected, "{tool} {subject} {effect:?}");
        }
    }
}
