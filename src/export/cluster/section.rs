//! One host's part of a report on several.

use serde_json::Value;

use crate::cluster::HostReport;
use crate::export::field::{Field, object};
use crate::sample::{HostTrouble, Text, keywords};

keywords! {
    pub enum HostStatus {
        Ok = "ok",
        /// It gave no figures at all.
        Unreachable = "unreachable",
        /// It gave some, and then no more.
        Stale = "stale",
    }
}

/// The fields that say which host it is and whether it answered.
pub(in crate::export) fn standing(
    address: &Text,
    status: HostStatus,
    trouble: Option<&HostTrouble>,
) -> Field {
    object! {
        "address": address,
        "status": status,
        "error": trouble.map(|trouble| &trouble.cause),
        "error_kind": trouble.map(|trouble| trouble.kind),
        "remedy": trouble.map(|trouble| &trouble.remedy),
    }
}

pub struct HostSection {
    pub address: Text,
    pub trouble: Option<HostTrouble>,
    /// This is the host's usual report in JSON, as far as it got.
    pub document: Option<Value>,
    pub report: Option<HostReport>,
}

impl HostSection {
    pub fn status(&self) -> HostStatus {
        match (&self.trouble, &self.document) {
            (None, _) => HostStatus::Ok,
            (Some(_), None) => HostStatus::Unreachable,
            (Some(_), Some(_)) => HostStatus::Stale,
        }
    }

    pub(in crate::export) fn standing(&self) -> Field {
        standing(&self.address, self.status(), self.trouble.as_ref())
    }

    pub(super) fn fields(&self) -> Field {
        let mut fields = serde_json::to_value(self.standing()).unwrap_or_default();
        if let (Value::Object(own), Some(Value::Object(report))) = (&mut fields, &self.document) {
            for (key, value) in report {
                own.entry(key).or_insert_with(|| value.clone());
            }
        }
        Field::Known(fields)
    }
}
