//! What a user may do.

use std::sync::Arc;

use mq_protocol::{ErrorCode, Fault, QUEUE_TOPIC, SHARED_FILTER, check_name};
use mq_routing::Filter;
use serde::Deserialize;

use crate::ConfigError;
use crate::format::escaped;

const OWN_NAME: &str = "%u";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// May see the broker's state, but no message.
    ReadOnly,
    /// May do everything but take up another's session.
    Admin,
}

/// A pattern of queues, in which `*` is any text.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Queues {
    name: Box<str>,
    manager: Option<Box<str>>,
}

#[derive(Debug, PartialEq, Eq)]
struct Patterns {
    publish: Box<[Filter]>,
    subscribe: Box<[Filter]>,
    put: Box<[Queues]>,
    get: Box<[Queues]>,
    sessions: Box<[Box<str>]>,
    groups: Box<[Box<str>]>,
}

/// The rights in a table of `[users]`. They are shared by all who sign in under it, so `%u` is read as they are used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Grants {
    role: Option<Role>,
    pub(crate) takes_certificates: bool,
    patterns: Arc<Patterns>,
}

impl Grants {
    pub(crate) fn new(
        role: Option<Role>,
        [publish, subscribe]: [&[String]; 2],
        [put, get]: [&[String]; 2],
        [sessions, groups]: [&[String]; 2],
    ) -> Result<Self, ConfigError> {
        let patterns = Patterns {
            publish: each("publish", publish, filter)?,
            subscribe: each("subscribe", subscribe, filter)?,
            put: each("put", put, queues)?,
            get: each("get", get, queues)?,
            sessions: each("sessions", sessions, name_pattern)?,
            groups: each("groups", groups, name_pattern)?,
        };
        Ok(Self { role, takes_certificates: false, patterns: patterns.into() })
    }
}

fn each<T>(
    key: &str,
    texts: &[String],
    parse: fn(&str) -> Result<T, String>,
) -> Result<Box<[T]>, ConfigError> {
    let one = |(index, text): (usize, &String)| {
        parse(text).map_err(|cause| ConfigError::at(format!("{key}[{index}]"), cause))
    };
    texts.iter().enumerate().map(one).collect()
}

fn filter(text: &str) -> Result<Filter, String> {
    if text.starts_with(QUEUE_TOPIC) || text.starts_with(SHARED_FILTER) {
        return Err("rights to queues go in `put` and `get`, and those to groups in `groups`".to_owned());
    }
    if text.replace(OWN_NAME, "").contains('%') {
        return Err(format!("only {OWN_NAME}, the user's name, may follow a %"));
    }
    Filter::parse(text).map_err(|error| error.to_string())
}

fn queues(text: &str) -> Result<Queues, String> {
    let (name, manager) = text.split_once('@').map_or((text, None), |(name, manager)| (name, Some(manager)));
    Ok(Queues { name: name_pattern(name)?, manager: manager.map(name_pattern).transpose()? })
}

fn name_pattern(text: &str) -> Result<Box<str>, String> {
    let example = text.replace(OWN_NAME, "u").replace('*', "x");
    check_name(&example).map(|()| text.into()).map_err(|error| format!("{error}, and * or {OWN_NAME}"))
}

/// Someone who has signed in.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct User {
    pub(crate) name: Arc<str>,
    pub(super) takes_certificates: bool,
    role: Option<Role>,
    patterns: Arc<Patterns>,
}

impl User {
    pub(super) fn new(name: &str, Grants { role, takes_certificates, patterns }: &Grants) -> Self {
        Self {
            name: name.into(),
            role: *role,
            takes_certificates: *takes_certificates,
            patterns: patterns.clone(),
        }
    }

    pub(crate) fn role(&self) -> Option<Role> {
        self.role
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.role == Some(Role::Admin)
    }

    fn sends(&self) -> bool {
        !(self.patterns.publish.is_empty() && self.patterns.put.is_empty())
    }

    fn receives(&self) -> bool {
        !(self.patterns.subscribe.is_empty() && self.patterns.get.is_empty())
    }

    /// A topic that names a queue takes the right to that.
    pub(crate) fn may_publish(&self, topic: &str, manager: &str) -> bool {
        match topic.strip_prefix(QUEUE_TOPIC) {
            Some(queue) => self.may_put(queue, manager),
            None => self.reaches(&self.patterns.publish, topic),
        }
    }

    /// Takes a topic, or a filter. Those of queues and groups match no topic, and have rights of their own.
    pub(crate) fn may_subscribe(&self, filter: &str) -> bool {
        filter.starts_with(QUEUE_TOPIC)
            || filter.starts_with(SHARED_FILTER)
            || self.reaches(&self.patterns.subscribe, filter)
    }

    /// Whoever can be asked may reply to a temporary queue.
    pub(crate) fn may_put(&self, queue: &str, manager: &str) -> bool {
        (queue.starts_with('~') && self.receives()) || self.names(&self.patterns.put, queue, manager)
    }

    /// Whoever can ask may make a temporary queue for the replies.
    pub(crate) fn may_get(&self, queue: &str, manager: &str) -> bool {
        (queue.starts_with('~') && self.sends()) || self.names(&self.patterns.get, queue, manager)
    }

    /// Whether it may have a session of this name, or with `None` one whose name it has not chosen.
    pub(crate) fn may_have_session(&self, name: Option<&str>) -> bool {
        self.is_admin()
            || ((self.sends() || self.receives())
                && name.is_none_or(|name| self.calls(&self.patterns.sessions, name)))
    }

    /// A group's members take messages from one another, which is more than to subscribe.
    pub(crate) fn may_join(&self, group: &str) -> bool {
        self.is_admin() || self.calls(&self.patterns.groups, group)
    }

    /// In a name that has come by MQTT, the user's own is escaped with the rest.
    fn calls(&self, patterns: &[Box<str>], name: &str) -> bool {
        let escaped = self.name.bytes().map(escaped).collect::<String>();
        patterns.iter().any(|pattern| fits(pattern, name, &self.name) || fits(pattern, name, &escaped))
    }

    fn reaches(&self, filters: &[Filter], asked: &str) -> bool {
        let is_same = |own: &str, level: &str| match own.contains(OWN_NAME) {
            true => spells(own, level, &self.name),
            false => own == level,
        };
        self.is_admin() || filters.iter().any(|filter| filter.covers(asked, is_same))
    }

    fn names(&self, patterns: &[Queues], queue: &str, manager: &str) -> bool {
        let matches = |own: &Queues| {
            fits(&own.name, queue, &self.name)
                && own.manager.as_ref().is_none_or(|own| fits(own, manager, &self.name))
        };
        self.is_admin() || patterns.iter().any(matches)
    }

    /// The refusal of something that it lacks the right to. `right` is the key that would grant it.
    pub(crate) fn refusal(&self, deed: std::fmt::Arguments<'_>, right: &str) -> Fault {
        Fault::new(
            ErrorCode::Forbidden,
            format!("user {} may not {deed}; ask an operator for `{right}`", self.name),
        )
    }
}

/// Whether a level is a pattern's with the user's name put in.
fn spells(pattern: &str, level: &str, user: &str) -> bool {
    let mut parts = pattern.split(OWN_NAME);
    let rest = level.strip_prefix(parts.next().unwrap_or_default());
    parts.fold(rest, |rest, part| rest?.strip_prefix(user)?.strip_prefix(part)) == Some("")
}

fn fits(pattern: &str, name: &str, user: &str) -> bool {
    glob(&pattern.replace(OWN_NAME, user), name)
}

/// `*` is any text.
pub(super) fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    middle.split('*').fold(between, |text, part| Some(text?.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(name: &str, topics: &[&str], queues: &[&str]) -> User {
        let [topics, queues] =
            [topics, queues].map(|all| all.iter().map(|&one| one.to_owned()).collect::<Vec<_>>());
        User::new(
            name,
            &Grants::new(None, [&topics, &topics], [&queues, &queues], [&queues[..1], &[]]).unwrap(),
        )
    }

    #[test]
    fn a_filter_is_granted_only_if_all_that_it_matches_is() {
        let bus = user("b7", &["fleet/%u/#", "news/+", "x-%u-%u"], &["q"]);
        for filter in ["fleet/b7", "fleet/b7/#", "fleet/b7/+/x", "news/+", "news/a", "x-b7-b7"] {
            assert!(bus.may_subscribe(filter), "{filter}");
        }
        for filter in
            ["#", "fleet/#", "fleet/+/x", "fleet/b77/x", "fleet/%u/x", "news/#", "news", "news/a/b", "x-b7-"]
        {
            assert!(!bus.may_subscribe(filter), "{filter}");
        }
        let all = user("a", &["#"], &["q"]);
        assert!(all.may_publish("any/thing", "m") && all.may_publish("$queue/q", "m"));
        assert!(!all.may_publish("$queue/other", "m") && !all.may_subscribe("$SYS/#"));
    }

    #[test]
    fn queues_match_by_name_and_manager() {
        let station = user("s1", &[], &["orders.%u", "toll*s@centre", "a*b*a"]);
        let granted =
            [("orders.s1", "m"), ("tolls", "centre"), ("toll/7/s", "centre"), ("aba", "m"), ("a-b-b-a", "m")];
        assert!(granted.into_iter().all(|(queue, manager)| station.may_put(queue, manager)));
        let refused = [("orders.s10", "m"), ("tolls", "region"), ("toll", "centre"), ("a", "m"), ("aa", "m")];
        assert!(!refused.into_iter().any(|(queue, manager)| station.may_get(queue, manager)));
    }
}
