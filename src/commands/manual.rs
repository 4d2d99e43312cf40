//! What the binary says about itself: completions, the man page and its lists.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;
use color_eyre::Result;

use super::cli::{Cli, SHARED_HEADING};
use crate::remote::SimulatedCluster;
use crate::sample::{Experiment, Keyword};
use crate::sim::builtin_machines;

fn print(bytes: &[u8]) -> Result<u8> {
    io::stdout().write_all(bytes)?;
    Ok(0)
}

pub fn completions(shell: clap_complete::Shell) -> Result<u8> {
    // The script is written to memory first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "gpulinktop", &mut script);
    print(&script)
}

/// Prints one page for everything, where the generator would refer to a page for each command.
pub fn man_page() -> Result<u8> {
    let command = Cli::command();
    let mut page = Vec::new();
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    writeln!(page, ".SH SYNOPSIS\n\\fBgpulinktop\\fR [\\fIOPTIONS\\fR] [\\fICOMMAND\\fR]")?;
    whole.render_description_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    for subcommand in command.get_subcommands() {
        write_subcommand(&mut page, subcommand)?;
    }
    writeln!(page, ".SH NOTES\n.nf\n{}\n.fi", command.get_after_help().unwrap_or_default())?;
    print(&page)
}

/// Writes a subsection with the options that the subcommand does not share with the others.
fn write_subcommand(page: &mut Vec<u8>, subcommand: &clap::Command) -> io::Result<()> {
    let about = subcommand.get_about().unwrap_or_default();
    writeln!(page, ".SS {}\n{about}.", subcommand.get_name())?;
    let own_arguments = subcommand
        .get_arguments()
        .filter(|argument| argument.get_help_heading() != Some(SHARED_HEADING))
        .cloned();
    let stand_in = clap::Command::new("view").disable_help_flag(true).args(own_arguments);
    let mut options = Vec::new();
    Man::new(stand_in).render_options_section(&mut options)?;
    page.write_all(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").as_bytes())
}

pub fn list_machines() -> Result<u8> {
    let machines = builtin_machines();
    let lines: String =
        machines.iter().map(|machine| list_line(machine.name, &machine.description)).collect();
    print((lines + &list_line(SimulatedCluster::NAME, SimulatedCluster::DESCRIPTION)).as_bytes())
}

pub fn list_experiments() -> Result<u8> {
    let mut lines: String = Experiment::ALL
        .iter()
        .map(|experiment| list_line(experiment.word(), experiment.question()))
        .collect();
    lines += &list_line("all", "Every one that applies to this machine.");
    print(lines.as_bytes())
}

fn list_line(name: &str, description: &str) -> String {
    format!("{name:<16} {description}\n")
}
