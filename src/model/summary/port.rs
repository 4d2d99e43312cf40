//! The bytes and the errors of each network port during a span.

use std::sync::Arc;
use std::time::Duration;

use super::wire::{WireTally, WireTotal};
use crate::model::Port;
use crate::sample::{Missing, PortInfo, Reading};

/// Ports that keep coming and going must not make a long span's memory grow.
const MOST_PORTS: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct PortSummary {
    pub info: Arc<PortInfo>,
    pub traffic: Reading<WireTotal>,
    pub errors_gained: Reading<u64>,
    pub are_errors_partial: bool,
    pub was_worth_showing: bool,
    pub was_busy: bool,
}

struct PortTally {
    info: Arc<PortInfo>,
    wire: WireTally,
    last_errors: Option<u64>,
    errors_gained: Reading<u64>,
    are_errors_partial: bool,
    was_worth_showing: bool,
    was_busy: bool,
}

impl PortTally {
    fn new(port: &Port) -> Self {
        let mut tally = Self {
            info: Arc::clone(&port.info),
            wire: WireTally::default(),
            last_errors: None,
            errors_gained: Err(Missing::Gap),
            are_errors_partial: false,
            was_worth_showing: false,
            was_busy: false,
        };
        tally.count(port);
        tally
    }

    fn count(&mut self, port: &Port) {
        self.wire.count(0, port.frame.traffic);
        self.are_errors_partial |= port.frame.are_errors_partial();
        self.errors_gained = match port.frame.errors_gained() {
            Ok(errors) => {
                let more =
                    errors.saturating_sub(self.last_errors.replace(errors).unwrap_or(errors));
                Ok(self.errors_gained.unwrap_or(0).saturating_add(more))
            }
            Err(why) => self.errors_gained.or(Err(why)),
        };
    }

    fn observe(&mut self, port: &Port, interval: Duration) {
        self.count(port);
        self.wire.observe(&port.channel(), interval);
        self.was_worth_showing |= port.is_worth_showing();
        self.was_busy |= port.carries_traffic();
    }
}

/// A port that has gone by the end of the span keeps its totals.
pub(super) struct PortTallies(Vec<PortTally>);

impl PortTallies {
    pub fn new(ports: &[Port]) -> Self {
        Self(ports.iter().map(PortTally::new).collect())
    }

    pub fn observe(&mut self, ports: &[Port], interval: Duration) {
        for port in ports {
            if let Some(tally) = self.0.iter_mut().find(|tally| tally.info.name == port.info.name) {
                tally.observe(port, interval);
            } else if self.0.len() < MOST_PORTS {
                self.0.push(PortTally::new(port));
            }
        }
    }

    pub fn summaries(&self, span: Duration) -> Vec<PortSummary> {
        let summaries = self.0.iter().map(|tally| PortSummary {
            info: Arc::clone(&tally.info),
            traffic: tally.wire.total(span),
            errors_gained: tally.errors_gained,
            are_errors_partial: tally.are_errors_partial,
            was_worth_showing: tally.was_worth_showing,
            was_busy: tally.was_busy,
        });
        summaries.collect()
    }
}
