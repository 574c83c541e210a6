//! Streaming data objects: objects that leave RAM while they are idle, and come back when they are used.
//!
//! An object is *absent*, *ready* in RAM, or *inactive* in a store. A `Container` moves objects of any serde type
//! between those states, by space and by time:
//!
//! ```
//! # #[cfg(not(feature = "embedded"))] fn main() {}
//! # #[cfg(feature = "embedded")] #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::time::Duration;
//! use mq_sdo::store::EmbeddedStore;
//! use mq_sdo::{Container, State};
//!
//! #[derive(Default, serde::Serialize, serde::Deserialize)]
//! struct Vehicle {
//!     crossings: u32,
//! }
//!
//! # let folder = tempfile::tempdir()?;
//! let vehicles = Container::<Vehicle>::builder()
//!     .max_objects(10_000)
//!     .idle_after(Duration::from_secs(30))
//!     .save_every(Duration::from_secs(5))
//!     .open(EmbeddedStore::new(folder.path().join("vehicles.redb")))
//!     .await?;
//!
//! vehicles.get_or_create("A-123", Vehicle::default).await?.crossings += 1;
//! vehicles.deactivate("A-123").await?;
//! assert_eq!(vehicles.state("A-123").await?, State::Inactive);
//! assert_eq!(vehicles.read("A-123", |vehicle| vehicle.crossings).await?, Some(1));
//! vehicles.close().await?;
//! # Ok(()) }
//! ```
//!
//! A failed save keeps the object in RAM, and a failed load is an error. A crash of the application loses the
//! changes since each object was last saved. `docs/sdo.md` has the details.
//!
//! | Feature | Adds |
//! |---|---|
//! | `container` | `Container` and the `Store` trait, on tokio |
//! | `embedded` (default) | a store in one file |
//! | `mysql` | a store in MySQL or MariaDB |

#[cfg(feature = "container")]
mod container;
mod roster;
#[cfg(feature = "container")]
pub mod store;

#[cfg(all(feature = "container", any(test, feature = "fuzzing")))]
#[doc(hidden)]
pub use container::fuzzing;
#[cfg(feature = "container")]
pub use container::{Builder, Container, Error, Guard, HookError, Object, Saved, State, Stats};
pub use mq_sizing::window::Outlook;
// For `mq-broker`, which saves its sessions in transactions of its own. These may change in any release.
#[doc(hidden)]
pub use roster::{Policy, Roster, Usage, Window};
