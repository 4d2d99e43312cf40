//! Random keys, clicks and resizes from 0x0 up, on every machine.

use gpulinktop::dashboard::Frontend;
use gpulinktop::sim::builtin_machines;
use gpulinktop::ui::{CellColor, Depth, Glyphs, Input, Key, ScreenBuffer, Theme};
use gpulinktop::units::narrow;
use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, any, prop_oneof};
use proptest::sample::{Index, select};
use ratatui::layout::Size;

use super::desk::{COLOR, Desk, Setup};
use crate::property::check;

const PLAIN: Theme = Theme { depth: Depth::None, glyphs: Glyphs::Ascii };
/// Every bound key but `w`, which writes a file.
const TYPED: &str = "112233445566  ++--?abcdefijklnoprsvxyKNT/[],:=模\n\n\n\t\x1b\x1b\x1b↑↓↓↓←→→";
const OTHER_KEYS: [Key; 7] =
    [Key::Home, Key::End, Key::PageUp, Key::PageDown, Key::Backspace, Key::Delete, Key::BackTab];
const STEPS: usize = 160;
const STEPS_BETWEEN_WAITS: usize = 40;

#[derive(Clone, Debug)]
enum Gesture {
    Type(char),
    /// The place is relative to the size that the window then has.
    Click {
        column: Index,
        row: Index,
    },
    Other(Input),
}

impl Gesture {
    fn perform(&self, desk: &mut Desk) {
        match self {
            Self::Type(typed) => _ = desk.keys(&typed.to_string()),
            Self::Click { column, row } => {
                let columns = usize::from(desk.window.width) + 1;
                // The footer is left out, since one of its keys saves.
                let rows = usize::from(desk.window.height.max(2)) - 1;
                let (column, row) = (narrow(column.index(columns)), narrow(row.index(rows)));
                desk.controller.input(&Input::Click { column, row });
            }
            Self::Other(input) => _ = desk.controller.input(input),
        }
    }
}

fn gestures() -> impl Strategy<Value = Gesture> {
    prop_oneof![
        15 => select(TYPED.chars().collect::<Vec<_>>()).prop_map(Gesture::Type),
        2 => any::<(Index, Index)>().prop_map(|(column, row)| Gesture::Click { column, row }),
        1 => select(&OTHER_KEYS[..]).prop_map(|key| Gesture::Other(Input::Key(key))),
        1 => any::<bool>().prop_map(|down| Gesture::Other(Input::Wheel { down })),
        1 => Just(Gesture::Other(Input::Paste("gpu0:\x1b[2J\u{301}模型".to_owned()))),
    ]
}

fn window_sizes() -> impl Strategy<Value = Size> {
    let usual = (60..125_u16, 16..36_u16);
    let too_small = (0..62_u16, 0..18_u16);
    let large = (60..260_u16, 16..70_u16);
    prop_oneof![6 => usual, 1 => too_small, 1 => large].prop_map(Size::from)
}

fn assert_sound(screen: &ScreenBuffer, theme: Theme) {
    let Size { width, height } = screen.size();
    let header: String = screen.row(0).iter().map(|cell| cell.glyph).collect();
    assert!(width < 60 || height < 16 || header.contains("simulated"), "{header}");
    let is_plain = theme == PLAIN;
    for cell in screen.rows().flatten() {
        assert!(
            !cell.glyph.is_control() && !cell.accent().is_some_and(char::is_control),
            "{cell:?}"
        );
        assert!(
            !is_plain || (cell.glyph.is_ascii() && cell.style.color == CellColor::DEFAULT),
            "{cell:?}"
        );
    }
}

#[test]
fn no_input_or_size_breaks_a_screen_or_hides_that_it_is_simulated() {
    let names = builtin_machines().into_iter().map(|machine| machine.name);
    let machines = names.filter(|name| *name != "driver-mismatch");
    let sessions = vec((gestures(), window_sizes()), STEPS);
    for (machine, theme) in machines.zip([COLOR, PLAIN].into_iter().cycle()) {
        check(machine, 1, &sessions, |steps| {
            let mut desk = Desk::with(machine, Setup { theme, ..Setup::default() });
            for (count, (gesture, size)) in (1_usize..).zip(steps) {
                gesture.perform(&mut desk);
                if count.is_multiple_of(STEPS_BETWEEN_WAITS) {
                    desk.wait(0.6);
                }
                assert_sound(&desk.resize(size.width, size.height).cells(), theme);
            }
        });
    }
}
