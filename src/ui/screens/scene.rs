//! What every pane is drawn from.

use crate::model::{Gpu, Model};
use crate::ui::state::UiState;
use crate::ui::view::View;
use crate::units::Moment;

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub state: &'a UiState,
    pub view: View<'a>,
    pub model: &'a Model,
    /// The GPU that the pane is about, which is usually the selected one.
    pub gpu: &'a Gpu,
}

impl Scene<'_> {
    /// The index of the selected GPU among the model's GPUs.
    pub fn gpu_index(&self) -> usize {
        self.state.gpu.min(self.model.gpus.len() - 1)
    }

    /// Writes a moment as a local time, in a `strftime` format.
    pub fn local_time(&self, moment: Moment, format: &str) -> String {
        self.view.status.zone.format(self.model.machine.time_of(moment), format)
    }

    /// The local time of day. Unlike an age, it never needs drawing again.
    pub fn time_of_day(&self, moment: Moment) -> String {
        self.local_time(moment, "%H:%M:%S")
    }

    /// The zone that the times on screen are in, such as `CET`.
    pub fn zone_name(&self) -> String {
        self.local_time(self.model.now(), "%Z")
    }
}
