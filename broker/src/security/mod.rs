//! Who a client is, and what it may do. `docs/security.md` has the rules.
//!
//! ```text
//! listener -> gate (who) -> pass -> manager (what: rights, and the owners of sessions)
//! ```
//!
//! Listeners only present credentials. Rights to messages are enforced in the manager, under every protocol alike.

mod browsers;
mod gate;
mod hashing;
pub mod password_file;
mod policy;
mod rights;
mod throttle;

pub(crate) use gate::{Gate, Pass};
pub(crate) use policy::{ClusterAccess, Peer, Policy};
pub(crate) use rights::{Grants, Role, User};
pub(crate) use throttle::may_log_refusal;

/// The user that a client with no credentials is, if there are users.
pub(crate) const ANONYMOUS: &str = "anonymous";
/// The longest that a certificate's common name may be.
pub(crate) const MAX_USER_BYTES: usize = 64;

/// A name stands in for `%u`, so it must hold no wildcard and no separator.
pub(crate) fn check_user_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c));
    match is_plain && (1..=MAX_USER_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => Err(format!("a user's name is 1 to {MAX_USER_BYTES} bytes of letters, digits and - _ . @")),
    }
}
