//! Numbers a channel's messages, and settles them by their answers.

use mq_protocol::frame::Envelope;
use mq_protocol::{Fault, Receipt, hop};

use super::{Carried, Load, Queue};
use crate::channel::{Sender, unknown_fate};
use crate::cluster::commons::Commons;
use crate::cluster::partition::{Fate, Tenancy};
use crate::dead_letter::clipped;
use crate::manager::io::delivery_cost;

impl Queue {
    pub(super) fn answered(&mut self, load: &mut Load, answers: Vec<Result<Receipt, Fault>>) {
        for (answer, carried) in answers.into_iter().zip(load.carried.range_mut(load.answered..)) {
            (load.answered, load.loaded) = (load.answered + 1, load.loaded - 1);
            match answer
                .map(|_| Fate::Acked)
                .or_else(|fault| carried.unfit.take().unwrap_or(Err(fault.to_string())))
            {
                Ok(fate) => carried.fate = Some(fate),
                Err(reason) => self.parked.push_back(((0, carried.grip), clipped(&reason).into())),
            }
        }
    }

    /// A message's fate and the bookmark that passes it go into the same commit.
    pub(super) fn settle_carried(&mut self, Sender { outbox, .. }: &mut Sender, load: &mut Load) {
        let first = &mut self.partitions[0];
        let Tenancy::Held(bookmark) = &mut first.tenancy else { return };
        while let Some(Carried { grip, fate: Some(fate), .. }) =
            load.carried.pop_front_if(|own| own.fate.is_some())
        {
            first.holdings.settle(grip, fate);
            load.answered -= 1;
            bookmark.confirmed += 1;
            bookmark.forwarded += u64::from(matches!(fate, Fate::Acked));
        }
        bookmark.stored = outbox.progress().stored.min(bookmark.confirmed);
        bookmark.set_ticket(outbox.ticket());
        outbox.secure(first.register.bookmark.confirmed);
    }

    /// Numbers the next messages, and puts those whose numbers the register has into the outbox.
    pub(super) fn stamp(
        &mut self,
        Sender { mark, outbox, flow, .. }: &mut Sender,
        load: &mut Load,
        commons: &mut Commons,
    ) {
        while self.partitions[0].may_forward()
            && (load.unknown > 0 || flow.wants_more(None, commons.now))
            && let Some(bytes) =
                self.partitions[0].holdings.peek().map(|held| held.packed.envelope.message.len())
            && let Some(grip) = self.partitions[0].holdings.take()
        {
            load.carried.push_back(Carried { grip, unfit: None, fate: None });
            if load.unknown == 0 {
                flow.take(delivery_cost(bytes), commons.now);
                continue;
            }
            (load.unknown, load.answered) = (load.unknown - 1, load.answered + 1);
            self.parked.push_back(((0, grip), unknown_fate().to_string().into()));
        }
        let first = &mut self.partitions[0];
        let Tenancy::Held(bookmark) = &mut first.tenancy else { return };
        bookmark.sent = bookmark.sent.max(bookmark.confirmed + load.carried.len() as u64);
        let durable = first.register.bookmark;
        let stamped = if durable.ticket() == bookmark.ticket() {
            durable.sent.saturating_sub(bookmark.confirmed)
        } else {
            0
        };
        for carried in load.carried.iter_mut().take(stamped as usize).skip(load.answered + load.loaded) {
            let Some(held) = self.partitions[0].holdings.get(carried.grip) else { break };
            if let Err(turn) = flow.pace(commons.now) {
                return commons.wake_by(turn);
            }
            let hopped = match self.staleness(&held, commons) {
                Some(fate) => Err(Ok(fate)),
                None => hop(&held.packed.envelope.message, *mark, commons.wall.since(held.accepted))
                    .map_err(|error| Err(error.to_string())),
            };
            let envelope =
                hopped.map(|message| Envelope::new(message).with_weight(held.packed.envelope.weight));
            carried.unfit = envelope.as_ref().err().cloned();
            outbox.push_envelope(envelope.unwrap_or_else(|_| Envelope::void()), ());
            load.loaded += 1;
        }
    }
}
