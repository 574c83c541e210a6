//! DISCONNECT.

use crate::error::{Decoded, Error};
use crate::packet::Sender;
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ByteString, Reason, Version, header, property, reason};

/// Either side's last packet. Its user properties and server reference are checked and dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disconnect {
    /// Why the connection ends. Only a client's success discards its will.
    pub reason: Reason,
    /// A new session expiry, in seconds. It is never encoded from a server.
    pub session_expiry: Option<u32>,
    /// An explanation for people.
    pub reason_string: Option<ByteString>,
}

impl Disconnect {
    pub(crate) fn write(&self, sender: Sender, w: &mut Writer) {
        match (w.version, sender) {
            (Version::V311, Sender::Server) => {}
            (Version::V311, Sender::Client) => w.packet(header::DISCONNECT, |_| {}),
            // The reason and the property length may be left off, but not every client can read that.
            (Version::V5, _) => w.packet(header::DISCONNECT, |w| {
                w.u8(self.reason.0);
                w.properties(|w| {
                    let session_expiry = self.session_expiry.filter(|_| sender == Sender::Client);
                    w.property(property::SESSION_EXPIRY, session_expiry, Writer::u32);
                    w.property(property::REASON_STRING, self.reason_string.as_deref(), Writer::string);
                });
            }),
        }
    }

    pub(crate) fn read(sender: Sender, r: &mut Reader) -> Decoded<Self> {
        let mut disconnect = Self::default();
        if r.has_optional_fields() {
            disconnect.reason = r.reason(match sender {
                Sender::Client => reason::in_client_disconnect,
                Sender::Server => reason::in_server_disconnect,
            })?;
        }
        if r.has_optional_fields() {
            r.properties(|property, name, r| {
                match property {
                    property::SESSION_EXPIRY if sender == Sender::Server => {
                        return Err(Error::protocol(name, "a server cannot disconnect with one"));
                    }
                    property::SESSION_EXPIRY => disconnect.session_expiry = Some(r.u32(name)?),
                    property::REASON_STRING => disconnect.reason_string = Some(r.string(name)?),
                    property::SERVER_REFERENCE => drop(r.string(name)?),
                    property::USER_PROPERTY => r.skip_user_property()?,
                    _ => return Err(property.misplaced()),
                }
                Ok(())
            })?;
        }
        Ok(disconnect)
    }
}
