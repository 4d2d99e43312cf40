//! Checks that the bytes arrive. A check overwrites the destination, sends a fresh pattern by the
//! flow's own route, and reads it back at the destination. It is never inside the timed part.

use std::time::Duration;

use super::buffer_range::BufferRange;
use super::copier::{ANSWER_SIZE, CHASE_STEPS, COPYING, Copier, CopyMethod};
use super::early_end::{FlowResult, OrFail};
use super::task::FlowTask;
use crate::driver::cuda::CopyKind;
use crate::driver::{Content, chain};
use crate::sample::{FlowEnds, Place};
use crate::spec::HostMemory;
use crate::units::Bytes;

/// A running load checks its bytes again this often.
pub(super) const INTERVAL: Duration = Duration::from_secs(30);
/// The destination is filled with this first, so that a copy that does nothing is caught.
const POISON: Content = Content::Filled(0xa5);
/// A CPU reads write-combined memory at a few tens of MB/s, so only this much of it is read back.
const MOST_READ_OF_WRITE_COMBINED: Bytes = Bytes::mib(1);

pub(super) fn whole_buffer(copier: &Copier<'_>) -> FlowResult<()> {
    check(copier, BufferRange::first(copier.task.plan.size))
}

/// Checks a different small part for each `check_number`, so that a running load barely pauses.
pub(super) fn one_part(copier: &Copier<'_>, check_number: u64) -> FlowResult<()> {
    let plan = &copier.task.plan;
    let parts = plan.size.0.div_ceil(plan.scratch_size.0);
    let offset = plan.scratch_size * (check_number % parts);
    check(copier, BufferRange { offset, size: plan.scratch_size.min(plan.size - offset) })
}

fn check(copier: &Copier<'_>, range: BufferRange) -> FlowResult<()> {
    let task = copier.task;
    let pattern = fresh_pattern(task);
    let is_intact = match copier.method {
        CopyMethod::ChaseKernel(_) => {
            let last_node = chain::follow(0, CHASE_STEPS, chain::nodes_in(task.plan.size));
            kernel_answers(copier, range, last_node)?
        }
        CopyMethod::ReadKernel(_) => {
            copier.from.write(copier.resources, range, pattern)?;
            let words = range.size.0 / 8;
            kernel_answers(copier, range, pattern.at(range.offset).sum(words))?
        }
        _ => pattern_arrives(copier, range, pattern)?,
    };
    let FlowEnds { from, to } = task.plan.ends;
    task.record_verification(is_intact, || {
        format!(
            "wrong bytes arrived: a copy from {from} to {to} reported success, but {to} does not \
             hold what was sent"
        )
    })
}

/// The pattern depends on the time and on the flow's ends, so that neither an earlier check's bytes
/// nor another flow's can pass for it.
fn fresh_pattern(task: &FlowTask) -> Content {
    let ends = place_number(task.plan.ends.from) << 16 | place_number(task.plan.ends.to);
    let seed = task.now().0 ^ u64::from(ends) << 32;
    Content::Pattern(fastrand::Rng::with_seed(seed).u64(..))
}

fn place_number(place: Place) -> u32 {
    place.gpu().map_or(0, |gpu| gpu.0 + 1)
}

/// A kernel that keeps no copy proves that it read the bytes by the answer that it reaches.
fn kernel_answers(copier: &Copier<'_>, range: BufferRange, expected: u64) -> FlowResult<bool> {
    let answer = BufferRange::first(ANSWER_SIZE);
    copier.to.write(copier.resources, answer, Content::Filled(0))?;
    copier.perform(range)?;
    copier.to.holds(copier.resources, answer, Content::Pattern(expected))
}

fn pattern_arrives(copier: &Copier<'_>, range: BufferRange, pattern: Content) -> FlowResult<bool> {
    copier.to.write(copier.resources, range, POISON)?;
    copier.from.write(copier.resources, range, pattern)?;
    send(copier, range)?;
    let is_slow_to_read =
        copier.spec.memory == HostMemory::WriteCombined && !copier.ends_on_a_gpu();
    let size =
        if is_slow_to_read { range.size.min(MOST_READ_OF_WRITE_COMBINED) } else { range.size };
    copier.to.holds(copier.resources, BufferRange { size, ..range }, pattern)
}

/// Gets the source's bytes to the destination. Migration moves a managed buffer and copies nothing,
/// so there a copy on the GPU links the two buffers, while the managed one is on the GPU.
fn send(copier: &Copier<'_>, range: BufferRange) -> FlowResult<()> {
    if !copier.method.migrates() {
        copier.perform(range)
    } else if copier.ends_on_a_gpu() {
        copier.perform(range)?;
        copy_within_gpu(copier, range)
    } else {
        copier.reset_pages(range)?;
        copy_within_gpu(copier, range)?;
        copier.perform(range)
    }
}

fn copy_within_gpu(copier: &Copier<'_>, range: BufferRange) -> FlowResult<()> {
    let transfer = copier.transfer(CopyKind::OnDevice, range);
    for stream in &copier.streams {
        copier.resources.run_and_wait(*stream, COPYING, range.size, |stream| {
            copier.resources.cuda().copy(transfer, stream).or_fail("cannot copy")
        })?;
    }
    Ok(())
}
