//! What every poller knows of the machine around its GPU.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::host_meter::SourceChoice;
use super::kernel_meter::KernelPace;
use super::nameplate::Nameplate;
use crate::driver::Host;
use crate::sample::{GpuId, HostInfo};

pub struct Context {
    pub system: Arc<dyn Host>,
    pub host: HostInfo,
    pub nameplates: Vec<Nameplate>,
    pub watched: Vec<GpuId>,
    pub source: SourceChoice,
    /// Serial numbers and VBIOS versions are wanted.
    pub identify: bool,
    pub prefer_counters: AtomicBool,
    /// This holds for the GPUs that the scope is not on.
    pub usual_kernel_pace: Mutex<KernelPace>,
    pub traced: Mutex<Vec<GpuId>>,
}

impl Context {
    pub fn kernel_pace(&self, gpu: GpuId) -> KernelPace {
        let is_traced = self.traced.lock().contains(&gpu);
        if is_traced { KernelPace::EveryFrame } else { *self.usual_kernel_pace.lock() }
    }

    pub fn nameplate(&self, gpu: GpuId) -> Option<&Nameplate> {
        self.nameplates.iter().find(|nameplate| nameplate.id == gpu)
    }
}
