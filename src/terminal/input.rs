//! Keys and signals, each watched by a thread that sleeps until one comes.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;

use super::decode::InputDecoder;
use super::keyboard::Keyboard;
use super::notification::Notification;
use super::threads::spawn;
use crate::runtime::{Clock, Mailbox, RealClock};

/// The channel that it returns gets a message whenever a signal has sent [`Notification::End`].
pub(super) fn watch_signals(notifications: &Mailbox<Notification>) -> io::Result<Receiver<()>> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH])?;
    let (ending, endings) = channel();
    spawn("signals", notifications, move |notifications| {
        for signal in signals.forever() {
            match signal {
                SIGTSTP => notifications.send(Notification::Suspend),
                SIGCONT => notifications.send(Notification::Resumed),
                SIGWINCH => notifications.send(Notification::Resized),
                _ => {
                    notifications.send(Notification::End);
                    _ = ending.send(());
                }
            }
        }
    })?;
    Ok(endings)
}

/// This also notices a terminal that has gone, for which SIGHUP may never come.
pub(super) fn watch_keys(
    keyboard: Arc<Keyboard>,
    notifications: &Mailbox<Notification>,
) -> io::Result<()> {
    spawn("terminal-in", notifications, move |notifications| {
        let (clock, mut decoder) = (RealClock::default(), InputDecoder::default());
        let mut buffer = [0; 4096];
        while let Some(bytes) = keyboard.read(&mut buffer) {
            for input in decoder.decode(bytes, clock.now()) {
                notifications.send(Notification::Input(input));
            }
        }
        notifications.send(Notification::End);
    })
}
