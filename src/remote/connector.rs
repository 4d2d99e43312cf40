//! Starts agents, a few at a time, and sees each connection through to its end.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::connection::{
    AgentPipes, Connection, ConnectionOutcome, GREETING_PATIENCE, Hangup, SILENCE_PATIENCE,
};
use super::diagnosis::{self, FailedStart};
use super::gate::{ConnectionGate, GatePass};
use super::intake::RecordIntake;
use super::link::{AgentLink, LinkEnding};
use super::protocol::Assignment;
use super::retry::RetrySchedule;
use super::simulated::{SimulatedCluster, as_file};
use super::transport::{RemotePath, Transport};
use crate::cluster::HostName;
use crate::driver::real::process::detach;
use crate::record::RecordTarget;
use crate::runtime::Bug;
use crate::sample::{HostTrouble, HostTroubleKind};

/// A command whose input has ended gets this long to end by itself.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// How the agents are started.
pub enum Way {
    Command {
        transport: Transport,
        /// These are tried in order, for as long as the trouble lies with the path.
        programs: Vec<RemotePath>,
        arguments: Vec<String>,
    },
    Simulated(SimulatedCluster),
}

pub struct Connector {
    way: Way,
    redact: bool,
    gate: ConnectionGate,
}

/// What one host is to be connected for.
pub struct Errand<'a> {
    pub host: &'a HostName,
    pub link: &'a AgentLink,
    pub assignment: Assignment,
    /// The connection itself stores the records here.
    pub record: Option<RecordTarget>,
}

impl Connector {
    pub fn new(way: Way, redact: bool) -> Self {
        Self { way, redact, gate: ConnectionGate::default() }
    }

    /// Gives up the hosts that have not answered yet, and starts no more.
    pub fn stop_connecting(&self) {
        self.gate.shut();
    }

    pub fn retry_schedule(&self) -> RetrySchedule {
        RetrySchedule::new(match &self.way {
            Way::Command { transport, .. } => transport.most_failed_attempts(),
            Way::Simulated(_) => None,
        })
    }

    /// Connects, and serves the link on this thread until the connection is over.
    pub fn attend(&self, errand: &Errand<'_>) {
        let mut intake = RecordIntake::new(errand.assignment.interval, errand.record.clone());
        let ending = Bug::catch(|| self.connect(errand, &mut intake)).unwrap_or_else(|bug| {
            let remedy = "Please report this, with the file that --log writes.";
            LinkEnding::Host(HostTrouble::new(HostTroubleKind::Garbled, bug.to_string(), remedy))
        });
        intake.finish(errand.link);
        let ending = match ending {
            LinkEnding::Host(trouble) if self.redact => LinkEnding::Host(trouble.redacted()),
            other => other,
        };
        let host = if self.redact { "redacted" } else { errand.host.as_str() };
        let cause = ending.clone().into_trouble().cause;
        tracing::info!(host, %cause, "a connection to a host ended");
        errand.link.end(ending);
    }

    fn connect(&self, errand: &Errand<'_>, intake: &mut RecordIntake) -> LinkEnding {
        let mut most_telling: Option<HostTrouble> = None;
        for attempt in 0..self.way.attempts() {
            let Some(pass) = self.gate.enter() else { break };
            match self.way.attempt(attempt, errand, pass, intake) {
                LinkEnding::Host(trouble) if diagnosis::blames_the_path(&trouble) => {
                    // A binary that is there but does not fit says more than one that is missing.
                    most_telling.take_if(|earlier| {
                        earlier.kind == HostTroubleKind::NoBinary && trouble.kind != earlier.kind
                    });
                    most_telling.get_or_insert(trouble);
                }
                ending => return ending,
            }
        }
        LinkEnding::Host(most_telling.unwrap_or_else(diagnosis::given_up))
    }
}

impl Way {
    fn attempts(&self) -> usize {
        match self {
            Self::Command { programs, .. } => programs.len(),
            Self::Simulated(_) => 1,
        }
    }

    fn attempt(
        &self,
        attempt: usize,
        errand: &Errand<'_>,
        pass: GatePass<'_>,
        intake: &mut RecordIntake,
    ) -> LinkEnding {
        let mut agent = match self.start(attempt, errand.host) {
            Ok(agent) => agent,
            Err(trouble) => return LinkEnding::Host(trouble),
        };
        let outcome = Connection::run(errand.link, agent.pipes, pass, errand.assignment, intake);
        if outcome.was_greeted {
            errand.link.close();
        }
        let is_ending =
            !matches!(outcome.hangup, Hangup::NoGreeting | Hangup::Silence | Hangup::Abandoned);
        let patience = if is_ending { EXIT_PATIENCE } else { Duration::ZERO };
        let status = agent.process.as_mut().and_then(|process| reap(process, patience));
        let start = FailedStart {
            status,
            complaints: &outcome.complaints,
            program: agent.program,
            trial: agent.trial,
        };
        explain(&outcome, &start)
    }

    fn start(&self, attempt: usize, host: &HostName) -> Result<StartedAgent<'_>, HostTrouble> {
        match self {
            Self::Command { transport, programs, arguments } => {
                start_command(transport, host, &programs[attempt], arguments)
            }
            Self::Simulated(cluster) => match cluster.start_agent(host) {
                Ok(pipes) => Ok(StartedAgent { pipes, process: None, program: "", trial: "" }),
                Err(error) => Err(diagnosis::cannot_start("a simulated agent", &error)),
            },
        }
    }
}

struct StartedAgent<'a> {
    pipes: AgentPipes,
    process: Option<Child>,
    program: &'a str,
    trial: &'a str,
}

fn start_command<'a>(
    transport: &Transport,
    host: &HostName,
    program: &'a RemotePath,
    arguments: &[String],
) -> Result<StartedAgent<'a>, HostTrouble> {
    let mut command = transport.command(host, program, arguments);
    // Without a terminal, ssh and its jump hosts would open a window to ask in.
    command.env("SSH_ASKPASS_REQUIRE", "never").env("SSH_ASKPASS", "/bin/false");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    detach(&mut command, transport.may_be_killed_with_the_viewer());
    let started = command.spawn().and_then(|mut process| {
        let streams = process.stdin.take().zip(process.stdout.take());
        let (input, output) = streams.ok_or(std::io::ErrorKind::BrokenPipe)?;
        let complaints = process.stderr.take().map(as_file);
        let pipes = AgentPipes { input: as_file(input), output: as_file(output), complaints };
        Ok(StartedAgent {
            pipes,
            process: Some(process),
            program: program.as_str(),
            trial: transport.trial(),
        })
    });
    started
        .map_err(|error| diagnosis::cannot_start(&command.get_program().to_string_lossy(), &error))
}

/// Gives the exit status of a command that ends in time. Any other is killed, with the helpers that
/// it has started, such as the ssh to a jump host.
fn reap(process: &mut Child, patience: Duration) -> Option<i32> {
    let deadline = Instant::now() + patience;
    while matches!(process.try_wait(), Ok(None)) {
        if Instant::now() >= deadline {
            let group = rustix::process::Pid::from_child(process);
            _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            break;
        }
        std::thread::sleep(LOOK_EVERY);
    }
    process.wait().ok()?.code()
}

fn explain(outcome: &ConnectionOutcome, start: &FailedStart<'_>) -> LinkEnding {
    LinkEnding::Host(match &outcome.hangup {
        Hangup::DriverFailed(trouble) => return LinkEnding::Driver(trouble.clone()),
        Hangup::AgentFailed(why) => diagnosis::refusal(why),
        Hangup::Ended if outcome.was_greeted => diagnosis::closed(start.complaints),
        Hangup::Ended => start.trouble(),
        Hangup::NoGreeting => {
            diagnosis::no_greeting(GREETING_PATIENCE, start.complaints, start.trial)
        }
        Hangup::Silence => diagnosis::silence(SILENCE_PATIENCE),
        Hangup::NoFigures(waited) => diagnosis::no_figures(*waited),
        Hangup::Unreadable(error) => diagnosis::unreadable(error),
        Hangup::Abandoned => diagnosis::given_up(),
    })
}
