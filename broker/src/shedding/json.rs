//! Finds one field of a JSON payload. It reads only as far as that, and checks nothing on the way, which makes it
//! several times as fast as a parser. It runs for every message.

use std::borrow::Cow;

use mq_sizing::shed::Reading;

/// Shows `judge` the number, text or truth at the end of a path of keys, if there is one.
pub(crate) fn read<T>(json: &[u8], path: &[String], judge: impl FnOnce(Reading<'_>) -> T) -> Option<T> {
    let value = path.iter().try_fold(json, |object, key| member(object, key))?;
    Some(match value.first()? {
        b'"' => judge(Reading::Text(&unquote(split_string(value)?.0)?)),
        b't' if value.starts_with(b"true") => judge(Reading::Bool(true)),
        b'f' if value.starts_with(b"false") => judge(Reading::Bool(false)),
        _ => judge(Reading::Number(number(value)?)),
    })
}

fn number(text: &[u8]) -> Option<f64> {
    let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E');
    let text = &text[..text.iter().take_while(is_part).count()];
    short_decimal(text).or_else(|| str::from_utf8(text).ok()?.parse().ok())
}

/// Up to 15 digits and their power of ten are both exact, so one division rounds as a full parser would.
fn short_decimal(text: &[u8]) -> Option<f64> {
    if text.len() > 15 || !text.first()?.is_ascii_digit() {
        return None;
    }
    let (mut digits, mut scale) = (0, None);
    for byte in text {
        match byte {
            b'0'..=b'9' => {
                (digits, scale) = (digits * 10 + i64::from(byte - b'0'), scale.map(|scale| scale * 10))
            }
            b'.' if scale.is_none() => scale = Some(1i64),
            _ => return None,
        }
    }
    Some(digits as f64 / scale.unwrap_or(1) as f64)
}

/// The text from the value of an object's first member of this name on.
fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut rest = after(b'{', object)?;
    loop {
        let (key, value) = split_string(rest)?;
        let (inside, value) = (&key[1..key.len() - 1], after(b':', value)?);
        let is_escaped = inside.len() > name.len() && inside.contains(&b'\\');
        if inside == name.as_bytes() || (is_escaped && unquote(key)? == name) {
            return Some(value);
        }
        rest = next_member(value)?;
    }
}

fn after(mark: u8, text: &[u8]) -> Option<&[u8]> {
    Some(text.trim_ascii_start().strip_prefix(&[mark])?.trim_ascii_start())
}

/// Passes over a value and its comma.
fn next_member(mut rest: &[u8]) -> Option<&[u8]> {
    let mut depth = 0usize;
    loop {
        match rest.first()? {
            b'"' => {
                rest = split_string(rest)?.1;
                continue;
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.checked_sub(1)?,
            b',' if depth == 0 => return after(b',', rest),
            _ => {}
        }
        rest = &rest[1..];
    }
}

/// The string that this text starts with, quotes included, and the rest.
fn split_string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut at = text.starts_with(b"\"").then_some(1)?;
    loop {
        match text.get(at)? {
            b'"' => return Some(text.split_at(at + 1)),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

fn unquote(string: &[u8]) -> Option<Cow<'_, str>> {
    match &string[1..string.len() - 1] {
        inside if inside.contains(&b'\\') => serde_json::from_slice(string).ok().map(Cow::Owned),
        inside => str::from_utf8(inside).ok().map(Cow::Borrowed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speed(json: &[u8]) -> Option<String> {
        read(json, &["gps".into(), "speed".into()], |found| format!("{found:?}"))
    }

    #[test]
    fn a_field_is_found_or_missing_whatever_the_payload() {
        let deep =
            format!(r#"{{"a": {}{}, "gps": {{"speed": 1}}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        for (payload, expected) in [
            (
                r#"{"speed": 1, "a": {"gps": {"speed": 2}}, "gps": {"lat": [1, 2], "speed": 3}}"#,
                Some("Number(3.0)"),
            ),
            (" {\n\"a\" : \"}, \\\"gps\\\\\" ,\t\"gps\":{\"speed\":4}}", Some("Number(4.0)")),
            (r#"{"g\u0070s": {"speed": -2.5e1} cut short"#, Some("Number(-25.0)")),
            (r#"{"gps": {"speed": "fa\u0073t"}}"#, Some(r#"Text("fast")"#)),
            (r#"{"gps": {"speed": true}}"#, Some("Bool(true)")),
            (&deep, Some("Number(1.0)")),
            (r#"{"gps": {"speed": null}}"#, None),
            (r#"{"gps": {"speed": [3]}}"#, None),
            (r#"{"gps": {"speed": {"speed": 3}}}"#, None),
            (r#"{"gps": {"lat": 1}, "speed": 3}"#, None),
            (r#"{"gps": 3}"#, None),
            ("3", None),
            ("", None),
        ] {
            assert_eq!(speed(payload.as_bytes()).as_deref(), expected, "{payload:.80}");
        }
    }

    #[test]
    fn it_agrees_with_a_parser_on_whatever_an_edit_leaves_valid() {
        let sound = br#"{"a": ["x\"}", {"gps": 1}], "gps": {"n": null, "speed": 12.5}, "z": ""}"#;
        for (at, byte) in (0..sound.len()).flat_map(|at| br#"{}[]",:\ 1-e"#.map(|byte| (at, byte))) {
            let mut json = sound.to_vec();
            json[at] = byte;
            let (found, _) = (speed(&json), speed(&json[..=at]));
            if let Ok(parsed) = serde_json::from_slice::<serde_json::Value>(&json) {
                assert_eq!(
                    found,
                    parsed["gps"]["speed"].as_f64().map(|speed| format!("Number({speed:?})")),
                    "{parsed}"
                );
            }
        }
    }
}
