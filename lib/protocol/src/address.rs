//! Names of queues, sessions and queue managers.

use std::fmt;

/// The queue in which every manager keeps the messages that its consumers could not process.
pub const DEAD_LETTER: &str = "dead-letter";

/// The destination whose messages a manager routes by their topics. It has no consumers.
pub const TOPICS: &str = "$topics";

/// A topic that begins so leads to the queue that the rest of it names, and nowhere else.
#[doc(hidden)]
pub const QUEUE_TOPIC: &str = "$queue/";
/// In MQTT, a filter that begins so is shared by a group. No topic may.
#[doc(hidden)]
pub const SHARED_FILTER: &str = "$share/";

const MAX_NAME_BYTES: usize = 128;

/// Why a text cannot name a queue, a session or a manager.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// The name has no characters.
    #[error("the name is empty; write QUEUE or QUEUE@MANAGER")]
    Empty,
    /// The name has this many bytes, which is too many.
    #[error("the name is {0} bytes long; use at most {MAX_NAME_BYTES}")]
    TooLong(usize),
    /// The name holds this character, which no name may.
    #[error("a name cannot hold {0:?}; use letters, digits and - _ . : /")]
    Character(char),
}

/// Checks a name: 1 to 128 bytes of letters, digits and `-_.:/`.
pub fn check_name(name: &str) -> Result<(), NameError> {
    if name.is_empty() {
        return Err(NameError::Empty);
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(NameError::TooLong(name.len()));
    }
    name.chars()
        .find(|&c| !c.is_alphanumeric() && !"-_.:/".contains(c))
        .map_or(Ok(()), |c| Err(NameError::Character(c)))
}

/// A queue as a client names it: `tolls` on the broker's first manager, or `tolls@centre`.
///
/// A session is named in the same way, and [`TOPICS`] may stand in for a queue that is published to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address<'a> {
    /// The queue's name. A leading `~` marks a temporary queue.
    pub queue: &'a str,
    /// The manager's name, if one was given.
    pub manager: Option<&'a str>,
}

impl<'a> Address<'a> {
    /// Splits an address and checks both names.
    pub fn parse(text: &'a str) -> Result<Self, NameError> {
        let (queue, manager) = text.split_once('@').map_or((text, None), |(q, m)| (q, Some(m)));
        if queue != TOPICS {
            check_name(queue.strip_prefix('~').unwrap_or(queue))?;
        }
        manager.map(check_name).transpose()?;
        Ok(Self { queue, manager })
    }

    /// Whether the queue lives in RAM for as long as the consumer that made it, as a reply queue does.
    pub fn is_temporary(&self) -> bool {
        self.queue.starts_with('~')
    }

    /// Whether this is a manager's [`TOPICS`].
    pub fn is_topics(&self) -> bool {
        self.queue == TOPICS
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.queue)?;
        self.manager.map_or(Ok(()), |manager| write!(f, "@{manager}"))
    }
}
