//! Turns the `[nvlink]` keys into the far end of every link.

use super::key::{OptionalKey, distinct_indices};
use super::mistake::{Checked, Mistake};
use super::schema::NvlinkKeys;
use crate::sim::plan::{CardModel, End, FarEndNames, LinkCounters, Nvlink};

/// A mesh tells how many links join every two GPUs, with a row and a column for each GPU.
type Mesh = Vec<Vec<usize>>;

pub fn nvlink(keys: &NvlinkKeys, card: &CardModel, count: usize) -> Checked<Nvlink> {
    let layout_offset = sole_layout_offset(keys)?;
    let links = UsableLinks::of(card, keys)?;
    let switches = keys.switches.value().unwrap_or_default();
    keys.switches.require(!switches.contains(&0), Mistake::SwitchWithoutLinks)?;
    let ends = match mesh(keys, count)? {
        Some(mesh) => links.wire_to_each_other(&mesh),
        None if switches.is_empty() => Ok(vec![Vec::new(); count]),
        None => links.wire_to_switches(&switches).map(|ends| vec![ends; count]),
    };
    let is_blackwell = card.compute_major >= 10;
    let usual_far_ends = if is_blackwell { FarEndNames::AllF } else { FarEndNames::Named };
    let usual_counters = if is_blackwell { LinkCounters::Bytes } else { LinkCounters::Kib };
    Ok(Nvlink {
        ends: ends.map_err(|mistake| mistake.at_offset(layout_offset))?,
        switches: switches.len(),
        far_ends: keys.far_ends.value_or(usual_far_ends),
        counters: keys.counters.value_or(usual_counters),
        sleep: keys.sleep.value_or(false),
        slow_counters: keys.slow_counters.value_or(false),
    })
}

/// Returns the offset of the one key that gives the layout, or the start of the file if there is
/// none.
fn sole_layout_offset(keys: &NvlinkKeys) -> Checked<usize> {
    match keys.layout_offsets()[..] {
        [] => Ok(0),
        [only] => Ok(only),
        [_, second, ..] => Err(Mistake::SeveralLayouts.at_offset(second)),
    }
}

/// Gives a mesh if the GPUs are wired directly to each other.
fn mesh(keys: &NvlinkKeys, count: usize) -> Checked<Option<Mesh>> {
    if let Some(links) = keys.all_pairs.value() {
        return Ok(Some(uniform_mesh(count, links, |one, other| one != other)));
    }
    if let Some(links) = keys.bridges.value() {
        // Bridges join GPU 0 to GPU 1, GPU 2 to GPU 3, and so on.
        return Ok(Some(uniform_mesh(count, links, |one, other| one ^ 1 == other)));
    }
    let Some(mesh) = keys.mesh.value() else { return Ok(None) };
    check_mesh(&mesh, count).map_err(|mistake| keys.mesh.refuse(mistake))?;
    Ok(Some(mesh))
}

fn uniform_mesh(count: usize, links: usize, are_joined: fn(usize, usize) -> bool) -> Mesh {
    (0..count)
        .map(|one| (0..count).map(|other| if are_joined(one, other) { links } else { 0 }).collect())
        .collect()
}

fn check_mesh(mesh: &Mesh, count: usize) -> Result<(), Mistake> {
    if mesh.len() != count || mesh.iter().any(|row| row.len() != count) {
        return Err(Mistake::MeshOfWrongSize { count });
    }
    for (one, row) in mesh.iter().enumerate() {
        if row[one] != 0 {
            return Err(Mistake::LinkedToItself { gpu: one });
        }
        for (other, &links) in row.iter().enumerate() {
            let links_back = mesh[other][one];
            if links != links_back {
                return Err(Mistake::AsymmetricMesh { one, other, links, links_back });
            }
        }
    }
    Ok(())
}

/// A link is usable unless the file lists it as `unused`. The usable links are wired in order.
struct UsableLinks<'a> {
    card: &'a CardModel,
    numbers: Vec<usize>,
}

impl<'a> UsableLinks<'a> {
    fn of(card: &'a CardModel, keys: &NvlinkKeys) -> Checked<Self> {
        let unused = distinct_indices(&keys.unused, "link", card.links)?.unwrap_or_default();
        Ok(Self { card, numbers: (0..card.links).filter(|link| !unused.contains(link)).collect() })
    }

    fn check_enough(&self, gpu: usize, links_to_each: &[usize]) -> Result<(), Mistake> {
        let wanted = links_to_each.iter().copied().fold(0, usize::saturating_add);
        let usable = self.numbers.len();
        if wanted > usable {
            return Err(Mistake::TooFewLinks { gpu, wanted, model: self.card.model, usable });
        }
        Ok(())
    }

    /// Returns the far ends of one GPU's links. Every GPU is wired to the switches in the same way.
    fn wire_to_switches(&self, links_per_switch: &[usize]) -> Result<Vec<End>, Mistake> {
        self.check_enough(0, links_per_switch)?;
        let switch_of_each_link =
            links_per_switch.iter().enumerate().flat_map(|(switch, links)| vec![switch; *links]);
        let mut ends = vec![End::Unused; self.card.links];
        for (link, switch) in self.numbers.iter().zip(switch_of_each_link) {
            ends[*link] = End::Switch(switch);
        }
        Ok(ends)
    }

    /// Returns the far ends of all links, by GPU and then by link.
    fn wire_to_each_other(&self, mesh: &Mesh) -> Result<Vec<Vec<End>>, Mistake> {
        for (gpu, row) in mesh.iter().enumerate() {
            self.check_enough(gpu, row)?;
        }
        let mut ends = vec![vec![End::Unused; self.card.links]; mesh.len()];
        let mut links_wired = vec![0; mesh.len()];
        for (one, row) in mesh.iter().enumerate() {
            for (other, links) in row.iter().enumerate().skip(one + 1) {
                for _ in 0..*links {
                    let ours = self.numbers[links_wired[one]];
                    let theirs = self.numbers[links_wired[other]];
                    ends[one][ours] = End::Gpu { gpu: other, link: theirs };
                    ends[other][theirs] = End::Gpu { gpu: one, link: ours };
                    links_wired[one] += 1;
                    links_wired[other] += 1;
                }
            }
        }
        Ok(ends)
    }
}
