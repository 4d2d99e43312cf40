//! NVML, one method to a C function, in `nvml.h`'s units and codes.

use std::any::Any;

use crate::sample::{GpuId, Missing, Process, ProcessKind};
use crate::units::Bytes;

/// This holds an `nvmlReturn_t` other than success. A symbol that the library lacks is reported as
/// `FUNCTION_NOT_FOUND`, so that callers treat an old driver like any other refusal.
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

/// These ids name the fields that `nvmlDeviceGetFieldValues` reads.
pub mod field {
    /// The `ECC` fields count errors since the driver was loaded or the GPU was reset.
    pub const ECC_CORRECTABLE: u32 = 3;
    pub const ECC_UNCORRECTABLE: u32 = 4;
    /// GPUs from before Ampere retire damaged pages, where later ones remap rows.
    pub const RETIRED_CORRECTABLE: u32 = 29;
    pub const RETIRED_UNCORRECTABLE: u32 = 30;
    pub const RETIRING_PENDING: u32 = 31;
    /// The `SLOWED_BY` fields are running totals, in nanoseconds.
    pub const SLOWED_BY_POWER_CAP: u32 = 74;
    pub const SLOWED_BY_THERMAL_POLICY: u32 = 75;
    pub const SLOWED_BY_SOFTWARE_FOR_HEAT: u32 = 269;
    pub const SLOWED_BY_HARDWARE_FOR_HEAT: u32 = 270;
    pub const SLOWED_BY_POWER_BRAKE: u32 = 271;
    /// Millijoules since the driver was loaded.
    pub const TOTAL_ENERGY: u32 = 83;
    pub const REMAPPED_CORRECTABLE: u32 = 142;
    pub const REMAPPED_UNCORRECTABLE: u32 = 143;
    pub const REMAPPING_PENDING: u32 = 144;
    pub const REMAPPING_FAILED: u32 = 145;
    /// The value is an `nvmlDeviceGpuRecoveryAction_t`.
    pub const RECOVERY_ACTION: u32 = 230;
    /// This speed, in MB/s, stands in on drivers that lack `NVLINK_SPEED`.
    pub const NVLINK_COMMON_SPEED: u32 = 90;
    pub const NVLINK_COUNT: u32 = 91;
    pub const PCIE_REPLAYS: u32 = 94;
    pub const NVLINK_TX_KIB: u32 = 138;
    pub const NVLINK_RX_KIB: u32 = 139;
    pub const NVLINK_REPLAYS: u32 = 161;
    pub const NVLINK_RECOVERIES: u32 = 162;
    pub const NVLINK_CRC: u32 = 163;
    /// The speed is in MB/s. Some GPUs give the signalling rate, which is more than data can use.
    pub const NVLINK_SPEED: u32 = 164;
    /// The state is 0 for inactive, 1 for active, 2 for asleep, and 3 for active with traffic
    /// disabled.
    pub const NVLINK_STATE: u32 = 165;
    pub const C2C_COUNT: u32 = 170;
    pub const C2C_STATUS: u32 = 171;
    /// The speed is in MB/s.
    pub const C2C_SPEED: u32 = 172;
    pub const PCIE_CORRECTABLE: u32 = 173;
    pub const PCIE_NON_FATAL: u32 = 179;
    pub const PCIE_FATAL: u32 = 180;
    /// The two PCIe byte counters wrap at 32 bits.
    pub const PCIE_TX_BYTES: u32 = 197;
    pub const PCIE_RX_BYTES: u32 = 198;
    pub const NVLINK_TX_BYTES: u32 = 202;
    pub const NVLINK_RX_BYTES: u32 = 204;
    /// Blackwell counts successful and failed recoveries apart. Field 215 is left out because it is
    /// their sum.
    pub const NVLINK5_RECOVERIES: [u32; 2] = [213, 214];
    /// Blackwell counts damaged packets and symbols in these fields. Fields 220 and 222 are left
    /// out because they are ratios, not counts.
    pub const NVLINK5_DAMAGE: [u32; 9] = [206, 207, 208, 209, 210, 211, 212, 219, 221];
}

/// Each of these bits of [`Quantity::ClockEventReasons`] is a reason why the clock is held down.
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

/// These ids name the metrics that `nvmlGpmMetricsGet` works out. Traffic is in MiB/s.
pub mod metric {
    /// The percent of the time in which any kernel runs. `nvml.h` calls it graphics utilisation.
    pub const KERNELS_RUNNING: u32 = 1;
    /// The percent of the multiprocessors that hold a kernel.
    pub const MULTIPROCESSORS_BUSY: u32 = 2;
    /// The percent of the time in which the integer, tensor, FP64, FP32 and FP16 units work.
    pub const ARITHMETIC: [u32; 5] = [4, 5, 11, 12, 13];
    /// This is a percentage of the memory's peak rate.
    pub const VRAM_BANDWIDTH: u32 = 10;
    pub const PCIE_TX: u32 = 20;
    pub const PCIE_RX: u32 = 21;
    pub const C2C_DATA_TX: u32 = 102;
    pub const C2C_DATA_RX: u32 = 103;

    /// Returns the id of a link's RX metric, which the id of its TX metric follows. NVML numbers
    /// the links' metrics in three separate blocks.
    pub fn nvlink_rx(link: u32) -> Option<u32> {
        match link {
            0..18 => Some(62 + 2 * link),
            18..36 => Some(212 + 2 * (link - 18)),
            36..72 => Some(405 + 2 * (link - 36)),
            _ => None,
        }
    }
}

/// A query names a field and its scope, which for a link's field is the link's number.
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

/// Each variant stands for a call that takes a device and gives one `unsigned int`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    MinorNumber,
    /// The value is the upper half of `pciDeviceId`, since the lower half is the vendor.
    PciDeviceId,
    ComputeMajor,
    /// The mode is 0 for the default, 1 or 3 for exclusive, and 2 for prohibited.
    ComputeMode,
    /// The mode is 0 for none, 1 for a GPU that is passed through, 2 for a virtual GPU, and 3 or 4
    /// for the host of one.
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
    /// Each of the two window calls blocks for 20 ms, and answers in units of 1000 bytes/s.
    PcieRxWindow,
    PcieTxWindow,
    MemoryBusBits,
    MaxMemoryMegahertz,
    UtilizationPercent,
    PowerMilliwatts,
    TemperatureCelsius,
    /// State 0 is the fastest and 15 the slowest, and 32 means that the state is unknown.
    PerformanceState,
    MigEnabled,
    MaxMigDevices,
    GpmSupported,
    LinkIsActive(u32),
    /// The value is an enum and not the version itself: 5 means 3.1, and 6 means 4.0.
    LinkVersion(u32),
    /// The type is 0 for a GPU, 1 for an IBM NPU, 2 for a switch, and 255 for an unknown device.
    LinkRemoteType(u32),
    /// The value is an `nvmlGpuTopologyLevel_t`.
    CommonAncestor(GpuId),
    /// The value is the `nvmlGpuP2PStatus_t` for reading the peer's memory.
    PeerStatus(GpuId),
}

/// Each variant stands for a call that takes a device and gives a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Name,
    Uuid,
    Serial,
    VbiosVersion,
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
    /// Keeps only what the driver knows of the process, since procfs is read later, on another
    /// thread.
    pub fn into_process(self, kind: ProcessKind) -> Process {
        // WSL2 gives all ones for "not available".
        let used =
            if self.used < 1 << 48 { Ok(Bytes(self.used)) } else { Err(Missing::Unsupported) };
        Process {
            pid: self.pid,
            kind,
            used,
            identity: None,
            resident: None,
            utilization_percent: None,
            cpu_percent: None,
            awaits_lookup: true,
        }
    }
}

/// The share of one sampling period in which a process's kernels ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawProcessSample {
    pub pid: u32,
    /// This is in microseconds, on a clock of the driver's.
    pub time: u64,
    pub percent: u32,
}

/// This tells how far a GPU has got in joining an NVLink fabric. Both health fields are zero on
/// drivers that do not report them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawFabric {
    /// The state is 0 for no fabric, 1 for not started, 2 for in progress, and 3 for completed.
    pub state: u32,
    /// The status is an `nvmlReturn_t`, since joining can complete with a failure.
    pub status: u32,
    pub health_mask: u32,
    pub health_summary: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawMigDevice {
    pub name: String,
    /// The memory takes a call of its own, which can fail although the name is known.
    pub memory: NvmlResult<RawMemory>,
}

/// A sample is opaque: only the implementation that took it can read it.
pub type GpmSample = Box<dyn Any + Send>;

pub trait Nvml: Send + Sync {
    fn init(&self) -> NvmlResult<()>;
    fn driver_version(&self) -> NvmlResult<String>;
    fn device_count(&self) -> NvmlResult<u32>;
    /// Says whether confidential computing is on.
    fn is_confidential(&self) -> NvmlResult<bool>;
    fn quantity(&self, gpu: GpuId, which: Quantity) -> NvmlResult<u32>;
    fn label(&self, gpu: GpuId, which: Label) -> NvmlResult<String>;
    fn memory(&self, gpu: GpuId) -> NvmlResult<RawMemory>;
    fn bar1(&self, gpu: GpuId) -> NvmlResult<RawMemory>;
    fn processes(&self, gpu: GpuId, kind: ProcessKind) -> NvmlResult<Vec<RawProcess>>;
    /// Returns the samples taken after the driver's time `since`, or `NOT_FOUND` if there are none.
    fn process_samples(&self, gpu: GpuId, since: u64) -> NvmlResult<Vec<RawProcessSample>>;
    /// Returns one answer for each query, since a field can fail while the call succeeds.
    fn fields(&self, gpu: GpuId, queries: &[FieldQuery]) -> NvmlResult<Vec<NvmlResult<u64>>>;
    /// Reads a counter through the legacy call. Counter 0 is replays, 1 is recoveries, and 2 and 3
    /// are CRC errors.
    fn link_error_counter(&self, gpu: GpuId, link: u32, counter: u32) -> NvmlResult<u64>;
    fn gpm_sample(&self, gpu: GpuId) -> NvmlResult<GpmSample>;
    fn gpm_metrics(
        &self,
        earlier: &GpmSample,
        later: &GpmSample,
        ids: &[u32],
    ) -> NvmlResult<Vec<NvmlResult<f64>>>;
    fn fabric(&self, gpu: GpuId) -> NvmlResult<RawFabric>;
    /// Fails with `NOT_FOUND` if `slot` is empty.
    fn mig_device(&self, gpu: GpuId, slot: u32) -> NvmlResult<RawMigDevice>;
    /// Returns the next Xid since the first call for this GPU. It never waits, and fails with
    /// `TIMEOUT` if there is none.
    fn next_xid(&self, gpu: GpuId) -> NvmlResult<u64>;
}

impl dyn Nvml + '_ {
    pub fn field(&self, gpu: GpuId, id: u32, scope: u32) -> NvmlResult<u64> {
        self.fields(gpu, &[FieldQuery { id, scope }])?.pop().unwrap_or(Err(NvmlError::UNKNOWN))
    }
}
