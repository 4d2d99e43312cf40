//! What the overview of a cluster remembers from one frame to the next.

use std::cell::Cell;
use std::time::Duration;

use super::order::{self, HostOrder};
use super::view::ClusterView;
use crate::cluster::{ClusterModel, HostQuantity};
use crate::ui::keymap::Scope;
use crate::ui::layout::{Scroll, moved};
use crate::ui::state::{FRAMES_IN_A_CHART, Line, Notice, SPANS};

/// From this many hosts on, a table would show too few of them at once.
const HOSTS_IN_A_HEAT_MAP: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterSheet {
    Help,
    Findings,
}

#[derive(Default)]
pub struct ClusterState {
    /// This is a position among all the hosts, whatever their order on screen.
    pub selected: usize,
    /// Until the user selects a host, the selection goes to the one with the worst finding.
    pub has_chosen_host: bool,
    pub quantity: HostQuantity,
    pub order: HostOrder,
    pub is_reversed: bool,
    pub filter: Line,
    pub is_typing_filter: bool,
    pub chosen_heat_map: Option<bool>,
    pub sheet: Option<ClusterSheet>,
    pub scroll: Scroll,
    pub notice: Option<Notice>,
    chosen_zoom: Option<usize>,
    /// Only drawing finds out how many hosts stand in one row.
    pub hosts_in_a_row: Cell<usize>,
}

impl ClusterState {
    /// The positions of the hosts that pass the filter, in the order on screen.
    pub fn listed(&self, model: &ClusterModel) -> Vec<usize> {
        let wanted = self.filter.text().trim().to_lowercase();
        let mut listed: Vec<usize> = (0..model.hosts.len())
            .filter(|host| order::matches(model, &model.hosts[*host], &wanted))
            .collect();
        let keys: Vec<f64> =
            model.hosts.iter().map(|host| self.order.key(model, host, self.quantity)).collect();
        listed.sort_by(|one, other| keys[*one].total_cmp(&keys[*other]));
        if self.is_reversed {
            listed.reverse();
        }
        listed
    }

    /// Where the selected host stands among `listed`. If the filter hides it, the first stands in.
    pub fn place_among(&self, listed: &[usize]) -> usize {
        listed.iter().position(|host| *host == self.selected).unwrap_or(0)
    }

    pub fn shows_heat_map(&self, model: &ClusterModel) -> bool {
        self.chosen_heat_map.unwrap_or(model.hosts.len() >= HOSTS_IN_A_HEAT_MAP)
    }

    /// The time that the charts and the strips show.
    pub fn span(&self, model: &ClusterModel) -> Duration {
        SPANS[self.zoom_level(model)]
    }

    pub fn zoom(&mut self, by: isize, model: &ClusterModel) {
        self.chosen_zoom = Some(moved(self.zoom_level(model), by, SPANS.len()));
    }

    fn zoom_level(&self, model: &ClusterModel) -> usize {
        let wanted = model.interval.saturating_mul(FRAMES_IN_A_CHART);
        self.chosen_zoom
            .or(SPANS.iter().position(|span| *span >= wanted))
            .unwrap_or(SPANS.len() - 1)
    }

    /// The keymap's scopes that hold now, the most particular first.
    pub fn scopes(&self, view: Option<ClusterView<'_>>) -> Vec<Scope> {
        if self.sheet.is_some() {
            vec![Scope::Sheet, Scope::Always]
        } else if self.is_typing_filter {
            vec![Scope::Filter, Scope::Always]
        } else {
            vec![Scope::Cluster, scope_of_source(view), Scope::Always]
        }
    }
}

pub fn scope_of_source(view: Option<ClusterView<'_>>) -> Scope {
    if view.is_some_and(|view| view.status.replay.is_some()) {
        Scope::ClusterReplay
    } else {
        Scope::LiveCluster
    }
}
