//! Topics and topic filters, by section 4.7 of MQTT 5.

use std::fmt;

use smol_str::SmolStr;

use crate::{MAX_TOPIC_BYTES, MAX_TOPIC_LEVELS, heap_bytes_of};

/// Why some text is not a topic, or not a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// There is no text.
    #[error("a topic or filter cannot be empty; write one such as toll/17/passage")]
    Empty,
    /// It has this many bytes, which is more than [`MAX_TOPIC_BYTES`].
    #[error("a topic or filter has at most {MAX_TOPIC_BYTES} bytes, not {0}; move detail to attributes")]
    TooLong(usize),
    /// It has this many levels, which is more than [`MAX_TOPIC_LEVELS`].
    #[error("a topic or filter has at most {MAX_TOPIC_LEVELS} levels, not {0}; move detail to attributes")]
    TooManyLevels(usize),
    /// It holds U+0000.
    #[error("a topic or filter cannot hold the NUL character; remove it")]
    Nul,
    /// A topic holds `+` or `#`.
    #[error("the wildcards + and # are only for filters; publish to one topic, such as toll/17/passage")]
    Wildcard,
    /// A filter's `+` shares its level.
    #[error("+ stands for a whole level; put it alone between slashes, as in toll/+/passage")]
    MisplacedPlus,
    /// A filter's `#` shares its level, or is not last.
    #[error("# stands for all remaining levels; put it last and alone, as in toll/#, or use + for one level")]
    MisplacedHash,
}

/// Checks a topic to which a message is to be published.
pub fn check_topic(topic: &str) -> Result<(), TopicError> {
    check_bounds(topic)?;
    if topic.bytes().any(|byte| matches!(byte, b'+' | b'#')) { Err(TopicError::Wildcard) } else { Ok(()) }
}

fn check_bounds(text: &str) -> Result<(), TopicError> {
    if text.is_empty() {
        return Err(TopicError::Empty);
    }
    if text.len() > MAX_TOPIC_BYTES {
        return Err(TopicError::TooLong(text.len()));
    }
    let levels = 1 + text.bytes().filter(|&byte| byte == b'/').count();
    if levels > MAX_TOPIC_LEVELS {
        return Err(TopicError::TooManyLevels(levels));
    }
    if text.contains('\0') { Err(TopicError::Nul) } else { Ok(()) }
}

/// The levels of a topic or filter. They are too short to repay `str::split` for setting up a search.
pub(crate) fn levels(text: &str) -> impl Iterator<Item = &[u8]> {
    text.as_bytes().split(|&byte| byte == b'/')
}

/// A pattern of topics, in which `+` is any one level and a final `#` any number of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Filter(SmolStr);

impl Filter {
    /// Checks a filter.
    pub fn parse(text: &str) -> Result<Self, TopicError> {
        check_bounds(text)?;
        let mut levels = levels(text).peekable();
        while let Some(level) = levels.next() {
            if level.contains(&b'#') && (level.len() > 1 || levels.peek().is_some()) {
                return Err(TopicError::MisplacedHash);
            }
            if level.contains(&b'+') && level.len() > 1 {
                return Err(TopicError::MisplacedPlus);
            }
        }
        Ok(Self(text.into()))
    }

    /// Whether it covers this topic. A leading wildcard covers no topic that starts with `$`.
    pub fn matches(&self, topic: &str) -> bool {
        if topic.starts_with('$') && self.0.starts_with(['+', '#']) {
            return false;
        }
        let mut found = levels(topic);
        for wanted in levels(&self.0) {
            if wanted == b"#" {
                return true;
            }
            if !found.next().is_some_and(|level| wanted == b"+" || wanted == level) {
                return false;
            }
        }
        found.next().is_none()
    }

    /// Whether it matches a topic, or every topic that a filter does. `is_same` compares one of its plain levels with
    /// the other's, which is then plain too.
    pub fn covers(&self, other: &str, is_same: impl Fn(&str, &str) -> bool) -> bool {
        if other.starts_with('$') && self.0.starts_with(['+', '#']) {
            return false;
        }
        let mut asked = other.split('/');
        for own in self.0.split('/') {
            if own == "#" {
                return true;
            }
            if !asked
                .next()
                .is_some_and(|level| level != "#" && (own == "+" || (level != "+" && is_same(own, level))))
            {
                return false;
            }
        }
        asked.next().is_none()
    }

    /// Whether some topic matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let hides = |own: &Self, other: &Self| own.0.starts_with(['+', '#']) && other.0.starts_with('$');
        let (mut own, mut theirs) = (self.0.split('/'), other.0.split('/'));
        loop {
            match (own.next(), theirs.next()) {
                (Some("#"), _) | (_, Some("#")) | (None, None) => {
                    return !hides(self, other) && !hides(other, self);
                }
                (Some(one), Some(two)) if one == two || one == "+" || two == "+" => {}
                _ => return false,
            }
        }
    }

    /// What every topic that it covers begins with.
    pub fn prefix(&self) -> &str {
        let literal = self.0.split(['+', '#']).next().unwrap_or_default();
        // `toll/#` covers `toll` too.
        if self.0[literal.len()..].starts_with('#') {
            literal.strip_suffix('/').unwrap_or(literal)
        } else {
            literal
        }
    }

    /// The filter as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        heap_bytes_of(&self.0)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
