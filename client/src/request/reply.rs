//! The replying side.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::sync::lock;
use crate::{Client, Error, Message, Publisher, Receipt, Result};

const KEPT_PUBLISHERS: usize = 128;

/// Publishers to the reply queues used last, the latest first, so that a reply need not open a stream.
#[derive(Default)]
pub(crate) struct ReplyPublishers(Mutex<VecDeque<Publisher>>);

impl ReplyPublishers {
    pub(crate) async fn publish(
        &self,
        client: &Client,
        request: &Message,
        mut reply: Message,
    ) -> Result<Receipt> {
        let queue = match (&request.reply_to, &request.reply_topic) {
            (Some(queue), _) => queue,
            (None, Some(topic)) => {
                reply.topic = Some(topic.clone());
                mq_protocol::TOPICS
            }
            (None, None) => {
                return Err(Error::Invalid("the message has no reply_to; reply only to requests".into()));
            }
        };
        reply.correlation_id.clone_from(&request.correlation_id);
        self.publisher(client, queue)?.publish(reply).await
    }

    fn publisher(&self, client: &Client, queue: &str) -> Result<Publisher> {
        let mut kept = lock(&self.0);
        let found = kept.iter().position(|publisher| publisher.queue() == queue);
        let publisher =
            found.and_then(|index| kept.remove(index)).map_or_else(|| client.publisher(queue), Ok)?;
        kept.truncate(KEPT_PUBLISHERS - 1);
        kept.push_front(publisher.clone());
        Ok(publisher)
    }
}
