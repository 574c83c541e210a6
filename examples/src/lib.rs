//! WeirMQ's examples.
