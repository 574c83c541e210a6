//! Bounds the nesting of MessagePack, which serde reads by recursion. A stack that overflows ends the process.

/// The most arrays and maps inside one another. A struct is a map, and so is an enum's variant with a value.
const MAX_DEPTH: usize = 128;

/// What is malformed passes, since the decoder stops there.
pub(super) fn check(mut body: &[u8]) -> Result<(), &'static str> {
    // How many values are still to come at each level.
    let mut levels = vec![1];
    while let Some(left) = levels.last_mut() {
        if *left == 0 {
            levels.pop();
            continue;
        }
        *left -= 1;
        match next(&mut body) {
            Some(Head::Holding(_)) if levels.len() > MAX_DEPTH => {
                return Err("it nests over 128 levels deep");
            }
            Some(Head::Holding(values)) => levels.push(values),
            Some(Head::Scalar) => {}
            None => break,
        }
    }
    Ok(())
}

enum Head {
    Scalar,
    Holding(u64),
}

/// Passes over a scalar, or over the head of an array or a map.
fn next(body: &mut &[u8]) -> Option<Head> {
    let marker = *body.split_off_first()?;
    let mut number = |bytes: usize| {
        body.split_off(..bytes).map(|bytes| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    };
    let bytes = match marker {
        0x80..=0x8f => return Some(Head::Holding(2 * u64::from(marker & 0x0f))),
        0x90..=0x9f => return Some(Head::Holding((marker & 0x0f).into())),
        0xdc | 0xdd => return number(2 << (marker - 0xdc)).map(Head::Holding),
        0xde | 0xdf => return number(2 << (marker - 0xde)).map(|pairs| Head::Holding(2 * pairs)),
        0xa0..=0xbf => (marker & 0x1f).into(),
        0xc4..=0xc6 => number(1 << (marker - 0xc4))?,
        0xc7..=0xc9 => number(1 << (marker - 0xc7))? + 1,
        0xca | 0xcb => 4 << (marker - 0xca),
        0xcc..=0xd3 => 1 << ((marker - 0xcc) % 4),
        0xd4..=0xd8 => (1 << (marker - 0xd4)) + 1,
        0xd9..=0xdb => number(1 << (marker - 0xd9))?,
        0x00..=0x7f | 0xc0..=0xc3 | 0xe0..=0xff => 0,
    };
    body.split_off(..usize::try_from(bytes).ok()?).map(|_| Head::Scalar)
}
