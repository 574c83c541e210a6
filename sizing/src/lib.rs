//! Queue sizes from queueing theory, and the mq-size planner.
