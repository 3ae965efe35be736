//! Splits VRML text into numbers, words, strings and brackets.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    Word(&'a str),
    /// A string's contents, without the quotes and with its escapes still in place.
    Text(&'a str),
    Bracket(char),
    /// A string with no closing quote.
    Unclosed,
    End,
}

impl std::fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(_) => write!(f, "a number"),
            Self::Word(word) => write!(f, "{:?}", format!("{word:.40}")),
            Self::Text(_) => write!(f, "a string"),
            Self::Bracket(bracket) => write!(f, "\"{bracket}\""),
            Self::Unclosed => write!(f, "a string with no end"),
            Self::End => write!(f, "a truncated end"),
        }
    }
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    pub(super) next: Token<'a>,
    /// The source text of the token `next`.
    pub(super) spelling: &'a str,
    /// The line on which the token `next` starts, counting from 1.
    pub(super) line: usize,
}

fn is_space(character: char) -> bool {
    character == ' ' || character.is_ascii_control() || character == ','
}

impl<'a> Lexer<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        let mut lexer = Self { rest: text, next: Token::End, spelling: "", line: 1 };
        lexer.advance();
        lexer
    }

    /// Consumes the next token if it equals `token`, and returns whether it did.
    pub(super) fn skip(&mut self, token: Token) -> bool {
        let is_next = self.next == token;
        if is_next {
            self.advance();
        }
        is_next
    }

    /// Whether a comma and a digit directly follow the token `next`.
    pub(super) fn is_before_inner_comma(&self) -> bool {
        self.rest
            .strip_prefix(',')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    pub(super) fn advance(&mut self) {
        let before = self.rest;
        loop {
            self.rest = self.rest.trim_start_matches(is_space);
            let Some(comment) = self.rest.strip_prefix('#') else { break };
            self.rest = comment.trim_start_matches(|character| !matches!(character, '\n' | '\r'));
        }
        self.line += count_line_breaks(self.spelling)
            + count_line_breaks(&before[..before.len() - self.rest.len()]);
        let (token, length) = first_token(self.rest);
        self.next = token;
        (self.spelling, self.rest) = self.rest.split_at(length);
    }
}

/// The token that `text` starts with, and the token's length in bytes.
fn first_token(text: &str) -> (Token<'_>, usize) {
    match text.chars().next() {
        None => (Token::End, 0),
        Some(bracket @ ('[' | ']' | '{' | '}')) => (Token::Bracket(bracket), 1),
        Some('"') => {
            let mut is_escaped = false;
            let closes = |character| {
                let was_escaped = is_escaped;
                is_escaped = character == '\\' && !was_escaped;
                character == '"' && !was_escaped
            };
            let inside = text[1..].find(closes).map(|length| &text[1..=length]);
            inside.map_or((Token::Unclosed, text.len()), |string| {
                (Token::Text(string), string.len() + 2)
            })
        }
        Some(_) => {
            let ends = |character| {
                is_space(character) || matches!(character, '[' | ']' | '{' | '}' | '"' | '#')
            };
            let end =
                |from: usize| text[from..].find(ends).map_or(text.len(), |length| from + length);
            let word = &text[..end(0)];
            // Windows programs print NaN as -1.#IND or 1.#QNAN, in which `#` does not start a
            // comment.
            if word.trim_start_matches('-') == "1." && text[word.len()..].starts_with('#') {
                return (Token::Number(f64::NAN), end(word.len() + 1));
            }
            (number(word).map_or(Token::Word(word), Token::Number), word.len())
        }
    }
}

fn number(word: &str) -> Option<f64> {
    match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok().map(|bits| bits.cast_signed().into()),
        None => word.trim_end_matches("(ind)").parse().ok(),
    }
}

/// Counts the line breaks in `text`, each of which is LF, CR LF or CR.
fn count_line_breaks(text: &str) -> usize {
    let bytes = text.as_bytes();
    let ends_line = |(nth, byte): &(usize, &u8)| {
        **byte == b'\n' || **byte == b'\r' && bytes.get(nth + 1) != Some(&b'\n')
    };
    bytes.iter().enumerate().filter(ends_line).count()
}
