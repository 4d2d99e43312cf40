//! Which hosts are listed, and in what order.

use crate::cluster::{ClusterModel, HostQuantity, HostState, WatchedHost};
use crate::model::WireKind;
use crate::sample::{Keyword, keywords};

keywords! {
    #[derive(Default)]
    pub enum HostOrder {
        /// They stand as they were listed.
        #[default]
        Host = "host",
        Finding = "finding",
        Cells = "cells",
        Nvlink = "nvlink",
        Pcie = "pcie",
        Network = "network",
    }
}

impl HostOrder {
    /// Lower keys come first, so the worst finding and the slowest host lead.
    pub fn key(self, model: &ClusterModel, host: &WatchedHost, quantity: HostQuantity) -> f64 {
        let brief = host.current_brief();
        let wire = match self {
            Self::Host => return 0.0,
            Self::Finding => {
                let severity = model.worst_alarm_of(host).map(|alarm| alarm.finding.severity as u8);
                return -f64::from(severity.unwrap_or(0));
            }
            Self::Cells => {
                return brief.and_then(|brief| brief.mean_share(quantity).ok()).unwrap_or(-1.0);
            }
            Self::Nvlink => WireKind::Nvlink,
            Self::Pcie => WireKind::HostLink,
            Self::Network => WireKind::Network,
        };
        let rates = brief.and_then(|brief| brief.wire(wire)?.traffic.rates.ok());
        rates.map_or(-1.0, |rates| rates.larger().0)
    }
}

pub fn state_word(state: &HostState) -> &'static str {
    match state {
        HostState::Connecting => "waiting",
        HostState::Answering => "ok",
        HostState::Silent => "stale",
        HostState::Failed { trouble, .. } => trouble.kind.word(),
    }
}

/// Whether the host's name, state, GPUs or findings hold `wanted`, which is in lower case.
pub fn matches(model: &ClusterModel, host: &WatchedHost, wanted: &str) -> bool {
    if wanted.is_empty() {
        return true;
    }
    let gpus = host.standing.brief.iter().flat_map(|brief| &brief.gpus).map(|gpu| &*gpu.short_name);
    let findings =
        model.findings_of(host).flat_map(|one| [&*one.finding.id, one.finding.severity.word()]);
    let mut words =
        [&*host.name, state_word(&host.standing.state)].into_iter().chain(gpus).chain(findings);
    words.any(|word| word.to_lowercase().contains(wanted))
}
