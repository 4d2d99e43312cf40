//! What NVML says of a GPU's clocks, power and memory errors. The ids and bits are from `nvml.h`.

use super::support::supported;
use crate::driver::nvml::{NvmlError, NvmlResult};
use crate::sim::plan::{Condition, Defect};
use crate::sim::world::World;
use crate::units::{Moment, whole};

const IDLE_MEGAHERTZ: u32 = 345;
/// The energy is counted from when the driver was loaded, which was some days before the start.
const JOULES_BEFORE_THE_START: f64 = 4e7;

impl World {
    pub(super) fn sm_megahertz(&self, gpu: usize) -> u32 {
        let most = self.plan.card.max_sm_megahertz;
        let unhindered = if self.utilization(gpu) == 0 { IDLE_MEGAHERTZ } else { most };
        let limits = self.plan.conditions(gpu, self.now).map(|condition| match condition {
            // A bf16 matrix product holds an H200 at about 1,450 of 1,980 MHz.
            Condition::PowerCap => whole(f64::from(most) * 0.735),
            Condition::Hot => whole(f64::from(most) * 0.6),
            Condition::PowerBrake => most / 4,
            Condition::LockedClock { megahertz } => megahertz,
            _ => most,
        });
        limits.fold(unhindered, u32::min)
    }

    pub(super) fn clock_event_reasons(&self, gpu: usize) -> u32 {
        let reasons = self.plan.conditions(gpu, self.now).map(|condition| match condition {
            Condition::LockedClock { .. } => 0x2,
            Condition::PowerCap => 0x4,
            Condition::Hot => 0x20,
            Condition::PowerBrake => 0x88,
            _ => 0,
        });
        reasons.fold(u32::from(self.utilization(gpu) == 0), |all, bits| all | bits)
    }

    pub(super) fn compute_mode(&self, gpu: usize) -> u32 {
        let set = self.plan.conditions(gpu, self.now).find_map(|condition| match condition {
            Condition::ComputeMode { code } => Some(code),
            _ => None,
        });
        set.unwrap_or(0)
    }

    pub(super) fn condition_field(&self, gpu: usize, id: u32) -> NvmlResult<u64> {
        let card = &self.plan.card;
        let has_ecc = !card.geforce && !card.unified;
        let remaps_rows = supported(has_ecc && card.compute_major >= 8);
        let retires_pages = supported(has_ecc && card.compute_major < 8);
        let is_pending = u64::from(self.is_in(gpu, Condition::RemappingPending));
        match id {
            3 | 4 => supported(has_ecc).map(|()| self.ecc_errors(gpu, id == 4)),
            29 => retires_pages.map(|()| 0),
            30 | 31 => retires_pages.map(|()| is_pending),
            142 => remaps_rows.map(|()| 0),
            143 | 144 => remaps_rows.map(|()| is_pending),
            145 => remaps_rows.map(|()| self.is_in(gpu, Condition::RemappingFailed).into()),
            74 => Ok(self.nanoseconds_in(gpu, Condition::PowerCap)),
            83 => supported(card.compute_major >= 7).map(|()| self.millijoules(gpu)),
            75 | 269 => Ok(self.nanoseconds_in(gpu, Condition::Hot)),
            270 => Ok(0),
            271 => Ok(self.nanoseconds_in(gpu, Condition::PowerBrake)),
            230 => Ok(self.recovery_action(gpu).into()),
            _ => Err(NvmlError::NOT_SUPPORTED),
        }
    }

    fn millijoules(&self, gpu: usize) -> u64 {
        whole(1000.0 * (JOULES_BEFORE_THE_START + self.work_meters[gpu].joules(self.now)))
    }

    fn ecc_errors(&self, gpu: usize, uncorrectable: bool) -> u64 {
        self.errors_since_reset(gpu, |defect| match (defect, uncorrectable) {
            (Defect::Condition(Condition::CorrectableEcc { every }), false)
            | (Defect::Condition(Condition::UncorrectableEcc { every }), true) => Some(*every),
            _ => None,
        })
    }

    fn recovery_action(&self, gpu: usize) -> u32 {
        let asked = self.plan.conditions(gpu, self.now).find_map(|condition| match condition {
            Condition::RecoveryAction { code } => Some(code),
            _ => None,
        });
        asked.unwrap_or(0)
    }

    /// The count starts well above zero, since every GPU has been slowed at some time.
    fn nanoseconds_in(&self, gpu: usize, condition: Condition) -> u64 {
        const LONG_AGO: Moment = Moment(9_000_000_000);
        let Moment(total) = (self.plan.faults_of(gpu))
            .filter(|fault| fault.defect == Defect::Condition(condition))
            .map(|fault| self.now.min(fault.period.until).since(fault.period.after))
            .fold(LONG_AGO, |total, time| total + time);
        total
    }
}
