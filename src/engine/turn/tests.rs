//! Turns, with the test as the agent.

use std::sync::Arc;

use serde_json::json;
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::SessionManager;
use crate::{
    engine::{
        backend::{
            Abilities, Backends,
            event::{AgentEvent, FileAccess, ModelAnswer, Recovery, Request},
            fake::{Fake, FakeAgent, LIKE_PI},
        },
        failure::{ModelError, ModelFailure},
        ids::TurnId,
        journal::Journal,
        live::Turns,
        log::conversation::Conversation,
        people::person::Person,
        queue::{
            command::SessionCommand,
            task::NewTask,
            turn::{State, TurnSummary, Usage},
        },
    },
    sys::sandbox::probe::{Landlock, Support},
    testing::{Fixture, soon},
};

const PLAIN: Abilities =
    Abilities { steer: false, compact: false, choose_model: false, has_config_models: false, ..LIKE_PI };

struct Running {
    sessions: SessionManager,
    agents: mpsc::UnboundedReceiver<FakeAgent>,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Running {
    fn start(home: &Fixture, abilities: Abilities) -> Self {
        let (backend, agents) = Fake::new(abilities);
        let backend = Arc::new(backend);
        let sessions = SessionManager {
            health: Default::default(),
            registry: home.registry.clone(),
            store: home.store.clone(),
            workspaces: home.notes.workspaces().clone(),
            journal: Journal::new(home.notes.workspaces().clone()),
            turns: Turns::default(),
            backends: Backends { usual: backend.clone(), acp: backend },
            sandbox: Support { landlock: Landlock::Works, seccomp: true },
            closing: CancellationToken::new(),
            halt: CancellationToken::new(),
        };
        Self { task: tokio::spawn(sessions.clone().run(false)), sessions, agents }
    }

    async fn next_agent(&mut self) -> FakeAgent {
        soon(self.agents.recv()).await.unwrap()
    }

    /// The next agent, once it has its first prompt.
    async fn at_work(&mut self) -> FakeAgent {
        let mut agent = self.next_agent().await;
        soon(agent.take_prompt()).await;
        agent
    }

    async fn finished(&self, id: TurnId) -> TurnSummary {
        soon(self.sessions.store.finished(id)).await.unwrap()
    }
}

async fn write_file(agent: &FakeAgent, home: &Fixture, note: &str) {
    let path = home.path(note);
    agent.emit(AgentEvent::ToolBegan { name: "write".into(), input: json!({}) });
    let access = FileAccess::Write { change: "new\n".into() };
    agent.request(Request::OpenFile { tool: "write".into(), path: path.clone(), access }).await.unwrap();
    agent.request(Request::WriteFile { path, content: "new\n".into() }).await.unwrap();
}

#[tokio::test]
async fn waiting_messages_are_answered_in_order_by_one_agent_that_has_the_memory() {
    let home = Fixture::new("");
    home.put("USER.md", "Is vegetarian.");
    let turns = [home.write("one"), home.write("two")];
    let mut evie = Running::start(&home, LIKE_PI);
    let mut agent = evie.next_agent().await;
    assert!(agent.system_prompt.contains("Is vegetarian."));
    for (turn, text) in turns.into_iter().zip(["one", "two"]) {
        assert_eq!(soon(agent.take_prompt()).await.text, text);
        agent.answer(&format!("re: {text}"));
        let summary = evie.finished(turn).await;
        assert_eq!((summary.result, summary.usage.tokens), (Some(format!("re: {text}")), 10));
    }
    assert!(evie.agents.is_empty());
}

#[tokio::test]
async fn a_message_joins_the_running_turn_only_if_the_back_end_can_steer() {
    for abilities in [LIKE_PI, PLAIN] {
        let home = Fixture::new("");
        let mut evie = Running::start(&home, abilities);
        let first = home.write("one");
        let mut agent = evie.at_work().await;
        let second = home.write("two");
        if !abilities.steer {
            agent.answer("only one");
        }
        assert_eq!(soon(agent.take_prompt()).await.text, "two");
        agent.answer("last");
        assert_eq!(evie.finished(first).await.result.unwrap(), if abilities.steer { "last" } else { "only one" });
        assert_eq!(evie.finished(second).await.result.unwrap(), "last");
    }
}

#[tokio::test]
async fn a_crash_keeps_what_was_said_and_done_and_the_next_turn_gets_a_new_agent() {
    let home = Fixture::new("");
    let mut evie = Running::start(&home, LIKE_PI);
    let turn = home.write("buy quinces");
    let agent = evie.at_work().await;
    agent.say("Let me see.", false);
    write_file(&agent, &home, "a.md").await;
    drop(agent);
    assert_eq!(evie.finished(turn).await.state, State::Failed);
    for text in ["Let me see.", "I could not answer.", "a.md +1 −0 (new)"] {
        home.sees(text).await;
    }
    assert!(home.read("inbox.md").unwrap().contains("buy quinces"));
    home.write("again");
    evie.at_work().await.answer("fine");
    home.sees("fine").await;
}

#[tokio::test]
async fn a_turn_that_a_shutdown_interrupts_is_continued_with_a_warning_and_costs_no_try() {
    let home = Fixture::new("");
    let mut evie = Running::start(&home, LIKE_PI);
    let turn = home.write("work");
    let agent = evie.at_work().await;
    write_file(&agent, &home, "a.md").await;
    evie.sessions.closing.cancel();
    evie.sessions.halt.cancel();
    soon(evie.task).await.unwrap().unwrap();

    let mut evie = Running::start(&home, LIKE_PI);
    let mut agent = evie.next_agent().await;
    assert!(soon(agent.take_prompt()).await.preface.contains("You were interrupted"));
    agent.answer("done");
    assert_eq!(evie.finished(turn).await.tries, 1);
    home.sees("a.md +1 −0").await;
}

#[tokio::test]
async fn the_limit_on_steps_refuses_the_next_model_call() {
    let home = Fixture::new("pi.max_steps = 2");
    let mut evie = Running::start(&home, LIKE_PI);
    home.write("loop");
    let agent = evie.at_work().await;
    for allowed in [Some(()), None] {
        agent.say("", false);
        assert_eq!(soon(agent.ask(AgentEvent::NextStep)).await, allowed);
    }
    home.sees("limit of 2 model calls").await;
}

#[tokio::test]
async fn an_outage_switches_to_the_fallback_only_if_the_back_end_can_choose_a_model() {
    let error = ModelError { class: ModelFailure::Overloaded, text: "529".into() };
    for (abilities, expected) in [(LIKE_PI, Recovery::Retry), (PLAIN, Recovery::Keep)] {
        let home = Fixture::new("pi.fallback_models = ['other/model']");
        let mut evie = Running::start(&home, abilities);
        home.write("hi");
        let agent = evie.at_work().await;
        let usage = Usage::default();
        let failed = ModelAnswer {
            text: String::new(),
            is_final: false,
            is_cut_short: false,
            error: Some(error.clone()),
            usage,
        };
        agent.emit(AgentEvent::AnswerEnded(failed));
        assert_eq!(
            soon(agent.ask(|reply| AgentEvent::CallFailed { error: error.clone(), reply })).await,
            Some(expected)
        );
        if expected == Recovery::Retry {
            agent.answer("hello");
            home.sees("other/model answers until").await;
        } else {
            agent.emit(AgentEvent::TurnEnded);
            home.sees("I could not answer.").await;
        }
    }
}

#[tokio::test]
async fn new_waits_for_its_place_and_then_changes_the_session() {
    let home = Fixture::new("");
    home.write("before");
    home.db(|db| db.enqueue_command(&Conversation::main_terminal(), &SessionCommand::New));
    home.write("after");
    let mut evie = Running::start(&home, LIKE_PI);
    let first = evie.at_work().await;
    first.answer("ok");
    let mut second = evie.next_agent().await;
    assert_eq!(soon(second.take_prompt()).await.text, "after");
    assert_ne!(first.launch.session, second.launch.session);
    soon(first.ended()).await;
}

#[tokio::test]
async fn a_guest_gets_no_session_and_no_tool_that_writes() {
    let home = Fixture::new("");
    let mut evie = Running::start(&home, LIKE_PI);
    home.db(|db| db.enqueue(&NewTask::message(&Conversation::main_terminal(), &Person::Guest, "hi")));
    let agent = evie.at_work().await;
    assert_eq!(agent.launch.session, None);
    assert_eq!(agent.launch.only_tools.clone().unwrap(), ["read", "search_notes"]);
    let bash = Request::Run { tool: "bash".into(), input: json!({ "command": "ls" }) };
    assert_eq!(agent.request(bash).await.unwrap_err().to_string(), "There is no tool named bash.");
}

#[tokio::test]
async fn an_idle_agent_gives_its_slot_to_another_conversation() {
    let home = Fixture::new("pi.max_processes = 1");
    let mut evie = Running::start(&home, LIKE_PI);
    home.write("one");
    let first = evie.at_work().await;
    let other = home.db(|db| db.enqueue(&NewTask::message(&"other".parse()?, &Person::Owner, "two")));
    first.answer("ok");
    let second = evie.at_work().await;
    soon(first.ended()).await;
    second.answer("ok");
    assert_eq!(evie.finished(other).await.state, State::Done);
}
