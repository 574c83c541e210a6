//! A message broker that sizes its own queues.
