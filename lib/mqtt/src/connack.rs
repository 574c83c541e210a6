//! CONNACK.

use bytes::Bytes;

use crate::error::{Decoded, Error};
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ByteString, Qos, Reason, Version, header, property, reason};

/// What each return code of 3.1.1 means, in their order.
const V311_REASONS: [Reason; 6] = [
    Reason::SUCCESS,
    Reason::UNSUPPORTED_PROTOCOL_VERSION,
    Reason::CLIENT_IDENTIFIER_NOT_VALID,
    Reason::SERVER_UNAVAILABLE,
    Reason::BAD_USER_NAME_OR_PASSWORD,
    Reason::NOT_AUTHORIZED,
];

/// The server's answer to CONNECT. The default accepts a new session and announces no limits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConnAck {
    /// Whether an earlier session was resumed. It is never encoded with a refusal.
    pub session_present: bool,
    /// The verdict. A refusal for which 3.1.1 has no like code is "server unavailable" there.
    pub reason: Reason,
    /// The session expiry in force, in seconds, if not the one asked for.
    pub session_expiry: Option<u32>,
    /// The most unacknowledged messages that the server takes; never 0.
    pub receive_maximum: Option<u16>,
    /// The longest packet that the server takes; never 0.
    pub max_packet_size: Option<u32>,
    /// The name chosen for a client that gave none.
    pub assigned_client_id: Option<ByteString>,
    /// The highest topic alias that the server takes, or 0 for none.
    pub topic_alias_max: u16,
    /// The keep-alive in force, in seconds, if not the one asked for.
    pub server_keep_alive: Option<u16>,
    /// An explanation for people.
    pub reason_string: Option<ByteString>,
    /// The highest QoS that the server takes. QoS 2 is encoded as none, which means the same.
    pub max_qos: Option<Qos>,
    /// Whether messages can be retained. None means that they can.
    pub retain_available: Option<bool>,
    /// Whether filters can hold wildcards. None means that they can.
    pub wildcards_available: Option<bool>,
    /// Whether subscriptions can have identifiers. None means that they can.
    pub subscription_ids_available: Option<bool>,
    /// Whether subscriptions can be shared. None means that they can.
    pub shared_available: Option<bool>,
    /// A basis for the client's response topics.
    pub response_info: Option<ByteString>,
    /// Another server to try.
    pub server_reference: Option<ByteString>,
    /// Names and values, in order.
    pub user_properties: Vec<(ByteString, ByteString)>,
    /// The method of extended authentication.
    pub auth_method: Option<ByteString>,
    /// That method's last message.
    pub auth_data: Option<Bytes>,
}

impl ConnAck {
    pub(crate) fn write(&self, w: &mut Writer) {
        w.packet(header::CONNACK, |w| {
            w.flag(self.session_present && self.reason == Reason::SUCCESS);
            w.u8(if w.version == Version::V5 { self.reason.0 } else { v311_code(self.reason) });
            w.properties(|w| self.write_properties(w));
        });
    }

    fn write_properties(&self, w: &mut Writer) {
        let max_qos = self.max_qos.filter(|&qos| qos < Qos::ExactlyOnce).map(|qos| qos as u8);
        w.property(property::SESSION_EXPIRY, self.session_expiry, Writer::u32);
        w.property(property::RECEIVE_MAXIMUM, self.receive_maximum, Writer::u16);
        w.property(property::MAX_PACKET_SIZE, self.max_packet_size, Writer::u32);
        w.property(property::ASSIGNED_CLIENT_ID, self.assigned_client_id.as_deref(), Writer::string);
        w.property(property::TOPIC_ALIAS_MAX, Some(self.topic_alias_max).filter(|&max| max > 0), Writer::u16);
        w.property(property::SERVER_KEEP_ALIVE, self.server_keep_alive, Writer::u16);
        w.property(property::REASON_STRING, self.reason_string.as_deref(), Writer::string);
        w.property(property::MAX_QOS, max_qos, Writer::u8);
        w.property(property::RETAIN_AVAILABLE, self.retain_available, Writer::flag);
        w.property(property::WILDCARDS_AVAILABLE, self.wildcards_available, Writer::flag);
        w.property(property::SUBSCRIPTION_IDS_AVAILABLE, self.subscription_ids_available, Writer::flag);
        w.property(property::SHARED_AVAILABLE, self.shared_available, Writer::flag);
        w.property(property::RESPONSE_INFO, self.response_info.as_deref(), Writer::string);
        w.property(property::SERVER_REFERENCE, self.server_reference.as_deref(), Writer::string);
        w.user_properties(&self.user_properties);
        w.property(property::AUTH_METHOD, self.auth_method.as_deref(), Writer::string);
        w.property(property::AUTH_DATA, self.auth_data.as_deref(), Writer::binary);
    }

    pub(crate) fn read(r: &mut Reader) -> Decoded<Self> {
        let flags = r.u8("acknowledge flags")?;
        if flags > 1 {
            return Err(Error::malformed("acknowledge flags", "a reserved flag is set"));
        }
        let reason = match r.version {
            Version::V5 => r.reason(reason::in_connack)?,
            Version::V311 => *V311_REASONS
                .get(usize::from(r.u8("return code")?))
                .ok_or(Error::protocol("return code", "it is reserved"))?,
        };
        if flags == 1 && reason.is_error() {
            return Err(Error::protocol("acknowledge flags", "a refusal cannot have a session present"));
        }
        let mut ack = Self { session_present: flags == 1, reason, ..Self::default() };
        ack.read_properties(r)?;
        Ok(ack)
    }

    fn read_properties(&mut self, r: &mut Reader) -> Decoded<()> {
        r.properties(|property, name, r| {
            match property {
                property::SESSION_EXPIRY => self.session_expiry = Some(r.u32(name)?),
                property::RECEIVE_MAXIMUM => self.receive_maximum = Some(r.nonzero(Reader::u16, name)?),
                property::MAX_PACKET_SIZE => self.max_packet_size = Some(r.nonzero(Reader::u32, name)?),
                property::ASSIGNED_CLIENT_ID => self.assigned_client_id = Some(r.string(name)?),
                property::TOPIC_ALIAS_MAX => self.topic_alias_max = r.u16(name)?,
                property::SERVER_KEEP_ALIVE => self.server_keep_alive = Some(r.u16(name)?),
                property::REASON_STRING => self.reason_string = Some(r.string(name)?),
                property::MAX_QOS => self.max_qos = Qos::from_byte(r.flag(name)?.into()),
                property::RETAIN_AVAILABLE => self.retain_available = Some(r.flag(name)?),
                property::WILDCARDS_AVAILABLE => self.wildcards_available = Some(r.flag(name)?),
                property::SUBSCRIPTION_IDS_AVAILABLE => self.subscription_ids_available = Some(r.flag(name)?),
                property::SHARED_AVAILABLE => self.shared_available = Some(r.flag(name)?),
                property::RESPONSE_INFO => self.response_info = Some(r.string(name)?),
                property::SERVER_REFERENCE => self.server_reference = Some(r.string(name)?),
                property::USER_PROPERTY => r.user_property(&mut self.user_properties)?,
                property::AUTH_METHOD => self.auth_method = Some(r.string(name)?),
                property::AUTH_DATA => self.auth_data = Some(r.binary(name)?),
                _ => return Err(property.misplaced()),
            }
            Ok(())
        })
    }
}

fn v311_code(reason: Reason) -> u8 {
    match reason {
        Reason::SUCCESS => 0,
        Reason::UNSUPPORTED_PROTOCOL_VERSION => 1,
        Reason::CLIENT_IDENTIFIER_NOT_VALID => 2,
        Reason::BAD_USER_NAME_OR_PASSWORD => 4,
        Reason::NOT_AUTHORIZED | Reason::BANNED | Reason::BAD_AUTHENTICATION_METHOD => 5,
        _ => 3,
    }
}
