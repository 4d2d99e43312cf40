//! The numbers and addresses that name GPUs, NUMA nodes and PCI devices.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::Text;

/// A GPU's index as nvidia-smi counts them. CUDA's order may differ.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct GpuId(pub u32);

impl fmt::Display for GpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("gpu{}", self.0))
    }
}

/// A NUMA node's number.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId(pub u32);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A PCI address, spelt as sysfs does: `0000:3b:00.0`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct BusId(Text);

/// A recording may hold any text here, and findings put addresses into commands that are pasted.
impl From<String> for BusId {
    fn from(recorded: String) -> Self {
        let is_foreign = |c: char| !c.is_ascii_hexdigit() && c != ':' && c != '.';
        Self(recorded.replace(is_foreign, "?").into())
    }
}

impl BusId {
    /// Reads NVML's, sysfs's and lspci's spellings. The all-F placeholder is not an address.
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, function) = text.trim().rsplit_once('.')?;
        let mut parts = rest.rsplitn(3, ':');
        let device = u8::from_str_radix(parts.next()?, 16).ok().filter(|device| *device < 32)?;
        let bus = u8::from_str_radix(parts.next()?, 16).ok()?;
        let domain = u32::from_str_radix(parts.next().unwrap_or("0"), 16).ok()?;
        let function = u8::from_str_radix(function, 16).ok()?;
        Some(Self(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}").into()))
    }

    /// The domain and the bus: `0000:3b`.
    pub fn bus(&self) -> &str {
        self.0.rsplit_once(':').map_or("", |(bus, _)| bus)
    }

    pub fn function(&self) -> &str {
        self.0.rsplit_once('.').map_or("", |(_, function)| function)
    }
}

impl fmt::Display for BusId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bus_ids_read_alike_in_every_spelling() {
        for text in ["00000000:3B:00.0", "0000:3b:00.0", " 3b:00.0"] {
            assert_eq!(BusId::parse(text).unwrap().to_string(), "0000:3b:00.0");
        }
        assert_eq!(BusId::parse("FFFFFFFF:FF:FF.0"), None);
        assert_eq!(BusId::parse("pci0000:00"), None);
    }
}
