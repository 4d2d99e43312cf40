//! The doctor's report as one page for a vendor: the findings, the GPUs that they concern beside a
//! healthy sibling, and the rest folded away.
//!
//! No user name or command line is ever read here, and no host name, serial number or UUID unless
//! [`Identities::Shown`] asks for them.

use std::collections::BTreeSet;

use super::format::Format;
use super::gpu::why_undescribed;
use super::heading::Heading;
use super::page::{Page, or_blank, shown};
use super::table::TextTable;
use super::{bench_text, doctor_text, port_text, ticket_figures, topo_text};
use crate::doctor::{Finding, Report, Severity, names};
use crate::model::{Gpu, Model, Port};
use crate::sample::{ExperimentName, GpuId, Text, grouped};
use crate::units::{Moment, rough_duration};

/// More columns would not fit across a page.
const MOST_COMPARED: usize = 3;
/// Further findings are named, and given in full only in the folded part.
const MOST_FINDINGS_IN_FULL: usize = 4;

/// Whether the report names the host and each GPU, as a vendor needs for a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identities {
    Hidden,
    Shown,
}

pub fn page(
    heading: &Heading,
    model: Option<&Model>,
    report: &Report,
    identities: Identities,
) -> Page {
    let mut page = Page::new(Format::Markdown);
    page.heading(1, "gpulinktop doctor");
    let host_name = heading.host_name.clone().filter(|_| identities == Identities::Shown);
    Heading { host_name, ..heading.clone() }.introduce(&mut page);
    if let Some(model) = model {
        page.paragraph(&format!("{} {}", machine(model), what_was_done(model)));
    }
    let (leading, further) = report.findings.split_at(leading_findings(report));
    page.heading(2, &doctor_text::count_by_severity(report).replace('.', ""));
    findings_in_full(&mut page, model, leading);
    if !further.is_empty() {
        let titles: Vec<String> = further.iter().map(doctor_text::title).collect();
        page.paragraph(&format!("Folded below: {}.", titles.join("; ")));
    }
    doctor_text::ignored(&mut page, report);
    if let Some(model) = model {
        ports_concerned(&mut page, model, report);
        gpus_concerned(&mut page, model, report, identities);
    }
    if !further.is_empty() {
        page.folded("The other findings", |page| findings_in_full(page, model, further));
    }
    page.folded("What was checked", |page| doctor_text::coverage(page, report));
    if let Some(model) = model {
        background(&mut page, model);
    }
    page
}

/// How many findings are shown unfolded. Notes are, only where there is nothing graver.
fn leading_findings(report: &Report) -> usize {
    let alarms = report.findings.iter().filter(|finding| finding.severity > Severity::Note).count();
    (if alarms > 0 { alarms } else { report.findings.len() }).min(MOST_FINDINGS_IN_FULL)
}

fn findings_in_full(page: &mut Page, model: Option<&Model>, findings: &[Finding]) {
    for finding in findings {
        doctor_text::finding(page, model, finding);
    }
}

fn machine(model: &Model) -> String {
    let host = &model.machine.host;
    let kinds = grouped(model.gpus.iter().map(|gpu| (gpu.info.full_name(), gpu)));
    let mut facts: Vec<String> =
        kinds.iter().map(|kind| format!("{} x {}", kind.members.len(), kind.key)).collect();
    facts.extend((host.unwatched_gpus > 0).then(|| format!("{} not watched", host.unwatched_gpus)));
    facts.push(format!("driver {}", host.driver_version.as_deref().unwrap_or("not known")));
    facts.push(if host.virtual_machine { "a virtual machine" } else { "bare metal" }.to_owned());
    facts.extend(host.container.then(|| "in a container".to_owned()));
    facts.push(format!("IOMMU {}", if host.iommu { "on" } else { "off" }));
    format!("{}.", facts.join(", "))
}

fn what_was_done(model: &Model) -> String {
    let copies = if was_tested(model) { "with" } else { "without" };
    format!(
        "Watched for {}, {copies} test copies.",
        rough_duration(model.now().since(Moment::START))
    )
}

fn was_tested(model: &Model) -> bool {
    model.results_of(ExperimentName::Doctor).next().is_some()
}

fn gpus_named_by(findings: &[Finding]) -> impl Iterator<Item = GpuId> {
    (findings.iter().filter(|finding| finding.severity > Severity::Note))
        .flat_map(|finding| finding.gpus.iter().copied())
}

fn gpus_concerned(page: &mut Page, model: &Model, report: &Report, identities: Identities) {
    // The GPUs of the gravest finding come first.
    let mut named = BTreeSet::new();
    let concerned: Vec<&Gpu> = gpus_named_by(&report.findings)
        .filter(|id| named.insert(*id))
        .filter_map(|id| model.gpu(id))
        .collect();
    let (compared, left_out) = concerned.split_at(concerned.len().min(MOST_COMPARED));
    if let Some(first) = compared.first() {
        named.extend(gpus_named_by(&report.ignored));
        let sibling = (model.gpus.iter())
            .find(|gpu| !named.contains(&gpu.id()) && gpu.info.is_sibling_of(&first.info));
        page.heading(2, "The GPUs concerned");
        page.table(&ticket_figures::side_by_side(model, compared, sibling));
        page.paragraph(&remarks_on_comparison(left_out, sibling));
    }
    if identities == Identities::Shown {
        identity_list(page, model);
    }
}

fn has_alarm(report: &Report, port: &Port) -> bool {
    let mut alarms = report.findings.iter().filter(|finding| finding.severity > Severity::Note);
    alarms.any(|finding| finding.ports.contains(&port.info.name))
}

fn ports_concerned(page: &mut Page, model: &Model, report: &Report) {
    let (concerned, others): (Vec<&Port>, Vec<&Port>) =
        model.ports.iter().partition(|port| has_alarm(report, port));
    let Some(first) = concerned.first() else { return };
    let healthy =
        others.into_iter().find(|port| port.frame.is_active() && port.info.is_like(&first.info));
    page.heading(2, "The network ports concerned");
    page.table(&port_text::side_by_side(&concerned[..concerned.len().min(MOST_COMPARED)], healthy));
}

fn remarks_on_comparison(left_out: &[&Gpu], sibling: Option<&Gpu>) -> String {
    let mut remarks = vec![
        "Errors are those gained while watching, with the driver's total in brackets.".to_owned(),
    ];
    if sibling.is_none() {
        remarks.push("There is no healthy GPU of this kind here to compare with.".to_owned());
    }
    if !left_out.is_empty() {
        let ids: Vec<GpuId> = left_out.iter().map(|gpu| gpu.id()).collect();
        remarks.push(format!("Also concerned: {}.", names(&ids)));
    }
    remarks.join(" ")
}

/// Lists every GPU, since one that is missing can only be told by those that are there.
pub fn identity_list(page: &mut Page, model: &Model) {
    page.heading(2, "Serial numbers");
    if page.is_markdown() {
        let rows = model.gpus.iter().map(|gpu| {
            let GpuIdentity { bus_id, serial, uuid, vbios } = GpuIdentity::of(gpu);
            vec![gpu.id().0.to_string(), bus_id, serial, uuid, vbios]
        });
        return page.table(&TextTable::new(&[">gpu", "bus id", "serial", "UUID", "VBIOS"], rows));
    }
    for gpu in &model.gpus {
        let GpuIdentity { bus_id, serial, uuid, vbios } = GpuIdentity::of(gpu);
        page.item(
            &gpu.id().to_string(),
            &format!("{bus_id}, serial {serial}, VBIOS {vbios}, {uuid}"),
        );
    }
}

struct GpuIdentity {
    bus_id: String,
    serial: String,
    uuid: String,
    vbios: String,
}

impl GpuIdentity {
    fn of(gpu: &Gpu) -> Self {
        let info = &gpu.info;
        let [serial, uuid, vbios] = [&info.serial, &info.uuid, &info.vbios]
            .map(|label: &Option<Text>| shown(label.as_ref().ok_or(why_undescribed(gpu))));
        Self { bus_id: or_blank(info.bus_id.as_ref()), serial, uuid, vbios }
    }
}

fn background(page: &mut Page, model: &Model) {
    page.folded("Every GPU, and the wiring", |page| {
        topo_text::gpus(page, model);
        page.table(&ticket_figures::last_interval(model));
        page.paragraph("These are of the last interval. ~ is an estimate, and > a partial sum.");
        topo_text::links(page, model, true);
    });
    let experiments = bench_text::experiments(model);
    if !experiments.is_empty() {
        page.folded("The test copies", |page| {
            for name in experiments {
                if *name == ExperimentName::Doctor {
                    bench_text::active_test(page, model);
                } else {
                    bench_text::experiment(page, model, name, model.conclusion_of(name.clone()));
                }
            }
        });
    }
}
