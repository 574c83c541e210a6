//! One program for all of the examples' tests, so that it is linked once.

mod client;
mod config;
mod geofence;
mod toll;
