//! WeirMQ's message and native wire protocol.
