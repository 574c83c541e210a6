//! A sector that the disk cannot read.

use std::sync::Arc;

use mq_log::disk::{Injury, SimulatedDisk};
use mq_log::{Log, Options, Position};

#[test]
fn a_bad_sector_at_the_end_is_damage_and_costs_only_the_records_in_it() {
    let disk = SimulatedDisk::new(0);
    let open = || Log::open(Arc::new(disk.clone()), &Options::new(64 << 10, 7), Position::ZERO).unwrap();
    let mut log = open();
    log.writer.extend().unwrap();
    let positions: Vec<_> = (0..40).map(|number| log.appender.append(&[&[number; 100]])).collect();
    log.writer.write(&mut log.appender.take(1).unwrap()).unwrap();
    disk.injure("0000000001.log", Injury::BadSector(positions[39].offset().into())).unwrap();

    let log = open();
    assert_eq!((log.torn_bytes, log.damage.len(), log.appender.end().segment()), (0, 1, 2));
    let intact = positions.iter().filter(|&&position| log.reader.read(position, &mut Vec::new()).is_ok());
    assert!((35..40).contains(&intact.count()));
}
