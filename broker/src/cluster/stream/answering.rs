//! Answers a stream's letters in order, after the manager if they are to topics, and tells a sender why it waits.

use std::time::Duration;

use mq_protocol::frame::{BrokerFrame, Close, Envelope, Publish, Receipts};
use mq_protocol::{ErrorCode, Fault, MAX_BATCH, Outcome, Receipt};

use super::{End, Flow, INNER, Letter, Scene, Stream};

const TELL_EVERY: Duration = Duration::from_millis(500);
/// A sender that cannot be told why it waits is sent away instead, but not for a mere election.
const LEAST_PATIENCE: Duration = Duration::from_secs(12);

impl Letter {
    /// As the manager gets it: whole if it has any routing to do, and otherwise only as a number and its outcome.
    fn for_manager(&self) -> Envelope {
        let is_wanted = self.is_routed && !matches!(self.outcome, Some(Outcome::Refused(_)));
        let mut envelope = if is_wanted { self.envelope.clone() } else { Envelope::void() };
        envelope.elsewhere = self.outcome.filter(|_| !(is_wanted && self.envelope.is_void()));
        envelope
    }

    /// The cluster's word stands, unless the manager has kept what the cluster's queue has shed.
    fn outcome_with(&self, managers: Outcome) -> Outcome {
        match (self.outcome, managers) {
            (None, _) | (Some(Outcome::Accepted(Receipt::Shed)), Outcome::Accepted(_)) => managers,
            (Some(clusters), _) => clusters,
        }
    }
}

impl Stream {
    pub(super) fn answer(&mut self, scene: &mut Scene<'_>) -> Result<(), End> {
        match self.queue {
            Some(_) => {
                while let Some(outcome) = self.letters.front().and_then(|first| first.outcome) {
                    self.answer_first(outcome, "", scene);
                }
                self.flush(scene);
            }
            None => while self.pass_to_manager(scene) {},
        }
        let is_answered =
            self.letters.is_empty() && self.first >= self.received && self.flow != Flow::Opening;
        match self.closing.take_if(|_| is_answered) {
            Some(_) if self.queue.is_some() => return Err(None),
            Some(confirmed) => self.tell_manager(Close::new(INNER, confirmed), scene.commons),
            None => {}
        }
        Ok(())
    }

    fn answer_first(&mut self, outcome: Outcome, managers_detail: &str, scene: &mut Scene<'_>) {
        let Some(letter) = self.letters.pop_front() else { return };
        scene.rooms.leave(letter.room, &letter.envelope);
        let detail = || match letter.refusal.filter(|fault| Outcome::Refused(fault.code) == outcome) {
            Some(fault) => fault.text.clone(),
            None if letter.outcome.is_none() => managers_detail.to_owned(),
            None => "this message was sent before, and this is what the cluster knows of it".to_owned(),
        };
        self.answers.push(self.peer, 1, outcome, detail);
        (self.first, self.answered_at) = (self.first + 1, scene.commons.now);
    }

    fn flush(&mut self, scene: &mut Scene<'_>) {
        let window = self.window(scene);
        for mut receipts in self.answers.take_all() {
            receipts.window = window;
            scene.commons.send(self.peer, receipts);
        }
        if self.letters.is_empty() {
            self.letters.shrink_to_fit();
        }
    }

    fn window(&self, scene: &Scene<'_>) -> Option<u32> {
        let room = self.letters.back().map(|last| last.room).or(self.queue).unwrap_or(scene.rooms.local());
        scene.rooms.window(room, self.is_forwarder()).into_iter().chain(self.window).min()
    }

    /// Sends the manager the next frame of settled letters, and says whether there was one.
    fn pass_to_manager(&mut self, scene: &mut Scene<'_>) -> bool {
        let mut rest = self.letters.range((self.passed - self.first) as usize..).peekable();
        let Some(&Letter { is_atomic, .. }) = rest.peek().copied() else { return false };
        let belongs = |(index, letter): &(usize, &Letter)| match is_atomic {
            true => *index == 0 || letter.is_joined,
            false => *index < MAX_BATCH && !letter.is_atomic && letter.is_settled,
        };
        let letters: Vec<_> = rest.enumerate().take_while(belongs).map(|(_, letter)| letter).collect();
        if letters.is_empty() || !letters.iter().all(|letter| letter.is_settled) {
            return false;
        }
        let messages: Vec<_> = letters.into_iter().map(Letter::for_manager).collect();
        let is_atomic = is_atomic && !messages.iter().any(|one| one.elsewhere.is_some() && one.is_void());
        let first = self.passed;
        self.passed += messages.len() as u64;
        self.tell_manager(Publish::new(INNER, first, self.confirmed, is_atomic, messages), scene.commons);
        true
    }

    /// Takes a frame of the manager's.
    pub(crate) fn hear(&mut self, frame: BrokerFrame, scene: &mut Scene<'_>) -> Result<(), End> {
        match frame {
            BrokerFrame::StreamOpened(opened) => self.opened(opened, scene.commons),
            BrokerFrame::Receipts(Receipts { runs, detail, window, .. }) => {
                self.window = window;
                if runs.is_empty() {
                    self.obstacle.clone_from(&detail);
                }
                for managers in runs.iter().flat_map(|run| (0..run.count).map(|_| run.outcome)) {
                    let Some(first) = self.letters.front() else { break };
                    self.answer_first(first.outcome_with(managers), &detail, scene);
                }
                self.flush(scene);
            }
            BrokerFrame::Resend(resend) => {
                (self.passed, self.window) = (resend.first.clamp(self.first, self.passed), resend.window);
            }
            BrokerFrame::Closed(closed) => return Err(closed.fault),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn keep_waiting(&mut self, scene: &mut Scene<'_>) -> Result<(), End> {
        if !self.is_busy() || !scene.commons.is_due(self.answered_at.max(self.told_at) + TELL_EVERY) {
            return Ok(());
        }
        self.told_at = scene.commons.now;
        scene.commons.is_due(self.told_at + TELL_EVERY);
        let awaited = match (self.letters.iter().find(|letter| !letter.is_settled), self.flow) {
            (Some(letter), _) => letter.way.map(|part| part.queue).or(letter.envelope.token.map(|_| 0)),
            (None, Flow::LetGo(room)) => Some(room),
            (None, _) => None,
        };
        let queue = awaited.and_then(|queue| scene.queues.get(queue));
        let trouble = queue.and_then(|queue| Some((queue.trouble()?, queue.settings().wait_timeout)));
        let can_be_told = self.request.epoch != 0 && !self.request.has_tokens;
        let detail = match trouble {
            Some((why, _)) if can_be_told => why,
            Some((why, patience))
                if scene.commons.now.since(self.answered_at) >= patience.max(LEAST_PATIENCE) =>
            {
                let text = format!("{why}. What is unanswered may yet be stored");
                return Err(Some(Fault::new(ErrorCode::Unavailable, text)));
            }
            None if self.is_forwarder() => self.obstacle.clone(),
            _ => return Ok(()),
        };
        let blank = self.answers.blank(self.peer, detail, self.window(scene));
        blank.into_iter().for_each(|blank| scene.commons.send(self.peer, blank));
        Ok(())
    }
}
