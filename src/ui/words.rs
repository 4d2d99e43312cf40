//! How readings are put into words, alike on every screen.

use std::time::Duration;

use super::theme::{Ink, Role};
use crate::doctor::{Report, Severity};
use crate::model::facts::LinksDown;
use crate::model::job::Bound;
use crate::model::{Gpu, Port};
use crate::sample::{
    Basis, GpuId, Judgement, Missing, Place, Process, Proof, Reading, Route, Verdict,
};
use crate::units::{Bytes, Rate, ranges};

/// A piece of text and the ink to write it in.
#[derive(Clone, Debug, PartialEq)]
pub struct Phrase {
    pub text: String,
    pub ink: Ink,
}

pub fn phrase(text: impl Into<String>, ink: impl Into<Ink>) -> Phrase {
    Phrase { text: text.into(), ink: ink.into() }
}

pub fn missing(why: Missing) -> Phrase {
    match why {
        Missing::Unsupported => phrase("n/a", Role::Muted),
        Missing::Gap => phrase("…", Role::Muted),
        Missing::Inactive => phrase("down", Role::Muted),
        Missing::Denied | Missing::Stale | Missing::Failed | Missing::Stuck | Missing::Hidden => {
            phrase(why.to_string(), Role::Warning)
        }
        Missing::Lost => phrase("lost", Role::Fault.bold()),
    }
}

/// What stands in place of NVLink's figures where no link is up. Only a GPU that answers is said to
/// have none.
pub fn no_nvlink(gpu: &Gpu) -> Phrase {
    match gpu.frame.status.missing().or(gpu.nvlinks().err()) {
        None | Some(Missing::Unsupported) => phrase("no NVLink", Role::Muted),
        Some(why) => missing(why),
    }
}

/// The NVLinks that are up, out of those that should be, as in `14/18`. The far end of another
/// GPU's dead link is only a warning.
pub fn links_up(gpu: &Gpu, down: &LinksDown) -> Phrase {
    match (down.shortfall_of(gpu.id()), gpu.nvlinks(), gpu.info.active_links().count()) {
        (Some(short), ..) => {
            let role = if down.blames(gpu.id()) { Role::Fault } else { Role::Warning };
            phrase(format!("{}/{}", short.links_up, short.links_expected), role.bold())
        }
        (None, Err(why), _) => missing(why),
        (None, Ok(_), 0) => phrase("none", Role::Muted),
        (None, Ok(_), up) => phrase(format!("{up}/{up}"), Role::Muted),
    }
}

pub fn error_count(count: Reading<u64>) -> Phrase {
    match count {
        Ok(0) => phrase("0", Role::Muted),
        Ok(count) => phrase(count.to_string(), Role::Warning.bold()),
        Err(why) => missing(why),
    }
}

pub fn error_sum(sum: Reading<u64>, is_partial: bool) -> Phrase {
    let Phrase { text, ink } = error_count(sum);
    phrase(format!("{}{text}", Qualifier::partial_if(is_partial).sign()), ink)
}

/// The link to the host as it is now, marked if it has trained down.
pub fn host_link(gpu: &Gpu) -> Phrase {
    match (gpu.info.c2c, gpu.frame.pcie_link) {
        (Some(c2c), _) => phrase(format!("{} links", c2c.links), Role::Text),
        (None, Ok(link)) if gpu.has_degraded_link() => {
            phrase(format!("{link}!"), Role::Warning.bold())
        }
        (None, link) => reading(link, |link| link.to_string()),
    }
}

/// A reading in plain ink, or why there is none.
pub fn reading<T>(value: Reading<T>, show: impl FnOnce(T) -> String) -> Phrase {
    value.map_or_else(missing, |value| phrase(show(value), Role::Text))
}

/// This stands before a figure that may count too much, such as a utilisation in place of the kernels' share.
pub const AT_MOST: &str = "≤";

/// The ways in which a figure may be less than exact.
#[derive(Clone, Copy)]
pub struct Qualifier {
    pub is_estimated: bool,
    /// The figure is a sum with a part missing.
    pub is_partial: bool,
}

impl Qualifier {
    pub fn estimated_if(is_estimated: bool) -> Self {
        Self { is_estimated, is_partial: false }
    }

    pub fn partial_if(is_partial: bool) -> Self {
        Self { is_estimated: false, is_partial }
    }

    /// What stands before the figure: `~` for an estimate, and `≥` for a partial sum.
    pub fn sign(self) -> &'static str {
        match (self.is_estimated, self.is_partial) {
            (true, true) => "≥~",
            (true, false) => "~",
            (false, true) => "≥",
            (false, false) => "",
        }
    }
}

/// Whether a rate is too low to show as anything but `0.0`.
pub fn is_idle(rate: Rate) -> bool {
    rate < Rate::gb(0.05)
}

/// A ceiling in GB/s, without a needless `.0`.
pub fn ceiling(rate: Rate) -> String {
    rate.figure().trim_end_matches(".0").to_owned()
}

/// Writes a size as nvidia-smi does, so that the two can be compared.
pub fn mebibytes(size: Bytes) -> String {
    format!("{:.0} MiB", size.in_mib())
}

pub fn route_role(route: Route) -> Role {
    match route {
        Route::Nvlink => Role::Nvlink,
        Route::Local => Role::Memory,
        Route::Unknown => Role::Muted,
        Route::Pcie | Route::C2c | Route::PciePeer | Route::ViaHost => Role::Pcie,
    }
}

pub fn route_name(route: Route) -> &'static str {
    match route {
        Route::Pcie => "PCIe",
        Route::C2c => "C2C",
        Route::Nvlink => "NVLink",
        Route::PciePeer => "PCIe peer",
        Route::ViaHost => "via host",
        Route::Local => "local",
        Route::Unknown => "unknown",
    }
}

pub fn proved_route(proof: &Proof) -> Phrase {
    let basis = match (proof.basis, proof.route) {
        (Basis::Counters, _) => ", proved",
        // A copy within one GPU has no other way to go.
        (Basis::Configured, Route::Local) => "",
        (Basis::Configured, _) => ", configured",
    };
    phrase(format!("{}{basis}", route_name(proof.route)), route_role(proof.route))
}

/// The route and how it is known, as part of a sentence.
pub fn route_sentence(proof: &Proof) -> String {
    let basis = match (proof.basis, proof.wire) {
        (Basis::Counters, _) => "proved by counters".to_owned(),
        (Basis::Configured, Some(wire)) => {
            format!("configured; counters show {}", wire.name())
        }
        (Basis::Configured, None) => "configured; counters cannot tell".to_owned(),
    };
    format!("{}, {basis}", proof.route.phrase())
}

pub fn verdict(judgement: &Judgement) -> Phrase {
    let Some(verdict) = judgement.verdict else { return phrase("–", Role::Muted) };
    let ink = match verdict {
        Verdict::Normal => Role::Good.into(),
        Verdict::Inconclusive => Role::Muted.into(),
        Verdict::Slow => Role::Warning.bold(),
        Verdict::Corrupt => Role::Fault.bold(),
    };
    Phrase { text: verdict.to_string(), ink }
}

pub fn bound(bound: Bound) -> Phrase {
    let ink = match bound {
        Bound::Compute => Role::Good.into(),
        Bound::Link | Bound::SlowCopies | Bound::Host => Role::Warning.bold(),
        Bound::Idle | Bound::Unclear => Role::Muted.into(),
    };
    Phrase { text: bound.to_string(), ink }
}

pub fn verified(verified: Option<bool>) -> Phrase {
    match verified {
        Some(true) => phrase("verified", Role::Good),
        Some(false) => phrase("WRONG", Role::Fault.bold()),
        None => phrase("–", Role::Muted),
    }
}

/// The sign that stands for a severity, and its colour.
pub struct SeverityMark {
    pub sign: &'static str,
    pub role: Role,
}

pub fn severity(severity: Severity) -> SeverityMark {
    match severity {
        Severity::Note => SeverityMark { sign: "i", role: Role::Muted },
        Severity::Warning => SeverityMark { sign: "!", role: Role::Warning },
        Severity::Fault => SeverityMark { sign: "✗", role: Role::Fault },
    }
}

/// The mark of the gravest warning or fault that stands against a port.
pub fn port_alarm(report: &Report, port: &Port) -> Option<SeverityMark> {
    report.worst_now_for_port(&port.info.name).filter(|worst| *worst > Severity::Note).map(severity)
}

/// Lists GPUs as in `gpu0-3,5`.
pub fn gpu_list(gpus: &[GpuId]) -> String {
    if gpus.is_empty() {
        String::new()
    } else {
        format!("gpu{}", ranges(gpus.iter().map(|gpu| gpu.0)))
    }
}

/// A matrix's heading for a place: `3` or `host`.
pub fn place_number(place: Place) -> String {
    place.gpu().map_or("host".to_owned(), |gpu| gpu.0.to_string())
}

/// Writes a time as in `1:05` or `2:01:05`.
pub fn stopwatch(time: Duration) -> String {
    let (minutes, seconds) = (time.as_secs() / 60, time.as_secs() % 60);
    match minutes / 60 {
        0 => format!("{minutes}:{seconds:02}"),
        hours => format!("{hours}:{:02}:{seconds:02}", minutes % 60),
    }
}

pub fn command(process: &Process) -> Phrase {
    let is_certain = process.identity.as_ref().is_some_and(|identity| identity.certain);
    match process.command() {
        Some(command) if is_certain => phrase(command, Role::Text),
        Some(command) => phrase(format!("probably {command}"), Role::Muted),
        None => phrase("not known", Role::Muted),
    }
}
