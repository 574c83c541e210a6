//! A container's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::hooks::Hooks;
use super::shared::Shared;
use super::{Container, Error, HookError, Object, Owner, Saved, codec};
use crate::store::Store;
use crate::{Policy, Window};

/// Sets up a [`Container`]. With no limit and no window, objects stay in RAM until they are deactivated.
#[must_use]
pub struct Builder<T> {
    policy: Policy,
    max_unsaved: u64,
    save_every: Option<Duration>,
    hooks: Hooks<T>,
}

impl<T: Object> Builder<T> {
    pub(super) fn new() -> Self {
        let hooks = Hooks { version: 1, upgrade: None, restore: None, release: None, weigh: None };
        Self { policy: Policy::default(), max_unsaved: 100_000, save_every: None, hooks }
    }

    /// Past so many objects in RAM, the least recently used leave.
    pub fn max_objects(mut self, objects: u64) -> Self {
        self.policy.max_objects = Some(objects);
        self
    }

    /// The same by their [weight](Self::weigh).
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.policy.max_bytes = Some(bytes);
        self
    }

    /// An object leaves when it has not been used for this long. It replaces [`Self::target_delay`].
    pub fn idle_after(mut self, window: Duration) -> Self {
        self.policy.window = Window::Fixed(window);
        self
    }

    /// The container keeps finding the shortest window that holds the mean wait for an object to this. It
    /// replaces [`Self::idle_after`].
    ///
    /// To measure the gap to the next use, it then also saves a leaving object that was only read.
    pub fn target_delay(mut self, delay: Duration) -> Self {
        self.policy.window = Window::TargetDelay(delay);
        self
    }

    /// While saving fails, no object enters RAM once so many are unsaved. The default is 100,000.
    pub fn max_unsaved(mut self, objects: u64) -> Self {
        self.max_unsaved = objects;
        self
    }

    /// Saves all changes this often, which bounds what a crash loses.
    pub fn save_every(mut self, period: Duration) -> Self {
        self.save_every = Some(period);
        self
    }

    /// The version that objects are saved with. The default is 1.
    pub fn version(mut self, version: u32) -> Self {
        self.hooks.version = version;
        self
    }

    /// Reads an object of an older version, which then counts as changed. It runs on a thread that may block.
    pub fn upgrade(
        mut self,
        hook: impl Fn(Saved<'_>) -> Result<T, HookError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.upgrade = Some(Box::new(hook));
        self
    }

    /// Gives a loaded object its resources back, before anyone uses it. It runs on a thread that may block.
    pub fn on_restore(
        mut self,
        hook: impl Fn(&str, &mut T) -> Result<(), HookError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.restore = Some(Box::new(hook));
        self
    }

    /// Takes an object that leaves RAM, once it is safely saved or has been removed. It runs on a thread that may
    /// block, and ends before the next object with that key is restored or created.
    pub fn on_release(mut self, hook: impl Fn(&str, T) + Send + Sync + 'static) -> Self {
        self.hooks.release = Some(Box::new(hook));
        self
    }

    /// Tells an object's bytes, when it comes and after each change.
    ///
    /// Without it an object weighs `size_of::<T>()`. Under [`Self::max_bytes`] the length of its encoding is added,
    /// which costs a pass over the object each time.
    pub fn weigh(mut self, hook: impl Fn(&T) -> u64 + Send + Sync + 'static) -> Self {
        self.hooks.weigh = Some(Box::new(hook));
        self
    }

    /// Connects the store, and starts the container on the current runtime. No other container may use that store.
    pub async fn open(mut self, store: impl Store) -> Result<Container<T>, Error> {
        if self.policy.max_bytes.is_some() && self.hooks.weigh.is_none() {
            self = self.weigh(|value| size_of::<T>() as u64 + codec::encoded_bytes(value));
        }
        store.connect().await?;
        let shared = Arc::new(Shared::new(Box::new(store), self.hooks, self.policy, self.max_unsaved));
        tokio::spawn(shared.clone().keep_up());
        if let Some(period) = self.save_every {
            tokio::spawn(shared.clone().keep_saving(period));
        }
        Ok(Container(Arc::new(Owner(shared))))
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Builder").field("policy", &self.policy).finish_non_exhaustive()
    }
}
