//! One sign-in, with PKCE. Evie has no public address, so the provider sends the browser to localhost, and the person
//! pastes the address at which it has ended up.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::{
    login::{Client, Login, ask_for_tokens},
    providers::Provider,
};
use crate::{
    engine::config::Config,
    sys::{random, redact, text},
};

const REDIRECT: &str = "http://localhost";

#[derive(Clone)]
pub struct Attempt {
    pub provider: &'static Provider,
    /// Where the person agrees.
    pub url: Url,
    client: Client,
    verifier: String,
    state: String,
}

/// What the person has agreed to. They can untick each part.
pub struct Granted {
    pub login: Login,
    pub has_mail: bool,
    pub has_calendar: bool,
}

impl Attempt {
    pub fn begin(provider: &'static Provider, client: Client, address: &str) -> Result<Self> {
        client.secret.iter().for_each(|secret| redact::register_entered(secret));
        let (verifier, state) = (random::hex(32)?, random::hex(16)?);
        let (challenge, scopes) = (BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)), provider.scopes());
        let parameters = [
            ("client_id", client.id.as_str()),
            ("response_type", "code"),
            ("redirect_uri", REDIRECT),
            ("scope", &scopes),
            ("state", &state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("login_hint", address),
        ];
        let url = Url::parse_with_params(provider.authorize_url, parameters.iter().chain(provider.parameters))?;
        Ok(Self { provider, url, client, verifier, state })
    }

    fn code_in(&self, pasted: &str) -> Result<String> {
        let (_, query) = pasted.trim().split_once('?').unwrap_or_default();
        let query = query.split('#').next().unwrap_or_default();
        let fields = HashMap::<_, _>::from_iter(form_urlencoded::parse(query.as_bytes()));
        if let Some(error) = fields.get("error") {
            let why = text::one_line(fields.get("error_description").unwrap_or(error), 300);
            bail!("{} did not let me in ({why}). Open the link again, and agree.", self.provider.name);
        }
        let code = fields
            .get("code")
            .context("Paste the whole address. It starts with http://localhost and has code= in it.")?;
        let is_ours = fields.get("state").is_some_and(|state| *state == self.state);
        ensure!(is_ours, "That address is from another sign-in, or cut short. Open the link on this page again.");
        Ok(code.to_string())
    }

    /// Stores a new login.
    pub async fn finish(&self, config: &Config, pasted: &str) -> Result<Granted> {
        let code = self.code_in(pasted)?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", REDIRECT),
            ("code_verifier", &self.verifier),
        ];
        let tokens = ask_for_tokens(&config.proxy, self.provider, &self.client, &grant).await?;
        let tokens = tokens.map_err(|refusal| refusal.in_words(self.provider))?;
        // An answer without scopes has granted all that was asked for.
        let has = |scope: &str| {
            tokens.scope.as_ref().is_none_or(|all| all.split(' ').any(|it| it.eq_ignore_ascii_case(scope)))
        };
        let (has_mail, has_calendar) = (has(self.provider.mail_scope), self.provider.calendar_scope.is_some_and(has));
        ensure!(
            has_mail || has_calendar,
            "You have allowed neither mail nor calendar. Open the link again, and tick one."
        );
        let login = Login::create(config, self.provider, self.client.clone(), tokens).await?;
        Ok(Granted { login, has_mail, has_calendar })
    }
}

#[cfg(test)]
#[test]
fn only_the_address_that_answers_this_attempt_gives_a_code() {
    let client = Client { id: "id".into(), secret: None };
    let attempt = Attempt::begin(&super::GOOGLE, client, "me@example.org").unwrap();
    let state = &attempt.state;
    // A phone's address bar leaves out the scheme.
    for pasted in
        [format!(" http://localhost/?state={state}&code=4%2Fa\n"), format!("localhost/?code=4/a&state={state}#")]
    {
        assert_eq!(attempt.code_in(&pasted).unwrap(), "4/a");
    }
    let refusals = [
        ("4/a", "whole address"),
        ("http://localhost/?code=4&state=other", "another sign-in"),
        ("http://localhost/?error=access_denied", "(access_denied)"),
    ];
    for (pasted, why) in refusals {
        assert!(attempt.code_in(pasted).unwrap_err().to_string().contains(why), "{pasted}");
    }
}
