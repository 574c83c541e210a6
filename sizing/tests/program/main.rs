//! Runs the real `mq-size` program.
