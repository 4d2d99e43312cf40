//! `compare`: the odd host among saved reports.

use std::io;
use std::path::Path;

use color_eyre::Result;
use color_eyre::eyre::WrapErr;
use jiff::Timestamp;
use serde_json::Value;

use super::cli::{CompareArguments, FailOn, SharedOptions};
use super::error::{FAILURE, SUCCESS, bad_input};
use super::output::{is_read, say};
use crate::bench::baseline::LARGEST_REPORT;
use crate::cluster::{
    ComparedHost, GpuCounts, HostList, HostReport, ReportKind, SavedReportError, SavedSection,
    examine_hosts, fold_names, sections_in,
};
use crate::export::{ClusterDocument, Heading, write_cluster};
use crate::record::REDACTED;
use crate::sample::{HostTrouble, HostTroubleKind, Source, Text};
use crate::textfile::read_text;

/// One host's report, and the names that it could go by, the best first.
struct SavedHost {
    names: Vec<Text>,
    /// A host without a report takes the kind of the others in its file, if there are any.
    kind: Option<ReportKind>,
    report: Option<HostReport>,
    trouble: Option<HostTrouble>,
}

pub fn run(arguments: &CompareArguments, flags: &SharedOptions) -> Result<u8> {
    if flags.is_of_a_cluster()
        || flags.demo.is_some()
        || flags.replay.is_some()
        || flags.redact.is_some()
    {
        return Err(bad_input(
            "`compare` reads saved reports as they are, and takes no source or --redact",
        ));
    }
    let saved = read_files(&arguments.files)?;
    let hosts = by_host(&saved);
    if hosts.len() < 2 {
        return Err(bad_input("`compare` needs the reports of two hosts or more"));
    }
    let reports = saved.iter().flat_map(|host| &host.report);
    let simulated = reports.clone().any(|report| report.simulated);
    if simulated && reports.clone().any(|report| !report.simulated) {
        say("this compares simulated results with real ones");
    }
    let mut report = examine_hosts(&hosts, GpuCounts::Alike);
    arguments.ignore.iter().for_each(|ignored| report.ignore(ignored));
    let heading = Heading {
        source: Source::Replay,
        simulated,
        host_name: Some(fold_names(hosts.iter().map(|host| &*host.name)).into()),
        time: Timestamp::now(),
        was_interrupted: false,
    };
    let document = ClusterDocument { heading: &heading, hosts: None, report: &report };
    is_read(write_cluster(&mut io::stdout().lock(), arguments.format, &document))?;
    let threshold = arguments.fail_on.or(flags.fail_on).unwrap_or(FailOn::Fault).threshold();
    Ok(if report.worst() >= Some(threshold) { FAILURE } else { SUCCESS })
}

fn read_files(paths: &[impl AsRef<Path>]) -> Result<Vec<SavedHost>> {
    /// Each host may have a report of each kind.
    const MOST_REPORTS: usize = HostList::MOST_HOSTS * 3;
    let mut saved = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        saved.extend(read_file(path).wrap_err_with(|| path.display().to_string())?);
        if saved.len().max(paths.len()) > MOST_REPORTS {
            return Err(bad_input(format!(
                "that is more than the limit of {MOST_REPORTS} reports"
            )));
        }
    }
    Ok(saved)
}

pub fn read_json(path: &Path) -> Result<Value> {
    let text = read_text(path, LARGEST_REPORT).map_err(bad_input)?;
    serde_json::from_str(&text).map_err(SavedReportError::from).map_err(bad_input)
}

fn read_file(path: &Path) -> Result<Vec<SavedHost>> {
    let document = read_json(path)?;
    let sections = sections_in(&document).into_iter();
    let hosts = sections.map(|section| read_section(section, path).map_err(bad_input));
    let mut hosts = hosts.collect::<Result<Vec<SavedHost>>>()?;
    let kind_of_file = hosts.iter().find_map(|host| host.kind);
    for host in &mut hosts {
        host.kind = host.kind.or(kind_of_file);
    }
    Ok(hosts)
}

fn read_section(section: SavedSection<'_>, path: &Path) -> Result<SavedHost, SavedReportError> {
    let report = section.document.map(HostReport::read).transpose()?;
    let shortcoming = report.as_ref().and_then(|report| report.shortcoming.clone());
    let absence = report.is_none().then(|| "The file has no report of it.".into());
    let trouble = section.error.or(shortcoming).or(absence).map(|cause| {
        HostTrouble::new(HostTroubleKind::Incomplete, cause, "Make its report again.")
    });
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let names = if let Some(address) = section.address {
        vec![
            address.clone(),
            format!("{stem}:{address}").into(),
            format!("{}:{address}", path.display()).into(),
        ]
    } else {
        let own = report.as_ref().and_then(|report| report.host_name.clone());
        let own = own.filter(|name| !name.is_empty() && **name != *REDACTED);
        vec![
            own.unwrap_or_else(|| stem.as_ref().into()),
            stem.into(),
            path.to_string_lossy().into(),
        ]
    };
    Ok(SavedHost { names, kind: report.as_ref().map(|report| report.kind), report, trouble })
}

/// Reports of different kinds from one host are taken together. Two of one kind with the same name
/// are from two times or from clones, and go by their files instead.
fn by_host(saved: &[SavedHost]) -> Vec<ComparedHost> {
    let mut hosts: Vec<ComparedHost> = Vec::new();
    for one in saved {
        let name = distinct_name(one, saved);
        let known = hosts.iter().position(|host| host.name == *name).unwrap_or_else(|| {
            hosts.push(ComparedHost::named(name.clone()));
            hosts.len() - 1
        });
        one.report.iter().for_each(|report| hosts[known].add(report));
        hosts[known].trouble = hosts[known].trouble.take().or_else(|| one.trouble.clone());
    }
    hosts
}

fn distinct_name<'a>(one: &'a SavedHost, all: &[SavedHost]) -> &'a Text {
    let last = one.names.len() - 1;
    let level = (0..last).find(|level| {
        let namesakes = all
            .iter()
            .filter(|other| other.kind == one.kind && other.names[*level] == one.names[*level]);
        one.kind.is_none() || namesakes.count() == 1
    });
    &one.names[level.unwrap_or(last)]
}
