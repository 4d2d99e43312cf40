//! What the screen shows of each of the two copies.

use std::borrow::Cow;

use crate::bench::Case;
use crate::model::Model;
use crate::sample::{FlowState, Measurement, Route};
use crate::ui::state::versus::{Comparison, CopyWay, Versus};
use crate::ui::theme::Role;
use crate::units::Rate;

pub struct ComparedCopy<'a> {
    pub name: &'static str,
    /// The setting that makes this copy differ from the other.
    pub setting: Cow<'static, str>,
    pub role: Role,
    /// This is the route that the result took, or until then the one with peer access on.
    pub route: Route,
    pub result: Option<&'a Measurement>,
    pub is_running: bool,
    /// This is the result's rate, or the live rate until there is a result.
    pub rate: Option<Rate>,
}

impl<'a> ComparedCopy<'a> {
    /// `direct_route` is the route that the machine's wiring promises with peer access on.
    pub fn new(way: CopyWay, versus: &'a Versus, direct_route: Route, model: &Model) -> Self {
        let result = versus.result(way);
        let live = model.flows.iter().find(|flow| {
            flow.status.state == FlowState::Running && versus.way_of(&flow.status) == Some(way)
        });
        let route_taken = result.map_or(direct_route, |result| result.proof.route);
        let (name, role) = match (versus.comparison, way) {
            (Comparison::Route, CopyWay::Fast) if route_taken == Route::Nvlink => {
                ("NVLink", Role::Nvlink)
            }
            (Comparison::Route, CopyWay::Fast) => ("Direct PCIe", Role::Own),
            (Comparison::Route, CopyWay::Slow) if direct_route == Route::Nvlink => {
                ("PCIe", Role::Pcie)
            }
            (Comparison::Route, CopyWay::Slow) => ("Staged PCIe", Role::Pcie),
            (Comparison::Memory, CopyWay::Fast) => ("Pinned", Role::Own),
            (Comparison::Memory, CopyWay::Slow) => ("Pageable", Role::Pcie),
        };
        Self {
            name,
            setting: setting(versus.comparison, way),
            role,
            route: route_taken,
            result,
            is_running: live.is_some(),
            rate: result.and_then(|result| result.rate).or(live.and_then(|flow| flow.rate)),
        }
    }

    pub fn final_rate(&self) -> Option<Rate> {
        self.result?.rate
    }
}

fn setting(comparison: Comparison, way: CopyWay) -> Cow<'static, str> {
    match (comparison, way) {
        (Comparison::Route, CopyWay::Fast) => Case::PeerAccessOn.text(),
        (Comparison::Route, CopyWay::Slow) => Case::PeerAccessOff.text(),
        (Comparison::Memory, CopyWay::Fast) => "page-locked host memory".into(),
        (Comparison::Memory, CopyWay::Slow) => "ordinary host memory".into(),
    }
}
