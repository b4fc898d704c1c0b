//! What no look-up tells about the large providers: where their calendars are, and which password they want.

use crate::features::oauth::{self, GOOGLE, MICROSOFT};

pub struct Known {
    /// Those of its addresses, and of the servers that take mail for its customers' own domains.
    domains: &'static [&'static str],
    pub imap: &'static str,
    pub caldav: &'static str,
    pub advice: &'static str,
    pub oauth: Option<&'static oauth::Provider>,
    pub takes_password: bool,
}

const USUAL: Known = Known { domains: &[], imap: "", caldav: "", advice: "", oauth: None, takes_password: true };

const ALL: &[Known] = &[
    Known {
        domains: &["gmail.com", "googlemail.com", "google.com"],
        imap: GOOGLE.imap,
        advice: "Gmail wants an app password, not your usual one: make it at myaccount.google.com/apppasswords. That \
                 gives the mail. For the calendar too, sign in with Google instead.",
        oauth: Some(&GOOGLE),
        ..USUAL
    },
    Known {
        domains: &["outlook.com", "hotmail.com", "live.com", "msn.com", "mx.microsoft"],
        advice: "Microsoft takes no password from other programs, so sign in with Microsoft. That gives the mail. For \
                 the calendar, publish it in Outlook's settings and add its ICS link.",
        oauth: Some(&MICROSOFT),
        takes_password: false,
        ..USUAL
    },
    Known {
        domains: &["icloud.com", "me.com", "mac.com"],
        imap: "imaps://imap.mail.me.com",
        caldav: "https://caldav.icloud.com/",
        advice: "iCloud wants an app-specific password, not your usual one: make it at account.apple.com, under \
                 Sign-In and Security.",
        ..USUAL
    },
    Known {
        domains: &["fastmail.com", "fastmail.fm", "messagingengine.com"],
        imap: "imaps://imap.fastmail.com",
        caldav: "https://caldav.fastmail.com/dav/",
        advice: "Fastmail wants an app password, not your usual one: make it under Settings, Privacy & Security, with \
                 access to mail and calendars.",
        ..USUAL
    },
    Known {
        domains: &["yahoo.com", "ymail.com", "yahoodns.net"],
        imap: "imaps://imap.mail.yahoo.com",
        advice: "Yahoo wants an app password, not your usual one: make it under Account Security.",
        ..USUAL
    },
    Known {
        domains: &["proton.me", "protonmail.com", "protonmail.ch", "pm.me"],
        advice: "Proton's mail needs Proton Bridge at home. Enter the server and the password that Bridge shows, such \
                 as imap://127.0.0.1:1143.",
        ..USUAL
    },
];

/// `host` is the domain of an address, or the name of its mail server.
pub fn known(host: &str) -> Option<&'static Known> {
    let is_in = |domain: &&str| format!(".{host}").ends_with(&format!(".{domain}"));
    ALL.iter().find(|known| known.domains.iter().any(is_in))
}
