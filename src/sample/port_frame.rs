//! One reading of a network port.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::health::ErrorCount;
use super::keyword::keywords;
use super::pcie::PcieLink;
use super::port::PortId;
use super::reading::{Missing, Reading};
use super::traffic::Totals;
use crate::units::{Rate, nanos};

keywords! {
    pub enum PortState {
        Active = "active",
        /// The cable has a link, but no subnet manager has put the port into service.
        Initializing = "initializing",
        Down = "down",
    }
}

/// A port's speed in each direction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortSpeed {
    /// This is the figure that the port is sold by.
    pub megabits: u32,
    /// This is less than that figure where it includes line coding, as up to FDR InfiniBand.
    pub ceiling: Rate,
}

impl PortSpeed {
    pub fn nominal(megabits: u32) -> Self {
        Self { megabits, ceiling: Rate(f64::from(megabits) * 1e6 / 8.0) }
    }

    pub fn gigabits(self) -> f64 {
        f64::from(self.megabits) / 1000.0
    }
}

impl fmt::Display for PortSpeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} Gb/s", self.gigabits()))
    }
}

keywords! {
    pub enum PortError {
        LinkDowned = "link-downed",
        Recoveries = "recoveries",
        Symbols = "symbols",
        Integrity = "integrity",
        Overruns = "overruns",
        Receive = "receive",
        Discards = "discards",
    }
}

impl PortError {
    /// What one count is, in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::LinkDowned => "link drop",
            Self::Recoveries => "link retraining",
            Self::Symbols => "symbol error",
            Self::Integrity => "link integrity error",
            Self::Overruns => "buffer overrun",
            Self::Receive => "damaged packet",
            Self::Discards => "discarded packet",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortErrorCount {
    pub kind: PortError,
    pub count: Reading<ErrorCount>,
}

keywords! {
    /// Each kind of network shows congestion in its own way, so only like ports can be compared.
    pub enum CongestionSign {
        /// InfiniBand counts the ticks in which it had data but no credit to send it.
        Waits = "waits",
        /// RoCE counts the notices that told it to slow down.
        Notices = "notices",
        /// EFA counts the packets that it had to send again.
        Resends = "resends",
    }
}

/// What a congestion counter has gained since watching began, and in how much time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Congestion {
    pub sign: CongestionSign,
    pub gained: u64,
    #[serde(with = "nanos")]
    pub covered: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortFrame {
    pub id: PortId,
    /// This is `Lost` for a port whose device has gone.
    pub state: Reading<PortState>,
    pub speed: Reading<PortSpeed>,
    pub traffic: Reading<Totals>,
    /// The port has moved much data since its driver was loaded, so it has had a cable.
    pub has_been_used: bool,
    /// Only the counters that this kind of port has are listed.
    pub errors: Vec<PortErrorCount>,
    pub congestion: Reading<Congestion>,
    /// This is the card's own link, as it is now.
    pub pcie_link: Reading<PcieLink>,
}

impl PortFrame {
    pub fn silent(id: PortId, why: Missing) -> Self {
        Self {
            id,
            state: Err(why),
            speed: Err(why),
            traffic: Err(why),
            has_been_used: false,
            errors: Vec::new(),
            congestion: Err(why),
            pcie_link: Err(why),
        }
    }

    pub fn is_active(&self) -> bool {
        self.state == Ok(PortState::Active)
    }

    /// The errors of all kinds since watching began, over the counters that can be read.
    pub fn errors_gained(&self) -> Reading<u64> {
        let mut counts = self.errors.iter().map(|errors| errors.count);
        let known = counts.clone().flatten().map(|count| count.gained).reduce(u64::saturating_add);
        known.ok_or_else(|| {
            let why = counts.find_map(Result::err);
            why.or(self.state.err()).unwrap_or(Missing::Unsupported)
        })
    }

    /// Whether there is a sum of the errors, and it lacks a counter that has stuck at its highest value.
    pub fn are_errors_partial(&self) -> bool {
        self.errors_gained().is_ok()
            && self.errors.iter().any(|errors| errors.count == Err(Missing::Stuck))
    }
}
