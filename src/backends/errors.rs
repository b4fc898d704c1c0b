//! Sorts a provider's error, which an agent passes on as text, into a class.

use crate::engine::failure::{
    ModelError,
    ModelFailure::{self, *},
};

/// `pi/extension/overflow.ts` puts this before every overflow.
const OVERFLOW: &str = "context_length_exceeded";

/// Words that say more than the status beside them, in the order in which they decide.
const TELLING_WORDS: [(ModelFailure, &[&str]); 6] = [
    (Overflow, &[OVERFLOW]),
    (Refused, &["was flagged", "moderation", "request too large"]),
    (Credit, &["insufficient_quota", "credit balance", "insufficient credit", "insufficient balance", "usage limit"]),
    (Key, &["api key not valid", "api key expired", "no api key", "authentication failed", "token refresh failed"]),
    (NoTools, &["does not support tools", "--enable-auto-tool-choice", "--jinja", "support tool use"]),
    (Picture, &["image input", "multimodal"]),
];

/// For an error without a status, such as one in the middle of a stream.
const OTHER_WORDS: [(ModelFailure, &[&str]); 4] = [
    (Overloaded, &["overloaded", "rate limit", "rate_limit", "throttl", "unavailable", "at capacity", "busy"]),
    (Unreachable, &["connect", "fetch failed", "timed out", "timeout", "terminated", "socket", "ended without"]),
    (ServerError, &["internal", "server error", "server_error", "api_error"]),
    (Key, &["authentication", "unauthorized"]),
];

pub fn model_error(text: String) -> ModelError {
    ModelError { class: classify(&text), text }
}

fn classify(error: &str) -> ModelFailure {
    let error = error.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| error.contains(word));
    let by_words = |table: &[(ModelFailure, &[&str])]| table.iter().find(|(_, words)| has(words)).map(|row| row.0);
    by_words(&TELLING_WORDS).unwrap_or_else(|| match status(&error) {
        Some(401 | 403) => Key,
        Some(402) => Credit,
        Some(404) => UnknownModel,
        Some(408 | 502 | 504) => Unreachable,
        Some(429) if has(&["exceeded your current quota"]) => Credit,
        Some(429 | 503 | 529) => Overloaded,
        Some(500..) => ServerError,
        Some(_) if has(&["image"]) => Picture,
        Some(_) if has(&["not a valid model", "invalid model", "unknown model", "model_not_found"]) => UnknownModel,
        Some(_) => Refused,
        None => by_words(&OTHER_WORDS).unwrap_or(Refused),
    })
}

/// It stands first, after "API error (", or as the `code` of a JSON body.
fn status(error: &str) -> Option<u16> {
    let after =
        ["api error (", "\"code\":", "\"code\\\":"].into_iter().filter_map(|lead| Some(error.split_once(lead)?.1));
    let number = |text: &str| text.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    [error].into_iter().chain(after).filter_map(number).find(|status| (400..600).contains(status))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_s_wording_finds_its_class() {
        let cases = [
            (Key, r#"401 {"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}"#),
            (Key, r#"{"error":{"code":400,"message":"API key not valid. Please pass a valid API key."}}"#),
            (Credit, "400 Your credit balance is too low to access the Anthropic API."),
            (Credit, "OpenAI API error (429): You exceeded your current quota, please check your plan"),
            (Credit, "402: {\"message\":\"pay up\"}"),
            (UnknownModel, "404 model 'qwen3:8c' not found"),
            (Overloaded, r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#),
            (Overloaded, r#"{"error":{"message":"{\n \"error\": {\n \"code\": 503"}}"#),
            (Overloaded, "429 Rate limit reached. Limit 500, used 404"),
            (Unreachable, "Connection error.: connect ECONNREFUSED 127.0.0.1:404"),
            (Unreachable, "Stream ended without finish_reason"),
            (ServerError, "500 error parsing tool call"),
            (Picture, "500 image input is not supported - hint: you may need to provide the mmproj"),
            (Picture, "400 Could not process image"),
            (NoTools, "400 gemma:2b does not support tools"),
            (Overflow, "context_length_exceeded: 500 Context size has been exceeded."),
            (Refused, "403 This model requires moderation. Your input was flagged"),
            (Refused, "429 Request too large for gpt-4o on tokens per min (TPM)"),
            (Refused, "400 the connection field is unknown"),
        ];
        for (class, error) in cases {
            assert_eq!(classify(error), class, "{error}");
        }
    }
}
