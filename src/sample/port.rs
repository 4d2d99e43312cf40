//! What stays the same about the machine's network ports.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ids::{BusId, GpuId, NodeId};
use super::keyword::keywords;
use super::pcie::Hop;
use super::peer::Closeness;
use super::text::Text;

/// Ports are numbered as they are found, and one run never gives a number to a second port.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct PortId(pub u32);

keywords! {
    pub enum PortKind {
        Infiniband = "infiniband",
        Roce = "roce",
        Efa = "efa",
        /// This stands for iWARP, and for any other RDMA port that is none of the above.
        OtherRdma = "rdma",
        Ethernet = "ethernet",
        /// This is IP over InfiniBand. Its bytes are also in those of the port that carries them.
        Ipoib = "ipoib",
    }
}

impl PortKind {
    pub fn is_rdma(self) -> bool {
        !matches!(self, Self::Ethernet | Self::Ipoib)
    }

    /// The name that people write.
    pub fn title(self) -> &'static str {
        match self {
            Self::Infiniband => "InfiniBand",
            Self::Roce => "RoCE",
            Self::Efa => "EFA",
            Self::OtherRdma => "RDMA",
            Self::Ethernet => "Ethernet",
            Self::Ipoib => "IPoIB",
        }
    }
}

/// An RDMA device and one of its ports, or a network interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortName {
    pub device: Text,
    /// An interface has none.
    pub number: Option<u32>,
}

/// Most devices have only port 1, so that number is left out: `mlx5_0`, but `mlx4_0:2`.
impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            None | Some(1) => self.device.fmt(f),
            Some(number) => f.pad(&format!("{}:{number}", self.device)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuCloseness {
    pub gpu: GpuId,
    pub closeness: Closeness,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortInfo {
    pub id: PortId,
    pub name: PortName,
    pub kind: PortKind,
    /// This is the card's model, by its vendor's code.
    pub board: Option<Text>,
    /// An SR-IOV function shares its wire with others, and is often down on purpose.
    pub is_virtual_function: bool,
    /// A software interface has no address.
    pub bus_id: Option<BusId>,
    pub node: Option<NodeId>,
    /// These are the PCIe links from the root port down to the card.
    pub hops: Vec<Hop>,
    /// This is empty where the pairing with GPUs is not known.
    pub gpus: Vec<GpuCloseness>,
}

impl PortInfo {
    /// How near the nearest GPU is.
    pub fn closeness(&self) -> Option<Closeness> {
        self.gpus.iter().map(|near| near.closeness).min()
    }

    pub fn closeness_to(&self, gpu: GpuId) -> Option<Closeness> {
        self.gpus.iter().find(|near| near.gpu == gpu).map(|near| near.closeness)
    }

    pub fn nearest_gpus(&self) -> Vec<GpuId> {
        let nearest = self.closeness();
        let near = self.gpus.iter().filter(|near| Some(near.closeness) == nearest);
        near.map(|near| near.gpu).collect()
    }

    /// Whether two ports seem to do the same job, so that one is a reference for the other. Storage
    /// ports may be the same card as those for GPUs, but then lie further away, or are its second port.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kind.is_rdma()
            && self.kind == other.kind
            && self.board == other.board
            && self.name.number == other.name.number
            && self.function() == other.function()
            && self.is_virtual_function == other.is_virtual_function
            && self.shares_a_switch_with_a_gpu() == other.shares_a_switch_with_a_gpu()
    }

    pub fn shares_a_switch_with_a_gpu(&self) -> bool {
        self.closeness().is_some_and(|closeness| closeness <= Closeness::Switches)
    }

    fn function(&self) -> Option<&str> {
        self.bus_id.as_ref().map(BusId::function)
    }
}

keywords! {
    /// Where the knowledge of which GPU is near which port comes from.
    #[derive(Default)]
    pub enum Pairing {
        Sysfs = "sysfs",
        NcclFile = "nccl-topology-file",
        /// A virtual machine hides its PCIe tree, and has no file that tells it.
        #[default]
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NetworkInfo {
    /// RDMA ports come before interfaces.
    pub ports: Vec<Arc<PortInfo>>,
    pub pairing: Pairing,
    /// This many devices manage an NVSwitch. They look like ports, but are never read.
    pub management_devices: usize,
    /// This many ports are left out, because the machine has more than can be watched.
    pub unwatched_ports: usize,
}
