//! `KEY=VALUE` arguments, one to a line. Of those that are accepted, none overwrites another.

#![no_main]

// The parser is part of a program, which has no library to link.
#[path = "../../client/src/bin/mq/queue/settings.rs"]
mod settings;

use serde_json::Value;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let assignments: Vec<_> = text.lines().filter_map(|line| settings::assignment(line).ok()).collect();
    let Ok(nested) = settings::nest(&assignments) else { return };
    assert!(settings::lines("", &nested).iter().all(|line| line.contains(" = ")));
    let nested = Value::Object(nested);
    for (path, value) in &assignments {
        let found = path.split('.').fold(&nested, |table, key| &table[key]);
        // A later key may add to a table.
        assert!(found == value || found.is_object() && value.is_object());
    }
});
