//! GPUs that work at another pace than the rest of their job.

use std::collections::BTreeSet;

use super::finding::HostFinding;
use super::subject::{ComparedHost, PlacedFinding, PlacedGpu, every_gpu, sets_by_key};
use crate::bench::median;
use crate::doctor::{Finding, FindingId, Severity, UsualClocks, names};
use crate::model::WorkingClock;
use crate::model::job::Bound;
use crate::sample::GpuId;
use crate::units::{counted, percent};

/// A verdict is the usual one if at least this share of a job's GPUs have it.
const USUAL_SHARE: f64 = 0.6;
/// Two GPUs on either side of a verdict's threshold are not unlike unless their kernels' shares
/// are this far apart.
const LEAST_GAP: f64 = 0.2;
const EXPLAIN_A_CLOCK: [FindingId; 5] = [
    FindingId::SlowedByHeat,
    FindingId::SlowedByPowerBrake,
    FindingId::SlowedByHardware,
    FindingId::PowerLimitDiffers,
    FindingId::ClockDiffers,
];

/// The GPUs of one model that run one job, for each job that is on several hosts.
fn ranks_of_each_job(hosts: &[ComparedHost]) -> impl Iterator<Item = Vec<PlacedGpu<'_>>> {
    let ranks = every_gpu(hosts).filter_map(|rank| Some(((rank.gpu.job?, &rank.gpu.name), rank)));
    let jobs = sets_by_key(ranks).into_values();
    jobs.filter(|ranks| ranks.iter().map(|rank| rank.host).collect::<BTreeSet<_>>().len() > 1)
}

fn ids(ranks: &[PlacedGpu<'_>]) -> Vec<GpuId> {
    ranks.iter().map(|rank| rank.gpu.index).collect()
}

pub fn lower_clocks(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    ranks_of_each_job(hosts).flat_map(|ranks| lower_clocks_in_job(hosts, &ranks)).collect()
}

fn lower_clocks_in_job(hosts: &[ComparedHost], ranks: &[PlacedGpu<'_>]) -> Vec<PlacedFinding> {
    let clocks: Vec<WorkingClock> =
        ranks.iter().filter_map(|rank| rank.gpu.working_clock()).collect();
    let usual = UsualClocks::of(&clocks);
    let unexplained = (ranks.iter().copied())
        .filter(|rank| !hosts[rank.host].has_alarm_on_gpu(&EXPLAIN_A_CLOCK, rank.gpu.index));
    let low = unexplained
        .filter_map(|rank| Some(((rank.host, usual.well_above(rank.gpu.working_clock()?)?), rank)));
    let findings = sets_by_key(low).into_iter().filter_map(|((host, usual), ranks)| {
        let lowest = ranks.iter().filter_map(|rank| rank.gpu.working_mhz).min()?;
        let summary = format!("The clock of {} is lower than on the job's other hosts.", names(&ids(&ranks)));
        let finding = Finding::new(FindingId::LowerClock, Severity::Warning, ids(&ranks), summary)
            .evidence(format!("It is as low as {lowest} at work, against {usual} elsewhere."))
            .next("Read `nvidia-smi -q -d CLOCK,POWER,PERFORMANCE` there, for a locked clock or a lowered power limit.");
        Some(PlacedFinding { host, finding: finding.into() })
    });
    findings.collect()
}

/// What most of a job's GPUs do.
struct UsualPace {
    bound: Bound,
    gpus: usize,
    kernel_share: Option<f64>,
}

impl UsualPace {
    fn among(ranks: &[PlacedGpu<'_>]) -> Option<Self> {
        let by_bound = sets_by_key(ranks.iter().filter_map(|rank| Some((rank.gpu.bound?, rank))));
        let (bound, alike) = by_bound.into_iter().max_by_key(|(_, alike)| alike.len())?;
        (alike.len() as f64 >= ranks.len() as f64 * USUAL_SHARE).then(|| Self {
            bound,
            gpus: alike.len(),
            kernel_share: median(alike.iter().filter_map(|rank| rank.gpu.kernel_share)),
        })
    }

    /// Gives the GPU's own verdict if it is clearly another.
    fn unlike(&self, rank: PlacedGpu<'_>) -> Option<Bound> {
        let bound = rank.gpu.bound.filter(|bound| *bound != self.bound)?;
        let is_clear = match rank.gpu.kernel_share.zip(self.kernel_share) {
            Some((own, usual)) => (own - usual).abs() >= LEAST_GAP,
            None => {
                ![bound, self.bound].iter().any(|one| matches!(one, Bound::Unclear | Bound::Idle))
            }
        };
        is_clear.then_some(bound)
    }

    fn finding(&self, bound: Bound, ranks: &[PlacedGpu<'_>]) -> HostFinding {
        let gpus = ids(ranks);
        let summary = format!(
            "On {} the job {}, while elsewhere it {}.",
            names(&gpus),
            doing(bound),
            doing(self.bound)
        );
        let own_share = median(ranks.iter().filter_map(|rank| rank.gpu.kernel_share));
        let shares = own_share.zip(self.kernel_share).map(|(own, usual)| {
            format!(" Kernels run for {} of the time, against {}.", percent(own), percent(usual))
        });
        let verdicts = format!(
            "The verdict is {bound}, and {} on {}.",
            self.bound,
            counted(self.gpus, "other GPU")
        );
        let finding = Finding::new(FindingId::OtherVerdict, Severity::Warning, gpus, summary)
            .evidence(verdicts + &shares.unwrap_or_default())
            .next("Open that host's Job tab, or run `gpulinktop scope` there. The ranks of a pipeline differ by design.");
        HostFinding::from(finding).suspected()
    }
}

fn doing(bound: Bound) -> &'static str {
    match bound {
        Bound::Compute => "computes",
        Bound::Link => "waits for a full link",
        Bound::SlowCopies => "waits for slow copies",
        Bound::Host => "waits for a CPU, a disk or the network",
        Bound::Idle => "is idle",
        Bound::Unclear => "waits for something",
    }
}

pub fn other_verdicts(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let mut findings = Vec::new();
    for ranks in ranks_of_each_job(hosts) {
        let Some(usual) = UsualPace::among(&ranks) else { continue };
        let odd = ranks.iter().filter_map(|rank| Some(((rank.host, usual.unlike(*rank)?), *rank)));
        for ((host, bound), ranks) in sets_by_key(odd) {
            findings.push(PlacedFinding { host, finding: usual.finding(bound, &ranks) });
        }
    }
    findings
}
