//! Translates between the ids of loads here and the tickets by which the viewer knows them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::sample::{Failure, FlowState, FlowStatus, LoadId, Record};
use crate::units::Moment;

/// The loads of experiments have no ticket. They keep their ids, moved beyond every ticket.
const UNTICKETED: u64 = 1 << 32;
/// This is several times as many loads as can be listed at once.
const MOST_TICKETS: usize = 4096;
const REFUSAL_LISTED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Tickets {
    by_id: BTreeMap<LoadId, LoadId>,
    /// These loads were turned away before they had an id. They are listed as flows that failed.
    refused: Vec<FlowStatus>,
    first_refusal: Option<Failure>,
}

impl Tickets {
    pub fn issue(&mut self, ticket: LoadId, id: LoadId) {
        self.by_id.insert(id, ticket);
        if self.by_id.len() > MOST_TICKETS {
            self.by_id.pop_first();
        }
    }

    pub fn refuse(&mut self, load: FlowStatus, failure: Failure) {
        self.first_refusal.get_or_insert_with(|| failure.clone());
        self.refused.push(FlowStatus { state: FlowState::Failed, failure: Some(failure), ..load });
    }

    pub fn first_refusal(&self) -> Option<&Failure> {
        self.first_refusal.as_ref()
    }

    pub fn id_of(&self, ticket: LoadId) -> Option<LoadId> {
        self.by_id.iter().find(|(_, known)| **known == ticket).map(|(id, _)| *id)
    }

    pub fn dismiss_refusals(&mut self, is_chosen: impl Fn(LoadId) -> bool) {
        self.refused.retain(|load| !is_chosen(load.id));
    }

    pub fn forget_old_refusals(&mut self, now: Moment) {
        self.refused.retain(|load| now.since(load.started) < REFUSAL_LISTED_FOR);
    }

    pub fn translate_flows(&self, flows: &mut Vec<FlowStatus>) {
        for flow in flows.iter_mut() {
            flow.id = self.by_id.get(&flow.id).copied().unwrap_or(LoadId(flow.id.0 + UNTICKETED));
        }
        flows.extend(self.refused.iter().cloned());
    }

    pub fn translate(&self, record: &mut Record) {
        if let Record::Frame(frame) = record
            && !(frame.loads.flows.is_empty() && self.refused.is_empty())
        {
            self.translate_flows(&mut Arc::make_mut(frame).loads.flows);
        }
    }
}
