//! The dashboard's screens and keys. It reads a [`View`], takes [`Input`] and emits [`Command`]s;
//! it calls no driver and touches no terminal.

mod app;
mod cluster;
mod command;
mod environment;
mod keymap;
mod layout;
mod local_zone;
mod marks;
mod screen_buffer;
mod screens;
mod state;
mod tab;
mod theme;
mod update;
mod view;
mod widgets;
mod words;

pub use app::App;
pub use cluster::{ClusterApp, ClusterCommand, ClusterReplay, ClusterStatus, ClusterView};
pub use command::{Command, Input, Key, Playback, Work};
pub use local_zone::LocalZone;
pub use screen_buffer::{CellColor, CellStyle, ColorSpace, ScreenBuffer, ScreenCell};
pub use state::{Question, Tone};
pub use theme::{ColorChoice, Depth, Glyphs, Theme};
pub use view::{ReplayStatus, Status, View};
