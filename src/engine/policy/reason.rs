//! Why the policy asks about a call or denies it, and the words for each reason.

use std::fmt;

use crate::sys::sandbox::probe::Lack;

/// Why a call needs approval. Its words are for the user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concern {
    NoSandbox(Lack),
    OutsideTextWithNetwork,
    Network,
    OutsideSandbox,
    StandingGrants,
    MemoryWithoutUndo,
    ComposedAddress,
    UnknownAddress,
    TooManyLinks,
    NotOwnWords,
    SharedFolder,
    Marked,
    Listed,
    /// The tool has said why.
    OfTool(&'static str),
    ManualMode,
    ForeignTool,
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NoSandbox(lack) => return lack.fmt(f),
            Self::OutsideTextWithNetwork => "That agent has the network, so such a text could lead it to give the notes away.",
            Self::Network => "With the network, it could send your notes elsewhere.",
            Self::OutsideSandbox => "The path is outside the sandbox.",
            Self::StandingGrants => "When it runs, it asks again only to use the network, or to pass on text, after it has read outside content.",
            Self::MemoryWithoutUndo => "It is an instruction file outside the notes, so it has no Undo.",
            Self::ComposedAddress => "That host learns all that I put in it.",
            Self::UnknownAddress => "Whoever wrote it can learn that it was opened, and such a link can also confirm something.",
            Self::TooManyLinks => "I have opened many links, and which ones I choose could tell a site something about your notes.",
            Self::NotOwnWords => "These are not your own words, and this conversation has taken in outside content.",
            Self::SharedFolder => "It could put anything in the shared folder, and this conversation has taken in outside content.",
            Self::Marked => "This conversation has taken in outside content.",
            Self::Listed => "It matches security.approve.",
            Self::OfTool(why) => why,
            Self::ManualMode => "Evie is in manual mode.",
            Self::ForeignTool => "I cannot see what the tool does.",
        })
    }
}

/// Why a call is refused. Its words are for the agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    ToolNotOffered,
    UntrustedTask,
    PlanMode,
    Unattended,
    MemberPath,
    MemberTool,
    PrivatePath,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ToolNotOffered => "This agent does not have that tool.",
            Self::UntrustedTask => "This task may only read the notes.",
            Self::PlanMode => "The conversation is read-only until the user sends /plan again.",
            Self::Unattended => "A turn that no person began cannot change schedules.",
            Self::MemberPath => {
                "A member reaches only their own notes and the shared folder; in a group, only that folder."
            }
            Self::MemberTool => "A member has neither the shell nor the owner's tools. Use the other tools.",
            Self::PrivatePath => "That path is private to Evie.",
        })
    }
}
