//! The state that a plan's faults leave its network ports in, and where the cards sit.

use super::fault::{Defect, Period};
use super::machine::Plan;
use super::pci::Pcie;
use super::port::PortDefect;
use crate::sample::{PcieLink, PortError, PortState};
use crate::units::{Moment, Rate};

/// A defect of one port, and when it has it.
#[derive(Clone, Copy)]
pub struct PortFault {
    pub period: Period,
    pub defect: PortDefect,
}

impl Plan {
    /// This includes the faults that are over or have yet to begin. An interface shares those of its card.
    fn faults_of_port(&self, port: usize) -> impl Iterator<Item = PortFault> {
        let card = self.ports[port].carrier.unwrap_or(port);
        self.faults.iter().filter_map(move |fault| match &fault.defect {
            Defect::OnPorts { ports, defect } if ports.contains(&port) || ports.contains(&card) => {
                Some(PortFault { period: fault.period, defect: *defect })
            }
            _ => None,
        })
    }

    pub fn port_defects(&self, port: usize, now: Moment) -> impl Iterator<Item = PortDefect> {
        let present = self.faults_of_port(port).filter(move |fault| fault.period.contains(now));
        present.map(|fault| fault.defect)
    }

    /// A port whose device has gone has no state.
    pub fn port_state(&self, port: usize, now: Moment) -> Option<PortState> {
        let suffers = |defect| self.port_defects(port, now).any(|found| found == defect);
        if suffers(PortDefect::Gone) {
            None
        } else if !self.ports[port].is_cabled || suffers(PortDefect::Down) {
            Some(PortState::Down)
        } else if suffers(PortDefect::NoSubnetManager) {
            Some(PortState::Initializing)
        } else {
            Some(PortState::Active)
        }
    }

    pub fn port_gigabits(&self, port: usize, now: Moment) -> Option<u32> {
        let slowed = self.port_defects(port, now).find_map(|defect| match defect {
            PortDefect::Slow { gigabits } => Some(gigabits),
            _ => None,
        });
        slowed.or(self.ports[port].gigabits)
    }

    /// The link that a card has when nothing is wrong with it.
    pub fn best_card_link(&self) -> PcieLink {
        self.pcie.slot
    }

    pub fn card_link(&self, port: usize, now: Moment) -> PcieLink {
        self.port_defects(port, now).fold(self.best_card_link(), |link, defect| match defect {
            PortDefect::NarrowCard(limit) => link.common(limit),
            _ => link,
        })
    }

    /// The most that a port carries in each direction.
    pub fn port_capacity(&self, port: usize, now: Moment) -> Rate {
        /// Headers take the rest, on PCIe as on the wire.
        const USEFUL_SHARE: f64 = 0.97;
        if self.port_state(port, now) != Some(PortState::Active) {
            return Rate::ZERO;
        }
        let wire =
            self.port_gigabits(port, now).map(|gigabits| Rate::gb(f64::from(gigabits) / 8.0));
        let card = self.card_link(port, now).ceiling();
        wire.map_or(card, |wire| wire.min(card)) * USEFUL_SHARE
    }

    pub fn port_errors(&self, port: usize, kind: PortError, now: Moment) -> u64 {
        let counts = self.faults_of_port(port).map(|PortFault { period, defect }| match defect {
            PortDefect::Errors { counter, every } if counter == kind => period.repeats(every, now),
            PortDefect::Down if kind == PortError::LinkDowned => u64::from(now >= period.after),
            _ => 0,
        });
        counts.sum()
    }

    /// Lists the devices from the root port down to a port's card.
    pub fn card_chain(&self, port: usize) -> Vec<String> {
        let card = self.ports[port].carrier.unwrap_or(port);
        if self.host.virtual_machine {
            return vec![format!("{:04x}:00:00.0", 0x101 + card)];
        }
        let beside = self.ports[card].beside_gpu.zip(self.pcie.per_switch);
        let Some((gpu, per_switch)) = beside else {
            // Each such card has a host bridge to itself, in a domain that no GPU is in.
            return [0, 1].map(|bus| format!("{:04x}:{bus:02x}:00.0", 0x80 + card)).into();
        };
        let (group, slot) = (self.pcie.group(gpu), per_switch + gpu % per_switch);
        let mut chain = self.pci_chain(gpu);
        chain.truncate(2);
        chain.extend([Pcie::address(group, 2, slot), Pcie::address(group, 3 + slot, 0)]);
        chain
    }
}
