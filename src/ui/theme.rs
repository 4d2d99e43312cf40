//! Colours by role, and what the terminal can show.
//!
//! Every colour is of middle brightness, so that one palette reads on light and dark backgrounds.
//! PCIe and NVLink are blue and green, which the common kinds of colour blindness keep apart.

use super::environment::TerminalEnvironment;
use super::screen_buffer::{CellColor, CellStyle};
use crate::sample::keywords;
use crate::units::whole;

keywords! {
    #[derive(Default)]
    pub enum ColorChoice { #[default] Auto = "auto", Always = "always", Never = "never" }
}

/// How many colours the terminal can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    None,
    Sixteen,
    Indexed,
    True,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glyphs {
    Braille,
    Blocks,
    Ascii,
}

impl Glyphs {
    /// The character that stands for `glyph` on this terminal.
    #[inline]
    pub(super) fn shown(self, glyph: char) -> char {
        if self == Self::Ascii { to_ascii(glyph) } else { glyph }
    }

    /// Braille and blocks change places. A terminal that needs ASCII can show neither.
    pub(super) fn toggled(self) -> Self {
        match self {
            Self::Braille => Self::Blocks,
            Self::Blocks => Self::Braille,
            Self::Ascii => Self::Ascii,
        }
    }
}

/// What something on the screen stands for, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Text,
    Muted,
    /// Borders, and the tracks under meters.
    Faint,
    Key,
    Pcie,
    Nvlink,
    Network,
    Memory,
    Kernels,
    /// This program's own loads.
    Own,
    Good,
    Warning,
    Fault,
}

type Rgb = [u8; 3];

/// These are the ones of the terminal's 16 colours that are used.
const GREEN: CellColor = CellColor::basic(32);
const YELLOW: CellColor = CellColor::basic(33);
const MAGENTA: CellColor = CellColor::basic(35);
const CYAN: CellColor = CellColor::basic(36);
const DARK_GREY: CellColor = CellColor::basic(90);
const LIGHT_RED: CellColor = CellColor::basic(91);
const LIGHT_BLUE: CellColor = CellColor::basic(94);
const LIGHT_MAGENTA: CellColor = CellColor::basic(95);

/// The colours of one role.
struct Palette {
    deepest: Rgb,
    brightest: Rgb,
    /// This stands in for every shade on a terminal with 16 colours.
    basic: CellColor,
}

impl Palette {
    fn flat(rgb: Rgb, basic: CellColor) -> Self {
        Self::gradient(rgb, rgb, basic)
    }

    fn gradient(deepest: Rgb, brightest: Rgb, basic: CellColor) -> Self {
        Self { deepest, brightest, basic }
    }

    fn channels(&self, shade: u8) -> Rgb {
        let (from, to) = (self.deepest, self.brightest);
        if from == to {
            return from;
        }
        [blend(from[0], to[0], shade), blend(from[1], to[1], shade), blend(from[2], to[2], shade)]
    }

    /// The nearest colour of the 6x6x6 cube, which starts at index 16 of the 256.
    fn indexed_color(&self, shade: u8) -> CellColor {
        let [red, green, blue] = self.channels(shade).map(cube_level);
        CellColor::indexed(16 + 36 * red + 6 * green + blue)
    }
}

/// The levels of the cube are 0, then 95 and up in steps of 40.
fn cube_level(channel: u8) -> u8 {
    (channel.saturating_sub(35) / 40).max(u8::from(channel > 47))
}

/// It rounds in whole numbers, because every piece of text on the screen needs its colour.
fn blend(deepest: u8, brightest: u8, shade: u8) -> u8 {
    let (steps, shade) = (u16::from(BRIGHTEST), u16::from(shade));
    let sum = u16::from(deepest) * (steps - shade) + u16::from(brightest) * shade;
    u8::try_from((sum + steps / 2) / steps).unwrap_or(u8::MAX)
}

impl Role {
    /// Plain text has no palette, because it keeps the terminal's own colour.
    fn palette(self) -> Option<Palette> {
        Some(match self {
            Self::Text => return None,
            Self::Muted => Palette::flat([128, 135, 146], CellColor::DEFAULT),
            Self::Faint => Palette::flat([98, 104, 116], DARK_GREY),
            Self::Key | Self::Own => Palette::flat([22, 156, 170], CYAN),
            Self::Pcie => Palette::gradient([66, 104, 214], [40, 156, 232], LIGHT_BLUE),
            Self::Nvlink => Palette::gradient([16, 136, 112], [88, 170, 40], GREEN),
            Self::Network => Palette::gradient([176, 80, 148], [220, 100, 160], LIGHT_MAGENTA),
            Self::Memory => Palette::gradient([128, 96, 214], [200, 108, 204], MAGENTA),
            Self::Kernels => Palette::gradient([20, 128, 160], [16, 164, 156], CYAN),
            Self::Good => Palette::flat([48, 160, 84], GREEN),
            Self::Warning => Palette::flat([196, 132, 10], YELLOW),
            Self::Fault => Palette::flat([230, 72, 77], LIGHT_RED),
        })
    }

    pub fn bold(self) -> Ink {
        Ink { is_bold: true, ..self.into() }
    }

    pub fn reversed(self) -> Ink {
        self.bold().reversed()
    }

    /// The colour at `share` of the way along its gradient.
    pub fn shade(self, share: f64) -> Ink {
        Ink { shade: whole(share.min(1.0) * f64::from(BRIGHTEST)), ..self.into() }
    }
}

/// There are few shades, because each change of colour costs some twenty bytes of output.
const BRIGHTEST: u8 = 5;

/// A shade of a role's colour, which may be bold or reversed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ink {
    role: Role,
    shade: u8,
    is_bold: bool,
    is_reversed: bool,
}

impl From<Role> for Ink {
    fn from(role: Role) -> Self {
        Self { role, shade: BRIGHTEST - 1, is_bold: false, is_reversed: false }
    }
}

impl Ink {
    pub fn reversed(self) -> Self {
        Self { is_reversed: true, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Theme {
    pub depth: Depth,
    pub glyphs: Glyphs,
}

impl Theme {
    /// The theme for the terminal that this process was started in.
    pub fn here(color: ColorChoice, ascii: Option<bool>) -> Self {
        Self::detect(color, ascii, &|name| std::env::var(name).ok())
    }

    /// Goes by the environment alone, because asking the terminal would mean waiting for it.
    pub fn detect(
        color: ColorChoice,
        ascii: Option<bool>,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Self {
        let terminal = TerminalEnvironment::new(lookup);
        let depth = match color {
            ColorChoice::Never => Depth::None,
            ColorChoice::Auto if terminal.declines_color() => Depth::None,
            ColorChoice::Auto | ColorChoice::Always if terminal.has_true_color() => Depth::True,
            ColorChoice::Auto | ColorChoice::Always if terminal.has_256_colors() => Depth::Indexed,
            ColorChoice::Auto | ColorChoice::Always => Depth::Sixteen,
        };
        let is_ascii = ascii.unwrap_or_else(|| terminal.needs_ascii());
        Self { depth, glyphs: if is_ascii { Glyphs::Ascii } else { Glyphs::Braille } }
    }

    pub(super) fn style(self, ink: Ink) -> CellStyle {
        CellStyle { color: self.color(ink), is_bold: ink.is_bold, is_reversed: ink.is_reversed }
    }

    fn color(self, ink: Ink) -> CellColor {
        let Some(palette) = ink.role.palette() else { return CellColor::DEFAULT };
        match (self.depth, ink.role) {
            (Depth::None, _) => CellColor::DEFAULT,
            (Depth::Sixteen, _) => palette.basic,
            // The greys come from the ramp of greys, which is finer than the cube.
            (Depth::Indexed, Role::Muted) => CellColor::indexed(244),
            (Depth::Indexed, Role::Faint) => CellColor::indexed(242),
            (Depth::Indexed, _) => palette.indexed_color(ink.shade),
            (Depth::True, _) => CellColor::rgb(palette.channels(ink.shade)),
        }
    }
}

/// The nearest ASCII character. Outside text loses its other letters to `?`.
fn to_ascii(glyph: char) -> char {
    match glyph {
        _ if glyph.is_ascii() => glyph,
        '─' | '–' => '-',
        '│' | '▪' | '▉'..='▏' => '|',
        '╭' | '╮' | '╰' | '╯' | '├' | '┤' | '┬' | '┼' | '✓' => '+',
        '└' => '`',
        '·' | '…' => '.',
        '█' | '▆' | '■' => '#',
        '▄' | '━' => '=',
        '▓' => '@',
        '▚' => '&',
        '▒' => '%',
        '░' => ':',
        '▸' | '→' | '≥' => '>',
        '◂' | '←' | '≤' => '<',
        '↑' | '▲' => '^',
        '↓' | '▼' => 'v',
        '●' | '•' => '*',
        '○' => 'o',
        '✗' | '×' => 'x',
        '°' => ' ',
        _ => '?',
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(color: ColorChoice, variables: &str) -> Theme {
        let env = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        Theme::detect(color, None, &env)
    }

    /// Undoes the gamma of an sRGB channel.
    fn linear(channel: u8) -> f64 {
        ((f64::from(channel) / 255.0 + 0.055) / 1.055).powf(2.4)
    }

    #[test]
    fn the_environment_chooses_colours_and_glyphs() {
        for (variables, depth, glyphs) in [
            ("TERM=xterm COLORTERM=truecolor LANG=en_GB.UTF-8", Depth::True, Glyphs::Braille),
            ("TERM=tmux-256color LANG=C.utf8 NO_COLOR=", Depth::Indexed, Glyphs::Braille),
            ("TERM=xterm-256color LANG=C.UTF-8 LC_ALL=C", Depth::Indexed, Glyphs::Ascii),
            ("TERM=linux LANG=C.UTF-8", Depth::Sixteen, Glyphs::Ascii),
            ("TERM=xterm NO_COLOR=1 LANG=C.UTF-8", Depth::None, Glyphs::Braille),
        ] {
            assert_eq!(
                detect(ColorChoice::Auto, variables),
                Theme { depth, glyphs },
                "{variables}"
            );
        }
        assert_eq!(detect(ColorChoice::Always, "TERM=xterm NO_COLOR=1").depth, Depth::Sixteen);
        assert_eq!(detect(ColorChoice::Never, "COLORTERM=truecolor").depth, Depth::None);
    }

    #[test]
    fn text_colours_have_contrast_on_black_and_on_white() {
        let theme = Theme { depth: Depth::True, glyphs: Glyphs::Braille };
        let roles = [Role::Muted, Role::Faint, Role::Key, Role::Pcie, Role::Nvlink, Role::Memory];
        let more_roles = [Role::Network, Role::Kernels, Role::Good, Role::Warning, Role::Fault];
        for role in roles.into_iter().chain(more_roles) {
            let [red, green, blue] = theme.color(role.into()).numbers;
            let light =
                0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05;
            assert!(light / 0.05 >= 3.0 && 1.05 / light >= 3.0, "{role:?}");
        }
    }
}
