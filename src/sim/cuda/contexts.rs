//! Devices, contexts, peer access and events.

use std::time::Duration;

use super::costs;
use super::outcome::TimedAnswer;
use crate::driver::cuda::{Context, CudaError, CudaResult, Event, Ordinal, Stream};
use crate::sample::PeerAccess;
use crate::sim::plan::{Defect, StartFailure};
use crate::sim::world::{ContextState, EventEntry, EventState, PeerMapping, StepEffect, World};

const DEVICE_UNAVAILABLE: CudaError = CudaError(46);
const DRIVER_MISMATCH: CudaError = CudaError(803);

#[derive(Clone, Copy)]
pub struct GpuContext {
    pub context: Context,
    pub gpu: usize,
}

impl World {
    /// Gives the time that the call takes.
    pub(super) fn init_cuda(&mut self) -> CudaResult<Duration> {
        self.send_jobs_away();
        match self.plan.start_failure() {
            Some(StartFailure::NoDevice | StartFailure::NoLibrary) => Err(CudaError::NO_LIBRARY),
            Some(StartFailure::VersionMismatch(_)) => Err(DRIVER_MISMATCH),
            Some(_) => Err(CudaError::NO_DEVICE),
            None => Ok(()),
        }?;
        self.plan.faults_now(self.now).try_for_each(|fault| match fault.defect {
            Defect::NoCudaLibrary => Err(CudaError::NO_LIBRARY),
            Defect::Fabric { .. } => Err(CudaError::SYSTEM_NOT_READY),
            _ => Ok(()),
        })?;
        if self.plan.cuda_order.is_empty() {
            return Err(CudaError::NO_DEVICE);
        }
        let again = std::mem::replace(&mut self.objects.initialised, true);
        Ok(if again { Duration::ZERO } else { costs::INIT })
    }

    fn send_jobs_away(&mut self) {
        self.jobs.give_way(!self.objects.contexts.is_empty(), self.now);
        self.jobs_changed();
    }

    pub(super) fn gpu_at(&self, device: Ordinal) -> CudaResult<usize> {
        self.plan.cuda_order.get(device.0 as usize).copied().ok_or(CudaError::INVALID_DEVICE)
    }

    pub(super) fn gpu_of(&self, context: Context) -> CudaResult<usize> {
        let state = self.objects.contexts.get(&context);
        state.map(|state| state.gpu).ok_or(CudaError::INVALID_CONTEXT)
    }

    /// Each thread has a current context of its own.
    pub(super) fn current(&mut self) -> CudaResult<GpuContext> {
        let context = self.thread().context.ok_or(CudaError::INVALID_CONTEXT)?;
        Ok(GpuContext { context, gpu: self.gpu_of(context)? })
    }

    pub(super) fn owner_of(&self, stream: Stream) -> CudaResult<GpuContext> {
        let queue = self.streams.get(&stream);
        queue
            .and_then(|queue| Some(GpuContext { context: queue.context?, gpu: queue.gpu }))
            .ok_or(CudaError::INVALID_HANDLE)
    }

    pub(super) fn retain(&mut self, device: Ordinal) -> CudaResult<TimedAnswer<Context>> {
        let gpu = self.gpu_at(device)?;
        if self.plan.is_lost(gpu, self.now) {
            return Err(DEVICE_UNAVAILABLE);
        }
        let mut contexts = self.objects.contexts.iter_mut();
        if let Some((context, state)) = contexts.find(|(_, state)| state.gpu == gpu) {
            state.retained += 1;
            return Ok(TimedAnswer { answer: *context, time: Duration::ZERO });
        }
        self.send_jobs_away();
        self.take_memory(gpu, self.plan.card.context)?;
        let context = Context(self.objects.new_handle());
        self.objects.contexts.insert(context, ContextState { gpu, retained: 1 });
        self.objects.contexts_created += 1;
        self.send_jobs_away();
        Ok(TimedAnswer { answer: context, time: costs::CREATE_CONTEXT })
    }

    /// Returns the GPU if a release now would destroy its context.
    pub(super) fn last_retained(&self, device: Ordinal) -> CudaResult<Option<usize>> {
        let gpu = self.gpu_at(device)?;
        let mut contexts = self.objects.contexts.values();
        Ok(contexts.any(|state| state.gpu == gpu && state.retained == 1).then_some(gpu))
    }

    pub(super) fn release(&mut self, device: Ordinal) -> CudaResult<()> {
        let gpu = self.gpu_at(device)?;
        let found = self.objects.contexts.iter_mut().find(|(_, state)| state.gpu == gpu);
        let (&context, state) = found.ok_or(CudaError::INVALID_CONTEXT)?;
        state.retained -= 1;
        if state.retained == 0 {
            self.destroy_context(context, gpu);
            self.send_jobs_away();
        }
        Ok(())
    }

    pub(super) fn can_reach(&self, gpu: usize, peer: usize) -> bool {
        gpu != peer && self.plan.peer_access(gpu, peer, self.now) == PeerAccess::Allowed
    }

    pub(super) fn enable_peer(&mut self, peer: Context) -> CudaResult<()> {
        let (gpu, peer) = (self.current()?.gpu, self.gpu_of(peer)?);
        let mapping = PeerMapping { from: gpu, to: peer };
        if !self.can_reach(gpu, peer) {
            return Err(CudaError::PEER_UNSUPPORTED);
        }
        if self.objects.peers.contains(&mapping) {
            return Err(CudaError::PEER_ALREADY_ENABLED);
        }
        self.plan.pair_defects(gpu, peer, self.now).try_for_each(|defect| match defect {
            Defect::PeerMapFails(code) => Err(CudaError(*code)),
            _ => Ok(()),
        })?;
        let needs_slots = self.plan.nvlink.switches == 0 && !self.are_paired(gpu, peer);
        if needs_slots && !(self.has_free_peer_slot(gpu) && self.has_free_peer_slot(peer)) {
            return Err(CudaError::TOO_MANY_PEERS);
        }
        self.objects.peers.insert(mapping);
        Ok(())
    }

    fn are_paired(&self, one: usize, other: usize) -> bool {
        self.objects.peers.contains(&PeerMapping { from: one, to: other })
            || self.objects.peers.contains(&PeerMapping { from: other, to: one })
    }

    /// A pair takes a slot on both of its GPUs, whichever way it is mapped.
    fn has_free_peer_slot(&self, gpu: usize) -> bool {
        let taken = self.plan.gpus().filter(|other| self.are_paired(gpu, *other)).count();
        taken < self.plan.pcie.peer_slots
    }

    pub(super) fn disable_peer(&mut self, peer: Context) -> CudaResult<()> {
        let mapping = PeerMapping { from: self.current()?.gpu, to: self.gpu_of(peer)? };
        self.objects.peers.remove(&mapping).then_some(()).ok_or(CudaError::PEER_NOT_ENABLED)
    }

    pub(super) fn record(&mut self, event: Event, stream: Stream) -> CudaResult<()> {
        let context = self.owner_of(stream)?.context;
        let number = self.objects.new_handle();
        let found = self.objects.events.get_mut(&event).filter(|entry| entry.context == context);
        found.ok_or(CudaError::INVALID_HANDLE)?.state = EventState::Pending(number);
        self.enqueue(stream, None, StepEffect::Record { event, number });
        Ok(())
    }

    pub(super) fn event(&self, event: Event) -> CudaResult<&EventEntry> {
        self.objects.events.get(&event).ok_or(CudaError::INVALID_HANDLE)
    }

    pub(super) fn elapsed(&self, start: Event, end: Event) -> CudaResult<Duration> {
        let (start, end) = (self.event(start)?, self.event(end)?);
        match (start.state, end.state) {
            _ if start.context != end.context => Err(CudaError::INVALID_HANDLE),
            (EventState::Done(start), EventState::Done(end)) => Ok(end.since(start)),
            (EventState::Fresh, _) | (_, EventState::Fresh) => Err(CudaError::INVALID_HANDLE),
            _ => Err(CudaError::NOT_READY),
        }
    }
}
