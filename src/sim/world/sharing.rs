//! Max-min fair sharing of links between flows.

use std::sync::Arc;

use super::network::Path;
use crate::units::Rate;

pub struct Flow {
    pub path: Arc<Path>,
    /// The most that it would take if the links had no limit.
    pub wants: Rate,
    pub gets: Rate,
}

impl Flow {
    pub fn new(path: Arc<Path>, wants: Rate) -> Self {
        Self { path, wants, gets: Rate::ZERO }
    }
}

/// Raises all flows together, and stops each when it has what it wants or one of its links is full.
pub fn share(flows: &mut [&mut Flow], capacities: &[Rate]) {
    let mut room: Vec<f64> = capacities.iter().map(|capacity| capacity.0).collect();
    let mut users = vec![0.0; capacities.len()];
    let mut rising: Vec<&mut Flow> = flows.iter_mut().map(|flow| &mut **flow).collect();
    while !rising.is_empty() {
        users.fill(0.0);
        for (index, weight) in rising.iter().flat_map(|flow| &flow.path.limits) {
            users[*index] += weight;
        }
        let fair_share = |flow: &Flow| {
            let shares = flow.path.limits.iter().map(|(index, _)| room[*index] / users[*index]);
            shares.fold(f64::INFINITY, f64::min)
        };
        let shares: Vec<f64> = rising.iter().map(|flow| fair_share(flow)).collect();
        // A flow that stops below its share only leaves more for the others, so all such flows can
        // stop in one round. Without any, those on the fullest link stop.
        let modest = rising.iter().zip(&shares).any(|(flow, share)| flow.wants.0 <= *share);
        let lowest = shares.iter().copied().fold(f64::INFINITY, f64::min);
        let mut shares = shares.into_iter();
        rising.retain_mut(|flow| {
            let share = shares.next().unwrap_or(lowest);
            let stops = if modest { flow.wants.0 <= share } else { share <= lowest * (1.0 + 1e-9) };
            if stops {
                flow.gets = flow.wants.min(Rate(share));
                for (index, weight) in &flow.path.limits {
                    room[*index] = (room[*index] - flow.gets.0 * weight).max(0.0);
                }
            }
            !stops
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_one_flow_cannot_use_goes_to_the_others() {
        let flow = |links: &[usize], wants| {
            let limits = links.iter().map(|link| (*link, 1.0)).collect();
            Flow::new(Arc::new(Path { limits, ..Path::default() }), Rate(wants))
        };
        let mut flows = [flow(&[0], 5.0), flow(&[0, 1], 99.0), flow(&[0], 99.0), flow(&[1], 99.0)];
        share(&mut flows.each_mut(), &[Rate(60.0), Rate(20.0)]);
        assert_eq!(flows.map(|flow| flow.gets), [5.0, 10.0, 45.0, 10.0].map(Rate));
    }
}
