//! Reads the machine: a poller thread for each GPU, so that one stuck GPU holds up no other.

mod context;
mod discover;
mod discover_links;
mod gpm;
mod handle;
mod health;
mod host;
mod host_meter;
mod kernel_meter;
mod link_health;
mod link_meter;
mod nameplate;
mod network;
mod pci;
mod pcie_counters;
mod pcie_windows;
mod poller;
mod presence;
mod process_details;
mod process_list;
mod process_meter;
pub mod procfs;
mod refresh;
mod schedule;
mod scope;
mod select;
mod sensors;
mod slot;
mod startup;
mod trace_probe;
mod trouble;
mod turns;
mod unlisted;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub use host::host_name;
pub use host_meter::SourceChoice;
pub use network::{GpuAddress, NetworkReading, NetworkWatch};
pub use select::{Selection, SelectionError, SelectionSyntaxError};
pub use slot::PollDepth;

use self::context::Context;
use self::handle::{DriverAccess, GpuHandle};
use self::kernel_meter::KernelPace;
use self::nameplate::Nameplate;
use self::process_details::ProcessDetails;
use self::scope::ScopeThreads;
use self::slot::{RequestNumber, Slot};
use self::startup::{START_PATIENCE, StartedDriver};
use self::turns::HUNG_AFTER;
use crate::driver::Drivers;
use crate::runtime::{Clock, Mailbox};
use crate::sample::{
    DriverTrouble, GpuFrame, GpuId, GpuInfo, HostInfo, NetworkInfo, NodeMemory, Record,
    ScopeRequest, UnlistedGpu,
};

/// Even a reader who needs fresh frames waits no longer than this for a driver that is only slow.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Driver(#[from] DriverTrouble),
    #[error("{0}")]
    Selection(SelectionError),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
}

/// How long a sample may wait for GPUs that are slow to answer.
#[derive(Clone, Copy, Debug)]
pub enum Freshness {
    /// Every GPU is polled afresh, to this depth, and waited for.
    Required(PollDepth),
    /// A GPU that has not answered within this time is shown with its last answer.
    Within(Duration),
}

pub struct Sampled {
    pub gpus: Vec<GpuFrame>,
    pub network: NetworkReading,
    /// Some GPU is still working on its answer.
    pub is_incomplete: bool,
}

struct PolledGpus {
    frames: Vec<GpuFrame>,
    is_incomplete: bool,
}

/// The pollers stop when this is dropped.
pub struct Collector {
    clock: Arc<dyn Clock>,
    context: Arc<Context>,
    host: HostInfo,
    slots: Vec<Arc<Slot>>,
    process_details: ProcessDetails,
    scope: ScopeThreads,
    network: NetworkWatch,
}

impl Collector {
    /// Starts the driver and discovers the GPUs. One whose call hangs is left stale.
    pub fn start(
        drivers: &Drivers,
        selection: &Selection,
        source: SourceChoice,
        identify: bool,
    ) -> Result<Self, StartError> {
        let StartedDriver { gpu_count, mut host } = startup::start_driver(drivers)??;
        let access = DriverAccess::new(drivers);
        let mut gpus: Vec<GpuHandle> =
            (0..gpu_count).map(|index| GpuHandle::new(GpuId(index), Arc::clone(&access))).collect();
        let nameplates = startup::read_nameplates(drivers.clock.as_ref(), &gpus)?;
        let watched = selection.resolve(&nameplates).map_err(StartError::Selection)?;
        gpus.retain(|gpu| watched.contains(&gpu.id));
        host.virtual_machine |= nameplates.iter().any(|gpu| gpu.is_in_guest);
        host.unwatched_gpus = nameplates.len() - gpus.len();
        host.unwatched_mig_gpus =
            nameplates.iter().filter(|gpu| gpu.is_mig && !watched.contains(&gpu.id)).count();

        let mut collector = Self {
            clock: Arc::clone(&drivers.clock),
            slots: gpus.into_iter().map(|gpu| Arc::new(Slot::new(gpu))).collect(),
            process_details: ProcessDetails::start(drivers, host.sees_all_processes)?,
            scope: ScopeThreads::default(),
            network: NetworkWatch::start(drivers, &host, gpu_addresses(&nameplates))?,
            context: Arc::new(Context {
                system: Arc::clone(&drivers.host),
                host: host.clone(),
                nameplates,
                watched,
                source,
                identify,
                prefer_counters: false.into(),
                usual_kernel_pace: KernelPace::EveryFrame.into(),
                traced: Vec::new().into(),
            }),
            host,
        };
        collector.start_pollers()?;
        if selection.is_all() {
            collector.host.unlisted_gpus = collector.find_unlisted_gpus()?;
        }
        let deadline = collector.clock.now() + START_PATIENCE;
        collector.slots.iter().for_each(|slot| slot.wait_for_description(deadline));
        Ok(collector)
    }

    fn start_pollers(&self) -> std::io::Result<()> {
        for slot in &self.slots {
            let (context, slot) = (Arc::clone(&self.context), Arc::clone(slot));
            let name = format!("poll-{}", slot.gpu.id);
            self.clock.spawn(&name, Box::new(move || poller::run(&context, &slot)))?;
        }
        Ok(())
    }

    /// The driver's files about a broken GPU may block, so they too are read in the background.
    fn find_unlisted_gpus(&self) -> std::io::Result<Option<Vec<UnlistedGpu>>> {
        let context = Arc::clone(&self.context);
        let search = startup::in_background(self.clock.as_ref(), move || {
            unlisted::find(context.system.as_ref(), &context.host, &context.nameplates)
        })?;
        let deadline = self.clock.now() + HUNG_AFTER;
        Ok(self.clock.wait_for(search.signal(), deadline, || search.take()).flatten())
    }

    pub fn host(&self) -> &HostInfo {
        &self.host
    }

    /// The GPUs as now known. A description changes when a link does, or when the driver answers
    /// what it had refused.
    pub fn gpus(&self) -> Vec<Arc<GpuInfo>> {
        self.slots.iter().map(|slot| slot.description()).collect()
    }

    /// The ports as now known. There is no description until they have been looked for.
    pub fn network(&self) -> Option<Arc<NetworkInfo>> {
        self.network.latest().info
    }

    /// Polls every GPU and every port, and names the processes. It never waits for a call that has hung.
    pub fn sample(&self, freshness: Freshness) -> Sampled {
        let slots: Vec<&Slot> = self.slots.iter().map(AsRef::as_ref).collect();
        let wants_everything =
            matches!(freshness, Freshness::Required(depth) if depth >= PollDepth::Everything);
        self.network.ask(wants_everything);
        let PolledGpus { frames: mut gpus, is_incomplete } = self.poll(&slots, freshness);
        self.process_details.annotate(&self.gpus(), &mut gpus);
        let network = if wants_everything { self.network.fresh() } else { self.network.latest() };
        Sampled { gpus, network, is_incomplete }
    }

    /// Polls some GPUs afresh, for a measurement. Their processes are not named.
    pub fn read(&self, gpus: &[GpuId]) -> Vec<GpuFrame> {
        let slots = self.slots.iter().map(AsRef::as_ref);
        let slots: Vec<&Slot> = slots.filter(|slot| gpus.contains(&slot.gpu.id)).collect();
        self.poll(&slots, Freshness::Required(PollDepth::Usual)).frames
    }

    fn poll(&self, slots: &[&Slot], freshness: Freshness) -> PolledGpus {
        let (requests, patience): (Vec<RequestNumber>, Duration) = match freshness {
            Freshness::Required(depth) => {
                (slots.iter().map(|slot| slot.ask_afresh(depth)).collect(), LONGEST_WAIT)
            }
            Freshness::Within(patience) => {
                (slots.iter().map(|slot| slot.ask_unless_busy()).collect(), patience)
            }
        };
        let deadline = self.clock.now() + patience.min(LONGEST_WAIT);
        let mut is_incomplete = false;
        for (slot, request) in slots.iter().zip(requests) {
            is_incomplete |= !slot.wait_for_answer(request, deadline);
        }
        PolledGpus { frames: slots.iter().map(|slot| slot.latest_frame()).collect(), is_incomplete }
    }

    /// GPM lags by up to 100 ms, too much for a short test. While this is on, a source that was
    /// chosen automatically gives way to the byte counters where there are any.
    pub fn prefer_counters(&self, prefer: bool) {
        self.context.prefer_counters.store(prefer, Ordering::Relaxed);
    }

    /// Reads the kernels' share seldom while a job is steady, except on GPUs that the scope is on.
    pub fn spare_kernel_readings(&self) {
        *self.context.usual_kernel_pace.lock() = KernelPace::Sparing;
    }

    /// Stops the scope, and starts it afresh on the GPUs that are asked for. It never waits.
    pub fn set_scope(&self, request: &ScopeRequest, records: &Mailbox<Record>) {
        self.context.traced.lock().clone_from(&request.gpus);
        self.scope.set(request, &self.slots, self.context.source, records);
    }

    pub fn node_memory(&self) -> Vec<NodeMemory> {
        host::node_memory(self.context.system.as_ref(), &self.host.nodes)
    }
}

/// GPUs that `--gpus` leaves out are included, or a port beside one of them would seem to belong to
/// a GPU that is far away.
fn gpu_addresses(nameplates: &[Nameplate]) -> Vec<GpuAddress> {
    let addresses = nameplates
        .iter()
        .filter_map(|gpu| Some(GpuAddress { id: gpu.id, bus_id: gpu.bus_id.clone()? }));
    addresses.collect()
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.slots.iter().for_each(|slot| slot.close());
    }
}
