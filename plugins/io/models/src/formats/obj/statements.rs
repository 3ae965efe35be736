//! Splits an OBJ or MTL file into statements: lines that start with a keyword.

use crate::errors::damaged;
use crate::text::{lines, parse_number};
use madake_module::{Error, Result};
use std::borrow::Cow;

pub(super) struct Statement<'a> {
    /// The line without its indentation, and joined with the lines that continue it.
    line: Cow<'a, str>,
    /// The line's number, counting from 1.
    number: usize,
    /// Whether the file ends in this statement, with no line end.
    pub(super) is_unterminated: bool,
}

pub(super) fn statements(text: &str) -> impl Iterator<Item = Statement<'_>> {
    let mut lines = lines(text).map(str::trim_ascii).zip(1..).peekable();
    std::iter::from_fn(move || {
        let (first, number) = lines.next()?;
        let mut line = Cow::Borrowed(first);
        // A backslash continues a line, except at the end of a comment, where it is part of a path.
        while line.ends_with('\\') && !line.starts_with('#') {
            let joined = line.to_mut();
            joined.pop();
            joined.extend([" ", lines.next().map_or("", |(next, _)| next)]);
        }
        let is_unterminated = lines.peek().is_none() && !text.ends_with(['\n', '\r']);
        Some(Statement { line, number, is_unterminated })
    })
}

impl Statement<'_> {
    pub(super) fn keyword(&self) -> &str {
        self.line.split_ascii_whitespace().next().unwrap_or_default()
    }

    /// All that follows the keyword. A `#` starts no comment here, since names often contain one.
    pub(super) fn text(&self) -> &str {
        self.line.trim_ascii_start()[self.keyword().len()..].trim_ascii()
    }

    /// The words after the keyword, up to any comment.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        let text = self.text();
        // In `1.#QNAN`, the `#` is part of a number.
        let comment = text.match_indices('#').find(|(at, _)| !text[..*at].ends_with("1."));
        text[..comment.map_or(text.len(), |(at, _)| at)].split_ascii_whitespace()
    }

    /// The first `N` numbers, padded with zeros, and how many of them were given.
    pub(super) fn numbers<const N: usize>(&self) -> Result<([f64; N], usize)> {
        let mut numbers = [0.0; N];
        let mut count = 0;
        for (number, word) in numbers.iter_mut().zip(self.words()) {
            *number = parse_number(word).ok_or_else(|| self.damaged("a word is not a number"))?;
            count += 1;
        }
        Ok((numbers, count))
    }

    pub(super) fn damaged(&self, what: &str) -> Error {
        damaged(format!("on line {}, {what}", self.number))
    }
}
