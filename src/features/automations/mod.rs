//! Sources publish events, and routes act on them. Both come from the config file, or from a set-up: the same tables,
//! written by the model in a chat.

mod hooks;
mod mqtt;
mod publish;
mod regexp;
mod routes;
mod settings;
mod setups;
mod shared_state;
mod sources;
#[cfg(test)]
mod tests;
mod uploads;

use anyhow::Result;
use futures_util::FutureExt;

use self::routes::{router, runner};
use crate::engine::{
    commands::{
        Engine,
        buttons::ButtonType,
        table::{Command, Section, Users},
    },
    config::feature_settings::SettingsType,
    feature::{Feature, Runs, Worker},
    journal::ChangeType,
    tools::tool_type::ToolType,
};

pub use self::{
    routes::{
        route::Route,
        router::dry_run,
        store::{Event, RouteOutcome, find_event, last_outcomes, last_routed, recent_events, routed_after},
    },
    settings::Automations,
    setups::{
        add::add_for_owner,
        commands::{
            NONE_YET, SetupAction, act_on_setup, enter_secret, listed_setups, reach, run_source, setup_actions,
            state_of,
        },
        registry::{LoadedSetup, with_setups},
        stored::Secret,
        visibility::{condition_of, in_force, problem_of, visible_setups},
    },
    sources::source::{Source, SourceKind},
    uploads::keep_picture,
};

#[cfg(test)]
pub use self::{regexp::Regexp, routes::condition::at_path, routes::written::RouteSetup, sources::source::SourceSetup};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::Automations>()),
    tools: &[
        ToolType::of::<setups::add::SetUp>(),
        ToolType::of::<setups::RemoveSetup>(),
        ToolType::of::<publish::Publish>(),
        ToolType::of::<shared_state::SharedState>(),
    ],
    commands: &[Command::new(
        Section::Lists,
        "setups",
        "List and remove what I watch, and what I have learned",
        |call| setups::commands::list(call).boxed(),
    )
    .used_by(Users::NotMembersInGroups)],
    buttons: Some(ButtonType::of::<setups::commands::SetupButton>()),
    changes: &[
        ChangeType::stored::<setups::changes::SetupChange>(),
        ChangeType::stored::<setups::changes::ScopeChange>(),
        ChangeType::stored::<shared_state::StateChange>(),
    ],
    workers: &[
        Worker {
            runs: Runs::Always,
            finishes: false,
            run: |engine| setups::worker::follow(engine.registry, engine.store).boxed(),
        },
        Worker {
            runs: Runs::InDaemon,
            finishes: true,
            run: |engine| {
                sources::run(engine.registry, engine.store, engine.workspaces.owners(), engine.health, engine.closing)
                    .boxed()
            },
        },
        Worker { runs: Runs::InBackground, finishes: true, run: |engine| route_events(engine).boxed() },
    ],
    hooks: Some(&hooks::AutomationsHooks),
    ..Feature::EMPTY
};

/// Routes stored events until shutdown.
async fn route_events(Engine { registry, store, workspaces, closing, .. }: Engine) -> Result<()> {
    let runner = runner::Runner { registry: registry.clone(), store: store.clone(), workspaces };
    tokio::try_join!(router::run(&registry, &store, &closing), runner.run(&closing)).map(drop)
}
