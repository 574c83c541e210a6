//! Which broker has a partition's channel, and who may take messages meanwhile.

use super::Partition;
use super::committing::Demand;
use crate::cluster::commons::Commons;
use crate::cluster::format::{Bookmark, Register};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tenancy {
    #[default]
    None,
    Wanted,
    /// With the bookmark as the next commit is to have it.
    Held(Bookmark),
}

impl Partition {
    pub(crate) fn leave_channel(&mut self) {
        if let Tenancy::Held(bookmark) = std::mem::take(&mut self.tenancy) {
            self.last_bookmark = Some(bookmark);
        }
    }

    pub(crate) fn has_consumers_apart_from_channel(&self) -> bool {
        let holder = self.register.bookmark.holder;
        self.register.seats.iter().any(|(&id, seat)| seat.consumers > 0 && Some(id) != holder)
    }

    /// Whether messages may be settled other than by a channel.
    pub(crate) fn may_consume(&self) -> bool {
        self.tenancy == Tenancy::None && self.register.bookmark.is_idle()
    }

    pub(crate) fn may_deliver(&self) -> bool {
        self.may_consume() && self.has_next()
    }

    pub(crate) fn may_forward(&self) -> bool {
        matches!(self.tenancy, Tenancy::Held(_)) && self.has_next()
    }

    fn has_next(&self) -> bool {
        !self.register.is_paused && self.holdings.has_grant() && self.holdings.peek().is_some()
    }

    /// Whether this broker may claim from this register.
    pub(super) fn may_take_from(&self, register: &Register, commons: &Commons) -> bool {
        let is_tenant =
            register.bookmark.holder == Some(commons.seat) && matches!(self.tenancy, Tenancy::Held(_));
        !register.is_paused && (is_tenant || register.bookmark.is_idle())
    }

    pub(super) fn has_channel_news(&self, demand: &Demand, commons: &Commons) -> bool {
        let bookmark = self.register.bookmark;
        match self.tenancy {
            Tenancy::Held(own) => own != bookmark,
            Tenancy::Wanted => bookmark.holder.is_none_or(|seat| seat == commons.seat),
            Tenancy::None if bookmark.holder.is_some() => bookmark.holder == Some(commons.seat),
            Tenancy::None => demand.consumers > 0 && !bookmark.is_idle(),
        }
    }

    /// Brings the bookmark up to date. A change of tenant clears the seats, so that all that is not settled is
    /// claimed again in order. Says whether this broker becomes the tenant.
    pub(super) fn move_bookmark(
        &self,
        register: &mut Register,
        demand: &Demand,
        commons: &mut Commons,
    ) -> bool {
        let is_own = register.bookmark.holder == Some(commons.seat);
        let latest =
            if let Tenancy::Held(bookmark) = self.tenancy { Some(bookmark) } else { self.last_bookmark };
        if let Some(latest) = latest.filter(|_| is_own) {
            register.bookmark = latest;
        }
        match self.tenancy {
            Tenancy::Wanted if is_own || register.bookmark.holder.is_none() => {
                register.evict_all();
                register.returned.iter_mut().for_each(|claim| claim.due = Default::default());
                register.bookmark.take_over(commons.seat, commons.random.u64(1..));
                return true;
            }
            Tenancy::None if is_own => register.evict(commons.seat),
            // A consumer has come for the messages of a channel that has gone.
            Tenancy::None if demand.consumers > 0 && register.bookmark.holder.is_none() => {
                register.bookmark.give_up()
            }
            _ => {}
        }
        false
    }
}
