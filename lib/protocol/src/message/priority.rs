//! A message's priority.

use std::{fmt, str::FromStr};

/// From 0, the lowest, to 9. The default is 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(u8);

/// A priority outside 0 to 9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a priority is a whole number from 0 (lowest) to 9 (highest)")]
#[non_exhaustive]
pub struct PriorityError;

impl Priority {
    /// Priority 0.
    pub const LOWEST: Self = Self(0);
    /// Priority 4, the default.
    pub const NORMAL: Self = Self(4);
    /// Priority 9.
    pub const HIGHEST: Self = Self(9);

    /// The priority with this number.
    pub const fn new(level: u8) -> Result<Self, PriorityError> {
        if level <= Self::HIGHEST.0 { Ok(Self(level)) } else { Err(PriorityError) }
    }

    /// The priority's number.
    pub const fn level(self) -> u8 {
        self.0
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self::NORMAL
    }
}

impl FromStr for Priority {
    type Err = PriorityError;

    fn from_str(text: &str) -> Result<Self, PriorityError> {
        text.parse().map_err(|_| PriorityError).and_then(Self::new)
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
