//! Puts a call before the policy, and before the user if the policy says so.

use anyhow::{Result, bail, ensure};

use super::Toolbox;
use crate::{
    config::Mode,
    guard::{
        self,
        policy::{self, Call, Effect, Situation, Verdict},
    },
    message::{Action, Button, Message},
    pi::Dialog,
    store::{Cause, Queue},
    task::Origin,
    text,
};

/// What is longer cannot be read on a phone, and what is not shown must not be approved.
const MAX_SHOWN_CHARS: usize = 20_000;
const MAX_CHOICES: usize = 50;

/// A call may go ahead, under these terms.
pub struct Terms {
    pub sandboxed: bool,
    pub read_only: bool,
    pub network: bool,
    /// Changes to the instruction files must wait for approval.
    pub marked: bool,
}

fn answer(label: &str, value: &str, outcome: &str) -> Button {
    Button::new(label, Action::Answer { value: value.into(), outcome: outcome.into() })
}

impl Toolbox {
    /// `shown` is exactly what would run. The error is the reason, for the agent.
    pub(super) async fn authorise(&mut self, call: Call<'_>, shown: &str) -> Result<Terms> {
        let conversation = self.task.conversation.clone();
        let settings = self.app.store.run(move |db| db.settings(&conversation)).await?;
        let options = &self.task.options;
        let in_chat = !self.task.is_fresh();
        // Delegation never raises trust: the strictest agent on the way here decides.
        let callers =
            options.caller.iter().flat_map(|caller| &caller.agents).map(|name| self.config.agent(name.as_deref()));
        let chain = callers.chain([Ok(&self.agent)]).collect::<Result<Vec<_>>>()?;
        let situation = Situation {
            mode: chain.iter().map(|agent| agent.mode).min().unwrap_or(Mode::Manual),
            security: &self.config.security,
            tools: self.agent.tools.as_deref().filter(|_| call.tool != "search_notes"),
            has_landlock: guard::has_landlock(),
            plan: settings.plan,
            untrusted: options.untrusted,
            marked: options.outside || (in_chat && settings.marked),
            network_configured: options.network || chain.iter().all(|agent| agent.sandbox.network),
            network_granted: in_chat && settings.network,
            may_schedule: self.task.is_attended() || options.may_schedule,
        };
        let wants_network = matches!(call.effect, Effect::Shell { wants_network: true, .. });
        let marks = call.matches(&self.config.security.outside_content);
        let terms = Terms {
            sandboxed: situation.mode != Mode::Bypass || situation.plan,
            read_only: situation.plan,
            network: wants_network || situation.has_network(),
            marked: (situation.marked || marks) && situation.mode != Mode::Bypass,
        };
        match policy::decide(call, situation) {
            Verdict::Allow => {}
            Verdict::Deny(why) => bail!("Blocked. {why}"),
            Verdict::Ask(why) => {
                let offers_network = wants_network && in_chat && !situation.has_network();
                self.ask_approval(call.tool, why, shown, offers_network).await?;
            }
        }
        if marks {
            self.mark().await?;
        }
        Ok(terms)
    }

    /// For a call that changes nothing.
    pub(super) async fn authorise_lookup(&mut self, tool: &str, subject: &str) -> Result<Terms> {
        self.authorise(Call { tool, subject, effect: Effect::None }, subject).await
    }

    /// Outside content is about to reach the model.
    pub(super) async fn mark(&mut self) -> Result<()> {
        self.task.options.outside = true;
        let task = self.task.clone();
        self.app.store.run(move |db| db.mark_outside(&task)).await
    }

    async fn ask_approval(&self, tool: &str, why: &str, shown: &str, offers_network: bool) -> Result<()> {
        ensure!(
            shown.chars().count() <= MAX_SHOWN_CHARS,
            "Blocked. This needs approval, and is too long to show; split it up."
        );
        let who =
            if self.task.origin == Origin::User { String::new() } else { format!(" (for {})", self.task.cause()) };
        let message = Message::plain(format!("May I use {tool}{who}? {why}"))
            .and_code("", text::visible(shown))
            .and_buttons([answer("Approve", "yes", "✅ Approved"), answer("Deny", "no", "❌ Denied")])
            .and_buttons(
                offers_network.then(|| answer("Allow network until /new", "network", "✅ Network allowed until /new")),
            );
        let answer = self.ask(message, false).await?;
        let (outcome, refusal) = match answer.as_deref() {
            Some("yes" | "network") => ("approved", None),
            Some(_) => ("denied", Some("The user denied this. Do not try another way.")),
            None => ("not answered", Some("The user did not approve this in time, so it did not run.")),
        };
        self.app.log(format!("Approval for {tool} in turn {}, {outcome}: {shown}", self.task.id)).await;
        if answer.as_deref() == Some("network") {
            let conversation = self.task.conversation.clone();
            self.app.store.run(move |db| db.change_settings(&conversation, |settings| settings.network = true)).await?;
        }
        refusal.map_or(Ok(()), |refusal| bail!("{refusal}"))
    }

    pub(super) async fn ask_for_extension(&self, dialog: &Dialog) -> Result<Option<String>> {
        let message = Message::plain(text::clip(&dialog.text, MAX_SHOWN_CHARS));
        if dialog.choices.is_empty() {
            let message =
                message.and_plain("Your next message is the answer.").and_buttons([answer("Cancel", "", "Cancelled")]);
            return Ok(self.ask(message, true).await?.filter(|answer| !answer.is_empty()));
        }
        let button = |choice: &String| answer(&text::one_line(choice, 60), choice, &format!("Answered: {choice}"));
        self.ask(
            dialog
                .choices
                .iter()
                .take(MAX_CHOICES)
                .fold(message, |message, choice| message.and_buttons([button(choice)])),
            false,
        )
        .await
    }

    /// The answer comes through the outbox, from whichever surface shows the question.
    async fn ask(&self, message: Message, takes_text: bool) -> Result<Option<String>> {
        let store = &self.app.store;
        let to = self.task.conversation.clone();
        let id = store.run(move |db| db.send_for(Cause::Question { takes_text }, &to, message)).await?;
        let answered = store.until(Queue::Outbox, move |db| Ok(db.outgoing(id)?.and_then(|question| question.answer)));
        let outcome = match self
            .stop
            .run_until_cancelled(tokio::time::timeout(self.config.security.approval_timeout, answered))
            .await
        {
            Some(Ok(answer)) => return answer.map(Some),
            Some(Err(_)) => "⌛ No answer in time, so no",
            None => "Cancelled",
        };
        // A press may have come at the last moment, and the message then says that it counted.
        store.run(move |db| db.settle(id, outcome).and(db.outgoing(id)).map(|question| question?.answer)).await
    }
}
