//! A flow's fields and phrases, which running loads and finished results share.

use super::field::{Field, object};
use crate::model::FlowView;
use crate::sample::{AllocStats, Basis, FlowState, FlowStatus, Judgement, Proof, Verdict};
use crate::units::{Rate, short_time};

pub fn fields(flow: &FlowStatus, rate: Option<Rate>, proof: Proof, judgement: &Judgement) -> Field {
    object! {
        "state": flow.state,
        "error": flow.failure.as_ref().map(|failure| &failure.message),
        "error_kind": flow.failure.as_ref().map(|failure| failure.kind),
        "note": flow.note.as_ref(),
        "size_bytes": Some(flow.size).filter(|size| size.0 > 0),
        "route": proof.route,
        "route_basis": proof.basis,
        "wire": proof.wire,
        "seen_bytes_per_s": proof.seen,
        "contended": proof.contended,
        "payload_bytes_per_s": rate,
        "ceiling_bytes_per_s": judgement.ceiling,
        "expected": judgement.expected.map(|range| object! {
            "low_bytes_per_s": range.low,
            "high_bytes_per_s": range.high,
            "from_link": range.from_link,
        }),
        "verified": flow.verified,
        "verdict": judgement.verdict,
        "verdict_reason": judgement.reason.as_ref(),
        "only_tolerated": judgement.only_tolerates(rate),
        "host_numa_node": flow.node,
        "setup_s": Some(flow.setup).filter(|time| !time.is_zero()),
        "alloc": flow.alloc.map(alloc),
    }
}

fn alloc(stats: AllocStats) -> Field {
    object! {
        "median_s": stats.median,
        "p99_s": stats.p99,
        "access_bytes_per_s": access(stats),
        "pool": stats.pool.map(|pool| object! {
            "used_bytes": pool.used,
            "used_peak_bytes": pool.used_peak,
            "reserved_bytes": pool.reserved,
            "reserved_peak_bytes": pool.reserved_peak,
        }),
    }
}

/// Zero stands for "not measured", since a write that was timed has some speed.
pub fn access(stats: AllocStats) -> Option<Rate> {
    Some(stats.access).filter(|rate| *rate > Rate::ZERO)
}

/// The fields of a flow that the user's own load is running.
pub fn load(view: &FlowView) -> Field {
    let flow = &view.status;
    let identity = object! {
        "id": flow.id.0,
        "load": flow.spec.to_string(),
        "from": flow.ends.map(|ends| ends.from),
        "to": flow.ends.map(|ends| ends.to),
    };
    identity.and(fields(flow, view.rate, view.proof, &view.judgement)).and(object! {
        "moved_bytes": Some(flow.moved).filter(|_| flow.spec.moves_payload()),
        "operations": flow.operations,
        "operations_per_s": view.operations_per_second,
        "running_s": flow.covered,
    })
}

/// Gives `normal`, or `inconclusive (too small: ...)`.
pub fn verdict(judgement: &Judgement) -> Option<String> {
    let verdict = judgement.verdict?;
    Some(judgement.reason.as_ref().map_or(verdict.to_string(), |why| format!("{verdict} ({why})")))
}

fn copy_figures(view: &FlowView, rate: Rate) -> Vec<String> {
    let (proof, judgement) = (view.proof, &view.judgement);
    let ceiling = judgement.ceiling.map_or(String::new(), |max| format!(" of {}", max.figure()));
    let basis = if proof.basis == Basis::Configured { " (configured)" } else { "" };
    let mut parts =
        vec![format!("{}{ceiling} GB/s {}{basis}", rate.figure(), proof.route.phrase())];
    parts.extend(proof.seen.map(|seen| format!("counters {}", seen.figure())));
    parts
}

fn operation_figures(view: &FlowView, per_second: f64) -> Vec<String> {
    let mut parts = vec![format!("{per_second:.0} op/s")];
    if let Some(stats) = view.status.alloc {
        parts.push(format!("median {}, p99 {}", short_time(stats.median), short_time(stats.p99)));
        parts.extend(
            stats.pool.map(|pool| format!("holds {}, peak {}", pool.reserved, pool.reserved_peak)),
        );
    }
    parts
}

/// Says in one line how a load is doing.
pub fn sentence(view: &FlowView) -> String {
    let flow = &view.status;
    let mut parts = match (&flow.failure, view.rate, view.operations_per_second) {
        (Some(failure), ..) => return format!("{} failed: {failure}", flow.label()),
        (None, Some(rate), _) => copy_figures(view, rate),
        (None, None, Some(per_second)) => operation_figures(view, per_second),
        _ if flow.state == FlowState::Done && flow.spec.moves_payload() => {
            vec![format!("done, {} moved", flow.moved)]
        }
        _ => vec![flow.state.to_string()],
    };
    parts.extend(flow.verified.map(|good| if good { "verified" } else { "WRONG BYTES" }.into()));
    // A verdict of corrupt would only repeat that the bytes are wrong.
    if view.judgement.verdict != Some(Verdict::Corrupt) {
        parts.extend(verdict(&view.judgement));
    }
    if view.judgement.only_tolerates(view.rate) {
        parts.push("though below its range".to_owned());
    }
    parts.extend(flow.note.as_ref().map(ToString::to_string));
    format!("{} {}", flow.label(), parts.join(", "))
}
