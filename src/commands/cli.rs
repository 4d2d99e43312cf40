//! The command line. The help, the man page and the completions all come from here.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};

use crate::collect::{Selection, SourceChoice};
use crate::doctor::{Expectations, IgnoredFindings, Severity};
use crate::export::Format;
use crate::hosts::ClusterFolder;
use crate::record::KeepBound;
use crate::remote::{JobId, RemotePath, SimulatedCluster, ViaCommand};
use crate::sample::{
    Keyword, NotARecordingTime, RecordingTime, ScopeRequest, canonical_word, keywords,
};
use crate::session::Options;
use crate::sim::DEFAULT_MACHINE;
pub use crate::ui::ColorChoice;
use crate::ui::LocalZone;
use crate::units::{DurationError, parse_duration};

pub const SHARED_HEADING: &str = "Shared options";

const AFTER_HELP: &str = "\
Load specs:
  FROM:TO[,both,size=,mem=,engine=,by=,peer=,numa=,streams=,rate=,burst=,for=]
  alloc:GPU[,size=,count=,allocator=,keep=,for=]
  An end is host, gpu0 or all. For example: host:gpu0,rate=5GB/s or gpu0:gpu1,peer=off

Exit status:
  0     fine
  1     a load or a recording failed, wrong bytes arrived, `doctor` or `compare` found a fault,
        a result is below its baseline, or a host could not be checked
  2     bad usage or input
  3     the driver could not be used
  128+  `bench`, `doctor` or `scope` was interrupted; the signal's number is added
  `run` exits as its command did";

/// Watch GPU memory traffic over NVLink and PCIe, measure it, and learn why a link is slow.
///
/// With no command it opens the dashboard, or prints one `stat` table if standard output is not a terminal.
#[derive(Parser)]
#[command(name = "gpulinktop", version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<CliCommand>,
    #[command(flatten)]
    pub shared: SharedOptions,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Print a row for each GPU at every interval, like vmstat
    Stat {
        /// Stop after this many intervals
        #[arg(long, value_name = "N", value_parser = parse_count)]
        count: Option<u64>,
        /// How to print it
        #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json, Format::Csv]))]
        format: Format,
        /// Give a row to every network port, instead of to every GPU
        #[arg(long)]
        ports: bool,
        #[command(flatten)]
        shared: SharedOptions,
    },
    /// Print the routes and ceilings between all GPUs and the host
    Topo {
        /// How to print it
        #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json]))]
        format: Format,
        #[command(flatten)]
        shared: SharedOptions,
    },
    /// Trace PCIe traffic at about a millisecond, and say what each job waits for
    Scope(ScopeArguments),
    /// Run bounded measurements, with verdicts
    Bench(BenchArguments),
    /// Say what is wrong, with the evidence and a next step
    Doctor(DoctorArguments),
    /// Print totals, peaks and findings for a span, and what the job waited for
    Summary(SummaryArguments),
    /// Run a command and then print its summary, as `time` does
    Run(RunArguments),
    /// Serve Prometheus metrics at /metrics
    Serve {
        /// The address to listen on
        #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:9877", value_parser = parse_address)]
        listen: SocketAddr,
        #[command(flatten)]
        shared: SharedOptions,
    },
    /// Name the odd host, GPU or link among saved bench, doctor and summary JSON
    Compare(CompareArguments),
    /// Stream records on standard output until standard input ends. --hosts starts it on each host
    Agent {
        /// A viewer that speaks this protocol is at the other end
        #[arg(long, value_name = "N", hide = true)]
        protocol: Option<u32>,
        /// Watch only the GPUs that Slurm has given the job
        #[arg(long, hide = true)]
        job_gpus: bool,
        #[command(flatten)]
        shared: SharedOptions,
    },
    /// Print a completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

impl CliCommand {
    pub fn shared(&self) -> Option<&SharedOptions> {
        match self {
            Self::Stat { shared, .. }
            | Self::Topo { shared, .. }
            | Self::Serve { shared, .. }
            | Self::Agent { shared, .. }
            | Self::Scope(ScopeArguments { shared, .. })
            | Self::Bench(BenchArguments { shared, .. })
            | Self::Summary(SummaryArguments { shared, .. })
            | Self::Run(RunArguments { shared, .. })
            | Self::Doctor(DoctorArguments { shared, .. }) => Some(shared),
            Self::Compare(_) | Self::Completions { .. } | Self::Man => None,
        }
    }
}

#[derive(Args)]
pub struct ScopeArguments {
    /// How long to trace, from 500ms to 1m. It takes four of the job's steps to find their length
    #[arg(long = "for", value_name = "TIME", default_value = "2s", value_parser = parse_trace_span)]
    pub span: Duration,
    /// How to print it; csv gives every sample
    #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json, Format::Csv]))]
    pub format: Format,
    #[command(flatten)]
    shared: SharedOptions,
}

#[derive(Args)]
pub struct BenchArguments {
    /// Experiments to run, or `all`. The default is `quick`, unless --load is given
    #[arg(value_name = "EXPERIMENT", value_delimiter = ',')]
    pub experiments: Vec<String>,
    /// Describe the experiments
    #[arg(long)]
    pub list: bool,
    /// How to print it
    #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json, Format::Csv, Format::Markdown]))]
    pub format: Format,
    /// Also write the results to a file, for --baseline
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Compare with saved results, and exit 1 on a drop beyond the noise
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    shared: SharedOptions,
}

#[derive(Args)]
pub struct DoctorArguments {
    /// Also run test copies. On a misconfigured host, a peer copy can hang a GPU
    #[arg(long)]
    pub active: bool,
    /// How long to watch
    #[arg(long = "for", value_name = "TIME", default_value = "2s", value_parser = parse_duration)]
    pub watch: Duration,
    /// What the node must have, as in gpus=8,pcie=5x16,nvlinks=18,nics=8. A shortfall is a fault
    #[arg(long, value_name = "LIST")]
    pub expect: Vec<Expectations>,
    /// Leave out these findings; `jobs` stands for all that a user's own job can cause
    #[arg(long, value_name = "ID")]
    pub ignore: Vec<IgnoredFindings>,
    /// Add the host's name, and each GPU's serial number, UUID and VBIOS version
    #[arg(long)]
    pub identify: bool,
    /// How to print it; markdown is a ticket for a vendor, and line a reason to drain a node
    #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json, Format::Markdown, Format::Line]))]
    pub format: Format,
    #[command(flatten)]
    shared: SharedOptions,
}

#[derive(Args, Clone)]
pub struct SummaryArguments {
    /// How long a span [default: 10s, or all of a recording]
    #[arg(long = "for", value_name = "TIME", value_parser = parse_span, conflicts_with = "to")]
    pub span: Option<Duration>,
    /// End this far into the recording, or at a time
    #[arg(long, value_name = "TIME", value_parser = parse_recording_time)]
    pub to: Option<RecordingTime>,
    /// How to print it
    #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json, Format::Markdown]))]
    pub format: Format,
    #[command(flatten)]
    shared: SharedOptions,
}

#[derive(Args)]
pub struct RunArguments {
    /// Write the summary to this file instead of standard error
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// How to print it
    #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json, Format::Markdown]))]
    pub format: Format,
    /// The command and its arguments, after `--`
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    shared: SharedOptions,
}

#[derive(Args)]
pub struct CompareArguments {
    /// Reports of two hosts or more, from `--format json` or `bench --save`
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Leave out these findings; `jobs` stands for all that a user's own job can cause
    #[arg(long, value_name = "ID")]
    pub ignore: Vec<IgnoredFindings>,
    /// With `warning`, a warning exits 1 too
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = one_of(FailOn::ALL))]
    pub fail_on: Option<FailOn>,
    /// How to print it
    #[arg(long, default_value = "table", ignore_case = true, value_parser = one_of(&[Format::Table, Format::Json, Format::Markdown]))]
    pub format: Format,
}

keywords! {
    pub enum FailOn { Fault = "fault", Warning = "warning" }
}

impl FailOn {
    /// The least severity of a finding that fails a command.
    pub fn threshold(self) -> Severity {
        match self {
            Self::Fault => Severity::Fault,
            Self::Warning => Severity::Warning,
        }
    }
}

/// These options are accepted before and after the command. They are not clap's global options,
/// with which a `--load` after the command would silently replace one before it.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = SHARED_HEADING, about = None, long_about = None)]
pub struct SharedOptions {
    /// Use a simulated machine: a built-in name, a machine file, or `list`
    #[arg(long, value_name = "MACHINE", num_args = 0..=1, require_equals = true, default_missing_value = DEFAULT_MACHINE)]
    pub demo: Option<String>,
    /// Read a recording, or a folder of them, instead of the GPUs; `-` is standard input
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,
    /// Watch these hosts through your ssh, as in 'n[01-16],gpu7'. --demo and --gpus then apply on each
    #[arg(long, value_name = "LIST")]
    pub hosts: Vec<String>,
    /// Watch the nodes and GPUs of this Slurm job, through srun
    #[arg(long, value_name = "ID")]
    pub job: Option<JobId>,
    /// Reach each host with this command instead, as in 'kubectl exec -i {} --'. No shell runs it
    #[arg(long, value_name = "COMMAND")]
    pub via: Option<ViaCommand>,
    /// Where gpulinktop is on the hosts [default: this binary's path, then their PATH]
    #[arg(long, value_name = "PATH")]
    pub remote_path: Option<RemotePath>,
    /// Start this far into a replay, as in 90s, or at a local time, as in 03:00 or "2026-12-25 03:00"
    #[arg(long, value_name = "TIME", value_parser = parse_recording_time)]
    pub from: Option<RecordingTime>,
    /// Time between samples, from 100ms to 1h [default: 500ms]
    #[arg(long, value_name = "TIME", value_parser = parse_interval)]
    pub interval: Option<Duration>,
    /// Only these GPUs: indices as in nvidia-smi, ranges, UUIDs or bus ids
    #[arg(long, value_name = "LIST")]
    pub gpus: Option<Selection>,
    /// Run a load: a spec, or a name from the config file. Repeat to run several at once
    #[arg(long, value_name = "SPEC")]
    pub load: Vec<String>,
    /// Load a GPU even though a job is on it
    #[arg(long)]
    pub allow_busy: bool,
    /// Start no load and send no signal
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub read_only: Option<bool>,
    /// Record everything to a file, or without end to a folder whose name ends in `/`
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// How much a recorded folder keeps: a time such as 7d, or a size such as 10GiB. Repeat for both
    #[arg(long, value_name = "BOUND")]
    pub keep: Vec<KeepBound>,
    /// Append failed driver calls and changes of source to a file, for a bug report
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Let --record, --save and --output overwrite a file
    #[arg(long)]
    pub force: bool,
    /// Remove host names, users, UUIDs, serial numbers and command lines
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub redact: Option<bool>,
    /// Draw with ASCII only
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub ascii: Option<bool>,
    /// When to use colour; `auto` obeys `NO_COLOR`
    #[arg(long, value_name = "WHEN", ignore_case = true, value_parser = one_of(ColorChoice::ALL))]
    pub color: Option<ColorChoice>,
    /// Leave the mouse to the terminal, so that text can be selected
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub no_mouse: Option<bool>,
    /// Read this config file instead of ~/.config/gpulinktop/config.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where PCIe traffic is read from
    #[arg(long, value_name = "SOURCE", ignore_case = true, value_parser = one_of(SourceChoice::ALL))]
    pub pcie_source: Option<SourceChoice>,
    /// With `warning`, `doctor` exits 1 for a warning too, and `bench` and `stat` for a slow copy
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = one_of(FailOn::ALL))]
    pub fail_on: Option<FailOn>,
}

impl SharedOptions {
    pub fn names_hosts(&self) -> bool {
        !self.hosts.is_empty() || self.job.is_some()
    }

    pub fn names_the_demo_cluster(&self) -> bool {
        self.demo.as_deref().is_some_and(|name| canonical_word(name) == SimulatedCluster::NAME)
    }

    pub fn is_of_a_cluster(&self) -> bool {
        self.names_hosts()
            || self.names_the_demo_cluster()
            || self.replay.as_deref().is_some_and(ClusterFolder::is_at)
    }

    /// These options, with `earlier` filling in what they leave out.
    pub fn after(self, earlier: Self) -> Self {
        Self {
            demo: self.demo.or(earlier.demo),
            replay: self.replay.or(earlier.replay),
            hosts: [earlier.hosts, self.hosts].concat(),
            job: self.job.or(earlier.job),
            via: self.via.or(earlier.via),
            remote_path: self.remote_path.or(earlier.remote_path),
            from: self.from.or(earlier.from),
            interval: self.interval.or(earlier.interval),
            gpus: self.gpus.or(earlier.gpus),
            load: [earlier.load, self.load].concat(),
            allow_busy: self.allow_busy || earlier.allow_busy,
            read_only: self.read_only.or(earlier.read_only),
            record: self.record.or(earlier.record),
            keep: [earlier.keep, self.keep].concat(),
            log: self.log.or(earlier.log),
            force: self.force || earlier.force,
            redact: self.redact.or(earlier.redact),
            ascii: self.ascii.or(earlier.ascii),
            color: self.color.or(earlier.color),
            no_mouse: self.no_mouse.or(earlier.no_mouse),
            config: self.config.or(earlier.config),
            pcie_source: self.pcie_source.or(earlier.pcie_source),
            fail_on: self.fail_on.or(earlier.fail_on),
        }
    }
}

fn one_of<K: Keyword + Send + Sync>(choices: &[K]) -> impl TypedValueParser<Value = K> + use<K> {
    PossibleValuesParser::new(choices.iter().map(|choice| choice.word()))
        .try_map(|word| K::parse_word(&word))
}

/// Why the value of a flag was refused.
#[derive(Debug, thiserror::Error)]
pub enum FlagValueError {
    #[error(transparent)]
    Duration(#[from] DurationError),
    #[error("the interval `{0}` is not between 100ms and 1h")]
    IntervalOutOfRange(String),
    #[error("a trace takes from 500ms to 1m, not `{0}`; `summary` covers longer times")]
    TraceSpanOutOfRange(String),
    #[error("write a whole number, 1 or more")]
    NotACount,
    #[error("write an address and a port, as in 127.0.0.1:9000 or [::1]:9000")]
    NotAnAddress,
    #[error("a span must be at least 100ms long")]
    SpanTooShort,
}

pub(super) fn parse_interval(text: &str) -> Result<Duration, FlagValueError> {
    let interval = parse_duration(text)?;
    if !(Options::SHORTEST_INTERVAL..=Options::LONGEST_INTERVAL).contains(&interval) {
        return Err(FlagValueError::IntervalOutOfRange(text.to_owned()));
    }
    Ok(interval)
}

fn parse_trace_span(text: &str) -> Result<Duration, FlagValueError> {
    let span = parse_duration(text)?;
    if !(ScopeRequest::SHORTEST_SPAN..=ScopeRequest::LONGEST_SPAN).contains(&span) {
        return Err(FlagValueError::TraceSpanOutOfRange(text.to_owned()));
    }
    Ok(span)
}

fn parse_span(text: &str) -> Result<Duration, FlagValueError> {
    let span = Some(parse_duration(text)?).filter(|span| *span >= Options::SHORTEST_INTERVAL);
    span.ok_or(FlagValueError::SpanTooShort)
}

fn parse_recording_time(text: &str) -> Result<RecordingTime, NotARecordingTime> {
    LocalZone::here().parse(text)
}

fn parse_count(text: &str) -> Result<u64, FlagValueError> {
    text.trim().parse().ok().filter(|count| *count > 0).ok_or(FlagValueError::NotACount)
}

fn parse_address(text: &str) -> Result<SocketAddr, FlagValueError> {
    let numeric = text.trim().to_lowercase().replace("localhost", "127.0.0.1");
    numeric.parse().map_err(|_| FlagValueError::NotAnAddress)
}
