//! Joins each channel's handle at its source to a stream at its destination, and opens both again when they end.

use std::time::Duration;

use fastrand::Rng;
use mq_protocol::dialling::Backoff;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Close, Handle, OpenChannel, Statement};
use mq_protocol::{ErrorCode, Fault};
use mq_sizing::units::format_duration;

use super::BACKOFF;
use crate::config::{ChannelSettings, End, crossing_allowance};
use crate::time::Time;

/// The pause before a handle that ended in good order is opened again.
const CHANGEOVER: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// This broker.
    Near,
    /// The one that it has dialled.
    Far,
}

/// A declared channel.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    /// Its place on the board.
    pub(crate) place: usize,
    pub(crate) manager: String,
    pub(crate) settings: ChannelSettings,
}

/// What the frames that pass show of a channel.
#[derive(Debug)]
pub(crate) enum News {
    Opened,
    Stated(Statement),
    Confirmed,
    /// The destination is full, for this reason.
    Blocked(String),
    Failed(Fault),
}

#[derive(Debug)]
enum State {
    Resting {
        until: Time,
    },
    /// The source has been asked, and must open its stream by then.
    Asked {
        deadline: Time,
    },
    /// Whether the destination's handle is still open.
    Joined {
        has_stream: bool,
    },
}

#[derive(Debug)]
struct Circuit {
    line: Line,
    /// The source's. The destination's is the next.
    handle: Handle,
    state: State,
    backoff: Backoff,
}

#[derive(Debug)]
pub(crate) struct Switchboard {
    circuits: Vec<Circuit>,
    /// The longest frames that this broker and the other take.
    max_frame_bytes: (u32, u32),
    next_handle: Handle,
    /// Until then a channel that stalls may only be waiting behind the others, on a line that works.
    busy_until: Time,
    random: Rng,
    /// For the driver to send, and to put on the board.
    pub(crate) frames: Vec<(Side, ClientFrame)>,
    pub(crate) news: Vec<(usize, News)>,
}

fn side(end: &End) -> Side {
    if end.server.is_some() { Side::Far } else { Side::Near }
}

impl Switchboard {
    pub(crate) fn new(lines: &[Line], max_frame_bytes: (u32, u32), random: Rng) -> Self {
        let circuit = |line: &Line| {
            let state = State::Resting { until: Time::default() };
            Circuit { line: line.clone(), handle: 0, state, backoff: BACKOFF }
        };
        let circuits = lines.iter().map(circuit).collect();
        Self {
            circuits,
            max_frame_bytes,
            next_handle: 0,
            busy_until: Time::default(),
            random,
            frames: Vec::new(),
            news: Vec::new(),
        }
    }

    pub(crate) fn wake_at(&self) -> Option<Time> {
        let time = |circuit: &Circuit| match circuit.state {
            State::Resting { until: time } | State::Asked { deadline: time } => Some(time),
            State::Joined { .. } => None,
        };
        self.circuits.iter().filter_map(time).min()
    }

    /// Opens the channels whose pause is over. Like [`Self::hear`], it fails if the connection should be given up.
    pub(crate) fn advance(&mut self, now: Time) -> Result<(), Fault> {
        for Circuit { line, handle, state, .. } in &mut self.circuits {
            let ChannelSettings { name, from, to, origin, terms } = &line.settings;
            let patience = line.settings.stall_after();
            match *state {
                State::Resting { until } if until <= now => {}
                State::Asked { deadline } if deadline <= now && now < self.busy_until => {
                    *state = State::Asked { deadline: self.busy_until };
                    continue;
                }
                State::Asked { deadline } if deadline <= now => {
                    let text = format!("{from} has not answered for {}", format_duration(patience));
                    return Err(Fault::new(ErrorCode::TimedOut, text));
                }
                _ => continue,
            }
            (*handle, *state) = (self.next_handle, State::Asked { deadline: now + patience });
            self.next_handle = self.next_handle.wrapping_add(2);
            let name =
                if side(from) == Side::Far { format!("{name}@{}", line.manager) } else { name.clone() };
            let limit = if side(to) == Side::Far { self.max_frame_bytes.1 } else { self.max_frame_bytes.0 };
            let (queue, destination) = (from.address.clone(), to.address.clone());
            let open = OpenChannel::new(*handle, queue, name, destination, origin.clone(), limit, *terms);
            self.frames.push((side(from), open.into()));
        }
        Ok(())
    }

    /// Passes on a frame. One for a handle that is no longer in use is dropped.
    pub(crate) fn hear(&mut self, from: Side, mut frame: BrokerFrame, now: Time) -> Result<(), Fault> {
        let Some(handle) = handle_of(&mut frame) else { return Ok(()) };
        let (own, is_source) = (*handle & !1, *handle & 1 == 0);
        *handle ^= 1;
        let is_its_own = |circuit: &Circuit| {
            let ChannelSettings { from: source, to: destination, .. } = &circuit.line.settings;
            circuit.handle == own
                && !matches!(circuit.state, State::Resting { .. })
                && side(if is_source { source } else { destination }) == from
        };
        match self.circuits.iter().position(is_its_own) {
            Some(index) if is_source => return self.hear_source(index, frame, now),
            Some(index) => self.hear_destination(index, frame, now),
            None => {}
        }
        Ok(())
    }

    fn hear_source(&mut self, index: usize, frame: BrokerFrame, now: Time) -> Result<(), Fault> {
        let Circuit { line, handle, state, backoff } = &mut self.circuits[index];
        let (to, has_stream) = (&line.settings.to, matches!(state, State::Joined { has_stream: true }));
        let bytes = match &frame {
            BrokerFrame::Publish(publish) => publish.messages.iter().map(|one| one.message.len()).sum(),
            BrokerFrame::Compressed(compressed) => compressed.deflated.len(),
            _ => 0,
        };
        if !crossing_allowance(bytes as u64).is_zero() {
            self.busy_until =
                self.busy_until.max(now + line.settings.stall_after() + crossing_allowance(bytes as u64));
        }
        let frame = match frame {
            BrokerFrame::OpenStream(mut open) if matches!(state, State::Asked { .. }) => {
                // Only this broker's configuration says where the messages go.
                (open.destination, *state) = (to.address.clone(), State::Joined { has_stream: true });
                open.into()
            }
            BrokerFrame::Publish(publish) if has_stream => publish.into(),
            BrokerFrame::Compressed(compressed) if has_stream => compressed.into(),
            BrokerFrame::Statement(statement) if has_stream => {
                self.news.push((line.place, News::Stated(statement)));
                statement.into()
            }
            BrokerFrame::Closed(closed) => {
                let pause =
                    closed.fault.as_ref().map_or(CHANGEOVER, |_| backoff.next_pause(self.random.f64()));
                *state = State::Resting { until: now + pause };
                self.frames.extend(has_stream.then(|| (side(to), Close::new(*handle + 1, 0).into())));
                self.news.extend(closed.fault.clone().map(|fault| (line.place, News::Failed(fault))));
                // A new connection may well find a way, or a broker, that works.
                let is_stuck = |fault: &Fault| fault.code == ErrorCode::TimedOut && self.busy_until <= now;
                return closed.fault.filter(is_stuck).map_or(Ok(()), Err);
            }
            _ => return Ok(()),
        };
        self.frames.push((side(to), frame));
        Ok(())
    }

    fn hear_destination(&mut self, index: usize, frame: BrokerFrame, now: Time) {
        let Circuit { line, state, backoff, .. } = &mut self.circuits[index];
        let State::Joined { has_stream } = state else { return };
        let (frame, news) = match frame {
            BrokerFrame::StreamOpened(opened) => (opened.into(), Some(News::Opened)),
            BrokerFrame::Receipts(receipts) if receipts.runs.is_empty() => {
                let news = (!receipts.detail.is_empty()).then(|| News::Blocked(receipts.detail.clone()));
                (receipts.into(), news)
            }
            BrokerFrame::Receipts(receipts) => {
                backoff.reset();
                self.busy_until = self.busy_until.max(now + line.settings.stall_after());
                (receipts.into(), Some(News::Confirmed))
            }
            BrokerFrame::Resend(resend) => (resend.into(), None),
            BrokerFrame::Closed(closed) => {
                *has_stream = false;
                (closed.into(), None)
            }
            _ => return,
        };
        self.frames.push((side(&line.settings.from), frame));
        self.news.extend(news.map(|news| (line.place, news)));
    }
}

fn handle_of(frame: &mut BrokerFrame) -> Option<&mut Handle> {
    Some(match frame {
        BrokerFrame::OpenStream(frame) => &mut frame.handle,
        BrokerFrame::Publish(frame) => &mut frame.handle,
        BrokerFrame::Compressed(frame) => &mut frame.handle,
        BrokerFrame::Statement(frame) => &mut frame.handle,
        BrokerFrame::StreamOpened(frame) => &mut frame.handle,
        BrokerFrame::Receipts(frame) => &mut frame.handle,
        BrokerFrame::Resend(frame) => &mut frame.handle,
        BrokerFrame::Closed(frame) => &mut frame.handle,
        _ => return None,
    })
}
