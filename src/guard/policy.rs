//! Whether a tool call may go ahead: one pure function.

use wildmatch::WildMatch;

use super::Place;
use crate::{
    config::Security,
    domain::{grant::Need, setup::agent::Mode, trust::Trust},
};

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub tool: &'a str,
    /// The command, the path, or the arguments as JSON: what `tool:pattern` is matched against.
    pub subject: &'a str,
    pub effect: Effect,
    /// The one host that it addresses, if it can reach no other.
    pub host: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Looks something up, or only calls other tools, which are judged in their turn.
    None,
    Read(Place),
    Write {
        place: Place,
        /// It is an instruction file outside the history, so a change to it cannot be held.
        is_unheld_memory: bool,
    },
    /// `only_reads` is then enforced by the kernel.
    Shell {
        wants_network: bool,
        only_reads: bool,
    },
    /// Sends an address, or text, to a host of the agent's choice.
    Fetch {
        /// The model has not composed it, so it cannot hold anything from the notes.
        is_known: bool,
    },
    /// Changes a calendar or a mailbox in a way that can be undone, or pulls from a remote.
    ChangeService,
    /// Sends commits to a repository of the config. That cannot be undone.
    Push {
        /// The user has typed the command for it.
        is_commanded: bool,
    },
    /// Publishes a text for other people. That cannot be undone, and no grant covers it.
    Post,
    AddSchedule(Scheduling),
    RemoveSchedule,
    /// Adds or changes a set-up, or removes one whose secrets go with it.
    SetUp,
    /// Shows outside content to an agent whose shell has the network.
    ShowOutside,
    /// Publishes on a topic, or writes shared state, that the config lists for this agent; or removes a set-up.
    ChangeAutomation,
    /// A tool of an MCP server or an extension. It runs outside the sandbox.
    Foreign {
        /// Its arguments could hold something from the notes.
        carries_text: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheduling {
    /// A message to the same chat.
    Reminder,
    /// A prompt, or a message to another person.
    Other,
    /// A prompt that is to get grants.
    WithNeeds,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub mode: Mode,
    pub security: &'a Security,
    /// Patterns; `None` is every tool.
    pub tools: Option<&'a [String]>,
    /// Why this machine cannot confine a command, if it cannot.
    pub sandbox_lack: Option<&'static str>,
    pub plan: bool,
    pub trust: Trust,
    pub network_configured: bool,
    /// The user allowed it until `/new`.
    pub network_granted: bool,
    pub may_schedule: bool,
    /// What the grants for this task allow.
    pub granted: &'a [Need],
    /// A member cannot approve what would reach beyond their own notes and the shared folder.
    pub is_member: bool,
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
    pub fn host_need(&self) -> Option<Need> {
        Some(Need::Host { tool: self.tool.into(), host: self.host?.into() })
    }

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
        let is_open = self.network_configured || self.granted.contains(&Need::Network);
        !self.plan && (self.network_granted || (is_open && self.trust == Trust::Own))
    }

    pub fn is_host_granted(&self, call: Call) -> bool {
        call.host_need().is_some_and(|need| self.granted.contains(&need))
    }
}

pub fn decide(call: Call, now: Situation) -> Verdict {
    use Effect::*;
    use Verdict::*;
    const MARKED: &str = "This conversation has taken in outside content.";

    let is_untrusted = now.trust == Trust::Untrusted;
    let is_marked = now.trust < Trust::Own;
    let is_host_granted = now.is_host_granted(call);
    let is_granted = is_host_granted || now.granted.contains(&Need::Tool(call.tool.into()));
    let changes = match call.effect {
        None | Read(_) | Fetch { .. } | ShowOutside => false,
        Shell { wants_network, only_reads } => wants_network || now.sandbox_lack.is_some() || !(only_reads || now.plan),
        Write { .. }
        | ChangeService
        | Push { .. }
        | Post
        | AddSchedule(_)
        | RemoveSchedule
        | SetUp
        | ChangeAutomation
        | Foreign { .. } => true,
    };
    match call.effect {
        _ if now.tools.is_some_and(|tools| !call.matches(tools)) => Deny("This agent does not have that tool."),
        Read(Place::Outside | Place::Private) | Shell { .. } | Fetch { .. } if is_untrusted => {
            Deny("This task may only read the notes.")
        }
        _ if changes && is_untrusted => Deny("This task may only read the notes."),
        _ if changes && now.plan => Deny("The conversation is read-only until the user sends /plan again."),
        AddSchedule(_) | RemoveSchedule if !now.may_schedule => {
            Deny("A turn that no person began cannot change schedules.")
        }
        Read(Place::Outside | Place::Private)
        | Write { place: Place::Outside | Place::Readable | Place::Private, .. }
            if now.is_member =>
        {
            Deny("A member reaches only their own notes and the shared folder; in a group, only that folder.")
        }
        Foreign { .. } | Shell { wants_network: true, .. } | AddSchedule(Scheduling::WithNeeds) if now.is_member => {
            Deny("A member has neither the network in the shell nor the owner's tools. For a page, use fetch_url.")
        }
        Shell { .. } if now.is_member && now.sandbox_lack.is_some() => {
            Deny("A member has no shell here, because this machine cannot confine it. Use the other tools.")
        }
        Push { .. } | Post if now.is_member => Deny("A member has no repositories."),
        ShowOutside if !is_granted => {
            Ask("That agent has the network, so such a text could lead it to give the notes away.")
        }
        _ if now.mode == Mode::Bypass => Allow,
        Read(Place::Private) | Write { place: Place::Private, .. } => Deny("That path is private to Evie."),
        Shell { .. } if let Some(lack) = now.sandbox_lack => Ask(lack),
        Shell { wants_network: true, .. } if !now.has_network() && !is_host_granted => {
            Ask("With the network, it could send your notes elsewhere.")
        }
        Read(Place::Outside) | Write { place: Place::Outside | Place::Readable, .. } => {
            Ask("The path is outside the sandbox.")
        }
        AddSchedule(Scheduling::WithNeeds) => Ask(
            "When it runs, it asks again only to use the network, or to pass on text, after it has read outside content.",
        ),
        Write { is_unheld_memory: true, .. } | AddSchedule(Scheduling::Other) | ChangeAutomation if is_marked => {
            Ask(MARKED)
        }
        Foreign { carries_text: true } | Fetch { is_known: false } if is_marked && !is_host_granted => Ask(MARKED),
        _ if call.matches(&now.security.approve) => Ask("It matches security.approve."),
        Post => Ask("Others will read it, and it cannot be undone."),
        SetUp => Ask("/setups lists and removes what is set up."),
        _ if is_granted => Allow,
        Push { is_commanded: true } => Allow,
        Push { .. } => Ask("A push cannot be undone."),
        _ if changes && now.mode == Mode::Manual => Ask("Evie is in manual mode."),
        Foreign { .. } if !call.matches(&now.security.allow) => Ask("I cannot see what the tool does."),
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
        let granted = [
            Need::Tool("mcp__mail__send".into()),
            Need::Tool("write".into()),
            Need::Host { tool: "bash".into(), host: "a".into() },
        ];
        let auto = Situation {
            mode: Mode::Auto,
            security: &security,
            tools: Option::None,
            sandbox_lack: Option::None,
            plan: false,
            trust: Trust::Own,
            network_configured: false,
            network_granted: false,
            may_schedule: true,
            is_member: false,
            granted: &[],
        };
        let situations = [
            auto,
            Situation { mode: Mode::Manual, ..auto },
            Situation { mode: Mode::Bypass, trust: Trust::Outside, ..auto },
            Situation { plan: true, mode: Mode::Bypass, ..auto },
            Situation { trust: Trust::Untrusted, mode: Mode::Bypass, ..auto },
            Situation { sandbox_lack: Some("no Landlock"), ..auto },
            Situation { network_configured: true, ..auto },
            Situation { network_configured: true, trust: Trust::Outside, ..auto },
            Situation { network_granted: true, trust: Trust::Outside, ..auto },
            Situation { may_schedule: false, ..auto },
            Situation { tools: Some(&tools), ..auto },
            Situation { is_member: true, granted: &granted, ..auto },
            Situation { granted: &granted, mode: Mode::Manual, ..auto },
            Situation { granted: &granted, trust: Trust::Outside, ..auto },
        ];
        let shell = |wants_network, only_reads| Shell { wants_network, only_reads };
        let write = |place, is_unheld_memory| Write { place, is_unheld_memory };
        let foreign = |carries_text| Foreign { carries_text };
        let rows = [
            ("..............", "read", "", Read(Writable)),
            ("??..x??????x??", "read", "", Read(Outside)),
            ("xx..xxxxxxxxxx", "read", "", Read(Private)),
            (".?.xx.....x...", "write", "", write(Writable, false)),
            (".?.xx..??.x..?", "write", "", write(Writable, true)),
            ("??.xx?????xx??", "write", "", write(Readable, false)),
            ("xx.xxxxxxxxxxx", "write", "", write(Private, false)),
            ("....x?....x...", "bash", "ls", shell(false, true)),
            (".?..x?....x.?.", "bash", "rm a", shell(false, false)),
            ("??.xx?.?.?xx..", "bash", "curl a", shell(true, false)),
            ("??.xx?.?.?xx??", "bash", "curl b", shell(true, false)),
            ("??..x?????x???", "bash", "cd a\ngit push -f", shell(false, false)),
            (".?.xx....xx.?.", "add_schedule", "", AddSchedule(Scheduling::Reminder)),
            (".?.xx..??xx.??", "add_schedule", "", AddSchedule(Scheduling::Other)),
            ("??.xx????xxx??", "add_schedule", "", AddSchedule(Scheduling::WithNeeds)),
            (".?.xx....xx.?.", "remove_schedule", "", RemoveSchedule),
            ("??.xx?????x???", "write", "", SetUp),
            ("??????????x...", "write", "", ShowOutside),
            (".?.xx..??.x.??", "publish", "", ChangeAutomation),
            ("..........x...", "search_history", "", None),
            ("....x.....x...", "fetch_url", "", Fetch { is_known: true }),
            ("....x..??.x..?", "fetch_url", "", Fetch { is_known: false }),
            (".?.xx.....x.?.", "change_mail", "", ChangeService),
            ("??.xx?????xx??", "git_push", "", Push { is_commanded: false }),
            ("...xx.....xx..", "git_push", "", Push { is_commanded: true }),
            ("??.xx?????xx..", "write", "", Push { is_commanded: false }),
            ("??.xx?????xx??", "write", "", Post),
            ("??.xx?????xx.?", "mcp__mail__send", "", foreign(true)),
            ("??.xx?????xx..", "mcp__mail__send", "", foreign(false)),
            (".?.xx..??.xx??", "mcp__home__light", "", foreign(true)),
            (".?.xx.....xx?.", "mcp__home__light", "", foreign(false)),
        ];
        for (expected, tool, subject, effect) in rows {
            let sign = |situation| match decide(
                Call { tool, subject, effect, host: subject.strip_prefix("curl ") },
                situation,
            ) {
                Verdict::Allow => '.',
                Verdict::Ask(_) => '?',
                Verdict::Deny(_) => 'x',
            };
            assert_eq!(situations.map(sign).iter().collect::<String>(), expected, "{tool} {subject} {effect:?}");
        }
    }
}
