//! Whether a connection's user may open what it asks for.
//!
//! Three checks need more than the frame, and are made where that is at hand: a message's topic as it is routed, a
//! session's owner once it is in RAM, and a session's messages as they are delivered.

use mq_protocol::frame::{ClientFrame, Handle, Manner, OpenChannel, OpenConsumer, Subscription};
use mq_protocol::{ErrorCode, Fault};

use super::Manager;
use super::declarations::parse_address;
use super::io::ConnectionId;
use crate::security::User;

/// The beginnings of the names of MQTT clients' sessions, and of their groups'.
pub(crate) const MQTT_SESSION: &str = "mqtt:";
pub(crate) const GROUP_SESSION: &str = "mqtt-share:";
/// That of a client identifier which the broker has chosen.
pub(crate) const ASSIGNED_ID: &str = "auto-";

impl Manager {
    pub(super) fn authorize(
        &self,
        connection: ConnectionId,
        frame: &ClientFrame,
    ) -> Result<(), (Handle, Fault)> {
        let user = || self.commons.users.get(&connection).map(|user| &**user);
        let (handle, outcome) = match frame {
            ClientFrame::OpenStream(open) => {
                (open.handle, user().map(|user| self.may_put(user, &open.destination)))
            }
            ClientFrame::OpenConsumer(OpenConsumer { handle, queue, .. })
            | ClientFrame::OpenChannel(OpenChannel { handle, queue, .. }) => {
                (*handle, user().map(|user| self.may_get(user, queue)))
            }
            ClientFrame::OpenSession(open) => {
                let may_open = |user| {
                    may_name(user, &open.session, open.manner)
                        .and_then(|()| may_subscribe(user, &open.subscriptions))
                };
                (open.handle, user().map(may_open))
            }
            ClientFrame::EndSession(end) => (
                end.handle,
                user()
                    .filter(|user| !user.is_admin())
                    .map(|user| may_name(user, &end.session, Manner::Plain)),
            ),
            _ => return Ok(()),
        };
        outcome.unwrap_or(Ok(())).map_err(|fault| (handle, fault))
    }

    fn may_put(&self, user: &User, address: &str) -> Result<(), Fault> {
        let (address, manager) = (parse_address(address)?, &self.commons.settings.name);
        let is_allowed = if address.is_topics() {
            user.may_have_session(None)
        } else {
            user.may_put(address.queue, manager)
        };
        let refusal = || match address.is_topics() {
            true => user.refusal(format_args!("publish to topics"), "publish"),
            false => user.refusal(format_args!("put to {}@{manager}", address.queue), "put"),
        };
        is_allowed.then_some(()).ok_or_else(refusal)
    }

    fn may_get(&self, user: &User, address: &str) -> Result<(), Fault> {
        let (queue, manager) = (parse_address(address)?.queue, &self.commons.settings.name);
        if !user.may_get(queue, manager) {
            return Err(user.refusal(format_args!("get from {queue}@{manager}"), "get"));
        }
        match self.names.get(queue).and_then(|slot| self.owners.get(slot)) {
            Some(owner) if *owner != user.name => Err(Fault::new(
                ErrorCode::Forbidden,
                format!("{queue}@{manager}: it is another user's; choose another name"),
            )),
            _ => Ok(()),
        }
    }
}

fn may_name(user: &User, address: &str, manner: Manner) -> Result<(), Fault> {
    let own = parse_address(address)?.queue;
    if let Some(filter) = own.strip_prefix(GROUP_SESSION) {
        let group = filter.split('/').next().unwrap_or_default();
        return match manner {
            Manner::Shared if user.may_join(group) => Ok(()),
            Manner::Shared => Err(user.refusal(format_args!("join the group {group}"), "groups")),
            _ => Err(Fault::new(
                ErrorCode::Forbidden,
                format!("{own}: a group's session is its members' alone"),
            )),
        };
    }
    // The names of other temporary sessions are drawn at random.
    let is_chosen =
        |name: &&str| name.strip_prefix(MQTT_SESSION).is_some_and(|id| !id.starts_with(ASSIGNED_ID));
    let name = own.strip_prefix('~').map_or(Some(own), |name| Some(name).filter(is_chosen));
    user.may_have_session(name)
        .then_some(())
        .ok_or_else(|| user.refusal(format_args!("have the session {own}"), "sessions"))
}

pub(super) fn may_subscribe(user: &User, subscriptions: &[Subscription]) -> Result<(), Fault> {
    subscriptions.iter().find(|one| !user.may_subscribe(&one.filter)).map_or(
        Ok(()),
        |Subscription { filter, .. }| {
            Err(user.refusal(
                format_args!("subscribe to {:?}", &filter[..filter.floor_char_boundary(160)]),
                "subscribe",
            ))
        },
    )
}
