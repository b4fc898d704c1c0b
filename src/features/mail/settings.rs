//! `[[mailbox]]`.

use std::net::IpAddr;

use anyhow::{Context, Result};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::config::{
        Config,
        check::Check,
        feature_settings::FeatureSettings,
        tables::{Unread, repeated},
        values::name,
    },
    sys::tls::Fingerprint,
};

#[derive(Clone, Default)]
pub struct MailSettings {
    pub mailboxes: Vec<Mailbox>,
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
        let sections = repeated::<MailboxSection>(check, &config.env, "mailbox", &written.mailbox);
        let mailboxes: Vec<_> = sections.into_iter().filter_map(|it| it.table.validate(&it.check)).collect();
        Self { mailboxes }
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
    pub fn validate(self, check: &Check) -> Option<Mailbox> {
        check.require("url", &self.url, "name the server, such as \"imaps://imap.example.org\"");
        check.require("username", &self.username, "it is usually your mail address");
        check.require("password", &self.password, "put it in .env, and write \"${MAIL_PASSWORD}\" here");
        let (name, url, password) =
            (name(check, &self.name, "home"), check.parse("url", &self.url, imap_url), check.secret(&self.password));
        let certificate = check.parse("certificate", &self.certificate, str::parse);
        Some(Mailbox {
            name: name?,
            url: url?,
            username: self.username?,
            password: password?,
            address: self.address,
            certificate,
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
    pub password: String,
    pub address: Option<String>,
    /// The only one that its server may show.
    pub certificate: Option<Fingerprint>,
}

impl Mailbox {
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.host().eq_ignore_ascii_case("localhost") || self.host().parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}
