//! Polls a URL, and publishes when it changes. The first answer ever is only remembered.

use std::convert::Infallible;

use anyhow::Result;

use super::{
    Publisher,
    site::{self},
};
use crate::{
    domain::{
        event::{self, MAX_PAYLOAD_BYTES, NewEvent},
        setup::source::Site,
    },
    store::{Db, Fact},
    sys::hash::sha256,
};

pub async fn poll(out: &Publisher, site: &Site) -> Result<Infallible> {
    loop {
        let outcome = look(out, site).await;
        // In the config file, its failures are left to routes on `evie/error/source`.
        match out.source.setup {
            Some(_) => site::report(out, site, outcome).await?,
            None => outcome.map(|()| out.report_working())?,
        }
        out.pause(site.every).await;
    }
}

async fn look(out: &Publisher, site: &Site) -> Result<()> {
    let body = site::get(out, site, MAX_PAYLOAD_BYTES).await?.body;
    let seen = [site.url.as_str().as_bytes(), &body].map(sha256);
    let name = format!("http/{}", out.key);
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
    out.store.run_retrying(compare).await
}
