//! The application's part in bringing an object in and letting it go. None of it runs under the container's lock.

use std::time::Duration;

use super::codec::Saved;
use super::error::contained;
use super::{Error, HookError, Object};

type Upgrade<T> = dyn Fn(Saved<'_>) -> Result<T, HookError> + Send + Sync;
type Restore<T> = dyn Fn(&str, &mut T) -> Result<(), HookError> + Send + Sync;
type Release<T> = dyn Fn(&str, T) + Send + Sync;
type Weigh<T> = dyn Fn(&T) -> u64 + Send + Sync;

pub(super) struct Hooks<T> {
    pub(super) version: u32,
    pub(super) upgrade: Option<Box<Upgrade<T>>>,
    pub(super) restore: Option<Box<Restore<T>>>,
    pub(super) release: Option<Box<Release<T>>>,
    pub(super) weigh: Option<Box<Weigh<T>>>,
}

pub(super) struct Restored<T> {
    pub(super) value: T,
    pub(super) bytes: u64,
    pub(super) last_used: Option<Duration>,
    pub(super) was_upgraded: bool,
}

impl<T> Hooks<T> {
    pub(super) fn weigh(&self, value: &T) -> u64 {
        let weighed = self.weigh.as_ref().and_then(|weigh| contained(|| Ok(weigh(value))).ok());
        weighed.unwrap_or(size_of::<T>() as u64)
    }

    pub(super) fn release(&self, key: &str, value: T) {
        let release = || {
            match &self.release {
                Some(release) => release(key, value),
                None => drop(value),
            }
            Ok(())
        };
        if let Err(cause) = contained(release) {
            tracing::warn!("cannot release object {key:?}: {cause}");
        }
    }
}

impl<T: Object> Hooks<T> {
    pub(super) fn restore(&self, key: &str, bytes: &[u8]) -> Result<Restored<T>, Error> {
        let undecodable = |cause| Error::Undecodable { key: key.to_owned(), cause };
        let failed = |cause| Error::Restore { key: key.to_owned(), cause };
        let saved = Saved::unseal(key, bytes)?;
        let (found, expected) = (saved.version(), self.version);
        let mut value = match &self.upgrade {
            _ if found == expected => contained(|| saved.decode()).map_err(undecodable)?,
            Some(upgrade) if found < expected => contained(|| upgrade(saved)).map_err(failed)?,
            _ => return Err(Error::Version { key: key.to_owned(), found, expected }),
        };
        if let Some(restore) = &self.restore {
            contained(|| restore(key, &mut value)).map_err(failed)?;
        }
        Ok(Restored {
            bytes: self.weigh(&value),
            value,
            last_used: saved.last_used,
            was_upgraded: found < expected,
        })
    }
}
