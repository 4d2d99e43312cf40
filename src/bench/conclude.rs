//! The sentence that ends an experiment, computed from its figures.
//!
//! Each experiment's function gives `None` if a figure that it needs is missing, and the sentence
//! then says what failed instead.

use std::sync::Arc;
use std::time::Duration;

use super::case::{Case, PoolThreshold};
use super::selection::{RateExtremes, ResultSelection};
use super::siblings::SiblingComparison;
use crate::model::facts::LinksDown;
use crate::model::topology;
use crate::sample::{
    Experiment, Failure, FailureKind, Judgement, Machine, Measurement, PeerAccess, Place, Route,
    Verdict,
};
use crate::spec::{Engine, HostMemory};
use crate::units::{Bytes, Rate, counted, percent, ranges, short_time};

/// All pairs are said to be alike when the slowest reaches more than this share of the fastest.
const PAIRS_ALIKE: f64 = 0.95;
/// `route` says how long this much takes each way, which is easier to picture than a rate.
const EXAMPLE_TRANSFER: Bytes = Bytes(100_000_000_000);
const NEGLIGIBLE_NUMA_LOSS_PERCENT: f64 = 5.0;
/// Rounding a pool's threshold is advised when the exact one takes this many times as long.
const ROUNDING_PAYS: f64 = 1.2;

pub fn experiment(
    experiment: Experiment,
    machine: &Machine,
    results: &[Arc<Measurement>],
    was_stopped: bool,
) -> String {
    let sentence = summary_or_failure(results, was_stopped, |all| match experiment {
        Experiment::Quick => quick(all),
        Experiment::Matrix => Some(with_links_down(matrix(all)?, all, machine)),
        Experiment::Route => Some(with_links_down(route(all, machine)?, all, machine)),
        Experiment::Sizes => sizes(all),
        Experiment::Memory => memory(all),
        Experiment::FirstTouch => first_touch(all),
        Experiment::Managed => managed(all),
        Experiment::Numa => numa(all),
        Experiment::Engines => engines(all),
        Experiment::Contention => contention(all),
        Experiment::Pool => pool(all),
        Experiment::Latency => latency(all),
    });
    with_slowest_sibling(sentence, results, machine)
}

/// Names the GPU or pair that is furthest below its like, since the verdicts may all be normal.
fn with_slowest_sibling(
    sentence: String,
    results: &[Arc<Measurement>],
    machine: &Machine,
) -> String {
    let results: Vec<&Measurement> = results.iter().map(Arc::as_ref).collect();
    let comparison = SiblingComparison::of(machine, &results);
    match comparison.worst_of_each().first() {
        Some(worst) => format!("{sentence} Note that {}.", worst.in_brief()),
        None => sentence,
    }
}

pub fn own_loads(results: &[Arc<Measurement>], was_stopped: bool) -> String {
    summary_or_failure(results, was_stopped, summarize_own_loads)
}

fn summary_or_failure(
    results: &[Arc<Measurement>],
    was_stopped: bool,
    summarize: impl FnOnce(&ResultSelection<'_>) -> Option<String>,
) -> String {
    let failures: Vec<&Failure> =
        results.iter().filter_map(|result| result.flow.failure.as_ref()).collect();
    // Wrong bytes or a hang matter more than any figure.
    let grave = failures
        .iter()
        .find(|failure| matches!(failure.kind, FailureKind::Corrupt | FailureKind::Hung));
    if grave.is_none()
        && !was_stopped
        && let Some(summary) = summarize(&ResultSelection::all(results))
    {
        return summary;
    }
    match grave.or(failures.first()) {
        Some(failure) => {
            format!("{} of {} failed: {failure}.", failures.len(), counted(results.len(), "flow"))
        }
        None => format!("Stopped after {}.", counted(results.len(), "result")),
    }
}

fn verdicts(results: &ResultSelection<'_>) -> String {
    let slow = results.with_verdict(Verdict::Slow);
    if let Some(RateExtremes { slowest, .. }) = slow.extremes() {
        return format!(
            "{} slow, such as {}",
            counted(slow.count(), "result"),
            slowest.flow.label()
        );
    }
    let inconclusive = results.with_verdict(Verdict::Inconclusive).count();
    if inconclusive > 0 {
        return format!("{} inconclusive, none slow", counted(inconclusive, "result"));
    }
    let overall = match results.with_verdict(Verdict::Normal).count() {
        0 => "nothing is known to compare with",
        normal if normal == results.count() => "normal",
        _ => "normal wherever a range is known",
    };
    match results.filter(Measurement::is_only_tolerated).count() {
        0 => overall.to_owned(),
        count => format!(
            "{overall}, but {} only by the {} tolerance",
            counted(count, "result"),
            percent(Judgement::TOLERANCE)
        ),
    }
}

/// Adds the likeliest cause of a slow pair, where there is one.
fn with_links_down(sentence: String, all: &ResultSelection<'_>, machine: &Machine) -> String {
    let mut culprits = LinksDown::of(machine).culprits;
    culprits.retain(|gpu| all.iter().any(|result| result.flow.touches(*gpu)));
    if culprits.is_empty() {
        return sentence;
    }
    let gpus = ranges(culprits.iter().map(|gpu| gpu.0));
    format!("{}; NVLinks are down on gpu{gpus}, so run `doctor`.", sentence.trim_end_matches('.'))
}

fn summarize_own_loads(all: &ResultSelection<'_>) -> Option<String> {
    if all.iter().any(|result| result.flow.failure.is_some()) {
        return None;
    }
    let copies = all.filter(|result| result.rate.is_some());
    let Some(total) = copies.total_rate() else {
        let (label, time) = (all.first()?.flow.label(), short_time(all.time_per_op()?));
        return Some(format!("{label} takes {time} an operation."));
    };
    let verdicts = verdicts(&copies);
    Some(if copies.count() == 1 {
        let only = copies.first()?;
        format!("{} reaches {total} {}: {verdicts}.", only.flow.label(), only.proof.route.phrase())
    } else {
        format!("{} reach {total} together: {verdicts}.", counted(copies.count(), "flow"))
    })
}

fn quick(all: &ResultSelection<'_>) -> Option<String> {
    let subject = if all.case(Case::In).count() > 1 { "The median GPU" } else { "The GPU" };
    Some(format!(
        "{subject} copies {} GB/s in, {} out, {} and {} with both at once, and {} inside: {}.",
        all.case(Case::In).median_rate()?.figure(),
        all.case(Case::Out).median_rate()?.figure(),
        all.case(Case::BothWays).host_to_gpu().median_rate()?.figure(),
        all.case(Case::BothWays).gpu_to_host().median_rate()?.figure(),
        all.case(Case::Inside).median_rate()?.figure(),
        verdicts(all)
    ))
}

fn matrix(all: &ResultSelection<'_>) -> Option<String> {
    let RateExtremes { slowest, fastest } = all.case(Case::OneWay).extremes()?;
    let (low, high) = (slowest.rate?, fastest.rate?);
    let range = if low / high > PAIRS_ALIKE {
        format!("Every pair reaches about {high} {}", fastest.proof.route.phrase())
    } else {
        format!(
            "Pairs range from {low} ({}, {}) to {high} ({}, {})",
            slowest.flow.label(),
            slowest.proof.route.phrase(),
            fastest.flow.label(),
            fastest.proof.route.phrase()
        )
    };
    Some(format!(
        "{range}, and the median is {} each way with both at once: {}.",
        all.case(Case::BothWays).median_rate()?,
        verdicts(all)
    ))
}

fn route(all: &ResultSelection<'_>, machine: &Machine) -> Option<String> {
    let staged = all.case(Case::PeerAccessOff).first()?;
    let Some(direct) = all.case(Case::PeerAccessOn).first() else {
        return only_staged(staged, machine);
    };
    let (direct_rate, staged_rate) = (direct.rate?, staged.rate?);
    let subject = if direct.proof.route == Route::Nvlink {
        "NVLink".to_owned()
    } else {
        format!("{}; direct PCIe", why_no_nvlink(machine))
    };
    Some(format!(
        "{subject} carries {} at {direct_rate}, {:.1} times the {staged_rate} through the host: \
         100 GB in {} against {}.",
        direct.flow.label(),
        direct_rate / staged_rate,
        short_time(direct_rate.time_for(EXAMPLE_TRANSFER)),
        short_time(staged_rate.time_for(EXAMPLE_TRANSFER))
    ))
}

fn only_staged(staged: &Measurement, machine: &Machine) -> Option<String> {
    let access = topology::pair(machine, staged.from, staged.to).access;
    Some(format!(
        "{} and no peer access ({}), so {} is staged through the host at {}; `matrix` and `memory` \
         compare what this machine has.",
        why_no_nvlink(machine),
        access.unwrap_or(PeerAccess::Refused).reason(),
        staged.flow.label(),
        staged.rate?
    ))
}

fn why_no_nvlink(machine: &Machine) -> String {
    match topology::why_no_nvlink(machine) {
        Some(why) => why.to_string(),
        None => "There is no NVLink (no link joins this pair)".to_owned(),
    }
}

/// What the same copy at every size shows.
struct SizeCurve {
    /// The part of a copy's time that does not depend on its size.
    fixed_cost: Duration,
    /// The smallest size that reaches 90% of the peak.
    knee: Bytes,
    peak: Rate,
}

impl SizeCurve {
    fn of(by_size: &ResultSelection<'_>) -> Option<Self> {
        let peak = by_size.extremes()?.fastest.rate?;
        let smallest = by_size.first()?;
        let fixed_cost = smallest.time_per_op()?.saturating_sub(peak.time_for(smallest.flow.size));
        let knee = by_size.iter().find(|result| result.rate >= Some(peak * 0.9))?.flow.size;
        Some(Self { fixed_cost, knee, peak })
    }
}

fn sizes(all: &ResultSelection<'_>) -> Option<String> {
    let SizeCurve { fixed_cost, knee, peak } = SizeCurve::of(&all.case(Case::In))?;
    let to_peer = SizeCurve::of(&all.case(Case::ToPeer)).map(|curve| {
        let cost = short_time(curve.fixed_cost);
        format!("; to a peer it costs {cost}, and {} reaches 90% of {}", curve.knee, curve.peak)
    });
    Some(format!(
        "A copy into the GPU costs {} whatever its size, and {knee} reaches 90% of the best \
         {peak}{}.",
        short_time(fixed_cost),
        to_peer.unwrap_or_default()
    ))
}

fn memory(all: &ResultSelection<'_>) -> Option<String> {
    let inbound = all.host_to_gpu();
    let pinned = inbound.case(Case::Memory(HostMemory::Pinned)).first()?;
    let pageable = inbound.case(Case::Memory(HostMemory::Pageable)).first()?;
    let saved_per_copy = pageable.time_per_op()?.saturating_sub(pinned.time_per_op()?);
    let repaid = if saved_per_copy.is_zero() {
        "which it never repays".to_owned()
    } else {
        let copies = pinned.flow.setup.div_duration_f64(saved_per_copy).ceil().max(1.0);
        format!("repaid by copy number {copies:.0}")
    };
    Some(format!(
        "Pinned memory copies in at {}, {:.1} times pageable's {}; pinning {} takes {}, {repaid}.",
        pinned.rate?,
        pinned.rate? / pageable.rate?,
        pageable.rate?,
        pinned.flow.size,
        short_time(pinned.flow.setup)
    ))
}

fn first_touch(all: &ResultSelection<'_>) -> Option<String> {
    let untouched = Case::Memory(HostMemory::Untouched);
    let (from_gpu, on_host) = (all.gpu_to_host(), all.filter(|result| result.from == Place::Host));
    Some(format!(
        "The kernel supplies each page at its first write, so a copy from the GPU reaches {} into \
         fresh memory, {} once it is touched and {} pinned; a host memcpy differs {:.1}-fold in \
         the same way.",
        from_gpu.case(untouched).median_rate()?,
        from_gpu.case(Case::Touched).median_rate()?,
        from_gpu.case(Case::Memory(HostMemory::Pinned)).median_rate()?,
        on_host.case(Case::Touched).median_rate()? / on_host.case(untouched).median_rate()?
    ))
}

fn managed(all: &ResultSelection<'_>) -> Option<String> {
    let inbound = all.host_to_gpu();
    let sent_to_a_node =
        all.filter(|result| result.flow.spec.as_copy().is_some_and(|copy| copy.numa.is_some()));
    Some(format!(
        "Managed memory moves in at {} by page fault and {} by prefetch, against {} for an \
         explicit copy{}.",
        inbound.case(Case::Memory(HostMemory::Managed)).median_rate()?,
        inbound.case(Case::Memory(HostMemory::Prefetch)).median_rate()?,
        inbound.case(Case::Memory(HostMemory::Pinned)).median_rate()?,
        sent_to_a_node.last().map(where_it_landed).unwrap_or_default()
    ))
}

fn where_it_landed(prefetch: &Measurement) -> String {
    let case = &prefetch.case;
    match (&prefetch.flow.failure, prefetch.flow.node) {
        (Some(_), _) => format!("; a {case} is not possible here"),
        (None, Some(node)) => format!("; a {case} landed on node {node}"),
        (None, None) => format!("; the kernel does not say where a {case} landed"),
    }
}

fn numa(all: &ResultSelection<'_>) -> Option<String> {
    let by_gpu =
        all.iter().filter_map(|result| all.filter(|other| other.to == result.to).extremes());
    let most_affected = by_gpu.min_by(|one, other| one.ratio().total_cmp(&other.ratio()))?;
    let loss_percent = (1.0 - most_affected.ratio()) * 100.0;
    if loss_percent < NEGLIGIBLE_NUMA_LOSS_PERCENT {
        return Some(format!(
            "The node makes no difference here: no GPU loses more than {:.0}% from any of them.",
            loss_percent.ceil().max(1.0)
        ));
    }
    let RateExtremes { slowest, fastest } = most_affected;
    Some(format!(
        "The wrong node costs up to {loss_percent:.0}%: {} gets {} from {} and {} from {}.",
        fastest.to, fastest.rate?, fastest.case, slowest.rate?, slowest.case
    ))
}

fn engines(all: &ResultSelection<'_>) -> Option<String> {
    Some(format!(
        "A kernel reaches {:.0}% of the copy engine's rate in, {:.0}% out and {:.0}% inside the \
         GPU{}.",
        kernel_percent(&all.host_to_gpu())?,
        kernel_percent(&all.gpu_to_host())?,
        kernel_percent(&all.filter(|result| result.from == result.to))?,
        reading_against_copying(&all.between_gpus()).unwrap_or_default()
    ))
}

/// A kernel's rate as a percentage of the copy engine's.
fn kernel_percent(results: &ResultSelection<'_>) -> Option<f64> {
    let kernel = results.case(Case::Engine(Engine::Kernel)).median_rate()?;
    let copy_engine = results.case(Case::Engine(Engine::Dma)).median_rate()?;
    Some(kernel / copy_engine * 100.0)
}

fn reading_against_copying(between_gpus: &ResultSelection<'_>) -> Option<String> {
    Some(format!(
        "; reading a peer's memory in place gives {}, against {} for copying it",
        between_gpus.case(Case::ReadInPlace).median_rate()?,
        between_gpus.case(Case::Engine(Engine::Dma)).median_rate()?
    ))
}

fn contention(all: &ResultSelection<'_>) -> Option<String> {
    let all_to_all =
        all.case(Case::AllToAll).total_rate().map(|total| format!(" and all-to-all {total}"));
    Some(format!(
        "From the host a GPU gets {} alone and {} when all copy together; in total, all-to-one \
         moves {}, one-to-all {}{}.",
        all.case(Case::Alone).median_rate()?,
        all.case(Case::Together).median_rate()?,
        all.case(Case::AllToOne).total_rate()?,
        all.case(Case::OneToAll).total_rate()?,
        all_to_all.unwrap_or_default()
    ))
}

fn pool(all: &ResultSelection<'_>) -> Option<String> {
    let exact = all.case(Case::Pool(PoolThreshold::WorkingSet)).time_per_op()?;
    let rounded = all.case(Case::Pool(PoolThreshold::RoundedWorkingSet)).time_per_op()?;
    let advice = if exact > rounded.mul_f64(ROUNDING_PAYS) {
        "so round the threshold up"
    } else {
        "so rounding makes little difference here"
    };
    Some(format!(
        "An allocation and free takes {} plain; from a pool, {} keeping nothing, {} keeping \
         exactly the working set, {} with that rounded up to 32 MiB and {} keeping all, {advice}.",
        short_time(all.case(Case::PlainAllocation).time_per_op()?),
        short_time(all.case(Case::Pool(PoolThreshold::Nothing)).time_per_op()?),
        short_time(exact),
        short_time(rounded),
        short_time(all.case(Case::Pool(PoolThreshold::Everything)).time_per_op()?)
    ))
}

fn latency(all: &ResultSelection<'_>) -> Option<String> {
    let in_peer = (all.case(Case::AccessToPeer).time_per_op())
        .map(|time| format!(", {} in a peer's", short_time(time)));
    Some(format!(
        "A small copy into the GPU takes {}; one access takes {} in its own memory{} and {} in \
         the host's.",
        short_time(all.case(Case::SmallCopy).host_to_gpu().time_per_op()?),
        short_time(all.case(Case::AccessToOwn).time_per_op()?),
        in_peer.unwrap_or_default(),
        short_time(all.case(Case::AccessToHost).time_per_op()?)
    ))
}
