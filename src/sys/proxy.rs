//! The proxy that the usual variables name. Evie, pi and the shell all use the same one.

use reqwest::Url;

#[derive(Clone, Default, PartialEq)]
pub struct Proxy {
    pub http: Option<Url>,
    pub https: Option<Url>,
    /// The hosts that are reached directly, as in `NO_PROXY`.
    pub except: String,
}

impl Proxy {
    /// Also returns the names of the variables that hold no usable address.
    pub fn from_variables(get: impl Fn(&str) -> Option<String>) -> (Self, Vec<String>) {
        let get = |name: &str| {
            [name.to_lowercase(), name.into()].iter().filter_map(|name| get(name)).find(|value| !value.is_empty())
        };
        let mut unusable = Vec::new();
        let mut address = |name: &str| {
            let url = parse(&get(name)?);
            unusable.extend(url.is_none().then(|| name.to_owned()));
            url
        };
        let all = address("ALL_PROXY");
        let http = address("HTTP_PROXY").or(all.clone());
        let https = address("HTTPS_PROXY").or(all);
        (Self { http, https, except: get("NO_PROXY").unwrap_or_default() }, unusable)
    }

    /// For a child process, in both spellings: programs disagree on which they read.
    pub fn variables(&self) -> Vec<(String, String)> {
        let values = [
            ("HTTP_PROXY", self.http.as_ref().map(Url::to_string)),
            ("HTTPS_PROXY", self.https.as_ref().map(Url::to_string)),
            ("NO_PROXY", Some(self.except.clone()).filter(|hosts| !hosts.is_empty())),
        ];
        let set = values.into_iter().filter_map(|(name, value)| Some((name, value?)));
        set.flat_map(|(name, value)| [(name.to_lowercase(), value.clone()), (name.into(), value)]).collect()
    }

    pub fn passwords(&self) -> impl Iterator<Item = &str> {
        self.http.iter().chain(&self.https).filter_map(Url::password)
    }
}

/// As in curl, `host:port` is an HTTP proxy.
fn parse(text: &str) -> Option<Url> {
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") }).ok()?;
    (["http", "https", "socks5", "socks5h"].contains(&url.scheme()) && url.has_host()).then_some(url)
}
