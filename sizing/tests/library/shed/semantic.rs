use mq_sizing::shed::Reading::{self, Bool, Missing, Number, Text};
use mq_sizing::shed::{
    BANDS, MAX_ENTRIES, TableError, Tolerance, UtilityEntry, UtilityTable, ValueHistogram,
};

use super::assert_near;

fn range(from: f64, to: f64, value: f64) -> UtilityEntry {
    UtilityEntry::range(Some(from), Some(to), value)
}

fn text(is: &str, value: f64) -> UtilityEntry {
    UtilityEntry::text(is.into(), value)
}

fn table(entries: impl IntoIterator<Item = UtilityEntry>) -> UtilityTable {
    UtilityTable::new(entries.into_iter().collect(), 0.0).unwrap()
}

fn speeds() -> UtilityTable {
    table([range(0.0, 50.0, 0.2), range(50.0, 100.0, 1.0)])
}

fn seen<'a>(table: &UtilityTable, counts: impl IntoIterator<Item = (Reading<'a>, usize)>) -> ValueHistogram {
    let mut histogram = ValueHistogram::new(table);
    for (reading, count) in counts {
        (0..count).for_each(|_| histogram.record(table.cell(reading)));
    }
    histogram
}

fn keeping(table: &UtilityTable, histogram: &ValueHistogram, drop_fraction: f64) -> String {
    histogram.predicate(table, drop_fraction).describe(table, "v")
}

#[test]
fn the_worked_example_keeps_25_and_up_at_20_percent_and_75_and_up_at_70() {
    let table = speeds();
    let recorded = seen(&table, (0..100).map(|speed| (Number(speed.into()), if speed < 50 { 4 } else { 6 })));
    for histogram in [recorded, ValueHistogram::from_frequencies(&table, &[0.4, 0.6], 0.0)] {
        for (drop_fraction, cut) in [(0.2, 25.0), (0.7, 75.0)] {
            let predicate = histogram.predicate(&table, drop_fraction);
            assert_eq!(predicate.describe(&table, "speed"), format!("speed ≥ {cut}"));
            assert_eq!(
                [cut - 0.01, cut].map(|speed| predicate.drop_chance(table.cell(Number(speed)))),
                [1.0, 0.0]
            );
        }
        let tolerance = histogram.tolerance(&table);
        assert_near([0.3, 0.6, 1.0].map(|share| tolerance.utility(share)), [0.3 / 0.68, 0.6 / 0.68, 1.0]);
        assert_eq!([0.0, 1.0].map(|share| keeping(&table, &histogram, share)), ["everything", "nothing"]);
        assert_eq!(keeping(&table, &histogram, 0.25), "v ≥ 32 and 75% of [31, 32)");
    }
}

#[test]
fn text_is_cut_by_chance_and_tied_entries_fare_alike() {
    let table = table([text("alarm", 9.0), text("fix", 3.0), text("position", 1.0), text("ping", 3.0)]);
    let histogram =
        seen(&table, [(Text("alarm"), 10), (Text("fix"), 10), (Text("ping"), 30), (Text("position"), 50)]);
    assert_eq!(keeping(&table, &histogram, 0.3), "v in ('alarm', 'fix', 'ping') and 40% of 'position'");
    assert_eq!(keeping(&table, &histogram, 0.6), "v = 'alarm' and 75% of ('fix', 'ping')");
    assert_eq!(keeping(&table, &histogram, 0.95), "50% of v = 'alarm'");
}

#[test]
fn words_follow_the_shape_of_what_is_kept() {
    let words = |entries: Vec<UtilityEntry>, drop_fraction| {
        let table = table(entries);
        keeping(&table, &ValueHistogram::new(&table), drop_fraction)
    };
    let thirds = |values: [f64; 3]| (0..3).map(|at| range(at as f64, at as f64 + 1.0, values[at])).collect();
    assert_eq!(words(thirds([3.0, 2.0, 1.0]), 1.0 / 3.0), "v < 2");
    assert_eq!(words(thirds([2.0, 1.0, 2.0]), 1.0 / 3.0), "v < 1 and v ≥ 2");
    assert_eq!(words(thirds([1.0, 2.0, 1.0]), 2.0 / 3.0), "1 ≤ v < 2");
    assert_eq!(words(vec![range(0.0, 0.5, 1.0)], 0.6), "v ≥ 0.3");
    assert_eq!(words(vec![range(-40.0, 0.0, 1.0), range(0.0, 160.0, 2.0)], 0.1), "v ≥ -20");
    assert_eq!(words(vec![UtilityEntry::range(Some(5.0), None, 1.0)], 0.5), "50% of v ≥ 5");
    assert_eq!(
        words(vec![UtilityEntry::boolean(true, 2.0), UtilityEntry::boolean(false, 1.0)], 0.5),
        "v = true"
    );
    assert_eq!(words(vec![text("it's\n\u{1b}", 2.0), text("", 1.0)], 0.5), r"v = 'it''s\n\u{1b}'");
    assert_eq!(words(vec![], 0.25), "75% of unlisted values of v");
    let long = (0..256).map(|number| text(&format!("{number}{}", "é".repeat(500)), number.into()));
    assert!(words(long.collect(), 0.1).chars().count() < 250);
}

#[test]
fn whatever_no_entry_covers_has_the_default_utility() {
    let entries = vec![range(10.0, 20.0, 2.0), range(-5.0, -0.0, 1.0), range(0.0, 5.0, 3.0), text("7", 4.0)];
    let table = UtilityTable::new(entries, 2.5).unwrap();
    let utility = |reading| table.utility(table.cell(reading));
    assert_eq!([-5.0, -0.0, 0.0, 10.0, 19.99].map(Number).map(utility), [1.0, 3.0, 3.0, 2.0, 2.0]);
    assert_eq!([-5.1, 5.0, 7.0, 20.0, f64::NAN, f64::INFINITY].map(Number).map(utility), [2.5; 6]);
    assert_eq!([Text("7"), Text("ten"), Bool(true), Missing].map(utility), [4.0, 2.5, 2.5, 2.5]);
    // An MQTT client has only text in which to write a number.
    assert_eq!([Text("10"), Text("7.0"), Text("inf")].map(utility), [2.0, 2.5, 2.5]);
    let histogram = seen(&table, [(Number(15.0), 1), (Missing, 2), (Text("7"), 1)]);
    assert_eq!(keeping(&table, &histogram, 0.5), "0 ≤ v < 5 and v = '7' and 50% of unlisted values");
}

#[test]
fn the_predicate_follows_a_shifting_distribution() {
    let table = speeds();
    assert_eq!(ValueHistogram::new(&table).tolerance(&table), Tolerance::linear());
    let mut histogram = seen(&table, (0..40).map(|speed| (Number(speed.into()), 1)));
    assert_eq!(keeping(&table, &histogram, 0.5), "v ≥ 20");
    for _ in 0..20 {
        histogram.decay(0.5);
        (60..100).for_each(|speed| histogram.record(table.cell(Number(speed.into()))));
    }
    assert_eq!(keeping(&table, &histogram, 0.5), "v ≥ 80");
}

#[test]
fn a_predicate_drops_the_share_asked_for_and_loses_what_the_graph_says() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ranges = (0..random.u8(1..40))
            .map(f64::from)
            .map(|at| range(at * 2.5, at * 2.5 + 2.5, random.u8(1..6).into()));
        let table = UtilityTable::new(ranges.collect(), 3.0).unwrap();
        let readings: Vec<_> = (0..500).map(|_| Number(random.f64().powi(3) * 110.0)).collect();
        let histogram = seen(&table, readings.iter().map(|&reading| (reading, 1)));
        let share = random.f64();
        let predicate = histogram.predicate(&table, share);
        let cells = || readings.iter().map(|&reading| table.cell(reading));
        let dropped: f64 = cells().map(|cell| predicate.drop_chance(cell)).sum();
        let lost: f64 = cells().map(|cell| predicate.drop_chance(cell) * table.utility(cell)).sum();
        let worth: f64 = cells().map(|cell| table.utility(cell)).sum();
        assert_near(
            [dropped / 500.0, 1.0 - lost / worth],
            [share, histogram.tolerance(&table).utility(1.0 - share)],
        );
    }
}

#[test]
fn bands_rise_with_utility_and_are_distinct_while_they_last() {
    for count in [3, 15, 16, 256] {
        let table = table((0..count).map(f64::from).map(|at| range(at, at + 1.0, at + 1.0)));
        let bands: Vec<_> = (-1..count).map(|at| table.band(table.cell(Number(at.into())))).collect();
        assert!(bands[0] == 0 && bands.array_windows().all(|[low, high]| high - low <= 1));
        assert_eq!(i32::from(bands[bands.len() - 1]), count.min(15));
        assert_eq!((table.band_utility(0), table.band_utility(BANDS)), (Some(0.0), None));
    }
    assert_eq!([1, 2, 3].map(|band| speeds().band_utility(band)), [Some(0.2), Some(1.0), None]);
}

#[test]
fn a_bad_table_names_its_entry() {
    let bad = [
        (range(5.0, 15.0, 1.0), "overlaps that of entry 1 from 5 to 10"),
        (UtilityEntry::range(None, None, 1.0), "overlaps"),
        (range(20.0, 20.0, 1.0), "is empty"),
        (range(f64::NAN, 30.0, 1.0), "is empty"),
        (text("a", 2.0), "already that of entry 2"),
        (text("b", -1.0), "-1 is not a usable utility"),
        (text("b", f64::NAN), "not a usable utility"),
    ];
    for (entry, phrase) in bad {
        let error = UtilityTable::new(vec![range(0.0, 10.0, 1.0), text("a", 1.0), entry], 0.0).unwrap_err();
        assert!(error.entry() == Some(2) && error.to_string().contains(phrase), "{error}");
    }
    assert_eq!(UtilityTable::new(vec![], -1.0).unwrap_err().entry(), None);
    let many = (0..=MAX_ENTRIES).map(|number| text(&number.to_string(), 1.0));
    assert_eq!(UtilityTable::new(many.collect(), 0.0), Err(TableError::TooMany(257)));
}
