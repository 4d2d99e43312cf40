//! What the GPU's own counters see during the comparison, which shows the wire that carries a copy.

use ratatui::layout::Rect;

use crate::model::Gpu;
use crate::sample::{Duplex, Reading};
use crate::ui::screens::scene::Scene;
use crate::ui::screens::traffic::charts;
use crate::ui::screens::traffic::gpus::meter;
use crate::ui::state::versus::{Comparison, Versus};
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen};
use crate::ui::words::{self, Qualifier};
use crate::units::Rate;

/// With fewer rows than this, a meter for each wire takes the place of the charts.
const LEAST_CHART_HEIGHT: u16 = 7;
const NAME_WIDTH: u16 = 8;
const CEILING_WIDTH: u16 = 8;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, scene: Scene<'_>, versus: &Versus) {
    if area.height >= LEAST_CHART_HEIGHT {
        return charts::both(canvas, area, scene);
    }
    let gpu = scene.gpu;
    let is_sending = versus.comparison == Comparison::Route;
    let direction = if is_sending { "out of" } else { "into" };
    let title = format!("Live counters, {direction} {}", gpu.id());
    let inside = canvas.titled(area, &title, Role::Text, "GB/s");

    let mut pen = canvas.row(inside, 0);
    pen.field(NAME_WIDTH).text("NVLink", Role::Nvlink.bold());
    if gpu.info.has_active_links() {
        LiveCounter::nvlink(gpu).draw(&mut pen, is_sending);
    } else {
        pen.say(&words::no_nvlink(gpu));
    }

    let mut pen = canvas.row(inside, 1);
    pen.field(NAME_WIDTH).text(words::route_name(gpu.info.host_route()), Role::Pcie.bold());
    LiveCounter::host_link(gpu).draw(&mut pen, is_sending);
}

struct LiveCounter {
    qualifier: &'static str,
    rates: Reading<Duplex<Rate>>,
    ceiling: Reading<Rate>,
    role: Role,
}

impl LiveCounter {
    fn nvlink(gpu: &Gpu) -> Self {
        Self {
            qualifier: Qualifier::partial_if(gpu.traffic.nvlink_partial).sign(),
            rates: gpu.traffic.nvlink,
            ceiling: gpu.nvlink_ceiling(),
            role: Role::Nvlink,
        }
    }

    fn host_link(gpu: &Gpu) -> Self {
        Self {
            qualifier: Qualifier::estimated_if(gpu.traffic.estimated).sign(),
            rates: gpu.traffic.host,
            ceiling: gpu.present_host_ceiling(),
            role: Role::Pcie,
        }
    }

    fn draw(&self, pen: &mut Pen<'_>, is_sending: bool) {
        let ceiling = self.ceiling.map(|rate| format!(" of {}", words::ceiling(rate)));
        pen.last(CEILING_WIDTH).text(&ceiling.unwrap_or_default(), Role::Muted);
        let rate = self.rates.map(|rates| if is_sending { rates.tx } else { rates.rx });
        meter(pen, self.qualifier, rate, self.ceiling, self.role);
    }
}
