//! Cuts a selector into words, literals and signs.

use super::error::{Parsed, refuse, shown};
use super::expr::{Comparison, Operator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    QuotedName,
    Text,
    Number,
    Comparison(Comparison),
    Operator(Operator),
    Open,
    Close,
    Comma,
    And,
    Between,
    Escape,
    False,
    In,
    Is,
    Like,
    Not,
    Null,
    Or,
    True,
    End,
}

const KEYWORDS: [(&str, Kind); 11] = [
    ("AND", Kind::And),
    ("BETWEEN", Kind::Between),
    ("ESCAPE", Kind::Escape),
    ("FALSE", Kind::False),
    ("IN", Kind::In),
    ("IS", Kind::Is),
    ("LIKE", Kind::Like),
    ("NOT", Kind::Not),
    ("NULL", Kind::Null),
    ("OR", Kind::Or),
    ("TRUE", Kind::True),
];

/// Signs, and the habits of other languages with their fixes. The first that fits is taken.
const SIGNS: &[(&str, Result<Kind, &str>)] = &[
    ("==", Err("write = for equality")),
    ("=>", Err("write >=")),
    ("=<", Err("write <=")),
    ("=~", Err("use LIKE, as in plate LIKE 'AB%'")),
    ("<>", Ok(Kind::Comparison(Comparison::Unequal))),
    ("!=", Ok(Kind::Comparison(Comparison::Unequal))),
    ("<=", Ok(Kind::Comparison(Comparison::AtMost))),
    (">=", Ok(Kind::Comparison(Comparison::AtLeast))),
    ("=", Ok(Kind::Comparison(Comparison::Equal))),
    ("<", Ok(Kind::Comparison(Comparison::Less))),
    (">", Ok(Kind::Comparison(Comparison::Greater))),
    ("+", Ok(Kind::Operator(Operator::Add))),
    ("-", Ok(Kind::Operator(Operator::Subtract))),
    ("*", Ok(Kind::Operator(Operator::Multiply))),
    ("/", Ok(Kind::Operator(Operator::Divide))),
    ("(", Ok(Kind::Open)),
    (")", Ok(Kind::Close)),
    (",", Ok(Kind::Comma)),
    ("&&", Err("write AND")),
    ("&", Err("write AND")),
    ("||", Err("write OR")),
    ("|", Err("write OR")),
    ("!", Err("write NOT")),
    ("[", Err("put a list in parentheses, as in lane IN (1, 2)")),
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) offset: usize,
    /// As written, with any quotes.
    pub(super) text: &'a str,
}

impl<'a> Token<'a> {
    /// The first token at or after `offset`.
    pub(super) fn read(selector: &'a str, offset: usize) -> Parsed<Self> {
        let rest = selector[offset..].trim_start();
        let offset = selector.len() - rest.len();
        let found = match rest.chars().next() {
            None => Ok((Kind::End, 0)),
            Some('\'') => quoted_len(rest, '\'').map(|len| (Kind::Text, len)).ok_or_else(|| {
                "this text never ends; close it with ', and write '' for a quote inside".into()
            }),
            Some('"') => quoted_len(rest, '"')
                .map(|len| (Kind::QuotedName, len))
                .ok_or_else(|| "this name never ends; close it with \"".into()),
            Some(first) if first.is_alphabetic() || matches!(first, '_' | '$') => Ok(word(rest)),
            Some(_) if matches!(rest.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => {
                Ok((Kind::Number, number_len(rest)))
            }
            Some(first) => sign(rest, first),
        };
        match found {
            Ok((kind, len)) => Ok(Self { kind, offset, text: &rest[..len] }),
            Err(problem) => refuse(offset, problem),
        }
    }

    pub(super) fn end(&self) -> usize {
        self.offset + self.text.len()
    }

    /// What a text or a quoted name stands for.
    pub(super) fn unquoted(&self) -> String {
        let quote = &self.text[..1];
        self.text[1..self.text.len() - 1].replace(&quote.repeat(2), quote)
    }

    pub(super) fn is_keyword(&self) -> bool {
        KEYWORDS.iter().any(|&(_, kind)| kind == self.kind)
    }

    /// Refuses this token where something else had to come.
    pub(super) fn instead_of<T>(&self, expected: &str, fix: &str) -> Parsed<T> {
        let found = if self.kind == Kind::End { "the end".into() } else { format!("`{}`", shown(self.text)) };
        refuse(self.offset, format!("expected {expected}, found {found}; {fix}"))
    }
}

fn is_in_word(char: char) -> bool {
    char.is_alphanumeric() || matches!(char, '_' | '$' | '.')
}

fn word(rest: &str) -> (Kind, usize) {
    let len = rest.find(|char| !is_in_word(char)).unwrap_or(rest.len());
    let keyword = KEYWORDS.iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(&rest[..len]));
    (keyword.map_or(Kind::Name, |&(_, kind)| kind), len)
}

/// Takes in any letters that follow, so that `12km` is one bad number and not two good tokens.
fn number_len(rest: &str) -> usize {
    let ends = |&(at, char): &(usize, char)| {
        !(is_in_word(char) || (matches!(char, '+' | '-') && rest[..at].ends_with(['e', 'E'])))
    };
    rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at)
}

fn quoted_len(rest: &str, quote: char) -> Option<usize> {
    let mut len = 0;
    while rest[len..].starts_with(quote) {
        len += 2 + rest[len + 1..].find(quote)?;
    }
    Some(len)
}

fn sign(rest: &str, first: char) -> Result<(Kind, usize), String> {
    let (sign, fix) = match SIGNS.iter().find(|(sign, _)| rest.starts_with(sign)) {
        Some(&(sign, Ok(kind))) => return Ok((kind, sign.len())),
        Some(&(sign, Err(fix))) => (sign, fix),
        None => {
            (&rest[..first.len_utf8()], "put text in 'single quotes', and an unusual name in \"double\" ones")
        }
    };
    Err(format!("`{}` means nothing in a selector; {fix}", shown(sign)))
}
