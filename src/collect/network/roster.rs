//! Keeps the list of ports up to date as devices come and go.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::discover::{DeviceNames, FoundPort, find_ports};
use super::meter::PortMeter;
use super::pairing::{GpuAddress, Layout};
use crate::collect::pci;
use crate::collect::schedule::Every;
use crate::driver::Host;
use crate::sample::{HostInfo, NetworkInfo, PortId, PortInfo};
use crate::units::Moment;

/// A host that hands SR-IOV functions to its containers can have hundreds.
const MOST_PORTS: usize = 128;
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Devices are looked at afresh this often even if their names stand, since one may have been only
/// half set up when it was found.
const DESCRIBE_EVERY: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct WatchedPort {
    pub info: Arc<PortInfo>,
    /// The lock is held while the port is read, so a read that hangs keeps other threads off it.
    pub meter: Arc<Mutex<PortMeter>>,
    found: FoundPort,
}

/// The ports and their description, which change together.
#[derive(Default)]
pub struct PortList {
    /// This is `None` until the ports have been looked for.
    pub info: Option<Arc<NetworkInfo>>,
    pub ports: Vec<WatchedPort>,
}

pub struct PortRoster {
    system: Arc<dyn Host>,
    host: HostInfo,
    gpus: Vec<GpuAddress>,
    layout: Option<Layout>,
    names: Option<DeviceNames>,
    look_due: Every,
    describe_due: Every,
    next_id: PortId,
}

impl PortRoster {
    pub fn new(system: Arc<dyn Host>, host: HostInfo, gpus: Vec<GpuAddress>) -> Self {
        Self {
            system,
            host,
            gpus,
            layout: None,
            names: None,
            look_due: Every::new(LOOK_EVERY),
            describe_due: Every::new(DESCRIBE_EVERY),
            next_id: PortId(0),
        }
    }

    /// Gives the list that follows `known`, if it is time to look and something has changed.
    pub fn revise(&mut self, known: &PortList, now: Moment) -> Option<PortList> {
        if !self.look_due.take_if_due(now) {
            return None;
        }
        let names = DeviceNames::read(self.system.as_ref());
        if !self.describe_due.take_if_due(now) && self.names.as_ref() == Some(&names) {
            return None;
        }
        let found = find_ports(self.system.as_ref(), &names);
        self.names = Some(names);
        let wanted = with_lost_cards(found.ports, known);
        let unwatched_ports = wanted.len().saturating_sub(MOST_PORTS);
        let ports: Vec<WatchedPort> =
            wanted.into_iter().take(MOST_PORTS).map(|port| self.watch(port, known)).collect();
        let info = NetworkInfo {
            ports: ports.iter().map(|port| Arc::clone(&port.info)).collect(),
            pairing: self.layout().pairing(),
            management_devices: found.management_devices.len(),
            unwatched_ports,
        };
        (known.info.as_deref() != Some(&info))
            .then(|| PortList { info: Some(Arc::new(info)), ports })
    }

    fn layout(&mut self) -> &Layout {
        let (system, is_guest) = (self.system.as_ref(), self.host.virtual_machine);
        self.layout.get_or_insert_with(|| Layout::find(system, is_guest))
    }

    fn watch(&mut self, found: FoundPort, known: &PortList) -> WatchedPort {
        if let Some(same) = known.ports.iter().find(|port| port.found == found) {
            return same.clone();
        }
        let id = self.next_id;
        self.next_id.0 += 1;
        let meter =
            PortMeter::new(Arc::clone(&self.system), id, found.clone(), self.host.container);
        WatchedPort {
            info: Arc::new(self.describe(id, &found)),
            meter: Arc::new(meter.into()),
            found,
        }
    }

    fn describe(&mut self, id: PortId, port: &FoundPort) -> PortInfo {
        let (system, gpus) = (Arc::clone(&self.system), self.gpus.clone());
        let (system, card) = (system.as_ref(), port.bus_id.as_ref());
        let is_guest = self.host.virtual_machine;
        PortInfo {
            id,
            name: port.name.clone(),
            kind: port.kind,
            board: port.board.clone(),
            is_virtual_function: port.is_virtual_function,
            bus_id: port.bus_id.clone(),
            node: card.and_then(|card| pci::node(system, card)),
            hops: card.map(|card| pci::hops(system, card, is_guest)).unwrap_or_default(),
            gpus: card.map(|card| self.layout().gpus_near(system, card, &gpus)).unwrap_or_default(),
        }
    }
}

/// An RDMA card that has gone stays on the list, since that is news. Interfaces and virtual
/// functions come and go by design, and a card that is back under another name is not lost.
fn with_lost_cards(mut found: Vec<FoundPort>, known: &PortList) -> Vec<FoundPort> {
    for (position, WatchedPort { found: old, .. }) in known.ports.iter().enumerate() {
        let is_card = old.kind.is_rdma() && old.bus_id.is_some() && !old.is_virtual_function;
        let is_present = found.iter().any(|port| {
            let is_same_card = port.bus_id == old.bus_id && port.name.number == old.name.number;
            port.name == old.name || is_same_card
        });
        if is_card && !is_present {
            found.insert(position.min(found.len()), old.clone());
        }
    }
    found
}
