//! Runs a job to its end, with a progress bar on standard error.

use std::io;

use color_eyre::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::is_read;
use super::setup::Setup;
use crate::bench::Job;
use crate::model::Model;
use crate::sample::{Conclusion, Progress};
use crate::session::Session;

/// `print` is given each experiment as it concludes. If it fails, the job is cancelled.
pub fn run_job(
    session: &mut Session,
    job: Job,
    setup: &Setup,
    mut print: impl FnMut(&Model, &Conclusion) -> io::Result<()>,
) -> Result<()> {
    session.run(job, setup.allow_busy)?;
    // A cluster has one bar for all its hosts.
    let bar = if setup.host.is_some() { ProgressBar::hidden() } else { progress_bar() };
    let (mut written, mut printed) = (Ok(()), session.model.conclusions.len());
    let outcome = session.follow_job(|session, progress| {
        let model = &session.model;
        while let Some(conclusion) = model.conclusions.get(printed).filter(|_| written.is_ok()) {
            written = bar.suspend(|| print(model, conclusion));
            printed += 1;
        }
        if let Some(progress) = progress {
            show(&bar, progress);
        }
        written.is_ok()
    });
    bar.finish_and_clear();
    is_read(written)?;
    Ok(outcome?)
}

pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>11} [{bar:24}] {pos}/{len} {wide_msg}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length().with_style(style.progress_chars("=> "))
}

fn show(bar: &ProgressBar, progress: Progress) {
    bar.set_length(progress.total as u64);
    bar.set_position(progress.done as u64);
    bar.set_prefix(progress.title().to_owned());
    bar.set_message(progress.step);
}
