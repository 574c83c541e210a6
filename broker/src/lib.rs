//! The WeirMQ broker.

mod config;
mod format;
mod time;

pub use config::{Config, ConfigError, Report};
