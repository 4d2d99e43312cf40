//! A stream's queue of work.

use std::collections::VecDeque;
use std::time::Duration;

use super::contents::ContentTag;
use super::network::{Network, TransferRoute};
use super::sharing::LinkFlow;
use super::work::GpuWork;
use crate::driver::Address;
use crate::driver::cuda::{Context, CudaError, Event, Stream};
use crate::sim::plan::{KernelKind, KernelLoad};
use crate::units::{Bytes, Moment, Rate, whole};

/// This describes what one copy or kernel asks of the links.
#[derive(Clone, Copy, PartialEq)]
pub struct LinkWork {
    pub route: TransferRoute,
    pub size: Bytes,
    /// This time is spent whatever the size.
    pub fixed: Duration,
    /// This kind of work can reach only this share of the path's rate.
    pub share: f64,
    /// Something other than the links, such as the CPU's copying, holds the work to this rate.
    pub most: Rate,
    /// A copy engine does the work if this is `None`.
    pub kernel: Option<KernelKind>,
}

impl LinkWork {
    pub fn new(route: TransferRoute, size: Bytes, fixed: Duration) -> Self {
        Self {
            route,
            size: size.max(Bytes(1)),
            fixed,
            share: 1.0,
            most: Rate::gb(1e5),
            kernel: None,
        }
    }

    /// The fixed cost becomes a lower rate, so that a run of small copies is a single flow.
    pub(super) fn flow(&self, network: &mut Network) -> LinkFlow {
        let path = network.path(self.route);
        let (size, peak) = (self.size.as_f64(), (path.alone * self.share).min(self.most));
        LinkFlow::new(path, Rate(size / (self.fixed.as_secs_f64() + size / peak.0)))
    }
}

/// A step takes effect only when it ends, so a caller that reads too early finds the old bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepEffect {
    Nothing,
    Copy {
        to: Address,
        from: Address,
        size: Bytes,
    },
    Write {
        to: Address,
        size: Bytes,
        tag: ContentTag,
    },
    Sum {
        sum: Address,
        from: Address,
        size: Bytes,
    },
    Chase {
        position: Address,
        buffer: Address,
        steps: u64,
    },
    /// The number tells this record of the event from later ones.
    Record {
        event: Event,
        number: u64,
    },
    Fail(CudaError),
}

pub(super) struct QueuedStep {
    pub work: Option<LinkWork>,
    pub effect: StepEffect,
    /// Identical steps in a row are kept as one.
    pub times: u64,
}

pub(super) struct RunningStep {
    pub flow: LinkFlow,
    pub kernel: Option<KernelKind>,
    /// This many bytes were left at `since`.
    pub left: f64,
    pub since: Moment,
}

impl RunningStep {
    pub(super) fn end_at(&self, rate: Rate) -> Moment {
        if rate.0 > 0.0 {
            self.since + Duration::from_nanos(whole(self.left / rate.0 * 1e9))
        } else {
            Moment::NEVER
        }
    }
}

pub struct StreamQueue {
    pub id: Stream,
    pub gpu: usize,
    /// This is `None` once the stream is destroyed, or if the driver made it for itself. Such a
    /// queue goes when it is empty.
    pub context: Option<Context>,
    pub(super) steps: VecDeque<QueuedStep>,
    pub(super) running: Option<RunningStep>,
    pub(super) due: Moment,
}

impl StreamQueue {
    pub(super) fn new(id: Stream, gpu: usize, context: Option<Context>) -> Self {
        Self { id, gpu, context, steps: VecDeque::new(), running: None, due: Moment::NEVER }
    }

    pub(super) fn push(&mut self, work: Option<LinkWork>, effect: StepEffect) {
        let last_is_first = self.steps.len() == 1;
        match (self.steps.back_mut(), work) {
            (Some(last), Some(work)) if last.work == Some(work) && last.effect == effect => {
                last.times += 1;
                if let Some(running) = self.running.as_mut().filter(|_| last_is_first) {
                    running.left += work.size.as_f64();
                    self.update_due();
                }
            }
            _ => self.steps.push_back(QueuedStep { work, effect, times: 1 }),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Counts the events that are queued behind unfinished work.
    pub fn pending_events(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step.effect, StepEffect::Record { .. })).count()
    }

    /// Returns what the stream asks of its GPU while it is busy.
    pub(super) fn gpu_work(&self) -> GpuWork {
        let kernel = self.running.as_ref().and_then(|running| running.kernel);
        GpuWork::steady(kernel.map_or(KernelLoad::default(), KernelKind::load), 1.0)
    }

    /// Says whether any queued work has an address in the range.
    pub fn uses(&self, start: Address, size: Bytes) -> bool {
        let range = start..start + size;
        self.steps.iter().any(|step| match step.effect {
            StepEffect::Copy { to: one, from: other, .. }
            | StepEffect::Sum { sum: one, from: other, .. }
            | StepEffect::Chase { position: one, buffer: other, .. } => {
                range.contains(&one) || range.contains(&other)
            }
            StepEffect::Write { to, .. } => range.contains(&to),
            StepEffect::Nothing | StepEffect::Record { .. } | StepEffect::Fail(_) => false,
        })
    }

    pub(super) fn flow(&mut self) -> Option<&mut LinkFlow> {
        self.running.as_mut().map(|running| &mut running.flow)
    }

    /// Books the progress so far, before the rate changes.
    pub(super) fn book_progress(&mut self, now: Moment) {
        if let Some(running) = &mut self.running {
            let done = running.flow.gets.0 * now.since(running.since).as_secs_f64();
            (running.left, running.since) = ((running.left - done).max(0.0), now);
        }
    }

    pub(super) fn update_due(&mut self) {
        let running = self.running.as_ref();
        self.due = running.map_or(Moment::NEVER, |running| running.end_at(running.flow.gets));
    }
}
