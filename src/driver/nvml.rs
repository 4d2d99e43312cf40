//! NVML, one method to a C function, in `nvml.h`'s units and codes.

use std::any::Any;

use crate::sample::{GpuId, Missing, Process, ProcessKind};
use crate::units::Bytes;

/// An `nvmlReturn_t` other than success. A missing symbol is `FUNCTION_NOT_FOUND`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("NVML error {0}")]
pub struct NvmlError(pub u32);

impl NvmlError {
    pub const UNINITIALIZED: Self = Self(1);
    pub const INVALID_ARGUMENT: Self = Self(2);
    pub const NOT_SUPPORTED: Self = Self(3);
    pub const NO_PERMISSION: Self = Self(4);
    pub const NOT_FOUND: Self = Self(6);
    pub const INSUFFICIENT_SIZE: Self = Self(7);
    pub const DRIVER_NOT_LOADED: Self = Self(9);
    pub const TIMEOUT: Self = Self(10);
    pub const LIBRARY_NOT_FOUND: Self = Self(12);
    pub const FUNCTION_NOT_FOUND: Self = Self(13);
    pub const GPU_IS_LOST: Self = Self(15);
    pub const OPERATING_SYSTEM: Self = Self(17);
    pub const VERSION_MISMATCH: Self = Self(18);
    pub const ARGUMENT_VERSION_MISMATCH: Self = Self(25);
    pub const UNKNOWN: Self = Self(999);
}

impl From<NvmlError> for Missing {
    fn from(error: NvmlError) -> Self {
        match error {
            // Old drivers answer "invalid argument" for a field or a link that they do not have.
            NvmlError::NOT_SUPPORTED
            | NvmlError::FUNCTION_NOT_FOUND
            | NvmlError::INVALID_ARGUMENT => Self::Unsupported,
            NvmlError::NO_PERMISSION => Self::Denied,
            NvmlError::GPU_IS_LOST => Self::Lost,
            _ => Self::Failed,
        }
    }
}

pub type NvmlResult<T> = Result<T, NvmlError>;

/// Ids for `nvmlDeviceGetFieldValues`.
pub mod field {
    /// ECC errors since the driver was loaded or the GPU was reset.
    pub const ECC_CORRECTABLE: u32 = 3;
    pub const ECC_UNCORRECTABLE: u32 = 4;
    /// Pages that were retired, on GPUs from before Ampere.
    pub const RETIRED_CORRECTABLE: u32 = 29;
    pub const RETIRED_UNCORRECTABLE: u32 = 30;
    pub const RETIRING_PENDING: u32 = 31;
    /// The `SLOWED_BY` fields are cumulative nanoseconds.
    pub const SLOWED_BY_POWER_CAP: u32 = 74;
    pub const SLOWED_BY_THERMAL_POLICY: u32 = 75;
    pub const SLOWED_BY_SOFTWARE_FOR_HEAT: u32 = 269;
    pub const SLOWED_BY_HARDWARE_FOR_HEAT: u32 = 270;
    pub const SLOWED_BY_POWER_BRAKE: u32 = 271;
    pub const REMAPPED_CORRECTABLE: u32 = 142;
    pub const REMAPPED_UNCORRECTABLE: u32 = 143;
    pub const REMAPPING_PENDING: u32 = 144;
    pub const REMAPPING_FAILED: u32 = 145;
    /// An `nvmlDeviceGpuRecoveryAction_t`.
    pub const RECOVERY_ACTION: u32 = 230;
    /// MB/s, for drivers without `NVLINK_SPEED`.
    pub const NVLINK_COMMON_SPEED: u32 = 90;
    pub const NVLINK_COUNT: u32 = 91;
    pub const PCIE_REPLAYS: u32 = 94;
    pub const NVLINK_TX_KIB: u32 = 138;
    pub const NVLINK_RX_KIB: u32 = 139;
    pub const NVLINK_REPLAYS: u32 = 161;
    pub const NVLINK_RECOVERIES: u32 = 162;
    pub const NVLINK_CRC: u32 = 163;
    /// MB/s, and on some GPUs the signalling rate.
    pub const NVLINK_SPEED: u32 = 164;
    /// 0 inactive, 1 active, 2 asleep, 3 active with traffic disabled.
    pub const NVLINK_STATE: u32 = 165;
    pub const C2C_COUNT: u32 = 170;
    pub const C2C_STATUS: u32 = 171;
    /// MB/s.
    pub const C2C_SPEED: u32 = 172;
    pub const PCIE_CORRECTABLE: u32 = 173;
    pub const PCIE_NON_FATAL: u32 = 179;
    pub const PCIE_FATAL: u32 = 180;
    /// The two PCIe byte counters wrap at 32 bits.
    pub const PCIE_TX_BYTES: u32 = 197;
    pub const PCIE_RX_BYTES: u32 = 198;
    pub const NVLINK_TX_BYTES: u32 = 202;
    pub const NVLINK_RX_BYTES: u32 = 204;
    /// Blackwell's recoveries, successful and failed. Field 215 is their sum.
    pub const NVLINK5_RECOVERIES: [u32; 2] = [213, 214];
    /// Blackwell's damaged packets and symbols. Fields 220 and 222 are ratios, not counts.
    pub const NVLINK5_DAMAGE: [u32; 9] = [206, 207, 208, 209, 210, 211, 212, 219, 221];
}

/// The bits of [`Quantity::ClockEventReasons`].
pub mod clock_event {
    pub const IDLE: u32 = 0x1;
    pub const CLOCK_SETTING: u32 = 0x2;
    pub const POWER_CAP: u32 = 0x4;
    pub const HARDWARE: u32 = 0x8;
    pub const SYNC_BOOST: u32 = 0x10;
    pub const SOFTWARE_HEAT: u32 = 0x20;
    pub const HARDWARE_HEAT: u32 = 0x40;
    pub const POWER_BRAKE: u32 = 0x80;
}

/// Ids for `nvmlGpmMetricsGet`. Traffic is in MiB/s.
pub mod metric {
    /// The percent of the time in which any kernel runs. `nvml.h` calls it graphics utilisation.
    pub const KERNELS_RUNNING: u32 = 1;
    /// The percent of the multiprocessors that hold a kernel.
    pub const MULTIPROCESSORS_BUSY: u32 = 2;
    /// The percent of the time in which the integer, tensor, FP64, FP32 and FP16 units work.
    pub const ARITHMETIC: [u32; 5] = [4, 5, 11, 12, 13];
    /// Percent of peak.
    pub const VRAM_BANDWIDTH: u32 = 10;
    pub const PCIE_TX: u32 = 20;
    pub const PCIE_RX: u32 = 21;
    pub const C2C_DATA_TX: u32 = 102;
    pub const C2C_DATA_RX: u32 = 103;

    /// A link's RX metric; its TX metric is the next id. The ids come in three blocks.
    pub fn nvlink_rx(link: u32) -> Option<u32> {
        match link {
            0..18 => Some(62 + 2 * link),
            18..36 => Some(212 + 2 * (link - 18)),
            36..72 => Some(405 + 2 * (link - 36)),
            _ => None,
        }
    }
}

/// A field, and the link that it is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldQuery {
    pub id: u32,
    pub scope: u32,
}

impl FieldQuery {
    pub fn of(id: u32) -> Self {
        Self { id, scope: 0 }
    }
}

/// Calls that take a device and give one `unsigned int`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    MinorNumber,
    /// The upper half of `pciDeviceId`, without the vendor.
    PciDeviceId,
    ComputeMajor,
    /// 0 default, 1 and 3 exclusive, 2 prohibited.
    ComputeMode,
    /// 0 none, 1 passed through, 2 a virtual GPU, 3 and 4 the host of one.
    VirtualizationMode,
    SmMegahertz,
    MaxSmMegahertz,
    /// The bits are in [`clock_event`].
    ClockEventReasons,
    PowerLimitMilliwatts,
    DefaultPowerLimitMilliwatts,
    LinkGeneration,
    LinkWidth,
    MaxLinkGeneration,
    MaxLinkWidth,
    /// The two windows block for 20 ms, and give units of 1000 bytes/s.
    PcieRxWindow,
    PcieTxWindow,
    MemoryBusBits,
    MaxMemoryMegahertz,
    UtilizationPercent,
    PowerMilliwatts,
    TemperatureCelsius,
    /// 0 is the fastest, 15 the slowest, 32 unknown.
    PerformanceState,
    MigEnabled,
    MaxMigDevices,
    GpmSupported,
    LinkIsActive(u32),
    /// An enum: 5 means 3.1, 6 means 4.0.
    LinkVersion(u32),
    /// 0 GPU, 1 IBM NPU, 2 switch, 255 unknown.
    LinkRemoteType(u32),
    /// An `nvmlGpuTopologyLevel_t`.
    CommonAncestor(GpuId),
    /// An `nvmlGpuP2PStatus_t` for reads.
    PeerStatus(GpuId),
}

/// Calls that take a device and give a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Name,
    Uuid,
    BusId,
    LinkRemoteBusId(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawMemory {
    pub total: u64,
    pub used: u64,
    /// This is `None` from the version 1 call, whose `used` includes the reserve.
    pub reserved: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawProcess {
    pub pid: u32,
    /// This is all ones when it is not available.
    pub used: u64,
}

impl RawProcess {
    /// The process as the driver alone knows it, before anything is looked up in procfs.
    pub fn into_process(self, kind: ProcessKind) -> Process {
        // WSL2 gives all ones for "not available".
        let used =
            if self.used < 1 << 48 { Ok(Bytes(self.used)) } else { Err(Missing::Unsupported) };
        Process { pid: self.pid, kind, used, identity: None, resident: None, awaits_lookup: true }
    }
}

/// A GPU's place in an NVLink fabric. The health is zero on drivers that do not report it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawFabric {
    /// 0 no fabric, 1 not started, 2 in progress, 3 completed.
    pub state: u32,
    /// The `nvmlReturn_t` with which it completed.
    pub status: u32,
    pub health_mask: u32,
    pub health_summary: u32,
}

/// A sample is opaque: only the implementation that took it can read it.
pub type GpmSample = Box<dyn Any + Send>;

pub trait Nvml: Send + Sync {
    fn init(&self) -> NvmlResult<()>;
    fn driver_version(&self) -> NvmlResult<String>;
    fn device_count(&self) -> NvmlResult<u32>;
    /// Whether confidential computing is on.
    fn is_confidential(&self) -> NvmlResult<bool>;
    fn quantity(&self, gpu: GpuId, which: Quantity) -> NvmlResult<u32>;
    fn label(&self, gpu: GpuId, which: Label) -> NvmlResult<String>;
    fn memory(&self, gpu: GpuId) -> NvmlResult<RawMemory>;
    fn bar1(&self, gpu: GpuId) -> NvmlResult<RawMemory>;
    fn processes(&self, gpu: GpuId, kind: ProcessKind) -> NvmlResult<Vec<RawProcess>>;
    /// One answer for each query, each with its own return code.
    fn fields(&self, gpu: GpuId, queries: &[FieldQuery]) -> NvmlResult<Vec<NvmlResult<u64>>>;
    /// The legacy counter: 0 replays, 1 recoveries, 2 and 3 CRC errors.
    fn link_error_counter(&self, gpu: GpuId, link: u32, counter: u32) -> NvmlResult<u64>;
    fn gpm_sample(&self, gpu: GpuId) -> NvmlResult<GpmSample>;
    fn gpm_metrics(
        &self,
        earlier: &GpmSample,
        later: &GpmSample,
        ids: &[u32],
    ) -> NvmlResult<Vec<NvmlResult<f64>>>;
    fn fabric(&self, gpu: GpuId) -> NvmlResult<RawFabric>;
    /// The name and memory of the MIG device in `slot`. `NOT_FOUND` for an empty slot.
    fn mig_device(&self, gpu: GpuId, slot: u32) -> NvmlResult<(String, NvmlResult<RawMemory>)>;
    /// The next Xid since the first call for this GPU, without waiting. `TIMEOUT` if there is none.
    fn next_xid(&self, gpu: GpuId) -> NvmlResult<u64>;
}

impl dyn Nvml + '_ {
    pub fn field(&self, gpu: GpuId, id: u32, scope: u32) -> NvmlResult<u64> {
        self.fields(gpu, &[FieldQuery { id, scope }])?.pop().unwrap_or(Err(NvmlError::UNKNOWN))
    }
}
