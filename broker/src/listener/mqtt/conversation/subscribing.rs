//! SUBSCRIBE and UNSUBSCRIBE, each of which is answered once it is durable.

use mq_mqtt::{
    ByteString, Qos, Reason, RetainHandling, ServerPacket, SubAck, Subscribe, SubscriptionOptions,
    Unsubscribe,
};
use mq_protocol::frame::{self, Close, Handle, Manner, OpenConsumer, OpenSession, Terms};
use mq_protocol::{ErrorCode, Fault};
use mq_routing::Filter;

use super::subscriptions::Own;
use super::{Conversation, SESSION, dismissal};
use crate::listener::mqtt::names::{self, Wanted};
use crate::listener::mqtt::reason_for;
use crate::manager::io::CatchUp;

#[derive(Debug)]
pub(super) struct Change {
    packet_id: u16,
    stage: Stage,
    /// For SUBSCRIBE each filter's subscription or refusal, and for UNSUBSCRIBE none.
    added: Vec<Result<Own, Reason>>,
    removed: Vec<String>,
    /// The text of the first refusal.
    problem: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
enum Stage {
    /// The client's earlier publishes come first, so that what it has retained is there.
    Waiting,
    /// These feeds are being opened.
    Opening(Vec<Handle>),
    /// It is the session's turn, once no barrier is in the way.
    Due,
    Saving,
}

impl Conversation<'_> {
    pub(super) fn subscribe(&mut self, Subscribe { packet_id, subscription_id, filters, .. }: Subscribe) {
        let added = filters
            .iter()
            .map(|(filter, options)| self.consider(filter, *options, subscription_id))
            .collect();
        self.begin_change(packet_id, added, Vec::new());
    }

    pub(super) fn unsubscribe(&mut self, Unsubscribe { packet_id, filters, .. }: Unsubscribe) {
        self.begin_change(packet_id, Vec::new(), filters.into_iter().map(String::from).collect());
    }

    fn begin_change(&mut self, packet_id: u16, added: Vec<Result<Own, Reason>>, removed: Vec<String>) {
        self.change =
            Some(Box::new(Change { packet_id, stage: Stage::Waiting, added, removed, problem: None }));
        self.advance_change();
    }

    fn consider(&self, text: &str, mut options: SubscriptionOptions, id: Option<u32>) -> Result<Own, Reason> {
        let (filter, wanted) =
            Filter::parse(text).ok().zip(Wanted::of(text)).ok_or(Reason::TOPIC_FILTER_INVALID)?;
        let reach = if let Wanted::Share(shared) = wanted { shared } else { text };
        if self.door.settings.deny_subscribe.iter().any(|denied| denied.matches(reach)) {
            return Err(Reason::UNSPECIFIED_ERROR);
        }
        // The manager would refuse all the packet's filters for this one.
        if self.guest.user.as_ref().is_some_and(|user| !user.may_subscribe(reach)) {
            return Err(Reason::NOT_AUTHORIZED);
        }
        // What a competing consumer leaves goes to another, and QoS 2 would forbid that.
        if wanted != Wanted::Topics {
            options.qos = options.qos.min(Qos::AtLeastOnce);
        }
        Ok(Own { filter, options, id, feed: None })
    }

    fn place_of(&self, filter: &str) -> Option<usize> {
        self.subscriptions.iter().position(|own| own.filter.as_str() == filter)
    }

    /// Joins the consumers of a subscription's queue or group, if it has one. A new feed is sent nothing until the
    /// subscription stands.
    pub(super) fn open_feed(&mut self, own: &Own) -> Option<Handle> {
        let (handle, credit) =
            (self.next_feed, if self.change.is_some() { 0 } else { self.guest.window.into() });
        let frame = match own.wanted() {
            Wanted::Topics => return None,
            Wanted::Queue(name) => OpenConsumer::new(handle, self.door.address(name), credit).into(),
            Wanted::Share(shared) => {
                let member =
                    (self.guest.expiry_seconds > 0).then(|| names::membership(&self.guest.client_id).into());
                let (wanted, terms) =
                    ([shared.into()].into_iter().chain(member), Some(self.guest.expiry_ms()));
                let group = self.door.address(&names::group_session(own.filter.as_str()));
                let mut open = OpenSession::new(
                    handle,
                    group,
                    credit,
                    false,
                    Terms::new(terms, None, None, None),
                    wanted.collect(),
                );
                open.manner = Manner::Shared;
                open.into()
            }
        };
        self.frames.push(frame);
        self.next_feed = handle.checked_add(1).unwrap_or(super::FIRST_FEED);
        Some(handle)
    }

    fn close_feed(&mut self, own: &Own) {
        let Some(handle) = own.feed else { return };
        self.deliveries.give_back(|of| of == handle);
        if let Wanted::Share(_) = own.wanted() {
            self.frames.push(
                frame::Subscribe::new(handle, Vec::new(), vec![names::membership(&self.guest.client_id)])
                    .into(),
            );
        }
        self.frames.push(Close::new(handle, 0).into());
    }

    /// A feed has opened, or with a fault has failed.
    pub(super) fn feed_opened(&mut self, handle: Handle, fault: Option<Fault>) {
        let is_new = |own: &&mut Result<Own, _>| own.as_ref().is_ok_and(|own| own.feed == Some(handle));
        if let Some(Change { stage: Stage::Opening(opening), added, problem, .. }) =
            self.change.as_deref_mut()
            && opening.contains(&handle)
        {
            opening.retain(|&other| other != handle);
            if let Some(fault) = fault {
                added.iter_mut().filter(is_new).for_each(|own| *own = Err(filter_reason(&fault)));
                problem.get_or_insert(fault.text);
            }
        } else if let Some(fault) = fault {
            if !matches!(fault.code, ErrorCode::NoSuchQueue | ErrorCode::Forbidden) {
                // The client cannot be told in any other way, and its next connection opens the feed again.
                return self.fail(dismissal(&fault));
            }
            tracing::info!(client = ?self.guest.client_id, "a subscription gets no more messages: {fault}");
            self.subscriptions.iter_mut().for_each(|own| _ = own.feed.take_if(|feed| *feed == handle));
        }
    }

    pub(super) fn advance_change(&mut self) {
        if self.change.as_ref().is_some_and(|change| change.stage == Stage::Waiting) && self.is_published() {
            self.open_feeds();
        }
        let Some(change) = &mut self.change else { return };
        if change.stage == Stage::Opening(Vec::new()) {
            change.stage = Stage::Due;
        }
        if change.stage == Stage::Due && !self.deliveries.is_syncing() {
            let add = change.added.iter().flatten().map(Own::saved).collect();
            self.frames.push(frame::Subscribe::new(SESSION, add, change.removed.clone()).into());
            change.stage = Stage::Saving;
        }
    }

    fn open_feeds(&mut self) {
        let mut added =
            self.change.as_mut().map(|change| std::mem::take(&mut change.added)).unwrap_or_default();
        let mut opening = Vec::new();
        for place in 0..added.len() {
            let (earlier, [Ok(own), ..]) = added.split_at_mut(place) else { continue };
            let mut known = self.subscriptions.iter().chain(earlier.iter().flatten());
            own.feed = known.find_map(|other| other.feed.filter(|_| other.filter == own.filter));
            if own.feed.is_none() {
                own.feed = self.open_feed(own);
                opening.extend(own.feed);
            }
        }
        if let Some(change) = &mut self.change {
            (change.added, change.stage) = (added, Stage::Opening(opening));
        }
    }

    /// Whether the session's next answer is a change's. If not, it is a barrier's.
    pub(super) fn is_saving(&self) -> bool {
        self.change.as_ref().is_some_and(|change| change.stage == Stage::Saving)
    }

    pub(super) fn session_answered(&mut self, fault: Option<Fault>) {
        let Some(change) = self.change.take_if(|change| change.stage == Stage::Saving) else {
            return self.synced();
        };
        let Change { packet_id, added, removed, problem, .. } = *change;
        let packet = if added.is_empty() { ServerPacket::UnsubAck } else { ServerPacket::SubAck };
        let mut reasons: Vec<_> = removed.iter().map(|filter| self.remove(filter)).collect();
        reasons.extend(
            added
                .into_iter()
                .map(|own| self.add(own?, fault.as_ref()))
                .map(|own| own.unwrap_or_else(|why| why)),
        );
        let text = fault.map(|fault| fault.text).or(problem).filter(|_| self.guest.wants_problems);
        let answer = |reason_string: Option<ByteString>| {
            packet(SubAck { packet_id, reasons: reasons.clone(), reason_string })
        };
        self.say(self.guest.fitting(answer, text.as_deref()));
    }

    fn add(&mut self, own: Own, fault: Option<&Fault>) -> Result<Reason, Reason> {
        let place = self.place_of(own.filter.as_str());
        let new_feed =
            own.feed.filter(|_| place.is_none_or(|place| self.subscriptions[place].feed != own.feed));
        if let Some(fault) = fault {
            new_feed.into_iter().for_each(|_| self.close_feed(&own));
            return Err(filter_reason(fault));
        }
        new_feed.into_iter().for_each(|feed| self.deliveries.add_credit(feed, self.guest.window.into()));
        let is_asked_for = match own.options.retain_handling {
            RetainHandling::Always => true,
            RetainHandling::IfNew => place.is_none(),
            RetainHandling::Never => false,
        };
        let is_under_way = self.catch_ups.iter().skip(1).any(|request| request.filter == own.filter);
        if is_asked_for && !is_under_way && own.wanted() == Wanted::Topics {
            self.catch_ups.push_back(CatchUp {
                session: self.guest.session().into(),
                filter: own.filter.clone(),
                after: None,
            });
        }
        let granted = Reason::granted(own.options.qos);
        self.subscriptions.reserve_exact(1);
        self.subscriptions.push(own);
        place.into_iter().for_each(|place| drop(self.subscriptions.swap_remove(place)));
        Ok(granted)
    }

    fn remove(&mut self, filter: &str) -> Reason {
        let Some(place) = self.place_of(filter) else { return Reason::NO_SUBSCRIPTION_EXISTED };
        let own = self.subscriptions.swap_remove(place);
        self.close_feed(&own);
        // The first may be with the manager just now.
        let mut is_first = true;
        self.catch_ups.retain(|request| std::mem::take(&mut is_first) || request.filter != own.filter);
        Reason::SUCCESS
    }
}

fn filter_reason(fault: &Fault) -> Reason {
    match reason_for(fault.code) {
        Reason::TOPIC_NAME_INVALID => Reason::TOPIC_FILTER_INVALID,
        reason => reason,
    }
}
