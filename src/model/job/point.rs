//! One sample of a trace, placed in time.

use std::time::Duration;

use crate::sample::Duplex;
use crate::units::{Moment, Rate};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TracePoint {
    pub start: Moment,
    pub time: Duration,
    /// This is all that crossed the link.
    pub wire: Duplex<Rate>,
    /// This leaves out the read requests that a copy sends the other way.
    pub copies: Duplex<Rate>,
}

impl TracePoint {
    pub fn end(&self) -> Moment {
        self.start + self.time
    }

    pub fn seconds(&self) -> f64 {
        self.time.as_secs_f64()
    }

    pub fn copies_both_ways(&self) -> Rate {
        self.copies.rx + self.copies.tx
    }
}
