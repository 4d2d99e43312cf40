//! Copies that are slower on one host than the same copy is on the others.

use super::bench_findings::blamed_gpus;
use super::saved::MeasuredCopy;
use super::subject::{ComparedHost, PlacedFinding, other_hosts, sets_by_key};
use crate::bench::{least_noise_on, median, noise_allowance, upper_quartile};
use crate::doctor::{Finding, FindingId, Severity, names};
use crate::sample::{Place, Text, Verdict};
use crate::units::{Rate, counted, percent};

/// Copies that agree in all of this should be equally fast.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SameCopy<'a> {
    gpu_model: &'a Text,
    experiment: &'a Text,
    case: &'a Text,
    load: &'a Text,
    ends: [Place; 2],
}

#[derive(Clone, Copy)]
struct HostRate<'a> {
    host: usize,
    copy: &'a MeasuredCopy,
    rate: Rate,
}

struct SlowCopy<'a> {
    measured: HostRate<'a>,
    usual: Rate,
    healthy_hosts: usize,
}

impl SlowCopy<'_> {
    fn loss(&self) -> f64 {
        1.0 - self.measured.rate / self.usual
    }
}

/// Copies without a verdict are those that differ on healthy machines too.
fn undisturbed_rate(copy: &MeasuredCopy) -> Option<Rate> {
    let is_judged = matches!(copy.verdict, Some(Verdict::Normal | Verdict::Slow));
    copy.rate.filter(|rate| is_judged && copy.contended != Some(true) && *rate > Rate::ZERO)
}

fn rates_on(host: usize, one: &ComparedHost) -> impl Iterator<Item = (SameCopy<'_>, HostRate<'_>)> {
    one.copies.iter().filter_map(move |copy| {
        let MeasuredCopy { experiment, case, load, from, to, .. } = copy;
        let gpu_model = one.profile.gpu_model()?;
        let key = SameCopy { gpu_model, experiment, case, load, ends: [*from, *to] };
        Some((key, HostRate { host, copy, rate: undisturbed_rate(copy)? }))
    })
}

/// The healthy hosts are those around the upper quartile, as among the GPUs of one host.
fn slow_among<'a>(hosts: &[ComparedHost], alike: &[HostRate<'a>]) -> Option<Vec<SlowCopy<'a>>> {
    let is_virtual = alike.iter().any(|one| hosts[one.host].profile.virtual_machine);
    let least_noise = least_noise_on(alike.first()?.copy.route?, is_virtual);
    let least_healthy = upper_quartile(alike.iter().map(|one| one.rate.0))? * (1.0 - least_noise);
    let (healthy, doubted): (Vec<HostRate<'_>>, Vec<HostRate<'_>>) =
        alike.iter().partition(|one| one.rate.0 >= least_healthy);
    let usual = Rate(median(healthy.iter().map(|one| one.rate.0))?);
    let usual_spread = median(healthy.iter().filter_map(|one| one.copy.spread)).unwrap_or(0.0);
    let slow = doubted.into_iter().filter(|one| {
        let noise = noise_allowance(least_noise, usual_spread + one.copy.spread.unwrap_or(0.0));
        one.rate < usual * (1.0 - noise)
    });
    Some(slow.map(|measured| SlowCopy { measured, usual, healthy_hosts: healthy.len() }).collect())
}

pub fn slower_copies(hosts: &[ComparedHost]) -> Vec<PlacedFinding> {
    let rates = hosts.iter().enumerate().flat_map(|(host, one)| rates_on(host, one));
    let slow =
        sets_by_key(rates).into_values().filter_map(|alike| slow_among(hosts, &alike)).flatten();
    let by_host_and_route =
        sets_by_key(slow.map(|one| ((one.measured.host, one.measured.copy.route), one)));
    by_host_and_route.into_values().filter_map(|slow| finding(&slow)).collect()
}

fn finding(slow: &[SlowCopy<'_>]) -> Option<PlacedFinding> {
    let worst = slow.iter().max_by(|one, other| one.loss().total_cmp(&other.loss()))?;
    let HostRate { host, copy, rate } = worst.measured;
    let gpus = blamed_gpus(&slow.iter().map(|one| one.measured.copy).collect::<Vec<_>>());
    let summary = format!(
        "Copies {} with {} are up to {} slower than on the other hosts.",
        copy.route?.phrase(),
        names(&gpus),
        percent(worst.loss())
    );
    let finding = Finding::new(FindingId::SlowerCopy, Severity::Warning, gpus, summary)
        .evidence(format!(
            "{} reaches {rate}, against {} on {}. It is the worst of {}.",
            copy.ends(),
            worst.usual,
            other_hosts(worst.healthy_hosts),
            counted(slow.len(), "slow result")
        ))
        .next("Measure that host again. If it stays slow, run `gpulinktop doctor --active` there.");
    Some(PlacedFinding { host, finding: finding.into() })
}
