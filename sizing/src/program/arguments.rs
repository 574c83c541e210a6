//! Reads the numbers on the command line, so that a mistake is reported against the flag that holds it.

use std::ffi::OsString;
use std::time::Duration;

use crate::program::failure::Failure;

/// Rewrites `--outage -5m` as `--outage=-5m`.
///
/// Left apart, `-5m` passes for an unknown flag. Clap's own remedy, `allow_hyphen_values`, makes a flag
/// whose value was forgotten swallow the next flag, and the error then names neither.
pub(crate) fn attach_negative_values(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut attached: Vec<OsString> = Vec::new();
    for argument in arguments {
        match attached.last_mut() {
            Some(flag)
                if is_bare_flag(flag.as_encoded_bytes()) && is_negative(argument.as_encoded_bytes()) =>
            {
                flag.push("=");
                flag.push(argument);
            }
            _ => attached.push(argument),
        }
    }
    attached
}

fn is_bare_flag(argument: &[u8]) -> bool {
    matches!(argument, [b'-', b'-', _, ..]) && !argument.contains(&b'=')
}

fn is_negative(argument: &[u8]) -> bool {
    match argument {
        [b'-', b'-', ..] => false,
        // A single letter is a short flag, such as -h.
        [b'-', only] => only.is_ascii_digit(),
        [b'-', _, ..] => true,
        _ => false,
    }
}

/// Ranges are left to the library, so that a flag and a configuration key are held to the same ones.
pub(crate) fn parse_number(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().map_err(|_| "not a number; write one such as 3 or 2.5, with no unit and no comma")
}

pub(crate) fn parse_count(text: &str) -> Result<u64, &'static str> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or("not a usable count; write a whole number of 1 or more, such as 4096")
}

pub(crate) fn parse_small_count(text: &str) -> Result<u32, &'static str> {
    parse_count(text)?.try_into().map_err(|_| "too large a count; write a smaller one, such as 16")
}

/// The messages a second of `--stations` and `--lanes`, with `--every`.
pub(crate) fn rate_of_lanes(
    stations: Option<u64>,
    lanes: Option<u64>,
    every: Duration,
) -> Result<f64, Failure> {
    if every.is_zero() {
        return Err(Failure::Flag { flag: "--every", cause: "the time is zero; give one such as 3s".into() });
    }
    Ok(stations.unwrap_or(1) as f64 * lanes.unwrap_or(1) as f64 / every.as_secs_f64())
}
