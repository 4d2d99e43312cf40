//! What the overview can chart: the quantities of the Traffic tab, as far as they were recorded.

use super::timeline::OverviewTimeline;
use crate::model::RecordedDevice;
use crate::ui::screens::traffic::compared_look::ComparedLook;
use crate::ui::state::Compared;

#[derive(Clone, Copy)]
pub struct ChartedQuantity {
    pub compared: Compared,
    pub look: ComparedLook,
}

impl ChartedQuantity {
    /// Memory always comes first, and is followed by those that the recording has figures for.
    pub fn recorded(timeline: OverviewTimeline<'_>) -> Vec<Self> {
        let others = (Compared::ALL.into_iter())
            .filter(|other| *other != Compared::Memory && is_recorded(*other, timeline));
        let all = [Compared::Memory].into_iter().chain(others);
        all.map(|compared| Self { compared, look: ComparedLook::of(compared, timeline.scene.gpu) })
            .collect()
    }

    pub fn has_directions(self) -> bool {
        matches!(self.compared, Compared::HostLink | Compared::Nvlink)
    }

    /// Whether the machine's figure is the sum of its GPUs' figures, and not their mean.
    pub fn adds_up(self) -> bool {
        !matches!(self.compared, Compared::Kernels | Compared::Clock)
    }
}

fn is_recorded(compared: Compared, timeline: OverviewTimeline<'_>) -> bool {
    timeline.scene.model.gpus.iter().any(|gpu| {
        let device = RecordedDevice::Gpu(gpu.id());
        compared
            .series(gpu)
            .into_iter()
            .any(|series| timeline.overview.history.has(&device, series))
    })
}
