//! Polls a URL, and publishes when it changes. The first answer ever is only remembered.

use std::convert::Infallible;

use anyhow::Result;

use super::{
    Publisher,
    site::{self, digest},
};
use crate::{
    domain::{
        event::{self, MAX_PAYLOAD_BYTES, NewEvent},
        setup::source::Site,
    },
    store::{Db, Fact},
};

pub async fn poll(out: &Publisher, site: &Site) -> Result<Infallible> {
    loop {
        let body = site::get(out, site, MAX_PAYLOAD_BYTES).await?.body;
        let seen = [site.url.as_str().as_bytes(), &body].map(digest);
        let name = format!("http/{}", out.name);
        let event = NewEvent::new(&out.topic, event::payload_of(&body));
        let compare = move |db: &Db| match db.fact::<[String; 2]>(Fact::SeenBySource(&name))? {
            Some(before) if before == seen => Ok(()),
            before => {
                if before.is_some_and(|before| before.first() == seen.first()) {
                    db.publish(&event)?;
                }
                db.set_fact(Fact::SeenBySource(&name), &seen)
            }
        };
        out.store.run_retrying(compare).await?;
        out.report_working();
        tokio::time::sleep(site.every).await;
    }
}
