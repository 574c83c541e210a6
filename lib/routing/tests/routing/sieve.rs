use mq_routing::Sieve;

#[test]
fn a_sieve_passes_all_it_holds_and_little_else() {
    let mut sieve = Sieve::new(100_000, u64::MAX);
    (0..100_000).chain(0..100_000).for_each(|group| sieve.insert(group));
    assert!((0..100_000).all(|group| sieve.may_contain(group)));
    let passed = (100_000..200_000).filter(|&group| sieve.may_contain(group)).count();
    assert!(passed < 200, "{passed}");
    assert!(!sieve.is_crowded());
    (100_000..100_100).for_each(|group| sieve.insert(group));
    assert!(sieve.is_crowded());
}

#[test]
fn a_sieve_keeps_to_its_budget() {
    for (groups, max_bytes, bytes) in [
        (1_000_000, u64::MAX, 2_000_000),
        (0, 1 << 20, 4096),
        (u64::MAX, 10_000, 9984),
        (10, 100, 64),
        (10, 0, 0),
    ] {
        let mut sieve = Sieve::new(groups, max_bytes);
        sieve.insert(7);
        assert_eq!((sieve.bytes(), sieve.may_contain(7)), (bytes, true));
    }
}
