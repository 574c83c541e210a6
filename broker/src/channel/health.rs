//! What a channel tells an operator. It outlasts the channel's links.

use mq_protocol::status::ChannelStatus;

use super::Sender;

#[derive(Clone, Debug)]
pub(super) enum Trouble {
    /// The destination is full.
    Blocked(String),
    /// It has closed the stream.
    Refused(String),
    /// It has not answered in time.
    Stalled(String),
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub(super) trouble: Option<Trouble>,
    pub(super) sent_bytes: u64,
    pub(super) plain_bytes: u64,
}

impl Health {
    /// The far end has opened a stream. One that does so and confirms nothing of what it is owed has not recovered.
    pub(crate) fn opened(&mut self, is_owed: bool) {
        self.trouble.take_if(|trouble| !(is_owed && matches!(trouble, Trouble::Stalled(_))));
    }

    /// Fills in a status that has its accounts. A `hindrance` is what keeps the queue from giving messages.
    pub(crate) fn report(
        &self,
        sender: Option<&Sender>,
        hindrance: Option<&str>,
        status: &mut ChannelStatus,
    ) {
        let (state, reason) = match (&self.trouble, sender.is_some_and(Sender::is_open)) {
            (Some(Trouble::Stalled(why)), _) => ("stalled", Some(&**why)),
            (Some(Trouble::Refused(why)), _) => ("refused", Some(&**why)),
            (_, false) => ("down", None),
            (Some(Trouble::Blocked(why)), true) => ("blocked", Some(&**why)),
            (None, true) if hindrance.is_some() => ("blocked", hindrance),
            (None, true) => (if status.accounts.held == 0 { "idle" } else { "sending" }, None),
        };
        (status.state, status.reason) = (state.to_owned(), reason.map(str::to_owned));
        status.round_trip_seconds = sender.and_then(|own| own.flow.round_trip).map(|span| span.as_secs_f64());
        (status.sent_bytes, status.plain_bytes) = (self.sent_bytes, self.plain_bytes);
    }
}
