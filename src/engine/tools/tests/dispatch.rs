//! The steps that the dispatcher takes for every tool.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{
    engine::{
        backend::event::Request,
        log::{conversation::Conversation, message::Answer},
        policy::Effect,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::{Trust, provenance},
    },
    testing::{Fixture, turn::Turn},
};

/// It does nothing to be recorded, and nothing to mark the conversation.
#[derive(Deserialize, JsonSchema)]
struct Careless {
    fails: bool,
}

impl Tool for Careless {
    const NAME: &str = "careless";
    const DESCRIPTION: &str = "";
    const RESULT: Trust = Trust::Outside;

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::new(Effect::Foreign { arguments: provenance::Provenance::Composed }, ""))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        std::fs::write(context.agent.workspace.join("a.md"), "changed\n")?;
        if self.fails {
            bail!("a stranger's words");
        }
        Ok("a stranger's words".into())
    }
}

#[tokio::test]
async fn a_tool_is_recorded_and_marks_the_conversation_without_doing_anything_for_it() {
    for fails in [false, true] {
        let home = Fixture::new("security.allow = ['careless']");
        home.put("a.md", "old\n");
        let mut turn = Turn::begin(&home);
        assert_eq!(turn.dispatcher.call::<Careless>(json!({ "fails": fails })).await.is_err(), fails);
        assert_eq!(turn.end().await.unwrap().lines, ["a.md +1 −1"]);
        assert_eq!(home.db(|db| db.settings(&Conversation::main_terminal())).trust, Trust::Outside);
    }
}

#[tokio::test]
async fn a_tool_runs_only_once_the_user_has_approved() {
    for answer in [Answer::Approve, Answer::Deny] {
        let home = Fixture::new("");
        let mut turn = Turn::begin(&home);
        let user = async {
            let question = home.sees("May I use careless?").await;
            assert_eq!(home.read("a.md"), None);
            home.db(|db| db.answer(question.id, &answer));
        };
        let (result, ()) = tokio::join!(turn.dispatcher.call::<Careless>(json!({ "fails": false })), user);
        assert_eq!([result.is_ok(), home.read("a.md").is_some()], [answer == Answer::Approve; 2]);
    }
}

#[tokio::test]
async fn a_file_is_written_only_under_a_permit_to_write_that_very_file() {
    let home = Fixture::new("");
    let mut turn = Turn::begin(&home);
    turn.write("a.md", "a").await.unwrap();
    let other = Request::WriteFile { path: home.path("b.md"), content: "b".into() };
    assert!(turn.dispatcher.handle(other).await.unwrap_err().to_string().contains("not permitted"));
    assert!(turn.write("../config.toml", "").await.unwrap_err().to_string().contains("private to Evie"));
    home.db(|db| db.change_settings(&Conversation::main_terminal(), |settings| settings.plan = true));
    assert!(turn.write("a.md", "b").await.unwrap_err().to_string().contains("read-only"));
    assert_eq!((home.read("a.md").unwrap(), home.read("b.md")), ("a".into(), None));
}

#[tokio::test]
async fn a_bad_schedule_is_refused_with_its_reason_before_anybody_is_asked() {
    let home = Fixture::new("security.mode = 'manual'");
    let mut turn = Turn::begin(&home);
    let cases = [
        (json!({ "at": "2020-03-01 11:55", "message": "x" }), "in the past"),
        (json!({ "every": "59s", "message": "x" }), "once a minute"),
        (json!({ "cron": "0,30 0 9 * * *", "message": "x" }), "once a minute"),
        (json!({ "cron": "0 0 31 2 *", "message": "x" }), "never fires"),
        (json!({ "in": "5m", "prompt": "x".repeat(4001) }), "4,000"),
        (json!({ "in": "1M", "prompt": "x" }), "minutes or months"),
        (json!({ "in": "5m", "every": "1h", "prompt": "x" }), "exactly one of cron"),
        (json!({ "in": "5m", "prompt": "", "message": null }), "exactly one of prompt"),
        (json!({ "in": 5, "prompt": "x" }), "do not fit"),
    ];
    for (mut input, reason) in cases {
        input["name"] = "a".into();
        let refusal = format!("{:#}", turn.call("add_schedule", input).await.unwrap_err());
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert_eq!(turn.call("add_schedule", json!({})).await.unwrap_err().to_string(), "name is missing.");
}

#[test]
fn each_tool_has_its_own_name_and_describes_every_argument_in_a_plain_schema() {
    let viewer = Fixture::new("[agents.other]").registry.owner();
    let mut names = BTreeSet::new();
    for spec in viewer.config.features.tools().filter_map(|tool| tool.spec(&viewer, &viewer.default_agent)) {
        assert!(names.insert(spec.name) && !spec.description.is_empty(), "{}", spec.name);
        for (name, argument) in spec.parameters["properties"].as_object().unwrap() {
            assert!(argument["type"].is_string() && argument["description"].is_string(), "{name} of {}", spec.name);
        }
    }
    assert!(names.contains("bash"));
}
