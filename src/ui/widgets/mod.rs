//! Ways of drawing that know nothing about GPUs.

pub mod big;
mod canvas;
pub mod chart;
mod document;
pub mod grid;
mod partial_cells;
mod pen;
mod table;

pub use canvas::{Canvas, ClickTarget, KeyHint};
pub use document::Document;
pub use pen::Pen;
pub use table::{Column, Table};
