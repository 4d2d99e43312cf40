//! The two sentences that say what a job waits for, and what to do about it.

use super::causes::LikelyCause;
use super::evidence::Evidence;
use super::link_use::LinkUse;
use super::verdict::{Bound, Decision, Doubt};
use crate::units::{percent, short_time};

/// A smaller gain than this is within the error of the estimate.
const WORTH_SAYING: f64 = 1.15;

pub fn waits_for(evidence: &Evidence, decision: Decision) -> String {
    let sentence = match decision {
        Ok(Bound::Idle) => "No job is on this GPU".to_owned(),
        Ok(Bound::Compute) => format!("This job is bound by its kernels: {}", kernels(evidence)),
        Ok(Bound::SlowCopies) => format!("This job waits for slow copies: {}", copies(evidence)),
        Ok(Bound::Link) => format!("This job waits for a full link: {}", copies(evidence)),
        Ok(Bound::Host) if evidence.activity.is_network_busy() => format!(
            "This job may wait for the network, which is busy with {}: {}, and the link is mostly idle",
            evidence.activity.busy_network,
            kernels(evidence)
        ),
        Ok(Bound::Host) => format!(
            "This job waits for a CPU, a disk or the network: {}, and the link is mostly idle",
            kernels(evidence)
        ),
        Err(Doubt::NoReadings(_)) | Ok(Bound::Unclear) => {
            "It is unclear what this GPU is doing".to_owned()
        }
        Err(_) => format!("It is unclear what this job waits for: {}", kernels(evidence)),
    };
    match evidence.activity.processes {
        0 | 1 => format!("{sentence}."),
        count => format!("{sentence}; {count} processes share the GPU, and this is their sum."),
    }
}

fn kernels(evidence: &Evidence) -> String {
    match (evidence.activity.kernel_share(), evidence.activity.utilization) {
        (Ok(share), _) => format!("kernels run for {} of the time", percent(share)),
        (_, Ok(share)) => format!("utilisation is {}, copies included", percent(share)),
        (Err(why), _) => format!("the kernels cannot be read ({why})"),
    }
}

fn copies(evidence: &Evidence) -> String {
    let link = evidence.copies();
    let rate =
        link.map_or(evidence.activity.host.unwrap_or_default().larger(), |link| link.main_rate());
    let when =
        link.map(|link| format!(" {} for {} of the time", way(link), percent(link.active_share)));
    let attainable = evidence.attainable.unwrap_or_default().max(rate).in_gb();
    format!("{rate}{}, on a link that gives about {attainable:.0}", when.unwrap_or_default())
}

fn way(link: LinkUse) -> &'static str {
    let shares = link.directions.map(|direction| direction.active_share);
    if shares.rx.min(shares.tx) > shares.larger() / 4.0 {
        "in and out"
    } else if link.is_mostly_out() {
        "out"
    } else {
        "in"
    }
}

pub fn what_to_do(
    evidence: &Evidence,
    decision: Decision,
    likeliest: Option<LikelyCause>,
    speedup: Option<f64>,
) -> String {
    match (decision, likeliest) {
        (Err(doubt), _) => explain_doubt(evidence, doubt),
        (Ok(Bound::Host), _) if speedup.is_none() && !evidence.activity.is_network_busy() => {
            "It ran next to nothing in this time; if it \
                                                      should be working, look at its loader."
                .to_owned()
        }
        (Ok(bound), Some(cause)) => {
            let advice = cause.advice();
            format!(
                "The likely cause is {}: {}{}.",
                advice.cause,
                advice.remedy,
                gain(bound, speedup)
            )
        }
        (Ok(Bound::Compute), None) => advise_on_computing(evidence, speedup),
        (Ok(_), None) => "Start one, and this will say what it waits for.".to_owned(),
    }
}

fn gain(bound: Bound, speedup: Option<f64>) -> String {
    let Some(speedup) = speedup.filter(|speedup| *speedup >= WORTH_SAYING) else {
        return String::new();
    };
    // Only the gain from faster copies is an estimate. The others suppose that no waiting is left.
    let hedge = if bound == Bound::SlowCopies { "about" } else { "up to" };
    format!(", and the job could run {hedge} {} times as fast", times(speedup))
}

fn times(speedup: f64) -> String {
    if speedup < 9.95 { format!("{speedup:.1}") } else { format!("{speedup:.0}") }
}

fn advise_on_computing(evidence: &Evidence, speedup: Option<f64>) -> String {
    let idle_share = speedup.map_or(0.0, |speedup| 1.0 - 1.0 / speedup);
    let hides_slow_copies = evidence.are_copies_slow() == Some(true)
        && evidence.copies().is_some_and(|link| link.active_share > 2.0 * idle_share + 0.05);
    match speedup.filter(|speedup| *speedup >= WORTH_SAYING) {
        Some(speedup) => format!(
            "With no waiting at all it could run at most {} times as fast; beyond that, only \
             faster kernels help.",
            times(speedup)
        ),
        None if hides_slow_copies => {
            "Its copies are slow but hide behind the kernels, so only faster kernels would help."
                .to_owned()
        }
        None => "It hardly waits for anything, so only faster kernels would help much.".to_owned(),
    }
}

fn explain_doubt(evidence: &Evidence, doubt: Doubt) -> String {
    match doubt {
        Doubt::NoReadings(why) => format!("The driver gives no reading of its work ({why})."),
        Doubt::NoTrace => {
            "No trace of the link shows whether its copies are short and fast or long and slow."
                .to_owned()
        }
        Doubt::CoarseTrace => format!(
            "At {} a sample, slow copies look the same as fast ones with a wait between them.",
            short_time(evidence.resolution.unwrap_or_default())
        ),
        Doubt::NoKernelShare => format!(
            "The link carries {}, and without GPM there is no telling whether kernels run meanwhile.",
            copies(evidence)
        ),
        Doubt::CopiesMayBeHidden => format!(
            "The link carries {}, but those copies may run behind the kernels.",
            copies(evidence)
        ),
        Doubt::StalledKernels => "Its kernels do almost no arithmetic and touch almost no memory, \
                                  as when they wait for another GPU or another node."
            .to_owned(),
    }
}
