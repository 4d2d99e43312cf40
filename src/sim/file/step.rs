//! Reads the `step` of a `[[job]]`.

use std::time::Duration;

use toml::Spanned;

use super::key::OptionalKey;
use super::mistake::{Checked, Mistake};
use super::schema::{JobKeys, PhaseKeys};
use super::values::Parsed;
use crate::sample::NodeId;
use crate::sim::plan::{DuplexRate, JobStep, KernelKind, KernelLoad, StepPhase};
use crate::units::Rate;

const MOST_PHASES: usize = 16;
/// The end of each phase is an event, so shorter ones would keep the simulator behind the clock.
const SHORTEST_PHASE: Duration = Duration::from_millis(1);
/// Utilisation and power are means over the step, which would be far from true for longer ones.
const LONGEST_PHASE: Duration = Duration::from_secs(10);

pub fn step(keys: &JobKeys) -> Checked<Option<JobStep>> {
    let Some(entries) = keys.step.value() else { return Ok(None) };
    keys.step.require(
        (1..=MOST_PHASES).contains(&entries.len()),
        Mistake::ImpossiblePhaseCount { most: MOST_PHASES },
    )?;
    keys.utilization.require(keys.utilization.is_none(), Mistake::UtilizationBesideStep)?;
    let phases = entries.iter().map(phase).collect::<Checked<_>>()?;
    Ok(Some(JobStep { phases, node: keys.node.value().map(NodeId) }))
}

fn phase(entry: &Spanned<PhaseKeys>) -> Checked<StepPhase> {
    let PhaseKeys { time: Parsed(time), inward, outward, kernels, busy } = *entry.get_ref();
    if !(SHORTEST_PHASE..=LONGEST_PHASE).contains(&time) {
        let (least, most) = (format!("{SHORTEST_PHASE:?}"), format!("{LONGEST_PHASE:?}"));
        return Err(Mistake::OutOfRange { key: "time", least, most }.at(entry));
    }
    let busy_share = busy_share(kernels, busy).map_err(|mistake| mistake.at(entry))?;
    Ok(StepPhase {
        time,
        copies: DuplexRate { inward: rate_or_zero(inward), outward: rate_or_zero(outward) },
        kernels: kernels.map_or(KernelLoad::default(), KernelKind::load) * busy_share,
        vram_share: kernels.map_or(0.0, KernelKind::vram_share) * busy_share,
    })
}

fn busy_share(kernels: Option<KernelKind>, percent: Option<u32>) -> Result<f64, Mistake> {
    match (kernels, percent) {
        (_, None) => Ok(1.0),
        (None, Some(_)) => Err(Mistake::BusyWithoutKernels),
        (Some(_), Some(percent @ 1..=100)) => Ok(f64::from(percent) / 100.0),
        (Some(_), Some(_)) => {
            Err(Mistake::OutOfRange { key: "busy", least: "1".to_owned(), most: "100".to_owned() })
        }
    }
}

fn rate_or_zero(key: Option<Parsed<Rate>>) -> Rate {
    key.map_or(Rate::ZERO, |Parsed(rate)| rate)
}
