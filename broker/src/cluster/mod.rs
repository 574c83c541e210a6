//! Replicated queues. `docs/cluster.md` explains the method.
//!
//! A manager that has any gets a *gateway* beside it. That speaks a manager's frames, so the listeners serve both alike,
//! and it is a client of the manager for whatever is local. The manager knows nothing of it.
//!
//! ```text
//! listener -> gateway: stream -> queue -> partition -> jobs -> engine -> cluster
//!                        `-> manager: sessions, local queues, dead letters
//! ```

mod commons;
mod dead_letters;
#[cfg_attr(not(feature = "cluster"), expect(dead_code, reason = "only a real engine reads what it is asked"))]
pub(crate) mod engine;
pub(crate) mod format;
mod gateway;
mod inquiries;
pub(crate) mod jobs;
mod partition;
mod queue;
mod stream;

pub(crate) use self::gateway::Gateway;
pub(crate) use self::partition::{Order, OrderId};
