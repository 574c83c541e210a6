//! A question, which is asked again on a new connection unless it changes something.

use bytes::Bytes;
use mq_protocol::frame::{self, BrokerFrame, ClientFrame};
use mq_protocol::{ErrorCode, Fault, admin};

use super::{Break, Link, Machine, Phase};
use crate::{Error, Result};

/// Room for the status of some hundred thousand queues.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub(crate) struct Query {
    name: &'static str,
    arguments: Bytes,
    phase: Phase,
    json: Vec<u8>,
    failure: Option<Error>,
}

impl Query {
    pub(crate) fn new(name: &'static str, arguments: Bytes) -> Self {
        Self { name, arguments, phase: Phase::Unopened, json: Vec::new(), failure: None }
    }

    /// The whole answer, once it is there.
    pub(crate) fn take_answer(&mut self) -> Option<Result<Vec<u8>>> {
        self.is_finished()
            .then(|| self.failure.take().map_or_else(|| Ok(std::mem::take(&mut self.json)), Err))
    }

    fn fail(&mut self, error: Error) {
        if !self.is_finished() {
            self.phase = Phase::Finished;
            self.failure = Some(error);
        }
    }
}

impl Machine for Query {
    fn poll_frame(&mut self, link: Link) -> Option<ClientFrame> {
        (self.phase == Phase::Unopened).then(|| {
            self.phase = Phase::Open;
            frame::Query::new(link.handle, self.name.into(), self.arguments.clone()).into()
        })
    }

    fn handle_frame(&mut self, frame: BrokerFrame, _: Link) -> Result<(), Break> {
        match (self.phase, frame) {
            (Phase::Finished, _) => {}
            (Phase::Open, BrokerFrame::Answer(part))
                if self.json.len() + part.json.len() > MAX_ANSWER_BYTES =>
            {
                self.fail(Error::Protocol(format!(
                    "the broker's {} is over {MAX_ANSWER_BYTES} bytes",
                    self.name
                )));
            }
            (Phase::Open, BrokerFrame::Answer(part)) => {
                self.json.extend_from_slice(&part.json);
                if !part.more {
                    self.phase = Phase::Finished;
                }
            }
            (Phase::Open, BrokerFrame::Closed(frame::Closed { fault: Some(fault), .. })) => {
                self.fail(Break::unless_final(fault)?.into());
            }
            _ => return Err(Break::out_of_place("query")),
        }
        Ok(())
    }

    fn handle_disconnect(&mut self) {
        if self.phase == Phase::Open && [admin::ORDER_QUERY, admin::BACKUP_QUERY].contains(&self.name) {
            let text = format!(
                "the connection was lost during the {}, which may be done in part or in full",
                self.name
            );
            self.fail(Fault::new(ErrorCode::Unknown, text).into());
        } else if !self.is_finished() {
            *self = Self::new(self.name, self.arguments.clone());
        }
    }

    fn give_up(&mut self, error: &Error) {
        self.fail(error.clone());
    }

    fn close(&mut self) {
        self.fail(Error::Closed);
    }

    fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }
}
