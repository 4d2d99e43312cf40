//! Random keys, clicks and resizes from 0x0 up, on every machine.

use gpulinktop::sim::builtin_machines;
use gpulinktop::ui::{Depth, Glyphs, Input, Key, Theme};
use ratatui::style::Color;

use super::desk::{COLOR, Desk, Setup};

const PLAIN: Theme = Theme { depth: Depth::None, glyphs: Glyphs::Ascii };
/// Every bound key but `w`, which writes a file.
const TYPED: &str = "1122334455 +-?abcdeijklnoprsvxyKNT/[],:=模\n\n\n\t\x1b\x1b\x1b↑↓↓↓←→→";

fn poke(desk: &mut Desk, random: &mut fastrand::Rng) {
    let keys = [
        Key::Home,
        Key::End,
        Key::PageUp,
        Key::PageDown,
        Key::Backspace,
        Key::Delete,
        Key::BackTab,
    ];
    let input = match random.u8(..20) {
        0 => Input::Key(keys[random.usize(..keys.len())]),
        1 => Input::Wheel { down: random.bool() },
        2 => Input::Paste("gpu0:\x1b[2J\u{301}模型".to_owned()),
        // Not on the footer, where one of the keys saves.
        3 | 4 => Input::Click {
            column: random.u16(..=desk.window.width),
            row: random.u16(..desk.window.height.max(2) - 1),
        },
        _ => {
            let typed: Vec<char> = TYPED.chars().collect();
            desk.keys(&typed[random.usize(..typed.len())].to_string());
            return;
        }
    };
    desk.controller.input(&input);
}

#[test]
fn no_input_or_size_breaks_a_screen_or_hides_that_it_is_simulated() {
    let machines = builtin_machines()
        .into_iter()
        .map(|machine| machine.0)
        .filter(|name| *name != "driver-mismatch");
    for (seed, name) in (0..).zip(machines) {
        let mut random = fastrand::Rng::with_seed(seed);
        let theme = if seed % 2 == 0 { COLOR } else { PLAIN };
        let mut desk = Desk::with(name, Setup { theme, ..Setup::default() });
        for step in 0..160 {
            poke(&mut desk, &mut random);
            if step % 40 == 39 {
                desk.wait(0.6);
            }
            let (width, height) = match random.u8(..8) {
                0 => (random.u16(..62), random.u16(..18)),
                1 => (random.u16(60..260), random.u16(16..70)),
                _ => (random.u16(60..125), random.u16(16..36)),
            };
            let cells = desk.resize(width, height).cells();
            let header: String = cells
                .content
                .iter()
                .take(width.into())
                .map(ratatui::buffer::Cell::symbol)
                .collect();
            assert!(width < 60 || height < 16 || header.contains("simulated"), "{name}: {header}");
            for cell in &cells.content {
                assert!(
                    cell.bg == Color::Reset && !cell.symbol().contains(char::is_control),
                    "{name}: {cell:?}"
                );
                assert!(
                    theme == COLOR || (cell.symbol().is_ascii() && cell.fg == Color::Reset),
                    "{name}: {cell:?}"
                );
            }
        }
    }
}
