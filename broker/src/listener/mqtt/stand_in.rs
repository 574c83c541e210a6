//! Stands in for a connection in the simulator: the real conversation, with queues in place of a socket and a task.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::BytesMut;
use mq_mqtt::{ClientPacket, Connect, ServerPacket, decode_server, frame_length};
use mq_protocol::frame::{BrokerFrame, ClientFrame};

use super::conversation::Conversation;
use super::guest::Guest;
use super::{Door, Ending};
use crate::manager::io::{CatchUp, Stride};

pub(crate) struct StandIn<'a> {
    talk: Conversation<'a>,
    pub(crate) from_client: VecDeque<ClientPacket>,
    pub(crate) to_client: VecDeque<ServerPacket>,
    is_ended: bool,
}

impl<'a> StandIn<'a> {
    pub(crate) fn new(connect: Connect, door: &'a Door) -> Self {
        let talk = Conversation::begin(Guest::admit(connect, None, door).unwrap(), door);
        Self { talk, from_client: VecDeque::new(), to_client: VecDeque::new(), is_ended: false }
    }

    pub(crate) fn read(&mut self, now: Instant) {
        if self.talk.may_read()
            && let Some(packet) = self.from_client.pop_front()
        {
            let mut bytes = BytesMut::new();
            packet.encode(self.talk.version(), &mut bytes);
            self.talk.take([Ok((bytes.freeze(), None))], now).unwrap();
        }
    }

    pub(crate) fn write(&mut self, now: Instant) {
        let Some(output) = self.talk.take_output() else { return };
        self.talk.send_deliveries(now);
        let mut bytes = output.into_bytes();
        while let Some(length) = frame_length(&bytes).unwrap() {
            self.to_client
                .push_back(decode_server(self.talk.version(), bytes.split_to(length).freeze()).unwrap());
        }
    }

    pub(crate) fn hear(&mut self, frame: BrokerFrame, now: Instant) {
        self.talk.hear(frame, now);
        if self.talk.take_failure().is_some() {
            self.end();
        }
    }

    pub(crate) fn take_work(&mut self) -> (Vec<ClientFrame>, Option<CatchUp>) {
        (self.talk.take_frames().unwrap_or_default(), self.talk.next_catch_up())
    }

    pub(crate) fn caught_up(&mut self, stride: Stride) {
        self.talk.caught_up(stride);
    }

    /// The client is gone, and what it had not read with it.
    pub(crate) fn end(&mut self) {
        if !std::mem::replace(&mut self.is_ended, true) {
            self.talk.end(&Ending::Gone);
            self.to_client.clear();
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_ended && self.talk.is_settled()
    }
}
