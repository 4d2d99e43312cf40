//! How the error that ends a command is worded, and which exit status it gives.

use std::error::Error;
use std::io;

use color_eyre::config::{HookBuilder, Theme};
use color_eyre::{Report, Section};

use crate::runtime::Bug;
use crate::sample::{Failure, FailureKind};
use crate::session::SessionError;
use crate::source::SourceError;

pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;
pub const BAD_INPUT: u8 = 2;
const NO_DRIVER: u8 = 3;

const REPORT_THE_BUG: &str =
    "This is no fault of the machine. Please report it, with the file that --log writes.";

/// Marks an error as the user's mistake.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(Box<dyn Error + Send + Sync>);

pub fn bad_input(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Report {
    BadInput(cause.into()).into()
}

pub fn install_error_reports() -> color_eyre::Result<()> {
    HookBuilder::blank()
        .theme(Theme::new())
        .display_env_section(false)
        .panic_section(format!("That is a bug in gpulinktop. {REPORT_THE_BUG}"))
        .install()
}

pub fn reader_has_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

pub fn source_error(report: &Report) -> Option<&SourceError> {
    match report.downcast_ref()? {
        SessionError::Source(error) => Some(error),
        SessionError::RecordingRefused(_) | SessionError::RecordingStopped(_) => None,
    }
}

pub fn exit_status(report: &Report) -> u8 {
    if let Some(failure) = report.downcast_ref::<Failure>() {
        return match failure.kind {
            FailureKind::Busy | FailureKind::Refused => BAD_INPUT,
            FailureKind::Driver => NO_DRIVER,
            _ => FAILURE,
        };
    }
    match report.downcast_ref() {
        Some(SessionError::Source(SourceError::Driver(_))) => NO_DRIVER,
        Some(
            SessionError::Source(SourceError::Selection(_) | SourceError::Replay { .. })
            | SessionError::RecordingRefused(_),
        ) => BAD_INPUT,
        _ if report.downcast_ref::<BadInput>().is_some() => BAD_INPUT,
        // `| head` has seen enough, which is no error.
        _ if report.downcast_ref().is_some_and(reader_has_gone) => SUCCESS,
        _ => FAILURE,
    }
}

/// Gives the context, the cause and the suggestions in a line or two, where color-eyre's own
/// layout would take ten.
pub fn describe(report: Report) -> String {
    let report = with_usual_suggestion(report);
    let mut text = report.to_string();
    for cause in report.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    for suggestion in suggestions(&report) {
        let is_a_sentence = suggestion.starts_with(char::is_uppercase);
        text = format!("{text}{}{suggestion}", if is_a_sentence { "\n" } else { "; " });
    }
    text
}

fn with_usual_suggestion(report: Report) -> Report {
    if report.downcast_ref::<Failure>().is_some_and(|failure| failure.kind == FailureKind::Busy) {
        report.suggestion("Add --allow-busy to load it all the same, or choose others with --gpus.")
    } else if is_bug(&report) {
        report.suggestion(REPORT_THE_BUG)
    } else {
        report
    }
}

fn is_bug(report: &Report) -> bool {
    report.downcast_ref::<Bug>().is_some()
        || matches!(source_error(report), Some(SourceError::Bug(_)))
}

/// color-eyre gives its suggestions back only as lines of its full report.
fn suggestions(report: &Report) -> Vec<String> {
    let full_report = format!("{report:?}");
    full_report
        .lines()
        .filter_map(|line| line.strip_prefix("Suggestion: "))
        .map(str::to_owned)
        .collect()
}
