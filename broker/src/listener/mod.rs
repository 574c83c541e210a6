//! Listeners, which translate a protocol into the managers' frames and back.

mod accept;
mod buffers;
pub(crate) mod http;
mod inbound;
pub(crate) mod mqtt;
pub(crate) mod native;
mod open_files;
mod router;

pub(crate) use self::accept::Entrance;
pub(crate) use self::buffers::Buffers;
pub(crate) use self::open_files::Reserve;
pub(crate) use self::router::Router;
