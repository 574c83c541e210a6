//! Checks passwords without letting that starve anything else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Algorithm, Argon2, Params};
use bytes::Bytes;
use parking_lot::Mutex;
use siphasher::sip128::SipHasher24;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const MAX_THREADS: usize = 4;
/// In a storm, a client is turned away well before it would give up. Otherwise every hash would be for one that has
/// just left, and nobody would ever get in.
const PATIENCE: Duration = Duration::from_secs(2);
/// What one hash may cost, in KiB and in passes.
const MAX_COST: (u32, u32) = (256 << 10, 32);
/// Of no known password, at the usual cost. An unknown user then takes as long to refuse as a known one.
const DECOY: &str =
    "$argon2id$v=19$m=19456,t=2,p=1$c2FsdHNhbHRzYWx0c2FsdA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub(super) fn hash(password: &[u8]) -> Result<String, String> {
    let hash = Argon2::default().hash_password(password);
    hash.map(|hash| hash.to_string()).map_err(|error| format!("cannot hash the password: {error}"))
}

/// Refuses a hash that could never be verified, or only at too high a cost.
pub(super) fn check(hash: &str) -> Result<(), String> {
    let whole = PasswordHash::new(hash)
        .ok()
        .filter(|hash| hash.hash.is_some() && Algorithm::new(hash.algorithm.as_str()).is_ok());
    match whole.and_then(|hash| Params::try_from(&hash).ok()) {
        None => Err("this is not NAME:HASH with an Argon2 hash; write it with `mq-broker passwd`".to_owned()),
        Some(cost) if cost.m_cost() > MAX_COST.0 || cost.t_cost() > MAX_COST.1 => {
            Err(format!("this hash costs too much; keep to m={} and t={}", MAX_COST.0, MAX_COST.1))
        }
        Some(_) => Ok(()),
    }
}

/// Every thread is taken, and has been for too long.
pub(super) struct Swamped;

#[derive(Debug)]
pub(super) struct Verifier {
    threads: Arc<Semaphore>,
    /// For each user, a keyed digest of the hash and the password that last went together.
    proven: Arc<Mutex<HashMap<String, u128>>>,
    key: SipHasher24,
}

impl Verifier {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut key = [0; 16];
        getrandom::fill(&mut key).expect("the system has random numbers");
        Self {
            threads: Semaphore::new((cores / 2).clamp(1, MAX_THREADS)).into(),
            proven: Arc::default(),
            key: SipHasher24::new_with_key(&key),
        }
    }

    pub(super) async fn verify(
        &self,
        user: &str,
        hash: Option<Arc<str>>,
        password: Bytes,
    ) -> Result<bool, Swamped> {
        let hash = hash.unwrap_or_else(|| DECOY.into());
        let digest = self.key.hash(&[hash.as_bytes(), b"\0", &password].concat()).as_u128();
        if self.recalls(user, digest) {
            return Ok(true);
        }
        let turn = timeout(PATIENCE, self.threads.clone().acquire_owned()).await.ok().and_then(Result::ok);
        // Another client of the same user may have been first. Only the turn makes that a fair question to ask.
        let turn = turn.ok_or(Swamped)?;
        if self.recalls(user, digest) {
            return Ok(true);
        }
        let (proven, user) = (self.proven.clone(), user.to_owned());
        let work = move || {
            let _turn = turn;
            let is_right = PasswordHash::new(&hash)
                .is_ok_and(|hash| Argon2::default().verify_password(&password, &hash).is_ok());
            // If this client has left by now, its next attempt costs nothing.
            proven.lock().extend(is_right.then_some((user, digest)));
            is_right
        };
        Ok(tokio::task::spawn_blocking(work).await.unwrap_or(false))
    }

    /// A wrong guess makes it forget, or guessing would be as fast as this is.
    fn recalls(&self, user: &str, digest: u128) -> bool {
        let mut proven = self.proven.lock();
        let is_right = proven.get(user) == Some(&digest);
        if !is_right {
            proven.remove(user);
        }
        is_right
    }

    pub(super) fn retain(&self, is_user: impl Fn(&str) -> bool) {
        self.proven.lock().retain(|user, _| is_user(user));
    }
}
