//! Max-min fair sharing of links between flows.

use std::sync::Arc;

use super::network::LinkPath;
use crate::units::Rate;

pub struct LinkFlow {
    pub path: Arc<LinkPath>,
    /// The flow would take this much if the links had no limit.
    pub wants: Rate,
    pub gets: Rate,
}

impl LinkFlow {
    pub fn new(path: Arc<LinkPath>, wants: Rate) -> Self {
        Self { path, wants, gets: Rate::ZERO }
    }
}

/// Raises all flows together, and stops each when it has what it wants or one of its links is full.
pub fn share(flows: &mut [&mut LinkFlow], capacities: &[Rate]) {
    let mut room: Vec<f64> = capacities.iter().map(|capacity| capacity.0).collect();
    let mut rising: Vec<&mut LinkFlow> = flows.iter_mut().map(|flow| &mut **flow).collect();
    while !rising.is_empty() {
        let shares = fair_shares(&rising, &room);
        // A flow that stops below its share only leaves more for the others, so all such flows can
        // stop in one round. Without any, those on the fullest link stop.
        let some_want_less = rising.iter().zip(&shares).any(|(flow, share)| flow.wants.0 <= *share);
        let lowest = shares.iter().copied().fold(f64::INFINITY, f64::min);
        let mut shares = shares.into_iter();
        rising.retain_mut(|flow| {
            let share = shares.next().unwrap_or(lowest);
            let stops =
                if some_want_less { flow.wants.0 <= share } else { share <= lowest * (1.0 + 1e-9) };
            if stops {
                grant(flow, Rate(share), &mut room);
            }
            !stops
        });
    }
}

/// Returns what each flow would get if the room on each of its links were divided evenly.
fn fair_shares(flows: &[&mut LinkFlow], room: &[f64]) -> Vec<f64> {
    let mut users = vec![0.0; room.len()];
    for limit in flows.iter().flat_map(|flow| &flow.path.limits) {
        users[limit.index] += limit.weight;
    }
    flows
        .iter()
        .map(|flow| {
            let shares =
                flow.path.limits.iter().map(|limit| room[limit.index] / users[limit.index]);
            shares.fold(f64::INFINITY, f64::min)
        })
        .collect()
}

fn grant(flow: &mut LinkFlow, share: Rate, room: &mut [f64]) {
    flow.gets = flow.wants.min(share);
    for limit in &flow.path.limits {
        room[limit.index] = (room[limit.index] - flow.gets.0 * limit.weight).max(0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::world::network::PathLimit;

    fn flow(links: &[usize], wants: f64) -> LinkFlow {
        let limits = links.iter().map(|index| PathLimit { index: *index, weight: 1.0 }).collect();
        LinkFlow::new(Arc::new(LinkPath { limits, ..LinkPath::default() }), Rate(wants))
    }

    #[test]
    fn what_one_flow_cannot_use_goes_to_the_others() {
        let mut flows = [flow(&[0], 5.0), flow(&[0, 1], 99.0), flow(&[0], 99.0), flow(&[1], 99.0)];
        share(&mut flows.each_mut(), &[Rate(60.0), Rate(20.0)]);
        assert_eq!(flows.map(|flow| flow.gets), [5.0, 10.0, 45.0, 10.0].map(Rate));
    }
}
