//! Errors that rise on a network port. What a port counted before the watch began is no evidence,
//! since cabling a node and rebooting its switch both leave some.

use std::time::Duration;

use super::advice::on_the_host;
use super::examination::Examination;
use super::finding::{Finding, FindingId, Severity};
use super::words::{count_of, driver_total, port_names};
use crate::model::Port;
use crate::sample::{ErrorCount, Keyword, Missing, PortError, grouped};
use crate::units::{Moment, rough_duration};

/// So many errors of a kind within so much time are too many.
#[derive(Clone, Copy)]
struct ErrorLimit {
    kind: PortError,
    count: u64,
    within: Duration,
    severity: Severity,
}

const fn limit(kind: PortError, count: u64, seconds: u64, severity: Severity) -> ErrorLimit {
    ErrorLimit { kind, count, within: Duration::from_secs(seconds), severity }
}

/// These follow the limits that NVIDIA publishes with NVSentinel.
const LIMITS: [ErrorLimit; 6] = [
    limit(PortError::Overruns, 1, 60, Severity::Fault),
    limit(PortError::Integrity, 1, 60, Severity::Fault),
    limit(PortError::Symbols, 121, 3600, Severity::Fault),
    limit(PortError::Recoveries, 5, 60, Severity::Warning),
    limit(PortError::Receive, 100, 10, Severity::Warning),
    limit(PortError::Discards, 1000, 10, Severity::Warning),
];

const BAD_SIGNAL: &str = "Clean and reseat the cable at both ends. If the errors go on, swap the \
                          cable or the transceiver, and then the switch's port.";
const CONGESTED: &str = "Look for congestion or a port that is down further along the fabric, with \
                         `sudo ibdiagnet` or the switch's own counters.";

/// Nobody can say what a virtual function's errors have to do with its own wire.
fn is_judged(port: &Port) -> bool {
    port.frame.is_active() && !(port.is_rdma() && port.info.is_virtual_function)
}

pub fn rising(exam: &mut Examination<'_>) {
    let model = exam.model;
    let readable = exam.gather_ports(is_judged, |port| port.frame.errors_gained());
    let mut stuck = Vec::new();
    for port in readable.iter().map(|gathered| gathered.port) {
        for errors in &port.frame.errors {
            match errors.count {
                Ok(count) => {
                    let Some(finding) = over_its_limit(port, errors.kind, count, model.now())
                    else {
                        continue;
                    };
                    let advice =
                        if errors.kind == PortError::Discards { CONGESTED } else { BAD_SIGNAL };
                    exam.report(finding.next(on_the_host(&model.machine.host, advice)));
                }
                Err(Missing::Stuck) => stuck.push((errors.kind, port)),
                Err(_) => {}
            }
        }
    }
    for group in grouped(stuck) {
        let (ports, kind) = (port_names(&group.members), group.key.noun());
        let remedy = "`sudo perfquery -R` resets it";
        exam.skip(None, &format!("{ports}: the {kind} counter is stuck at its highest; {remedy}"));
    }
}

fn over_its_limit(port: &Port, kind: PortError, count: ErrorCount, now: Moment) -> Option<Finding> {
    let limit = LIMITS.iter().find(|limit| limit.kind == kind)?;
    let gained = port.watch.errors_since(kind, now - limit.within);
    if gained < limit.count {
        return None;
    }
    let summary = format!("Errors are rising on the network port {}.", port_names(&[port]));
    let finding = Finding::new(FindingId::PortErrors, limit.severity, [], summary)
        .on_ports(&[port])
        .about(PortError::ALL.iter().position(|known| *known == kind)? as u64)
        .evidence(format!(
            "It had {} within {}, and {} in that time is too many.{}",
            count_of(gained, kind.noun()),
            rough_duration(limit.within),
            limit.count,
            driver_total(Some(count.driver_total))
        ));
    Some(finding.remembered())
}
