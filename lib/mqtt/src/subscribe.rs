//! SUBSCRIBE and UNSUBSCRIBE. A bad filter is refused alone, so its syntax is not checked here.

use crate::error::{Decoded, Error};
use crate::reader::{Reader, push};
use crate::writer::Writer;
use crate::{ByteString, Qos, Version, header, property};

const QOS: u8 = 0x03;
const NO_LOCAL: u8 = 0x04;
const RETAIN_AS_PUBLISHED: u8 = 0x08;
const RETAIN_HANDLING_SHIFT: u8 = 4;
const RESERVED: u8 = 0xC0;

const NO_FILTERS: Error = Error::protocol("topic filters", "there must be at least one");

/// When a subscription is sent the retained messages that match it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum RetainHandling {
    /// At each SUBSCRIBE.
    #[default]
    Always = 0,
    /// Only if the subscription did not exist.
    IfNew,
    /// Not at all.
    Never,
}

/// How a subscription receives. 3.1.1 has only the QoS, and behaves as the other defaults do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SubscriptionOptions {
    /// The highest QoS at which to deliver.
    pub qos: Qos,
    /// Whether to withhold the client's own messages.
    pub no_local: bool,
    /// Whether a live message keeps its publisher's retain flag.
    pub retain_as_published: bool,
    /// When to send retained messages.
    pub retain_handling: RetainHandling,
}

impl SubscriptionOptions {
    /// The options as version 5 writes them.
    pub const fn to_byte(self) -> u8 {
        self.qos as u8
            | if self.no_local { NO_LOCAL } else { 0 }
            | if self.retain_as_published { RETAIN_AS_PUBLISHED } else { 0 }
            | (self.retain_handling as u8) << RETAIN_HANDLING_SHIFT
    }

    /// The reverse of [`Self::to_byte`], or none for a byte that it never gives.
    pub fn from_byte(byte: u8) -> Option<Self> {
        Some(Self {
            qos: Qos::from_byte(byte & QOS)?,
            no_local: byte & NO_LOCAL != 0,
            retain_as_published: byte & RETAIN_AS_PUBLISHED != 0,
            retain_handling: match byte >> RETAIN_HANDLING_SHIFT {
                0 => RetainHandling::Always,
                1 => RetainHandling::IfNew,
                2 => RetainHandling::Never,
                _ => return None,
            },
        })
    }

    fn read(r: &mut Reader) -> Decoded<Self> {
        const FIELD: &str = "subscription options";
        match (r.version, r.u8(FIELD)?) {
            (Version::V311, 3..) => Err(Error::malformed(FIELD, "3.1.1 allows only a QoS of 0, 1 or 2")),
            (_, byte) if byte & RESERVED != 0 => Err(Error::malformed(FIELD, "a reserved bit is set")),
            (_, byte) => Self::from_byte(byte).ok_or(Error::protocol(FIELD, "QoS or retain handling is 3")),
        }
    }
}

/// A request to add or replace subscriptions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscribe {
    /// What the SUBACK will quote.
    pub packet_id: u16,
    /// A number, from 1 to [`MAX_VARINT`](crate::MAX_VARINT), to send with each message that matches.
    pub subscription_id: Option<u32>,
    /// At least one filter, whose syntax is unchecked.
    pub filters: Vec<(ByteString, SubscriptionOptions)>,
    /// Names and values, in order.
    pub user_properties: Vec<(ByteString, ByteString)>,
}

impl Subscribe {
    pub(crate) fn write(&self, w: &mut Writer) {
        w.packet(header::SUBSCRIBE, |w| {
            w.u16(self.packet_id);
            w.properties(|w| {
                w.subscription_ids(self.subscription_id.as_slice());
                w.user_properties(&self.user_properties);
            });
            for (filter, options) in &self.filters {
                w.string(filter);
                w.u8(if w.version == Version::V5 { options.to_byte() } else { options.qos as u8 });
            }
        });
    }

    pub(crate) fn read(r: &mut Reader) -> Decoded<Self> {
        let mut request = Self { packet_id: r.packet_id()?, ..Self::default() };
        r.properties(|property, name, r| match property {
            property::SUBSCRIPTION_ID if request.subscription_id.is_some() => Err(property.repeated()),
            property::SUBSCRIPTION_ID => {
                r.nonzero(Reader::varint, name).map(|id| request.subscription_id = Some(id))
            }
            property::USER_PROPERTY => r.user_property(&mut request.user_properties),
            _ => Err(property.misplaced()),
        })?;
        while !r.is_empty() {
            let (filter, options) = (r.string("topic filter")?, SubscriptionOptions::read(r)?);
            if options.no_local && filter.starts_with("$share/") {
                return Err(Error::protocol("no local", "a shared subscription cannot have it"));
            }
            push(&mut request.filters, (filter, options), "topic filters")?;
        }
        if request.filters.is_empty() { Err(NO_FILTERS) } else { Ok(request) }
    }
}

/// A request to remove subscriptions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unsubscribe {
    /// What the UNSUBACK will quote.
    pub packet_id: u16,
    /// At least one filter, whose syntax is unchecked.
    pub filters: Vec<ByteString>,
    /// Names and values, in order.
    pub user_properties: Vec<(ByteString, ByteString)>,
}

impl Unsubscribe {
    pub(crate) fn write(&self, w: &mut Writer) {
        w.packet(header::UNSUBSCRIBE, |w| {
            w.u16(self.packet_id);
            w.properties(|w| w.user_properties(&self.user_properties));
            self.filters.iter().for_each(|filter| w.string(filter));
        });
    }

    pub(crate) fn read(r: &mut Reader) -> Decoded<Self> {
        let mut request = Self { packet_id: r.packet_id()?, ..Self::default() };
        r.properties(|property, _, r| match property {
            property::USER_PROPERTY => r.user_property(&mut request.user_properties),
            _ => Err(property.misplaced()),
        })?;
        while !r.is_empty() {
            push(&mut request.filters, r.string("topic filter")?, "topic filters")?;
        }
        if request.filters.is_empty() { Err(NO_FILTERS) } else { Ok(request) }
    }
}
