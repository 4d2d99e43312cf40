//! Folding events that say the same thing into one.

use crate::sample::{Event, EventKind, GpuId};

/// Events that differ only in their figures, in their process's PID, or in their link's number.
#[derive(Clone, Debug, PartialEq)]
pub struct RepeatedEvent<'a> {
    pub latest: &'a Event,
    /// All the GPUs that they concern, in order.
    pub gpus: Vec<GpuId>,
    pub count: usize,
}

/// Folds events, given newest first, and stops at the first that would make more than `most`.
pub fn fold<'a>(events: impl Iterator<Item = &'a Event>, most: usize) -> Vec<RepeatedEvent<'a>> {
    let mut folded: Vec<RepeatedEvent<'a>> = Vec::new();
    let mut gists: Vec<String> = Vec::new();
    for event in events {
        let gist = gist(event);
        if let Some(position) = gists.iter().position(|known| *known == gist) {
            folded[position].add(event);
        } else if folded.len() < most {
            folded.push(RepeatedEvent { latest: event, gpus: event.gpus.clone(), count: 1 });
            gists.push(gist);
        } else {
            break;
        }
    }
    folded
}

impl RepeatedEvent<'_> {
    fn add(&mut self, event: &Event) {
        self.count += 1;
        for gpu in &event.gpus {
            if let Err(place) = self.gpus.binary_search(gpu) {
                self.gpus.insert(place, *gpu);
            }
        }
    }
}

/// The text without its numbers and sizes. An Xid's code is its meaning, and so is a load's spec.
fn gist(event: &Event) -> String {
    let is_load = matches!(event.kind, EventKind::LoadStart | EventKind::LoadStop);
    if is_load || event.text.starts_with("Xid") {
        return event.text.to_string();
    }
    event.text.split(' ').filter(|word| !is_figure(word)).collect()
}

fn is_figure(word: &str) -> bool {
    word.ends_with("iB") || word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Moment;

    #[test]
    fn figures_are_folded_away_but_not_xids_users_or_jobs() {
        let texts = [
            "python 7 exited, freeing 2.5 GiB (ann, slurm 1)",
            "python 8 exited, freeing 900 MiB (ann, slurm 1)",
            "python 9 exited, freeing 900 MiB (ann, slurm 2)",
            "Xid 48",
            "Xid 79",
        ];
        let events: Vec<Event> = (texts.into_iter().zip(0..))
            .map(|(text, gpu)| Event {
                at: Moment::START,
                kind: EventKind::Memory,
                gpus: vec![GpuId(gpu)],
                text: text.into(),
            })
            .collect();
        let folded = fold(events.iter(), 9);
        assert_eq!(folded.iter().map(|event| event.count).collect::<Vec<_>>(), [2, 1, 1, 1]);
        assert_eq!(folded[0].gpus, [GpuId(0), GpuId(1)]);
    }
}
