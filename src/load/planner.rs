//! Turns a request into flows that this machine can run, or says why it cannot.

use super::budget::Budget;
use super::busy;
use super::devices::{Device, Devices};
use super::peers::Peers;
use super::plan::{FlowPlan, NumaPolicy, RunningFlow};
use super::request::{LoadRequest, MAX_FLOWS};
use super::sizing::BufferSizes;
use crate::sample::{
    Failure, FailureKind, FlowEnds, GpuId, GpuInfo, LoadId, Machine, NodeId, NumaNode, Place, Route,
};
use crate::spec::{CopySpec, Engine, HostMemory, Peer};
use crate::units::counted;

pub struct Planner<'a> {
    pub request: &'a LoadRequest,
    pub machine: &'a Machine,
    pub devices: &'a mut Devices,
    pub peers: &'a mut Peers,
    pub running: &'a [RunningFlow],
    /// This running load will have stopped before the new one starts.
    pub replaces: Option<LoadId>,
}

/// A load that has passed every check.
pub struct AdmittedLoad {
    flows: Vec<FlowEnds>,
    nodes: Vec<Option<NumaNode>>,
    sizes: BufferSizes,
}

struct ChosenRoute {
    route: Route,
    peer_refusal: Option<Failure>,
}

impl From<Route> for ChosenRoute {
    fn from(route: Route) -> Self {
        Self { route, peer_refusal: None }
    }
}

impl Planner<'_> {
    /// This makes the contexts and the peer mappings that the flows need, once every check is passed.
    pub fn plan(mut self) -> Result<Vec<FlowPlan>, Failure> {
        let AdmittedLoad { flows, nodes, sizes } = self.admit()?;
        let flows_with_nodes = flows.iter().zip(nodes);
        flows_with_nodes
            .map(|(ends, node)| self.plan_flow(*ends, node, sizes, flows.len()))
            .collect()
    }

    /// Checks that the load's GPUs are there and free, and that it fits the memory budget.
    pub fn admit(&mut self) -> Result<AdmittedLoad, Failure> {
        let flows = self.list_flows()?;
        let staying = self.running.iter().filter(|flow| !flow.belongs_to(self.replaces));
        check_flow_count(flows.len() + staying.count())?;
        let nodes: Vec<Option<NumaNode>> =
            flows.iter().map(|ends| self.numa_node(*ends)).collect::<Result<_, _>>()?;
        let mut gpus = self.machine.ids();
        gpus.retain(|gpu| flows.iter().any(|ends| ends.include(*gpu)));
        if !self.request.allow_busy {
            busy::refuse_if_busy(self.devices, &gpus)?;
        }
        let budget = Budget::measure(self.devices, &gpus, self.running, self.replaces)?;
        let sizes = BufferSizes::choose(self.request, &flows, &budget)?;
        Ok(AdmittedLoad { flows, nodes, sizes })
    }

    /// In a spec, `all` stands for the GPUs that are both watched and shown by CUDA.
    fn list_flows(&mut self) -> Result<Vec<FlowEnds>, Failure> {
        let spec = &self.request.spec;
        let named = spec.named_gpus();
        self.machine.check_watched(&named).map_err(|error| Failure::refused(error.to_string()))?;
        check_answering(self.machine, &named)?;
        if spec.single_pair() != Some(FlowEnds::WITHIN_HOST) {
            self.devices.start_cuda(self.machine)?;
        }
        for gpu in named {
            self.devices.ordinal(gpu)?;
        }
        let mut usable = self.machine.ids();
        usable.retain(|gpu| self.devices.ordinal(*gpu).is_ok());
        let flows = spec.flows(&usable);
        if flows.is_empty() {
            return Err(Failure::refused(format!(
                "{spec} has no flows, since CUDA shows {} of those being watched",
                counted(usable.len(), "GPU")
            )));
        }
        Ok(flows)
    }

    fn numa_node(&self, ends: FlowEnds) -> Result<Option<NumaNode>, Failure> {
        match self.request.spec.as_copy().and_then(|copy| copy.numa) {
            Some(wanted) => named_node(self.machine, wanted).map(Some),
            None => Ok(nearest_node(self.machine, ends)),
        }
    }

    fn plan_flow(
        &mut self,
        ends: FlowEnds,
        node: Option<NumaNode>,
        sizes: BufferSizes,
        flows_in_load: usize,
    ) -> Result<FlowPlan, Failure> {
        let spec = &self.request.spec;
        let copy = spec.as_copy();
        let source = self.open(ends.from)?;
        let destination = self.open(ends.to)?;
        let executor =
            if copy.is_some_and(CopySpec::pulls) { destination } else { source.or(destination) };
        let kernels = match executor {
            Some(device) if copy.is_some_and(|copy| needs_kernels(copy, ends)) => {
                Some(self.devices.kernels(device)?)
            }
            _ => None,
        };
        let ChosenRoute { route, peer_refusal } = match (source, destination, copy) {
            _ if ends.from == ends.to => Route::Local.into(),
            (Some(source), Some(destination), Some(copy)) => {
                // A kernel has no way to stage a copy through the host.
                let wanted = if needs_kernels(copy, ends) { Peer::On } else { copy.peer };
                self.set_up_peer_route(source, destination, wanted)?
            }
            _ => self.host_route(executor).into(),
        };
        Ok(FlowPlan {
            ends,
            size: sizes.operation,
            scratch_size: sizes.scratch(),
            route,
            peer_refusal,
            source,
            destination,
            executor,
            kernels,
            numa_policy: numa_policy(copy, node.as_ref()),
            node,
            needs: sizes.memory_needed(spec, ends),
            flows_in_load,
        })
    }

    fn open(&mut self, place: Place) -> Result<Option<Device>, Failure> {
        place.gpu().map(|gpu| self.devices.open(gpu)).transpose()
    }

    fn host_route(&self, executor: Option<Device>) -> Route {
        let info = executor.and_then(|device| self.machine.gpu(device.id));
        info.map_or(Route::Unknown, GpuInfo::host_route)
    }

    fn set_up_peer_route(
        &mut self,
        source: Device,
        destination: Device,
        wanted: Peer,
    ) -> Result<ChosenRoute, Failure> {
        let Some(info) = self.machine.gpu(source.id) else { return Ok(Route::Unknown.into()) };
        let cuda = self.devices.drivers.cuda.as_ref();
        let peer_refusal = self.peers.set_up(cuda, info, source, destination, wanted)?;
        let is_direct = wanted != Peer::Off && peer_refusal.is_none();
        let other = self.machine.gpu(destination.id);
        let route = other.map_or(Route::Unknown, |other| info.route_to(other, is_direct));
        Ok(ChosenRoute { route, peer_refusal })
    }
}

/// A GPU that gave NVML no UUID cannot be found among CUDA's devices.
fn check_answering(machine: &Machine, gpus: &[GpuId]) -> Result<(), Failure> {
    match gpus.iter().find(|gpu| machine.gpu(**gpu).is_some_and(|info| info.uuid.is_none())) {
        Some(gpu) => Err(Failure::new(FailureKind::Driver, format!("{gpu} is not answering"))),
        None => Ok(()),
    }
}

fn check_flow_count(count: usize) -> Result<(), Failure> {
    if count <= MAX_FLOWS {
        return Ok(());
    }
    Err(Failure::refused(format!(
        "this makes {count} flows, and at most {MAX_FLOWS} can run at once; narrow it with --gpus"
    )))
}

/// Managed pages move to the GPU on demand only when a kernel touches them.
fn needs_kernels(copy: &CopySpec, ends: FlowEnds) -> bool {
    copy.engine != Engine::Dma || (copy.memory == HostMemory::Managed && ends.from == Place::Host)
}

fn nodes_with_memory(machine: &Machine) -> impl Iterator<Item = &NumaNode> {
    machine.host.nodes.iter().filter(|node| node.has_memory)
}

/// Returns the node of the flow's first GPU, unless the machine has no other node to choose.
fn nearest_node(machine: &Machine, ends: FlowEnds) -> Option<NumaNode> {
    if nodes_with_memory(machine).count() < 2 {
        return None;
    }
    let nearest = machine.gpu(ends.first_gpu()?)?.node?;
    nodes_with_memory(machine).find(|node| node.id == nearest).cloned()
}

fn named_node(machine: &Machine, wanted: NodeId) -> Result<NumaNode, Failure> {
    if let Some(node) = nodes_with_memory(machine).find(|node| node.id == wanted) {
        return Ok(node.clone());
    }
    let known: Vec<String> = nodes_with_memory(machine).map(|node| node.id.to_string()).collect();
    let known = if known.is_empty() { "none".to_owned() } else { known.join(",") };
    Err(Failure::refused(format!(
        "there is no NUMA node {wanted} with memory; the nodes with memory are {known}"
    )))
}

fn numa_policy(copy: Option<&CopySpec>, node: Option<&NumaNode>) -> NumaPolicy {
    let Some(copy) = copy else { return NumaPolicy::Anywhere };
    match (copy.numa, node) {
        (Some(wanted), _) => NumaPolicy::Bound(wanted),
        (None, Some(nearest)) => NumaPolicy::Preferred(nearest.id),
        (None, None) => NumaPolicy::Anywhere,
    }
}
