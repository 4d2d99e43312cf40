//! Prometheus metrics. Traffic is exported as byte counters, so `rate()` sees every burst.

mod families;
mod names;
mod ports;

use std::collections::BTreeMap;
use std::time::Duration;

use self::families::{Families, Labels, with_label};
use super::field::Field;
use super::gpu;
use super::page::or_blank;
use crate::doctor::{Report, Severity};
use crate::model::{Gpu, Model};
use crate::sample::{
    FlowEnds, GpuId, GpuStatus, Keyword, LinkFrame, LinkState, Machine, Slowdown, TimeSlowed,
    Totals,
};
use crate::units::Megahertz;

#[derive(Debug, Default)]
pub struct Metrics {
    /// Each link's last known totals. A GPU's sum must not fall when a link goes silent, since
    /// Prometheus would take that for a restart and report a spike.
    link_totals: BTreeMap<GpuId, BTreeMap<u32, Totals>>,
}

impl Metrics {
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// Gives everything but the age of the sample, which changes between frames.
    pub fn text(&mut self, model: &Model, report: &Report) -> String {
        let mut families = Families::default();
        add_exporter(&mut families, &model.machine);
        for gpu in &model.gpus {
            let labels = vec![("gpu", gpu.id().0.to_string())];
            add_state(&mut families, &labels, model, gpu);
            add_health(&mut families, &labels, gpu);
            add_host_link(&mut families, &labels, gpu);
            self.add_nvlink(&mut families, &labels, gpu);
        }
        model.ports.iter().for_each(|port| ports::add_port(&mut families, port));
        add_findings(&mut families, report);
        add_loads(&mut families, model);
        families.into_text()
    }

    /// This text follows [`Metrics::text`] in a scrape.
    pub fn age_text(age: Duration) -> String {
        let mut families = Families::default();
        families.add(names::SAMPLE_AGE, &Labels::new(), age);
        families.into_text()
    }

    fn add_nvlink(&mut self, families: &mut Families, labels: &Labels, gpu: &Gpu) {
        let last_known = self.link_totals.entry(gpu.id()).or_default();
        for link in &gpu.frame.links {
            add_link(families, &with_label(labels, "link", &link.link), gpu, link);
            if let Ok(totals) = link.traffic {
                last_known.insert(link.link, totals);
            }
        }
        if gpu.frame.links.iter().any(|link| link.traffic.is_ok()) {
            names::NVLINK.add_to(families, labels, sum_of_links(last_known.values()));
        }
    }
}

/// The links are counted side by side, so their bytes add up and their times do not.
fn sum_of_links<'a>(links: impl Iterator<Item = &'a Totals>) -> Totals {
    links.fold(Totals::default(), |sum, link| Totals {
        covered: sum.covered.max(link.covered),
        ..sum.plus(link.bytes(), Duration::ZERO)
    })
}

fn add_link(families: &mut Families, labels: &Labels, gpu: &Gpu, link: &LinkFrame) {
    families.add(names::LINK_UP, labels, link.state.map(|state| state != LinkState::Inactive));
    let info = gpu.info.active_links().find(|info| info.link == link.link);
    families.add(names::LINK_CEILING, labels, info.map(|info| info.speed));
    if let Ok(totals) = link.traffic {
        names::LINK.add_to(families, labels, totals);
    }
    if let Ok(errors) = link.errors {
        for (kind, count) in [
            ("replay", errors.replays),
            ("recovery", Some(errors.recoveries)),
            ("crc", Some(errors.crc)),
        ] {
            families.add(names::LINK_ERRORS, &with_label(labels, "kind", &kind), count);
        }
    }
}

fn add_exporter(families: &mut Families, machine: &Machine) {
    let about = vec![
        ("version", env!("CARGO_PKG_VERSION").to_owned()),
        ("source", machine.source.to_string()),
        ("simulated", machine.simulated.to_string()),
        ("driver_version", or_blank(machine.host.driver_version.as_ref())),
    ];
    families.add(names::INFO, &about, true);
    families.add(names::INTERVAL, &Labels::new(), machine.interval);
    families.add(names::CONFIDENTIAL, &Labels::new(), machine.host.confidential);
}

fn add_loads(families: &mut Families, model: &Model) {
    for flow in model.frame.loads.flows.iter().filter(|flow| flow.spec.moves_payload()) {
        let Some(FlowEnds { from, to }) = flow.ends else { continue };
        let labels = vec![("id", flow.id.0.to_string()), ("from", from.into()), ("to", to.into())];
        families.add(names::LOAD, &labels, flow.moved);
    }
}

fn add_state(families: &mut Families, labels: &Labels, model: &Model, gpu: &Gpu) {
    let (info, frame) = (&gpu.info, &gpu.frame);
    let named = vec![
        ("uuid", or_blank(info.uuid.as_ref())),
        ("name", or_blank(info.name.as_ref())),
        ("bus_id", or_blank(info.bus_id.as_ref())),
        ("numa_node", or_blank(info.node)),
    ];
    families.add(names::GPU_INFO, &[labels.clone(), named].concat(), true);
    for status in GpuStatus::ALL {
        families.add(
            names::GPU_STATUS,
            &with_label(labels, "status", status),
            frame.status == *status,
        );
    }
    let fields = gpu::summary(model, gpu);
    for gauge in names::FIELD_GAUGES {
        families.add(gauge.metric, labels, fields.get(gauge.path).cloned().map(Field::Known));
    }
    let utilization = frame.utilization_percent.map(|percent| f64::from(percent) / 100.0);
    families.add(names::UTILIZATION, labels, utilization);
    families.add(names::PROCESSES, labels, frame.processes.as_ref().ok().map(Vec::len));
    if let Some(times) = frame.kernels.ok().filter(|times| !times.covered.is_zero()) {
        families.add(names::KERNEL_TIME, labels, times.running);
        families.add(names::KERNEL_TIME_COVERED, labels, times.covered);
    }
    if let Some(totals) = frame.vram_traffic.ok().filter(|totals| !totals.covered.is_zero()) {
        families.add(names::VRAM.bytes, labels, totals.rx);
        families.add(names::VRAM.seconds, labels, totals.covered);
    }
}

fn add_health(families: &mut Families, labels: &Labels, gpu: &Gpu) {
    let health = &gpu.frame.health;
    families.add(names::SM_CLOCK, labels, health.sm_clock().map(Megahertz::in_hertz));
    families.add(names::MAX_SM_CLOCK, labels, health.max_sm_clock().map(Megahertz::in_hertz));
    for cause in Slowdown::ALL {
        let is_slowed = health.slowed_by().map(|causes| causes.contains(cause));
        families.add(names::SLOWED, &with_label(labels, "cause", cause), is_slowed);
    }
    for cause in TimeSlowed::CAUSES {
        let time = health.time_slowed.and_then(|times| times.by(cause));
        families.add(names::TIME_SLOWED, &with_label(labels, "cause", &cause), time);
    }
    let correctable = health.ecc.and_then(|ecc| ecc.correctable);
    let uncorrectable = health.ecc.map(|ecc| ecc.uncorrectable);
    for (kind, count) in [("correctable", correctable), ("uncorrectable", uncorrectable)] {
        let labels = with_label(labels, "kind", &kind);
        families.add(names::ECC_ERRORS, &labels, count.map(|count| count.gained));
        families.add(names::ECC_DRIVER_TOTAL, &labels, count.map(|count| count.driver_total));
    }
    if let Ok(action) = health.recovery_action {
        families.add(names::RECOVERY_ACTION, &with_label(labels, "action", &action), true);
    }
    if let Ok(mode) = health.compute_mode {
        families.add(names::COMPUTE_MODE, &with_label(labels, "mode", &mode), true);
    }
}

fn add_host_link(families: &mut Families, labels: &Labels, gpu: &Gpu) {
    if let Ok(traffic) = gpu.frame.host_traffic {
        let about = with_label(
            &with_label(labels, "kind", &gpu.info.host_route()),
            "source",
            &traffic.source,
        );
        families.add(names::PCIE_INFO, &about, true);
        names::PCIE.add_to(families, labels, traffic.counted);
        names::PCIE_ESTIMATED.add_to(families, labels, traffic.estimated);
    }
    if let Ok(errors) = gpu.frame.pcie_errors {
        for (kind, count) in [
            ("replay", Some(errors.replays)),
            ("correctable", errors.correctable),
            ("uncorrectable", errors.uncorrectable),
        ] {
            families.add(names::PCIE_ERRORS, &with_label(labels, "kind", &kind), count);
        }
    }
}

fn add_findings(families: &mut Families, report: &Report) {
    for severity in Severity::ALL {
        let count = report.findings.iter().filter(|finding| finding.severity == *severity).count();
        families.add(names::FINDINGS, &vec![("severity", severity.to_string())], count);
    }
    for finding in &report.findings {
        let labels =
            vec![("id", finding.id.to_string()), ("severity", finding.severity.to_string())];
        for port in &finding.ports {
            families.add(names::FINDING, &with_label(&labels, "port", port), true);
        }
        if finding.gpus.is_empty() && finding.ports.is_empty() {
            families.add(names::FINDING, &labels, true);
        }
        for gpu in &finding.gpus {
            families.add(names::FINDING, &with_label(&labels, "gpu", &gpu.0), true);
        }
    }
}
