//! Runs an allocation load. Each cycle allocates a set of buffers, writes them, and frees them.

use std::collections::VecDeque;
use std::time::Duration;

use super::allocator::GpuAllocator;
use super::buffer::{FlowBuffer, make_scratch};
use super::buffer_range::BufferRange;
use super::early_end::{FlowResult, OrFail};
use super::resources::{DeviceStream, FlowResources};
use super::staging::Scratch;
use super::task::FlowTask;
use super::verify;
use crate::driver::cuda::{CudaResult, Event, Pool};
use crate::driver::{Address, Content};
use crate::load::control::SetupGuard;
use crate::load::report::FlowSample;
use crate::sample::{AllocStats, Failure, Place, PoolUse};
use crate::spec::{AllocSpec, Keep, LoadSpec};
use crate::units::{Bytes, Moment, Rate};

/// A load rests between cycles, so that a monitor mostly sees what a pool keeps rather than what it
/// uses.
const REST: Duration = Duration::from_millis(20);
/// This is long enough to see the effect of a trim before the next cycle takes the memory again.
const REST_AFTER_TRIM: Duration = Duration::from_secs(2);
/// Percentiles are over this many of the latest operations.
const KEPT_LATENCIES: usize = 4096;
/// A verification reads back this much from the start of each buffer.
const VERIFIED_SIZE: Bytes = Bytes::kib(64);
const ALLOCATING: &str = "an allocation";
const WRITING: &str = "writing the buffers";

pub(super) fn run(
    resources: &FlowResources<'_>,
    spec: &AllocSpec,
    setup: SetupGuard<'_>,
) -> FlowResult<()> {
    let mut allocation_loop = AllocationLoop::new(resources, spec)?;
    allocation_loop.warm_up()?;
    let end = resources.task.start_with_other_flows(setup)?;
    allocation_loop.run_until(end)
}

struct TimedAllocation {
    start: Address,
    /// This is the time that allocating took, and later that of freeing too.
    time: Duration,
}

struct AllocationLoop<'a> {
    task: &'a FlowTask,
    resources: &'a FlowResources<'a>,
    stream: DeviceStream,
    allocator: GpuAllocator<'a>,
    buffer_size: Bytes,
    buffer_count: usize,
    scratch: Scratch,
    writing_started: Event,
    writing_ended: Event,
    /// The pool was last given this release threshold.
    threshold: Option<Keep>,
    latencies: VecDeque<Duration>,
    cycles: u64,
    trims_seen: u64,
}

impl<'a> AllocationLoop<'a> {
    fn new(resources: &'a FlowResources<'a>, spec: &AllocSpec) -> FlowResult<Self> {
        let task = resources.task;
        let plan = &task.plan;
        let device =
            plan.executor.ok_or_else(|| Failure::refused("allocation loads run on a GPU"))?;
        let stream = resources.new_stream(device)?;
        let allocator = GpuAllocator::new(resources, spec.allocator, stream, plan.size)?;
        let scratch = make_scratch(resources, device)?;
        // The buffers come and go, so the flow reports what they take at their fullest.
        let on_gpu = plan.needs.iter().filter(|need| need.place != Place::Host);
        task.report.lock().held_memory.extend(on_gpu);
        Ok(Self {
            task,
            resources,
            stream,
            allocator,
            buffer_size: plan.size,
            buffer_count: spec.count as usize,
            scratch,
            writing_started: resources.new_event(device)?,
            writing_ended: resources.new_event(device)?,
            threshold: None,
            latencies: VecDeque::new(),
            cycles: 0,
            trims_seen: 0,
        })
    }

    /// The first cycle is verified, and its times are left out of the later percentiles.
    fn warm_up(&mut self) -> FlowResult<()> {
        self.cycle(true)?;
        self.latencies.clear();
        Ok(())
    }

    fn run_until(&mut self, end: Moment) -> FlowResult<()> {
        let task = self.task;
        let mut covered = Duration::ZERO;
        let mut next_verification = task.now() + verify::INTERVAL;
        while task.now() < end {
            let must_verify = task.now() >= next_verification;
            let time = self.cycle(must_verify)?;
            if must_verify {
                next_verification = task.now() + verify::INTERVAL;
            }
            // Only allocating and freeing count as running time, so that the rate is the allocator's.
            covered += time;
            let sample =
                FlowSample { ended: task.now(), time, operations: self.buffer_count as u64 };
            task.record_sample(sample, Bytes::ZERO, covered);
            let rest = if self.trim_if_requested()? { REST_AFTER_TRIM } else { REST };
            // A test goes straight on, since its deadline for resting has long passed.
            task.rest(if task.is_test() { Moment::START } else { end.min(task.now() + rest) });
        }
        Ok(())
    }

    fn total_size(&self) -> Bytes {
        self.buffer_size * self.buffer_count as u64
    }

    /// Returns the time spent allocating and freeing.
    fn cycle(&mut self, must_verify: bool) -> FlowResult<Duration> {
        self.task.expect_work(ALLOCATING, self.total_size());
        self.apply_threshold()?;
        let mut buffers = Vec::with_capacity(self.buffer_count);
        let write_rate =
            self.allocate_all(&mut buffers).and_then(|()| self.write_all(&buffers, must_verify));
        // The buffers are freed even after a failure, unless the GPU may still be using them.
        self.task.check_abandoned()?;
        let freed = self.free_all(&mut buffers);
        let write_rate = write_rate?;
        let release_time = freed.or_fail("cannot free")?;
        self.record_latencies(&buffers, release_time);
        self.publish_stats(write_rate)?;
        Ok(buffers.iter().map(|buffer| buffer.time).sum::<Duration>() + release_time)
    }

    /// Whatever this allocates is in `buffers`, even after a failure.
    fn allocate_all(&self, buffers: &mut Vec<TimedAllocation>) -> FlowResult<()> {
        let cannot_allocate = format!("cannot allocate {}", self.buffer_size);
        while buffers.len() < self.buffer_count {
            self.task.check_stop()?;
            let began = self.task.now();
            let allocated = self.allocator.allocate();
            let time = self.task.now().since(began);
            buffers.push(TimedAllocation { start: allocated.or_fail(&cannot_allocate)?, time });
        }
        Ok(())
    }

    /// Returns the speed at which the GPU wrote the buffers.
    fn write_all(&mut self, buffers: &[TimedAllocation], must_verify: bool) -> FlowResult<Rate> {
        let cuda = self.resources.cuda();
        self.cycles += 1;
        self.resources.run_and_wait(self.stream, WRITING, self.total_size(), |stream| {
            cuda.record(self.writing_started, stream).or_fail(WRITING)?;
            for (index, buffer) in buffers.iter().enumerate() {
                cuda.fill(buffer.start, self.buffer_size, self.fill_byte(index), stream)
                    .or_fail(WRITING)?;
            }
            cuda.record(self.writing_ended, stream).or_fail(WRITING)
        })?;
        if must_verify {
            self.verify_all(buffers)?;
        }
        let time = cuda.elapsed(self.writing_started, self.writing_ended).or_fail(WRITING)?;
        Ok(Rate::of(self.total_size(), time).unwrap_or_default())
    }

    /// Neighbours get different bytes, so that two buffers that overlap would be caught.
    fn fill_byte(&self, index: usize) -> u8 {
        (self.cycles + index as u64).to_le_bytes()[0]
    }

    fn verify_all(&self, buffers: &[TimedAllocation]) -> FlowResult<()> {
        let range = BufferRange::first(self.buffer_size.min(VERIFIED_SIZE));
        let gpu = self.stream.device.id;
        for (index, allocation) in buffers.iter().enumerate() {
            let buffer = FlowBuffer::wrapping(allocation.start, self.stream, self.scratch);
            let is_intact =
                buffer.holds(self.resources, range, Content::Filled(self.fill_byte(index)))?;
            self.task.record_verification(is_intact, || {
                format!("wrong bytes: a new buffer on {gpu} does not hold what was written to it")
            })?;
        }
        Ok(())
    }

    /// Frees every buffer, even after a failure, and adds the time for each to its own. A pool gives
    /// memory back when its stream is synchronised, so that is part of freeing. This returns the
    /// time that it took.
    fn free_all(&self, buffers: &mut [TimedAllocation]) -> CudaResult<Duration> {
        let mut freed = Ok(());
        for buffer in buffers {
            let began = self.task.now();
            let result = self.allocator.free(buffer.start);
            buffer.time += self.task.now().since(began);
            freed = freed.and(result);
        }
        let began = self.task.now();
        let synchronized = self.resources.cuda().synchronize(self.stream.handle);
        let release_time = self.task.now().since(began);
        freed.and(synchronized).map(|()| release_time)
    }

    fn record_latencies(&mut self, buffers: &[TimedAllocation], release_time: Duration) {
        let share_of_release = release_time.div_f64(self.buffer_count as f64);
        self.latencies.extend(buffers.iter().map(|buffer| buffer.time + share_of_release));
        self.latencies.drain(..self.latencies.len().saturating_sub(KEPT_LATENCIES));
    }

    fn publish_stats(&self, write_rate: Rate) -> FlowResult<()> {
        let mut sorted: Vec<Duration> = self.latencies.iter().copied().collect();
        sorted.sort_unstable();
        let stats = AllocStats {
            median: percentile(&sorted, 50),
            p99: percentile(&sorted, 99),
            access: write_rate,
            pool: self.allocator.pool().map(|pool| self.pool_use(pool)).transpose()?,
        };
        self.task.report.lock().status.alloc = Some(stats);
        Ok(())
    }

    fn pool_use(&self, pool: Pool) -> FlowResult<PoolUse> {
        self.resources.cuda().pool_use(pool).or_fail("cannot read the pool's use")
    }

    /// The release threshold can be changed while the load runs, and then shows in the flow's status.
    fn apply_threshold(&mut self) -> FlowResult<()> {
        let wanted = match &self.task.report.lock().status.spec {
            LoadSpec::Alloc(spec) => spec.keep,
            LoadSpec::Copy(_) => return Ok(()),
        };
        if let Some(pool) = self.allocator.pool()
            && self.threshold != Some(wanted)
        {
            let cuda = self.resources.cuda();
            cuda.set_release_threshold(pool, wanted.0)
                .or_fail("cannot set the release threshold")?;
            self.threshold = Some(wanted);
        }
        Ok(())
    }

    /// Returns whether a pool was trimmed.
    fn trim_if_requested(&mut self) -> FlowResult<bool> {
        let requested = self.task.control.trims_requested();
        let is_new_request = std::mem::replace(&mut self.trims_seen, requested) != requested;
        let Some(pool) = self.allocator.pool().filter(|_| is_new_request) else { return Ok(false) };
        self.resources.cuda().trim_pool(pool).or_fail("cannot trim the pool")?;
        let pool_use = self.pool_use(pool)?;
        if let Some(stats) = &mut self.task.report.lock().status.alloc {
            stats.pool = Some(pool_use);
        }
        Ok(true)
    }
}

fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted.get(sorted.len() * percent / 100).copied().unwrap_or_default()
}
