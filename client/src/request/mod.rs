//! Request and reply, on top of a publisher and a consumer.

mod reply;
mod requester;

pub(crate) use reply::ReplyPublishers;
pub use requester::Requester;
