use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Where a queue keeps its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Storage {
    /// In RAM only.
    Memory,
    /// In the log, with RAM as a cache.
    Persistent,
    /// Persistent messages in the log; transient ones in RAM, spilling to the log past the sized buffer.
    #[default]
    Hybrid,
    /// In a cluster, with a copy on each of several servers.
    Replicated,
}

impl Storage {
    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Persistent => "persistent",
            Self::Hybrid => "hybrid",
            Self::Replicated => "replicated",
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Storage {
    type Err = UnknownStorage;

    fn from_str(text: &str) -> Result<Self, UnknownStorage> {
        [Self::Memory, Self::Persistent, Self::Hybrid, Self::Replicated]
            .into_iter()
            .find(|storage| storage.name() == text)
            .ok_or_else(|| UnknownStorage(text.into()))
    }
}

/// The text names no kind of [`Storage`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a kind of storage; use memory, persistent, hybrid or replicated")]
pub struct UnknownStorage(String);
