//! The `mq` program, against stand-ins for a broker.

mod bench;
mod get;
#[path = "../mock/mod.rs"]
mod mock;
mod put;
mod run;
mod sessions;
mod spool;
mod status;
mod topics;
mod usage;
