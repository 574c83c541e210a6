//! Sends a channel's frames, and its queue's accounts.

use std::time::Duration;

use mq_protocol::frame::Statement;

use super::link::Link;
use crate::channel::{Health, statement};
use crate::config::WhenFull;
use crate::manager::commons::Commons;
use crate::manager::queue::Queue;

/// On a shared line a lossless queue may run so far ahead, which keeps the others off it while it has more to send.
const RIGHT_OF_WAY: Duration = Duration::from_millis(50);

impl Queue {
    pub(super) fn send_frames(&mut self, link: &mut Link, health: &mut Health, commons: &mut Commons) {
        let synced = commons.journal.synced();
        while let Some((_, confirmed)) = link.securing.pop_front_if(|(gate, _)| *gate <= synced) {
            link.sender.outbox.secure(confirmed);
        }
        let is_lossless = self.live_shedder().is_none() && self.settings.when_full != WhenFull::DropOldest;
        let lead = if is_lossless { RIGHT_OF_WAY } else { Duration::ZERO };
        let line = self.settings.pool.and_then(|pool| commons.lines[pool].as_mut());
        let out = |frame| commons.effects.frames.push((link.peer.connection, frame));
        if let Some(turn) = link.sender.send((line, lead), health, commons.now, out) {
            self.needs.wake_by(turn);
        }
    }

    pub(super) fn statement(&self) -> Statement {
        statement(self.contents.books(), self.current_bookmark().forwarded)
    }

    pub(super) fn state_accounts(&mut self, link: &mut Link, commons: &mut Commons) {
        let again = link.sender.state(self.statement(), commons.now, |frame| commons.send(link.peer, frame));
        self.needs.wake_by(again);
    }
}
