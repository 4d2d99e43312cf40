//! What every report starts with: where its figures come from, when, and from which version.

use jiff::Timestamp;

use super::field::{Field, object};
use crate::model::Model;
use crate::sample::{Source, Text};

#[derive(Clone, Debug)]
pub struct Heading {
    pub source: Source,
    pub simulated: bool,
    /// A demo whose driver does not start has none.
    pub host_name: Option<Text>,
    pub time: Timestamp,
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
        }
    }

    pub(super) fn fields(&self) -> Field {
        Field::document(self.source, self.simulated).and(object! {
            "host": object! { "name": self.host_name.as_ref() },
            "time": self.time,
            "version": env!("CARGO_PKG_VERSION"),
        })
    }
}
