//! What operators may ask of a running broker. The native protocol and HTTP both lead here, so the two cannot differ
//! in what they do or in who may do it.

mod backup;
mod browsing;
mod declaring;
mod estimating;
mod queries;

use std::sync::Arc;

use mq_protocol::admin::{Effect, Order, QueueDetail};
use mq_protocol::status::{
    Alarm, Arrivals, ArrivalsQuery, OriginPage, OriginsQuery, SessionPage, SessionsQuery, Status,
};
use mq_protocol::{DEAD_LETTER, ErrorCode, Fault};
use tokio::sync::{Mutex, RwLock, Semaphore};

pub(crate) use self::backup::Backup;
pub(crate) use self::browsing::Sight;
pub(crate) use self::declaring::reload;
use self::declaring::{Declared, Edit};
use crate::config::Definitions;
use crate::hub::Hub;
use crate::manager::ORIGINS_PAGE;
use crate::manager::chores::Task;
use crate::security::{Role, User};
use crate::{Config, cluster};

/// What outlasts one request.
#[derive(Debug)]
pub(crate) struct Desk {
    declared: Arc<Mutex<Declared>>,
    /// How many reloads have succeeded, and why the last one failed if it did.
    reloads: parking_lot::Mutex<(u64, Option<String>)>,
    /// One of each at a time.
    backups: Arc<Semaphore>,
    estimates: Arc<Semaphore>,
    /// Written while the managers' snapshots are taken. No link passes a frame meanwhile, or a message on its way from
    /// one manager to another could be in neither snapshot.
    pub(crate) stillness: RwLock<()>,
}

impl Desk {
    pub(crate) fn new(config: Config, definitions: Definitions) -> Self {
        Self {
            declared: Arc::new(Mutex::new(Declared { config, definitions })),
            reloads: parking_lot::Mutex::default(),
            backups: Semaphore::new(1).into(),
            estimates: Semaphore::new(1).into(),
            stillness: RwLock::default(),
        }
    }

    /// The first manager has the alarms that are the whole broker's.
    pub(crate) fn annotate(&self, status: &mut Status) {
        let (reloads, failure) = self.reloads.lock().clone();
        status.reloads = reloads;
        if let Some((manager, cause)) = status.managers.first_mut().zip(failure) {
            manager.alarms.push(Alarm::new("reload", format!("the old configuration still holds: {cause}")));
        }
    }
}

/// Someone who asks.
#[derive(Clone)]
pub(crate) struct Operator {
    pub(crate) hub: Arc<Hub>,
    /// Absent if the broker has no users.
    pub(crate) user: Option<Arc<User>>,
}

impl Operator {
    pub(crate) fn new(hub: Arc<Hub>, user: Option<Arc<User>>) -> Self {
        Self { hub, user }
    }

    /// The hub, if the user has this role.
    fn acting_as(&self, role: Role) -> Result<&Arc<Hub>, Fault> {
        User::require(self.user.as_ref(), role).map(|()| &self.hub)
    }

    pub(crate) async fn status(&self) -> Result<Status, Fault> {
        Ok(self.acting_as(Role::ReadOnly)?.status().await)
    }

    pub(crate) async fn sessions(&self, query: SessionsQuery) -> Result<SessionPage, Fault> {
        self.acting_as(Role::ReadOnly)?.manager(query.manager.as_deref())?.sessions(query).await
    }

    pub(crate) async fn origins(&self, query: OriginsQuery) -> Result<OriginPage, Fault> {
        let place = self.acting_as(Role::ReadOnly)?.place_named(query.manager.as_deref())?;
        let mut page = self.hub.managers[place].origins(query.after.clone()).await?;
        let Some(gateway) = &self.hub.gateways[place] else { return Ok(page) };
        let (_turn, forwarders) =
            (gateway.reading.acquire().await, gateway.call(|own| own.forwarders()).await?);
        page.origins.extend(forwarders.list(&*gateway.engine, query.after.as_ref(), ORIGINS_PAGE + 1).await?);
        page.origins.sort_by(|one, other| one.key.cmp(&other.key));
        if page.origins.len() > ORIGINS_PAGE {
            page.origins.truncate(ORIGINS_PAGE);
            page.next = page.origins.last().map(|last| last.key.clone());
        }
        Ok(page)
    }

    async fn arrivals(&self, query: ArrivalsQuery) -> Result<Arrivals, Fault> {
        let (queue, manager) = self.acting_as(Role::ReadOnly)?.locate(&query.queue)?;
        if self.hub.replicated(queue, manager).is_some() {
            return Err(bad_request(format!(
                "{queue}: it is replicated, and no one broker sees all its arrivals"
            )));
        }
        self.hub.managers[manager].arrivals(query).await
    }

    pub(crate) async fn queue(&self, address: &str) -> Result<QueueDetail, Fault> {
        let (queue, manager) = self.acting_as(Role::ReadOnly)?.locate(address)?;
        let name = queue.to_owned();
        let mut detail = match self.hub.replicated(queue, manager) {
            Some((gateway, place)) => gateway.call(move |gateway| gateway.detail(place)).await?,
            None => self.hub.managers[manager].call(move |manager| manager.detail(&name)).await??,
        };
        let declared = self.hub.desk.declared.lock().await;
        let (declarer, table) = declared.table_of(manager, queue).unzip();
        detail.declared_by = declarer.map_or("default", |declarer| declarer.name()).to_owned();
        detail.settings = table.map(declaring::as_settings).unwrap_or_default();
        Ok(detail)
    }

    /// Once begun, it is carried out even if the operator leaves.
    pub(crate) async fn order(&self, order: Order) -> Result<Effect, Fault> {
        let (hub, user) =
            (self.acting_as(Role::Admin)?.clone(), self.user.as_ref().map(|user| user.name.clone()));
        let work = async move {
            let (deed, effect) = carry_out(hub, order).await?;
            tracing::info!(
                user = user.as_deref(),
                queue = effect.queue,
                messages = effect.messages,
                "an operator's order: {deed}"
            );
            Ok(effect)
        };
        tokio::spawn(work).await.map_err(interrupted)?
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.user.as_ref().map(|user| &*user.name)
    }
}

/// Gives the order's name too.
async fn carry_out(hub: Arc<Hub>, order: Order) -> Result<(&'static str, Effect), Fault> {
    let (deed, address, task) = match order {
        Order::Create { queue, settings, .. } => {
            return Ok(("create", declaring::edit(hub, &queue, Edit::Create(settings)).await?));
        }
        Order::Change { queue, settings, .. } => {
            return Ok(("change", declaring::edit(hub, &queue, Edit::Change(settings)).await?));
        }
        Order::Delete { queue, .. } => {
            return Ok(("delete", declaring::edit(hub, &queue, Edit::Delete).await?));
        }
        Order::Pause { queue, .. } => ("pause", queue, Task::Pause),
        Order::Resume { queue, .. } => ("resume", queue, Task::Resume),
        Order::Purge { queue, .. } => ("purge", queue, Task::Purge),
        Order::Move { queue, to, count, .. } => {
            let (manager, (name, other)) = (hub.locate(&queue)?.1, hub.locate(&to)?);
            if to.contains('@') && other != manager {
                return Err(bad_request(format!(
                    "{to} is in another manager; lead the messages there with a channel"
                )));
            }
            ("move", queue, Task::Move { to: name.into(), count: count.unwrap_or(u64::MAX) })
        }
        Order::Replay { manager, from, count, .. } => {
            // An address names the manager just as well.
            let (from, named) = match from {
                Some(address) => {
                    let (queue, place) = hub.locate(&address)?;
                    (Some(queue.to_owned()), address.contains('@').then(|| hub.managers[place].name.clone()))
                }
                None => (None, None),
            };
            if manager.as_ref().zip(named.as_ref()).is_some_and(|(one, other)| one != other) {
                return Err(bad_request("`from` and `manager` name different managers; name one"));
            }
            let letters = format!("{DEAD_LETTER}@{}", hub.manager(manager.or(named).as_deref())?.name);
            ("replay", letters, Task::Replay { from, count: count.unwrap_or(u64::MAX) })
        }
        _ => return Err(bad_request("this broker does not know the order")),
    };
    let (queue, manager) = hub.locate(&address)?;
    let Some((gateway, place)) = hub.replicated(queue, manager) else {
        return Ok((deed, hub.managers[manager].chore(queue, task).await?.effect));
    };
    let order = match task {
        Task::Pause => cluster::Order::Pause,
        Task::Resume => cluster::Order::Resume,
        Task::Purge => cluster::Order::Purge,
        _ => {
            return Err(bad_request(format!(
                "{queue}: it is replicated, so no one broker can move its messages; use `mq get` and `mq put`, or a channel"
            )));
        }
    };
    Ok((deed, gateway.order(place, order).await?))
}

pub(crate) fn bad_request(cause: impl ToString) -> Fault {
    Fault::new(ErrorCode::BadRequest, cause.to_string())
}

/// A task has ended without its result.
pub(crate) fn interrupted<Cause>(_: Cause) -> Fault {
    Fault::new(ErrorCode::Unknown, "the broker broke this off, and it may be done in part".to_owned())
}
