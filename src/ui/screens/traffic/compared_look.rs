//! How each of the compared quantities is named, coloured and scaled.

use super::channels;
use crate::model::{Gpu, WireKind};
use crate::ui::screens::scene::Scene;
use crate::ui::state::Compared;
use crate::ui::theme::Role;
use crate::ui::words;
use crate::units::{Bytes, Rate, figure};

/// A share of the time, from 0 to 1, is shown in hundredths.
const ONE_PERCENT: f64 = 0.01;
const LEAST_CLOCK_REACH_MHZ: f64 = 1000.0;

#[derive(Clone, Copy)]
pub struct ComparedLook {
    pub name: &'static str,
    pub unit: &'static str,
    pub role: Role,
    /// One `unit` is this much in the history's own terms.
    unit_size: f64,
    /// A scale reaches at least this many units, so that a trickle is not blown up.
    pub least_reach: f64,
    is_whole: bool,
}

impl ComparedLook {
    pub fn of(compared: Compared, gpu: &Gpu) -> Self {
        match compared {
            Compared::HostLink => {
                let name = words::route_name(gpu.info.host_route());
                Self::of_traffic(name, WireKind::HostLink, Role::Pcie)
            }
            Compared::Nvlink => Self::of_traffic("NVLink", WireKind::Nvlink, Role::Nvlink),
            Compared::Vram => Self::of_traffic("VRAM", WireKind::Vram, Role::Memory),
            Compared::Kernels => Self {
                name: if gpu.has_only_utilization() { "utilisation" } else { "kernels" },
                unit: "%",
                role: Role::Kernels,
                unit_size: ONE_PERCENT,
                least_reach: 100.0,
                is_whole: true,
            },
            Compared::Memory => Self {
                name: "memory",
                unit: "GiB",
                role: Role::Memory,
                unit_size: Bytes::gib(1).as_f64(),
                least_reach: gpu.frame.memory.map_or(1.0, |memory| memory.total.in_gib()),
                is_whole: false,
            },
            Compared::Clock => Self {
                name: "clock",
                unit: "MHz",
                role: Role::Kernels,
                unit_size: 1.0,
                least_reach: LEAST_CLOCK_REACH_MHZ,
                is_whole: true,
            },
        }
    }

    pub fn of_network() -> Self {
        Self::of_traffic("network", WireKind::Network, Role::Network)
    }

    fn of_traffic(name: &'static str, wire: WireKind, role: Role) -> Self {
        let least_reach = channels::least_reach(wire).in_gb();
        Self { name, unit: "GB/s", role, unit_size: Rate::gb(1.0).0, least_reach, is_whole: false }
    }

    /// Converts a value of the history to `unit`.
    pub fn in_unit(self, value: f64) -> f64 {
        value / self.unit_size
    }

    pub fn figure(&self, value: f64) -> String {
        if self.is_whole { format!("{value:.0}") } else { figure(value) }
    }
}

/// A compared quantity of one GPU, over the span on screen and in the unit that it is shown in.
pub struct ComparedHistory {
    /// The oldest comes first, and `None` is a gap.
    pub columns: Vec<Option<f64>>,
    pub mean: Option<f64>,
}

impl ComparedHistory {
    pub fn of(compared: Compared, gpu: &Gpu, scene: Scene<'_>, column_count: usize) -> Self {
        let (end, span) = (scene.model.now(), scene.state.span(scene.model));
        let unit_size = ComparedLook::of(compared, gpu).unit_size;
        let mut sum = Self { columns: vec![None; column_count], mean: None };
        for series in compared.series(gpu) {
            let mean = gpu.history.summary(series, end, span).map(|summary| summary.mean);
            add_to(&mut sum.mean, mean, unit_size);
            let columns = gpu.history.columns(series, end, span, column_count);
            for (total, value) in sum.columns.iter_mut().zip(columns) {
                add_to(total, value, unit_size);
            }
        }
        sum
    }

    pub fn highest_column(&self) -> f64 {
        self.columns.iter().flatten().copied().fold(0.0, f64::max)
    }
}

fn add_to(total: &mut Option<f64>, value: Option<f64>, unit_size: f64) {
    if let Some(value) = value {
        *total.get_or_insert(0.0) += value / unit_size;
    }
}
