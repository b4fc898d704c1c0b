//! `[[mailbox]]`.

use std::net::IpAddr;

use anyhow::{Context, Result};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::{
            Config,
            account::{self, Holder},
            check::Check,
            feature_settings::FeatureSettings,
            tables::{Unread, repeated},
            values::name,
        },
        people::profile::Membership,
    },
    features::oauth::Login,
    sys::tls::Fingerprint,
};

pub const TABLE: &str = "mailbox";

#[derive(Clone, Default)]
pub struct MailSettings {
    pub mailboxes: Vec<Mailbox>,
    /// Each member gets only their own of these.
    of_members: Vec<Mailbox>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    #[schemars(with = "Vec<MailboxSection>")]
    mailbox: Unread,
}

impl FeatureSettings for MailSettings {
    type Written = Written;

    fn check(written: Written, check: &Check, config: &mut Config) -> Self {
        let sections = repeated::<MailboxSection>(check, &config.env, TABLE, &written.mailbox);
        let mut all = Vec::from_iter(sections.into_iter().filter_map(|it| it.table.validate(&it.check, None)));
        account::read_tables(check, config, TABLE, |section: MailboxSection, check, account| {
            let oauth = account.oauth.as_ref().map(|name| Login::named(config, name));
            let Some(mailbox) = section.validate(check, oauth) else { return };
            let is_rival = |other: &Mailbox| {
                other.holder.member == account.member && other.name.eq_ignore_ascii_case(&mailbox.name)
            };
            if all.iter().any(is_rival) {
                return check.problem("name", format!("another mailbox is named {:?}", mailbox.name));
            }
            let owners_servers =
                Vec::from_iter(all.iter().filter(|it| it.holder.member.is_none()).map(Mailbox::server));
            all.push(Mailbox { holder: account.holder(config, &owners_servers), ..mailbox });
        });
        let (mailboxes, of_members) = all.into_iter().partition(|mailbox| mailbox.holder.member.is_none());
        Self { mailboxes, of_members }
    }

    fn for_member(&self, membership: &Membership) -> Self {
        let own = self.of_members.iter().filter(|mailbox| membership.holds(&mailbox.holder));
        Self { mailboxes: own.cloned().collect(), of_members: Vec::new() }
    }
}

impl MailSettings {
    /// In the owner's settings that is everybody's, so it is only for looking after accounts.
    pub fn all(&self) -> impl Iterator<Item = &Mailbox> {
        self.mailboxes.iter().chain(&self.of_members)
    }
}

/// `[[mailbox]]`. Each new mail in its inbox is an event on source/NAME.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailboxSection {
    name: Option<String>,
    /// imaps://HOST, or imap://HOST for STARTTLS.
    url: Option<String>,
    username: Option<String>,
    password: Option<String>,
    /// The sender of drafts, if it is not the username.
    address: Option<String>,
    /// The SHA-256 fingerprint of the only certificate that its server may show. evie doctor tells it.
    certificate: Option<String>,
}

impl MailboxSection {
    pub fn validate(self, check: &Check, oauth: Option<Login>) -> Option<Mailbox> {
        check.require("url", &self.url, "name the server, such as \"imaps://imap.example.org\"");
        check.require("username", &self.username, "it is usually your mail address");
        if oauth.is_none() {
            check.require("password", &self.password, "put it in .env, and write \"${MAIL_PASSWORD}\" here");
        }
        let (name, url, password) =
            (name(check, &self.name, "home"), check.parse("url", &self.url, imap_url), check.secret(&self.password));
        let certificate = check.parse("certificate", &self.certificate, str::parse);
        Some(Mailbox {
            name: name?,
            url: url?,
            username: self.username?,
            proof: oauth.map(Box::new).map(Proof::OAuth).or(password.map(Proof::Password))?,
            address: self.address,
            certificate,
            holder: Holder::default(),
        })
    }
}

fn imap_url(text: &str) -> Result<Url> {
    let is_server =
        |url: &Url| ["imap", "imaps"].contains(&url.scheme()) && url.has_host() && url.username().is_empty();
    let url = Url::parse(text).ok().filter(is_server);
    url.context("must be imaps://HOST, or imap://HOST for STARTTLS; username and password are keys of their own")
}

#[derive(Clone, PartialEq)]
pub struct Mailbox {
    pub name: String,
    pub url: Url,
    pub username: String,
    pub proof: Proof,
    pub address: Option<String>,
    /// The only one that its server may show.
    pub certificate: Option<Fingerprint>,
    pub holder: Holder,
}

#[derive(Clone, PartialEq)]
pub enum Proof {
    Password(String),
    OAuth(Box<Login>),
}

impl Mailbox {
    pub fn port(&self) -> u16 {
        self.url.port().unwrap_or(if self.url.scheme() == "imaps" { 993 } else { 143 })
    }

    /// As the network gate lists it.
    fn server(&self) -> String {
        format!("{}:{}", self.url.host_str().unwrap_or_default().to_lowercase(), self.port())
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.host().eq_ignore_ascii_case("localhost") || self.host().parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}
