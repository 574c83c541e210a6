//! Frames that are well formed and make no sense, with numbers at the ends of their ranges.

use bytes::BytesMut;
use mq_protocol::frame::*;
use mq_protocol::{ErrorCode, Fault, Outcome, Receipt, Weight};
use mq_tests::{Site, Wire, drain, fill};
use serde_json::json;

use crate::{assert_numbers, small};

const CONFIG: &str = "
    [managers.m]
    auto_create = true
    sessions.idle_after = '10ms'
    queues.thin = { topics = ['a/#'], max_messages = 5, shed.policy = 'random' }";

struct Dice(fastrand::Rng);

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn number(&mut self) -> u64 {
        self.pick(&[0, 0, 0, 0, 1, 2, 1000, u32::MAX.into(), u64::MAX / 2, u64::MAX - 1, u64::MAX])
    }

    fn short(&mut self) -> u32 {
        self.number() as u32
    }

    fn maybe(&mut self) -> Option<u64> {
        self.0.bool().then(|| self.number())
    }

    fn name(&mut self) -> String {
        self.pick(&[
            "wild",
            "wild",
            "wild",
            "thin",
            "thin",
            "$topics",
            "$topics",
            "~wild",
            "dead-letter",
            "a@b",
        ])
        .into()
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(..4)).map(|_| item(self)).collect()
    }

    fn subscription(&mut self) -> Subscription {
        Subscription::from(self.pick(&["#", "a/+", "a/b"])).with_selector(self.pick(&[
            "",
            "",
            "n / 0 > n * n",
        ]))
    }

    fn envelope(&mut self) -> Envelope {
        let mut message = small(0).with_transient(self.0.bool()).with_attribute("n", self.number() as i64);
        message = message.with_topic(self.pick(&["a/b", "a/b", "$queue/wild"])).with_retain(self.0.bool());
        message.expiry = self.maybe().map(std::time::Duration::from_micros);
        let envelope =
            Envelope::new(message.encode().unwrap()).with_weight(Weight::new(self.pick(&[1.0, 1e300])));
        if self.0.u8(..8) == 0 { Envelope::void() } else { envelope }
    }

    fn opening(&mut self, handle: u32) -> ClientFrame {
        let (name, text) = (self.name(), str::to_owned);
        match self.0.u8(..8) {
            0..3 => {
                let progress = Progress::new(self.number(), self.number(), self.number());
                let progress = self.pick(&[progress, Progress::default()]);
                let ticket = self.maybe().map(|store| Ticket::new(store, self.number()));
                OpenStream::new(handle, name, text("x"), self.number(), progress, ticket, self.maybe()).into()
            }
            3 => OpenConsumer::new(handle, name, self.short()).into(),
            4 | 5 => {
                let when_full = self.pick(&[None, Some(SessionWhenFull::DropNewest)]);
                let terms = Terms::new(self.maybe(), self.maybe(), self.maybe(), when_full);
                OpenSession::new(
                    handle,
                    name,
                    self.short(),
                    self.0.bool(),
                    terms,
                    self.list(Self::subscription),
                )
                .into()
            }
            6 => {
                let terms =
                    ChannelTerms::new(self.maybe(), self.maybe(), self.0.bool(), self.pick(&[0, u32::MAX]));
                OpenChannel::new(
                    handle,
                    name,
                    text("up"),
                    self.name(),
                    text(""),
                    self.pick(&[1024, u32::MAX]),
                    terms,
                )
                .into()
            }
            _ if self.0.u8(..4) == 0 => EndSession::new(handle, name).into(),
            _ => {
                let limit = self.short();
                let (query, arguments) = self.pick(&[
                    ("browse", json!({ "queue": name, "limit": limit, "payload_bytes": u64::MAX })),
                    ("sessions", json!({ "limit": 0, "after": name })),
                    ("origins", json!({})),
                    (
                        "arrivals",
                        json!({ "queue": name, "from": { "recording": i64::MIN, "count": u64::MAX } }),
                    ),
                    ("order", json!({ "order": "move", "queue": name, "to": "thin", "count": u64::MAX })),
                    ("order", json!({ "order": "delete", "queue": "wild" })),
                    ("status", json!({})),
                ]);
                Query::new(handle, text(query), arguments.to_string().into()).into()
            }
        }
    }

    /// A frame of the kind that follows such an opening, which is in order as often as not.
    fn sequel(&mut self, handle: u32, opening: &mut ClientFrame) -> ClientFrame {
        let (a, b, choice) = (self.number(), self.number(), self.0.u8(..12));
        let verdict = |dice: &mut Self| {
            let retry = Verdict::Retry(Some(dice.short()));
            dice.pick(&[Verdict::Ack, retry, Verdict::Reject("é".repeat(300)), Verdict::Release])
        };
        match opening {
            _ if choice == 0 => Close::new(handle, a).into(),
            ClientFrame::OpenStream(_) if choice < 3 => {
                Statement::new(handle, a, b, self.number(), self.number()).into()
            }
            ClientFrame::OpenStream(OpenStream { progress: Progress { confirmed: next, .. }, .. }) => {
                let (messages, first) = (self.list(Self::envelope), if choice == 3 { a } else { *next });
                *next = first.saturating_add(messages.len() as u64);
                Publish::new(handle, first, b.min(first), self.0.bool(), messages).into()
            }
            ClientFrame::OpenChannel(OpenChannel { max_frame_bytes: unopened @ 1.., .. }) => {
                *unopened = 0;
                let continuity = self.pick(&[Continuity::New, Continuity::Lapsed, Continuity::Gap]);
                StreamOpened::new(handle, Ticket::new(a, b), continuity).into()
            }
            ClientFrame::OpenChannel(_) => {
                let outcomes = [Outcome::Accepted(Receipt::Stored), Outcome::Refused(ErrorCode::Void)];
                let runs = self.list(|dice| OutcomeRun::new(dice.short(), dice.pick(&outcomes)));
                let fault = Fault::new(ErrorCode::NoSuchQueue, String::new());
                let receipts = Receipts::new(handle, a, runs, String::new(), Some(b as u32));
                let resend = Resend::new(handle, a, Some(b as u32));
                self.pick(&[receipts.into(), resend.into(), Closed::new(handle, Some(fault)).into()])
            }
            ClientFrame::OpenSession(_) if choice < 4 => Subscribe::new(
                handle,
                self.list(Self::subscription),
                self.list(|dice| dice.subscription().filter),
            )
            .into(),
            _ => {
                let runs = self.list(|dice| SettleRun::new(dice.number(), dice.short(), verdict(dice)));
                Settle::new(handle, a as u32, runs).into()
            }
        }
    }
}

/// Whether a frame answers the opening of this handle.
fn answers(frame: &BrokerFrame, opened: u32) -> bool {
    match *frame {
        BrokerFrame::StreamOpened(StreamOpened { handle, .. })
        | BrokerFrame::ConsumerOpened(ConsumerOpened { handle, .. })
        | BrokerFrame::SessionOpened(SessionOpened { handle, .. })
        | BrokerFrame::OpenStream(OpenStream { handle, .. })
        | BrokerFrame::Answer(Answer { handle, .. })
        | BrokerFrame::Closed(Closed { handle, .. }) => handle == opened,
        _ => false,
    }
}

async fn misbehave(site: &Site, dice: &mut Dice) {
    let (mut wire, mut openings) = (Wire::greeted(site.address()).await, Vec::new());
    for _ in 0..60 {
        let is_opening = openings.is_empty() || dice.0.u8(..8) == 0;
        let handle = if is_opening { openings.len() } else { dice.0.usize(..openings.len()) };
        let frame = match is_opening {
            true => openings.push_mut(dice.opening(handle as u32)).clone(),
            false => dice.sequel(handle as u32, &mut openings[handle]),
        };
        let mut bytes = BytesMut::new();
        frame.encode(&mut bytes);
        if !is_opening && dice.0.u8(..100) == 0 {
            let place = dice.0.usize(6..bytes.len());
            bytes[place] = dice.0.u8(..);
        }
        wire.send_bytes(&bytes).await;
        if is_opening {
            loop {
                match wire.next().await {
                    Some(frame) if answers(&frame, handle as u32) => break,
                    Some(_) => {}
                    None => return,
                }
            }
        }
    }
}

/// `MQ_SEED` tries another.
#[tokio::test]
async fn they_leave_the_broker_and_other_queues_whole() {
    let mut site = Site::start(CONFIG).await;
    fill(&site.client().await, "q", 0..100, small).await;
    let seed = std::env::var("MQ_SEED").map_or(3, |seed| seed.parse().unwrap());
    let mut dice = Dice(fastrand::Rng::with_seed(seed));
    for _ in 0..400 {
        misbehave(&site, &mut dice).await;
    }
    let status = site.status_when(|_| true).await;
    let (thin, sessions) = (status.queue("thin").unwrap().books, status.managers[0].sessions.books);
    assert!(thin.shed > 0 && thin.acked > 0 && sessions.accepted > 0, "too little got through: {status:#?}");
    site.bounce(true).await;
    site.status_when(|_| true).await;
    assert_numbers(&drain(&site.client().await, "q", 100).await, 0..100);
    site.stop().await;
}
