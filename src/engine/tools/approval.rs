//! Puts a call before the policy, and before the user if the policy says so.

use anyhow::{Result, bail};

use super::{
    own_calls,
    permit::{Permit, ShellRights},
    question,
    tool::{Audience, Intent, ToolContext},
};
use crate::engine::{
    config::agent::{Agent, Mode},
    policy::{self, Effect, Situation, ToolCall, Verdict},
    store::Db,
    trust::Trust,
};

/// The error is the reason for a refusal, for the agent.
pub async fn authorise(context: &ToolContext, tool: &str, audience: Audience, intent: Intent) -> Result<Permit> {
    let ToolContext { viewer, task, agent, .. } = context;
    let called_at = context.store.now();
    let (own_task, name) = (task.clone(), agent.name.clone());
    let look = move |db: &Db| {
        let grants = db.grants()?.into_iter().filter(|stored| stored.grant.covers(&own_task, &name));
        let granted: Vec<_> = grants.map(|stored| stored.grant.need).collect();
        Ok((db.settings(&own_task.conversation)?, db.trust_of(&own_task)?, granted))
    };
    let (settings, trust, mut granted) = context.store.run(look).await?;
    granted.extend(viewer.allowed.iter().cloned());

    let agents = chain(context)?;
    let job = task.origin.job_rights();
    let ignores_tool_list = audience == Audience::Everybody && trust == Trust::Untrusted;
    let situation = Situation {
        mode: agents.iter().map(|agent| agent.mode).min().unwrap_or(Mode::Manual),
        security: &viewer.config.security,
        tools: if ignores_tool_list { None } else { agent.tools.as_deref() },
        sandbox_lack: context.sandbox.lack(),
        plan: settings.plan,
        trust,
        network_configured: (job.network && !viewer.is_member()) || agents.iter().all(|agent| agent.has_network()),
        network_granted: task.shares_session() && settings.network,
        may_schedule: task.is_attended() || job.may_schedule,
        granted: &granted,
        is_member: viewer.is_member(),
    };
    let call = ToolCall { tool, subject: &intent.subject, effect: intent.effect, host: intent.host.as_deref() };
    let wants_network = matches!(call.effect, Effect::Shell { wants_network: true, .. });
    let is_approved = match policy::decide(call, situation) {
        Verdict::Allow => false,
        Verdict::Deny(why) => bail!("Blocked. {why}"),
        Verdict::Ask(why) => {
            question::ask_approval(context, &intent, call, situation, why).await?;
            true
        }
    };

    let mut trust = trust;
    let is_host_granted = situation.is_host_granted(call);
    let is_listed =
        !matches!(call.effect, Effect::ShowOutside) && call.matches(&viewer.config.security.outside_content);
    if is_listed && context.abilities.works_unseen {
        own_calls::ask_to_show(context, &[format!("What it gets from {tool}: {}", intent.subject)]).await?;
    }
    if is_host_granted || is_listed {
        trust = trust.min(Trust::Outside);
        context.lower_trust(trust).await?;
    }
    let sandboxed = situation.mode != Mode::Bypass || situation.plan;
    // Where the kernel enforces it, a command that plainly only reads is held to that, and needs no snapshot.
    let only_reads = matches!(call.effect, Effect::Shell { only_reads: true, .. });
    let read_only = situation.plan || (only_reads && sandboxed && situation.sandbox_lack.is_none());
    Ok(Permit {
        trust,
        was_marked: situation.trust < Trust::Own,
        is_approved,
        called_at,
        in_plan_mode: situation.plan,
        shell: ShellRights { sandboxed, read_only, network: wants_network || situation.has_network(), is_host_granted },
        has_unread_address: !is_approved
            && matches!(call.effect, Effect::Fetch { address, .. } if !address.is_known_address()),
        guards_memory: situation.mode != Mode::Bypass,
        guards_prompt: trust < Trust::Own && situation.mode != Mode::Bypass,
        effect: intent.effect,
        file: intent.file,
        call: None,
    })
}

/// The agent, after those that have handed the task to it. Delegation never raises trust, so the strictest decides.
pub fn chain(context: &ToolContext) -> Result<Vec<&Agent>> {
    let callers = context.task.origin.callers().iter().map(|name| context.viewer.agent(name));
    callers.chain([Ok(&context.agent)]).collect()
}
