//! `evie search`. Needs no daemon.

use anyhow::Result;
use serde_json::json;

use crate::{
    engine::{
        files::handle::Workspaces,
        people::{registry::Registry, viewer::Viewer},
        store::Store,
        trust,
    },
    features::notes::{FoundNotes, Query, SearchLimits, search},
    sys::{outside, text},
};

#[derive(clap::Args)]
pub struct Args {
    /// Words, and filters such as tag:home, folder:Work or date:2027-03. Without words, files are listed
    query: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How many to show
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
}

pub async fn run(viewer: Viewer, args: Args) -> Result<()> {
    let query = Query::parse(&args.query.join(" "))?;
    let agent = viewer.default_agent.clone();
    let store = Store::inspect(&viewer.config.state_dir)?;
    let notes = Workspaces::new(Registry::new(viewer.config.clone()), store).owners();
    let limits = SearchLimits { hits: args.limit.into(), listed: args.limit.into(), patience: None };
    let results = search(&notes, &agent, &query, limits).await?;
    if results.trust < trust::Trust::Own {
        outside::report()?;
    }
    if !args.json {
        return Ok(say!("{}", text::visible(&results.brief(&query)))?);
    }
    results.caveat.iter().for_each(|caveat| eprintln!("warning: {caveat}"));
    let entry = |found: &FoundNotes| match found.passages.first() {
        Some(best) => {
            json!({ "path": found.path, "snippet": best.text, "heading": best.heading, "position": best.position })
        }
        None => json!({ "path": found.path, "snippet": "" }),
    };
    Ok(say!("{:#}", json!(results.found.iter().map(entry).collect::<Vec<_>>()))?)
}
