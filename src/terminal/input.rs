//! Keys, signals and hang-ups, each watched by a thread that sleeps until one comes.

use std::io;

use crossterm::event::{
    self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind,
};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;

use super::notification::Notification;
use super::threads::spawn;
use crate::runtime::Mailbox;
use crate::ui::{Input, Key};

pub(super) fn watch_signals(notifications: &Mailbox<Notification>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH])?;
    spawn("signals", notifications, move |notifications| {
        for signal in signals.forever() {
            notifications.send(match signal {
                SIGTSTP => Notification::Suspend,
                SIGCONT => Notification::Resumed,
                SIGWINCH => Notification::Resized,
                _ => Notification::End,
            });
        }
    })
}

pub(super) fn watch_terminal(notifications: &Mailbox<Notification>) -> io::Result<()> {
    spawn("terminal-in", notifications, forward_input)?;
    spawn("hang-up", notifications, report_hang_up)
}

fn forward_input(notifications: &Mailbox<Notification>) {
    while let Ok(event) = event::read() {
        for input in translate(event) {
            notifications.send(Notification::Input(input));
        }
    }
    notifications.send(Notification::End);
}

/// When the terminal goes, crossterm spins instead of returning, and SIGHUP may never come.
fn report_hang_up(notifications: &Mailbox<Notification>) {
    let out = rustix::stdio::stdout();
    while poll(&mut [PollFd::new(&out, PollFlags::HUP)], None) == Err(Errno::INTR) {}
    notifications.send(Notification::End);
}

fn translate(event: Event) -> Vec<Input> {
    match event {
        Event::Key(pressed) if pressed.kind != KeyEventKind::Release => {
            // Over a slow line, Esc and the key after it arrive together and read as Alt.
            let escape = pressed.modifiers.contains(KeyModifiers::ALT).then_some(Key::Esc);
            escape.into_iter().chain(translate_key(pressed)).map(Input::Key).collect()
        }
        Event::Paste(text) => vec![Input::Paste(text)],
        Event::Mouse(mouse) => match mouse.kind {
            MouseEventKind::Down(MouseButton::Left) => {
                vec![Input::Click { column: mouse.column, row: mouse.row }]
            }
            MouseEventKind::ScrollDown => vec![Input::Wheel { down: true }],
            MouseEventKind::ScrollUp => vec![Input::Wheel { down: false }],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn translate_key(pressed: KeyEvent) -> Option<Key> {
    Some(match pressed.code {
        KeyCode::Char(typed) if pressed.modifiers.contains(KeyModifiers::CONTROL) => {
            Key::Ctrl(typed)
        }
        KeyCode::Char(typed) => Key::Char(typed),
        KeyCode::Enter => Key::Enter,
        KeyCode::Esc => Key::Esc,
        KeyCode::Tab => Key::Tab,
        KeyCode::BackTab => Key::BackTab,
        KeyCode::Backspace => Key::Backspace,
        KeyCode::Delete => Key::Delete,
        KeyCode::Up => Key::Up,
        KeyCode::Down => Key::Down,
        KeyCode::Left => Key::Left,
        KeyCode::Right => Key::Right,
        KeyCode::Home => Key::Home,
        KeyCode::End => Key::End,
        KeyCode::PageUp => Key::PageUp,
        KeyCode::PageDown => Key::PageDown,
        KeyCode::F(1) => Key::F1,
        _ => return None,
    })
}
