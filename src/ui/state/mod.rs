//! What the user has chosen: the tab, the selections, and whatever lies over the screen.

mod compared;
pub mod editor;
mod flow_list;
mod line;
mod notice;
pub mod options;
mod overlay;
mod overview;
pub mod presets;
pub mod processes;
mod question;
pub mod scope;
mod ui_state;
mod verdict_rows;
pub mod versus;

pub use compared::Compared;
pub use flow_list::flows;
pub use line::Line;
pub use notice::{Notice, Tone};
pub use overlay::{Overlay, Sheet};
pub use question::Question;
pub use ui_state::{FRAMES_IN_A_CHART, SPANS, UiState};

pub use super::tab::LinksPane;
