//! The log of what happened.

use std::collections::{BTreeMap, VecDeque};

use super::repeats::{self, RepeatedEvent};
use crate::sample::{Event, EventKind};

/// This many are kept of each kind, so that a chatty process cannot push out an Xid.
const MOST_EVENTS: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Journal(BTreeMap<EventKind, VecDeque<Event>>);

impl Journal {
    /// The oldest event comes first.
    pub fn of_kind(&self, kind: EventKind) -> impl DoubleEndedIterator<Item = &Event> {
        self.0.get(&kind).into_iter().flatten()
    }

    /// Gives up to `most` of the latest events, newest first and with their repeats folded in.
    pub fn folded(&self, kind: EventKind, most: usize) -> Vec<RepeatedEvent<'_>> {
        repeats::fold(self.of_kind(kind).rev(), most)
    }

    /// A replay both stores events and finds them again, so a repeat is dropped.
    pub(super) fn add(&mut self, event: Event) {
        let events = self.0.entry(event.kind).or_default();
        let place = events.partition_point(|known| known.at <= event.at);
        let mut simultaneous = events.range(..place).rev().take_while(|known| known.at == event.at);
        if !simultaneous.any(|known| *known == event) {
            events.insert(place, event);
        }
        if events.len() > MOST_EVENTS {
            events.pop_front();
        }
    }
}
