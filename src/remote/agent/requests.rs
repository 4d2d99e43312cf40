//! Reads the viewer's requests, and notices when there is no viewer any more.

use std::fs::File;
use std::io::Read;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::remote::protocol::{AGENT_PATIENCE, Request};
use crate::runtime::Mailbox;

/// The longest request is a list of load specs.
const LONGEST_REQUEST: usize = 1 << 20;

/// Who reads an agent's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// It sends requests and heartbeats, and is taken to have gone when those stop.
    Viewer,
    /// It only reads, so it gets every record, as a recording, until the agent's input ends.
    Pipe,
}

/// A cut network closes nothing, so silence has to count as an end too.
fn has_input(input: &File, audience: Audience) -> bool {
    let patience = Timespec::try_from(AGENT_PATIENCE).ok().filter(|_| audience == Audience::Viewer);
    loop {
        match poll(&mut [PollFd::new(input, PollFlags::IN)], patience.as_ref()) {
            Err(Errno::INTR) => {}
            outcome => return outcome.is_ok_and(|ready| ready > 0),
        }
    }
}

/// Returns when the input has ended, has fallen silent, or holds something that is no request.
pub fn read_until_gone(mut input: File, audience: Audience, requests: &Mailbox<Request>) {
    let (mut pending, mut bytes) = (Vec::new(), [0; 4096]);
    while pending.len() <= LONGEST_REQUEST && has_input(&input, audience) {
        let Ok(count @ 1..) = input.read(&mut bytes) else { return };
        if audience == Audience::Viewer {
            pending.extend(&bytes[..count]);
        }
        while let Some(end) = memchr::memchr(b'\n', &pending) {
            match serde_json::from_slice(&pending[..end]) {
                Ok(Request::Heartbeat) => {}
                Ok(request) => requests.send(request),
                Err(_) => return,
            }
            pending.drain(..=end);
        }
    }
}
