//! What every pane of a cluster's overview is drawn from.

use crate::cluster::{ClusterModel, WatchedHost};
use crate::ui::cluster::state::ClusterState;
use crate::ui::cluster::view::ClusterView;

#[derive(Clone, Copy)]
pub struct ClusterScene<'a> {
    pub state: &'a ClusterState,
    pub view: ClusterView<'a>,
    pub model: &'a ClusterModel,
    /// These are the positions of the hosts that pass the filter, in the order on screen.
    pub listed: &'a [usize],
}

impl<'a> ClusterScene<'a> {
    pub fn listed_hosts(self) -> Vec<&'a WatchedHost> {
        self.listed.iter().map(|host| &self.model.hosts[*host]).collect()
    }

    pub fn selected_place(self) -> usize {
        self.state.place_among(self.listed)
    }

    pub fn selected_host(self) -> Option<&'a WatchedHost> {
        self.listed.get(self.selected_place()).map(|host| &self.model.hosts[*host])
    }

    pub fn most_gpus_on_a_host(self) -> usize {
        let briefs = self.model.hosts.iter().flat_map(|host| &host.standing.brief);
        briefs.map(|brief| brief.gpus.len()).max().unwrap_or(0)
    }

    pub fn longest_name(self) -> usize {
        self.model.hosts.iter().map(|host| host.name.len()).max().unwrap_or(0)
    }
}
