//! Moves messages to a queue that an operator names, or dead letters to the ones that they came from.

use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::{DEAD_LETTER, Message, Value, check_name};

use super::{Chore, Progress, STEP, Task};
use crate::dead_letter::LETTER_NOTES;
use crate::format::{Row, State};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::manager::intake::{Destination, Hitch, Stall};
use crate::time::Time;

impl Manager {
    pub(super) fn move_some(
        &mut self,
        chore: &mut Chore,
        slot: usize,
        count: u64,
    ) -> Result<Progress, Obstacle> {
        for _ in 0..STEP {
            let wanted = if let Task::Move { .. } = chore.task {
                count - chore.finding.effect.messages
            } else {
                u64::MAX
            };
            if chore.finding.effect.messages == count {
                return Ok(Progress::Done);
            }
            let Some((sighting, body)) =
                self.next_with_body(chore, slot, wanted.min(STEP as u64) as usize)?
            else {
                return Ok(Progress::Done);
            };
            match readdress(&chore.task, &sighting.row, body, self.commons.now) {
                Ok(None) => {}
                Ok(Some(_)) if sighting.state == State::Out => {
                    chore.skip(|| "they are with a consumer or a channel".to_owned())
                }
                Ok(Some((to, _))) if chore.full.contains(&to) => chore.finding.effect.skipped += 1,
                Ok(Some((to, message))) => match self.move_one(slot, &sighting.row, message, &to) {
                    Ok(()) => chore.finding.effect.messages += 1,
                    Err(Hitch::Never(_, cause)) => chore.skip(|| cause),
                    Err(Hitch::NotNow(Stall { obstacle: Obstacle::Full(code), .. })) => {
                        let end = chore.stop(self.queues[self.names[&to]].explain(code, None, &self.commons));
                        if let Task::Move { .. } = chore.task {
                            return Ok(end);
                        }
                        chore.full.insert(to);
                        continue;
                    }
                    Err(Hitch::NotNow(stall)) => return Err(stall.obstacle),
                },
                Err(cause) => chore.skip(|| cause),
            }
            chore.tray.pop();
        }
        Ok(Progress::More)
    }

    fn move_one(&mut self, slot: usize, row: &Row, message: Bytes, to: &str) -> Result<(), Hitch> {
        let other = self.find_queue(to, false).map_err(|fault| Hitch::Never(fault.code, fault.text))?;
        self.agenda.activate(other);
        let (source, destination) = self.queues.get2_mut(slot, other).ok_or(Hitch::NotNow(Stall::BUSY))?;
        source.offer_to(row, message, destination, &mut self.commons)
    }
}

/// Where a message is to go, and in which form. `None` if the task is not about it.
fn readdress(task: &Task, row: &Row, body: Bytes, now: Time) -> Result<Option<(Arc<str>, Bytes)>, String> {
    let mut message =
        Message::decode(body.clone()).map_err(|error| format!("a message is malformed: {error}"))?;
    let to = match (task, message.attributes.get(LETTER_NOTES[0])) {
        (Task::Move { to, .. }, _) if message.expiry.is_none() => return Ok(Some((to.clone(), body))),
        (Task::Move { to, .. }, _) => to.clone(),
        (Task::Replay { from, .. }, Some(Value::Text(queue)))
            if check_name(queue).is_ok() && queue != DEAD_LETTER =>
        {
            if from.as_ref().is_some_and(|from| from != queue) {
                return Ok(None);
            }
            let queue = Arc::from(&**queue);
            LETTER_NOTES.into_iter().for_each(|name| message.attributes.remove(name));
            queue
        }
        (Task::Replay { from: Some(_), .. }, _) => return Ok(None),
        _ => {
            return Err(
                "they came from a session or a temporary queue; take them elsewhere with `mq queue move`"
                    .to_owned(),
            );
        }
    };
    // Its life does not begin again.
    message.expiry = message.expiry.map(|_| row.expires.since(now));
    message.encode().map(|message| Some((to, message))).map_err(|error| error.to_string())
}
