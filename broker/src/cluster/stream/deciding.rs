//! Decides a stream's letters in order, and hands them to their legs.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use mq_protocol::{ErrorCode, Fault, Outcome, Receipt};

use super::sorting::mark_key;
use super::{End, Letter, Scene, Stream};
use crate::cluster::format::Packed;
use crate::cluster::jobs::Part;
use crate::cluster::partition::{Item, Leg, LegId, REPLICATED};
use crate::cluster::queue::{Admission, Hitch};

/// The first words of the keys of forwarders to queues, whose accounts are listed, and of other senders.
pub(crate) const FORWARDER: &str = "forwarder";
const SENDER: &str = "sender";

/// Whether the stream goes on to its next letter.
type Progress = ControlFlow<()>;
const GO_ON: Progress = ControlFlow::Continue(());
const WAIT: Progress = ControlFlow::Break(());

impl Stream {
    pub(super) fn decide(&mut self, scene: &mut Scene<'_>) -> Result<(), End> {
        let is_overtaken = |part: &Part| {
            let legs = &scene.queues[part.queue].partitions[part.partition].legs;
            legs.get(LegId::Of(self.id)).is_some_and(|leg| leg.is_overtaken)
        };
        if self.legs.iter().any(is_overtaken) {
            let text = "another connection has this stream, on this broker or another".to_owned();
            return Err(Some(Fault::new(ErrorCode::TakenOver, text)));
        }
        while self.decided < self.end() && self.decide_next(scene).is_continue() {}
        Ok(())
    }

    fn decide_next(&mut self, scene: &mut Scene<'_>) -> Progress {
        let index = (self.decided - self.first) as usize;
        let envelope = &self.letters[index].envelope;
        let (token, is_release) = (envelope.token, envelope.token.is_some() && envelope.is_void());
        if envelope.is_chained && self.broken_by.is_some() {
            self.letters[index].refusal.clone_from(&self.broken_by);
        }
        if let Some(token) = token.filter(|_| is_release) {
            self.letters[index].way = self.find_token(token, scene)?;
        }
        let Some(part) = self.letters[index].way else {
            let refusal = self.letters[index].refusal.as_ref().map(|fault| Outcome::Refused(fault.code));
            return self.pass_by(index, refusal);
        };
        if token.is_some() {
            self.take_own_legs(index)?;
        }
        let (number, confirmed) = (self.decided, self.confirmed);
        let leg = self.leg(part, scene);
        if !leg.is_open() {
            return WAIT;
        }
        if std::mem::take(&mut leg.wants_proof) {
            self.let_go(scene.rooms);
            return WAIT;
        }
        leg.confirm(confirmed);
        if let Some(outcome) = leg.recall(number, token).filter(|_| !is_release) {
            return self.pass_by(index, Some(outcome));
        }
        if token.is_some() && !is_release && !leg.has_room_for_token() {
            let text = "too many messages await their release; finish the earlier ones".to_owned();
            self.letters[index].refusal = Some(Fault::new(ErrorCode::LimitReached, text).into());
        }
        let end = index + 1 + self.letters.range(index + 1..).take_while(|letter| letter.is_joined).count();
        match &self.letters[index].refusal {
            _ if is_release => self.hand_over(index, part, REPLICATED, None, scene),
            Some(fault) => self.refuse(index..end, part, fault.clone(), scene),
            None => return self.admit(index..end, part, scene),
        }
        GO_ON
    }

    fn admit(&mut self, unit: Range<usize>, part: Part, scene: &mut Scene<'_>) -> Progress {
        let Scene { queues, commons, .. } = scene;
        let messages =
            self.letters.range(unit.clone()).filter_map(|letter| Some((&letter.envelope, letter.summary?)));
        let lot = self.id.rotate_right(24) ^ self.decided ^ commons.seat;
        let admission = match queues[part.queue].admit(messages, lot, part.partition) {
            Ok(admission) => admission,
            Err(Hitch::Unknown) => return WAIT,
            Err(Hitch::Never(fault)) => {
                self.refuse(unit, part, fault.into(), scene);
                return GO_ON;
            }
            Err(Hitch::Full(fault, patience)) => {
                let Letter { arrived, envelope, .. } = &self.letters[unit.start];
                if self.is_forwarder() || !commons.is_due(*arrived.max(&self.admitted_at) + patience) {
                    self.obstacle = fault.text;
                    return WAIT;
                }
                let fault = Arc::new(fault);
                self.broken_by = self.broken_by.take().or(envelope.is_chained.then(|| fault.clone()));
                self.refuse(unit, part, fault, scene);
                return GO_ON;
            }
        };
        self.admitted_at = commons.now;
        let outcome =
            if admission == Admission::Kept { REPLICATED } else { Outcome::Accepted(Receipt::Shed) };
        unit.for_each(|index| self.hand_over(index, part, outcome, Some(admission), scene));
        GO_ON
    }

    fn refuse(&mut self, unit: Range<usize>, part: Part, fault: Arc<Fault>, scene: &mut Scene<'_>) {
        for index in unit {
            self.letters[index].refusal = Some(fault.clone());
            self.hand_over(index, part, Outcome::Refused(fault.code), None, scene);
        }
    }

    /// Decides the next letter, which needs nothing of the cluster.
    fn pass_by(&mut self, index: usize, outcome: Option<Outcome>) -> Progress {
        (self.letters[index].is_settled, self.letters[index].outcome) = (true, outcome);
        self.note_decided(index);
        GO_ON
    }

    /// Decides the next letter, and leaves the rest to its leg.
    fn hand_over(
        &mut self,
        index: usize,
        part: Part,
        outcome: Outcome,
        admission: Option<Admission>,
        scene: &mut Scene<'_>,
    ) {
        let (letter, queue) = (&self.letters[index], &mut scene.queues[part.queue]);
        let (weight, band) = queue.arrive(letter.envelope.weight, admission, scene.commons.now);
        let packed = letter.summary.filter(|_| admission == Some(Admission::Kept));
        let item = Item {
            stream: self.id,
            number: self.decided,
            outcome,
            packed: packed.map(|summary| Packed {
                envelope: letter.envelope.clone().with_weight(weight),
                summary,
                band,
            }),
            shed: admission.and_then(Admission::reason).map(|reason| (reason, band)),
            token: letter.envelope.token.filter(|_| outcome == REPLICATED),
            is_joined: letter.is_joined,
        };
        queue.partitions[part.partition].legs.push(self.leg_id(), item);
        self.note_decided(index);
    }

    fn note_decided(&mut self, index: usize) {
        let Letter { envelope, way, .. } = &self.letters[index];
        match envelope.token {
            Some(token) if envelope.is_void() => _ = self.tokens.remove(&token),
            Some(token) => _ = self.tokens.insert(token, *way),
            None => {}
        }
        self.decided += 1;
        self.obstacle.clear();
    }

    /// Tokens are in a sender's own marks. What it has in the common legs must arrive first, or it would be overtaken.
    fn take_own_legs(&mut self, index: usize) -> Progress {
        self.has_own_legs = self.has_own_legs || self.letters.range(..index).all(|letter| letter.is_settled);
        if self.has_own_legs { GO_ON } else { WAIT }
    }

    /// The partition that has a token. One that was taken on an earlier connection could be in any.
    fn find_token(&mut self, token: u16, scene: &mut Scene<'_>) -> ControlFlow<(), Option<Part>> {
        if self.tokens.contains_key(&token) || self.request.epoch == 0 {
            return ControlFlow::Continue(self.tokens.get(&token).copied().flatten());
        }
        self.take_own_legs((self.decided - self.first) as usize)?;
        let parts: Vec<_> = scene.queues.iter().flat_map(|queue| queue.parts()).collect();
        if parts.iter().filter(|&&part| !self.leg(part, scene).is_open()).count() > 0 {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(parts.into_iter().find(|&part| self.leg(part, scene).holds_token(token)))
    }

    fn leg_id(&self) -> LegId {
        if self.has_own_legs { LegId::Of(self.id) } else { LegId::Common }
    }

    /// Its leg into a partition, which is made on first use.
    pub(super) fn leg<'a>(&mut self, part: Part, scene: &'a mut Scene<'_>) -> &'a mut Leg {
        let Scene { queues, commons, .. } = scene;
        queues[part.queue].partitions[part.partition].legs.get_or_open(self.leg_id(), || {
            self.legs.extend(self.has_own_legs.then_some(part));
            if !self.has_own_legs || self.request.epoch == 0 {
                return Leg::anonymous(commons);
            }
            let (request, settings) = (&self.request, commons.settings.clone());
            let (queue, user) =
                (&settings.queues[part.queue], self.user.as_ref().map_or("", |user| &user.name));
            let word = if self.forwarding().is_some() { FORWARDER } else { SENDER };
            let key = mark_key(word, user, request, self.queue.is_some(), (&queue.name, part.partition));
            let is_sole = self.queue.is_some() && queue.key.is_none();
            Leg::of(key, (request.clone(), self.opened_at), (&queue.name, is_sole), commons)
        })
    }
}
