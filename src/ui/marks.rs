//! The signs and the words for the marks of a recording.

use super::theme::Role;
use super::words::{self, SeverityMark};
use crate::doctor::Severity;
use crate::sample::{Mark, MarkKind, Process};

pub fn sign(kind: MarkKind) -> SeverityMark {
    match kind {
        MarkKind::Exit => SeverityMark { sign: "▼", role: Role::Text },
        MarkKind::Full => SeverityMark { sign: "●", role: Role::Warning },
        MarkKind::Warning => words::severity(Severity::Warning),
        MarkKind::Fault => words::severity(Severity::Fault),
    }
}

pub fn sentence(mark: &Mark) -> String {
    let gpus = words::gpu_list(&mark.gpus);
    match (&mark.summary, &mark.process) {
        (Some(summary), _) => summary.to_string(),
        (None, Some(process)) => {
            let freed = process.used.map(|used| format!(", freeing {used}")).unwrap_or_default();
            let full =
                mark.full_gpu.map(|gpu| format!(" while {gpu} was full")).unwrap_or_default();
            format!("{} exited from {gpus}{full}{freed}.", name_of(process))
        }
        (None, None) if mark.kind == MarkKind::Full => format!("{gpus} is full."),
        (None, None) => format!("{gpus}: {}.", mark.kind),
    }
}

/// Writes a process as in `PID 5000 (alice, slurm 777)`.
fn name_of(process: &Process) -> String {
    let identity = process.identity.as_deref();
    let owners = identity.into_iter().flat_map(|identity| [&identity.user, &identity.job]);
    let owners: Vec<&str> = owners.filter_map(Option::as_deref).collect();
    let hedge = if identity.is_some_and(|identity| identity.certain) { "" } else { "probably " };
    if owners.is_empty() {
        format!("PID {}", process.pid)
    } else {
        format!("PID {} ({hedge}{})", process.pid, owners.join(", "))
    }
}
