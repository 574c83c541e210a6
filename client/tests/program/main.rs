//! The `mq` program, against stand-ins for a broker.

mod bench;
mod get;
#[path = "../mock/mod.rs"]
mod mock;
mod put;
mod run;
mod status;
mod usage;
