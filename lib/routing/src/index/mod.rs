//! One lookup for all the routes that differ only in their constants, after NiagaraCQ.
//!
//! A route's signature is the route with its constants blanked: the shape of its filter, and one
//! field of its selector with the kind of test on it. Filling the blanks from a route gives the
//! [`Key`] under which it is filed. Filling them from a message gives a probe. So a message costs
//! one lookup for each signature in use, however many routes share it.

mod key;
mod memory;
mod plan;
mod signature;
mod signatures;

pub use key::Key;
pub use memory::Index;
pub use signatures::{Filing, Signatures};
