//! Finds the calendars behind an address, which may be one's own, the account's or the server's (RFC 6764).

use anyhow::{Context, Result, bail, ensure};
use reqwest::{StatusCode, Url};
use roxmltree::{Document, Node};

use super::{
    client::{Client, Request},
    settings::Calendar,
};
use crate::{
    engine::config::Config,
    sys::{media, text},
};

pub const DAV: &str = "DAV:";
pub const CALDAV: &str = "urn:ietf:params:xml:ns:caldav";
const MAX_CALENDARS: usize = 100;
/// From the server to the account, to its folder of calendars, and one to spare.
const MAX_STEPS: usize = 4;
const NONE_FOUND: &str = "no calendar is found at its address; give the CalDAV address that its provider names";

/// One calendar on a server.
#[derive(Clone)]
pub struct Collection {
    /// The account's, and after a slash its own if the address is not its own.
    pub name: String,
    /// As its server has it.
    pub title: String,
    /// It ends in a slash.
    pub url: Url,
    pub has_events: bool,
    pub has_tasks: bool,
    pub is_writable: bool,
}

pub struct Found {
    /// Where they are listed. The next search can start there.
    pub home: Url,
    pub collections: Vec<Collection>,
}

pub fn below<'a>(node: Node<'a, 'a>, name: (&str, &str)) -> Option<Node<'a, 'a>> {
    node.descendants().find(|it| it.has_tag_name(name))
}

pub fn responses<'a>(listing: &'a Document) -> impl Iterator<Item = Node<'a, 'a>> {
    listing.descendants().filter(|node| node.has_tag_name((DAV, "response")))
}

pub fn href(node: Node, base: &Url) -> Option<Url> {
    base.join(below(node, (DAV, "href"))?.text()?.trim()).ok()
}

fn as_folder(mut url: Url) -> Url {
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    url
}

fn folder_name(url: &Url) -> String {
    let last = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    percent_encoding::percent_decode_str(last).decode_utf8_lossy().into()
}

enum Step {
    Calendars(Found),
    GoTo(Url),
    Nothing(StatusCode),
}

/// Logs in, and lists the calendars at the account's address.
pub async fn collections(config: &Config, account: &Calendar) -> Result<Vec<Collection>> {
    Ok(Client::new(config, account).await?.discover(None).await?.collections)
}

/// For an address that a person has just entered: all calendars that the login has there.
pub async fn offered_collections(config: &Config, account: &Calendar) -> Result<Vec<Collection>> {
    Ok(Client::new(config, account).await?.search().await?.collections)
}

impl Client {
    pub async fn discover(&self, known_home: Option<Url>) -> Result<Found> {
        if self.account.holder.account.is_some() {
            return self.chosen_one().await;
        }
        if let Some(home) = known_home
            && let Ok(Step::Calendars(found)) = self.look_at(home).await
        {
            return Ok(found);
        }
        self.search().await
    }

    /// A calendar that was chosen in Settings may be shared. Once it is gone, its login's others must not take its place.
    async fn chosen_one(&self) -> Result<Found> {
        match self.look_at(self.account.url.clone()).await? {
            Step::Calendars(found) if found.collections.iter().all(|it| it.name == self.account.name) => Ok(found),
            Step::Nothing(status) if !status.is_success() => bail!("its server answered {status}"),
            _ => bail!("it is no longer on its server; add the account again, to choose its calendars anew"),
        }
    }

    async fn search(&self) -> Result<Found> {
        let own = &self.account.url;
        let mut well_known = Some(own.join("/.well-known/caldav")?);
        let mut url = own.clone();
        for _ in 0..=MAX_STEPS {
            url = match self.look_at(url.clone()).await? {
                Step::Calendars(found) => return Ok(found),
                Step::GoTo(next) => next,
                // A slip in one calendar's address must not bring up all the others.
                Step::Nothing(status)
                    if status.is_server_error()
                        || ([403, 404, 410].contains(&status.as_u16()) && url == *own && own.path() != "/") =>
                {
                    bail!("its server answered {status}")
                }
                Step::Nothing(_) => well_known.take().context(NONE_FOUND)?,
            };
        }
        bail!(NONE_FOUND)
    }

    async fn look_at(&self, url: Url) -> Result<Step> {
        // Deeper, one calendar would list all its events.
        let (status, url, xml) = self.properties(url, "0").await?;
        let Ok(itself) = Document::parse(&xml) else { return Ok(Step::Nothing(status)) };
        let Some(itself) = responses(&itself).next() else { return Ok(Step::Nothing(status)) };
        if let Some(only) = self.collection(itself, &url) {
            let only = Collection { name: self.account.name.clone(), url: as_folder(url.clone()), ..only };
            return Ok(Step::Calendars(Found { home: url, collections: vec![only] }));
        }
        let (_, url, xml) = self.properties(url, "1").await?;
        let mut collections: Vec<Collection> = Vec::new();
        for response in Document::parse(&xml).iter().flat_map(responses) {
            let Some(mut collection) = self.collection(response, &url) else { continue };
            if collections.iter().any(|other| other.name.to_lowercase() == collection.name.to_lowercase()) {
                collection.name += &format!(" ({:.8})", folder_name(&collection.url));
            }
            collections.push(collection);
        }
        ensure!(collections.len() <= MAX_CALENDARS, "it has over {MAX_CALENDARS} calendars; give the address of one");
        if !collections.is_empty() {
            return Ok(Step::Calendars(Found { home: url, collections }));
        }
        let named = |property| {
            href(below(itself, property)?, &url).filter(|it| as_folder(it.clone()) != as_folder(url.clone()))
        };
        let next = named((CALDAV, "calendar-home-set")).or_else(|| named((DAV, "current-user-principal")));
        Ok(next.map_or(Step::Nothing(status), Step::GoTo))
    }

    async fn properties(&self, url: Url, depth: &str) -> Result<(StatusCode, Url, String)> {
        let wanted = format!(
            r#"<propfind xmlns="DAV:" xmlns:c="{CALDAV}"><prop><resourcetype/><displayname/><current-user-principal/>
            <current-user-privilege-set/><c:calendar-home-set/><c:supported-calendar-component-set/></prop></propfind>"#
        );
        let request = Request::new("PROPFIND", url).header("Depth", depth).body("application/xml", wanted);
        let answer = self.send(request).await?;
        Ok((answer.status, answer.url, media::decode(&answer.body, answer.content_type.charset()).text))
    }

    fn collection(&self, response: Node, base: &Url) -> Option<Collection> {
        below(below(response, (DAV, "resourcetype"))?, (CALDAV, "calendar"))?;
        let url = as_folder(href(response, base)?);
        // Radicale gives the path for a calendar without a name.
        let title = below(response, (DAV, "displayname")).and_then(|it| it.text());
        let title =
            title.filter(|title| *title != url.path().trim_matches('/')).map_or_else(|| folder_name(&url), Into::into);
        // A server that names no kinds, or no rights, sets no limit.
        let components = response.descendants().filter(|it| it.has_tag_name((CALDAV, "comp")));
        let kinds = Vec::from_iter(components.filter_map(|it| it.attribute("name")));
        let may = |right| below(response, (DAV, right)).is_some();
        Some(Collection {
            name: format!("{}/{}", self.account.name, text::one_line(&title, 60)),
            title: text::one_line(&title, 60),
            has_events: kinds.is_empty() || kinds.contains(&"VEVENT"),
            // Google refuses a query for tasks.
            has_tasks: (kinds.is_empty() || kinds.contains(&"VTODO")) && self.account.oauth.is_none(),
            is_writable: !may("privilege") || ["all", "write", "write-content", "bind"].into_iter().any(may),
            url,
        })
    }
}
