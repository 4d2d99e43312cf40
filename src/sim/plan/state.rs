//! The state that a plan's faults leave the machine in at a given moment.

use super::fault::{Condition, Defect, Fault, Slice, StartFailure};
use super::machine::Plan;
use super::nvlink::End;
use crate::sample::{PcieLink, PeerAccess};
use crate::units::{Bytes, Moment};

impl Plan {
    pub fn faults_now(&self, now: Moment) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(move |fault| fault.period.contains(now))
    }

    /// Unlike `defects`, this includes the faults that are over or have yet to begin.
    pub fn faults_of(&self, gpu: usize) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(move |fault| fault.covers(gpu))
    }

    pub fn defects(&self, gpu: usize, now: Moment) -> impl Iterator<Item = &Defect> {
        self.faults_now(now).filter(move |fault| fault.covers(gpu)).map(|fault| &fault.defect)
    }

    pub fn pair_defects(
        &self,
        one: usize,
        other: usize,
        now: Moment,
    ) -> impl Iterator<Item = &Defect> {
        let faults = self.faults_now(now).filter(move |fault| fault.covers_pair(one, other));
        faults.map(|fault| &fault.defect)
    }

    pub fn suffers(&self, gpu: usize, defect: &Defect, now: Moment) -> bool {
        self.defects(gpu, now).any(|found| found == defect)
    }

    pub fn conditions(&self, gpu: usize, now: Moment) -> impl Iterator<Item = Condition> {
        self.defects(gpu, now).filter_map(|defect| match defect {
            Defect::Condition(condition) => Some(*condition),
            _ => None,
        })
    }

    pub fn next_fault_edge(&self, now: Moment) -> Moment {
        self.faults.iter().map(|fault| fault.period.next_edge(now)).min().unwrap_or(Moment::NEVER)
    }

    pub fn start_failure(&self) -> Option<&StartFailure> {
        self.faults.iter().find_map(|fault| match &fault.defect {
            Defect::Start(failure) => Some(failure),
            _ => None,
        })
    }

    /// A GPU has no slices unless MIG is on.
    pub fn slices(&self, gpu: usize) -> &[Slice] {
        let slices = self.faults_of(gpu).find_map(|fault| match &fault.defect {
            Defect::Mig(slices) => Some(slices.as_slice()),
            _ => None,
        });
        slices.unwrap_or_default()
    }

    pub fn is_lost(&self, gpu: usize, now: Moment) -> bool {
        self.loss_code(gpu, now).is_some()
    }

    /// Returns the NVML error with which every call fails once the GPU is lost.
    pub fn loss_code(&self, gpu: usize, now: Moment) -> Option<u32> {
        self.defects(gpu, now).find_map(|defect| match defect {
            Defect::LostGpu { code } => Some(*code),
            _ => None,
        })
    }

    /// Returns the memory that programs can have on a GPU. Under MIG they all run in the first
    /// slice.
    pub fn usable_memory(&self, gpu: usize) -> Bytes {
        self.slices(gpu).first().map_or(self.card.memory - self.card.reserved, |slice| slice.memory)
    }

    pub fn link_is_up(&self, gpu: usize, link: usize, now: Moment) -> bool {
        match self.nvlink.ends[gpu].get(link) {
            None | Some(End::Unused) => false,
            Some(End::Switch(_)) => !self.has_taken_down(gpu, link, now),
            Some(End::Gpu { gpu: far, link: theirs }) => {
                !self.has_taken_down(gpu, link, now) && !self.has_taken_down(*far, *theirs, now)
            }
        }
    }

    fn has_taken_down(&self, gpu: usize, link: usize, now: Moment) -> bool {
        self.defects(gpu, now)
            .any(|defect| matches!(defect, Defect::LinksDown(links) if links.contains(&link)))
    }

    /// Lists the links of `gpu` that are up and lead to `other`, directly or through a switch.
    pub fn links_toward(&self, gpu: usize, other: usize, now: Moment) -> Vec<usize> {
        let ends = self.nvlink.ends[gpu].iter().enumerate();
        ends.filter(|(link, end)| end.may_lead_to(other) && self.link_is_up(gpu, *link, now))
            .map(|(link, _)| link)
            .collect()
    }

    pub fn nvlink_joins(&self, one: usize, other: usize, now: Moment) -> bool {
        one != other
            && !self.links_toward(one, other, now).is_empty()
            && !self.links_toward(other, one, now).is_empty()
    }

    pub fn peer_access(&self, one: usize, other: usize, now: Moment) -> PeerAccess {
        if !self.slices(one).is_empty() || !self.slices(other).is_empty() {
            PeerAccess::Refused
        } else if self.nvlink_joins(one, other, now) {
            PeerAccess::Allowed
        } else {
            self.pcie.peer_access
        }
    }

    /// Returns the link that a GPU has under load. An idle GPU may show a slower one.
    pub fn trained_link(&self, gpu: usize, now: Moment) -> PcieLink {
        self.defects(gpu, now).fold(self.best_link(), |link, defect| match defect {
            Defect::SlowLink(limit) => link.common(*limit),
            _ => link,
        })
    }

    /// Returns the link above a GPU's switch. The switch's GPUs share it, so a narrow port on any
    /// of them narrows it for all.
    pub fn trained_uplink(&self, gpu: usize, now: Moment) -> PcieLink {
        let beside = self.gpus().filter(|other| self.pcie.group(*other) == self.pcie.group(gpu));
        let defects = beside.flat_map(|other| self.defects(other, now));
        defects.fold(self.pcie.uplink, |link, defect| match defect {
            Defect::NarrowPort(limit) => link.common(*limit),
            _ => link,
        })
    }
}
