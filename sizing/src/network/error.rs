use super::MAX_MANAGERS;
use crate::SizingError;
use crate::units::format_number;

/// Why a network cannot be sized, and where.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{fault}")]
#[non_exhaustive]
pub struct NetworkError {
    /// The position of the manager at fault, if there is one.
    pub manager: Option<usize>,
    /// What is wrong.
    pub fault: Fault,
}

/// What is wrong with a network. The text gives the cause and the fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// There is nothing to size.
    #[error("it has no managers; add a [managers.NAME] table for each")]
    Empty,
    /// There are more than [`MAX_MANAGERS`].
    #[error("a network has at most {MAX_MANAGERS} managers; describe identical ones once, with `count`")]
    TooMany,
    /// Two managers have this name.
    #[error("{0:?} already names another manager; give each its own name")]
    SameName(String),
    /// `to` names no manager.
    #[error("no manager is named {name:?}; {}", advice(.choices))]
    #[non_exhaustive]
    UnknownName {
        /// What was written.
        name: String,
        /// The other managers.
        choices: Vec<String>,
    },
    /// Messages would come back to a manager that they have left. The first name is also the last.
    #[error("this makes a cycle, {}; leave `to` out where messages are consumed", .0.join(" → "))]
    Cycle(Vec<String>),
    /// The named field is not a finite number in its range.
    #[error("`{0}` is out of range; give a finite number above 0")]
    OutOfRange(&'static str),
    /// No message ever comes to this manager.
    #[error("no messages reach {0:?}; give it a `rate`, or name it in another manager's `to`")]
    Idle(String),
    /// This manager has publishers, and their messages have no size.
    #[error("{0:?} has a rate but no message size; add one such as message_size = \"512B\"")]
    NoMessageSize(String),
    /// Nothing says how fast this manager's messages leave.
    #[error("nothing says how fast messages leave {0:?}; give it a `service_time`, a `bandwidth` or both")]
    NoService(String),
    /// Messages come at least as fast as they can leave.
    #[error(
        "{name:?} is overloaded: {}/s arrive and its {} passes {}/s, so its queue grows without end; {}, \
         or raise its `count`",
        rough(*.rate),
        if *.is_link { "link" } else { "service" },
        rough(*.max_rate),
        if *.is_link { "give it more `bandwidth`" } else { "shorten its `service_time`, add `servers`" }
    )]
    #[non_exhaustive]
    Overloaded {
        /// The manager.
        name: String,
        /// Messages a second that come to each member.
        rate: f64,
        /// Messages a second that can leave each member.
        max_rate: f64,
        /// Whether the bandwidth, and not the service time, sets that pace.
        is_link: bool,
    },
    /// This manager's plan is too large to count.
    #[error("the plan for {0:?} exceeds 16 EiB, the most that can be counted; check the sizes and outages")]
    TooLarge(String),
    /// The hop's workload cannot be sized.
    #[error(transparent)]
    Sizing(SizingError),
}

impl Fault {
    /// The field of the [`Manager`](super::Manager) to look at, if one stands out.
    pub fn field(&self) -> Option<&'static str> {
        match self {
            Self::UnknownName { .. } | Self::Cycle(_) => Some("to"),
            Self::OutOfRange(field) => Some(field),
            Self::NoMessageSize(_) => Some("rate"),
            Self::Overloaded { is_link, .. } => Some(if *is_link { "bandwidth" } else { "service_time" }),
            Self::Sizing(error) => Some(error.parameter()),
            _ => None,
        }
    }

    pub(super) fn at(self, manager: usize) -> NetworkError {
        NetworkError { manager: Some(manager), fault: self }
    }
}

fn advice(choices: &[String]) -> String {
    match choices.len() {
        0 => "add a table for it, or leave `to` out".into(),
        1..=10 => format!("choose from {}", choices.join(", ")),
        count => format!("choose from {} and {} more", choices[..10].join(", "), count - 10),
    }
}

fn rough(rate: f64) -> String {
    format_number(format!("{rate:.4e}").parse().unwrap_or(rate))
}
