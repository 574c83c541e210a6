//! Checks the terms and subscriptions that a client asks for, and grants them.

use std::collections::BTreeMap;
use std::sync::Arc;

use mq_protocol::frame::{self, OpenSession, Subscription};
use mq_protocol::{ErrorCode, Fault, MAX_SUBSCRIPTION_BYTES, MAX_SUBSCRIPTIONS};
use mq_routing::{Route, RouteError};
use mq_sizing::units::{format_bytes, format_count};

use super::saving::SESSION_DISK_BYTES;
use super::session::Life;
use crate::format::{Manner, SessionChange, SessionWhenFull, Terms};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;

impl Manager {
    /// Refuses what is wrong whatever the session holds.
    pub(super) fn check_request(&self, key: &Arc<str>, open: &OpenSession) -> Result<(), Fault> {
        if [open.terms.max_messages, open.terms.max_bytes].contains(&Some(0)) {
            return Err(self.session_fault(
                key,
                ErrorCode::BadFrame,
                "a limit cannot be zero; give more, or none",
            ));
        }
        self.check_routes(key, &open.subscriptions)
    }

    pub(super) fn check_routes(&self, key: &Arc<str>, subscriptions: &[Subscription]) -> Result<(), Fault> {
        if subscriptions.iter().map(Subscription::text_bytes).sum::<usize>() > MAX_SUBSCRIPTION_BYTES {
            return Err(self.too_many_subscriptions(key));
        }
        subscriptions.iter().try_for_each(|one| {
            Route::parse(&one.filter, &one.selector).map(drop).map_err(|error| {
                let is_selector = matches!(error, RouteError::Selector(_));
                let code = if is_selector { ErrorCode::BadSelector } else { ErrorCode::BadTopic };
                self.session_fault(key, code, &error.to_string())
            })
        })
    }

    fn too_many_subscriptions(&self, key: &Arc<str>) -> Fault {
        let (count, bytes) =
            (format_count(MAX_SUBSCRIPTIONS as u64), format_bytes(MAX_SUBSCRIPTION_BYTES as u64));
        let cause = format!(
            "it may have {count} subscriptions with {bytes} of text; use wildcards, or another session"
        );
        self.session_fault(key, ErrorCode::LimitReached, &cause)
    }

    /// Refuses a session, or more subscriptions, for which there is no room. `remove` is the filters
    /// that it is to drop, or `None` if it starts afresh. Asking for nothing new passes, even on a full disk.
    pub(super) fn check_growth(
        &self,
        slot: usize,
        add: &[Subscription],
        remove: Option<&[String]>,
    ) -> Result<(), Fault> {
        let (sessions, queue, settings) =
            (&self.sessions, &self.queues[slot], &self.commons.settings.sessions);
        let session = &sessions.residents[&slot];
        let refuse = |code, cause: &str| Err(self.session_fault(&queue.name, code, cause));
        let own = session.subscriptions.iter().map(|own| (own.filter(), own.selector()));
        let mut all: BTreeMap<_, _> = own
            .filter(|(filter, _)| remove.is_some_and(|remove| !remove.iter().any(|gone| gone == filter)))
            .collect();
        let mut grows = session.life == Life::Absent || remove.is_none();
        for Subscription { filter, selector, .. } in add {
            grows |= all.insert(filter, selector) != Some(selector);
        }
        let text_bytes: usize = all.iter().map(|(filter, selector)| filter.len() + selector.len()).sum();
        if !grows {
            Ok(())
        } else if all.len() > MAX_SUBSCRIPTIONS || text_bytes > MAX_SUBSCRIPTION_BYTES {
            Err(self.too_many_subscriptions(&queue.name))
        } else if queue.is_temporary() {
            let cause = "temporary sessions' subscriptions fill their RAM; name the session, or raise sessions.memory";
            if sessions.temporary_bytes < settings.memory {
                Ok(())
            } else {
                refuse(ErrorCode::LimitReached, cause)
            }
        } else if session.life == Life::Absent
            && settings.max_sessions.is_some_and(|max| sessions.totals.count >= max)
        {
            let count = format_count(sessions.totals.count);
            refuse(
                ErrorCode::LimitReached,
                &format!("the manager has {count} sessions; end some, or raise sessions.max_sessions"),
            )
        } else if matches!(self.commons.can_log(text_bytes, false), Err(Obstacle::Full(_)))
            || !self
                .commons
                .budget
                .disk
                .allows(&sessions.disk, self.session_disk_bytes() + SESSION_DISK_BYTES)
        {
            let cause = "the disk or the manager's disk budget is full; let consumers catch up, or make room";
            refuse(ErrorCode::DiskFull, cause)
        } else {
            Ok(())
        }
    }

    /// Takes up the terms that a client states, and says whether they are new.
    pub(super) fn agree(
        &mut self,
        slot: usize,
        OpenSession { terms: asked, manner, .. }: &OpenSession,
    ) -> bool {
        let before = self.sessions.residents[&slot].terms;
        let policy = |asked| match asked {
            frame::SessionWhenFull::DropNewest => SessionWhenFull::DropNewest,
            _ => SessionWhenFull::DropOldest,
        };
        let manner = match manner {
            frame::Manner::Ordered => Manner::Ordered,
            frame::Manner::Shared => Manner::Shared,
            _ => Manner::Plain,
        };
        let terms = Terms {
            manner,
            // One that is shared waits for its most patient member.
            expiry_ms: match manner {
                Manner::Shared => asked.expiry_ms.max(before.expiry_ms),
                _ => asked.expiry_ms.or(before.expiry_ms),
            },
            max_messages: asked.max_messages.or(before.max_messages),
            max_bytes: asked.max_bytes.or(before.max_bytes),
            when_full: asked.when_full.map(policy).or(before.when_full),
        };
        if terms != before {
            self.change_session(slot, SessionChange::Agreed(terms));
        }
        terms != before
    }

    /// Removes and adds subscriptions, and says whether that changed any.
    pub(super) fn resubscribe(&mut self, slot: usize, add: &[Subscription], remove: &[String]) -> bool {
        let mut changed = false;
        for filter in remove {
            if self.sessions.residents[&slot].subscription(filter).is_some() {
                self.change_session(slot, SessionChange::Unsubscribed { filter });
                changed = true;
            }
        }
        for &Subscription { ref filter, ref selector, options, .. } in add {
            let own = self.sessions.residents[&slot].subscription(filter);
            if own.is_none_or(|own| own.selector() != selector || own.options != options) {
                // A new selector also judges what was published under the old one, and is still on its way.
                let since = own.map_or(self.commons.next_sequence, |own| own.since);
                if own.is_some_and(|own| own.selector() != selector) && !self.queues[slot].is_temporary() {
                    self.topics.reselect(&self.queues[slot].name);
                }
                self.change_session(slot, SessionChange::Subscribed { filter, selector, since, options });
                changed = true;
            }
        }
        changed
    }
}
