//! `nvmlDeviceGetFieldValues`: traffic and error counters, in the driver's units.
//!
//! The ids are written out from `nvml.h` rather than shared with the collector, so that a wrong
//! one there is not matched by the same mistake here.

use std::time::Duration;

use super::support::supported;
use crate::driver::nvml::{FieldQuery, NvmlError, NvmlResult};
use crate::sim::plan::{Defect, End, LinkCounters, LinkError, Plan, mix};
use crate::sim::world::{Meter, World};
use crate::units::{Moment, whole};

const ALL_LINKS: u32 = u32::MAX;
/// The byte counters see read requests going out, at this share of the payload coming in.
pub const READ_REQUESTS: f64 = 0.09;
const NVLINK_PROTOCOL: f64 = 1.125;
/// Reading both PCIe byte counters took 0.45 ms on an H200, which is what limits the scope.
const PCIE_COUNTER_TIME: Duration = Duration::from_micros(225);

/// Returns what a PCIe counter sees in the direction of `meter`, given each meter's payload.
pub fn wire_bytes(
    plan: &Plan,
    meter: Meter,
    read_requests: f64,
    payload: impl Fn(Meter) -> f64,
) -> f64 {
    match meter {
        _ if plan.card.chip_link.is_some() => 0.0,
        Meter::HostIn => 1.07 * payload(Meter::HostIn),
        _ => 1.09 * payload(Meter::HostOut) + read_requests * payload(Meter::HostIn),
    }
}

/// Returns for how long the driver holds its lock to read a field.
pub fn time_to_read(query: FieldQuery, plan: &Plan) -> Duration {
    let is_pcie_counter =
        matches!(query.id, 197 | 198) && plan.host.branch >= first_branch_with(query.id);
    plan.host.field_time.max(if is_pcie_counter { PCIE_COUNTER_TIME } else { Duration::ZERO })
}

/// Returns the first branch of the driver that knows a field.
fn first_branch_with(id: u32) -> u32 {
    match id {
        ..=160 => 0,
        161..=169 => 520,
        170..=196 => 535,
        197..=229 => 555,
        230..=268 => 560,
        _ => 580,
    }
}

impl World {
    pub(super) fn field(
        &self,
        gpu: usize,
        FieldQuery { id, scope }: FieldQuery,
    ) -> NvmlResult<u64> {
        let (card, branch) = (&self.plan.card, self.plan.host.branch);
        if self.plan.suffers(gpu, &Defect::FieldsRefused, self.now) {
            return Err(NvmlError::NOT_SUPPORTED);
        }
        if branch < first_branch_with(id) {
            return Err(NvmlError::INVALID_ARGUMENT);
        }
        let links = self.plan.nvlink.ends[gpu].len();
        let c2c_link = supported(u64::from(scope) < card.c2c_links);
        match id {
            3 | 4 | 29..=31 | 74 | 75 | 83 | 142..=145 | 230 | 269..=271 => {
                self.condition_field(gpu, id)
            }
            90 => {
                let up = (0..links).any(|link| self.plan.link_is_up(gpu, link, self.now));
                supported(up).map(|()| card.link_speed)
            }
            91 => supported(links > 0).map(|()| links as u64),
            138..=141 | 202 | 204 => self.link_traffic(gpu, id, scope),
            161 if card.compute_major < 10 => self.link_errors(gpu, scope, LinkError::Replays),
            162 if card.compute_major < 10 => self.link_errors(gpu, scope, LinkError::Recoveries),
            163 if card.compute_major < 10 => self.link_errors(gpu, scope, LinkError::Crc),
            164 => self.far_end(gpu, scope).map(|_| card.link_speed),
            165 => self.link_state(gpu, scope),
            166 => self.far_end(gpu, scope).map(|_| card.link_version.into()),
            206..=215 | 219..=222 if card.compute_major >= 10 => match id {
                208 => self.link_errors(gpu, scope, LinkError::Crc),
                211 => self.link_errors(gpu, scope, LinkError::Replays),
                213 | 215 => self.link_errors(gpu, scope, LinkError::Recoveries),
                // This is a packed ratio, 15e-255, which is no count of anything.
                220 | 222 => self.link_index(gpu, scope).map(|_| 0xfff),
                _ => self.link_index(gpu, scope).map(|_| 0),
            },
            170 => supported(card.c2c_links > 0).map(|()| card.c2c_links),
            171 => c2c_link.map(|()| 1),
            172 => c2c_link.map(|()| 44_712),
            _ if card.unified => Err(NvmlError::NOT_SUPPORTED),
            94 => Ok(self.pcie_replays(gpu)),
            // Fields 173 and 176 are correctable errors and bad TLPs, and 169 is recoveries.
            173 | 176 => Ok(self.old_errors(gpu, 5) + self.pcie_replays(gpu)),
            169 => Ok(self.old_errors(gpu, 132)),
            95 | 174..=183 => Ok(0),
            197 => Ok(self.pcie_bytes(gpu, Meter::HostOut)),
            198 => Ok(self.pcie_bytes(gpu, Meter::HostIn)),
            _ => Err(NvmlError::NOT_SUPPORTED),
        }
    }

    fn pcie_bytes(&self, gpu: usize, meter: Meter) -> u64 {
        let bytes = wire_bytes(&self.plan, meter, READ_REQUESTS, |meter| {
            self.meters.counted(gpu, meter, self.now)
        });
        whole::<u64>(bytes) & u64::from(u32::MAX)
    }

    fn link_traffic(&self, gpu: usize, id: u32, scope: u32) -> NvmlResult<u64> {
        let (counters, unit) = match id {
            138 | 139 => (LinkCounters::Kib, 1024.0),
            140 | 141 => (LinkCounters::Kib, 1024.0 / NVLINK_PROTOCOL),
            _ => (LinkCounters::Bytes, 1.0),
        };
        supported(self.plan.nvlink.counters == counters)?;
        let meter = if matches!(id, 138 | 140 | 202) { Meter::LinkOut } else { Meter::LinkIn };
        if scope != ALL_LINKS {
            return self.link_count(gpu, self.link_index(gpu, scope)?, meter, unit);
        }
        self.link_index(gpu, 0)?;
        // A GeForce card has been seen to give a successful zero for the sum.
        if self.plan.card.geforce {
            return Ok(0);
        }
        let links = 0..self.plan.nvlink.ends[gpu].len();
        Ok(links.flat_map(|link| self.link_count(gpu, link, meter, unit)).sum())
    }

    /// Reads one link's counter, which counts `unit` bytes as one.
    fn link_count(
        &self,
        gpu: usize,
        link: usize,
        meter: fn(usize) -> Meter,
        unit: f64,
    ) -> NvmlResult<u64> {
        supported(self.plan.nvlink.ends[gpu][link] != End::Unused)?;
        let bytes = if self.plan.nvlink.slow_counters {
            self.meters.counted_at_last_second(gpu, meter(link), self.now)
        } else {
            self.meters.counted(gpu, meter(link), self.now)
        };
        Ok(whole((bytes / unit).floor()))
    }

    pub(super) fn legacy_errors(&self, gpu: usize, link: u32, counter: u32) -> NvmlResult<u64> {
        self.link_index(gpu, link)?;
        match (self.plan.card.compute_major, counter) {
            (10.., _) => Err(NvmlError::NOT_SUPPORTED),
            (_, 5..) => Err(NvmlError::INVALID_ARGUMENT),
            // Hopper answers, but does not count here.
            (9, _) | (_, 3 | 4) => Ok(0),
            (_, 0) => self.link_errors(gpu, link, LinkError::Replays),
            (_, 1) => self.link_errors(gpu, link, LinkError::Recoveries),
            (_, 2) => self.link_errors(gpu, link, LinkError::Crc),
        }
    }

    fn link_errors(&self, gpu: usize, link: u32, wanted: LinkError) -> NvmlResult<u64> {
        let link = self.link_index(gpu, link)?;
        supported(self.plan.nvlink.ends[gpu][link] != End::Unused)?;
        // About one counter in eight has something left from long ago.
        let old = (mix((gpu << 16 | link << 4 | wanted as usize) as u64) % 32).saturating_sub(27);
        let new = self.errors_since_reset(gpu, |defect| match defect {
            Defect::LinkErrors { links, counter, every }
                if *counter == wanted && links.contains(&link) =>
            {
                Some(*every)
            }
            _ => None,
        });
        Ok(self.old_errors(gpu, old) + new)
    }

    fn pcie_replays(&self, gpu: usize) -> u64 {
        self.old_errors(gpu, 2)
            + self.errors_since_reset(gpu, |defect| match defect {
                Defect::PcieReplays { every } => Some(*every),
                _ => None,
            })
    }

    fn last_reset(&self, gpu: usize) -> Option<Moment> {
        let resets = self.plan.faults_of(gpu).filter(|fault| fault.defect == Defect::CounterReset);
        resets.map(|fault| fault.period.after).filter(|reset| *reset <= self.now).max()
    }

    /// Even healthy GPUs have some errors from before the start.
    fn old_errors(&self, gpu: usize, count: u64) -> u64 {
        if self.last_reset(gpu).is_some() { 0 } else { count }
    }

    /// `pace` gives the time between errors, for the defects that count.
    pub(super) fn errors_since_reset(
        &self,
        gpu: usize,
        pace: impl Fn(&Defect) -> Option<Duration>,
    ) -> u64 {
        let reset = self.last_reset(gpu).unwrap_or(Moment::START);
        let faults =
            self.plan.faults_of(gpu).filter_map(|fault| Some((fault.period, pace(&fault.defect)?)));
        faults
            .map(|(period, every)| period.repeats(every, self.now) - period.repeats(every, reset))
            .sum()
    }
}
