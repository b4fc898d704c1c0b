//! `[[calendar]]`.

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
            values::{http_url, name},
        },
        people::profile::Membership,
    },
    features::oauth::Login,
    sys::tls::Fingerprint,
};

pub const TABLE: &str = "calendar";

#[derive(Clone, Default)]
pub struct CalendarSettings {
    /// The person's own, and those that anybody shares.
    pub calendars: Vec<Calendar>,
    /// Those that members keep to themselves.
    of_members: Vec<Calendar>,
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
        let sections = repeated::<CalendarSection>(check, &config.env, TABLE, &written.calendar);
        let mut all = Vec::from_iter(sections.into_iter().filter_map(|it| it.table.validate(&it.check)));
        check.unique(TABLE, all.iter().map(|calendar| &calendar.name));
        account::read_tables(check, config, TABLE, |section: CalendarSection, check, account| {
            let Some(calendar) = section.validate(check) else { return };
            // Any of them may come to be shared.
            if all.iter().any(|other| other.name.eq_ignore_ascii_case(&calendar.name)) {
                return check.problem("name", format!("another calendar is named {:?}", calendar.name));
            }
            let owners_servers =
                Vec::from_iter(all.iter().filter(|it| it.holder.member.is_none()).map(Calendar::server));
            let oauth = account.oauth.as_ref().map(|name| Login::named(config, name));
            all.push(Calendar { holder: account.holder(config, &owners_servers), oauth, ..calendar });
        });
        let (calendars, of_members) = all.into_iter().partition(|it| it.is_shared || it.holder.member.is_none());
        Self { calendars, of_members }
    }

    fn for_member(&self, membership: &Membership) -> Self {
        let theirs = self.all().filter(|calendar| calendar.is_shared || membership.holds(&calendar.holder));
        Self { calendars: theirs.cloned().collect(), of_members: Vec::new() }
    }
}

impl CalendarSettings {
    /// In the owner's settings that is everybody's, so it is only for looking after accounts.
    pub fn all(&self) -> impl Iterator<Item = &Calendar> {
        self.calendars.iter().chain(&self.of_members)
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
    /// Every member of the household can read it and change it.
    shared: Option<bool>,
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
    /// In place of the password.
    pub oauth: Option<Login>,
    pub is_shared: bool,
    pub holder: Holder,
}

impl Calendar {
    /// As the network gate lists it.
    fn server(&self) -> String {
        format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or_default())
    }
}

impl CalendarSection {
    pub fn validate(self, check: &Check) -> Option<Calendar> {
        if check.has("ics", &self.ics) == check.has("caldav", &self.caldav) {
            check.table_problem("needs exactly one of ics, caldav");
        }
        let ics = check.parse("ics", &self.ics, |text| http_url(&text.replacen("webcal://", "https://", 1)));
        if ics.is_some() {
            // Whoever has a feed's address can read the calendar.
            check.secret(&self.ics);
        }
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
            oauth: None,
            is_shared: self.shared == Some(true),
            holder: Holder::default(),
        })
    }
}
