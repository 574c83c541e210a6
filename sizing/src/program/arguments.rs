//! Prepares the command line so that a mistake is reported against the flag that holds it.

use std::ffi::OsString;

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
