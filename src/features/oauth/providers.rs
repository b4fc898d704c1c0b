//! Who can be signed in at, and how.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub struct Provider {
    pub id: &'static str,
    pub name: &'static str,
    pub(super) authorize_url: &'static str,
    pub(super) token_url: &'static str,
    /// More for the address at which the person agrees.
    pub(super) parameters: &'static [(&'static str, &'static str)],
    pub(super) mail_scope: &'static str,
    pub(super) calendar_scope: Option<&'static str>,
    pub(super) other_scopes: &'static [&'static str],
    pub imap: &'static str,
    /// With `ADDRESS` for the person's.
    caldav: Option<&'static str>,
    pub has_client_secret: bool,
}

pub const GOOGLE: Provider = Provider {
    id: "google",
    name: "Google",
    authorize_url: "https://accounts.google.com/o/oauth2/v2/auth",
    token_url: "https://oauth2.googleapis.com/token",
    // Without these there is no refresh token, or none the second time.
    parameters: &[("access_type", "offline"), ("prompt", "consent")],
    mail_scope: "https://mail.google.com/",
    calendar_scope: Some("https://www.googleapis.com/auth/calendar"),
    other_scopes: &[],
    imap: "imaps://imap.gmail.com",
    caldav: Some("https://apidata.googleusercontent.com/caldav/v2/ADDRESS/user"),
    has_client_secret: true,
};

pub const MICROSOFT: Provider = Provider {
    id: "microsoft",
    name: "Microsoft",
    authorize_url: "https://login.microsoftonline.com/common/oauth2/v2.0/authorize",
    token_url: "https://login.microsoftonline.com/common/oauth2/v2.0/token",
    parameters: &[],
    mail_scope: "https://outlook.office.com/IMAP.AccessAsUser.All",
    calendar_scope: None,
    other_scopes: &["offline_access"],
    imap: "imaps://outlook.office365.com",
    caldav: None,
    has_client_secret: false,
};

impl Provider {
    pub fn named(id: &str) -> Option<&'static Self> {
        [&GOOGLE, &MICROSOFT].into_iter().find(|provider| provider.id == id)
    }

    /// Empty if it has no CalDAV.
    pub fn caldav_of(&self, address: &str) -> String {
        let escaped = utf8_percent_encode(address, NON_ALPHANUMERIC).to_string().replace("%2E", ".");
        self.caldav.unwrap_or_default().replace("ADDRESS", &escaped)
    }

    pub(super) fn scopes(&self) -> String {
        let all = [self.mail_scope].into_iter().chain(self.calendar_scope).chain(self.other_scopes.iter().copied());
        Vec::from_iter(all).join(" ")
    }
}
