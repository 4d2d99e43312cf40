//! The GPU models that a machine file can name. `docs/machines.md` gives the rates' sources.

use std::borrow::Cow;
use std::time::Duration;

use crate::sample::PcieLink;
use crate::units::{Bytes, Rate};

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct CardModel {
    pub model: &'static str,
    pub name: Cow<'static, str>,
    pub device_id: u32,
    pub compute_major: u32,
    pub max_sm_megahertz: u32,
    pub memory: Bytes,
    pub reserved: Bytes,
    pub context: Bytes,
    pub bar1: Bytes,
    pub bus_bits: u32,
    pub memory_megahertz: u32,
    pub watts: u32,
    pub pcie: PcieLink,
    pub gpm: bool,
    pub mig: bool,
    pub geforce: bool,
    /// A card that idles drops to Gen1 and P8 while it has no work.
    pub idles: bool,
    /// A unified card shares the host's memory, and so reports no total of its own.
    pub unified: bool,
    pub links: usize,
    /// The version is a value of NVML's enum.
    pub link_version: u32,
    /// NVML reports this speed, in MB/s. On some GPUs it is the signalling rate.
    pub link_speed: u64,
    /// A large copy reaches this rate on one link.
    pub link_rate: Rate,
    /// A direct copy to a peer takes this long on top of the time for its bytes.
    pub peer_latency: Duration,
    /// A copy that is staged through the host reaches this share of the host link's rate.
    pub staged_share: f64,
    pub c2c_links: u64,
    /// This is set only where the link to the host is not PCIe.
    pub chip_link: Option<DuplexRate>,
}

/// The directions are named as the GPU sees them.
#[derive(Clone, Copy, Debug)]
pub struct DuplexRate {
    pub inward: Rate,
    pub outward: Rate,
}

impl DuplexRate {
    pub const fn symmetric(rate: Rate) -> Self {
        Self { inward: rate, outward: rate }
    }
}

impl CardModel {
    /// Reads and writes share this rate. The memory moves data twice in each cycle of its clock.
    pub fn vram_peak(&self) -> Rate {
        Rate(f64::from(self.bus_bits) / 8.0 * f64::from(self.memory_megahertz) * 2e6)
    }
}

const fn x16(generation: u32) -> PcieLink {
    PcieLink { generation, width: 16 }
}

const H100: CardModel = CardModel {
    model: "h100",
    name: Cow::Borrowed("NVIDIA H100 80GB HBM3"),
    device_id: 0x2330,
    compute_major: 9,
    max_sm_megahertz: 1980,
    memory: Bytes::mib(81_559),
    reserved: Bytes::mib(480),
    context: Bytes::mib(555),
    bar1: Bytes::gib(128),
    bus_bits: 5120,
    memory_megahertz: 2619,
    watts: 700,
    pcie: x16(5),
    gpm: true,
    mig: true,
    geforce: false,
    idles: false,
    unified: false,
    links: 18,
    link_version: 6,
    link_speed: 26_562,
    link_rate: Rate::gb(21.8),
    peer_latency: Duration::from_nanos(2600),
    staged_share: 0.68,
    c2c_links: 0,
    chip_link: None,
};

const A100: CardModel = CardModel {
    model: "a100",
    name: Cow::Borrowed("NVIDIA A100-SXM4-80GB"),
    device_id: 0x20b2,
    compute_major: 8,
    max_sm_megahertz: 1410,
    memory: Bytes::gib(80),
    reserved: Bytes::mib(766),
    context: Bytes::mib(416),
    memory_megahertz: 1593,
    watts: 400,
    pcie: x16(4),
    gpm: false,
    links: 12,
    link_version: 4,
    link_speed: 25_000,
    link_rate: Rate::gb(23.0),
    staged_share: 0.495,
    ..H100
};

const RTX3090: CardModel = CardModel {
    model: "rtx3090",
    name: Cow::Borrowed("NVIDIA GeForce RTX 3090"),
    device_id: 0x2204,
    max_sm_megahertz: 2100,
    memory: Bytes::gib(24),
    reserved: Bytes::mib(452),
    context: Bytes::mib(256),
    bar1: Bytes::gib(32),
    bus_bits: 384,
    memory_megahertz: 9751,
    watts: 350,
    mig: false,
    geforce: true,
    idles: true,
    links: 4,
    link_version: 5,
    link_speed: 14_062,
    link_rate: Rate::gb(12.8),
    peer_latency: Duration::from_nanos(7400),
    staged_share: 0.68,
    ..A100
};

pub const CARDS: &[CardModel] = &[
    CardModel {
        model: "v100",
        name: Cow::Borrowed("Tesla V100-SXM2-32GB"),
        device_id: 0x1db5,
        max_sm_megahertz: 1530,
        compute_major: 7,
        memory: Bytes::mib(32_510),
        // Its drivers leave the reserve out of the total.
        reserved: Bytes::ZERO,
        context: Bytes::mib(306),
        bar1: Bytes::gib(32),
        bus_bits: 4096,
        memory_megahertz: 877,
        watts: 300,
        pcie: x16(3),
        mig: false,
        links: 6,
        link_version: 2,
        link_speed: 25_781,
        link_rate: Rate::gb(24.2),
        ..A100
    },
    A100,
    H100,
    CardModel {
        model: "h100-nvl",
        name: Cow::Borrowed("NVIDIA H100 NVL"),
        device_id: 0x2321,
        max_sm_megahertz: 1785,
        memory: Bytes::mib(95_830),
        bus_bits: 6016,
        watts: 400,
        link_rate: Rate::gb(21.6),
        ..H100
    },
    CardModel {
        model: "h200",
        name: Cow::Borrowed("NVIDIA H200"),
        device_id: 0x2335,
        memory: Bytes::mib(143_771),
        bar1: Bytes::gib(256),
        bus_bits: 6016,
        memory_megahertz: 3201,
        ..H100
    },
    CardModel {
        model: "gh200",
        name: Cow::Borrowed("NVIDIA GH200 480GB"),
        device_id: 0x2342,
        memory: Bytes::mib(97_871),
        bus_bits: 6144,
        watts: 900,
        pcie: PcieLink { generation: 4, width: 1 },
        c2c_links: 10,
        chip_link: Some(DuplexRate { inward: Rate::gb(348.0), outward: Rate::gb(296.0) }),
        ..H100
    },
    CardModel {
        model: "b200",
        name: Cow::Borrowed("NVIDIA B200"),
        device_id: 0x2901,
        max_sm_megahertz: 1965,
        compute_major: 10,
        memory: Bytes::mib(183_359),
        reserved: Bytes::mib(728),
        context: Bytes::mib(614),
        bar1: Bytes::gib(256),
        bus_bits: 7680,
        memory_megahertz: 3996,
        watts: 1000,
        link_version: 7,
        link_speed: 53_125,
        link_rate: Rate::gb(42.9),
        ..H100
    },
    CardModel {
        model: "gb10",
        name: Cow::Borrowed("NVIDIA GB10"),
        device_id: 0x2e12,
        compute_major: 12,
        memory: Bytes::gib(119),
        bus_bits: 256,
        memory_megahertz: 4266,
        watts: 140,
        pcie: x16(1),
        gpm: false,
        mig: false,
        unified: true,
        links: 0,
        chip_link: Some(DuplexRate::symmetric(Rate::gb(59.0))),
        ..H100
    },
    RTX3090,
    CardModel {
        model: "rtx4090",
        name: Cow::Borrowed("NVIDIA GeForce RTX 4090"),
        device_id: 0x2684,
        max_sm_megahertz: 3105,
        memory: Bytes::mib(24_564),
        context: Bytes::mib(386),
        memory_megahertz: 10_501,
        watts: 450,
        links: 0,
        ..RTX3090
    },
    CardModel {
        model: "rtx3050-laptop",
        name: Cow::Borrowed("NVIDIA GeForce RTX 3050 Ti Laptop GPU"),
        device_id: 0x25a0,
        memory: Bytes::gib(4),
        reserved: Bytes::mib(190),
        bar1: Bytes::gib(4),
        bus_bits: 128,
        memory_megahertz: 5501,
        watts: 60,
        links: 0,
        ..RTX3090
    },
    CardModel {
        model: "rtx-pro-6000",
        name: Cow::Borrowed("NVIDIA RTX PRO 6000 Blackwell Server Edition"),
        device_id: 0x2bb5,
        max_sm_megahertz: 2430,
        compute_major: 12,
        memory: Bytes::mib(97_887),
        bus_bits: 512,
        memory_megahertz: 12_481,
        watts: 600,
        gpm: false,
        links: 0,
        ..H100
    },
];
