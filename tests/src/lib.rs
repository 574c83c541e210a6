//! WeirMQ's whole-system tests and benchmarks.
