//! One interval of a host in a few figures. An agent works this out from its own model, so that a
//! viewer of hundreds of hosts need not decode every link of every GPU.

use serde::{Deserialize, Serialize};

use super::finding::HostFinding;
use super::profile::HostProfile;
use crate::doctor::Report;
use crate::model::{Channel, Gpu, Model, Port, TrafficSum, WireKind};
use crate::sample::{Duplex, GpuId, Missing, Reading, Text, keywords};
use crate::units::Rate;

/// The gravest findings come first, so those beyond this many matter least.
const MOST_FINDINGS: usize = 24;
const MOST_DEVICES_IN_A_FINDING: usize = 256;
/// No machine comes near this, and sums of it still fit into any figure.
const HIGHEST_RATE: Rate = Rate(1e18);

keywords! {
    /// What the cells of a cluster's GPUs can show, each as a share of its most.
    #[derive(Default)]
    pub enum HostQuantity {
        #[default]
        Kernels = "kernels",
        Nvlink = "nvlink",
        Pcie = "pcie",
        Memory = "memory",
        Clock = "clock",
    }
}

/// The traffic of a device, or of all the devices of a host on one kind of wire.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WireBrief {
    pub traffic: TrafficSum,
    pub ceiling: Reading<Rate>,
}

impl WireBrief {
    fn of(channels: &[Channel]) -> Self {
        let mut traffic = TrafficSum::of(channels.iter().copied());
        traffic.is_partial |= channels.iter().any(|channel| channel.is_partial);
        // Finer figures than any screen shows would only take room on the connection.
        traffic.rates = traffic.rates.map(|rates| rates.map(to_the_megabyte));
        let counted = channels.iter().filter(|channel| channel.rates.is_ok());
        let ceiling = traffic.rates.and(counted.map(|channel| channel.ceiling).sum());
        Self { traffic, ceiling: ceiling.map(to_the_megabyte) }
    }

    /// The busier direction, as a share of the ceiling.
    pub fn share(&self) -> Reading<f64> {
        Ok((self.traffic.rates?.larger() / self.ceiling?).min(1.0))
    }

    fn is_possible(&self) -> bool {
        let rates = self.traffic.rates.iter().flat_map(|Duplex { rx, tx }| [rx, tx]);
        rates.chain(&self.ceiling).all(|rate| (Rate::ZERO..=HIGHEST_RATE).contains(rate))
    }
}

fn to_the_megabyte(rate: Rate) -> Rate {
    Rate((rate.0 / 1e6).round() * 1e6)
}

fn to_the_thousandth(share: f64) -> f64 {
    (share.clamp(0.0, 1.0) * 1000.0).round() / 1000.0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuBrief {
    pub id: GpuId,
    pub short_name: Text,
    /// This is the utilisation where `has_only_utilization` says so.
    pub kernel_share: Reading<f64>,
    pub has_only_utilization: bool,
    pub memory_share: Reading<f64>,
    pub clock_share: Reading<f64>,
    pub pcie: WireBrief,
    pub nvlink: WireBrief,
}

impl GpuBrief {
    fn of(gpu: &Gpu) -> Self {
        let (frame, has_only_utilization) = (&gpu.frame, gpu.has_only_utilization());
        let memory_share = frame.memory.map(|memory| memory.used.share_of(memory.total));
        let clock_share = frame
            .health
            .max_sm_clock()
            .and_then(|most| Ok(frame.health.sm_clock()?.share_of(most)));
        Self {
            id: gpu.id(),
            short_name: gpu.info.short_name().into(),
            kernel_share: gpu.kernel_share_or_utilization().map(to_the_thousandth),
            has_only_utilization,
            memory_share: memory_share.map(to_the_thousandth),
            clock_share: clock_share.map(to_the_thousandth),
            pcie: WireBrief::of(&[gpu.host_channel()]),
            nvlink: WireBrief::of(&[nvlink_of(gpu)]),
        }
    }

    pub fn share_of(&self, quantity: HostQuantity) -> Reading<f64> {
        match quantity {
            HostQuantity::Kernels => self.kernel_share,
            HostQuantity::Nvlink => self.nvlink.share(),
            HostQuantity::Pcie => self.pcie.share(),
            HostQuantity::Memory => self.memory_share,
            HostQuantity::Clock => self.clock_share,
        }
    }

    fn is_possible(&self) -> bool {
        let shares = [self.kernel_share, self.memory_share, self.clock_share];
        shares.iter().flatten().all(|share| (0.0..=1.0).contains(share))
            && self.pcie.is_possible()
            && self.nvlink.is_possible()
    }
}

/// A GPU that has no NVLink is told from one whose links are down.
fn nvlink_of(gpu: &Gpu) -> Channel {
    let channel = gpu.nvlink_channel();
    match gpu.nvlinks() {
        Err(Missing::Unsupported) => Channel { rates: Err(Missing::Unsupported), ..channel },
        _ => channel,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostBrief {
    pub simulated: bool,
    pub gpus: Vec<GpuBrief>,
    pub pcie: WireBrief,
    pub nvlink: WireBrief,
    pub network: WireBrief,
    pub profile: HostProfile,
    pub findings: Vec<HostFinding>,
    /// How many flows of the user's loads have not ended.
    pub flows: usize,
    pub load_failure: Option<Text>,
}

impl HostBrief {
    pub fn of(model: &Model, report: &Report) -> Self {
        let pcie: Vec<Channel> = model.gpus.iter().map(Gpu::host_channel).collect();
        let nvlink: Vec<Channel> = model.gpus.iter().map(nvlink_of).collect();
        let wires = model.ports.iter().filter(|port| port.is_wire());
        let network: Vec<Channel> = wires.map(Port::channel).collect();
        let flows = model.flows.iter().map(|flow| &flow.status);
        Self {
            simulated: model.machine.simulated,
            gpus: model.gpus.iter().map(GpuBrief::of).collect(),
            pcie: WireBrief::of(&pcie),
            nvlink: WireBrief::of(&nvlink),
            network: WireBrief::of(&network),
            profile: HostProfile::of(model),
            findings: report.findings.iter().take(MOST_FINDINGS).map(HostFinding::from).collect(),
            flows: flows.filter(|flow| !flow.state.is_over()).count(),
            load_failure: None,
        }
    }

    /// A host has no sum for its GPUs' own memory.
    pub fn wire(&self, wire: WireKind) -> Option<&WireBrief> {
        match wire {
            WireKind::HostLink => Some(&self.pcie),
            WireKind::Nvlink => Some(&self.nvlink),
            WireKind::Network => Some(&self.network),
            WireKind::Vram => None,
        }
    }

    /// The mean over the GPUs that have a figure.
    pub fn mean_share(&self, quantity: HostQuantity) -> Reading<f64> {
        let shares = self.gpus.iter().map(|gpu| gpu.share_of(quantity));
        match shares.clone().flatten().count() {
            0 => shares.into_iter().next().unwrap_or(Err(Missing::Unsupported)),
            count => Ok(shares.flatten().sum::<f64>() / count as f64),
        }
    }

    /// Whether it could describe a machine, so that the work it causes is bounded.
    pub fn is_possible(&self) -> bool {
        self.profile.is_possible()
            && self.gpus.len() == self.profile.gpus.len()
            && self.gpus.iter().all(GpuBrief::is_possible)
            && [self.pcie, self.nvlink, self.network].iter().all(WireBrief::is_possible)
            && self.findings.len() <= MOST_FINDINGS
            && (self.findings.iter())
                .all(|one| one.gpus.len().max(one.ports.len()) <= MOST_DEVICES_IN_A_FINDING)
    }
}
