//! The flags of `mq put` and `mq pub`.

use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use mq_client::{Message, Priority, Value};
use mq_protocol::{TOPICS, json};
use serde::Serialize;

use crate::flags;
use crate::spool::{SpoolFlags, Spooling};

#[derive(Args)]
pub(crate) struct PutFlags {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    spool: Box<SpoolFlags>,
}

#[derive(Args)]
pub(crate) struct PubFlags {
    /// Such as toll/17/passage. With --jsonl, a line's "topic" overrides it
    #[arg(required_unless_present = "jsonl", value_parser = NonEmptyStringValueParser::new())]
    topic: Option<String>,
    /// The manager whose routes to use [default: the broker's first]
    #[arg(long, value_name = "NAME", value_parser = flags::manager)]
    manager: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

/// What either command is asked to do.
pub(crate) struct Job {
    pub(super) target: Target,
    /// Where the stream leads.
    pub(super) address: String,
    pub(super) flags: Flags,
    pub(super) spool: Option<Spooling>,
}

/// Where the lines go, as the user named it.
#[derive(Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Target {
    Queue(String),
    Topic(Option<String>),
}

impl From<PutFlags> for Job {
    fn from(PutFlags { queue, flags, spool }: PutFlags) -> Self {
        Self { target: Target::Queue(queue.clone()), address: queue, flags, spool: spool.into_spooling() }
    }
}

impl From<PubFlags> for Job {
    fn from(PubFlags { topic, manager, flags }: PubFlags) -> Self {
        let address = manager.map_or(TOPICS.into(), |manager| format!("{TOPICS}@{manager}"));
        Self { target: Target::Topic(topic), address, flags, spool: None }
    }
}

impl Job {
    pub(super) fn is_to_topics(&self) -> bool {
        matches!(self.target, Target::Topic(_))
    }

    /// The descriptor that every line starts from.
    pub(super) fn template(&self) -> Message {
        let mut message = self.flags.template();
        if let Target::Topic(topic) = &self.target {
            message.topic.clone_from(topic);
        }
        message
    }
}

#[derive(Args)]
pub(super) struct Flags {
    /// Let a hybrid queue hold the messages in RAM alone
    #[arg(long)]
    transient: bool,
    /// From 0 to 9; higher ones leave the queue first [default: 4]
    #[arg(long, value_name = "N")]
    priority: Option<Priority>,
    /// An attribute; may be repeated. 3, 88.5 and true are typed, and all else is text
    #[arg(long = "attr", value_name = "NAME=VALUE", value_parser = attribute)]
    attributes: Vec<(String, Value)>,
    /// How long a message may wait in the queue, such as 15m
    #[arg(long, value_name = "TIME", value_parser = flags::positive_duration)]
    expiry: Option<Duration>,
    /// Who or what made the messages
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// The messages' type
    #[arg(long = "type", value_name = "TEXT")]
    kind: Option<String>,
    /// Ties a reply to its request
    #[arg(long, value_name = "TEXT")]
    correlation_id: Option<String>,
    /// The queue to which replies should go
    #[arg(long, value_name = "QUEUE", value_parser = flags::queue)]
    reply_to: Option<String>,
    /// Read each line as JSON: {"payload": "...", "attributes": {...}, "priority": 4}
    #[arg(long)]
    pub(super) jsonl: bool,
    /// Have all the lines accepted or none; at most 1024
    #[arg(long)]
    pub(super) atomic: bool,
    /// The most lines on their way at once. With 1, no line is sent after a refusal
    #[arg(long, value_name = "N", default_value = "4096", value_parser = flags::window)]
    pub(super) window: u32,
}

impl Flags {
    fn template(&self) -> Message {
        let mut message = Message::default();
        message.transient = self.transient;
        message.priority = self.priority.unwrap_or_default();
        message.expiry = self.expiry;
        message.source.clone_from(&self.source);
        message.kind.clone_from(&self.kind);
        message.correlation_id = self.correlation_id.clone().map(Into::into);
        message.reply_to.clone_from(&self.reply_to);
        self.attributes.iter().for_each(|(name, value)| message.attributes.append(name, value.clone()));
        message
    }
}

fn attribute(text: &str) -> Result<(String, Value), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), json::scalar(value))).ok_or("write NAME=VALUE, such as lane=3")
}
