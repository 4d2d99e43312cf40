//! Reads the command line, runs the command, and turns its outcome into an exit status.

use std::io::{self, IsTerminal, Write};

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use color_eyre::{Report, Result};

use super::cli::{Cli, CliCommand, SharedOptions};
use super::cluster::{self, ClusterSetup};
use super::error::{self, BAD_INPUT, SUCCESS, bad_input};
use super::interrupt::survive_file_size_limit;
use super::output::{is_read, say};
use super::run::{run_command, witness};
use super::setup::Setup;
use super::{
    agent, bench, compare, dashboard, doctor, log, manual, scope, serve, stat, summary, topo,
};
use crate::export::{Format, StatRows, StatWriter};

/// Returns the exit status.
pub fn run() -> u8 {
    if witness::is_this_process() {
        return witness::serve();
    }
    survive_file_size_limit();
    let outcome = Cli::try_parse().map_or_else(|refusal| explain(&refusal), dispatch);
    let flushed = is_read(io::stdout().flush());
    outcome.and_then(|status| Ok(flushed.map(|_| status)?)).unwrap_or_else(report)
}

fn report(error: Report) -> u8 {
    let status = error::exit_status(&error);
    if status != SUCCESS {
        let message = error::describe(error);
        tracing::error!(status, "{message:?}");
        say(&message);
    }
    status
}

/// clap hands over a request for help in the same way as a mistake.
fn explain(help_or_mistake: &clap::Error) -> Result<u8> {
    if help_or_mistake.kind() == ErrorKind::InvalidSubcommand && follows_demo(help_or_mistake) {
        return Err(bad_input(
            "a machine is named with `=`, as in --demo=h100-vm; --demo=list shows them",
        ));
    }
    _ = help_or_mistake.print();
    Ok(if help_or_mistake.use_stderr() { BAD_INPUT } else { SUCCESS })
}

/// Whether the word that is no command stands right after `--demo`, and is like no command either.
fn follows_demo(mistake: &clap::Error) -> bool {
    let word = mistake.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
    let after = std::env::args_os().skip_while(|argument| argument != "--demo").nth(1);
    mistake.get(ContextKind::SuggestedSubcommand).is_none()
        && after.is_some_and(|after| after.to_str() == word.as_deref())
}

fn dispatch(Cli { shared, command }: Cli) -> Result<u8> {
    let flags =
        command.as_ref().and_then(CliCommand::shared).cloned().unwrap_or_default().after(shared);
    if flags.demo.as_ref().is_some_and(|name| name.trim().eq_ignore_ascii_case("list")) {
        return manual::list_machines();
    }
    // `run` starts the log itself, since not even a failure of that may stop its command.
    if let Some(path) = &flags.log
        && !matches!(command, Some(CliCommand::Run(_)))
    {
        log::start(path, &flags)?;
    }
    match command {
        Some(CliCommand::Compare(arguments)) => compare::run(&arguments, &flags),
        Some(CliCommand::Agent { protocol, job_gpus, .. }) => agent::run(flags, protocol, job_gpus),
        Some(CliCommand::Completions { shell }) => manual::completions(shell),
        Some(CliCommand::Man) => manual::man_page(),
        Some(CliCommand::Bench(arguments)) if arguments.list => manual::list_experiments(),
        command if flags.is_of_a_cluster() && !is_for_one_machine(command.as_ref()) => {
            dispatch_to_cluster(&flags, command)
        }
        Some(CliCommand::Bench(arguments)) => bench::run(&Setup::new(flags)?, &arguments),
        Some(CliCommand::Stat { count, format, ports, .. }) => {
            stat::run(&Setup::new(flags)?, count, StatWriter::new(format, stat_rows(ports)))
        }
        Some(CliCommand::Topo { format, .. }) => topo::run(&Setup::new(flags)?, format),
        Some(CliCommand::Doctor(arguments)) => doctor::run(&Setup::new(flags)?, &arguments),
        Some(CliCommand::Scope(arguments)) => scope::run(&Setup::new(flags)?, &arguments),
        Some(CliCommand::Summary(arguments)) => summary::run(&Setup::new(flags)?, &arguments),
        Some(CliCommand::Run(arguments)) => run_command(&flags, &arguments),
        Some(CliCommand::Serve { listen, .. }) => serve::run(&Setup::new(flags)?, listen),
        None if io::stdout().is_terminal() => dashboard::run(Setup::new(flags)?),
        None => {
            stat::run(&Setup::new(flags)?, Some(1), StatWriter::new(Format::Table, StatRows::Gpus))
        }
    }
}

fn stat_rows(ports: bool) -> StatRows {
    if ports { StatRows::Ports } else { StatRows::Gpus }
}

/// The setup of these commands refuses a cluster.
fn is_for_one_machine(command: Option<&CliCommand>) -> bool {
    matches!(
        command,
        Some(
            CliCommand::Topo { .. }
                | CliCommand::Scope(_)
                | CliCommand::Run(_)
                | CliCommand::Serve { .. }
        )
    )
}

fn dispatch_to_cluster(flags: &SharedOptions, command: Option<CliCommand>) -> Result<u8> {
    let setup = ClusterSetup::new(flags)?;
    match command {
        Some(CliCommand::Stat { count, format, ports, .. }) => {
            cluster::stat(&setup.start_recording()?.surveyed(), count, format, stat_rows(ports))
        }
        Some(CliCommand::Bench(arguments)) => cluster::bench(setup, &arguments),
        Some(CliCommand::Doctor(arguments)) => cluster::doctor(setup, &arguments),
        Some(CliCommand::Summary(arguments)) => cluster::summary(setup, &arguments),
        _ if io::stdout().is_terminal() => cluster::dashboard(setup.start_recording()?),
        _ => cluster::stat(
            &setup.start_recording()?.surveyed(),
            Some(1),
            Format::Table,
            StatRows::Gpus,
        ),
    }
}
