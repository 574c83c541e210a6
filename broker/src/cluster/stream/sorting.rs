//! Finds the partition that a message is for. Every broker must come to the same one.

use std::sync::Arc;

use mq_protocol::frame::{Backing, Envelope, OpenStream};
use mq_protocol::{Descriptor, ErrorCode, Fault, QUEUE_TOPIC, SHARED_FILTER};
use mq_routing::check_topic;
use mq_sizing::units::format_bytes;

use super::{Letter, Stream};
use crate::cluster::commons::Commons;
use crate::cluster::jobs::Part;
use crate::config::ClusterSettings;
use crate::format::digest;
use crate::shedding::share_by_key;

/// Not that of a shedding policy, or the keys that are shed first would all be in one partition.
const KEY_SEED: u64 = u64::from_le_bytes(*b"weir-key");

/// The same for all of a sender's streams, so that it keeps its order through its restarts too.
pub(super) fn home(request: &OpenStream) -> u64 {
    let seed = match request.forwarder {
        Some(forwarder) => digest(&forwarder),
        None => digest(&request.origin),
    };
    u128::from_le_bytes(seed) as u64
}

/// Where a sender's mark in one partition is kept. `is_direct` tells a queue's stream from a topics' one.
pub(super) fn mark_key(
    word: &str,
    user: &str,
    request: &OpenStream,
    is_direct: bool,
    (queue, partition): (&str, usize),
) -> String {
    let sender = request.forwarder.map_or((&*request.origin, request.epoch), |forwarder| ("", forwarder));
    format!(
        "{word}.{:032x}",
        u128::from_le_bytes(digest(&(user, sender, is_direct, queue, partition as u64)))
    )
}

/// `share` is a key's place between 0 and 1.
pub(super) fn partition_for(share: Option<f64>, home: u64, queue: usize, settings: &ClusterSettings) -> Part {
    let partitions = settings.queues[queue].partitions;
    let partition =
        share.map_or(home % u64::from(partitions), |share| (share * f64::from(partitions)) as u64);
    Part { queue, partition: partition as usize }
}

/// The cluster can only take a batch whole within one bundle.
pub(super) fn keep_together(batch: &mut [Letter]) {
    let Some(way) = batch.iter().find_map(|letter| letter.way) else { return };
    let refusal = batch.iter().find_map(|letter| letter.refusal.clone()).or_else(|| {
        let text = "an atomic batch for a replicated queue must be all for one queue and partition, and all \
                    well-formed and allowed; split it";
        let is_split = batch.iter().any(|letter| letter.way != Some(way));
        is_split.then(|| Fault::new(ErrorCode::BadMessage, text.to_owned()).into())
    });
    for letter in batch.iter_mut().filter(|_| refusal.is_some()) {
        (letter.way, letter.refusal) = (Some(way), refusal.clone());
    }
}

impl Letter {
    /// Takes its bytes out of a buffer that nobody counts.
    pub(super) fn keep_bytes(&mut self) {
        if self.envelope.backing == Backing::Unknown {
            (self.envelope.message, self.envelope.backing) = (self.envelope.keepable(true), Backing::Own);
        }
    }
}

impl Stream {
    pub(super) fn sort(&self, envelope: Envelope, commons: &Commons) -> Letter {
        let (settings, descriptor) = (&*commons.settings, Descriptor::of(&envelope.message));
        let (queue, is_routed) = match (self.queue, &descriptor) {
            (Some(queue), _) => (Some(queue), false),
            (None, Ok(descriptor)) => self
                .route(descriptor, settings)
                .map_or((None, true), |(queue, is_routed)| (Some(queue), is_routed)),
            (None, Err(_)) => (None, true),
        };
        let way = queue.map(|queue| {
            let key = settings.queues[queue].key.as_ref().zip(descriptor.as_ref().ok());
            let share = key.and_then(|(key, descriptor)| share_by_key(key, descriptor, &envelope, KEY_SEED));
            partition_for(share, self.home, queue, settings)
        });
        let refusal = queue.and_then(|queue| {
            let (code, cause) = match &descriptor {
                Ok(descriptor) if descriptor.summary().payload_bytes <= settings.max_message_bytes => {
                    return None;
                }
                Ok(_) => {
                    let most = format_bytes(settings.max_message_bytes as u64);
                    (
                        ErrorCode::TooLarge,
                        format!("the payload is over {most}; raise the broker's max_message_size"),
                    )
                }
                Err(_) if envelope.is_void() && self.is_forwarder() => {
                    (ErrorCode::Void, "this is a void".to_owned())
                }
                Err(error) => (error.code(), error.to_string()),
            };
            Some(Arc::new(Fault::new(code, format!("{}: {cause}", settings.address(queue)))))
        });
        let summary = descriptor.ok().filter(|_| way.is_some()).map(|descriptor| descriptor.summary());
        Letter {
            envelope,
            summary,
            way,
            is_routed,
            is_atomic: false,
            is_joined: false,
            arrived: commons.now,
            room: 0,
            refusal,
            is_settled: false,
            outcome: None,
        }
    }

    /// The replicated queue that a topic's message is for, and whether it may be for others too. One that is
    /// malformed or forbidden is for none, and the manager refuses it in its own words.
    fn route(&self, descriptor: &Descriptor<'_>, settings: &ClusterSettings) -> Option<(usize, bool)> {
        let topic = descriptor.topic()?;
        let found = match topic.strip_prefix(QUEUE_TOPIC) {
            Some(name) => (settings.place_of(name)?, false),
            None => {
                let mut queues = Vec::new();
                settings.routes.matches(descriptor, &mut queues);
                (*queues.first()?, true)
            }
        };
        let is_ordinary = check_topic(topic).is_ok()
            && !topic.starts_with(SHARED_FILTER)
            && !descriptor.summary().is_addressed;
        let is_allowed = self.user.as_ref().is_none_or(|user| user.may_publish(topic, &settings.manager));
        (is_ordinary && is_allowed).then_some(found)
    }
}

#[cfg(test)]
mod tests {
    use mq_protocol::Message;
    use mq_protocol::frame::Progress;

    use super::*;
    use crate::config::Source;

    /// What brokers have stored is found by these, so they may never change.
    #[test]
    fn keys_and_partitions_are_those_of_format_1() {
        let mut request =
            OpenStream::new(0, "tolls".to_owned(), "lane-3".to_owned(), 5, Progress::default(), None, None);
        let key = |request: &OpenStream| mark_key("w", "admin", request, true, ("tolls", 2));
        assert_eq!(home(&request), 0xe545_ddc0_251a_5b09);
        assert_eq!(key(&request), "w.ce1d299acdcaf54202301d2336fd4bf9");
        request.forwarder = Some(9);
        assert_eq!(home(&request), 0x7526_b7c6_cbc0_8cac);
        assert_eq!(key(&request), "w.e63310f318c4430de6b8e6fc0e2f43b3");

        let message = Message::new("").with_attribute("plate", "A-123").with_attribute("lane", 3);
        let envelope = Envelope::new(message.encode().unwrap());
        let descriptor = Descriptor::of(&envelope.message).unwrap();
        let share =
            |name: &str| share_by_key(&Source::Attribute(name.into()), &descriptor, &envelope, KEY_SEED);
        assert_eq!(["plate", "lane"].map(|name| (share(name).unwrap() * 256.0) as u32), [230, 225]);
    }
}
