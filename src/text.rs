//! Small things done to text from outside.

use unicode_segmentation::UnicodeSegmentation;

/// At most `max_chars` characters, cut between graphemes, with an ellipsis if anything is missing.
pub fn clip(text: &str, max_chars: usize) -> String {
    if text.len() <= max_chars {
        return text.into();
    }
    let mut clipped = String::new();
    let mut chars = 0;
    for grapheme in text.graphemes(true) {
        chars += grapheme.chars().count();
        if chars > max_chars {
            clipped.push('…');
            break;
        }
        clipped.push_str(grapheme);
    }
    clipped
}

/// Like [`clip`], on one line and without control characters.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    clip(&words.take(max_chars + 1).collect::<Vec<_>>().join(" "), max_chars)
}

/// Spells out the characters that would hide or reorder what a person is asked to read.
pub fn visible(text: &str) -> String {
    let hides = |c: char| {
        (c.is_control() && !"\n\t".contains(c))
            || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if hides(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A harmless file name: no directory, not hidden, and short enough for any file system.
pub fn file_name(wanted: &str) -> String {
    let harmless = |c: char| if c.is_alphanumeric() || " ._-()+,@".contains(c) { c } else { '_' };
    let name: String = wanted.chars().map(harmless).collect();
    let name = name.trim_matches(['.', ' ']).trim_start_matches(['-', '.']);
    let (stem, extension) = name.rsplit_once('.').filter(|(_, extension)| extension.len() <= 10).unwrap_or((name, ""));
    let stem: String = stem.char_indices().take_while(|(at, _)| *at < 150).map(|(_, c)| c).collect();
    format!("{}.{extension}", if stem.is_empty() { "file" } else { &stem }).trim_end_matches('.').into()
}

/// `1 file`, `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clip_never_cuts_a_grapheme() {
        assert_eq!(clip("a👨‍👩‍👧b", 3), "a…");
        assert_eq!(clip("abc", 3), "abc");
    }

    #[test]
    fn hidden_characters_are_spelt_out() {
        assert_eq!(visible("ls\r\u{202e}x\n"), "ls\\r\\u{202e}x\n");
    }
}
