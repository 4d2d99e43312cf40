//! What the binary says about itself: completions, the man page and its lists.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;

use super::Error;
use super::cli::{Cli, SHARED_HEADING};
use crate::sample::{Experiment, Keyword};
use crate::sim::builtin_machines;

fn print(bytes: &[u8]) -> Result<u8, Error> {
    io::stdout().write_all(bytes)?;
    Ok(0)
}

pub fn completions(shell: clap_complete::Shell) -> Result<u8, Error> {
    // Into memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "gpulinktop", &mut script);
    print(&script)
}

/// One page for everything, where the generator would refer to a page for each command.
pub fn man_page() -> Result<u8, Error> {
    let (command, mut page) = (Cli::command(), Vec::new());
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    writeln!(page, ".SH SYNOPSIS\n\\fBgpulinktop\\fR [\\fIOPTIONS\\fR] [\\fICOMMAND\\fR]")?;
    whole.render_description_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    for view in command.get_subcommands() {
        writeln!(page, ".SS {}\n{}.", view.get_name(), view.get_about().unwrap_or_default())?;
        let own = view
            .get_arguments()
            .filter(|argument| argument.get_help_heading() != Some(SHARED_HEADING))
            .cloned();
        let mut options = Vec::new();
        Man::new(clap::Command::new("view").disable_help_flag(true).args(own))
            .render_options_section(&mut options)?;
        page.extend(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").bytes());
    }
    writeln!(page, ".SH NOTES\n.nf\n{}\n.fi", command.get_after_help().unwrap_or_default())?;
    print(&page)
}

fn list(rows: impl Iterator<Item = (&'static str, String)>) -> Result<u8, Error> {
    let lines: Vec<String> =
        rows.map(|(name, description)| format!("{name:<16} {description}\n")).collect();
    print(lines.concat().as_bytes())
}

pub fn list_machines() -> Result<u8, Error> {
    list(builtin_machines().into_iter())
}

pub fn list_experiments() -> Result<u8, Error> {
    let each = Experiment::ALL
        .iter()
        .map(|experiment| (experiment.word(), experiment.question().to_owned()));
    list(each.chain([("all", "Every one that applies to this machine.".to_owned())]))
}
