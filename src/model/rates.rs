//! Rates from two frames' totals. Each counter is divided by its own covered time.

use crate::sample::{
    Duplex, GpuFrame, GpuInfo, HostTraffic, KernelShares, LinkFrame, LinkState, Missing, Reading,
    Totals, TrafficSource,
};
use crate::units::Rate;

type Rates = Reading<Duplex<Rate>>;

/// The rates of one counter. `held` stands if the counter has not refreshed between the readings.
pub fn rates_between(
    earlier: Reading<Totals>,
    later: Reading<Totals>,
    held: Option<Rates>,
) -> Rates {
    let later = later?;
    let earlier = earlier.map_err(|_| Missing::Gap)?;
    if later.covered < earlier.covered || later.rx < earlier.rx || later.tx < earlier.tx {
        return Err(Missing::Gap);
    }
    later.since(earlier).rates().or(held.and_then(Result::ok)).ok_or(Missing::Gap)
}

/// The rates of all of a GPU's counters.
#[derive(Clone, Debug, PartialEq)]
pub struct Traffic {
    /// This counts PCIe wire bytes, or C2C payload.
    pub host: Rates,
    /// Some of `host` was extrapolated from 20 ms windows.
    pub estimated: bool,
    /// This counts payload, summed over the links that are up.
    pub nvlink: Rates,
    /// A link that is up is missing from `nvlink`.
    pub nvlink_partial: bool,
    /// This counts reads and writes together.
    pub vram: Reading<Rate>,
    /// These are no traffic, but come from running totals in the same way.
    pub kernels: Reading<KernelShares>,
    links: Vec<NvlinkRates>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct NvlinkRates {
    link: u32,
    is_up: bool,
    rates: Rates,
}

impl Traffic {
    /// `held` is the traffic of the frame before, for counters that have not refreshed since.
    pub fn between(
        info: &GpuInfo,
        earlier: &GpuFrame,
        later: &GpuFrame,
        held: Option<&Self>,
    ) -> Self {
        let links = rates_of_links(earlier, later, held);
        let links_up = links.iter().filter(|link| link.is_up).map(|link| link.rates);
        let nvlink = sum_of_readable(links_up.clone(), add_rates)
            .unwrap_or_else(|| Err(why_no_link_is_up(info, later)));
        let held_vram = held.map(|held| held.vram.map(|rx| Duplex { rx, tx: Rate::ZERO }));
        let vram = rates_between(earlier.vram_traffic, later.vram_traffic, held_vram);
        Self {
            host: rates_between(
                host_totals(earlier),
                host_totals(later),
                held.map(|held| held.host),
            ),
            estimated: is_estimated(earlier, later),
            nvlink,
            nvlink_partial: nvlink.is_ok() && links_up.clone().any(|rates| rates.is_err()),
            vram: vram.map(|vram| vram.rx),
            kernels: kernel_shares(earlier, later, held),
            links,
        }
    }

    pub fn link(&self, link: u32) -> Rates {
        // Links are listed in order from 0, so this is nearly always a direct hit.
        let direct = self.links.get(link as usize).filter(|entry| entry.link == link);
        direct
            .or_else(|| self.links.iter().find(|entry| entry.link == link))
            .map_or(Err(Missing::Gap), |entry| entry.rates)
    }
}

/// The bytes of the NVLinks that are up and can be read, over the longest time that one covers.
pub fn nvlink_totals(info: &GpuInfo, frame: &GpuFrame) -> Reading<Totals> {
    let links_up = frame.links.iter().filter(|link| is_up(link)).map(|link| link.traffic);
    sum_of_readable(links_up, side_by_side).unwrap_or_else(|| Err(why_no_link_is_up(info, frame)))
}

fn side_by_side(one: Totals, other: Totals) -> Totals {
    Totals { rx: one.rx + other.rx, tx: one.tx + other.tx, covered: one.covered.max(other.covered) }
}

fn add_rates(one: Duplex<Rate>, other: Duplex<Rate>) -> Duplex<Rate> {
    Duplex { rx: one.rx + other.rx, tx: one.tx + other.tx }
}

/// Adds up the parts that could be read. If none could, it gives the first part's reason, and if
/// there are no parts it gives `None`.
fn sum_of_readable<T>(
    mut parts: impl Iterator<Item = Reading<T>> + Clone,
    add: fn(T, T) -> T,
) -> Option<Reading<T>> {
    parts.clone().flatten().reduce(add).map(Ok).or_else(|| parts.next())
}

fn kernel_shares(
    earlier: &GpuFrame,
    later: &GpuFrame,
    held: Option<&Traffic>,
) -> Reading<KernelShares> {
    let (later, earlier) = (later.kernels?, earlier.kernels.map_err(|_| Missing::Gap)?);
    later.shares_since(earlier).or(held.and_then(|held| held.kernels.ok())).ok_or(Missing::Gap)
}

fn host_totals(frame: &GpuFrame) -> Reading<Totals> {
    frame.host_traffic.map(HostTraffic::combined)
}

fn is_estimated(earlier: &GpuFrame, later: &GpuFrame) -> bool {
    later.host_traffic.is_ok_and(|now| {
        now.source == TrafficSource::Window
            || earlier.host_traffic.is_ok_and(|before| before.estimated != now.estimated)
    })
}

fn is_up(link: &LinkFrame) -> bool {
    link.state != Ok(LinkState::Inactive)
}

fn rates_of_links(
    earlier: &GpuFrame,
    later: &GpuFrame,
    held: Option<&Traffic>,
) -> Vec<NvlinkRates> {
    let mut links = Vec::with_capacity(later.links.len());
    for (index, link) in later.links.iter().enumerate() {
        let before = earlier.links.get(index).filter(|before| before.link == link.link);
        let before = before.map_or(Err(Missing::Gap), |before| before.traffic);
        let rates = rates_between(before, link.traffic, held.map(|held| held.link(link.link)));
        links.push(NvlinkRates { link: link.link, is_up: is_up(link), rates });
    }
    links
}

fn why_no_link_is_up(info: &GpuInfo, frame: &GpuFrame) -> Missing {
    match &info.links {
        Err(why) => *why,
        Ok(known) if frame.links.is_empty() => {
            let unread = if known.is_empty() { Missing::Inactive } else { Missing::Gap };
            frame.status.missing().unwrap_or(unread)
        }
        Ok(_) => Missing::Inactive,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::sample::{GpuId, GpuStatus, LinkFrame};
    use crate::units::{Bytes, Moment};

    fn totals(gigabytes: u64, seconds: u64) -> Totals {
        Totals {
            rx: Bytes(gigabytes * 1_000_000_000),
            tx: Bytes::ZERO,
            covered: Duration::from_secs(seconds),
        }
    }

    #[test]
    fn a_rate_uses_the_time_that_its_counter_covered() {
        assert_eq!(
            rates_between(Ok(totals(10, 1)), Ok(totals(50, 3)), None).unwrap().rx,
            Rate::gb(20.0)
        );
    }

    #[test]
    fn totals_that_fall_or_were_missing_give_a_gap() {
        let held = Some(Ok(Duplex::default()));
        assert_eq!(rates_between(Ok(totals(50, 3)), Ok(totals(1, 4)), held), Err(Missing::Gap));
        assert_eq!(rates_between(Err(Missing::Stale), Ok(totals(50, 4)), held), Err(Missing::Gap));
        assert_eq!(
            rates_between(Ok(totals(50, 3)), Err(Missing::Denied), held),
            Err(Missing::Denied)
        );
    }

    fn frame_with_links(traffic: [Reading<Totals>; 2]) -> GpuFrame {
        let links = (0..).zip(traffic).map(|(link, traffic)| LinkFrame {
            link,
            state: Ok(LinkState::Active),
            traffic,
            errors: Err(Missing::Unsupported),
        });
        GpuFrame {
            links: links.collect(),
            ..GpuFrame::silent(GpuId(0), GpuStatus::Ok, Moment::START)
        }
    }

    #[test]
    fn a_sum_with_a_missing_link_says_so() {
        let info = GpuInfo::silent(GpuId(0), Missing::Stale);
        let traffic = Traffic::between(
            &info,
            &frame_with_links([Ok(totals(0, 0)); 2]),
            &frame_with_links([Ok(totals(5, 1)), Err(Missing::Failed)]),
            None,
        );
        assert_eq!((traffic.nvlink.unwrap().rx, traffic.nvlink_partial), (Rate::gb(5.0), true));
    }

    #[test]
    fn the_totals_of_links_add_their_bytes_but_not_their_times() {
        let info = GpuInfo::silent(GpuId(0), Missing::Stale);
        let both = frame_with_links([Ok(totals(5, 1)), Ok(totals(7, 2))]);
        assert_eq!(nvlink_totals(&info, &both), Ok(totals(12, 2)));
        let neither = frame_with_links([Err(Missing::Denied); 2]);
        assert_eq!(nvlink_totals(&info, &neither), Err(Missing::Denied));
    }
}
