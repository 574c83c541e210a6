//! What a channel says to its far end, and what it makes of the answers. `docs/forwarding.md` has the rules.
//!
//! Numbering messages durably, and settling them, is left to the queue, which may be a manager's or a replicated one.

mod flow;
mod health;
mod sender;

use mq_protocol::frame::{OpenChannel, Statement};
use mq_protocol::status::Books;
use mq_protocol::{Address, DEAD_LETTER, ErrorCode, Fault};

pub(crate) use self::flow::Crossing;
pub(crate) use self::health::Health;
pub(crate) use self::sender::{Heard, Sender};

const MIN_FRAME_BYTES: u32 = 1024;

/// A link's end, with the fault unless it is only to be opened again.
pub(crate) type HangUp = Option<Fault>;

/// Refuses a request that is wrong whatever its queue holds.
pub(crate) fn check_channel(request: &OpenChannel) -> Result<(), Fault> {
    for (what, name) in [("name", &request.name), ("destination", &request.destination)] {
        let bad_name = |error| Fault::new(ErrorCode::BadName, format!("a channel's {what}: {error}"));
        Address::parse(name).map_err(bad_name)?;
    }
    if Address::parse(&request.queue).is_ok_and(|own| own.is_temporary() || own.queue == DEAD_LETTER) {
        let text = "neither a temporary queue nor dead letters can be forwarded".to_owned();
        return Err(Fault::new(ErrorCode::BadName, text));
    }
    if request.max_frame_bytes < MIN_FRAME_BYTES {
        let text = format!("the destination takes no frame of even {MIN_FRAME_BYTES} bytes");
        return Err(Fault::new(ErrorCode::BadFrame, text));
    }
    Ok(())
}

/// A queue's books as the far end is told them, if its channel has forwarded so many messages.
pub(crate) fn statement(books: Books, forwarded: u64) -> Statement {
    let dropped = books.expired + books.shed + books.purged + books.lost;
    // A crash takes transient messages out of the books, but not out of that count.
    let diverted = books.dead_lettered + books.moved + books.acked.saturating_sub(forwarded);
    Statement::new(0, forwarded, books.depth, dropped, diverted)
}

/// The fate of a message that was sent to a far end which has since forgotten the stream.
pub(crate) fn unknown_fate() -> Fault {
    let text = "it was sent, and the far end can no longer tell whether it arrived";
    Fault::new(ErrorCode::Unknown, text.to_owned())
}
