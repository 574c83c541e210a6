//! The frames of RFC 6455, taken apart as their bytes come.

use std::io::Cursor;

use bytes::{BufMut, BytesMut};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

const MAX_CONTROL_BYTES: u64 = 125;

/// Appends a server's frame.
pub(super) fn wrap(opcode: OpCode, payload: &[u8], out: &mut BytesMut) {
    let (header, length) = (FrameHeader { opcode, ..FrameHeader::default() }, payload.len() as u64);
    out.reserve(header.len(length) + payload.len());
    header.format(length, &mut out.writer()).expect("it is written to RAM");
    out.extend_from_slice(payload);
}

/// Reads a client's frames. It holds no more than a header or a control frame.
#[derive(Default)]
pub(in crate::listener::mqtt) struct Unwrapper {
    held: Vec<u8>,
    payload: Option<Payload>,
    is_in_message: bool,
    /// The payload of the latest ping, until it is answered.
    pub(in crate::listener::mqtt) ping: Option<Vec<u8>>,
    /// The code to close with, once nothing more is to be read.
    pub(in crate::listener::mqtt) end: Option<CloseCode>,
}

/// What is still to come of a frame.
struct Payload {
    opcode: OpCode,
    left: u64,
    /// Turned so that it begins with the next byte's.
    mask: [u8; 4],
}

impl Unwrapper {
    /// Moves the messages' bytes among these to the front, and says how many they are.
    pub(in crate::listener::mqtt) fn unwrap(&mut self, bytes: &mut [u8]) -> usize {
        let (mut read, mut kept) = (0, 0);
        while read < bytes.len() && self.end.is_none() {
            if let Some(Payload { opcode, left, mask }) = &mut self.payload {
                let piece = read..read + (*left).min((bytes.len() - read) as u64) as usize;
                unmask(&mut bytes[piece.clone()], mask);
                (read, *left) = (piece.end, *left - piece.len() as u64);
                if let OpCode::Data(_) = opcode {
                    bytes.copy_within(piece.clone(), kept);
                    kept += piece.len();
                } else {
                    self.held.extend_from_slice(&bytes[piece]);
                }
            } else {
                self.held.push(bytes[read]);
                read += 1;
                self.end = self.read_header().err();
            }
            match self.payload.take_if(|payload| payload.left == 0).map(|payload| payload.opcode) {
                Some(OpCode::Control(Control::Ping)) => self.ping = Some(std::mem::take(&mut self.held)),
                Some(OpCode::Control(Control::Close)) => self.end = Some(CloseCode::Normal),
                Some(_) => self.held.clear(),
                None => {}
            }
        }
        kept
    }

    /// Begins a frame, if its header is whole.
    fn read_header(&mut self) -> Result<(), CloseCode> {
        let parsed = FrameHeader::parse(&mut Cursor::new(&self.held)).map_err(|_| CloseCode::Protocol)?;
        let Some((FrameHeader { is_final, rsv1, rsv2, rsv3, opcode, mask }, left)) = parsed else {
            return Ok(());
        };
        let is_in_order = match opcode {
            OpCode::Data(Data::Text) => return Err(CloseCode::Unsupported),
            OpCode::Data(kind) => {
                std::mem::replace(&mut self.is_in_message, !is_final) == (kind == Data::Continue)
            }
            OpCode::Control(_) => is_final && left <= MAX_CONTROL_BYTES,
        };
        let mask = mask.filter(|_| is_in_order && !(rsv1 || rsv2 || rsv3)).ok_or(CloseCode::Protocol)?;
        self.held.clear();
        self.payload = Some(Payload { opcode, left, mask });
        Ok(())
    }
}

fn unmask(bytes: &mut [u8], mask: &mut [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(*mask).for_each(|(byte, key)| *byte ^= key);
    mask.rotate_left(rest.len());
}

#[cfg(test)]
mod tests {
    use tungstenite::protocol::frame::Frame;

    use super::*;

    #[test]
    fn the_library_s_frames_give_their_bytes_however_they_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut wire, mut sent, mut kind) = (Vec::new(), Vec::new(), Data::Binary);
        for number in 0..=255 {
            let (length, is_final) = ([0, 1, 125, 126, 1001, 65_536][random.usize(..6)], random.bool());
            let payload: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
            sent.extend_from_slice(&payload);
            let message = Frame::message(payload, OpCode::Data(kind), is_final);
            for mut frame in [message, Frame::ping(vec![number]), Frame::pong(vec![1, 2])] {
                frame.header_mut().mask = Some(random.u32(..).to_le_bytes());
                frame.format(&mut wire).unwrap();
            }
            kind = if is_final { Data::Binary } else { Data::Continue };
        }
        for step in [1, 7, 4096] {
            let (mut unwrapper, mut received) = (Unwrapper::default(), Vec::new());
            for piece in wire.clone().chunks_mut(step) {
                let kept = unwrapper.unwrap(piece);
                received.extend_from_slice(&piece[..kept]);
            }
            assert!(received == sent);
            assert_eq!((unwrapper.ping, unwrapper.end), (Some(vec![255]), None));
        }
    }

    #[test]
    fn a_frame_that_breaks_the_rules_ends_the_stream() {
        let cases: [(&str, &[u8], CloseCode); 9] = [
            ("a close", b"\x88\x80mask", CloseCode::Normal),
            ("text", b"\x81\x81maskx", CloseCode::Unsupported),
            ("no mask", b"\x82\x01x", CloseCode::Protocol),
            ("an extension's bit", b"\xc2\x81maskx", CloseCode::Protocol),
            ("an unknown kind", b"\x83\x81maskx", CloseCode::Protocol),
            ("nothing to continue", b"\x80\x81maskx", CloseCode::Protocol),
            ("a message within one", b"\x02\x80mask\x82\x81maskx", CloseCode::Protocol),
            ("a ping in parts", b"\x09\x80mask", CloseCode::Protocol),
            ("a long ping", b"\x89\xfe\0\x7emask", CloseCode::Protocol),
        ];
        for (what, bytes, code) in cases {
            let mut unwrapper = Unwrapper::default();
            assert_eq!((unwrapper.unwrap(&mut bytes.to_vec()), unwrapper.end), (0, Some(code)), "{what}");
        }
    }
}
