//! What is wrong with a selector, and where.

/// The most characters of a user's text that an error repeats.
const SHOWN_CHARS: usize = 32;

/// A refused selector. Its message gives the position, the cause and the fix, and is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad selector at character {position}: {problem}")]
#[non_exhaustive]
pub struct SelectorError {
    position: usize,
    problem: String,
}

impl SelectorError {
    /// Where the mistake is, in characters from 1. One past the last if the selector ends too soon.
    pub fn position(&self) -> usize {
        self.position
    }
}

/// An error whose place is still a byte offset.
pub(super) struct Mistake {
    offset: usize,
    problem: String,
}

pub(super) type Parsed<T> = Result<T, Mistake>;

impl Mistake {
    pub(super) fn within(self, text: &str) -> SelectorError {
        let before = text.char_indices().take_while(|&(offset, _)| offset < self.offset).count();
        SelectorError { position: before + 1, problem: self.problem }
    }
}

pub(super) fn refuse<T>(offset: usize, problem: impl Into<String>) -> Parsed<T> {
    Err(Mistake { offset, problem: problem.into() })
}

/// A user's text, shortened and unable to steer a terminal.
pub(super) fn shown(text: &str) -> String {
    let mut out = String::new();
    for (count, char) in text.chars().enumerate() {
        match char {
            _ if count == SHOWN_CHARS => return out + "...",
            '\'' | '"' => out.push(char),
            _ => out.extend(char.escape_debug()),
        }
    }
    out
}
