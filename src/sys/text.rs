//! Small things done to text from outside.

use std::{collections::HashMap, sync::LazyLock};

use regex::{Captures, Regex};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use unicode_segmentation::UnicodeSegmentation;

use super::redact;

/// The one place where bytes become text. A byte order mark is dropped, and what is not UTF-8 becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').into()
}

/// The text of a file that people edit: every line ends in `\n`, whichever editor saved it.
pub fn decode_file(bytes: &[u8]) -> String {
    decode(bytes).replace("\r\n", "\n").replace('\r', "\n")
}

/// For finding places in a file that is then changed as bytes: every byte keeps its offset, and one that is not
/// UTF-8 becomes `?`.
pub fn decode_in_place(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())).collect()
}

/// At most `max_chars` characters, cut between graphemes, with an ellipsis if anything is missing.
pub fn clip(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.into();
    }
    let mut clipped = String::new();
    let mut chars = 0;
    // Half of a secret would no longer be recognised.
    for grapheme in redact::text(text).graphemes(true) {
        chars += grapheme.chars().count();
        if chars > max_chars {
            clipped.push('…');
            break;
        }
        clipped.push_str(grapheme);
    }
    clipped
}

/// At most `max_chars` of the text, on one line, without secrets and control characters.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let text = redact::text(text);
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    clip(&words.take(max_chars + 1).collect::<Vec<_>>().join(" "), max_chars)
}

/// Spells out the characters that would hide or reorder what a person is asked to read.
pub fn visible(text: &str) -> String {
    // The group is what belongs to an emoji or a word. The rest is Unicode's "other", "separator" and "ignorable".
    static HIDDEN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(\p{Extended_Pictographic}(?:[\x{FE0F}\p{Emoji_Modifier}]?\x{200D}\p{Extended_Pictographic})*\x{FE0F}?",
            r"|\p{Arabic}\x{200C})|[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\n\t]"
        ))
    });
    if text.bytes().all(|byte| byte.is_ascii_graphic() || b" \n\t".contains(&byte)) {
        return text.into();
    }
    let spell =
        |found: &Captures| found.get(1).map_or_else(|| found[0].escape_default().to_string(), |it| it.as_str().into());
    HIDDEN.as_ref().map_or_else(|_| text.escape_default().to_string(), |hidden| hidden.replace_all(text, spell).into())
}

/// `text` with the byte order mark and the line ends of the file `old`. A new line ends as most do.
pub fn in_style_of(old: &[u8], text: &str) -> String {
    let mark = if old.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
    let (old, text) = (decode(old), decode_file(text.as_bytes()));
    let usual = if 2 * old.matches("\r\n").count() > old.matches('\n').count() { "\r\n" } else { "\n" };
    let mut ends = HashMap::<_, Vec<_>>::new();
    for line in old.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).rev() {
        let (line, end) = line.strip_suffix('\r').map_or((line, "\n"), |line| (line, "\r\n"));
        ends.entry(line).or_default().push(end);
    }
    let ended = text.split_inclusive('\n').flat_map(|line| match line.strip_suffix('\n') {
        Some(line) => [line, ends.get_mut(line).and_then(Vec::pop).unwrap_or(usual)],
        None => [line, ""],
    });
    [mark].into_iter().chain(ended).collect()
}

/// A harmless file name: no directory, not hidden, and short enough for any file system.
pub fn file_name(wanted: &str) -> String {
    // Many scripts write vowels as marks, and Persian needs the non-joiner.
    let is_letter = |c: char| c.is_alphanumeric() || is_combining_mark(c) || c == '\u{200c}';
    let harmless = |c: char| if is_letter(c) || " ._-()+,@".contains(c) { c } else { '_' };
    let name: String = redact::text(wanted).nfc().map(harmless).collect();
    let name = name.trim_matches(['.', ' ']).trim_start_matches(['-', '.']);
    let (stem, extension) = name.rsplit_once('.').filter(|(_, extension)| extension.len() <= 10).unwrap_or((name, ""));
    let stem: String = stem.char_indices().take_while(|(at, _)| *at < 150).map(|(_, c)| c).collect();
    format!("{}.{extension}", if stem.is_empty() { "file" } else { &stem }).trim_end_matches('.').into()
}

/// Part `number` of a long text, from 1, with a line that says `how` to get the next.
pub fn part(text: &str, number: Option<usize>, how: &str) -> anyhow::Result<String> {
    const PART_BYTES: usize = 16_000;
    let text = redact::text(text);
    let mut parts = Vec::new();
    let mut rest = text.as_str();
    while rest.len() > PART_BYTES {
        let most = rest.floor_char_boundary(PART_BYTES);
        let line_end = rest.split_at(most).0.rfind('\n').filter(|end| *end > PART_BYTES / 2);
        let (part, later) = rest.split_at(line_end.unwrap_or(most));
        parts.push(part);
        rest = later;
    }
    parts.push(rest);
    let (number, total) = (number.unwrap_or(1).max(1), parts.len());
    let part =
        parts.get(number - 1).ok_or_else(|| anyhow::anyhow!("There is no part {number}; the last is {total}."))?.trim();
    Ok(match total {
        1 => part.into(),
        _ if number < total => {
            format!("{part}\n[Part {number} of {total}. For more, {how} with part={}.]", number + 1)
        }
        _ => format!("{part}\n[Part {number} of {total}.]"),
    })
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

/// In quotes. `None` unless it looks like a name, and not like a sentence or markup.
pub fn quoted_name(name: &str) -> Option<String> {
    let is_plain = !name.contains(|c: char| c.is_control() || "\"<>`{}\\".contains(c)) && visible(name) == name;
    let is_short = name.chars().count() <= 80 && name.split('/').all(|part| part.chars().count() <= 40);
    (is_plain && is_short).then(|| format!("\"{name}\""))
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
        for hidden in ['\u{e0041}', '\u{2060}', '\u{feff}', '\u{ad}', '\u{3164}', '\u{e0100}', '\u{2028}', '\u{200d}'] {
            assert_eq!(visible(&format!("é{hidden}")), format!("é{}", hidden.escape_unicode()));
        }
        assert_eq!(visible("❤️ 👨‍👩‍👧 می‌خواهم"), "❤️ 👨‍👩‍👧 می‌خواهم");
    }
}
