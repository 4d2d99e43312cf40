//! The CUDA driver, one method to a C function, in `cuda.h`'s codes.
//!
//! As in C, most calls act on the calling thread's current context.

use std::fmt;
use std::time::Duration;

use super::address::Address;
use crate::sample::{Failure, FailureKind, NodeId, PoolUse};
use crate::units::Bytes;

/// This holds a `CUresult` other than success. It stays a number, since newer drivers add codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaError(pub u32);

impl CudaError {
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NO_DEVICE: Self = Self(100);
    pub const INVALID_DEVICE: Self = Self(101);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const MAP_FAILED: Self = Self(205);
    pub const PEER_UNSUPPORTED: Self = Self(217);
    pub const NO_JIT_COMPILER: Self = Self(221);
    pub const INVALID_HANDLE: Self = Self(400);
    pub const NOT_READY: Self = Self(600);
    pub const ILLEGAL_ADDRESS: Self = Self(700);
    pub const PEER_ALREADY_ENABLED: Self = Self(704);
    pub const PEER_NOT_ENABLED: Self = Self(705);
    pub const TOO_MANY_PEERS: Self = Self(711);
    pub const LAUNCH_FAILED: Self = Self(719);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const SYSTEM_NOT_READY: Self = Self(802);
    /// These two are not CUDA's codes. They say that the library, or a function of it, is missing.
    pub const NO_LIBRARY: Self = Self(u32::MAX);
    pub const NO_FUNCTION: Self = Self(u32::MAX - 1);

    /// A sticky error leaves the process unable to do any more CUDA work.
    pub fn is_sticky(self) -> bool {
        matches!(self.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }

    fn meaning(self) -> &'static str {
        match self.0 {
            1 => "invalid value",
            2 => "out of memory",
            34 => "a stub library was loaded in place of the driver's libcuda",
            46 => "the GPU is unavailable, perhaps held by another process in exclusive mode",
            100 => "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES",
            205 => "mapping failed",
            214 => "uncorrectable ECC error",
            217 => "peer access is not supported between these GPUs",
            218 | 222 => "the driver rejected the kernel",
            220 => "uncorrectable NVLink error",
            221 => {
                "the driver's PTX compiler, libnvidia-ptxjitcompiler, is missing; engine=dma needs \
                 none"
            }
            700 => "illegal address",
            711 => {
                "too many peers: without NVSwitch a GPU has 8 peer slots, shared with every other \
                 program on it, and VMM is not known to lift the limit"
            }
            719 => "the GPU failed while running the work",
            801 => "not supported on this GPU or driver",
            802 => "the NVLink fabric is not ready; check `systemctl status nvidia-fabricmanager`",
            803 | 804 => "libcuda and the kernel driver are of different versions",
            810 => "the MPS server has ended this client",
            _ => "see CUresult in cuda.h",
        }
    }

    /// Turns the error into the failure of a load that was `doing` something. A call that the
    /// driver or the GPU lacks counts as a refusal, since nothing is broken.
    pub fn during(self, doing: &str) -> Failure {
        let lacking = [Self::NO_FUNCTION, Self::NOT_SUPPORTED].contains(&self);
        let kind = if lacking { FailureKind::Refused } else { FailureKind::Failed };
        Failure { cuda_code: Some(self.0), ..Failure::new(kind, format!("{doing}: {self}")) }
    }
}

/// Says whether the process can do no more CUDA work after this failure.
pub fn poisons(failure: &Failure) -> bool {
    failure.cuda_code.is_some_and(|code| CudaError(code).is_sticky())
}

impl fmt::Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NO_LIBRARY => f.write_str(
                "libcuda.so.1 was not found; in a container, add the `compute` driver capability",
            ),
            Self::NO_FUNCTION => f.write_str("this driver is too old to have the call"),
            _ => write!(f, "CUDA error {} ({})", self.0, self.meaning()),
        }
    }
}

pub type CudaResult<T> = Result<T, CudaError>;

/// CUDA numbers the devices in an order of its own, which need not be NVML's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ordinal(pub u32);

macro_rules! handles {
    ($($name:ident),*) => { $(
        /// A handle's number means something only to the driver that gave it out, which refuses
        /// one that it does not know or that has been destroyed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u64);
    )* };
}
handles!(Context, Stream, Event, Module, Pool, Physical);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyKind {
    HostToDevice,
    DeviceToHost,
    OnDevice,
    /// The copy is staged through the host unless peer access is enabled.
    Peer {
        to: Context,
        from: Context,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub kind: CopyKind,
    pub to: Address,
    pub from: Address,
    pub size: Bytes,
}

/// Each variant is a kernel of `assets/kernels/kernels.cu`, with its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Copy {
        to: Address,
        from: Address,
        size: Bytes,
    },
    /// Adds the 64-bit words of `from` to the word at `sum`.
    Read {
        sum: Address,
        from: Address,
        size: Bytes,
    },
    Link {
        buffer: Address,
        nodes: u64,
    },
    /// Follows the chain from the node named at `position`, and leaves the last node there.
    Chase {
        position: Address,
        buffer: Address,
        steps: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Device(Ordinal),
    Host,
    /// This needs CUDA 12.2.
    Node(NodeId),
}

/// A stream or an event serves one thread at a time. Memory that queued work uses is closed to the
/// CPU until `is_complete` or `synchronize` has shown that the work has ended.
pub trait Cuda: Send + Sync {
    /// Makes no context, and may be called again.
    fn init(&self) -> CudaResult<()>;
    fn device_count(&self) -> CudaResult<u32>;
    /// Returns the UUID as NVML spells it, `GPU-…`, so that the two libraries' devices can be
    /// matched. A MIG device gives its parent's.
    fn device_uuid(&self, device: Ordinal) -> CudaResult<String>;
    fn can_access_peer(&self, device: Ordinal, peer: Ordinal) -> CudaResult<bool>;

    fn retain_context(&self, device: Ordinal) -> CudaResult<Context>;
    fn release_context(&self, device: Ordinal) -> CudaResult<()>;
    fn set_context(&self, context: Context) -> CudaResult<()>;
    /// Lets the current context reach `peer`'s plain allocations.
    fn enable_peer(&self, peer: Context) -> CudaResult<()>;
    fn disable_peer(&self, peer: Context) -> CudaResult<()>;
    fn free_memory(&self) -> CudaResult<Bytes>;

    fn alloc(&self, size: Bytes) -> CudaResult<Address>;
    fn alloc_managed(&self, size: Bytes) -> CudaResult<Address>;
    fn free(&self, start: Address) -> CudaResult<()>;
    fn alloc_pinned(&self, size: Bytes, write_combined: bool) -> CudaResult<Address>;
    fn free_pinned(&self, start: Address) -> CudaResult<()>;
    /// Page-locks the whole of a buffer from `Host::map`.
    fn register(&self, start: Address, size: Bytes) -> CudaResult<()>;
    fn unregister(&self, start: Address) -> CudaResult<()>;
    /// Returns the address at which kernels reach page-locked host memory, which may differ from
    /// the CPU's.
    fn device_address(&self, start: Address) -> CudaResult<Address>;

    fn create_stream(&self) -> CudaResult<Stream>;
    fn destroy_stream(&self, stream: Stream) -> CudaResult<()>;
    fn synchronize(&self, stream: Stream) -> CudaResult<()>;
    fn create_event(&self) -> CudaResult<Event>;
    fn destroy_event(&self, event: Event) -> CudaResult<()>;
    fn record(&self, event: Event, stream: Stream) -> CudaResult<()>;
    fn is_complete(&self, event: Event) -> CudaResult<bool>;
    /// The time is zero if `end` came first.
    fn elapsed(&self, start: Event, end: Event) -> CudaResult<Duration>;

    fn copy(&self, transfer: Transfer, stream: Stream) -> CudaResult<()>;
    fn fill(&self, start: Address, size: Bytes, byte: u8, stream: Stream) -> CudaResult<()>;
    fn prefetch(&self, start: Address, size: Bytes, to: Location, stream: Stream)
    -> CudaResult<()>;
    fn load_kernels(&self) -> CudaResult<Module>;
    fn unload_kernels(&self, module: Module) -> CudaResult<()>;
    fn launch(&self, module: Module, kernel: Kernel, stream: Stream) -> CudaResult<()>;

    fn create_pool(&self, device: Ordinal) -> CudaResult<Pool>;
    fn destroy_pool(&self, pool: Pool) -> CudaResult<()>;
    fn set_release_threshold(&self, pool: Pool, keep: Bytes) -> CudaResult<()>;
    fn trim_pool(&self, pool: Pool) -> CudaResult<()>;
    fn pool_use(&self, pool: Pool) -> CudaResult<PoolUse>;
    fn alloc_from_pool(&self, pool: Pool, size: Bytes, stream: Stream) -> CudaResult<Address>;
    fn free_to_pool(&self, start: Address, stream: Stream) -> CudaResult<()>;

    fn vmm_granularity(&self, device: Ordinal) -> CudaResult<Bytes>;
    fn vmm_reserve(&self, size: Bytes) -> CudaResult<Address>;
    fn vmm_unreserve(&self, start: Address, size: Bytes) -> CudaResult<()>;
    fn vmm_create(&self, device: Ordinal, size: Bytes) -> CudaResult<Physical>;
    fn vmm_release(&self, memory: Physical) -> CudaResult<()>;
    fn vmm_map(&self, start: Address, size: Bytes, memory: Physical) -> CudaResult<()>;
    fn vmm_allow(&self, start: Address, size: Bytes, device: Ordinal) -> CudaResult<()>;
    fn vmm_unmap(&self, start: Address, size: Bytes) -> CudaResult<()>;
}
