//! The answers to the `status`, `sessions`, `arrivals` and `origins` queries. Readers ignore fields that they do
//! not know.

mod arrivals;
mod forwarding;
mod load;
mod queue;
mod session;
mod topics;

pub use arrivals::{ARRIVALS_QUERY, Arrivals, ArrivalsMark, ArrivalsQuery};
pub use forwarding::{
    Accounts, ChannelStatus, Gap, ORIGINS_QUERY, OriginKey, OriginPage, OriginStatus, OriginsQuery,
};
pub use load::{BandStatus, Measured, PoolStatus, SheddingStatus, Spread};
pub use queue::{Books, PlanStatus, QueueStatus, ReplicationStatus};
use serde::{Deserialize, Serialize};
pub use session::{SESSIONS_QUERY, SessionPage, SessionStatus, SessionsQuery, SubscriptionStatus};
pub use topics::{SessionsStatus, TopicsStatus, WindowStatus};

/// The name of the query that [`Status`] answers.
pub const STATUS_QUERY: &str = "status";

/// A whole broker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// The broker's release.
    pub version: String,
    /// How long it has run.
    pub uptime_seconds: u64,
    /// Its native and MQTT connections that have been let in.
    pub connections: u64,
    /// How many clients it has refused for their credentials.
    pub sign_in_failures: u64,
    /// How often it has taken up its configuration again.
    pub reloads: u64,
    /// Its managers, the default one first.
    pub managers: Vec<ManagerStatus>,
    /// Every manager's queues.
    pub queues: Vec<QueueStatus>,
}

impl Status {
    /// The queue at this address: `tolls` on the first manager, or `tolls@centre`.
    pub fn queue(&self, address: &str) -> Option<&QueueStatus> {
        let (name, manager) = match address.split_once('@') {
            Some(both) => both,
            None => (address, self.managers.first()?.name.as_str()),
        };
        self.queues.iter().find(|queue| queue.name == name && queue.manager == manager)
    }

    /// The first channel of this name, whatever its manager.
    pub fn channel(&self, name: &str) -> Option<&ChannelStatus> {
        self.managers.iter().flat_map(|manager| &manager.channels).find(|channel| channel.name == name)
    }
}

/// One queue manager.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ManagerStatus {
    /// Its name.
    pub name: String,
    /// Its memory budget.
    pub memory_budget_bytes: u64,
    /// The RAM that its messages and their index take.
    pub memory_bytes: u64,
    /// Its disk budget, unless that is unlimited.
    pub disk_budget_bytes: Option<u64>,
    /// The disk that its log and store take, spare segments included.
    pub disk_bytes: u64,
    /// What needs an operator's attention.
    pub alarms: Vec<Alarm>,
    /// What was published to its topics.
    pub topics: TopicsStatus,
    /// Its sessions, taken together.
    pub sessions: SessionsStatus,
    /// Its declared pools.
    pub pools: Vec<PoolStatus>,
    /// Its declared channels, and those that other brokers have asked for.
    pub channels: Vec<ChannelStatus>,
}

/// Something that needs an operator's attention.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Alarm {
    /// Its kind, for programs: `disk-full`, `storage-failed`, `damage`, `dead-letter`, `session-target`,
    /// `overload`, `plan`, `channel`, `gap`, `cluster` or `reload`.
    pub kind: String,
    /// What happened and what to do, for people.
    pub text: String,
}

impl Alarm {
    /// An alarm of this kind.
    pub fn new(kind: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind: kind.into(), text: text.into() }
    }
}
