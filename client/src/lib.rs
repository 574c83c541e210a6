//! WeirMQ's client library and the mq command.
