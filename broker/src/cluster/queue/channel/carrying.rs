//! Numbers a channel's messages, sends them, and settles them by their answers.

use mq_protocol::frame::{Envelope, Receipts};
use mq_protocol::hop;

use super::{Carried, HangUp, Link, Queue, breach};
use crate::cluster::commons::Commons;
use crate::cluster::partition::{Fate, Tenancy};
use crate::compression::Packed;
use crate::manager::clipped;
use crate::manager::io::delivery_cost;

impl Queue {
    pub(super) fn answered(
        &mut self,
        link: &mut Link,
        receipts: &Receipts,
        commons: &mut Commons,
    ) -> Result<(), HangUp> {
        let is_sent = link.flow.has_sent(receipts.runs.iter().map(|run| u64::from(run.count)).sum());
        let outbox = link
            .outbox
            .as_mut()
            .filter(|_| is_sent)
            .ok_or_else(|| breach("it answers messages that were not sent"))?;
        let mut answers = Vec::new();
        outbox.receipts(receipts, |(), answer| answers.push(answer)).map_err(breach)?;
        let is_blocked = answers.is_empty() && !receipts.detail.is_empty();
        self.channel.trouble = is_blocked.then(|| ("blocked", clipped(&receipts.detail).to_owned()));
        self.channel.confirmed_at =
            link.flow.confirm(answers.len(), commons.now).map(|_| commons.now).or(self.channel.confirmed_at);
        for (answer, carried) in answers.into_iter().zip(link.carried.range_mut(link.answered..)) {
            (link.answered, link.loaded) = (link.answered + 1, link.loaded - 1);
            match answer
                .map(|_| Fate::Acked)
                .or_else(|fault| carried.unfit.take().unwrap_or(Err(fault.to_string())))
            {
                Ok(fate) => carried.fate = Some(fate),
                Err(reason) => self.parked.push_back(((0, carried.grip), clipped(&reason).into())),
            }
        }
        Ok(())
    }

    /// A message's fate and the bookmark that passes it go into the same commit.
    pub(super) fn settle_carried(&mut self, link: &mut Link) {
        let first = &mut self.partitions[0];
        let (Tenancy::Held(bookmark), Some(outbox)) = (&mut first.tenancy, &mut link.outbox) else { return };
        while let Some(Carried { grip, fate: Some(fate), .. }) =
            link.carried.pop_front_if(|own| own.fate.is_some())
        {
            first.holdings.settle(grip, fate);
            link.answered -= 1;
            bookmark.confirmed += 1;
            bookmark.forwarded += u64::from(matches!(fate, Fate::Acked));
        }
        bookmark.stored = outbox.progress().stored.min(bookmark.confirmed);
        bookmark.set_ticket(outbox.ticket());
        outbox.secure(first.register.bookmark.confirmed);
    }

    /// Numbers the next messages, and puts those whose numbers the register has into the outbox.
    pub(super) fn stamp(&mut self, link: &mut Link, commons: &mut Commons) {
        while self.partitions[0].may_forward()
            && (link.unknown > 0 || link.flow.wants_more(None, commons.now))
            && let Some(bytes) =
                self.partitions[0].holdings.peek().map(|held| held.packed.envelope.message.len())
            && let Some(grip) = self.partitions[0].holdings.take()
        {
            link.carried.push_back(Carried { grip, unfit: None, fate: None });
            if link.unknown == 0 {
                link.flow.take(delivery_cost(bytes), commons.now);
                continue;
            }
            (link.unknown, link.answered) = (link.unknown - 1, link.answered + 1);
            let reason = "unknown: it was sent, and the far end can no longer tell whether it arrived";
            self.parked.push_back(((0, grip), reason.into()));
        }
        let (mark, first) = (self.mark(), &mut self.partitions[0]);
        let (Tenancy::Held(bookmark), Some(outbox)) = (&mut first.tenancy, &mut link.outbox) else { return };
        bookmark.sent = bookmark.sent.max(bookmark.confirmed + link.carried.len() as u64);
        let durable = first.register.bookmark;
        let stamped = if durable.ticket() == bookmark.ticket() {
            durable.sent.saturating_sub(bookmark.confirmed)
        } else {
            0
        };
        for carried in link.carried.iter_mut().take(stamped as usize).skip(link.answered + link.loaded) {
            if link.flow.messages.as_ref().is_some_and(|pacer| !commons.is_due(pacer.ready_at())) {
                break;
            }
            let Some(held) = self.partitions[0].holdings.get(carried.grip) else { break };
            link.flow.messages.iter_mut().for_each(|pacer| pacer.spend(1, commons.now));
            let hopped = match self.staleness(&held, commons) {
                Some(fate) => Err(Ok(fate)),
                None => hop(&held.packed.envelope.message, mark, commons.wall.since(held.accepted))
                    .map_err(|error| Err(error.to_string())),
            };
            let envelope =
                hopped.map(|message| Envelope::new(message).with_weight(held.packed.envelope.weight));
            carried.unfit = envelope.as_ref().err().cloned();
            outbox.push_envelope(envelope.unwrap_or_else(|_| Envelope::void()), ());
            link.loaded += 1;
        }
    }

    pub(super) fn send_frames(&mut self, link: &mut Link, commons: &mut Commons) {
        let Some(outbox) = &mut link.outbox else { return };
        while !outbox.is_empty() && link.flow.bytes.is_none_or(|pacer| commons.is_due(pacer.ready_at())) {
            outbox.set_batch_bytes(link.flow.frame_bytes(None));
            let Some(publish) = outbox.next_publish(|(), _| {}) else { return };
            let start = (publish.first - outbox.progress().confirmed) as usize;
            let places = start..start + publish.messages.len();
            let Packed { frame, wire_bytes, plain_bytes } = Packed::of(publish, link.request.terms.compress);
            link.flow.send(places, wire_bytes, commons.now);
            self.channel.sent_bytes += wire_bytes;
            self.channel.plain_bytes += plain_bytes;
            commons.send(link.peer, frame);
        }
    }
}
