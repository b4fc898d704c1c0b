//! What a model says to the user, without its reasoning and its control text.
//!
//! A server that lacks a parser for its model passes both on as part of the answer. Inside code they stay.

use serde_json::Value;

use crate::sys::markdown;

/// The whole answer of a job that has nothing to say.
pub const SILENCE: &str = "NO_REPLY";

const REASONING: [(&str, &str); 7] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
    ("<|channel>thought", "<channel|>"),
];
/// Chat templates put these opening tags into the prompt, so the answer has only the closing one.
const UNOPENED: [&str; 2] = ["</think>", "</thinking>"];
const CONTROL_TOKENS: [&str; 8] = [
    "<|start|>assistant",
    "<|channel|>final<|message|>",
    "<|return|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|endoftext|>",
    "<|end|>",
    "<end_of_turn>",
];
const CALL_OPENERS: [&str; 9] = [
    "<tool_call>",
    "<|tool_call",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<｜tool▁call",
    "<|channel|>commentary to=",
];
/// What models put around a marker.
const DECORATION: [char; 7] = ['*', '`', '"', '\'', '.', '[', ']'];

#[derive(Debug, Default, PartialEq)]
pub struct CleanAnswer {
    pub text: String,
    /// It held the silence marker.
    pub wants_silence: bool,
    /// It printed a tool call as text, so the call never ran.
    pub has_printed_call: bool,
    /// It began with reasoning that had no opening tag.
    pub began_in_reasoning: bool,
}

impl CleanAnswer {
    /// `has_tools` is false where an answer that looks like a tool call is just an answer.
    pub fn of(answer: &str, has_tools: bool) -> Self {
        let (text, began_in_reasoning) = without_reasoning(answer);
        let call = if has_tools { printed_call(&text) } else { None };
        let text = call.and_then(|at| text.get(..at)).unwrap_or(&text);
        let spoken = without_silence(text);
        Self {
            wants_silence: spoken != text,
            text: spoken.trim_end().trim_start_matches(['\n', '\r']).into(),
            has_printed_call: call.is_some(),
            began_in_reasoning,
        }
    }
}

/// For a preview of an answer that is still growing. With `expects_reasoning`, it is taken to begin in reasoning.
pub fn so_far(growing: &str, expects_reasoning: bool) -> String {
    let speech = CleanAnswer::of(growing, true);
    let may_be_call = speech.text.trim_start().starts_with("{\"");
    if may_be_call || (expects_reasoning && !UNOPENED.iter().any(|tag| growing.contains(tag))) {
        return String::new();
    }
    let tags = REASONING.into_iter().flat_map(|(open, close)| [open, close]);
    let markers = tags.chain(CONTROL_TOKENS).chain(CALL_OPENERS).chain([SILENCE]);
    let beginnings = markers.flat_map(|marker| marker.char_indices().filter_map(|(at, _)| marker.get(..at)));
    let shortest = beginnings.filter_map(|beginning| speech.text.strip_suffix(beginning)).min_by_key(|rest| rest.len());
    shortest.unwrap_or(&speech.text).into()
}

/// Where the first of `needles` stands outside code.
fn find_in_prose(text: &str, needles: &[&str]) -> Option<(usize, usize)> {
    let mut start = 0;
    for (piece, is_code) in markdown::pieces(text) {
        let found = needles.iter().filter_map(|needle| Some((start + piece.find(needle)?, needle.len()))).min();
        if !is_code && found.is_some() {
            return found;
        }
        start += piece.len();
    }
    None
}

/// Also returns whether the first reasoning had no opening tag.
fn without_reasoning(answer: &str) -> (String, bool) {
    // Leading reasoning is cut first, because a code fence that it leaves open must not hide its end.
    let opened = |(open, close): &(&str, &str)| {
        Some(answer.trim_start().strip_prefix(open)?.split_once(close).map_or("", |(_, rest)| rest.trim_start()))
    };
    let mut text = REASONING.iter().find_map(opened).unwrap_or(answer);
    let opening = find_in_prose(text, &REASONING.map(|(open, _)| open));
    // Between two words, it is being spoken of.
    let is_mention = |(at, length): (usize, usize)| {
        let next = text.get(at + length..).and_then(|after| after.strip_prefix([' ', ',', '.']));
        text.get(..at).is_some_and(|before| before.ends_with(' '))
            && next.is_some_and(|next| !next.starts_with(char::is_uppercase))
    };
    let unopened = find_in_prose(text, &UNOPENED)
        .filter(|closing| opening.is_none_or(|opening| *closing < opening) && !is_mention(*closing));
    if let Some((at, length)) = unopened {
        text = text.get(at + length..).unwrap_or_default().trim_start();
    }

    let mut awaited: Option<&str> = None;
    let mut spoken = String::new();
    for (mut piece, is_code) in markdown::pieces(text) {
        while !piece.is_empty() {
            if let Some(close) = awaited {
                let Some((_, rest)) = piece.split_once(close) else { break };
                piece = rest;
                awaited = None;
            }
            let reasoning = if is_code { None } else { next_reasoning(piece) };
            let Some((before, close, rest)) = reasoning else {
                spoken += &if is_code { piece.into() } else { without_control_tokens(piece) };
                break;
            };
            spoken += &without_control_tokens(before);
            awaited = Some(close);
            piece = rest;
        }
    }
    (spoken, unopened.is_some())
}

/// The text before an opening tag, its closing tag, and the text after it. A tag in the middle of a
/// line counts only if it is closed: else it is being spoken of.
fn next_reasoning(prose: &str) -> Option<(&str, &'static str, &str)> {
    let (at, _) = prose.match_indices(['<', '[']).find(|(at, _)| {
        prose.get(*at..).is_some_and(|rest| REASONING.iter().any(|(open, _)| rest.starts_with(open)))
    })?;
    let (before, tagged) = prose.split_at_checked(at)?;
    let (rest, close) = REASONING.iter().find_map(|(open, close)| Some((tagged.strip_prefix(open)?, *close)))?;
    (before.ends_with('\n') || rest.contains(close)).then_some((before, close, rest))
}

fn without_control_tokens(prose: &str) -> String {
    CONTROL_TOKENS.iter().fold(prose.into(), |text, token| text.replace(token, ""))
}

/// Where a tool call begins that was printed as text.
fn printed_call(text: &str) -> Option<usize> {
    // What describes a tool, or anything else, has other keys too, or a schema for its parameters.
    let is_call = |call: &Value| {
        let keys = ["name", "arguments", "parameters", "id", "type"];
        let has_only_its_keys = call.as_object().is_some_and(|all| all.keys().all(|key| keys.contains(&key.as_str())));
        let has_arguments = ["arguments", "parameters"].iter().any(|key| call[key].is_object());
        let is_named = call["name"].as_str().is_some_and(|name| !name.contains(' '));
        is_named && has_arguments && has_only_its_keys && call["parameters"]["type"] != "object"
    };
    let whole = text.trim();
    let fenced = whole.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let whole = fenced.map_or(whole, |(_, code)| code.trim());
    // As Llama writes it: [write(path="a.md")]
    let pythonic = whole.strip_prefix('[').and_then(|rest| rest.strip_suffix(")]")?.split_once('=')?.0.split_once('('));
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    if pythonic.is_some_and(|(tool, argument)| is_name(tool) && is_name(argument))
        || serde_json::from_str(whole).is_ok_and(|value: Value| is_call(&value) || is_call(&value[0]))
    {
        return Some(0);
    }
    let (at, length) = find_in_prose(text, &CALL_OPENERS)?;
    // "The <tool_call> tag" only speaks of one.
    let is_mention =
        text.get(at + length..)?.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    (!is_mention).then_some(at)
}

/// The marker counts as the whole answer, or before or after all its sentences. Inside one, it is being spoken of.
fn without_silence(text: &str) -> String {
    let bare = |text: &str| text.trim_matches(|c: char| c.is_whitespace() || DECORATION.contains(&c)).to_owned();
    if bare(text).eq_ignore_ascii_case(SILENCE) {
        return String::new();
    }
    let mut rest = text;
    if let Some((before, last)) = text.trim_end().rsplit_once(char::is_whitespace)
        && bare(last) == SILENCE
    {
        let is_own_line = text.trim_end().lines().next_back().is_some_and(|line| line.trim() == last);
        let said = before.trim_end();
        let ends_sentence = said.trim_end_matches(['*', '"', ')']).ends_with(['.', '!', '?', '。']);
        if ends_sentence || (is_own_line && !said.ends_with(':')) {
            rest = said;
        }
    }
    if let Some((first, after)) = rest.trim_start().split_once(char::is_whitespace)
        && first.trim_end_matches(['.', ':']) == SILENCE
        && after.trim_start().starts_with(|c: char| !c.is_lowercase() && !"-–—=(".contains(c))
    {
        rest = after.trim_start();
    }
    rest.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reasoning_and_control_text_go_and_all_else_stays() {
        let cases = [
            ("<think>musing</think>Four.", "Four."),
            ("musing\n</think>\n\nFour.", "Four."),
            ("<think>\n```\nan open fence</think>Four.", "Four."),
            ("<think>cut off in the mid", ""),
            ("One.\n<thinking>see `x`</thinking>Two.", "One.\nTwo."),
            ("[THINK]musing[/THINK]Four.<|im_end|>", "Four."),
            ("<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Four.", "Four."),
            ("<|start|>assistant<|channel|>analysis<|message|>hm<|end|>Four.", "Four."),
            ("No post.\n\nNO_REPLY", "No post."),
            ("NO_REPLY. No post.", "No post."),
            ("No post. **NO_REPLY**", "No post."),
            ("No post.\n\n`NO_REPLY`", "No post."),
            ("<think>x</think>`no_reply`.", ""),
        ];
        for (answer, spoken) in cases {
            assert_eq!(CleanAnswer::of(answer, true).text, spoken, "{answer}");
        }
        for kept in [
            "Like so:\n\n```\n<think>a</think>\nNO_REPLY\n<tool_call>{}\n```",
            "It ends with `</think>`.",
            "Models end their thoughts with </think> and then answer.",
            "The <think> tag, and the <tool_call> tag.",
            "Write to no_reply@example.com, or say NO_REPLY to me.",
            "NO_REPLY is what a job answers when it has nothing to say.",
            "The word for silence is NO_REPLY.",
            "A job with no news answers:\n\nNO_REPLY",
            "**NO_REPLY**\n\nIt tells me to stay silent.\nSo a job can end with NO_REPLY\nand send nothing.",
            r#"{"name": "weather", "description": "Gets it", "parameters": {"city": "Ulm"}}"#,
            r#"{"name": "weather", "parameters": {"type": "object", "properties": {}}}"#,
            r#"{"name": "Kim"}"#,
        ] {
            assert_eq!(CleanAnswer::of(kept, true), CleanAnswer { text: kept.into(), ..CleanAnswer::default() });
        }
    }

    #[test]
    fn a_printed_call_is_found_in_each_common_form() {
        for call in [
            "<tool_call>\n{\"name\": \"write\"}\n</tool_call>",
            "<function=write><parameter=path>a</parameter></function>",
            "[TOOL_CALLS] [{\"name\": \"write\"}]",
            r#"{"name": "write", "parameters": {"path": "a"}}"#,
            "```json\n{\"name\": \"write\", \"arguments\": {}}\n```",
            r#"[write(path="a.md", content="x")]"#,
        ] {
            assert_eq!(
                CleanAnswer::of(call, true),
                CleanAnswer { has_printed_call: true, ..CleanAnswer::default() },
                "{call}"
            );
            assert_eq!(CleanAnswer::of(call, false).text, call);
        }
    }

    #[test]
    fn no_beginning_of_an_answer_shows_what_the_whole_hides() {
        for (answer, expects_reasoning) in
            [("<think>musing</think>Four.\n\nNO_REPLY", false), ("musing</think>Four.<tool_call>{\"name\"", true)]
        {
            for end in 0..=answer.len() {
                let shown = so_far(&answer[..end], expects_reasoning);
                assert!("Four.".starts_with(shown.trim_end()), "{shown:?} from {:?}", &answer[..end]);
            }
            assert_eq!(so_far(answer, expects_reasoning), "Four.");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_without_markers_is_unchanged(text in "[a語<>`*|\\[\\] \n]{0,40}") {
            prop_assert_eq!(CleanAnswer::of(&text, true).text.trim().to_owned(), text.trim());
        }
    }
}
