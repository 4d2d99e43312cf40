//! Each NVLink's state, traffic and errors.

use std::time::Duration;

use super::gpm;
use super::sensors::Gain;
use crate::driver::nvml::{FieldQuery, NvmlResult, Quantity, field, metric};
use crate::driver::{Drivers, Nvml};
use crate::sample::{
    Duplex, GpuId, GpuInfo, LinkErrors, LinkFrame, LinkState, Missing, Reading, Totals,
};
use crate::units::{Bytes, Moment, Rate, narrow};

const BLACKWELL: u32 = 10;
/// A counter may be this far behind when it is read, and so seem to run faster than its link.
const COUNTER_LAG: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// A pair of cumulative fields, and the bytes in one of their units.
    Fields(Duplex<u32>, u64),
    Gpm,
}

const FIELDS: [(Duplex<u32>, u64); 2] = [
    (Duplex { rx: field::NVLINK_RX_KIB, tx: field::NVLINK_TX_KIB }, 1024),
    (Duplex { rx: field::NVLINK_RX_BYTES, tx: field::NVLINK_TX_BYTES }, 1),
];

struct Link {
    frame: LinkFrame,
    totals: Totals,
    last: Option<(Duplex<u64>, Moment)>,
    most: Rate,
    errors: [Gain; 3],
}

impl Link {
    fn is_up(&self) -> bool {
        self.frame.state != Ok(LinkState::Inactive)
    }

    fn metrics(&self) -> Option<Duplex<u32>> {
        metric::nvlink_rx(self.frame.link).map(|rx| Duplex { rx, tx: rx + 1 })
    }

    fn count(&mut self, raw: Reading<Duplex<u64>>, unit: u64, now: Moment) -> Reading<Totals> {
        let raw = raw?;
        let Some((earlier, then)) = self.last.replace((raw, now)) else { return Ok(self.totals) };
        let most = self.most.bytes_in(now.since(then) + COUNTER_LAG);
        // A counter that fell was reset, and one that leapt is wrong.
        let gained = |now: u64, then| {
            now.checked_sub(then)
                .map(|units| Bytes(units) * unit)
                .filter(|bytes| *bytes <= most)
                .ok_or(Missing::Gap)
        };
        let bytes = Duplex { rx: gained(raw.rx, earlier.rx)?, tx: gained(raw.tx, earlier.tx)? };
        self.totals = self.totals.plus(bytes, now.since(then));
        Ok(self.totals)
    }

    fn count_from_gpm(&mut self, update: &gpm::Update) -> Reading<Totals> {
        let metrics = self.metrics().ok_or(Missing::Unsupported)?;
        if let Some(span) = update.as_ref().map_err(|why| *why)? {
            self.totals = self.totals.plus(span.bytes(metrics, self.most)?, span.time);
        }
        Ok(self.totals)
    }
}

/// No count comes near this, but "not available" is all ones.
fn count_of(answer: NvmlResult<u64>) -> Reading<u64> {
    Some(answer?).filter(|count| *count < 1 << 62).ok_or(Missing::Failed)
}

pub fn states(nvml: &dyn Nvml, gpu: GpuId, count: u32) -> Vec<Reading<LinkState>> {
    let queries: Vec<FieldQuery> =
        (0..count).map(|scope| FieldQuery { id: field::NVLINK_STATE, scope }).collect();
    let state = |(link, answer): (u32, NvmlResult<u64>)| {
        // The older call knows no sleep, and refuses some links that are merely down.
        let answer =
            answer.or_else(|_| nvml.quantity(gpu, Quantity::LinkIsActive(link)).map(u64::from));
        match answer.map_err(Missing::from) {
            Ok(0 | 3) | Err(Missing::Unsupported) => Ok(LinkState::Inactive),
            Ok(1) => Ok(LinkState::Active),
            Ok(2) => Ok(LinkState::Asleep),
            other => Err(other.err().unwrap_or(Missing::Failed)),
        }
    };
    (0..).zip(nvml.each_field(gpu, &queries)).map(state).collect()
}

pub struct LinkMeter {
    gpu: GpuId,
    links: Vec<Link>,
    /// Chosen once a link is up.
    method: Option<Method>,
    is_blackwell: bool,
}

impl LinkMeter {
    pub fn new(info: &GpuInfo) -> Self {
        let mut meter = Self { gpu: info.id, links: Vec::new(), method: None, is_blackwell: false };
        meter.follow(info);
        meter
    }

    /// Takes in a new description of the GPU, keeping the totals.
    pub fn follow(&mut self, info: &GpuInfo) {
        self.is_blackwell = info.compute_major >= Some(BLACKWELL);
        for link in info.all_links().iter().skip(self.links.len()) {
            let state = Ok(if link.active { LinkState::Active } else { LinkState::Inactive });
            let frame = LinkFrame {
                link: link.link,
                state,
                traffic: Err(Missing::Inactive),
                errors: Err(Missing::Inactive),
            };
            self.links.push(Link {
                frame,
                totals: Totals::default(),
                last: None,
                most: Rate::ZERO,
                errors: Default::default(),
            });
        }
        for (link, info) in self.links.iter_mut().zip(info.all_links()) {
            link.most = info.speed.unwrap_or(Rate::gb(200.0)) * 1.2;
        }
    }

    /// Whether a link has come up or gone down since `info` was read.
    pub fn differs_from(&self, info: &GpuInfo) -> bool {
        self.links
            .iter()
            .zip(info.all_links())
            .any(|(link, info)| link.frame.state.is_ok() && link.is_up() != info.active)
    }

    /// GPM answers zero for links that do not exist, so it is asked only about links that are up.
    pub fn metrics(&self) -> Vec<u32> {
        let links =
            self.links.iter().filter(|link| link.is_up() && self.method == Some(Method::Gpm));
        links.filter_map(Link::metrics).flat_map(|ids| [ids.rx, ids.tx]).collect()
    }

    fn choose(&self, nvml: &dyn Nvml) -> Reading<Method> {
        let link = self.links.iter().find(|link| link.is_up()).ok_or(Missing::Inactive)?;
        for (ids, unit) in FIELDS {
            match nvml.field(self.gpu, ids.rx, link.frame.link).map_err(Missing::from) {
                Ok(_) => return Ok(Method::Fields(ids, unit)),
                Err(Missing::Unsupported | Missing::Denied) => {}
                Err(why) => return Err(why),
            }
        }
        Ok(Method::Gpm)
    }

    /// Each link is asked for by its own scope: the scope that sums them has been seen to give zero.
    fn read_fields(&self, nvml: &dyn Nvml, ids: &[u32]) -> Vec<NvmlResult<u64>> {
        let scopes = self.links.iter().filter(|link| link.is_up()).map(|link| link.frame.link);
        let queries: Vec<FieldQuery> = scopes
            .flat_map(|scope| ids.iter().map(move |id| FieldQuery { id: *id, scope }))
            .collect();
        nvml.each_field(self.gpu, &queries)
    }

    pub fn count(&mut self, drivers: &Drivers, gpm: &gpm::Update) {
        let method = self.method.map_or_else(|| self.choose(drivers.nvml.as_ref()), Ok);
        self.method = method.ok();
        if let Ok(Method::Fields(ids, unit)) = method {
            let answers = self.read_fields(drivers.nvml.as_ref(), &[ids.rx, ids.tx]);
            let now = drivers.clock.now();
            for (link, [rx, tx]) in
                self.links.iter_mut().filter(|link| link.is_up()).zip(answers.as_chunks().0)
            {
                let raw = count_of(*rx).and_then(|rx| Ok(Duplex { rx, tx: count_of(*tx)? }));
                link.frame.traffic = link.count(raw, unit, now);
            }
        } else {
            for link in self.links.iter_mut().filter(|link| link.is_up()) {
                link.frame.traffic = method.and_then(|_| link.count_from_gpm(gpm));
            }
        }
    }

    pub fn frames(&self) -> Vec<LinkFrame> {
        self.links.iter().map(|link| link.frame.clone()).collect()
    }

    /// The dearer readings: states and errors.
    pub fn check_health(&mut self, nvml: &dyn Nvml) {
        let states = states(nvml, self.gpu, narrow(self.links.len()));
        for (link, state) in self.links.iter_mut().zip(states) {
            link.frame.state = state;
            if !link.is_up() {
                // Its errors stay on show: they may be why it went down.
                (link.frame.traffic, link.last) = (Err(Missing::Inactive), None);
            }
        }
        let groups: [&[u32]; 3] = if self.is_blackwell {
            [&[], &field::NVLINK5_RECOVERIES, &field::NVLINK5_DAMAGE]
        } else {
            [&[field::NVLINK_REPLAYS], &[field::NVLINK_RECOVERIES], &[field::NVLINK_CRC]]
        };
        let ids = groups.concat();
        let answers = self.read_fields(nvml, &ids);
        for (link, answers) in
            self.links.iter_mut().filter(|link| link.is_up()).zip(answers.chunks(ids.len()))
        {
            let mut answers = answers.iter().copied();
            let totals = groups.map(|group| sum_supported(answers.by_ref().take(group.len())));
            let totals = if totals.iter().all(|total| *total == Err(Missing::Unsupported)) {
                legacy_errors(nvml, self.gpu, link.frame.link)
            } else {
                totals
            };
            link.frame.errors = gained_errors(&mut link.errors, totals);
        }
    }
}

/// Sums the counters that this GPU has. A failed one spoils the sum.
fn sum_supported(answers: impl Iterator<Item = NvmlResult<u64>>) -> Reading<u64> {
    let counts: Vec<Reading<u64>> =
        answers.map(count_of).filter(|count| *count != Err(Missing::Unsupported)).collect();
    counts
        .into_iter()
        .reduce(|sum, count| Ok(sum?.saturating_add(count?)))
        .unwrap_or(Err(Missing::Unsupported))
}

/// Only for drivers without the fields: on Hopper these can answer zero whatever happens.
fn legacy_errors(nvml: &dyn Nvml, gpu: GpuId, link: u32) -> [Reading<u64>; 3] {
    [&[0][..], &[1], &[2, 3]].map(|counters| {
        sum_supported(counters.iter().map(|counter| nvml.link_error_counter(gpu, link, *counter)))
    })
}

fn gained_errors(gains: &mut [Gain; 3], totals: [Reading<u64>; 3]) -> Reading<LinkErrors> {
    let replays =
        Some(totals[0]).filter(|total| *total != Err(Missing::Unsupported)).transpose()?;
    Ok(LinkErrors {
        replays: replays.map(|total| gains[0].observe(total)),
        recoveries: gains[1].observe(totals[1]?),
        crc: gains[2].observe(totals[2]?),
    })
}
