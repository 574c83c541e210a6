//! A client's subscriptions, and what they make of a message.
//!
//! Its session has them all, with their options, so that they come back with it. Those to queues and groups match no
//! topic there. Their messages come by a *feed*: a consumer of their own.

use mq_mqtt::{Qos, SubscriptionOptions};
use mq_protocol::frame::{Handle, Subscription};
use mq_routing::Filter;

use super::{Conversation, SESSION};
use crate::listener::mqtt::names::Wanted;
use crate::listener::mqtt::translation::Translation;

#[derive(Clone, Debug)]
pub(super) struct Own {
    pub(super) filter: Filter,
    pub(super) options: SubscriptionOptions,
    pub(super) id: Option<u32>,
    pub(super) feed: Option<Handle>,
}

impl Own {
    pub(super) fn restore(saved: &Subscription) -> Option<Self> {
        let (filter, options) =
            (Filter::parse(&saved.filter).ok()?, SubscriptionOptions::from_byte(saved.options as u8)?);
        Some(Self { filter, options, id: Some((saved.options >> 8) as u32).filter(|&id| id > 0), feed: None })
    }

    pub(super) fn saved(&self) -> Subscription {
        let mut saved = Subscription::from(self.filter.as_str());
        saved.options = u64::from(self.id.unwrap_or(0)) << 8 | u64::from(self.options.to_byte());
        saved
    }

    pub(super) fn wanted(&self) -> Wanted<'_> {
        Wanted::of(self.filter.as_str()).unwrap_or(Wanted::Topics)
    }
}

/// How a client is to have a message.
#[derive(Debug, Default)]
pub(super) struct Grant<'a> {
    pub(super) qos: Qos,
    pub(super) retain: bool,
    pub(super) ids: Vec<u32>,
    /// The filter by which it takes a queue's messages, whatever their topics.
    pub(super) queue: Option<&'a str>,
}

impl Conversation<'_> {
    /// None if no subscription wants it any more, or it is the client's own and they do not want those.
    pub(super) fn grant(
        &self,
        handle: Handle,
        message: &Translation,
        may_have_it: bool,
    ) -> Option<Grant<'_>> {
        let (publish, is_copy) = (&message.publish, message.is_addressed);
        let is_local =
            !is_copy && handle == SESSION && message.source.as_deref() == Some(&self.guest.client_id);
        let covers = |own: &&Own| match handle {
            SESSION => own.feed.is_none() && own.filter.matches(&publish.topic),
            feed => own.feed == Some(feed),
        };
        let mut covering = self.subscriptions.iter().filter(covers).peekable();
        if covering.peek().is_none() {
            // An exchange that has begun is finished.
            return (may_have_it && handle == SESSION)
                .then(|| Grant { qos: publish.qos, ..Grant::default() });
        }
        let mut grant: Option<Grant<'_>> = None;
        for own in covering.filter(|own| !(is_local && own.options.no_local)) {
            let grant = grant.get_or_insert_default();
            grant.qos = grant.qos.max(own.options.qos.min(publish.qos));
            grant.retain |= is_copy || (publish.retain && own.options.retain_as_published);
            grant.ids.extend(own.id);
            grant.queue =
                (handle != SESSION && matches!(own.wanted(), Wanted::Queue(_))).then(|| own.filter.as_str());
        }
        grant
    }
}
