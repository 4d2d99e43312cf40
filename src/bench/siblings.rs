//! Results that are clearly below their like on the same machine. A published range has to allow
//! for every healthy machine, so siblings show a loss that it hides.

use std::collections::BTreeSet;

use super::stats::{LEAST_NOISE_IN_RATES, MOST_NOISE, median, upper_quartile};
use super::suspect::{Suspect, by_suspect, gpus_in};
use crate::model::Model;
use crate::sample::{
    Closeness, Expected, ExperimentName, FailureKind, GpuId, Machine, Measurement, Place, Route,
    Text, Verdict, grouped,
};
use crate::units::{Bytes, Rate, percent};

/// A guest cannot see which NUMA node or uplink each GPU has, nor who else is using them.
const LEAST_NOISE_ON_A_HIDDEN_HOST: f64 = 0.3;
/// A stalled host lowers a rate by more than it widens the spread, so spreads count this many times.
const SPREADS_OF_NOISE: f64 = 3.0;
const NUMBERS: [&str; 15] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen",
];

/// Whether a job on some other GPU may have taken a share of this copy's uplink or host memory.
pub fn may_be_slowed_by_neighbours<'a>(
    result: &Measurement,
    mut whole_run: impl Iterator<Item = &'a Measurement>,
) -> bool {
    uses_the_host(result.flow.route) && whole_run.any(met_a_job)
}

fn uses_the_host(route: Route) -> bool {
    !matches!(route, Route::Nvlink | Route::Local)
}

/// Two like copies on this route may always differ by this share.
pub fn least_noise_on(route: Route, is_virtual_machine: bool) -> f64 {
    let is_hidden = is_virtual_machine && uses_the_host(route);
    if is_hidden { LEAST_NOISE_ON_A_HIDDEN_HOST } else { LEAST_NOISE_IN_RATES }
}

/// The share by which two results may differ, given the sum of their spreads.
pub fn noise_allowance(least_noise: f64, spreads: f64) -> f64 {
    least_noise.max(SPREADS_OF_NOISE * spreads).min(MOST_NOISE)
}

fn met_a_job(result: &Measurement) -> bool {
    result.beside_job
        || result.flow.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Busy)
}

/// Results that agree in all of this should be equally fast.
#[derive(PartialEq)]
struct Likeness<'a> {
    experiment: &'a ExperimentName,
    case: &'a Text,
    options: Option<String>,
    size: Bytes,
    route: Route,
    /// This differs with the width of a slot and with the number of NVLinks between a pair.
    expected: Expected,
    /// Each GPU is stood for by the first of its kind.
    ends: [Option<GpuId>; 2],
    closeness: Option<Closeness>,
    buffer_is_near: bool,
}

impl<'a> Likeness<'a> {
    /// There is none for a disturbed result, or for one without an expected range: those are the
    /// copies that differ on healthy machines too.
    fn of(machine: &Machine, result: &'a Measurement) -> Option<Self> {
        let is_judged = matches!(result.judgement.verdict, Some(Verdict::Normal | Verdict::Slow));
        if !is_judged || result.rate.is_none() || result.proof.contended || result.beside_job {
            return None;
        }
        let gpu = machine.gpu(*result.gpus().first()?)?;
        let over_pcie =
            result.gpus().get(1).copied().filter(|_| result.flow.route != Route::Nvlink);
        Some(Self {
            experiment: &result.experiment,
            case: &result.case,
            options: result.options(),
            size: result.flow.size,
            route: result.flow.route,
            expected: result.judgement.expected?,
            ends: [result.from, result.to].map(|end| first_of_its_kind(machine, end)),
            closeness: over_pcie.and_then(|peer| gpu.peer(peer)?.closeness.ok()),
            buffer_is_near: result.flow.node.is_none() || result.flow.node == gpu.node,
        })
    }
}

fn first_of_its_kind(machine: &Machine, end: Place) -> Option<GpuId> {
    let gpu = machine.gpu(end.gpu()?)?;
    Some(
        machine.gpus.iter().find(|other| other.is_sibling_of(gpu)).map_or(gpu.id, |first| first.id),
    )
}

/// How far one GPU or pair falls below its like, in one kind of copy.
pub struct SiblingShortfall<'a> {
    pub suspect: Suspect,
    /// There is always at least one.
    pub results: Vec<&'a Measurement>,
    pub route: Route,
    /// These are the medians of its results and of the healthy ones.
    pub rate: Rate,
    pub usual: Rate,
    /// How many other GPUs, or other pairs, are healthy.
    others: usize,
}

impl SiblingShortfall<'_> {
    pub fn loss(&self) -> f64 {
        1.0 - self.rate / self.usual
    }

    /// Among dozens of pairs, one direction of one is often low by chance, so it needs a wider margin.
    fn rests_on_one_pair_result(&self) -> bool {
        matches!(self.suspect, Suspect::Pair(..)) && self.results.len() == 1
    }

    /// Gives `13% below the other seven`.
    pub fn against_siblings(&self) -> String {
        let others = match (self.suspect, self.others) {
            (Suspect::Gpu(_), count) => in_words(count),
            (_, 0) => "direction".to_owned(),
            (_, 1) => "pair".to_owned(),
            (_, count) => format!("{} pairs", in_words(count)),
        };
        format!("{} below the other {others}", percent(self.loss()))
    }

    /// Gives `from the host`, or `over NVLink`.
    pub fn way(&self) -> &'static str {
        match (self.results[0].from, self.results[0].to) {
            (Place::Host, _) => "from the host",
            (_, Place::Host) => "to the host",
            _ => self.route.phrase(),
        }
    }

    /// Gives `gpu6 is 13% below the other seven over NVLink`.
    pub fn in_brief(&self) -> String {
        let verb = if self.suspect == Suspect::MostPairs { "are" } else { "is" };
        format!("{} {verb} {} {}", self.suspect, self.against_siblings(), self.way())
    }

    /// The same, with both rates.
    pub fn in_full(&self) -> String {
        format!("{}, at {} against {}", self.in_brief(), self.rate.figure(), self.usual)
    }
}

fn in_words(count: usize) -> String {
    let word = count.checked_sub(1).and_then(|index| NUMBERS.get(index));
    word.map_or(count.to_string(), |word| (*word).to_owned())
}

#[derive(Default)]
pub struct SiblingComparison<'a> {
    pub shortfalls: Vec<SiblingShortfall<'a>>,
    /// How many results had a like to be compared with.
    pub results_compared: usize,
}

impl<'a> SiblingComparison<'a> {
    pub fn of(machine: &Machine, results: &[&'a Measurement]) -> Self {
        let mut comparison = Self::default();
        for set in AlikeResults::sets_among(machine, results) {
            comparison.results_compared += set.members.len();
            comparison.shortfalls.extend(set.shortfalls());
        }
        comparison
    }

    /// A job may have come or gone between two experiments, so each is compared on its own.
    pub fn for_each_experiment(model: &'a Model) -> Self {
        let mut whole = Self::default();
        for run in grouped(model.results.iter().map(|result| (&result.experiment, result.as_ref())))
        {
            let part = Self::of(&model.machine, &run.members);
            whole.shortfalls.extend(part.shortfalls);
            whole.results_compared += part.results_compared;
        }
        whole
    }

    /// The largest loss of each suspect on each route, with the largest of all first.
    pub fn worst_of_each(&self) -> Vec<&SiblingShortfall<'a>> {
        let mut by_loss: Vec<&SiblingShortfall<'a>> = self.shortfalls.iter().collect();
        by_loss.sort_by(|one, other| other.loss().total_cmp(&one.loss()));
        let by_suspect = grouped(by_loss.into_iter().map(|one| ((one.suspect, one.route), one)));
        by_suspect.into_iter().map(|group| group.members[0]).collect()
    }

    pub fn shortfall_of(&self, result: &Measurement) -> Option<&SiblingShortfall<'a>> {
        (self.shortfalls.iter())
            .find(|shortfall| shortfall.results.iter().any(|own| std::ptr::eq(*own, result)))
    }
}

/// Two or more results that should be equally fast.
struct AlikeResults<'a> {
    members: Vec<&'a Measurement>,
    least_noise: f64,
}

impl<'a> AlikeResults<'a> {
    fn sets_among(machine: &Machine, results: &[&'a Measurement]) -> Vec<Self> {
        let has_jobs = results.iter().any(|result| met_a_job(result));
        let undisturbed =
            results.iter().filter(|result| !(has_jobs && uses_the_host(result.flow.route)));
        let sets = grouped(
            undisturbed.filter_map(|result| Some((Likeness::of(machine, result)?, *result))),
        );
        let sets = sets.into_iter().filter(|set| set.members.len() > 1).map(|set| {
            let least_noise = least_noise_on(set.key.route, machine.host.virtual_machine);
            Self { members: set.members, least_noise }
        });
        sets.collect()
    }

    fn shortfalls(&self) -> Vec<SiblingShortfall<'a>> {
        shortfalls_among(&self.members, self.least_noise).unwrap_or_default()
    }

    fn healthy_member(&self) -> Option<&'a Measurement> {
        let rate = Rate(upper_quartile(rates(&self.members))?);
        self.members.iter().copied().find(|member| member.rate == Some(rate))
    }

    fn doubted(&self) -> Vec<DoubtedResult<'a>> {
        let Some(sibling) = self.healthy_member() else { return Vec::new() };
        let below = self.shortfalls().into_iter().flat_map(|shortfall| shortfall.results);
        let alone_slow = self.members.iter().copied().filter(|one| is_alone_slow(one, sibling));
        below.chain(alone_slow).map(|suspect| DoubtedResult { suspect, sibling }).collect()
    }
}

/// A result that would raise an alarm, and a healthy one of its like.
#[derive(Clone, Copy)]
pub(super) struct DoubtedResult<'a> {
    pub suspect: &'a Measurement,
    pub sibling: &'a Measurement,
}

pub(super) fn doubted_results<'a>(
    machine: &Machine,
    results: &[&'a Measurement],
) -> Vec<DoubtedResult<'a>> {
    AlikeResults::sets_among(machine, results).iter().flat_map(AlikeResults::doubted).collect()
}

/// Whether a result is below its published range while its sibling is not.
pub(super) fn is_alone_slow(result: &Measurement, sibling: &Measurement) -> bool {
    result.judgement.verdict == Some(Verdict::Slow)
        && sibling.judgement.verdict == Some(Verdict::Normal)
}

fn rates(results: &[&Measurement]) -> Vec<f64> {
    results.iter().filter_map(|result| Some(result.rate?.0)).collect()
}

/// One slow GPU of four spoils half of the pairs, so the healthy ones are looked for around the
/// upper quartile rather than the median.
fn shortfalls_among<'a>(
    alike: &[&'a Measurement],
    least_noise: f64,
) -> Option<Vec<SiblingShortfall<'a>>> {
    let least_healthy = Rate(upper_quartile(rates(alike))? * (1.0 - least_noise));
    let (healthy, mut slow): (Vec<&Measurement>, Vec<&Measurement>) =
        alike.iter().partition(|result| result.rate >= Some(least_healthy));
    let usual = Rate(median(rates(&healthy))?);
    let usual_spread = median(healthy.iter().filter_map(|result| result.spread)).unwrap_or(0.0);
    slow.retain(|result| {
        let noise = noise_allowance(least_noise, usual_spread + result.spread.unwrap_or(0.0));
        result.rate < Some(usual * (1.0 - noise))
    });
    let shortfalls = by_suspect(&slow, alike).into_iter().filter_map(|blamed| {
        Some(SiblingShortfall {
            suspect: blamed.key,
            route: blamed.members[0].flow.route,
            rate: Rate(median(rates(&blamed.members))?),
            usual,
            others: others_than(blamed.key, &healthy),
            results: blamed.members,
        })
    });
    Some(
        shortfalls
            .filter(|one| !one.rests_on_one_pair_result() || one.loss() > 2.0 * least_noise)
            .collect(),
    )
}

fn others_than(suspect: Suspect, healthy: &[&Measurement]) -> usize {
    if let Suspect::Gpu(own) = suspect {
        return gpus_in(healthy.iter().copied()).iter().filter(|gpu| **gpu != own).count();
    }
    let pairs: BTreeSet<Suspect> = healthy.iter().map(|result| Suspect::ends_of(result)).collect();
    pairs.iter().filter(|pair| **pair != suspect).count()
}
