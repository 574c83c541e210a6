//! What clients and channels share in reaching a broker: its address, and the pauses between attempts.

use std::net::Ipv6Addr;
use std::time::Duration;

/// Checks `HOST:PORT`, or `HOST` alone if there is a usual port. The name is not looked up, since the link may be down.
pub fn host_and_port(text: &str, usual_port: Option<&str>) -> Option<String> {
    let (host, port) =
        text.rsplit_once(':').filter(|_| !text.ends_with(']')).or(usual_port.map(|port| (text, port)))?;
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inner) => inner.parse::<Ipv6Addr>().is_ok(),
        None => is_name(host),
    };
    port.parse::<u16>().ok().filter(|&port| port > 0 && is_host).map(|port| format!("{host}:{port}"))
}

/// Doubles up to a ceiling. Each pause is drawn from the upper half of its step, so that those who lost a broker
/// together do not return together.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    step: Duration,
}

impl Backoff {
    /// Begins at `first`.
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, step: first }
    }

    /// `chance` is a random number from 0 to 1.
    pub fn next_pause(&mut self, chance: f64) -> Duration {
        let half = self.step / 2;
        self.step = self.step.saturating_mul(2).min(self.max);
        half.saturating_add(half.mul_f64(chance))
    }

    /// Begins again, after a success.
    pub fn reset(&mut self) {
        self.step = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_ceiling() {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_millis(500));
        let pauses = [1.0, 0.0, 0.5, 1.0, 0.0].map(|chance| backoff.next_pause(chance).as_millis());
        assert_eq!(pauses, [100, 100, 300, 500, 250]);
        backoff.reset();
        assert_eq!(backoff.next_pause(1.0).as_millis(), 100);
    }

    #[test]
    fn an_address_has_a_host_and_a_port() {
        assert_eq!(host_and_port("[::1]", Some("7411")).unwrap(), "[::1]:7411");
        assert_eq!(host_and_port("centre.example:01", None).unwrap(), "centre.example:1");
        for text in ["centre", "[::1]", ":1", "a:0", "a:65536", "a b:1", "mq://a:1", "::1:1", "[a]:1"] {
            assert_eq!(host_and_port(text, None), None, "{text}");
        }
    }
}
