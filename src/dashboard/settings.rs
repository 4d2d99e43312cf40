//! What the dashboard is started with.

use crate::sample::RecordingTime;
use crate::session::Session;
use crate::spec::{LoadSpec, NamedLoad};
use crate::ui::{ColorChoice, LocalZone};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` leaves it to the locale and the terminal.
    pub ascii: Option<bool>,
    pub color: ColorChoice,
    pub zone: LocalZone,
    /// Where a replay starts.
    pub from: Option<RecordingTime>,
    pub mouse: bool,
    pub read_only: bool,
    pub allow_busy: bool,
    /// These are started at once, after a question if a GPU is busy.
    pub loads: Vec<LoadSpec>,
    pub presets: Vec<NamedLoad>,
}

pub struct Opened {
    pub session: Session,
    /// This says why the session is not the one that was asked for.
    pub banner: Option<String>,
}
