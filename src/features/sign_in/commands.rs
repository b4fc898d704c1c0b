//! `/web`.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use chrono::TimeDelta;

use super::store::{add_login_link, chats_with_logins, end_logins_of};
use crate::{
    engine::{
        commands::{Commit, Input, table::Invocation},
        config::Config,
        failure::Advice,
        log::{conversation::Chat, message::Message},
        people::{self, person::Person},
        store::Db,
    },
    sys::{random, text},
};

const LINK_LIFE: TimeDelta = TimeDelta::minutes(10);

/// A link that signs in as the person of this private chat. `bound` is where `[http]` listens.
///
/// The code stands after the `#`, which a browser sends to nobody. So it is in no proxy's log, and a preview of the
/// link does not use it up.
pub fn login_link(db: &Db, config: &Config, bound: Option<SocketAddr>, chat: &Chat) -> Result<String> {
    let off = "The web app is off. To turn it on, put its address in .env, such as \
               EVIE_WEB_URL=http://nas.lan:7463, and restart me.";
    let mut bound = bound.context(Advice(off.into()))?;
    if bound.ip().is_unspecified() {
        bound.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let code = random::hex(20)?;
    add_login_link(db, &code, chat, db.now + LINK_LIFE)?;
    let base = config.public_url().map_or(format!("http://{bound}/"), ToString::to_string);
    Ok(format!("{base}login#{code}"))
}

/// Returns what to tell the user.
pub fn sign_out_everywhere(db: &Db, config: &Config, person: &Person) -> Result<String> {
    let mut count = 0;
    for chat in chats_with_logins(db)? {
        if people::person_of(db, config, &chat)? == *person {
            count += end_logins_of(db, &chat)?;
        }
    }
    Ok(format!("Signed out {}. Links that were not used no longer work either.", text::count(count, "browser")))
}

/// Also `/web revoke`.
pub async fn web(Invocation { sender, input, arguments }: Invocation<'_>) -> Result<Commit> {
    let (viewer, bound, arguments) = (sender.viewer.clone(), sender.bound, arguments.to_lowercase());
    Ok(input.reply_with(move |db, Input { person, conversation, .. }| {
        if people::person_of(db, &viewer.config, &conversation.chat)? != *person {
            return Ok(Message::plain("Whoever opens that link is signed in as you, so ask me in private."));
        }
        Ok(Message::plain(match arguments.as_str() {
            "revoke" => sign_out_everywhere(db, &viewer.config, person)?,
            "" => match login_link(db, &viewer.config, bound, &conversation.chat) {
                Ok(link) => format!(
                    "This link signs you in to the web app. It works once, within ten minutes:\n{link}\n\n\
                     /web revoke signs all of your browsers out."
                ),
                Err(error) => error.downcast::<Advice>()?.0,
            },
            _ => "Write /web for a link that signs you in, or /web revoke to sign all of your browsers out.".into(),
        }))
    }))
}
