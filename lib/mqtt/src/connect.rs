//! CONNECT, which says what version the rest of the connection speaks.

use bytes::{Bytes, BytesMut};

use crate::error::{Decoded, Error};
use crate::message::check_topic;
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ByteString, MessageProperties, Qos, Reason, Version, header, property};

const RESERVED: u8 = 0x01;
const CLEAN_START: u8 = 0x02;
const WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const WILL_QOS_SHIFT: u32 = WILL_QOS.trailing_zeros();
const WILL_RETAIN: u8 = 0x20;
const PASSWORD: u8 = 0x40;
const USERNAME: u8 = 0x80;

/// A client's first packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connect {
    /// The version of this packet and all that follow.
    pub version: Version,
    /// The session's name. If it is empty, the server is to choose one.
    pub client_id: ByteString,
    /// Whether to discard any earlier session. Under 3.1.1, the new one also ends with the connection.
    pub clean_start: bool,
    /// The most seconds between the client's packets, or 0 for no limit.
    pub keep_alive: u16,
    /// Who the client says it is.
    pub username: Option<ByteString>,
    /// Its proof. Under 3.1.1 this needs a user name.
    pub password: Option<Bytes>,
    /// What to publish if the connection is lost.
    pub will: Option<Will>,
    /// The seconds for which the session outlives the connection; `u32::MAX` is for ever.
    pub session_expiry: Option<u32>,
    /// The most unacknowledged messages that the client takes; never 0.
    pub receive_maximum: Option<u16>,
    /// The longest packet that the client takes; never 0.
    pub max_packet_size: Option<u32>,
    /// The highest topic alias that the client takes, or 0 for none.
    pub topic_alias_max: u16,
    /// Whether the client wants response information in the CONNACK.
    pub request_response_info: bool,
    /// Whether acknowledgements may carry reason strings. True by default.
    pub request_problem_info: bool,
    /// Names and values, in order.
    pub user_properties: Vec<(ByteString, ByteString)>,
    /// The method of extended authentication.
    pub auth_method: Option<ByteString>,
    /// That method's first message.
    pub auth_data: Option<Bytes>,
}

/// A message that the server publishes for a client that has gone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Will {
    /// Where to publish it.
    pub topic: ByteString,
    /// The application's bytes.
    pub payload: Bytes,
    /// The QoS at which to publish it.
    pub qos: Qos,
    /// Whether to retain it.
    pub retain: bool,
    /// The seconds to wait for the client to return.
    pub delay: u32,
    /// The properties that are passed on to subscribers.
    pub properties: MessageProperties,
}

/// Decodes a connection's first packet, which must be whole and alone.
///
/// [`Error::refusal`] gives the answer to one that is refused.
pub fn decode_connect(packet: Bytes) -> Result<Connect, Error> {
    // Nothing up to the protocol level depends on the version.
    let (first, mut r) = header::open(Version::V311, packet)?;
    if first != header::CONNECT {
        return Err(Error::protocol("packet type", "the first packet must be CONNECT"));
    }
    r.version = read_version(&mut r)?;
    Connect::read(&mut r).map_err(|e| e.under(r.version))
}

fn read_version(r: &mut Reader) -> Decoded<Version> {
    match (&r.binary("protocol name")?[..], r.u8("protocol level")?) {
        (b"MQTT", 4) => Ok(Version::V311),
        (b"MQTT", 5) => Ok(Version::V5),
        (b"MQTT" | b"MQIsdp", _) => Err(Error::new(
            Reason::UNSUPPORTED_PROTOCOL_VERSION,
            "protocol level",
            "it is not supported; use MQTT 3.1.1 or 5.0",
        )),
        _ => Err(Error::protocol("protocol name", "it is not MQTT")),
    }
}

impl Default for Connect {
    fn default() -> Self {
        Self {
            version: Version::default(),
            client_id: ByteString::new(),
            clean_start: false,
            keep_alive: 0,
            username: None,
            password: None,
            will: None,
            session_expiry: None,
            receive_maximum: None,
            max_packet_size: None,
            topic_alias_max: 0,
            request_response_info: false,
            request_problem_info: true,
            user_properties: Vec::new(),
            auth_method: None,
            auth_data: None,
        }
    }
}

impl Connect {
    /// Appends the packet, in its own version.
    pub fn encode(&self, out: &mut BytesMut) {
        Writer::new(self.version, out).packet(header::CONNECT, |w| {
            w.string("MQTT");
            w.u8(if self.version == Version::V5 { 5 } else { 4 });
            w.u8(self.flags());
            w.u16(self.keep_alive);
            w.properties(|w| self.write_properties(w));
            w.string(&self.client_id);
            if let Some(will) = &self.will {
                will.write(w);
            }
            if let Some(username) = &self.username {
                w.string(username);
            }
            if let Some(password) = &self.password {
                w.binary(password);
            }
        });
    }

    fn flags(&self) -> u8 {
        let bit = |bit, is_set| if is_set { bit } else { 0 };
        let will = |will: &Will| WILL | (will.qos as u8) << WILL_QOS_SHIFT | bit(WILL_RETAIN, will.retain);
        bit(CLEAN_START, self.clean_start)
            | self.will.as_ref().map_or(0, will)
            | bit(PASSWORD, self.password.is_some())
            | bit(USERNAME, self.username.is_some())
    }

    fn write_properties(&self, w: &mut Writer) {
        w.property(property::SESSION_EXPIRY, self.session_expiry, Writer::u32);
        w.property(property::RECEIVE_MAXIMUM, self.receive_maximum, Writer::u16);
        w.property(property::MAX_PACKET_SIZE, self.max_packet_size, Writer::u32);
        w.property(property::TOPIC_ALIAS_MAX, Some(self.topic_alias_max).filter(|&max| max > 0), Writer::u16);
        w.property(property::REQUEST_RESPONSE_INFO, self.request_response_info.then_some(true), Writer::flag);
        w.property(
            property::REQUEST_PROBLEM_INFO,
            (!self.request_problem_info).then_some(false),
            Writer::flag,
        );
        w.user_properties(&self.user_properties);
        w.property(property::AUTH_METHOD, self.auth_method.as_deref(), Writer::string);
        w.property(property::AUTH_DATA, self.auth_data.as_deref(), Writer::binary);
    }

    fn read(r: &mut Reader) -> Decoded<Self> {
        let flags = r.u8("connect flags")?;
        check_flags(r.version, flags)?;
        let mut connect = Self {
            version: r.version,
            clean_start: flags & CLEAN_START != 0,
            keep_alive: r.u16("keep alive")?,
            ..Self::default()
        };
        connect.read_properties(r)?;
        connect.client_id = r.string("client identifier")?;
        connect.will = (flags & WILL != 0).then(|| Will::read(flags, r)).transpose()?;
        connect.username = (flags & USERNAME != 0).then(|| r.string("user name")).transpose()?;
        connect.password = (flags & PASSWORD != 0).then(|| r.binary("password")).transpose()?;
        r.finish()?;
        // 3.1.1 cannot tell a client the name chosen for it, so it could never resume the session.
        if r.version == Version::V311 && connect.client_id.is_empty() && !connect.clean_start {
            let cause = "it can be empty only with a clean session";
            return Err(Error::new(Reason::CLIENT_IDENTIFIER_NOT_VALID, "client identifier", cause));
        }
        Ok(connect)
    }

    fn read_properties(&mut self, r: &mut Reader) -> Decoded<()> {
        r.properties(|property, name, r| {
            match property {
                property::SESSION_EXPIRY => self.session_expiry = Some(r.u32(name)?),
                property::RECEIVE_MAXIMUM => self.receive_maximum = Some(r.nonzero(Reader::u16, name)?),
                property::MAX_PACKET_SIZE => self.max_packet_size = Some(r.nonzero(Reader::u32, name)?),
                property::TOPIC_ALIAS_MAX => self.topic_alias_max = r.u16(name)?,
                property::REQUEST_RESPONSE_INFO => self.request_response_info = r.flag(name)?,
                property::REQUEST_PROBLEM_INFO => self.request_problem_info = r.flag(name)?,
                property::USER_PROPERTY => r.user_property(&mut self.user_properties)?,
                property::AUTH_METHOD => self.auth_method = Some(r.string(name)?),
                property::AUTH_DATA => self.auth_data = Some(r.binary(name)?),
                _ => return Err(property.misplaced()),
            }
            Ok(())
        })?;
        if self.auth_data.is_some() && self.auth_method.is_none() {
            return Err(Error::protocol(property::AUTH_DATA.name(), "it needs an authentication method"));
        }
        Ok(())
    }
}

fn check_flags(version: Version, flags: u8) -> Decoded<()> {
    let cause = if flags & RESERVED != 0 {
        "the reserved flag is set"
    } else if flags & WILL == 0 && flags & (WILL_QOS | WILL_RETAIN) != 0 {
        "will QoS or will retain is set without a will"
    } else if version == Version::V311 && flags & (USERNAME | PASSWORD) == PASSWORD {
        "a password needs a user name"
    } else {
        return Ok(());
    };
    Err(Error::malformed("connect flags", cause))
}

impl Will {
    fn write(&self, w: &mut Writer) {
        w.properties(|w| {
            w.property(property::WILL_DELAY, Some(self.delay).filter(|&delay| delay > 0), Writer::u32);
            self.properties.write(w);
        });
        w.string(&self.topic);
        w.binary(&self.payload);
    }

    fn read(flags: u8, r: &mut Reader) -> Decoded<Self> {
        let qos = Qos::from_byte((flags & WILL_QOS) >> WILL_QOS_SHIFT)
            .ok_or(Error::malformed("will QoS", "it cannot be 3"))?;
        let mut will = Self { qos, retain: flags & WILL_RETAIN != 0, ..Self::default() };
        r.properties(|property, name, r| match property {
            property::WILL_DELAY => r.u32(name).map(|delay| will.delay = delay),
            _ => will.properties.read_value(property, r),
        })?;
        will.topic = r.string("will topic")?;
        check_topic(&will.topic, "will topic", Reason::TOPIC_NAME_INVALID)?;
        will.payload = r.binary("will payload")?;
        Ok(will)
    }
}
