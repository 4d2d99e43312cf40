//! Colours by role, and what the terminal can show.
//!
//! Every colour is of middle brightness, so that one palette reads on light and dark backgrounds.
//! PCIe and NVLink are blue and green, which the common kinds of colour blindness keep apart.

use ratatui::style::{Color, Modifier};

use crate::sample::keywords;
use crate::units::whole;

keywords! {
    #[derive(Default)]
    pub enum ColorChoice { #[default] Auto = "auto", Always = "always", Never = "never" }
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Text,
    Muted,
    /// Borders, and the tracks under meters.
    Faint,
    Key,
    Pcie,
    Nvlink,
    Memory,
    /// This program's own loads.
    Own,
    Good,
    Warning,
    Fault,
}

type Rgb = [u8; 3];

impl Role {
    /// The two ends of its gradient, and its stand-in among 16 colours.
    fn palette(self) -> Option<(Rgb, Rgb, Color)> {
        let flat = |rgb: Rgb, basic: Color| (rgb, rgb, basic);
        Some(match self {
            Self::Text => return None,
            Self::Muted => flat([128, 135, 146], Color::Reset),
            Self::Faint => flat([98, 104, 116], Color::DarkGray),
            Self::Key | Self::Own => flat([22, 156, 170], Color::Cyan),
            Self::Pcie => ([66, 104, 214], [40, 156, 232], Color::LightBlue),
            Self::Nvlink => ([16, 136, 112], [88, 170, 40], Color::Green),
            Self::Memory => ([128, 96, 214], [200, 108, 204], Color::Magenta),
            Self::Good => flat([48, 160, 84], Color::Green),
            Self::Warning => flat([196, 132, 10], Color::Yellow),
            Self::Fault => flat([230, 72, 77], Color::LightRed),
        })
    }

    pub fn bold(self) -> Ink {
        Ink { modifier: Modifier::BOLD, ..self.into() }
    }

    pub fn reversed(self) -> Ink {
        Ink { modifier: Modifier::BOLD | Modifier::REVERSED, ..self.into() }
    }

    /// The colour at `share` of the way along its gradient.
    pub fn shade(self, share: f64) -> Ink {
        Ink { shade: whole(share.min(1.0) * f64::from(BRIGHTEST)), ..self.into() }
    }
}

/// Few shades, since each change of colour costs some twenty bytes of output.
const BRIGHTEST: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ink {
    role: Role,
    shade: u8,
    pub modifier: Modifier,
}

impl From<Role> for Ink {
    fn from(role: Role) -> Self {
        Self { role, shade: BRIGHTEST - 1, modifier: Modifier::empty() }
    }
}

impl Ink {
    pub fn reversed(self) -> Self {
        Self { modifier: self.modifier | Modifier::REVERSED, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Theme {
    pub depth: Depth,
    pub glyphs: Glyphs,
}

impl Theme {
    /// For the terminal that this process was started in.
    pub fn here(color: ColorChoice, ascii: Option<bool>) -> Self {
        Self::detect(color, ascii, &|name| std::env::var(name).ok())
    }

    /// Goes by the environment alone: asking the terminal would mean waiting for its answer.
    pub fn detect(
        color: ColorChoice,
        ascii: Option<bool>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Self {
        let set = |name: &str| env(name).filter(|value| !value.is_empty());
        let term = set("TERM").unwrap_or_default();
        let antique = term == "dumb" || term.starts_with("vt");
        let unwanted = color == ColorChoice::Auto && (antique || set("NO_COLOR").is_some());
        let direct = matches!(set("COLORTERM").as_deref(), Some("truecolor" | "24bit"));
        let depth = if color == ColorChoice::Never || unwanted {
            Depth::None
        } else if direct || term.ends_with("-direct") {
            Depth::True
        } else if ["256", "kitty", "alacritty", "foot", "ghostty"].iter().any(|s| term.contains(s))
        {
            Depth::Indexed
        } else {
            Depth::Sixteen
        };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let utf8 = locale.to_lowercase().replace('-', "").contains("utf8");
        let plain = ascii.unwrap_or(!utf8 || antique || term == "linux");
        Self { depth, glyphs: if plain { Glyphs::Ascii } else { Glyphs::Braille } }
    }

    pub(super) fn color(self, ink: Ink) -> Color {
        let Some((deep, bright, basic)) = ink.role.palette() else { return Color::Reset };
        let share = f64::from(ink.shade) / f64::from(BRIGHTEST);
        let mix = |i: usize| f64::from(deep[i]) * (1.0 - share) + f64::from(bright[i]) * share;
        // The levels of the 6x6x6 cube are 0, then 95 and up in steps of 40.
        let level = |i: usize| whole::<u8>((mix(i) - 55.0) / 40.0).max(u8::from(mix(i) > 47.0));
        match (self.depth, ink.role) {
            (Depth::None, _) => Color::Reset,
            (Depth::Sixteen, _) => basic,
            (Depth::Indexed, Role::Muted) => Color::Indexed(244),
            (Depth::Indexed, Role::Faint) => Color::Indexed(242),
            (Depth::Indexed, _) => Color::Indexed(16 + 36 * level(0) + 6 * level(1) + level(2)),
            (Depth::True, _) => Color::Rgb(whole(mix(0)), whole(mix(1)), whole(mix(2))),
        }
    }
}

/// The nearest ASCII character. Outside text loses its other letters to `?`.
pub(super) fn to_ascii(glyph: char) -> char {
    match glyph {
        _ if glyph.is_ascii() => glyph,
        '─' | '–' => '-',
        '│' | '▪' | '▉'..='▏' => '|',
        '╭' | '╮' | '╰' | '╯' | '├' | '✓' => '+',
        '└' => '`',
        '·' | '…' => '.',
        '█' | '▆' | '■' => '#',
        '▄' => '=',
        '▓' => '@',
        '▚' => '&',
        '▒' => '%',
        '░' => ':',
        '▸' | '→' | '≥' => '>',
        '◂' | '←' => '<',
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

    fn detect(color: ColorChoice, variables: &str) -> (Depth, Glyphs) {
        let env = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        let theme = Theme::detect(color, None, &env);
        (theme.depth, theme.glyphs)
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
            assert_eq!(detect(ColorChoice::Auto, variables), (depth, glyphs), "{variables}");
        }
        assert_eq!(detect(ColorChoice::Always, "TERM=xterm NO_COLOR=1").0, Depth::Sixteen);
        assert_eq!(detect(ColorChoice::Never, "COLORTERM=truecolor").0, Depth::None);
    }

    #[test]
    fn text_colours_have_contrast_on_black_and_on_white() {
        let theme = Theme { depth: Depth::True, glyphs: Glyphs::Braille };
        let linear = |part: u8| ((f64::from(part) / 255.0 + 0.055) / 1.055).powf(2.4);
        let roles = [Role::Muted, Role::Faint, Role::Key, Role::Pcie, Role::Nvlink, Role::Memory];
        for role in roles.into_iter().chain([Role::Good, Role::Warning, Role::Fault]) {
            let Color::Rgb(red, green, blue) = theme.color(role.into()) else { panic!("{role:?}") };
            let light =
                0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05;
            assert!(light / 0.05 >= 3.0 && 1.05 / light >= 3.0, "{role:?}");
        }
    }
}
