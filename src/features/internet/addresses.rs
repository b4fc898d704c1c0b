//! Where an address that the model wants to open is from, and how many links one request may follow.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use reqwest::Url;

use super::noted_addresses::find_addresses;
use crate::{
    engine::{
        files::handle::Notes,
        policy::{Effect, arguments},
        queue::task::Task,
        store::Db,
        tools::tool::{Intent, ToolContext},
        trust::provenance::{Provenance, SeenIn},
    },
    sys::{address, hash, text},
};

/// A page can offer a link for each letter, and learn a word from which are opened. So these are counted.
const LINKS_PER_SITE: u32 = 5;
const LINKS_PER_REQUEST: u32 = 12;
const LINKS_PER_SITE_AND_DAY: u32 = 30;
/// So many further parts of long pages count as no link.
const PARTS_PER_REQUEST: u32 = 10;
const DAY: Duration = Duration::from_hours(24);
/// Of those that the person has not written, in one job's prompt. An address can have several readings.
const KNOWN_IN_A_JOB: usize = 10;

/// The key of the address that this turn has opened last.
#[derive(Default)]
struct LastAddress(Option<String>);

/// As far as the conversation knows. It blocks.
fn recorded(notes: Notes, task: &Task, key: &str) -> Result<Provenance> {
    let recorded = notes.store.run_blocking(|db| db.provenance_of_address(&task.conversation, key))?;
    // A job's prompt may quote the model, or a note.
    if recorded == Some(Provenance::Seen(SeenIn::Job)) {
        notes.record_authors()?;
        if notes.store.run_blocking(|db| db.is_written_address(key))? {
            return Ok(Provenance::Composed);
        }
    }
    Ok(recorded.unwrap_or(Provenance::Composed))
}

/// Counts a link to that host, and says whether it is still within the bounds.
fn admit_link(db: &Db, task: &Task, url: &Url) -> Result<bool> {
    // A site can have any number of hosts.
    let host = url.host_str().unwrap_or_default();
    let site = url.domain().map_or(host.into(), |name| Vec::from_iter(name.rsplit('.').take(2)).join("."));
    let (turn, chat) = (task.root(), &task.conversation.chat);
    Ok(db.admit(&format!("links/{turn}/{site}"), LINKS_PER_SITE, DAY)?
        && db.admit(&format!("links/{turn}"), LINKS_PER_REQUEST, DAY)?
        && db.admit(&format!("links/{chat}/{site}/day"), LINKS_PER_SITE_AND_DAY, DAY)?)
}

/// `reads_on` is for a later part of a long page.
pub async fn opening(context: &ToolContext, url: &Url, reads_on: bool) -> Result<Intent> {
    let key = address::key(url);
    let is_same_page =
        context.state::<LastAddress>().lock().await.0.replace(key.clone()).as_ref() == Some(&key) && reads_on;
    let (task, agent, own_url) = (context.task.clone(), context.agent.clone(), url.clone());
    let look = move |notes: Notes| {
        let (mut provenance, mut note) = (recorded(notes, &task, &key)?, None);
        if !provenance.is_known_address()
            && let Some(found) = find_addresses(notes, &agent, &[key.clone()].into())?.remove(&key)
            && (found.provenance.is_known_address() || provenance == Provenance::Composed)
        {
            (provenance, note) = (found.provenance, Some(found.note));
        }
        let admit = |db: &Db| {
            // So that the model may write it down, as in a saved page's source, and it stays known.
            if note.is_some() {
                db.remember_addresses(&task.conversation, own_url.as_str(), provenance)?;
            }
            if is_same_page && db.admit(&format!("parts/{}", task.root()), PARTS_PER_REQUEST, DAY)? {
                return Ok(true);
            }
            let is_given = matches!(provenance, Provenance::Own | Provenance::Seen(SeenIn::Job));
            let first_time = format!("links/{}/{}", task.root(), hash::short(&key));
            Ok((is_given && db.admit(&first_time, 1, DAY)?) || admit_link(db, &task, &own_url)?)
        };
        let is_one_too_many = provenance.is_known_address() && !notes.store.unsynced().run_blocking(admit)?;
        Ok((provenance, note, is_one_too_many))
    };
    let (address, note, is_one_too_many) = context.notes.run(look).await?;
    let host = url.host_str().unwrap_or_default();
    let summary = match (address, note.map(|note| text::one_line(&note, 100))) {
        (Provenance::Composed, None) => format!("open an address on {host} that I have composed myself"),
        (Provenance::Composed, Some(note)) => {
            format!("open an address on {host} from {note}, where I have put it myself")
        }
        (_, Some(note)) => format!("open a link to {host} from {note}"),
        (Provenance::Seen(source), None) => format!("open a link to {host} from {}", source.words()),
        (Provenance::Own, None) => format!("open your link to {host} once more"),
    };
    let intent = Intent::new(Effect::Fetch { address, is_one_too_many }, url.as_str()).saying(summary);
    Ok(Intent { host: arguments::host_of(url.as_str()), ..intent })
}

/// A click on the page at `url` tells as much as a link does.
pub async fn clicking(context: &ToolContext, url: Url) -> Result<Effect> {
    let task = context.task.clone();
    let is_admitted = context.store.unsynced().run(move |db| admit_link(db, &task, &url)).await?;
    Ok(Effect::Fetch { address: Provenance::Seen(SeenIn::Page), is_one_too_many: !is_admitted })
}

/// Before a prompt that nobody has approved is stored. Its job then opens only what this turn could have opened.
pub async fn record_in_job(context: &ToolContext, prompt: &str) -> Result<()> {
    let (task, agent, keys) = (context.task.clone(), context.agent.clone(), address::keys_in(prompt));
    let record = move |notes: Notes| {
        let (mut seen, mut unknown) = (HashSet::new(), HashSet::new());
        for key in keys {
            match recorded(notes, &task, &key)? {
                Provenance::Own => {}
                other if other.is_known_address() => _ = seen.insert(key),
                _ => _ = unknown.insert(key),
            }
        }
        if !unknown.is_empty() {
            let noted = find_addresses(notes, &agent, &unknown)?;
            seen.extend(unknown.extract_if(|key| noted.get(key).is_some_and(|it| it.provenance.is_known_address())));
        }
        if seen.len() > KNOWN_IN_A_JOB {
            unknown.extend(seen);
        }
        notes.store.run_blocking(|db| unknown.iter().try_for_each(|key| db.add_written_address(key)))
    };
    context.notes.run(record).await
}
