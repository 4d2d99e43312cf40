//! Writes to the terminal on a thread of its own, so that a slow one holds up nothing else.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::notification::Notification;
use super::threads::spawn;
use crate::runtime::Mailbox;

#[derive(Default)]
struct OutputQueue {
    waiting: Vec<u8>,
    is_writing: bool,
    /// A frame was dropped, so the event loop wants to know when there is room.
    has_dropped_a_frame: bool,
}

impl OutputQueue {
    fn is_busy(&self) -> bool {
        self.is_writing || !self.waiting.is_empty()
    }
}

/// What the writing thread shares with the event loop.
#[derive(Default)]
struct SharedOutput {
    queue: Mutex<OutputQueue>,
    changed: Condvar,
}

impl SharedOutput {
    fn write_for_ever(&self, notifications: &Mailbox<Notification>) {
        let mut queue = self.queue.lock();
        loop {
            self.changed.wait_while(&mut queue, |queue| queue.waiting.is_empty());
            let bytes = std::mem::take(&mut queue.waiting);
            queue.is_writing = true;
            if MutexGuard::unlocked(&mut queue, || write_all(&bytes)).is_err() {
                notifications.send(Notification::End);
            }
            queue.is_writing = false;
            self.changed.notify_all();
            if std::mem::take(&mut queue.has_dropped_a_frame) {
                notifications.signal().raise();
            }
        }
    }
}

pub struct TerminalWriter {
    shared: Arc<SharedOutput>,
}

impl TerminalWriter {
    pub fn start(notifications: &Mailbox<Notification>) -> io::Result<Self> {
        let shared = Arc::new(SharedOutput::default());
        let for_thread = Arc::clone(&shared);
        spawn("terminal-out", notifications, move |notifications| {
            for_thread.write_for_ever(notifications);
        })?;
        Ok(Self { shared })
    }

    /// Whether everything has been written. If it has not, the mailbox's signal is raised when the
    /// write ends.
    pub fn is_ready(&self) -> bool {
        let mut queue = self.shared.queue.lock();
        let is_busy = queue.is_busy();
        queue.has_dropped_a_frame = is_busy;
        !is_busy
    }

    pub fn send(&self, text: &str) {
        if !text.is_empty() {
            self.shared.queue.lock().waiting.extend(text.as_bytes());
            self.shared.changed.notify_all();
        }
    }

    /// Returns whether everything was written in time.
    pub fn drain(&self, time: Duration) -> bool {
        let mut queue = self.shared.queue.lock();
        !self.shared.changed.wait_while_for(&mut queue, |queue| queue.is_busy(), time).timed_out()
    }
}

/// Goes round `Stdout`'s lock, which a blocked write would otherwise keep from everyone else.
fn write_all(mut bytes: &[u8]) -> Result<(), Errno> {
    let out = rustix::stdio::stdout();
    while !bytes.is_empty() {
        match rustix::io::write(out, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            // Another program has left the terminal non-blocking.
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&out, PollFlags::OUT)], None),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
