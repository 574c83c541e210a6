//! A request to end a session, which is made again on a new connection.

use mq_protocol::ErrorCode;
use mq_protocol::frame::{BrokerFrame, ClientFrame, EndSession};

use super::{Break, Link, Machine, Phase};
use crate::{Error, Result};

pub(crate) struct Ending {
    session: String,
    phase: Phase,
    /// Whether an earlier request may have ended the session, with its answer lost.
    is_repeat: bool,
    failure: Option<Error>,
}

impl Ending {
    pub(crate) fn new(session: String) -> Self {
        Self { session, phase: Phase::Unopened, is_repeat: false, failure: None }
    }

    /// The broker's answer, once it is there.
    pub(crate) fn outcome(&self) -> Option<Result<()>> {
        self.is_finished().then(|| self.failure.clone().map_or(Ok(()), Err))
    }

    fn finish(&mut self, failure: Option<Error>) {
        if !self.is_finished() {
            self.phase = Phase::Finished;
            self.failure = failure;
        }
    }
}

impl Machine for Ending {
    fn poll_frame(&mut self, link: Link) -> Option<ClientFrame> {
        (self.phase == Phase::Unopened).then(|| {
            self.phase = Phase::Closing;
            EndSession::new(link.handle, self.session.clone()).into()
        })
    }

    fn handle_frame(&mut self, frame: BrokerFrame, _: Link) -> Result<(), Break> {
        match (self.phase, frame) {
            (Phase::Finished, _) => {}
            (Phase::Closing, BrokerFrame::Closed(closed)) => {
                let fault = closed.fault.map(Break::unless_final).transpose()?;
                let fault = fault.filter(|fault| !(self.is_repeat && fault.code == ErrorCode::NoSuchSession));
                self.finish(fault.map(Error::from));
            }
            _ => return Err(Break::out_of_place("request to end a session")),
        }
        Ok(())
    }

    fn handle_disconnect(&mut self) {
        if self.phase == Phase::Closing {
            self.phase = Phase::Unopened;
            self.is_repeat = true;
        }
    }

    fn give_up(&mut self, error: &Error) {
        self.finish(Some(error.clone()));
    }

    fn close(&mut self) {
        self.finish(Some(Error::Closed));
    }

    fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }
}
