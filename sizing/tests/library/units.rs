//! Quantities as people write and read them.

use std::time::Duration;

use mq_sizing::units::{
    UnitError, format_bytes, format_count, format_duration, parse_bandwidth, parse_bytes, parse_duration,
    parse_percentile,
};
use proptest::prelude::*;

#[test]
fn durations_are_read_exactly() {
    let cases =
        [("0s", 0), ("250µs", 250), ("13.11ms", 13_110), (" 2 min ", 120_000_000), ("1m.5s", 60_500_000)];
    for (text, micros) in cases {
        assert_eq!(parse_duration(text), Ok(Duration::from_micros(micros)), "{text}");
    }
}

#[test]
fn sizes_keep_binary_and_decimal_units_apart() {
    for (text, bytes) in [("512B", 512), ("4KiB", 4096), ("4kb", 4000), ("1.5 GB", 1_500_000_000)] {
        assert_eq!(parse_bytes(text), Ok(bytes), "{text}");
    }
}

#[test]
fn every_spelling_of_a_percentile_is_the_same_number() {
    for text in ["99.9", "99.9%", "p99.9", "P99.9", "0.999"] {
        assert_eq!(parse_percentile(text), Ok(0.999), "{text}");
    }
}

#[test]
fn figures_are_written_for_people() {
    assert_eq!([0, 1023, 4_409_100, u64::MAX].map(format_bytes), ["0 B", "1023 B", "4.2 MiB", "16 EiB"]);
    assert_eq!([999, 1000, 4_009_001].map(format_count), ["999", "1,000", "4,009,001"]);
    let durations = [0, 13_110, 450_000_000].map(Duration::from_micros);
    assert_eq!(durations.map(format_duration), ["0s", "13.11ms", "7m30s"]);
}

#[test]
fn a_long_text_is_refused_without_being_quoted() {
    assert_eq!(parse_duration(&"1s".repeat(128)), Ok(Duration::from_secs(128)));
    let text = "1s".repeat(129);
    let errors = [
        parse_duration(&text).err(),
        parse_bytes(&text).err(),
        parse_bandwidth(&text).err(),
        parse_percentile(&text).err(),
    ];
    assert_eq!(errors, [const { Some(UnitError::TooLong(258)) }; 4]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_size_survives_writing_and_reading_to_its_one_decimal(bits in any::<u64>(), shift in 1..64) {
        let bytes = bits >> shift;
        prop_assert!(parse_bytes(&format_bytes(bytes)).unwrap().abs_diff(bytes) <= bytes / 19);
        prop_assert_eq!(parse_bytes(&format!("{bytes}B")), Ok(bytes));
    }

    #[test]
    fn whole_seconds_survive_writing_and_reading(seconds in 0..10_000_000_000u64) {
        let duration = Duration::from_secs(seconds);
        prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }

    #[test]
    fn any_text_is_read_or_explained(
        text in r"[-+p ]?[0-9]{0,45}[.,e]?[0-9]{0,45} ?(ns|µs|d|B|EiB|%|\PC{0,3})[0-9]?s?"
    ) {
        let errors = [parse_duration(&text).err(), parse_bytes(&text).err(), parse_percentile(&text).err()];
        for error in errors.into_iter().flatten() {
            prop_assert!(error.to_string().contains("; "), "no fix in: {error}");
        }
    }
}
