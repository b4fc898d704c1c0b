//! Text as the words that are indexed and searched for, whatever its script, accents or case.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use unicode_segmentation::UnicodeSegmentation;

/// In lower case and without accents. The marks that Asian scripts write their vowels with stay.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_accent = |c: char| is_combining_mark(c) && !('\u{900}'..'\u{fe00}').contains(&c);
    let mut folded = String::new();
    for c in text.nfkd().flat_map(char::to_lowercase).filter(|c| !is_accent(*c)) {
        match c {
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' => folded.push('d'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            _ => folded.push(c),
        }
    }
    folded.nfc().collect()
}

/// Thai, Lao, Burmese, Khmer, Chinese and Japanese have no spaces, and Korean joins its particles to the word.
fn is_unspaced(c: char) -> bool {
    matches!(c as u32, 0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x3005..=0x9fff | 0xac00..=0xd7af | 0x20000..=0x323af)
}

/// Where words have no spaces, each pair of neighbouring characters counts as one.
fn split(text: &str, with_last_character: bool) -> Vec<String> {
    let folded = fold(text);
    let mut words = Vec::new();
    for word in folded.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c)).filter(|word| !word.is_empty()) {
        if !word.contains(is_unspaced) {
            // Arabic joins its article to the word.
            words.push(word.strip_prefix("ال").filter(|rest| rest.chars().count() > 2).unwrap_or(word).into());
            continue;
        }
        let characters: Vec<_> = word.graphemes(true).collect();
        for run in characters.chunk_by(|a, b| a.starts_with(is_unspaced) == b.starts_with(is_unspaced)) {
            if !run.concat().starts_with(is_unspaced) {
                words.push(run.concat());
                continue;
            }
            words.extend(run.windows(2).map(<[&str]>::concat));
            if with_last_character || run.len() == 1 {
                words.extend(run.last().map(|last| last.to_string()));
            }
        }
    }
    words
}

/// With spaces between them. Every character of an unspaced script starts a word, so that it is found alone too.
pub fn for_index(text: &str) -> String {
    split(text, true).join(" ")
}

pub fn for_query(text: &str) -> Vec<String> {
    split(text, false)
}

/// The start that a word shares with its other forms, in most languages. `None` if only the whole word counts.
pub fn root(word: &str) -> Option<String> {
    let length = word.chars().count();
    let kept = match length {
        _ if word.contains(|c: char| c.is_numeric()) => return None,
        _ if word.starts_with(is_unspaced) => length,
        // The index knows the endings of English, and short words in its letters start too many others.
        ..=3 if word.is_ascii() => return None,
        ..=4 if !word.is_ascii() => 3,
        _ => length.saturating_sub(3).max(4),
    };
    // The index would take a last s for a plural's, and so shorten the root further.
    let ends_in_s = word.chars().nth(kept - 1) == Some('s');
    Some(word.chars().take(kept + usize::from(ends_in_s)).collect())
}

/// Its words in a to z and digits, joined by `-`. It can come out empty.
pub fn slug(text: &str, max_chars: usize) -> String {
    let folded = fold(text);
    let words = folded.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    String::from_iter(Vec::from_iter(words).join("-").chars().take(max_chars)).trim_end_matches('-').into()
}
