//! Turns the bytes that a terminal sends into keys, clicks and pastes.
//!
//! crossterm's reader is not used. Once a paste has begun it waits for ever for the paste's end, and
//! takes every key until then for part of the text.

use std::time::Duration;

use terminput::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind,
    ScrollDirection,
};

use crate::ui::{Input, Key};
use crate::units::Moment;

const ESCAPE: u8 = 0x1b;
const CTRL_C: u8 = 0x03;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// No line that can be typed here is longer, so the rest of a paste is dropped.
const LONGEST_PASTE: usize = 4096;
/// No key or click takes more bytes than this.
const LONGEST_SEQUENCE: usize = 32;
/// A byte that comes alone, this long after the last burst of a paste, was typed by hand.
const PAUSE_BEFORE_TYPING: Duration = Duration::from_millis(300);

/// A paste whose end has not come yet.
struct OpenPaste {
    text: Vec<u8>,
    /// The latest bytes are held back from the text, because they may begin the paste's end.
    tail: Vec<u8>,
    last_burst: Moment,
}

impl OpenPaste {
    /// Returns whether this byte completes the paste's end.
    fn push(&mut self, byte: u8) -> bool {
        self.tail.push(byte);
        if self.tail.len() > PASTE_END.len() {
            let oldest = self.tail.remove(0);
            self.text.extend((self.text.len() < LONGEST_PASTE).then_some(oldest));
        }
        self.tail == PASTE_END
    }
}

#[derive(Default)]
pub(super) struct InputDecoder {
    /// The bytes of a key or a click that is not yet whole.
    sequence: Vec<u8>,
    paste: Option<OpenPaste>,
}

impl InputDecoder {
    /// Takes the bytes of one read. A paste is given up, and its text dropped, at Ctrl-C or at a key
    /// that is typed after a pause. More of the paste may come after any pause without ending it, so
    /// a slow connection does not turn text into commands.
    pub fn decode(&mut self, bytes: &[u8], now: Moment) -> Vec<Input> {
        if let Some(paste) = &mut self.paste {
            if bytes.len() > 1 {
                paste.last_burst = now;
            } else if now.since(paste.last_burst) >= PAUSE_BEFORE_TYPING {
                self.paste = None;
            }
        }
        let mut inputs = Vec::new();
        for byte in bytes {
            inputs.extend(self.take_byte(*byte, now));
        }
        // Only the end of the read tells the Esc key from the start of a sequence.
        if self.sequence == [ESCAPE] {
            self.sequence.clear();
            inputs.push(Input::Key(Key::Esc));
        }
        inputs
    }

    fn take_byte(&mut self, byte: u8, now: Moment) -> Vec<Input> {
        if byte == CTRL_C {
            *self = Self::default();
        }
        let Some(paste) = &mut self.paste else { return self.extend_sequence(byte, now) };
        if !paste.push(byte) {
            return Vec::new();
        }
        let text = String::from_utf8_lossy(&paste.text).into_owned();
        self.paste = None;
        vec![Input::Paste(text)]
    }

    fn extend_sequence(&mut self, byte: u8, now: Moment) -> Vec<Input> {
        if byte == ESCAPE {
            let follows_esc_key = self.sequence == [ESCAPE];
            self.sequence = vec![ESCAPE];
            return follows_esc_key.then_some(Input::Key(Key::Esc)).into_iter().collect();
        }
        self.sequence.push(byte);
        if self.sequence == PASTE_START {
            self.paste = Some(OpenPaste { text: Vec::new(), tail: Vec::new(), last_burst: now });
            self.sequence.clear();
            return Vec::new();
        }
        let event = match Event::parse_from(&self.sequence) {
            Ok(None) if self.sequence.len() < LONGEST_SEQUENCE => return Vec::new(),
            parsed => parsed.ok().flatten(),
        };
        self.sequence.clear();
        event.as_ref().map(translate).unwrap_or_default()
    }
}

fn translate(event: &Event) -> Vec<Input> {
    match event {
        Event::Key(pressed) if pressed.kind != KeyEventKind::Release => {
            // Over a slow line, Esc and the key after it arrive together and read as Alt.
            let escape = pressed.modifiers.contains(KeyModifiers::ALT).then_some(Key::Esc);
            escape.into_iter().chain(translate_key(*pressed)).map(Input::Key).collect()
        }
        Event::Mouse(mouse) => match mouse.kind {
            MouseEventKind::Down(MouseButton::Left) => {
                vec![Input::Click { column: mouse.column, row: mouse.row }]
            }
            MouseEventKind::Scroll(ScrollDirection::Down) => vec![Input::Wheel { down: true }],
            MouseEventKind::Scroll(ScrollDirection::Up) => vec![Input::Wheel { down: false }],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn translate_key(pressed: KeyEvent) -> Option<Key> {
    Some(match pressed.code {
        KeyCode::Char(typed) if pressed.modifiers.contains(KeyModifiers::CTRL) => Key::Ctrl(typed),
        KeyCode::Char(typed) => Key::Char(typed),
        KeyCode::Enter => Key::Enter,
        KeyCode::Esc => Key::Esc,
        KeyCode::Tab if pressed.modifiers.contains(KeyModifiers::SHIFT) => Key::BackTab,
        KeyCode::Tab => Key::Tab,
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Each read comes this many milliseconds after the one before.
    fn decoded(reads: &[&str], milliseconds_apart: u64) -> Vec<Input> {
        let (mut decoder, mut now, mut inputs) = (InputDecoder::default(), Moment::START, vec![]);
        for read in reads {
            now = now + Duration::from_millis(milliseconds_apart);
            inputs.extend(decoder.decode(read.as_bytes(), now));
        }
        inputs
    }

    #[test]
    fn keys_are_told_apart_however_the_reads_divide_them() {
        let keys = [Key::Up, Key::Char('é'), Key::BackTab, Key::Esc, Key::PageDown, Key::Esc];
        let reads = ["\x1b[", "Aé\x1b[Z\x1b\x1b[6", "~\x1b"];
        assert_eq!(decoded(&reads, 1), keys.map(Input::Key));
    }

    #[test]
    fn a_paste_that_stalls_stays_text() {
        let reads = ["\x1b[200~host:", "cvq\x1b[2", "01~x"];
        let expected = [Input::Paste("host:cvq".to_owned()), Input::Key(Key::Char('x'))];
        assert_eq!(decoded(&reads, 5000), expected);
    }

    #[test]
    fn a_paste_without_an_end_gives_way_to_a_typed_key_and_to_ctrl_c() {
        assert_eq!(decoded(&["\x1b[200~abc", "q"], 1), []);
        assert_eq!(decoded(&["\x1b[200~abc", "q"], 400), [Input::Key(Key::Char('q'))]);
        assert_eq!(decoded(&["\x1b[200~abc\x03"], 1), [Input::Key(Key::Ctrl('c'))]);
    }

    #[test]
    fn a_long_paste_is_cut_and_still_ends() {
        let reads = ["\x1b[200~", &"a".repeat(10 * LONGEST_PASTE), "\x1b[201~"];
        assert_eq!(decoded(&reads, 1), [Input::Paste("a".repeat(LONGEST_PASTE))]);
    }
}
