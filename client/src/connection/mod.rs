//! The I/O shell. One task, the driver, owns the socket and moves frames for every machine.
//!
//! The application changes a machine under its [`Slot`]'s lock. The first change since the driver's last
//! visit puts the slot on the [`Hub`]'s ready list and wakes the driver; later ones ride along.

mod driver;
mod hub;
mod servers;
mod slot;
mod socket;

pub(crate) use driver::spawn_driver;
pub(crate) use hub::Hub;
pub(crate) use servers::Servers;
pub(crate) use slot::{CloseOnDrop, Slot};
pub(crate) use socket::Socket;
