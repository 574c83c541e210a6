//! The handshake, and frames that serve every kind of handle.

use std::fmt;

use bytes::{BufMut, Bytes, BytesMut};

use super::Handle;
use crate::wire::{DecodeError, Decoded, Wire, as_text, put_blob, take_blob, take_varint, wire_structs};
use crate::{Fault, VERSION};

const MAGIC: &[u8] = b"WEIR";
/// The tags of the extensions of a [`Hello`] that hold its credentials.
const USER: u8 = 1;
const PASSWORD: u8 = 2;

/// A user's name and password. Printing it shows the name alone.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// The name.
    pub user: String,
    /// The password, which travels as it is.
    pub password: Bytes,
}

impl Credentials {
    /// Takes the two.
    pub fn new(user: impl Into<String>, password: impl AsRef<[u8]>) -> Self {
        Self { user: user.into(), password: Bytes::copy_from_slice(password.as_ref()) }
    }

    fn among(mut extensions: &[u8]) -> Decoded<Option<Self>> {
        let (mut user, mut password) = (None, &[][..]);
        while !extensions.is_empty() {
            let (tag, value) = (take_varint(&mut extensions)?, take_blob(&mut extensions)?);
            match u8::try_from(tag) {
                Ok(USER) => user = Some(as_text(value)?),
                Ok(PASSWORD) => password = value,
                _ => {}
            }
        }
        Ok(user.map(|user| Self::new(user, password)))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

/// The client's first frame.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hello {
    /// The oldest protocol version that the client speaks.
    pub min_version: u16,
    /// The newest.
    pub max_version: u16,
    /// The heartbeat interval that the client wants, in milliseconds; 0 leaves it to the broker.
    pub heartbeat_ms: u32,
    /// What the broker's log calls this client.
    pub name: String,
    /// Who it is, unless its certificate says so or the broker has no users.
    pub credentials: Option<Credentials>,
}

impl Hello {
    /// A greeting in the versions that this crate speaks.
    pub fn new(heartbeat_ms: u32, name: String) -> Self {
        Self { min_version: VERSION, max_version: VERSION, heartbeat_ms, name, credentials: None }
    }
}

impl Wire for Hello {
    fn put(&self, out: &mut BytesMut) {
        out.put_slice(MAGIC);
        self.min_version.put(out);
        self.max_version.put(out);
        self.heartbeat_ms.put(out);
        self.name.put(out);
        if let Some(Credentials { user, password }) = &self.credentials {
            for (tag, value) in [(USER, user.as_bytes()), (PASSWORD, password)] {
                out.put_u8(tag);
                put_blob(out, value);
            }
        }
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        if input.split_to(MAGIC.len().min(input.len())) != MAGIC {
            return Err(DecodeError::new("it does not begin with WEIR").at("Hello"));
        }
        Ok(Self {
            min_version: Wire::get(input).map_err(|e| e.at("Hello.min_version"))?,
            max_version: Wire::get(input).map_err(|e| e.at("Hello.max_version"))?,
            heartbeat_ms: Wire::get(input).map_err(|e| e.at("Hello.heartbeat_ms"))?,
            name: Wire::get(input).map_err(|e| e.at("Hello.name"))?,
            credentials: Credentials::among(&std::mem::take(input)).map_err(|e| e.at("extensions"))?,
        })
    }
}

/// Sent by a side that has had nothing else to say for one heartbeat interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heartbeat;

impl Wire for Heartbeat {
    fn put(&self, _: &mut BytesMut) {}

    fn get(_: &mut Bytes) -> Decoded<Self> {
        Ok(Self)
    }
}

wire_structs! {
    /// The broker's answer to [`Hello`].
    pub struct Welcome {
        /// The protocol version chosen.
        pub version: u16,
        /// The heartbeat interval chosen. A side that hears nothing for three of them hangs up.
        pub heartbeat_ms: u32,
        /// The longest frame that the broker takes.
        pub max_frame_bytes: u32,
    }

    /// Ends a stream or a consumer. A consumer's unsettled deliveries count as failed attempts.
    pub struct Close {
        /// What to end.
        pub handle: Handle,
        /// For a stream, as [`Progress::confirmed`](super::Progress::confirmed). For a consumer, 0.
        pub confirmed: u64,
    }

    /// The last frame of a handle. In answer to [`Close`], it says that every settlement is durable.
    pub struct Closed {
        /// What ended.
        pub handle: Handle,
        /// Why, unless the client asked for it.
        pub fault: Option<Fault>,
    }

    /// Asks the broker something. It replies with [`Answer`]s, or with [`Closed`] and a fault.
    pub struct Query {
        /// The number under which the answer comes.
        pub handle: Handle,
        /// The question, such as [`status::STATUS_QUERY`](crate::status::STATUS_QUERY).
        pub name: String,
        /// Its arguments as JSON, or nothing.
        pub arguments: Bytes,
    }

    /// One piece of the JSON text that answers a [`Query`].
    pub struct Answer {
        /// The query's number.
        pub handle: Handle,
        /// Whether more pieces follow.
        pub more: bool,
        /// The piece.
        pub json: Bytes,
    }
}
