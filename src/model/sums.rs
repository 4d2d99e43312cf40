//! Traffic summed over several links: those between two GPUs, and those below a PCIe uplink.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::flows::FlowView;
use super::gpu::Gpu;
use super::network::Port;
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

/// The traffic of several channels together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrafficSum {
    pub rates: Reading<Duplex<Rate>>,
    pub is_estimated: bool,
    /// One of the channels is missing from the sum.
    pub is_partial: bool,
}

impl TrafficSum {
    /// A link that is down carries nothing, so the sum is whole without it. The sum of no channels
    /// at all is `Unsupported`.
    pub fn of(channels: impl Iterator<Item = Channel>) -> Self {
        let mut sum =
            Self { rates: Err(Missing::Unsupported), is_estimated: false, is_partial: false };
        for channel in channels {
            sum.is_estimated |= channel.is_estimated;
            sum.is_partial |= channel.rates.is_err_and(|why| why != Missing::Inactive);
            sum.rates = match (sum.rates, channel.rates) {
                (Ok(so_far), Ok(more)) => Ok(so_far.zip(more, Rate::add)),
                (Ok(known), Err(_)) | (Err(_), Ok(known)) => Ok(known),
                (Err(Missing::Unsupported | Missing::Inactive), Err(why)) | (Err(why), Err(_)) => {
                    Err(why)
                }
            };
        }
        Self { is_partial: sum.is_partial && sum.rates.is_ok(), ..sum }
    }
}

/// A port's traffic as it crosses the card's PCIe link, where "in" is from the host. What the port
/// sends has first come in over that link.
pub(super) fn on_pcie(port: &Port) -> Channel {
    let rates = port.rates.map(|Duplex { rx, tx }| Duplex { rx: tx, tx: rx });
    Channel { rates, ..port.channel() }
}
