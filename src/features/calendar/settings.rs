//! `[[calendar]]`.

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::config::{
        Config,
        check::Check,
        feature_settings::FeatureSettings,
        tables::{Unread, repeated},
        values::{http_url, name},
    },
    sys::tls::Fingerprint,
};

#[derive(Clone, Default)]
pub struct CalendarSettings {
    pub calendars: Vec<Calendar>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    #[schemars(with = "Vec<CalendarSection>")]
    calendar: Unread,
}

impl FeatureSettings for CalendarSettings {
    type Written = Written;

    fn check(written: Written, check: &Check, config: &mut Config) -> Self {
        let sections = repeated::<CalendarSection>(check, &config.env, "calendar", &written.calendar);
        let calendars: Vec<_> = sections.into_iter().filter_map(|it| it.table.validate(&it.check)).collect();
        check.unique("calendar", calendars.iter().map(|calendar| &calendar.name));
        Self { calendars }
    }
}

/// `[[calendar]]`. It needs ics or caldav.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CalendarSection {
    name: Option<String>,
    /// The address of a feed, which can only be read.
    ics: Option<String>,
    /// The address of a CalDAV server, of an account on it, or of one calendar.
    caldav: Option<String>,
    username: Option<String>,
    password: Option<String>,
    /// Your mail address in invitations, if it is not the username or a mailbox's.
    address: Option<String>,
    /// The SHA-256 fingerprint of the only certificate that its server may show. evie doctor tells it.
    certificate: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Calendar {
    pub name: String,
    pub url: Url,
    pub is_caldav: bool,
    pub username: Option<String>,
    pub password: Option<String>,
    pub address: Option<String>,
    pub certificate: Option<Fingerprint>,
}

impl CalendarSection {
    pub fn validate(self, check: &Check) -> Option<Calendar> {
        if check.has("ics", &self.ics) == check.has("caldav", &self.caldav) {
            check.table_problem("needs exactly one of ics, caldav");
        }
        // Whoever has a feed's address can read the calendar.
        let ics =
            check.parse("ics", &check.secret(&self.ics), |text| http_url(&text.replacen("webcal://", "https://", 1)));
        let caldav = check.parse("caldav", &self.caldav, |text| http_url(&format!("{}/", text.trim_end_matches('/'))));
        let (name, password) = (name(check, &self.name, "home"), check.secret(&self.password));
        let certificate = check.parse("certificate", &self.certificate, str::parse);
        Some(Calendar {
            name: name?,
            is_caldav: caldav.is_some(),
            url: ics.or(caldav)?,
            username: self.username,
            password,
            address: self.address,
            certificate,
        })
    }
}
