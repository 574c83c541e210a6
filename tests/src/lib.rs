//! What the whole-system tests and the benchmarks share. Everything here listens and connects on loopback.

mod authority;
mod browser;
mod cluster;
mod device;
mod fleet;
mod http;
mod memory;
mod numbered;
mod programs;
mod relay;
mod road;
mod site;
mod storm;
mod uplink;
mod wire;

pub use authority::Authority;
pub use browser::Browser;
pub use cluster::Cluster;
pub use device::{Device, MQTT, hello, packet};
pub use fleet::{announce, enrol, orders, vehicle};
pub use http::{Http, Reply};
pub use memory::anonymous_bytes;
pub use numbered::{drain, fill, number_of, numbered, take};
pub use programs::{installed, program};
pub use relay::Relay;
pub use road::{Faults, Road};
pub use site::{Site, password_of, soon};
pub use storm::Storm;
pub use uplink::Uplink;
pub use wire::Wire;
