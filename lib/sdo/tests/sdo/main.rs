//! One program for all of the crate's tests, so that it is linked once.

#[cfg(feature = "embedded")]
mod embedded;
#[cfg(feature = "container")]
mod encoding;
#[cfg(feature = "container")]
mod expiry;
#[cfg(feature = "container")]
mod failures;
#[cfg(feature = "embedded")]
mod formats;
#[cfg(feature = "mysql")]
mod mariadb;
#[cfg(feature = "container")]
mod model;
#[cfg(feature = "container")]
mod races;
mod roster;
#[cfg(feature = "container")]
mod states;
#[cfg(any(feature = "embedded", feature = "mysql"))]
mod suite;
#[cfg(feature = "container")]
mod support;
#[cfg(feature = "mysql")]
mod urls;
