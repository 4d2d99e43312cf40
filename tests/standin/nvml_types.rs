//! The structs of `nvml.h`.

use gpulinktop::driver::nvml::RawFabric;
use gpulinktop::units::narrow;

#[repr(C)]
pub struct PciInfo {
    pub legacy_bus_id: [u8; 16],
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
    pub device_id: u32,
    pub subsystem_id: u32,
    pub bus_id: [u8; 32],
}

impl PciInfo {
    /// From NVML's spelling: `00000000:0B:00.0`.
    pub fn of(bus_id: &str, device_id: u32) -> Self {
        fn padded<const N: usize>(text: &str) -> [u8; N] {
            std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0))
        }
        let mut numbers = bus_id.split([':', '.']).flat_map(|part| u32::from_str_radix(part, 16));
        let [domain, bus, device] = [(); 3].map(|()| numbers.next().unwrap_or(0));
        let (legacy_bus_id, bus_id) = (padded(&bus_id[4..]), padded(bus_id));
        let device_id = device_id << 16 | 0x10de;
        Self { legacy_bus_id, domain, bus, device, device_id, subsystem_id: 0, bus_id }
    }
}

/// `nvmlMemory_t` and `nvmlBAR1Memory_t`.
#[repr(C)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
    pub used: u64,
}

#[repr(C)]
pub struct MemoryV2 {
    pub version: u32,
    pub total: u64,
    pub reserved: u64,
    pub free: u64,
    pub used: u64,
}

impl MemoryV2 {
    /// The struct's size, and its version in the top byte.
    pub const VERSION: u32 = 0x0200_0028;
}

#[repr(C)]
pub struct ProcessSample {
    pub pid: u32,
    pub time: u64,
    pub kernels: u32,
    pub memory_encoder_and_decoder: [u32; 3],
}

#[repr(C)]
pub struct ProcessV1 {
    pub pid: u32,
    pub used: u64,
}

#[repr(C)]
pub struct ProcessV2 {
    pub pid: u32,
    pub used: u64,
    pub gpu_instance: u32,
    pub compute_instance: u32,
}

#[repr(C)]
pub struct FieldValue {
    pub id: u32,
    pub scope: u32,
    pub timestamp: i64,
    pub latency: i64,
    pub value_type: u32,
    pub code: u32,
    pub value: u64,
}

impl FieldValue {
    pub fn set(&mut self, value: u64) {
        const UNSIGNED_INT: u32 = 1;
        const UNSIGNED_LONG: u32 = 2;
        const UNSIGNED_LONG_LONG: u32 = 3;
        (self.value_type, self.value) = match self.id {
            3 | 4 | 74 | 75 | 138..=145 | 269..=271 => (UNSIGNED_LONG_LONG, value),
            161..=163 | 201.. => (UNSIGNED_LONG, value),
            // The rest of the union is rubbish, so that a reader which ignores the type is caught.
            _ => (UNSIGNED_INT, value | 0xdead_beef << 32),
        };
        self.code = 0;
    }
}

/// The start of `nvmlGpmMetricsGet_t`. The length of its array differs between headers.
#[repr(C)]
pub struct MetricsRequest {
    pub version: u32,
    pub count: u32,
    pub earlier: u64,
    pub later: u64,
    pub metrics: [Metric; 0],
}

#[repr(C)]
pub struct Metric {
    pub id: u32,
    pub code: u32,
    pub value: f64,
    pub names: [usize; 3],
}

#[repr(C)]
pub struct GpmSupport {
    pub version: u32,
    pub supported: u32,
}

#[repr(C)]
pub struct FabricInfo {
    pub cluster: [u8; 16],
    pub status: u32,
    pub clique: u32,
    pub state: u8,
}

impl FabricInfo {
    pub fn of(fabric: RawFabric) -> Self {
        let state = narrow(fabric.state as usize);
        Self { cluster: [0; 16], status: fabric.status, clique: 0, state }
    }
}

/// `nvmlGpuFabricInfo_v3_t`. The second version lacks the summary.
#[repr(C)]
pub struct FabricInfoV {
    pub version: u32,
    pub first_version: FabricInfo,
    pub health_mask: u32,
    pub health_summary: u8,
}

impl FabricInfoV {
    pub const SECOND_VERSION: u32 = 0x0200_0024;
    pub const THIRD_VERSION: u32 = 0x0300_0028;
}

#[repr(C)]
pub struct ConfidentialState {
    pub environment: u32,
    pub feature: u32,
    pub developer_tools: u32,
}

#[repr(C)]
pub struct EventData {
    pub device: u64,
    pub kind: u64,
    pub data: u64,
    pub gpu_instance: u32,
    pub compute_instance: u32,
}
