//! A restart under a fleet that signs in with passwords.

use mq_tests::Storm;

use crate::{Result, allow_open_files};

const CLIENTS: usize = 5000;

pub(crate) async fn run() -> Result<bool> {
    allow_open_files()?;
    let storm = Storm::run(CLIENTS).await;
    println!("| What | Measured |\n|---|--:|");
    for share in [10, 50, 100] {
        let reached = storm.counts.iter().find(|&&(_, count)| count as usize >= CLIENTS * share / 100);
        let time = reached.map_or("never".to_owned(), |(time, _)| format!("{time:.1?}"));
        println!("| {share}% of {CLIENTS} clients are in after | {time} |");
    }
    println!("| Times that the count fell, in {} looks | {} |", storm.counts.len(), storm.falls);
    println!("| The early client's lost connections | {} |", storm.early_reconnects);
    println!("| The slowest of its {} receipts | {:.1?} |", storm.receipts, storm.slowest_receipt);
    Ok(storm.staying == CLIENTS && storm.falls == 0 && storm.early_reconnects == 0)
}
