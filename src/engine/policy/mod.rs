//! Whether a tool call may go ahead: one pure function.

pub mod arguments;
pub mod audit;
pub mod grant;
pub mod home;
pub mod paths;
pub mod reason;
pub mod shell;
pub mod store;

use wildmatch::WildMatch;

use self::{
    grant::Need,
    reason::{Concern, Denial},
};
use crate::{
    engine::{
        config::{agent::Mode, security::Security},
        trust::{Trust, provenance::Provenance},
    },
    sys::sandbox::{paths::Place, probe::Lack},
};

#[derive(Clone, Copy, Debug)]
pub struct ToolCall<'a> {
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
        /// That of what it puts in the shared folder.
        shared: Option<Provenance>,
    },
    /// `only_reads` is then enforced by the kernel.
    Shell {
        wants_network: bool,
        only_reads: bool,
        /// It names the shared folder. In a marked conversation, the kernel keeps any other from changing that.
        names_shared: bool,
    },
    /// Sends an address, or text, to a host of the agent's choice.
    Fetch {
        address: Provenance,
        /// So many links have been followed that the choice of the next could tell a page something.
        is_one_too_many: bool,
    },
    /// Changes what is no file, such as a calendar or a feature's table.
    Change(Asks),
    /// Arranges or calls off what happens after the turn, with nobody watching.
    Later(Asks),
    /// Sends something to other people in the owner's name, which cannot be undone.
    Publish(Asks),
    /// Shows outside content to an agent whose shell has the network.
    ShowOutside,
    /// A tool of an MCP server or an extension. It runs outside the sandbox.
    Foreign {
        arguments: Provenance,
    },
}

/// When the user is asked about a change. Manual mode and `security.approve` ask besides, and bypass mode never does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asks {
    /// It is as harmless as a change to a note.
    Never,
    /// The user has typed the command for this very call, so not even manual mode asks.
    NotAgain,
    /// If the conversation has taken in outside content.
    IfMarked,
    /// If it has, and the text that the call passes on is the model's own.
    IfComposed(Provenance),
    /// Each time, until the user grants the tool. The text tells them why.
    UnlessGranted(&'static str),
    /// Each time, and no grant covers it.
    Always(&'static str),
    /// Each time, since the call hands out grants. A member cannot.
    ForGrants,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub mode: Mode,
    pub security: &'a Security,
    /// Patterns; `None` is every tool.
    pub tools: Option<&'a [String]>,
    /// Why this machine cannot confine a command, if it cannot.
    pub sandbox_lack: Option<Lack>,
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
    Ask(Concern),
    Deny(Denial),
}

impl ToolCall<'_> {
    pub fn host_need(&self) -> Option<Need> {
        Some(Need::Host { tool: self.tool.into(), host: self.host?.into() })
    }

    /// A pattern is `tool` or `tool:subject`, with `*` and `?` in either. One that starts with `!` is an exception.
    pub fn matches(&self, patterns: &[String]) -> bool {
        let fits = |pattern: &str| {
            let (tool, subject) = pattern.split_once(':').unwrap_or((pattern, "*"));
            WildMatch::new_case_insensitive(tool).matches(self.tool) && WildMatch::new(subject).matches(self.subject)
        };
        patterns.iter().any(|pattern| fits(pattern)) && !patterns.iter().filter_map(|it| it.strip_prefix('!')).any(fits)
    }
}

impl Situation<'_> {
    /// Whether a command gets the network without asking.
    pub fn has_network(&self) -> bool {
        let is_open = self.network_configured || self.granted.contains(&Need::Network);
        !self.plan && (self.network_granted || (is_open && self.trust == Trust::Own))
    }

    pub fn is_host_granted(&self, call: ToolCall) -> bool {
        call.host_need().is_some_and(|need| self.granted.contains(&need))
    }
}

pub fn decide(call: ToolCall, now: Situation) -> Verdict {
    use Effect::*;
    use Provenance::Composed;
    use Verdict::*;

    let is_untrusted = now.trust == Trust::Untrusted;
    let is_marked = now.trust < Trust::Own;
    let is_host_granted = now.is_host_granted(call);
    let is_granted = is_host_granted || now.granted.contains(&Need::Tool(call.tool.into()));
    // With the shell's network open, a question about one address would guard nothing.
    let may_fetch_any = is_host_granted || (!is_marked && (is_granted || now.has_network()));
    let changes = match call.effect {
        None | Read(_) | Fetch { .. } | ShowOutside => false,
        Shell { wants_network, only_reads, .. } => {
            wants_network || now.sandbox_lack.is_some() || !(only_reads || now.plan)
        }
        Write { .. } | Change(_) | Later(_) | Publish(_) | Foreign { .. } => true,
    };
    let asks = match call.effect {
        Change(asks) | Later(asks) | Publish(asks) => asks,
        _ => Asks::Never,
    };
    match call.effect {
        _ if now.tools.is_some_and(|tools| !call.matches(tools)) => Deny(Denial::ToolNotOffered),
        Read(Place::Outside | Place::Private) | Shell { .. } | Fetch { .. } if is_untrusted => {
            Deny(Denial::UntrustedTask)
        }
        _ if changes && is_untrusted => Deny(Denial::UntrustedTask),
        _ if changes && now.plan => Deny(Denial::PlanMode),
        Later(_) if !now.may_schedule => Deny(Denial::Unattended),
        Read(Place::Outside | Place::Private)
        | Write { place: Place::Outside | Place::Readable | Place::Private, .. }
            if now.is_member =>
        {
            Deny(Denial::MemberPath)
        }
        Foreign { .. } | Shell { .. } | Publish(_) if now.is_member => Deny(Denial::MemberTool),
        _ if asks == Asks::ForGrants && now.is_member => Deny(Denial::MemberTool),
        ShowOutside if !is_granted => Ask(Concern::OutsideTextWithNetwork),
        _ if now.mode == Mode::Bypass => Allow,
        Read(Place::Private) | Write { place: Place::Private, .. } => Deny(Denial::PrivatePath),
        Shell { .. } if let Some(lack) = now.sandbox_lack => Ask(Concern::NoSandbox(lack)),
        Shell { wants_network: true, .. } if !now.has_network() && !is_host_granted => Ask(Concern::Network),
        Read(Place::Outside) | Write { place: Place::Outside | Place::Readable, .. } => Ask(Concern::OutsideSandbox),
        _ if asks == Asks::ForGrants => Ask(Concern::StandingGrants),
        Write { is_unheld_memory: true, .. } => Ask(Concern::MemoryWithoutUndo),
        Fetch { address: Composed, .. } if !may_fetch_any => Ask(Concern::ComposedAddress),
        Fetch { address, .. } if !address.is_known_address() && !may_fetch_any => Ask(Concern::UnknownAddress),
        Fetch { is_one_too_many: true, .. } if !may_fetch_any => Ask(Concern::TooManyLinks),
        Write { shared: Some(Composed), .. } if is_marked => Ask(Concern::NotOwnWords),
        _ if asks == Asks::IfComposed(Composed) && is_marked => Ask(Concern::NotOwnWords),
        Shell { names_shared: true, only_reads: false, .. } if is_marked => Ask(Concern::SharedFolder),
        _ if asks == Asks::IfMarked && is_marked => Ask(Concern::Marked),
        Foreign { arguments: Composed } if is_marked && !is_host_granted => Ask(Concern::NotOwnWords),
        _ if call.matches(&now.security.approve) => Ask(Concern::Listed),
        _ if let Asks::Always(why) = asks => Ask(Concern::OfTool(why)),
        _ if is_granted || asks == Asks::NotAgain => Allow,
        _ if let Asks::UnlessGranted(why) = asks => Ask(Concern::OfTool(why)),
        _ if changes && now.mode == Mode::Manual => Ask(Concern::ManualMode),
        Foreign { .. } if !call.matches(&now.security.allow) => Ask(Concern::ForeignTool),
        _ => Allow,
    }
}

#[cfg(test)]
mod tests {
    use super::{Effect::*, *};
    use crate::engine::trust::provenance::{Provenance::*, SeenIn};
    use crate::sys::sandbox::paths::Place::*;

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
        let open = [Need::Host { tool: "fetch_url".into(), host: "weather".into() }];
        let granted = [&granted[..], &open].concat();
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
            granted: &open,
        };
        let situations = [
            auto,
            Situation { mode: Mode::Manual, ..auto },
            Situation { mode: Mode::Bypass, trust: Trust::Outside, ..auto },
            Situation { plan: true, mode: Mode::Bypass, ..auto },
            Situation { trust: Trust::Untrusted, mode: Mode::Bypass, ..auto },
            Situation { sandbox_lack: Some(Lack::Landlock), ..auto },
            Situation { network_configured: true, ..auto },
            Situation { network_configured: true, trust: Trust::Outside, ..auto },
            Situation { network_granted: true, trust: Trust::Outside, ..auto },
            Situation { may_schedule: false, ..auto },
            Situation { tools: Some(&tools), ..auto },
            Situation { is_member: true, granted: &granted, ..auto },
            Situation { granted: &granted, mode: Mode::Manual, ..auto },
            Situation { granted: &granted, trust: Trust::Outside, ..auto },
        ];
        let shell = |wants_network, only_reads| Shell { wants_network, only_reads, names_shared: false };
        let write = |place, is_unheld_memory| Write { place, is_unheld_memory, shared: Option::None };
        let share = |words| Write { place: Writable, is_unheld_memory: false, shared: Some(words) };
        let foreign = |is_composed| Foreign { arguments: if is_composed { Composed } else { Own } };
        let fetch = |address| Fetch { address, is_one_too_many: false };
        let rows = [
            (".?.xx.....x...", "write", "", share(Own)),
            (".?.xx..??.x..?", "write", "", share(Composed)),
            (
                ".?..x?.??.xx??",
                "bash",
                "cp a Shared",
                Shell { wants_network: false, only_reads: false, names_shared: true },
            ),
            ("..............", "read", "", Read(Writable)),
            ("??..x??????x??", "read", "", Read(Outside)),
            ("xx..xxxxxxxxxx", "read", "", Read(Private)),
            (".?.xx.....x...", "write", "", write(Writable, false)),
            ("??.xx?????x???", "write", "", write(Writable, true)),
            ("??.xx?????xx??", "write", "", write(Readable, false)),
            ("xx.xxxxxxxxxxx", "write", "", write(Private, false)),
            ("....x?....xx..", "bash", "ls", shell(false, true)),
            (".?..x?....xx?.", "bash", "rm a", shell(false, false)),
            ("??.xx?.?.?xx..", "bash", "curl a", shell(true, false)),
            ("??.xx?.?.?xx??", "bash", "curl b", shell(true, false)),
            ("??..x?????xx??", "bash", "cd a\ngit push -f", shell(false, false)),
            (".?.xx....xx.?.", "add_schedule", "", Later(Asks::Never)),
            (".?.xx....xx.?.", "add_schedule", "", Later(Asks::IfComposed(Own))),
            (".?.xx..??xx.??", "add_schedule", "", Later(Asks::IfComposed(Composed))),
            (".?.xx..??xx.??", "add_schedule", "", Later(Asks::IfMarked)),
            ("??.xx????xxx??", "add_schedule", "", Later(Asks::ForGrants)),
            ("??.xx?????x???", "write", "", Change(Asks::Always(""))),
            ("??????????x...", "write", "", ShowOutside),
            (".?.xx..??.x.??", "publish", "", Change(Asks::IfMarked)),
            ("..........x...", "search_history", "", None),
            ("....x.....x...", "fetch_url", "", fetch(Own)),
            ("....x.....x...", "fetch_url", "", fetch(Seen(SeenIn::Page))),
            ("??..x?.???x???", "fetch_url", "", fetch(Seen(SeenIn::Mail))),
            ("??..x?.???x???", "fetch_url", "", fetch(Composed)),
            ("??..x?.???x???", "fetch_url", "", Fetch { address: Seen(SeenIn::Page), is_one_too_many: true }),
            ("....x.....x...", "fetch_url", "curl weather", fetch(Composed)),
            (".?.xx.....x.?.", "change_mail", "", Change(Asks::Never)),
            ("??.xx?????xx??", "git_push", "", Publish(Asks::UnlessGranted(""))),
            ("...xx.....xx..", "git_push", "", Publish(Asks::NotAgain)),
            ("??.xx?????xx..", "write", "", Publish(Asks::UnlessGranted(""))),
            ("??.xx?????xx??", "write", "", Publish(Asks::Always(""))),
            ("??.xx?????xx.?", "mcp__mail__send", "", foreign(true)),
            ("??.xx?????xx..", "mcp__mail__send", "", foreign(false)),
            (".?.xx..??.xx??", "mcp__home__light", "", foreign(true)),
            (".?.xx.....xx?.", "mcp__home__light", "", foreign(false)),
        ];
        for (expected, tool, subject, effect) in rows {
            let sign = |situation| match decide(
                ToolCall { tool, subject, effect, host: subject.strip_prefix("curl ") },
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
