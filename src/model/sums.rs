//! Traffic summed over several links: those between two GPUs, and those below a PCIe uplink.

use super::flows::FlowView;
use super::gpu::Gpu;
use crate::sample::{Duplex, FarEnd, FlowEnds, GpuId, Missing, Place, Reading};
use crate::units::Rate;

/// What is known of the traffic from one GPU to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PairTraffic {
    /// This comes from the counters of the links that join them.
    Counted(Reading<Rate>),
    /// This is our own loads alone. Behind a switch or on PCIe, other traffic cannot be attributed.
    Own(Rate),
}

impl PairTraffic {
    pub(super) fn between(from: &Gpu, to: GpuId, flows: &[FlowView]) -> Self {
        let mut joining =
            from.info.active_links().filter(|link| link.far_end == FarEnd::Gpu(to)).peekable();
        if joining.peek().is_none() {
            let ends = Some(FlowEnds { from: Place::Gpu(from.id()), to: Place::Gpu(to) });
            let own_flows = flows.iter().filter(|flow| flow.status.ends == ends);
            return Self::Own(own_flows.filter_map(|flow| flow.rate).sum());
        }
        Self::Counted(match from.frame.status.missing() {
            Some(why) => Err(why),
            None => joining.map(|link| from.traffic.link(link.link).map(|rates| rates.tx)).sum(),
        })
    }
}

/// The traffic on the links to the host of several GPUs together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostTrafficSum {
    pub rates: Reading<Duplex<Rate>>,
    pub is_estimated: bool,
    /// One of the GPUs is missing from the sum.
    pub is_partial: bool,
}

impl HostTrafficSum {
    /// A GPU is `None` if the model does not know it.
    pub(super) fn of<'a>(gpus: impl Iterator<Item = Option<&'a Gpu>> + Clone) -> Self {
        let is_estimated = gpus.clone().flatten().any(|gpu| gpu.traffic.estimated);
        let parts: Vec<Reading<Duplex<Rate>>> =
            gpus.map(|gpu| gpu.map_or(Err(Missing::Gap), |gpu| gpu.traffic.host)).collect();
        let rates = match parts.first() {
            Some(Err(why)) if parts.iter().all(Result::is_err) => Err(*why),
            _ => Ok(parts.iter().flatten().copied().sum()),
        };
        Self { rates, is_estimated, is_partial: rates.is_ok() && parts.iter().any(Result::is_err) }
    }
}
