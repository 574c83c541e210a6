//! What an operator sees and does.

mod backup;
mod console;
mod http;
pub(crate) mod monitoring;
mod package;
mod queues;
mod running;

pub(crate) const HTTP: &str = "listen.http = '127.0.0.1:0'\n";
