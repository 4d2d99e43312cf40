//! GPUs that heat or the power supply slows down, and GPUs that are unlike their siblings.
//!
//! Running at the power cap is no finding: every healthy GPU does so under a heavy job.

use super::advice;
use super::examination::{Examination, GpuEvidence, NoEvidence, by_evidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::{ids, name, names};
use crate::model::facts::{Mounting, sibling_sets};
use crate::model::{Gpu, WorkingClock};
use crate::sample::{GpuId, Group, Slowdown, grouped};
use crate::units::{Megahertz, Milliwatts};

/// Being slowed for less than this share of the time costs too little to report.
const LEAST_SHARE_SLOWED: f64 = 0.05;
/// Some idle GPUs report a thermal slowdown while they are cool.
const HOT_CELSIUS: u32 = 80;
const POWER_LIMIT_TOLERANCE: f64 = 0.03;
/// A clock is low below this share of its siblings' under like conditions.
const LOW_CLOCK: f64 = 0.8;
/// The power cap alone takes a healthy H200 down to 0.72 of the clock of one with a lighter job.
const LOW_CLOCK_AT_THE_POWER_CAP: f64 = 0.6;

const SLOWDOWN_FINDINGS: [FindingId; 3] =
    [FindingId::SlowedByHeat, FindingId::SlowedByPowerBrake, FindingId::SlowedByHardware];

pub fn slowdowns(exam: &mut Examination<'_>) {
    for GpuEvidence { gpu, .. } in exam.gather(has_slowdown_readings) {
        let is_hot = gpu.frame.temperature_celsius.is_ok_and(|degrees| degrees >= HOT_CELSIUS);
        if is_slowed_by(gpu, Slowdown::Heat) && (is_hot || gpu.clocks.has_worked_lately()) {
            exam.report(slowed_by_heat(gpu));
        }
        if is_slowed_by(gpu, Slowdown::PowerBrake) {
            let summary = format!("The power supply is braking {}.", name(gpu));
            exam.report(power_finding(
                exam,
                FindingId::SlowedByPowerBrake,
                gpu,
                Slowdown::PowerBrake,
                summary,
            ));
        } else if is_slowed_by(gpu, Slowdown::Hardware) {
            let summary = format!("{} is slowing itself, for heat or for power.", name(gpu));
            exam.report(power_finding(
                exam,
                FindingId::SlowedByHardware,
                gpu,
                Slowdown::Hardware,
                summary,
            ));
        }
    }
}

fn has_slowdown_readings(gpu: &Gpu) -> Result<(), NoEvidence> {
    let health = &gpu.frame.health;
    Ok(health.time_slowed.map(drop).or(health.slowed_by().map(drop))?)
}

fn is_slowed_by(gpu: &Gpu, cause: Slowdown) -> bool {
    gpu.clocks.stays_slowed_by(cause)
        || gpu.clocks.share_slowed_by(cause).is_some_and(|share| share >= LEAST_SHARE_SLOWED)
}

fn slowdown_evidence(gpu: &Gpu, cause: Slowdown) -> String {
    let health = &gpu.frame.health;
    let share = gpu.clocks.share_slowed_by(cause).filter(|share| *share >= LEAST_SHARE_SLOWED);
    let mut parts = vec![match share {
        Some(share) => format!("The driver says so for {:.0}% of the recent time", share * 100.0),
        None => "The driver says so in two readings in a row".to_owned(),
    }];
    if let (Ok(clock), Ok(most)) = (health.sm_clock(), health.max_sm_clock()) {
        parts.push(format!("the clock is at {clock} of {most}"));
    }
    parts
        .extend(gpu.frame.temperature_celsius.map(|degrees| format!("the GPU is at {degrees} °C")));
    format!("{}.", parts.join("; "))
}

fn slowed_by_heat(gpu: &Gpu) -> Finding {
    // Laptops are designed to run at their thermal limit.
    let severity =
        if gpu.mounting == Mounting::Soldered { Severity::Note } else { Severity::Warning };
    Finding::new(
        FindingId::SlowedByHeat,
        severity,
        [gpu.id()],
        format!("Heat is slowing {}.", name(gpu)),
    )
    .evidence(slowdown_evidence(gpu, Slowdown::Heat))
    .next(advice::for_heat(gpu.mounting))
    .remembered()
}

fn power_finding(
    exam: &Examination<'_>,
    id: FindingId,
    gpu: &Gpu,
    cause: Slowdown,
    summary: String,
) -> Finding {
    Finding::new(id, Severity::Warning, [gpu.id()], summary)
        .evidence(slowdown_evidence(gpu, cause))
        .next(advice::on_the_host(
            &exam.model.machine.host,
            "Check that every power supply works and is plugged in, and read the machine's event log.",
        ))
        .remembered()
}

fn has_a_sibling(exam: &Examination<'_>) -> impl Fn(&Gpu) -> bool + use<> {
    let sets = sibling_sets(&exam.model.machine);
    let with_siblings: Vec<GpuId> =
        sets.iter().filter(|set| set.len() > 1).flatten().map(|gpu| gpu.id).collect();
    move |gpu| with_siblings.contains(&gpu.id())
}

/// The middle value, or of two middle ones the higher, so that the lower GPU of two is the odd one.
fn upper_median<T: Ord + Copy>(mut values: Vec<T>) -> Option<T> {
    let middle = values.len().checked_sub(1).map(|_| values.len() / 2)?;
    let (_, median, _) = values.select_nth_unstable(middle);
    Some(*median)
}

pub fn power_limits(exam: &mut Examination<'_>) {
    let limits = exam.gather_where(has_a_sibling(exam), |gpu| Ok(gpu.frame.health.power_limit?));
    // Makers give cards of one kind different defaults, so only those with the same are compared.
    let by_kind = grouped(limits.into_iter().map(|limit| {
        let gpu = limit.gpu;
        let kind = (gpu.info.device_id, &gpu.info.name, gpu.frame.health.default_power_limit.ok());
        (kind, limit)
    }));
    for siblings in by_kind.into_iter().map(|group| group.members) {
        let Some(usual) = upper_median(siblings.iter().map(|limit| limit.evidence).collect())
        else {
            continue;
        };
        let (odd, alike): (Vec<_>, Vec<_>) =
            siblings.into_iter().partition(|limit| differs(limit.evidence, usual));
        let alike: Vec<GpuId> = alike.iter().map(|limit| limit.gpu.id()).collect();
        for GpuEvidence { gpu, evidence: limit } in odd {
            let summary = format!("The power limit of {} is unlike its siblings'.", name(gpu));
            exam.report(
                Finding::new(FindingId::PowerLimitDiffers, Severity::Warning, [gpu.id()], summary)
                    .evidence(format!("It is {limit}, against {usual} on {}.", names(&alike)))
                    .next(format!(
                        "If that is not intended, set it with `sudo nvidia-smi -i {} -pl {:.0}`.",
                        gpu.id().0,
                        usual.in_watts()
                    )),
            );
        }
    }
}

fn differs(limit: Milliwatts, usual: Milliwatts) -> bool {
    (limit.share_of(usual) - 1.0).abs() > POWER_LIMIT_TOLERANCE
}

/// Sites lower the limit on purpose, so this is only a note. It does explain a slow job.
pub fn lowered_power_limits(exam: &mut Examination<'_>) {
    let mut limits = exam.gather(PowerLimits::of);
    limits.retain(|GpuEvidence { gpu, evidence: limits }| {
        limits.are_lowered() && !exam.is_explained(gpu.id(), &[FindingId::PowerLimitDiffers])
    });
    for Group { key: limits, members: gpus } in by_evidence(limits) {
        let gpus = ids(&gpus);
        let summary =
            format!("The power limit of {} is lowered, which slows heavy jobs.", names(&gpus));
        exam.report(
            Finding::new(FindingId::PowerLimitLowered, Severity::Note, gpus, summary)
                .evidence(format!(
                    "It is {}, where the default is {}.",
                    limits.enforced, limits.default
                ))
                .next("If that is not intended, ask whoever runs the machine to raise it."),
        );
    }
}

#[derive(Clone, Copy, PartialEq)]
struct PowerLimits {
    enforced: Milliwatts,
    default: Milliwatts,
}

impl PowerLimits {
    fn of(gpu: &Gpu) -> Result<Self, NoEvidence> {
        let health = &gpu.frame.health;
        Ok(Self { enforced: health.power_limit?, default: health.default_power_limit? })
    }

    fn are_lowered(self) -> bool {
        self.enforced < self.default && differs(self.enforced, self.default)
    }
}

pub fn clocks_match(exam: &mut Examination<'_>) {
    let working = exam.gather_where(has_a_sibling(exam), working_clock);
    let by_kind = grouped(
        working.into_iter().map(|clock| ((clock.gpu.info.device_id, &clock.gpu.info.name), clock)),
    );
    for siblings in by_kind.into_iter().map(|group| group.members) {
        let clocks: Vec<WorkingClock> = siblings.iter().map(|clock| clock.evidence).collect();
        let usual = UsualClocks::of(&clocks);
        for GpuEvidence { gpu, evidence: clock } in siblings {
            let is_explained = exam.is_explained(gpu.id(), &SLOWDOWN_FINDINGS)
                || exam.is_explained(gpu.id(), &[FindingId::PowerLimitDiffers]);
            if let Some(reference) = usual.well_above(clock).filter(|_| !is_explained) {
                exam.report(low_clock(gpu, clock, reference));
            }
        }
    }
}

fn working_clock(gpu: &Gpu) -> Result<WorkingClock, NoEvidence> {
    gpu.frame.health.sm_clock()?;
    gpu.clocks.working_clock().ok_or(NoEvidence::Because("idle, and an idle GPU lowers its clock"))
}

/// The median clocks of a set of siblings: of them all, and of those at their power cap.
pub struct UsualClocks {
    all: Option<Megahertz>,
    capped: Option<Megahertz>,
}

impl UsualClocks {
    pub fn of(clocks: &[WorkingClock]) -> Self {
        let capped = clocks.iter().filter(|clock| clock.is_power_capped);
        Self {
            all: upper_median(clocks.iter().map(|clock| clock.sm).collect()),
            capped: upper_median(capped.map(|clock| clock.sm).collect()),
        }
    }

    /// Gives the siblings' clock if `clock` is clearly below it.
    pub fn well_above(&self, clock: WorkingClock) -> Option<Megahertz> {
        if !clock.is_power_capped {
            return self.all.filter(|usual| clock.sm.share_of(*usual) < LOW_CLOCK);
        }
        self.capped
            .filter(|usual| clock.sm.share_of(*usual) < LOW_CLOCK)
            .or(self.all.filter(|usual| clock.sm.share_of(*usual) < LOW_CLOCK_AT_THE_POWER_CAP))
    }
}

fn low_clock(gpu: &Gpu, clock: WorkingClock, usual: Megahertz) -> Finding {
    let causes: Vec<&str> = gpu
        .frame
        .health
        .slowed_by()
        .unwrap_or_default()
        .iter()
        .map(|cause| cause.phrase())
        .collect();
    let reason = if causes.is_empty() {
        "The driver gives no reason.".to_owned()
    } else {
        format!("The driver's reason: {}.", causes.join(", "))
    };
    let summary = format!("{} works at a lower clock than its siblings.", name(gpu));
    Finding::new(FindingId::ClockDiffers, Severity::Warning, [gpu.id()], summary)
        .evidence(format!("It runs at {}, against {usual} on the others that are busy. {reason}", clock.sm))
        .next(format!(
            "Read `nvidia-smi -q -d CLOCK,PERFORMANCE -i {0}`. `sudo nvidia-smi -i {0} -rgc` undoes a \
             locked clock.",
            gpu.id().0
        ))
}
