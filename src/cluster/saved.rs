//! What is read of a `doctor`, `bench` or `summary` report in JSON, from this release or an earlier
//! one. Reports that hosts have just made are read in the same way as saved ones.

use serde::Deserialize;
use serde_json::Value;

use super::finding::HostFinding;
use super::profile::{GpuProfile, HostProfile};
use crate::sample::{FailureKind, GpuId, Place, Route, Text, Verdict};
use crate::units::Rate;

const SCHEMA: u64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum SavedReportError {
    #[error("it is not the JSON of a report: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("its schema is {0}, and this gpulinktop reads {SCHEMA}; use a newer gpulinktop")]
    UnknownSchema(u64),
    #[error("it is not the JSON of `doctor`, `bench`, `summary` or `run`")]
    OtherKind,
    #[error("it lists more devices than a host can have")]
    Impossible,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportKind {
    Doctor,
    Bench,
    Summary,
}

impl ReportKind {
    /// The documents do not name their kind, but each has a field that the others lack.
    fn of(document: &Value) -> Result<Self, SavedReportError> {
        match document["schema"].as_u64() {
            Some(SCHEMA) if document.get("checked").is_some() => Ok(Self::Doctor),
            Some(SCHEMA) if document.get("conclusions").is_some() => Ok(Self::Bench),
            Some(SCHEMA) if document.get("seconds").is_some() => Ok(Self::Summary),
            Some(SCHEMA) | None => Err(SavedReportError::OtherKind),
            Some(other) => Err(SavedReportError::UnknownSchema(other)),
        }
    }
}

/// One result of `bench` or of the doctor's active test.
#[derive(Clone, Debug, Deserialize)]
pub struct MeasuredCopy {
    pub experiment: Text,
    #[serde(default)]
    pub case: Text,
    pub load: Text,
    pub from: Place,
    pub to: Place,
    pub route: Option<Route>,
    #[serde(rename = "payload_bytes_per_s")]
    pub rate: Option<Rate>,
    pub spread: Option<f64>,
    pub contended: Option<bool>,
    pub verdict: Option<Verdict>,
    pub error: Option<Text>,
    pub error_kind: Option<FailureKind>,
    pub below_siblings: Option<SiblingLoss>,
    pub baseline: Option<BaselineChange>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct SiblingLoss {
    pub loss: f64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BaselineChange {
    pub ratio: f64,
    pub dropped: bool,
}

impl MeasuredCopy {
    pub fn gpus(&self) -> impl Iterator<Item = GpuId> + use<> {
        [self.from, self.to].into_iter().filter_map(Place::gpu)
    }

    pub fn ends(&self) -> String {
        format!("{}:{}", self.from, self.to)
    }
}

#[derive(Default, Deserialize)]
struct NamedHost {
    name: Option<Text>,
}

#[derive(Deserialize)]
struct NamedGpu {
    index: GpuId,
    name: Option<Text>,
}

/// The fields that any of the three kinds may have.
#[derive(Deserialize)]
struct ReportFields {
    simulated: Option<bool>,
    interrupted: Option<bool>,
    error: Option<Text>,
    #[serde(default)]
    host: NamedHost,
    profile: Option<HostProfile>,
    driver_version: Option<Text>,
    gpus: Option<Vec<NamedGpu>>,
    #[serde(default)]
    findings: Vec<HostFinding>,
    #[serde(default)]
    ignored: Vec<HostFinding>,
    #[serde(default)]
    results: Vec<MeasuredCopy>,
}

#[derive(Clone, Debug)]
pub struct HostReport {
    pub kind: ReportKind,
    pub host_name: Option<Text>,
    pub simulated: bool,
    /// Why it covers less than was asked for, if it does.
    pub shortcoming: Option<Text>,
    pub profile: HostProfile,
    pub findings: Vec<HostFinding>,
    pub ignored: Vec<HostFinding>,
    pub copies: Vec<MeasuredCopy>,
}

impl HostReport {
    pub fn read(document: &Value) -> Result<Self, SavedReportError> {
        let kind = ReportKind::of(document)?;
        let fields = ReportFields::deserialize(document)?;
        let was_interrupted = fields.interrupted == Some(true);
        let profile = match fields.profile {
            Some(profile) => profile,
            None => {
                profile_of_first_release(fields.driver_version, fields.gpus.unwrap_or_default())
            }
        };
        if !profile.is_possible() {
            return Err(SavedReportError::Impossible);
        }
        Ok(Self {
            kind,
            host_name: fields.host.name,
            simulated: fields.simulated == Some(true),
            shortcoming: fields.error.or(was_interrupted.then(|| "It was interrupted.".into())),
            profile,
            findings: fields.findings,
            ignored: fields.ignored,
            copies: fields.results,
        })
    }
}

fn profile_of_first_release(driver_version: Option<Text>, gpus: Vec<NamedGpu>) -> HostProfile {
    let gpus = gpus.into_iter().map(|NamedGpu { index, name }| GpuProfile {
        index,
        name,
        ..GpuProfile::default()
    });
    HostProfile { driver_version, gpus: gpus.collect(), ..HostProfile::default() }
}

/// One host's part of a saved document.
pub struct SavedSection<'a> {
    /// Only a report on several hosts gives one.
    pub address: Option<Text>,
    /// There is none for a host that was not reached.
    pub document: Option<&'a Value>,
    pub error: Option<Text>,
}

/// A report on one host has one section, and one that was made with `--hosts` has many.
pub fn sections_in(document: &Value) -> Vec<SavedSection<'_>> {
    let Some(hosts) = document["hosts"].as_array().filter(|hosts| !hosts.is_empty()) else {
        return vec![SavedSection { address: None, document: Some(document), error: None }];
    };
    let sections = hosts.iter().map(|host| SavedSection {
        address: host["address"].as_str().map(Text::from),
        document: host.get("schema").map(|_| host),
        error: host["error"].as_str().map(Text::from),
    });
    sections.collect()
}
