//! Owns the terminal: its modes, what is on it, and giving it back.
//!
//! ratatui's own terminal is not used. It writes on the caller's thread, and on its way out it
//! prints to standard error, which aborts the process when the terminal has gone.

mod changes;
mod decode;
mod encode;
mod input;
mod keyboard;
mod notification;
mod panics;
mod threads;
mod writer;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
pub use encode::encode;
pub use keyboard::Keyboard;
pub use notification::Notification;
pub use panics::HeldPanics;
use ratatui::layout::Size;
use rustix::process::{Signal, getpgrp, getsid, kill_current_process_group};
use writer::TerminalWriter;

use crate::runtime::Mailbox;
use crate::ui::ScreenBuffer;
use crate::units::Bytes;

/// Switches to the alternate screen, hides the cursor, stops wrapping at the edge, and has pastes
/// marked as such.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
const LEAVE: &str = "\x1b[0m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";
/// Asks for the buttons and the wheel only, because reports of motion would wake the program at every move.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
const CLEAR: &str = "\x1b[0m\x1b[2J";
/// How long a blocked terminal may hold up quitting.
const DRAIN_TIME: Duration = Duration::from_millis(500);
/// `kill %1` continues a stopped job just after it sends SIGTERM. That signal gets this long to arrive.
const WAIT_FOR_ENDING: Duration = Duration::from_millis(500);
/// This bounds the buffers, whatever size the terminal claims.
const LARGEST: Size = Size::new(1000, 500);

pub struct Terminal {
    writer: TerminalWriter,
    keyboard: Arc<Keyboard>,
    /// This has a message once a signal has asked the program to end.
    endings: Receiver<()>,
    is_mouse_on: bool,
    /// Whether the alternate screen is in use. It is entered with the first frame.
    has_entered: bool,
    /// What the terminal shows, unless that is not known.
    shown: Option<ScreenBuffer>,
    /// The next frame is painted here, and then changes places with `shown`.
    spare: ScreenBuffer,
}

impl Terminal {
    /// Sends keys and signals to `notifications` from now on.
    pub fn open(
        keyboard: Keyboard,
        mouse: bool,
        notifications: &Mailbox<Notification>,
    ) -> io::Result<Self> {
        // No signal is caught yet, so `kill` still ends a job that waits here.
        keyboard.wait_for_foreground()?;
        let endings = input::watch_signals(notifications)?;
        let writer = TerminalWriter::start(notifications)?;
        enable_raw_mode()?;
        let terminal = Self {
            writer,
            keyboard: Arc::new(keyboard),
            endings,
            is_mouse_on: mouse,
            has_entered: false,
            shown: None,
            spare: ScreenBuffer::default(),
        };
        input::watch_keys(Arc::clone(&terminal.keyboard), notifications)?;
        Ok(terminal)
    }

    /// Returns how much it sent. It does not draw while the last frame is still being written, and
    /// the signal is then raised when that has gone.
    pub fn draw(&mut self, paint: impl FnOnce(&mut ScreenBuffer)) -> Option<Bytes> {
        if !self.writer.is_ready() {
            return None;
        }
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_entered, true) {
            text.extend([ENTER, if self.is_mouse_on { MOUSE_ON } else { "" }]);
        }
        let shown = self.shown.get_or_insert_with(|| {
            text.push_str(CLEAR);
            ScreenBuffer::blank(window())
        });
        self.spare.clear_to(shown.size());
        paint(&mut self.spare);
        encode(shown, &self.spare, &mut text);
        std::mem::swap(shown, &mut self.spare);
        self.writer.send(&text);
        Some(Bytes(text.len() as u64))
    }

    /// Makes the next frame a whole one, at the size that the window has by then.
    pub fn forget(&mut self) {
        self.shown = None;
    }

    /// Returns whether the mouse is now on.
    pub fn toggle_mouse(&mut self) -> bool {
        self.is_mouse_on = !self.is_mouse_on;
        if self.has_entered {
            self.writer.send(if self.is_mouse_on { MOUSE_ON } else { MOUSE_OFF });
        }
        self.is_mouse_on
    }

    /// Gives the terminal back. Returns whether it took all that was written.
    pub fn leave(&mut self) -> bool {
        if std::mem::take(&mut self.has_entered) {
            self.writer.send(&[if self.is_mouse_on { MOUSE_OFF } else { "" }, LEAVE].concat());
        }
        self.forget();
        let drained = self.writer.drain(DRAIN_TIME);
        // Leaving raw mode fails only when the terminal has gone.
        self.restore_modes().is_ok() && drained
    }

    /// While this process is in the background, the modes are the shell's.
    fn restore_modes(&self) -> io::Result<()> {
        if self.keyboard.is_in_background() { Ok(()) } else { disable_raw_mode() }
    }

    /// Stops the process until the shell resumes or ends it. Returns false at once where there is no
    /// shell to do so, as under `ssh -t host gpulinktop`.
    pub fn suspend(&mut self) -> io::Result<bool> {
        if getsid(None)? == getpgrp() {
            return Ok(false);
        }
        self.leave();
        kill_current_process_group(Signal::STOP)?;
        // After `bg` there is nothing to do without the terminal, so the process stops again.
        while self.keyboard.is_in_background()
            && self.endings.recv_timeout(WAIT_FOR_ENDING).is_err()
        {
            if self.keyboard.is_in_background() {
                kill_current_process_group(Signal::STOP)?;
            }
        }
        self.resume().map(|()| true)
    }

    /// Takes the terminal again, in whatever state a shell has left it, unless the shell still has it.
    pub fn resume(&mut self) -> io::Result<()> {
        if self.keyboard.is_in_background() {
            return Ok(());
        }
        disable_raw_mode()?;
        enable_raw_mode()?;
        self.forget();
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.has_entered {
            self.leave();
        }
        _ = self.restore_modes();
    }
}

/// A terminal that has never been given a size, such as a serial line, is taken for 80x24.
fn window() -> Size {
    match rustix::termios::tcgetwinsize(io::stdout()) {
        Ok(size) if size.ws_col > 0 || size.ws_row > 0 => {
            Size::new(size.ws_col.min(LARGEST.width), size.ws_row.min(LARGEST.height))
        }
        _ => Size::new(80, 24),
    }
}
