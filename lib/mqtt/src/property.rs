//! Blocks of properties, by section 2.2.2 of MQTT 5.

use crate::error::{Decoded, Error};
use crate::reader::{Reader, push};
use crate::writer::Writer;
use crate::{ByteString, Version};

/// The identifier of a property that MQTT defines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Property(u8);

macro_rules! properties {
    ($($constant:ident = $id:literal, $name:literal;)*) => {
        $(pub(crate) const $constant: Property = Property($id);)*

        impl Property {
            pub(crate) const fn name(self) -> &'static str {
                match self.0 {
                    $($id => $name,)*
                    _ => "property",
                }
            }

            const fn from_id(id: u8) -> Option<Self> {
                if matches!(id, $($id)|*) { Some(Self(id)) } else { None }
            }
        }
    };
}

properties! {
    PAYLOAD_FORMAT = 0x01, "payload format indicator";
    MESSAGE_EXPIRY = 0x02, "message expiry interval";
    CONTENT_TYPE = 0x03, "content type";
    RESPONSE_TOPIC = 0x08, "response topic";
    CORRELATION_DATA = 0x09, "correlation data";
    SUBSCRIPTION_ID = 0x0B, "subscription identifier";
    SESSION_EXPIRY = 0x11, "session expiry interval";
    ASSIGNED_CLIENT_ID = 0x12, "assigned client identifier";
    SERVER_KEEP_ALIVE = 0x13, "server keep alive";
    AUTH_METHOD = 0x15, "authentication method";
    AUTH_DATA = 0x16, "authentication data";
    REQUEST_PROBLEM_INFO = 0x17, "request problem information";
    WILL_DELAY = 0x18, "will delay interval";
    REQUEST_RESPONSE_INFO = 0x19, "request response information";
    RESPONSE_INFO = 0x1A, "response information";
    SERVER_REFERENCE = 0x1C, "server reference";
    REASON_STRING = 0x1F, "reason string";
    RECEIVE_MAXIMUM = 0x21, "receive maximum";
    TOPIC_ALIAS_MAX = 0x22, "topic alias maximum";
    TOPIC_ALIAS = 0x23, "topic alias";
    MAX_QOS = 0x24, "maximum QoS";
    RETAIN_AVAILABLE = 0x25, "retain available";
    USER_PROPERTY = 0x26, "user property";
    MAX_PACKET_SIZE = 0x27, "maximum packet size";
    WILDCARDS_AVAILABLE = 0x28, "wildcard subscription available";
    SUBSCRIPTION_IDS_AVAILABLE = 0x29, "subscription identifiers available";
    SHARED_AVAILABLE = 0x2A, "shared subscription available";
}

impl Property {
    pub(crate) const fn misplaced(self) -> Error {
        Error::malformed(self.name(), "the property does not belong here")
    }

    pub(crate) const fn repeated(self) -> Error {
        Error::protocol(self.name(), "the property appears more than once")
    }
}

impl Reader {
    /// Reads a block, of which 3.1.1 has none. `value` reads each property's value, given its name.
    ///
    /// Whether a subscription identifier may repeat depends on the packet, so that is left to `value`.
    pub(crate) fn properties(
        &mut self,
        mut value: impl FnMut(Property, &'static str, &mut Self) -> Decoded<()>,
    ) -> Decoded<()> {
        if self.version == Version::V311 {
            return Ok(());
        }
        let len = self.varint("property length")?;
        let mut block = Self::new(self.version, self.take(len as usize, "properties")?);
        let mut seen = 0_u64;
        while !block.is_empty() {
            // An identifier is a variable byte integer, but each one defined fits a byte.
            let property = Property::from_id(block.u8("property")?)
                .ok_or(Error::malformed("property", "its identifier is unknown"))?;
            if seen & (1 << property.0) != 0 && !matches!(property, USER_PROPERTY | SUBSCRIPTION_ID) {
                return Err(property.repeated());
            }
            seen |= 1 << property.0;
            value(property, property.name(), &mut block)?;
        }
        Ok(())
    }

    pub(crate) fn user_property(&mut self, list: &mut Vec<(ByteString, ByteString)>) -> Decoded<()> {
        let pair = (self.string(USER_PROPERTY.name())?, self.string(USER_PROPERTY.name())?);
        push(list, pair, "user properties")
    }

    /// Checks a user property for which the packet's type has no field.
    pub(crate) fn skip_user_property(&mut self) -> Decoded<()> {
        self.string(USER_PROPERTY.name())?;
        self.string(USER_PROPERTY.name()).map(drop)
    }
}

impl Writer<'_> {
    /// Writes a property, if it has a value.
    pub(crate) fn property<T>(&mut self, property: Property, value: Option<T>, put: impl Fn(&mut Self, T)) {
        if let Some(value) = value {
            self.u8(property.0);
            put(self, value);
        }
    }

    pub(crate) fn user_properties(&mut self, list: &[(ByteString, ByteString)]) {
        for (name, value) in list {
            self.u8(USER_PROPERTY.0);
            self.string(name);
            self.string(value);
        }
    }

    pub(crate) fn subscription_ids(&mut self, ids: &[u32]) {
        for &id in ids {
            self.u8(SUBSCRIPTION_ID.0);
            self.varint(id as usize);
        }
    }
}
