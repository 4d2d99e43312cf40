//! What every report starts with: where its figures come from, when, and from which version.

use jiff::Timestamp;

use super::field::{Field, object};
use super::page::{Page, provenance};
use crate::model::Model;
use crate::sample::{Source, Text};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug)]
pub struct Heading {
    pub source: Source,
    pub simulated: bool,
    /// A demo whose driver does not start has none.
    pub host_name: Option<Text>,
    pub time: Timestamp,
    /// A signal cut the run short.
    pub was_interrupted: bool,
}

impl Heading {
    /// The time is that of the latest frame. `--redact` has already taken the name out of the model.
    pub fn of(model: &Model) -> Self {
        let machine = &model.machine;
        Self {
            source: machine.source,
            simulated: machine.simulated,
            host_name: Some(machine.host.name.clone()),
            time: machine.time_of(model.now()),
            was_interrupted: false,
        }
    }

    #[must_use]
    pub fn interrupted(self, was_interrupted: bool) -> Self {
        Self { was_interrupted, ..self }
    }

    /// Where, when and with which version the report was made.
    pub(super) fn stamp(&self) -> String {
        stamp(self.host_name.as_deref(), Some(self.time), Some(VERSION))
    }

    /// Adds the lines that a report for people starts with.
    pub(super) fn introduce(&self, page: &mut Page) {
        if let Some(words) = provenance(self.source, self.simulated) {
            page.paragraph(words);
        }
        page.paragraph(&self.stamp());
        self.warn_if_interrupted(page);
    }

    pub(super) fn warn_if_interrupted(&self, page: &mut Page) {
        if self.was_interrupted {
            page.paragraph("INTERRUPTED: it was stopped early, so this report is incomplete.");
        }
    }

    pub(super) fn fields(&self) -> Field {
        Field::document(self.source, self.simulated).and(object! {
            "host": object! { "name": self.host_name.as_ref() },
            "time": self.time,
            "version": VERSION,
            "interrupted": self.was_interrupted,
        })
    }
}

/// Gives `node7, 2026-12-25 03:00:04 UTC, gpulinktop 0.2.0`, or as much of that as is known.
pub(super) fn stamp(host: Option<&str>, time: Option<Timestamp>, version: Option<&str>) -> String {
    let parts = [
        host.filter(|name| !name.is_empty()).map(str::to_owned),
        time.map(|time| time.strftime("%F %T UTC").to_string()),
        version.map(|version| format!("gpulinktop {version}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
