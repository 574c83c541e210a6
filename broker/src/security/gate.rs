//! Lets clients in, and sends them away again when what let them in no longer holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mq_protocol::frame::Credentials;
use mq_protocol::{ErrorCode, Fault};
use mq_tls::Certified;
use tokio::sync::watch;

use super::hashing::{Swamped, Verifier};
use super::{ANONYMOUS, Policy, Role, User, may_log_refusal};

#[derive(Debug)]
pub(crate) struct Gate {
    policy: watch::Sender<Arc<Policy>>,
    verifier: Verifier,
    failures: AtomicU64,
}

/// What a client was let in on.
#[derive(Clone, Debug)]
pub(crate) struct Pass {
    /// Absent if the broker has no users.
    user: Option<Arc<User>>,
    /// That of its password.
    hash: Option<Arc<str>>,
    certified: Option<Box<Certified>>,
    policy: watch::Receiver<Arc<Policy>>,
}

impl Gate {
    pub(crate) fn new(policy: Policy) -> Self {
        Self {
            policy: watch::Sender::new(policy.into()),
            verifier: Verifier::new(),
            failures: AtomicU64::new(0),
        }
    }

    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub(crate) fn replace(&self, policy: Policy) {
        self.verifier.retain(|user| policy.hashes.contains_key(user));
        self.policy.send_replace(policy.into());
    }

    pub(crate) fn failures(&self) -> u64 {
        self.failures.load(Ordering::Relaxed)
    }

    /// A password says who a client is, or else its certificate does.
    pub(crate) async fn sign_in(
        &self,
        credentials: Option<Credentials>,
        certified: Option<Certified>,
    ) -> Result<Pass, Fault> {
        let mut watched = self.policy.subscribe();
        let policy = watched.borrow_and_update().clone();
        let mut pass = Pass { user: None, hash: None, certified: certified.map(Box::new), policy: watched };
        if !policy.has_users() {
            return Ok(pass);
        }
        let certified = pass.certified.as_ref().and_then(|certified| certified.name());
        // Many MQTT clients state the name that their certificate has, and no password.
        let credentials =
            credentials.filter(|own| !(own.password.is_empty() && Some(&*own.user) == certified));
        let (name, cause) = match (&credentials, certified) {
            (Some(Credentials { user, password, .. }), _) => {
                pass.hash = policy.hashes.get(user).cloned();
                let is_right = self.verifier.verify(user, pass.hash.clone(), password.clone()).await;
                let busy = |Swamped| {
                    Fault::new(ErrorCode::Busy, "too many are signing in; try again shortly".to_owned())
                };
                (
                    is_right.map_err(busy)?.then_some(&**user),
                    "the user or the password is wrong, or the user has no rights",
                )
            }
            (None, Some(name)) => {
                (Some(name), "the certificate's user has no rights, or may not sign in by certificate")
            }
            (None, None) => {
                (Some(ANONYMOUS), "this broker has users; sign in with a password or a certificate")
            }
        };
        let is_by_certificate = credentials.is_none() && certified.is_some();
        let user = name
            .and_then(|name| policy.user(name))
            .filter(|user| user.takes_certificates || !is_by_certificate);
        pass.user = user.map(Arc::new);
        if pass.user.is_some() && pass.holds_under(&policy) {
            return Ok(pass);
        }
        self.failures.fetch_add(u64::from(credentials.is_some() || certified.is_some()), Ordering::Relaxed);
        // An unknown name may be a password that was typed in the wrong place.
        let known = credentials.as_ref().map(|own| &*own.user).filter(|_| pass.hash.is_some());
        if (credentials.is_some() || certified.is_some()) && may_log_refusal() {
            tracing::warn!(user = ?known.or(certified).unwrap_or("unknown"), "refusing a sign-in: {cause}");
        }
        Err(Fault::new(ErrorCode::Unauthenticated, cause.to_owned()))
    }
}

impl Pass {
    /// Absent if it may do everything.
    pub(crate) fn user(&self) -> Option<&Arc<User>> {
        self.user.as_ref()
    }

    pub(crate) fn holds(&self) -> bool {
        self.holds_under(&self.policy.borrow())
    }

    /// Waits until it no longer holds.
    pub(crate) async fn revoked(&mut self) -> Fault {
        loop {
            if self.policy.changed().await.is_err() {
                return std::future::pending().await;
            }
            let policy = self.policy.borrow_and_update().clone();
            if !self.holds_under(&policy) {
                let text = "this client's credentials or rights have changed; sign in again";
                return Fault::new(ErrorCode::Unauthenticated, text.to_owned());
            }
        }
    }

    fn holds_under(&self, policy: &Policy) -> bool {
        let Some(user) = &self.user else { return !policy.has_users() };
        policy.user(&user.name).as_ref() == Some(user)
            && self.hash.as_ref().is_none_or(|hash| policy.hashes.get(&*user.name) == Some(hash))
            && self
                .certified
                .as_ref()
                .is_none_or(|own| policy.tls.as_ref().is_some_and(|tls| tls.upholds(own)))
    }
}

impl User {
    /// Refuses a user who lacks a role. Where there are no users, everybody has every role.
    pub(crate) fn require(user: Option<&Arc<Self>>, role: Role) -> Result<(), Fault> {
        match user.filter(|user| user.role() < Some(role)) {
            Some(user) if role == Role::Admin => {
                Err(user.refusal(format_args!("operate the broker"), "role = \"admin\""))
            }
            Some(user) => Err(user.refusal(format_args!("see the broker's state"), "role = \"read-only\"")),
            None => Ok(()),
        }
    }
}
