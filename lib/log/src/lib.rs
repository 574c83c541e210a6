//! WeirMQ's segmented, memory-mapped log.
