//! The labels of numbered paragraphs, such as `2.1` and `(b)`. A contract refers to its clauses by them.

const LEVELS: usize = 10;
const ROMAN: [(u32, &str); 13] = [
    (1000, "m"),
    (900, "cm"),
    (500, "d"),
    (400, "cd"),
    (100, "c"),
    (90, "xc"),
    (50, "l"),
    (40, "xl"),
    (10, "x"),
    (9, "ix"),
    (5, "v"),
    (4, "iv"),
    (1, "i"),
];

/// `kind` is how the first is written: `a`, `A`, `i`, `I` or `01`. Any other is `1`.
pub fn ordinal(number: u32, kind: &str) -> String {
    match kind {
        "A" | "I" => ordinal(number, &kind.to_lowercase()).to_uppercase(),
        // After z comes aa, and then bb.
        "a" if (1..1000).contains(&number) => {
            let (round, place) = ((number as usize - 1) / 26, (number as usize - 1) % 26);
            ('a'..='z').nth(place).unwrap_or_default().to_string().repeat(round + 1)
        }
        "i" if (1..4000).contains(&number) => {
            let (mut rest, mut numeral) = (number, String::new());
            for (value, letters) in ROMAN {
                numeral += &letters.repeat((rest / value) as usize);
                rest %= value;
            }
            numeral
        }
        _ if kind.starts_with("01") => format!("{number:02}"),
        _ => number.to_string(),
    }
}

/// How far one list has come on each of its levels.
#[derive(Clone, Copy, Default)]
pub struct Counter([Option<u32>; LEVELS]);

impl Counter {
    /// The next item on `level`, from 0. The deeper levels then start again.
    pub fn advance(&mut self, level: usize, start: u32) {
        let next = self.get(level).map_or(start, |last| last.saturating_add(1));
        self.set(level, next);
    }

    pub fn set(&mut self, level: usize, number: u32) {
        for (own, slot) in self.0.iter_mut().enumerate().skip(level) {
            *slot = (own == level).then_some(number);
        }
    }

    pub fn get(&self, level: usize) -> Option<u32> {
        self.0.get(level).copied().flatten()
    }
}

#[cfg(test)]
#[test]
fn numbers_are_written_in_each_kind() {
    let written = [(2, "a"), (28, "A"), (1994, "I"), (4, "i"), (0, "i"), (7, "01"), (7, "1")];
    assert_eq!(written.map(|(number, kind)| ordinal(number, kind)), ["b", "BB", "MCMXCIV", "iv", "0", "07", "7"]);
}
