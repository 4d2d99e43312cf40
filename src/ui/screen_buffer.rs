//! The cells of one frame.
//!
//! Each cell of ratatui's own buffer holds a string. Clearing, writing and comparing those took most
//! of a frame's time, and three times the memory that these plain values do.

use bytemuck::NoUninit;
use ratatui::layout::{Position, Rect, Size};

/// The ways in which a terminal can be told a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit)]
#[repr(u8)]
pub enum ColorSpace {
    /// The one number is the code of one of the 16 colours, or of the default colour.
    Basic,
    /// The one number is an index among 256 colours.
    Indexed,
    Rgb,
}

/// This is no enum with fields, since those leave bytes undefined, and cells are compared by their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit)]
#[repr(C)]
pub struct CellColor {
    pub space: ColorSpace,
    /// Those that the space does not use are zero.
    pub numbers: [u8; 3],
}

impl CellColor {
    pub const DEFAULT: Self = Self::basic(39);

    pub const fn basic(code: u8) -> Self {
        Self { space: ColorSpace::Basic, numbers: [code, 0, 0] }
    }

    pub const fn indexed(index: u8) -> Self {
        Self { space: ColorSpace::Indexed, numbers: [index, 0, 0] }
    }

    pub const fn rgb(channels: [u8; 3]) -> Self {
        Self { space: ColorSpace::Rgb, numbers: channels }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit)]
#[repr(C)]
pub struct CellStyle {
    pub color: CellColor,
    pub is_bold: bool,
    pub is_reversed: bool,
}

impl CellStyle {
    pub const DEFAULT: Self =
        Self { color: CellColor::DEFAULT, is_bold: false, is_reversed: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit)]
#[repr(C)]
pub struct ScreenCell {
    pub glyph: char,
    /// A combining character, which the terminal draws onto the glyph.
    accent: char,
    pub style: CellStyle,
    /// A wide glyph covers the next cell too, whatever that holds.
    columns: u16,
}

const NO_ACCENT: char = '\0';

impl ScreenCell {
    pub const BLANK: Self =
        Self { glyph: ' ', accent: NO_ACCENT, style: CellStyle::DEFAULT, columns: 1 };

    /// A space looks the same in every style that is not reversed, so all of those are made equal.
    #[inline]
    pub fn new(glyph: char, style: CellStyle) -> Self {
        let is_blank = glyph == ' ' && !style.is_reversed;
        if is_blank { Self::BLANK } else { Self { glyph, style, ..Self::BLANK } }
    }

    pub fn restyled(self, style: CellStyle) -> Self {
        Self { style: Self::new(self.glyph, style).style, ..self }
    }

    pub fn is_blank(&self) -> bool {
        self.glyph == ' ' && !self.style.is_reversed
    }

    pub fn columns(&self) -> usize {
        self.columns.into()
    }

    #[inline]
    pub fn wide_if(self, is_wide: bool) -> Self {
        Self { columns: 1 + u16::from(is_wide), ..self }
    }

    pub fn is_wide(&self) -> bool {
        self.columns > 1
    }

    pub fn accent(&self) -> Option<char> {
        Some(self.accent).filter(|accent| *accent != NO_ACCENT)
    }

    /// A cell keeps only the first accent that it is given.
    pub fn add_accent(&mut self, accent: char) {
        self.accent = self.accent().unwrap_or(accent);
    }

    /// Equal cells have equal bits, and comparing those is several times faster than comparing fields.
    #[inline]
    pub fn bits(self) -> u128 {
        bytemuck::must_cast(self)
    }

    pub fn write_to(&self, text: &mut String) {
        text.push(self.glyph);
        if let Some(accent) = self.accent() {
            text.push(accent);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ScreenBuffer {
    size: Size,
    /// They run row by row, from the top left.
    cells: Vec<ScreenCell>,
}

impl ScreenBuffer {
    pub fn blank(size: Size) -> Self {
        let mut buffer = Self::default();
        buffer.clear_to(size);
        buffer
    }

    /// Makes this a blank screen of that size.
    pub fn clear_to(&mut self, size: Size) {
        self.size = size;
        self.cells.clear();
        self.cells.resize(usize::from(size.width) * usize::from(size.height), ScreenCell::BLANK);
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn area(&self) -> Rect {
        Rect::from((Position::ORIGIN, self.size))
    }

    pub fn rows(&self) -> impl Iterator<Item = &[ScreenCell]> {
        self.cells.chunks(usize::from(self.size.width).max(1))
    }

    /// A row that is off the screen has no cells.
    pub fn row(&self, y: u16) -> &[ScreenCell] {
        let width = usize::from(self.size.width);
        let first = usize::from(y) * width;
        self.cells.get(first..first + width).unwrap_or_default()
    }

    pub fn row_mut(&mut self, y: u16) -> &mut [ScreenCell] {
        let width = usize::from(self.size.width);
        let first = usize::from(y) * width;
        self.cells.get_mut(first..first + width).unwrap_or_default()
    }

    /// Whatever is off the screen counts as blank.
    pub fn glyph_at(&self, x: u16, y: u16) -> char {
        self.row(y).get(usize::from(x)).map_or(' ', |cell| cell.glyph)
    }
}
