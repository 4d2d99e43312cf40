//! The likely causes of a job's waiting, in order, and what to change for each.

use super::evidence::Evidence;
use super::link_use::{LinkUse, SLOWER_THAN_PAGEABLE};
use super::verdict::Bound;
use crate::sample::{Experiment, keywords};
use crate::units::Rate;

/// Copies that reach this share of what the link gives may well be pinned, on a crowded path.
const AS_FAST_AS_A_SHARED_PATH: f64 = 0.35;
/// Copies out gave 1.1 to 2.1 GB/s into fresh memory, by host, and 7.7 or more into pageable memory.
const AS_SLOW_AS_FRESH_MEMORY: Rate = Rate::gb(3.0);
/// A share of the time that is worth a remedy of its own.
const WORTH_MENDING: f64 = 0.1;

keywords! {
    pub enum LikelyCause {
        PageableMemory = "pageable-memory",
        SmallCopies = "small-copies",
        FreshHostMemory = "fresh-host-memory",
        ManagedMemory = "managed-memory",
        MappedMemory = "mapped-memory",
        CrowdedPath = "crowded-path",
        DegradedLink = "degraded-link",
        NoOverlap = "no-overlap",
        TooManyBytes = "too-many-bytes",
        SlowLoader = "slow-loader",
        TinyKernels = "tiny-kernels",
        BusyNetwork = "busy-network",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advice {
    /// This completes "The likely cause is".
    pub cause: &'static str,
    /// This is an instruction, without its capital letter and its full stop.
    pub remedy: &'static str,
    /// The experiment of `bench` that shows the difference.
    pub experiment: Option<Experiment>,
}

impl LikelyCause {
    pub fn advice(self) -> Advice {
        let (cause, remedy, experiment) = match self {
            Self::PageableMemory => {
                ("pageable memory", "pin it (pin_memory=True)", Some(Experiment::Memory))
            }
            Self::SmallCopies => {
                ("many small copies", "join them into larger ones", Some(Experiment::Sizes))
            }
            Self::FreshHostMemory => (
                "fresh host memory for each copy",
                "reuse one pinned buffer",
                Some(Experiment::FirstTouch),
            ),
            Self::ManagedMemory => (
                "page faults in managed memory",
                "prefetch it (cudaMemPrefetchAsync)",
                Some(Experiment::Managed),
            ),
            Self::MappedMemory => (
                "kernels that read host memory",
                "keep their data on the GPU",
                Some(Experiment::Engines),
            ),
            Self::CrowdedPath => (
                "a far NUMA node or a shared uplink",
                "bind the job to the GPU's node",
                Some(Experiment::Numa),
            ),
            Self::DegradedLink => (
                "a link below its best",
                "have it mended (see the doctor)",
                Some(Experiment::Quick),
            ),
            Self::NoOverlap => (
                "copies and kernels that take turns",
                "prefetch the next batch on a second stream",
                None,
            ),
            Self::TooManyBytes => (
                "more data than the link carries",
                "keep it on the GPU, shrink it, or use a faster link",
                Some(Experiment::Quick),
            ),
            Self::SlowLoader => (
                "a slow loader or other work on the CPU",
                "speed it up or add workers (num_workers)",
                None,
            ),
            Self::BusyNetwork => (
                "data from the network or other nodes",
                "have the doctor check the network, or cache its input on the node",
                None,
            ),
            Self::TinyKernels => (
                "many tiny kernels or copies",
                "use larger batches or CUDA graphs",
                Some(Experiment::Latency),
            ),
        };
        Advice { cause, remedy, experiment }
    }
}

/// The likeliest comes first.
pub fn likely_causes(evidence: &Evidence, bound: Bound) -> Vec<LikelyCause> {
    let link = evidence.copies().unwrap_or_default();
    match bound {
        Bound::SlowCopies => of_slow_copies(evidence, link),
        Bound::Link => of_a_full_link(evidence),
        Bound::Host => of_an_idle_gpu(evidence, link),
        Bound::Compute | Bound::Idle | Bound::Unclear => Vec::new(),
    }
}

fn of_slow_copies(evidence: &Evidence, link: LinkUse) -> Vec<LikelyCause> {
    use LikelyCause::{
        CrowdedPath, FreshHostMemory, ManagedMemory, MappedMemory, PageableMemory, SmallCopies,
    };
    let is_very_slow = link.main_rate() < SLOWER_THAN_PAGEABLE;
    if evidence.are_kernels_stalled() {
        vec![ManagedMemory, MappedMemory, PageableMemory]
    } else if link.is_mostly_out() && link.main_rate() < AS_SLOW_AS_FRESH_MEMORY {
        vec![FreshHostMemory, SmallCopies, PageableMemory]
    } else if is_very_slow || copy_engines_dawdle(evidence, link) {
        vec![SmallCopies, PageableMemory]
    } else if evidence.copy_efficiency().is_some_and(|share| share >= AS_FAST_AS_A_SHARED_PATH) {
        vec![PageableMemory, CrowdedPath, SmallCopies]
    } else {
        vec![PageableMemory, SmallCopies]
    }
}

/// A pageable copy waits for the CPU, and its pieces then cross at full speed. Small copies instead
/// keep a copy engine busy for far longer than their bytes need, which shows in the utilisation.
fn copy_engines_dawdle(evidence: &Evidence, link: LinkUse) -> bool {
    let activity = &evidence.activity;
    let (Ok(utilization), Ok(kernels), Some(attainable)) =
        (activity.utilization, activity.kernel_share(), evidence.attainable)
    else {
        return false;
    };
    utilization - kernels > link.share_at(attainable) + 2.0 * WORTH_MENDING
}

fn of_a_full_link(evidence: &Evidence) -> Vec<LikelyCause> {
    let is_stalled = evidence.are_kernels_stalled();
    let has_kernels =
        evidence.activity.most_kernel_share().is_ok_and(|share| share >= WORTH_MENDING);
    let causes = [
        (evidence.link_shortfall > 1.0).then_some(LikelyCause::DegradedLink),
        (has_kernels && is_stalled).then_some(LikelyCause::MappedMemory),
        (has_kernels && !is_stalled).then_some(LikelyCause::NoOverlap),
        Some(LikelyCause::TooManyBytes),
    ];
    causes.into_iter().flatten().collect()
}

fn of_an_idle_gpu(evidence: &Evidence, link: LinkUse) -> Vec<LikelyCause> {
    let running = evidence.activity.kernel_share().unwrap_or(0.0);
    let mut causes = vec![LikelyCause::SlowLoader];
    if running > WORTH_MENDING / 5.0 && evidence.tiny_kernel_share() > running / 2.0 {
        causes.insert(0, LikelyCause::TinyKernels);
    }
    if evidence.activity.is_network_busy() {
        causes.insert(0, LikelyCause::BusyNetwork);
    }
    if link.active_share >= WORTH_MENDING && evidence.are_copies_slow() == Some(true) {
        causes.extend(of_slow_copies(evidence, link).first());
    }
    causes
}
