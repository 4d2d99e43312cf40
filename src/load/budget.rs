//! All loads together stay within half of each GPU's free memory and a quarter of the host's.

use std::collections::BTreeMap;

use super::devices::Devices;
use super::supervisor::Running;
use crate::driver::nvml::NvmlError;
use crate::driver::{Host, read_kib_field};
use crate::sample::{Failure, GpuId};
use crate::units::Bytes;

/// A context took 555 to 582 MiB on Hopper, and takes less on smaller GPUs.
const CONTEXT: Bytes = Bytes::mib(640);

/// Memory on the host (`None`) and on GPUs.
pub type Needs = Vec<(Option<GpuId>, Bytes)>;

struct Allowance {
    /// What would be free if we held nothing.
    free: Bytes,
    /// Promised to running loads, and taken or about to be taken by a context.
    promised: Bytes,
}

pub struct Budget {
    allowances: BTreeMap<Option<GpuId>, Allowance>,
    /// GPUs whose memory is the host's.
    sharing: Vec<GpuId>,
}

impl Budget {
    pub fn measure(
        devices: &mut Devices,
        gpus: &[GpuId],
        running: &[Running],
    ) -> Result<Self, Failure> {
        let promised = |place| -> Bytes {
            running
                .iter()
                .flat_map(|running| &running.plan.needs)
                .filter(|need| need.0 == place)
                .map(|need| need.1)
                .sum()
        };
        // An allocation load's buffers come and go, so they are not counted back in.
        let copies =
            || running.iter().filter(|running| running.order.request.spec.as_copy().is_some());
        let held =
            |place| -> Bytes { copies().map(|running| running.flow.lock().held_at(place)).sum() };
        let available = host_available(devices.drivers.host.as_ref()).ok_or_else(|| {
            Failure::refused("cannot read the host's available memory from /proc/meminfo")
        })?;
        let mut budget = Self {
            allowances: BTreeMap::from([(
                None,
                Allowance { free: available + held(None), promised: promised(None) },
            )]),
            sharing: Vec::new(),
        };
        for gpu in gpus.iter().copied() {
            let reported = devices.drivers.nvml.memory(gpu);
            let free = if let Some(memory) =
                reported.ok().filter(|memory| (1..1 << 48).contains(&memory.total))
            {
                Bytes(memory.total) - Bytes(memory.used) - Bytes(memory.reserved.unwrap_or(0))
            } else {
                // MIG slices and shared-memory systems tell only a context.
                let (context, cuda) = (devices.open(gpu)?.context, &devices.drivers.cuda);
                cuda.set_context(context)
                    .and_then(|()| cuda.free_memory())
                    .map_err(|error| error.during(&format!("cannot read {gpu}'s free memory")))?
            };
            if reported
                .map_or_else(|error| error == NvmlError::NOT_SUPPORTED, |memory| memory.total == 0)
            {
                budget.sharing.push(gpu);
                budget
                    .allowances
                    .entry(None)
                    .and_modify(|host| host.promised += promised(Some(gpu)));
            }
            let context = devices.context_size(gpu).map(|size| size.unwrap_or(CONTEXT));
            let allowance = Allowance {
                free: free + held(Some(gpu)) + context.unwrap_or_default(),
                promised: promised(Some(gpu)) + context.unwrap_or(CONTEXT),
            };
            budget.allowances.insert(Some(gpu), allowance);
        }
        Ok(budget)
    }

    pub fn check(&self, needs: &Needs) -> Result<(), Failure> {
        for (place, Allowance { free, promised }) in self.allowances.iter().rev() {
            let falls_here = |need: &&(Option<GpuId>, Bytes)| {
                need.0 == *place
                    || (place.is_none() && need.0.is_some_and(|gpu| self.sharing.contains(&gpu)))
            };
            let needed: Bytes = needs.iter().filter(falls_here).map(|need| need.1).sum();
            let limit = Bytes(free.0 / if place.is_some() { 2 } else { 4 });
            if needed + *promised > limit {
                return Err(Failure::refused(match place {
                    Some(gpu) => format!(
                        "over the memory budget: this needs {needed} on {gpu}, beside {promised} \
                         for the context and other loads, but loads may use {limit}, half of its \
                         {free} free"
                    ),
                    None => format!(
                        "over the memory budget: this needs {needed} on the host, beside \
                         {promised} for other loads, but loads may use {limit}, a quarter of its \
                         {free} available"
                    ),
                }));
            }
        }
        Ok(())
    }
}

/// The least of what the machine and every enclosing cgroup have left.
fn host_available(host: &dyn Host) -> Option<Bytes> {
    let machine = read_kib_field(&host.read("/proc/meminfo")?, "MemAvailable")?;
    let groups = host.read("/proc/self/cgroup").unwrap_or_default();
    let room = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, limit, usage, cache) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "),
            "memory" => (
                "/sys/fs/cgroup/memory",
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_inactive_file ",
            ),
            _ => return None,
        };
        let room_in = |group: &str| {
            let read = |name: &str| host.read(&format!("{root}{group}/{name}"));
            let number = |text: &str| text.trim().parse().ok().map(Bytes);
            let reclaimable = read("memory.stat")
                .and_then(|stat| stat.lines().find_map(|line| number(line.strip_prefix(cache)?)));
            Some(
                number(&read(limit)?)? - (number(&read(usage)?)? - reclaimable.unwrap_or_default()),
            )
        };
        std::iter::successors(Some(path.trim_end_matches('/')), |group| {
            Some(group.rsplit_once('/')?.0)
        })
        .filter_map(room_in)
        .min()
    };
    Some(groups.lines().filter_map(room).fold(machine, Bytes::min))
}
