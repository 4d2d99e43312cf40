//! What the event loop needs of a dashboard, whether that shows one machine or a cluster.

use std::sync::Arc;

use color_eyre::Result;

use super::settings::Settings;
use crate::runtime::{Clock, Signal};
use crate::ui::{Input, ScreenBuffer, Theme, Tone};
use crate::units::{Bytes, Moment};

/// What a dashboard cannot do for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TerminalRequest {
    Quit,
    Suspend,
    Redraw,
    ToggleMouse,
    /// The dashboard of one host is to give way to the overview of its cluster.
    LeaveHost,
}

/// It knows no terminal, so tests can drive it.
pub trait Frontend {
    /// This is what it shows, which is opened on another thread.
    type Source: Send + 'static;

    fn new(theme: Theme, settings: Settings, clock: Arc<dyn Clock>, wake: &Signal) -> Self;

    fn attach(&mut self, source: Self::Source);

    /// Whether there will be nothing more to show. Closing gives the reason, if it is a failure.
    fn has_ended(&self) -> bool;

    /// Takes in what has happened, and returns whether the screen should be drawn.
    fn pump(&mut self) -> bool;

    /// When [`Frontend::pump`] is next due without anything raising the signal.
    fn deadline(&self) -> Option<Moment>;

    fn input(&mut self, input: &Input) -> Option<TerminalRequest>;

    fn draw(&mut self, buffer: &mut ScreenBuffer);

    /// The more that drawing writes, the longer the news between two frames waits to be drawn.
    fn count_output(&mut self, written: Bytes);

    fn notify(&mut self, tone: Tone, text: &str);

    fn stop_loads(&mut self);

    /// Stops the scope and the loads, and waits briefly for the loads to give back their memory.
    fn come_to_rest(&mut self);

    fn close(self) -> Result<()>;
}
