//! Simple LaTeX as plain text, since no front end shows formulas. One with a command that is not known
//! here stays as it was written, so nothing is ever shown wrong.

const MAX_FORMULA_BYTES: usize = 2000;
const MAX_NESTING: usize = 20;

/// Each command, and then its text.
const SYMBOLS: &str = "rightarrow → to → longrightarrow → leftarrow ← gets ← leftrightarrow ↔ Rightarrow ⇒ implies ⇒ \
    Leftarrow ⇐ Leftrightarrow ⇔ iff ⇔ uparrow ↑ downarrow ↓ mapsto ↦ approx ≈ sim ∼ simeq ≃ cong ≅ equiv ≡ propto ∝ \
    ne ≠ neq ≠ le ≤ leq ≤ ge ≥ geq ≥ lt < gt > ll ≪ gg ≫ pm ± mp ∓ times × div ÷ cdot · ast ∗ star ⋆ bullet • \
    circ ∘ degree ° infty ∞ ldots … dots … cdots ⋯ sum ∑ prod ∏ int ∫ partial ∂ nabla ∇ in ∈ notin ∉ subset ⊂ \
    subseteq ⊆ cup ∪ cap ∩ emptyset ∅ forall ∀ exists ∃ neg ¬ land ∧ lor ∨ therefore ∴ angle ∠ perp ⊥ checkmark ✓ \
    alpha α beta β gamma γ delta δ epsilon ε varepsilon ε zeta ζ eta η theta θ kappa κ lambda λ mu μ nu ν xi ξ pi π \
    rho ρ sigma σ tau τ phi φ varphi φ chi χ psi ψ omega ω Gamma Γ Delta Δ Theta Θ Lambda Λ Pi Π Sigma Σ Phi Φ Psi Ψ \
    Omega Ω sin sin cos cos tan tan log log ln ln exp exp min min max max lim lim euro €";
const FONTS: [&str; 9] = ["text", "textbf", "textit", "textrm", "mathrm", "mathbf", "mathit", "operatorname", "boxed"];
const TERM_ENDS: [&str; 13] = ["=", "<", ">", "+", "-", ")", "}", ",", ".", "\\times", "\\cdot", "\\approx", "\\right"];
const SCRIPTS: &str = "0123456789+-=()n";
const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ⁿ";
const SUBSCRIPTS: &str = "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₙ";

/// If `prose` starts with a formula: its source, its text unless it cannot be converted, and what follows it.
pub fn split_formula(prose: &str) -> Option<(&str, Option<String>, &str)> {
    let delimiters = [("$$", "$$"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]")];
    let (open, close) = delimiters.into_iter().find(|(open, _)| prose.starts_with(open))?;
    let near = prose.get(open.len()..prose.floor_char_boundary(MAX_FORMULA_BYTES))?;
    let (inside, _) = near.split_once(close)?;
    let (source, rest) = prose.split_at_checked(open.len() + inside.len() + close.len())?;
    let has_command = inside.split('\\').skip(1).any(|after| after.starts_with(char::is_alphabetic));
    let is_variable = inside.len() == 1 && inside.starts_with(char::is_alphabetic);
    let looks_like_math = has_command || is_variable || inside.contains(['^', '=']) || inside.contains("_{");
    // As in Pandoc, so that "$5 or $10" and "$HOME/$USER" are no formulas.
    let is_tight =
        inside.trim() == inside && !inside.contains('\n') && !rest.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_formula = match open {
        "$" => looks_like_math && (is_tight || (has_command && inside.starts_with(" \\"))),
        "\\(" => inside.contains(|c: char| c.is_alphanumeric()),
        _ => looks_like_math,
    };
    is_formula.then(|| (source, Reader { rest: inside.trim(), depth: 0 }.all(), rest))
}

struct Reader<'a> {
    rest: &'a str,
    depth: usize,
}

impl Reader<'_> {
    fn all(mut self) -> Option<String> {
        let mut text = String::new();
        while !self.rest.is_empty() {
            text += &self.item_after(&text)?;
        }
        Some(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// A fraction gets brackets where its neighbours would change what it means.
    fn item_after(&mut self, before: &str) -> Option<String> {
        let text = self.item()?;
        if !text.contains('/') || text == "/" {
            return Some(text);
        }
        let last = before.trim_end().chars().next_back();
        let after = self.rest.trim_start();
        let ends_term = after.is_empty() || TERM_ENDS.iter().any(|sign| after.starts_with(sign));
        let is_plain = text.chars().all(|c| c.is_ascii_digit() || c == '/');
        Some(match last {
            Some('0'..='9') if is_plain && ends_term => format!(" {text}"),
            _ if ends_term && last.is_none_or(|c| "=≈<>≤≥≠+-×·(,".contains(c)) => text,
            _ => format!("({text})"),
        })
    }

    /// One character, group or command, with its arguments.
    fn item(&mut self) -> Option<String> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MAX_NESTING)?;
        let text = match self.next_char()? {
            '{' => self.group(),
            '\\' => self.command(),
            '^' => self.script('^', SUPERSCRIPTS),
            '_' => self.script('_', SUBSCRIPTS),
            '~' => Some(" ".into()),
            '}' | '&' => None,
            other => Some(other.into()),
        };
        self.depth -= 1;
        text
    }

    fn argument(&mut self) -> Option<String> {
        self.rest = self.rest.trim_start();
        self.item()
    }

    fn group(&mut self) -> Option<String> {
        let mut text = String::new();
        while !self.rest.starts_with('}') {
            text += &self.item_after(&text)?;
        }
        self.next_char().map(|_| text)
    }

    fn command(&mut self) -> Option<String> {
        let length = self.rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(self.rest.len());
        let (name, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        match name {
            "" => match self.next_char()? {
                ',' | ';' | ':' | ' ' => Some(" ".into()),
                '!' => Some(String::new()),
                escaped => "%$&#_{}".contains(escaped).then(|| escaped.into()),
            },
            "quad" | "qquad" => Some(" ".into()),
            "left" | "right" | "displaystyle" => Some(String::new()),
            "frac" | "dfrac" | "tfrac" => {
                Some(format!("{}/{}", bracketed(self.argument()?), bracketed(self.argument()?)))
            }
            "sqrt" if !self.rest.starts_with('[') => Some(format!("√{}", bracketed(self.argument()?))),
            _ if FONTS.contains(&name) => self.argument(),
            _ => {
                let words: Vec<_> = SYMBOLS.split(' ').collect();
                words.as_chunks().0.iter().find(|[command, _]| *command == name).map(|[_, text]| text.to_string())
            }
        }
    }

    fn script(&mut self, sign: char, small: &str) -> Option<String> {
        let text = self.argument()?;
        if sign == '^' && text == "∘" {
            return Some("°".into());
        }
        let shrink = |c: char| small.chars().nth(SCRIPTS.find(c)?);
        Some(text.chars().map(shrink).collect::<Option<_>>().unwrap_or_else(|| format!("{sign}{}", bracketed(text))))
    }
}

fn bracketed(text: String) -> String {
    let is_number = text.chars().all(|c| c.is_numeric() || c == '.');
    if is_number || text.chars().count() == 1 { text } else { format!("({text})") }
}
