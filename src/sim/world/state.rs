//! The world's data. The other files of this module add what it does.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread::{self, ThreadId};

use super::jobs::Jobs;
use super::memory::ProcessMemory;
use super::meters::Meters;
use super::network::Network;
use super::objects::CudaObjects;
use super::port_meters::PortMeters;
use super::queue::StreamQueue;
use super::sharing::LinkFlow;
use super::work::{GpuWork, WorkMeter};
use crate::driver::cuda::{Context, Stream};
use crate::sample::NodeId;
use crate::sim::plan::Plan;
use crate::units::Moment;

/// The system and CUDA keep these settings for each thread.
#[derive(Default)]
pub struct ThreadState {
    pub context: Option<Context>,
    pub memory_node: Option<NodeId>,
    pub cpu_node: NodeId,
}

pub struct World {
    pub plan: Arc<Plan>,
    pub now: Moment,
    pub meters: Meters,
    /// Each GPU has one.
    pub work_meters: Vec<WorkMeter>,
    pub port_meters: PortMeters,
    pub memory: ProcessMemory,
    pub objects: CudaObjects,
    pub jobs: Jobs,
    pub streams: BTreeMap<Stream, StreamQueue>,
    /// For each fault of each GPU, this counts the Xids that were delivered or that came before
    /// anyone listened.
    pub xids_seen: BTreeMap<usize, Vec<u64>>,
    threads: HashMap<ThreadId, ThreadState>,
    pub(super) network: Network,
    pub(super) job_flows: Vec<LinkFlow>,
    /// The jobs give each GPU this work.
    pub(super) job_work: Vec<GpuWork>,
    /// This is set when the flows change, so that many changes cost only one sharing out of the
    /// links.
    pub(super) needs_sharing_out: bool,
    pub(super) next_finish: Moment,
    pub(super) next_job_change: Moment,
    pub(super) next_fault_edge: Moment,
}

impl World {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self {
            now: Moment::START,
            meters: Meters::new(&plan),
            work_meters: vec![WorkMeter::default(); plan.count],
            port_meters: PortMeters::new(&plan),
            memory: ProcessMemory::new(plan.count),
            objects: CudaObjects::default(),
            jobs: Jobs::new(&plan),
            streams: BTreeMap::new(),
            xids_seen: BTreeMap::new(),
            threads: HashMap::new(),
            network: Network::new(Arc::clone(&plan), Moment::START),
            job_flows: Vec::new(),
            job_work: vec![GpuWork::default(); plan.count],
            needs_sharing_out: false,
            next_finish: Moment::NEVER,
            next_job_change: Moment::START,
            next_fault_edge: Moment::START,
            plan,
        }
    }

    pub fn thread(&mut self) -> &mut ThreadState {
        self.threads.entry(thread::current().id()).or_default()
    }

    /// Returns the node that the calling thread's new pages come from.
    pub fn home_node(&mut self) -> NodeId {
        let thread = self.thread();
        thread.memory_node.unwrap_or(thread.cpu_node)
    }
}
