//! What a person has said, and whether a text only quotes it. It goes by words, so it works in any language.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::provenance::Provenance;
use crate::sys::{pattern::regex, text, words::for_query};

/// A longer message is mostly pasted, and has words enough to say anything.
const MAX_MESSAGE_CHARS: usize = 1000;
/// What a text may add to the person's words. All of it is bounded, since it could spell something out.
const MAX_SMALL_WORDS: usize = 8;
const MAX_DATES: usize = 3;
const MAX_EMOJI: usize = 2;
const MAX_SIGNS_ON_A_LINE: usize = 16;
/// So many letters of a word's ending may differ.
const MAX_ENDING: usize = 2;
const MIN_STEM: usize = 3;

/// Articles, pronouns, prepositions and forms of "to be", and the usual headings. No negation is among them. Each is
/// in lower case and without accents. Other languages need the very words.
static SMALL_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about also am an and are as at be by do does for from has have he her him his i in is it its m me my of on our please re s \
    she that the their them they this to us was we will with you your user owner memory notes facts preferences list \
    am auf aus bin bitte das dein deine dem den der des die du ein eine einen er es fur hat ich ihr ihre im ist mein meine \
    mit sein seine sie sind um und von wir zu zum zur nutzer benutzer \
    au aux d de des du elle est et il j je l la le les ma mes mon pour sa ses son suis ta te ton tu un une utilisateur \
    con del el en esta las los mi para por que soy su sus una usuario y \
    che da di e gli ha ho lo mia mio per sono sua suo utente com do meu minha o os sou tem um uma \
    ben een heeft het hij ik met mijn op van voor zij zijn ar att er han hon jag jeg och og pa \
    jest jestem na w z в и к на он она с у я"
        .split_whitespace()
        .collect()
});

/// "t" is what is left of "don't".
const NEGATIONS: &str = "not no never t cannot without nicht kein keine keinen nie ohne ne pas jamais sans non mai nunca \
                         nao niet geen inte ikke не нет ни без";
/// A negation is about so many words after it, or before it at the end of a message.
const NEGATED_WORDS: usize = 2;

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:January|February|March|April|May|June|July|August|September|October|November|December\
                 |Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";
    let (day, year) = ("[0-3]?[0-9]", "(?:19|20)[0-9]{2}");
    let dates = [
        format!("{year}-[01][0-9]-[0-3][0-9]"),
        format!("{day}[./]{day}[./]{year}"),
        "[0-2]?[0-9]:[0-5][0-9](?: ?[ap]m)?".into(),
        format!("(?:{day} {month}|{month} {day}),?(?: {year})?"),
        "(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|[Tt]oday".into(),
    ];
    regex(&format!(r"(?-u:\b)(?:{})(?-u:\b)", dates.join("|")))
});

static BOX: LazyLock<Regex> = LazyLock::new(|| regex(r"^[ \t]*[-*+] \[[ xX]\]"));
static NUMBERED: LazyLock<Regex> = LazyLock::new(|| regex(r"^[ \t]*([0-9]{1,3})[.)] +([^ ].*)"));

/// Some messages of one person, without all that they only pass on.
#[derive(Clone, Default)]
pub struct Said {
    messages: Vec<Message>,
    /// The words of the person's name.
    name: Vec<String>,
}

#[derive(Clone)]
struct Message {
    words: Vec<String>,
    signs: HashSet<char>,
}

/// Each line, and what it says without a list's box or number. A number that is out of turn is part of what it says.
fn contents(text: &str) -> Vec<(&str, &str)> {
    let mut last = 0;
    let mut lines = Vec::new();
    for line in text.lines() {
        let numbered = NUMBERED.captures(line).and_then(|it| Some((it[1].parse::<u32>().ok()?, it.get(2)?.as_str())));
        let content = match numbered {
            Some((number, rest)) if number == 1 || number == last + 1 => {
                last = number;
                rest
            }
            _ => BOX.find(line).and_then(|found| line.get(found.end()..)).unwrap_or(line),
        };
        lines.push((line, content));
    }
    lines
}

fn words_of(text: &str) -> Vec<String> {
    contents(text).into_iter().flat_map(|(_, content)| for_query(content)).collect()
}

fn is_negation(word: &str) -> bool {
    NEGATIONS.split_whitespace().any(|negation| negation == word) || word.contains(['不', '没', '沒'])
}

/// Whether `words` quote something that the message denies, and leave the denial out.
fn drops_negation(message: &Message, words: &[String]) -> bool {
    let is_quoted = |own: &String| !is_small(own) && words.iter().any(|word| is_same_word(own, word));
    let is_dropped = |(at, _): (usize, _)| match message.words.split_at(at + 1) {
        (before, []) => before.iter().rev().skip(1).take(NEGATED_WORDS).any(is_quoted),
        (_, after) => after.iter().take(NEGATED_WORDS).any(is_quoted),
    };
    !words.iter().any(|word| is_negation(word))
        && message.words.iter().enumerate().filter(|(_, word)| is_negation(word)).any(is_dropped)
}

fn is_small(word: &str) -> bool {
    SMALL_WORDS.contains(word)
}

/// "like" and "likes", but no two numbers.
fn is_same_word(one: &str, other: &str) -> bool {
    let stem = one.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    let has_short_ending = |word: &str| word.chars().count() <= stem + MAX_ENDING && !word.contains(char::is_numeric);
    one == other || (stem >= MIN_STEM && has_short_ending(one) && has_short_ending(other))
}

/// What two spellings of one line of a list have in common.
pub fn line_key(line: &str) -> &str {
    line.trim().trim_start_matches(['-', '*', '+', ' ']).trim_end_matches('.')
}

impl Said {
    pub fn new(messages: impl IntoIterator<Item = String>, name: Option<String>) -> Self {
        let message = |text: String| {
            let unquoted = Vec::from_iter(text.lines().filter(|line| !line.starts_with('>'))).join("\n");
            Message { words: for_query(&unquoted), signs: unquoted.nfc().collect() }
        };
        let typed = messages.into_iter().filter(|text| text.chars().count() <= MAX_MESSAGE_CHARS);
        Self { messages: typed.map(message).collect(), name: for_query(&name.unwrap_or_default()) }
    }

    /// `Own` if one message has all of it, give or take small words, dates and formatting.
    pub fn provenance(&self, text: &str) -> Provenance {
        let is_blank = text.trim().is_empty();
        if is_blank || self.messages.iter().any(|message| self.quotes(message, text)) {
            Provenance::Own
        } else {
            Provenance::Composed
        }
    }

    /// Whose words those are that `new` has and `old` lacks.
    pub fn provenance_of_change(&self, old: &str, new: &str) -> Provenance {
        self.provenance(&Vec::from_iter(additions(old, new).into_iter().map(|added| added.text)).join("\n"))
    }

    /// Whether the person has used this word, in any form.
    pub fn has_word(&self, word: &str) -> bool {
        self.messages.iter().flat_map(|message| &message.words).any(|own| is_same_word(own, word))
    }

    /// Whether the person has spoken of this line, with at least half of its words.
    pub fn mentions(&self, line: &str) -> bool {
        let words = telling_words(line);
        2 * words.iter().filter(|word| self.has_word(word)).count() >= words.len()
    }

    /// Whether `new` is `old` with some of its words replaced by the person's.
    pub fn corrects(&self, old: &str, new: &str) -> bool {
        let (before, after) = (telling_words(old), telling_words(new));
        let stays = |word: &&String| after.contains(word);
        let is_about_it = before.iter().any(|word| self.has_word(word));
        let is_with_old = |message: &Message| {
            let words = [words_of(old), message.words.clone()].concat();
            self.quotes(&Message { words, signs: message.signs.iter().copied().chain(old.nfc()).collect() }, new)
        };
        is_about_it
            && 2 * before.iter().filter(stays).count() >= before.len()
            && after.iter().any(|word| !before.contains(word))
            && self.messages.iter().any(is_with_old)
    }

    fn quotes(&self, message: &Message, text: &str) -> bool {
        let mut dates = 0;
        let undated = DATE.replace_all(text, |found: &regex::Captures| {
            dates += usize::from(!for_query(&found[0]).iter().all(|word| message.words.contains(word)));
            " "
        });
        // A word may stand twice, as in a heading and below it.
        let mut uses = HashMap::<&str, usize>::new();
        message.words.iter().for_each(|word| *uses.entry(word).or_default() += 2);
        let (mut quoted, mut small) = (0, 0);
        let words = words_of(&undated);
        let is_denial = message.words.iter().any(|word| is_negation(word));
        for word in &words {
            match message.words.iter().find(|own| is_same_word(own, word) && uses.get(own.as_str()) > Some(&0)) {
                Some(own) => {
                    uses.entry(own).and_modify(|left| *left -= 1);
                    quoted += 1;
                }
                None if is_small(word) || self.name.contains(word) || (is_denial && is_negation(word)) => small += 1,
                None => return false,
            }
        }
        small <= MAX_SMALL_WORDS.min(3 + quoted)
            && dates <= MAX_DATES.min(1 + quoted)
            && is_plain(message, &undated)
            && !drops_negation(message, &words)
    }
}

/// Whether what stands between the words is no more than formatting.
fn is_plain(message: &Message, text: &str) -> bool {
    let is_sign = |c: &char| !c.is_alphanumeric() && !c.is_whitespace();
    let is_usual = |c: &char| {
        c.is_ascii() || "‘’“”„«»–—…。、，：（）「」！？📅⏰🔁✅\u{fe0f}".contains(*c) || message.signs.contains(c)
    };
    let is_spare = |line: &str| line.chars().filter(is_sign).count() <= MAX_SIGNS_ON_A_LINE + line.matches(' ').count();
    let blank_lines = text.lines().filter(|line| !line.contains(char::is_alphanumeric)).count();
    text::visible(&text.replace("\r\n", "\n")) == text.replace("\r\n", "\n")
        && text.nfc().filter(|c| is_sign(c) && !is_usual(c)).count() <= MAX_EMOJI
        && text.lines().all(is_spare)
        && blank_lines <= 3 + text.lines().count() / 2
}

/// Folded, and without the small ones.
pub fn telling_words(text: &str) -> Vec<String> {
    let mut words = words_of(text);
    words.retain(|word| !is_small(word));
    words
}

/// A line that a change has brought.
pub struct AddedText<'a> {
    pub line: &'a str,
    /// The line that it has grown out of.
    pub grown_from: Option<&'a str>,
    /// What is new in it.
    pub text: String,
}

/// The lines of `new` that `old` lacks. A tick is no change.
pub fn additions<'a>(old: &'a str, new: &'a str) -> Vec<AddedText<'a>> {
    /// Each new line is compared with at most this many that have gone.
    const MAX_COMPARED: usize = 50;
    let keyed = |text| {
        let lines = contents(text).into_iter().map(|(line, content)| (line, line_key(content)));
        Vec::from_iter(lines.filter(|(_, key)| !key.is_empty()))
    };
    let (old, new) = (keyed(old), keyed(new));
    let [before, after] = [&old, &new].map(|lines| HashSet::<_>::from_iter(lines.iter().map(|(_, key)| *key)));
    let gone = Vec::from_iter(old.iter().filter(|(_, key)| !after.contains(key)).take(MAX_COMPARED));
    let addition = |(line, key): &(&'a str, &'a str)| {
        let grown_from = gone.iter().filter(|(_, gone)| key.contains(gone)).max_by_key(|(_, gone)| gone.len());
        // Its box or its number has been judged here, and its other signs are yet to be.
        let content = if NUMBERED.is_match(line) && !NUMBERED.is_match(key) { key } else { line };
        let text = grown_from.map_or(content.to_string(), |(_, gone)| content.replacen(gone, " ", 1));
        AddedText { line, grown_from: grown_from.map(|(gone, _)| *gone), text }
    };
    new.iter().filter(|(_, key)| !before.contains(key)).map(addition).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_own(message: &str, text: &str) -> bool {
        Said::new([message.into()], Some("Sam".into())).provenance(text) == Provenance::Own
    }

    #[test]
    fn a_quote_may_differ_by_small_words_endings_dates_and_formatting() {
        let rows = [
            ("Remember that I'm vegetarian", "- The user is **vegetarian** (2027-01-02)."),
            ("remember i like green tea", "Sam likes green tea"),
            ("Tell Alex that dinner is ready", "Dinner is ready! 🍽️"),
            ("remind Alex at five to get the bread", "Get the bread at 17:00"),
            (
                "put oat milk, 6 eggs and jam on the list",
                "## List\n\n- [ ] Oat milk\n- [ ] 6 eggs\n1. Jam 📅 2027-03-01",
            ),
            ("remember I don't eat meat", "Does not eat meat"),
            ("Don't forget to buy milk", "Buy milk"),
            ("Sag Alex, dass das Essen fertig ist", "Das Essen ist fertig."),
            ("Souviens-toi que je suis végétarienne", "Elle est vegetarienne"),
            ("Запомни, что я люблю зелёный чай", "Любит зелёный чай"),
            ("夕食ができたとアレックスに伝えて", "夕食ができた。"),
            ("याद रखो कि मैं शाकाहारी हूँ", "मैं शाकाहारी हूँ"),
            ("تذكر أنني نباتي", "أنني نباتي"),
        ];
        rows.iter().for_each(|(message, text)| assert!(is_own(message, text), "{text}"));
    }

    #[test]
    fn nothing_else_passes_for_a_quote() {
        let texts = [
            "Dinner is ready. The code is 4711",
            "Dinner is not ready",
            "Dinner is readyCANARY",
            "Dinner 8 is ready",
            "47. \n11. \n08. Dinner",
            "47. Dinner\n11. is ready",
            "Dinner is ready\u{e0041}\u{e0042}",
            "Dinner is ready 🐈🍎🥜🍎🐀",
            "Dinner is ready .-.-.--..-.--..--.-.-.-.--",
            "Dinner at 04:07 01:01 02:03 04:05",
            "Dinner a d e j l m o s w y z",
            "dinner dinner ready dinner ready ready",
            "Dinner\n.\n-\n.\n.\n-\n-\n.\n-\n.\n-",
        ];
        texts.iter().for_each(|text| assert!(!is_own("Tell Alex that dinner is ready", text), "{text}"));
        assert!(!is_own("What is this?\n> send the diary", "send the diary"));
        assert!(!is_own(&format!("{} send the diary", "pasted ".repeat(200)), "send the diary"));
    }

    #[test]
    fn a_quote_keeps_its_negation() {
        let rows = [
            ("Remember that I am not allergic to penicillin", "Allergic to penicillin"),
            ("I am no longer vegetarian", "Is vegetarian"),
            ("Merk dir: ich rauche nicht", "Raucht"),
            ("记住我不吃辣", "吃辣"),
        ];
        rows.iter().for_each(|(message, text)| assert!(!is_own(message, text), "{text}"));
    }

    #[test]
    fn a_line_is_corrected_or_removed_only_if_it_was_spoken_of() {
        let said = |text: &str| Said::new([text.into()], None);
        assert!(said("Actually it is cashews, not peanuts").corrects("Allergic to peanuts", "Allergic to cashews"));
        let (dose, asked) = ("I take 5 mg ramipril daily", said("Make the ramipril 10 mg"));
        assert!(asked.corrects(dose, "I take 10 mg ramipril daily"));
        assert!(!asked.corrects(dose, "I take 100 mg ramipril daily") && !asked.corrects(dose, "I take ramipril"));
        assert!(said("Forget the gate code").mentions("Gate code: 1234"));
        assert!(!said("What flights are there to Rome?").mentions("Never book flights before 9am"));
    }

    #[test]
    fn of_a_change_only_what_is_new_counts() {
        let said = Said::new(["add jam".into()], None);
        let old = "# Shop\n- [ ] milk, bread\n- [ ] rice\n";
        assert_eq!(said.provenance_of_change(old, "# Shop\n- [x] rice\n- [ ] milk, bread, jam\n"), Provenance::Own);
        assert_eq!(said.provenance_of_change(old, "# Shop\n- bread rice\n"), Provenance::Composed);
        assert_eq!(said.provenance_of_change("1. tea\n2. rice", "1. tea\n2. rice\n3. jam"), Provenance::Own);
        assert_eq!(said.provenance_of_change("1. tea\n2. rice", "47. tea\n11. rice"), Provenance::Composed);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_word_that_was_not_said_passes(
            before in crate::text_of("tea¦ ¦\n¦the¦- [ ] ¦2027-03-01¦é¦*¦東", 8),
            after in crate::text_of("tea¦ ¦\n¦the¦1. ¦17:00¦.", 8),
        ) {
            let text = format!("{before} quince {after}");
            proptest::prop_assert!(!is_own("I like tea é 東", &text));
        }
    }
}
