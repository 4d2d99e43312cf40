//! Ways of drawing that know nothing about GPUs.

pub mod big;
mod canvas;
pub mod chart;
mod document;
pub mod grid;
pub mod history_chart;
mod labelled_chart;
mod partial_cells;
mod pen;
mod scales;
pub mod strip;
mod table;

pub use canvas::{Canvas, ClickTarget, KeyHint, action_at};
pub use document::Document;
pub use history_chart::{HistoryChart, write_ticks};
pub use labelled_chart::{ChartSeries, LabelledChart};
pub use partial_cells::rising;
pub use pen::Pen;
pub use scales::{Sides, TimeScale, TimeTick, ValueScale};
pub use table::{Column, Table};
