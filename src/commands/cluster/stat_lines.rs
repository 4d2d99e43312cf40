//! How the lines that each host's thread makes for `stat` reach the one thread that prints.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use itertools::Itertools;
use jiff::Timestamp;

use crate::export::ClusterStatWriter;

const LEAST_LINES_BETWEEN_HEADERS: usize = 22;
/// A replayed host may get this many intervals ahead of the printing.
const INTERVALS_AHEAD: usize = 16;

/// What one host has to print for one interval.
pub struct HostLines {
    /// This is the host's place in the list of hosts.
    pub position: usize,
    pub time: Timestamp,
    pub text: String,
    pub simulated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineOrder {
    /// No live host waits for another.
    AsTheyCome,
    ByHost,
    ByTime,
}

pub struct StatPrinter {
    order: LineOrder,
    hosts: usize,
    receivers: Vec<Receiver<HostLines>>,
}

impl StatPrinter {
    /// Gives the printer, and a sender for each host. The channels are bounded, so that a slow reader
    /// holds the hosts' threads back instead of filling memory.
    pub fn new(order: LineOrder, hosts: usize) -> (Self, Vec<SyncSender<HostLines>>) {
        let (senders, receivers) = if order == LineOrder::ByTime {
            (0..hosts).map(|_| sync_channel(INTERVALS_AHEAD)).unzip()
        } else {
            let (sender, receiver) = sync_channel(hosts);
            (vec![sender; hosts], vec![receiver])
        };
        (Self { order, hosts, receivers }, senders)
    }

    /// Prints until every sender has been dropped.
    pub fn print_all(self, writer: ClusterStatWriter) -> io::Result<()> {
        let lines_between_headers = self.hosts.max(LEAST_LINES_BETWEEN_HEADERS);
        let (mut out, mut labelled_simulated) = (io::stdout().lock(), None);
        for (count, HostLines { text, simulated, .. }) in self.in_order().enumerate() {
            let is_repeat_due =
                count % lines_between_headers == 0 || labelled_simulated < Some(simulated);
            if count == 0 || (is_repeat_due && writer.repeats_header()) {
                labelled_simulated = labelled_simulated.max(Some(simulated));
                out.write_all(writer.header(labelled_simulated == Some(true))?.as_bytes())?;
            }
            out.write_all(text.as_bytes())?;
            out.flush()?;
        }
        Ok(())
    }

    fn in_order(self) -> Box<dyn Iterator<Item = HostLines>> {
        let receivers = self.receivers.into_iter();
        match self.order {
            LineOrder::AsTheyCome => Box::new(receivers.flatten()),
            LineOrder::ByHost => {
                Box::new(receivers.flatten().sorted_by_key(|lines| lines.position))
            }
            LineOrder::ByTime => Box::new(receivers.kmerge_by(HostLines::comes_before)),
        }
    }
}

impl HostLines {
    fn comes_before(&self, other: &Self) -> bool {
        (self.time, self.position) < (other.time, other.position)
    }
}
