//! Joins the overview of a cluster to its hosts, and opens the ordinary dashboard on any one of them.

use std::sync::Arc;
use std::time::Duration;

use color_eyre::Result;

use super::controller::Controller;
use super::event_loop::open_in_background;
use super::frontend::{Frontend, TerminalRequest};
use super::settings::{Opened, Settings};
use crate::cluster::{ClusterModel, HostState, WatchedHost};
use crate::hosts::{HostSet, HostsMove, OpenableHost};
use crate::runtime::{Clock, Mailbox, Signal};
use crate::sample::{RecordingTime, WallTime};
use crate::session::{Options, Session};
use crate::ui::{
    ClusterApp, ClusterCommand, ClusterReplay, ClusterStatus, ClusterView, Input, Playback,
    ScreenBuffer, Theme, Tone,
};
use crate::units::{Bytes, Moment};

/// While hundreds of hosts connect, their news is taken in no more often than this.
const LEAST_SPACING: Duration = Duration::from_millis(100);
/// Even at a long interval, a host that has fallen silent or is about to be tried again shows so.
const MOST_SPACING: Duration = Duration::from_secs(1);

pub struct OpenedCluster {
    pub hosts: Box<dyn HostSet>,
    /// A host that is opened is watched with these.
    pub options: Options,
}

/// The hosts, and what was last taken from them.
struct ShownCluster {
    hosts: Box<dyn HostSet>,
    options: Options,
    model: ClusterModel,
    status: ClusterStatus,
    revision: u64,
    refreshed: Moment,
}

impl ShownCluster {
    fn view(&self) -> ClusterView<'_> {
        ClusterView { model: &self.model, status: &self.status }
    }

    fn next_refresh(&self) -> Moment {
        if self.hosts.revision() != self.revision {
            self.refreshed + LEAST_SPACING
        } else if self.status.replay.is_some() {
            Moment::NEVER
        } else {
            self.refreshed + self.model.interval.min(MOST_SPACING)
        }
    }

    fn refresh(&mut self, now: Moment) {
        (self.revision, self.refreshed) = (self.hosts.revision(), now);
        let snapshot = self.hosts.snapshot();
        self.model.interval = snapshot.interval;
        self.model.update(snapshot.standings);
        self.model.extend_history(snapshot.now, snapshot.holds_for);
        self.status.time = snapshot.time;
        self.status.replay = snapshot.playhead.map(|playhead| ClusterReplay {
            length: playhead.length,
            speed: playhead.speed,
            is_paused: playhead.is_paused,
        });
    }
}

struct OpenHost {
    position: usize,
    controller: Controller,
    opened: Mailbox<Result<Session>>,
}

pub struct ClusterController {
    app: ClusterApp,
    /// There is none while the recordings of a replay are being opened.
    cluster: Option<ShownCluster>,
    open_host: Option<OpenHost>,
    theme: Theme,
    settings: Settings,
    clock: Arc<dyn Clock>,
    wake: Signal,
}

impl Frontend for ClusterController {
    type Source = OpenedCluster;

    fn new(theme: Theme, settings: Settings, clock: Arc<dyn Clock>, wake: &Signal) -> Self {
        // The hosts are given the loads as they connect, and not again when one is opened.
        let settings = Settings { loads: Vec::new(), ..settings };
        let app = ClusterApp::new(theme);
        Self { app, cluster: None, open_host: None, theme, settings, clock, wake: wake.clone() }
    }

    fn attach(&mut self, OpenedCluster { hosts, options }: OpenedCluster) {
        let roster = hosts.roster();
        let model = ClusterModel::new(roster.names(), options.interval, roster.gpu_counts());
        let status = ClusterStatus {
            title: roster.title(),
            source: roster.label,
            zone: self.settings.zone.clone(),
            time: jiff::Timestamp::UNIX_EPOCH,
            replay: None,
        };
        let cluster =
            ShownCluster { hosts, options, model, status, revision: 0, refreshed: Moment::START };
        self.cluster.insert(cluster).refresh(self.clock.now());
    }

    fn has_ended(&self) -> bool {
        self.cluster
            .as_ref()
            .is_some_and(|cluster| cluster.hosts.roster().is_job_known_to_have_ended())
    }

    fn pump(&mut self) -> bool {
        let now = self.clock.now();
        let due = self.cluster.as_mut().filter(|cluster| cluster.next_refresh() <= now);
        let was_refreshed = due.is_some();
        if let Some(cluster) = due {
            cluster.refresh(now);
            self.app.observe(cluster.view());
        }
        match self.open_host.take() {
            Some(host) => self.pump_host(host, was_refreshed),
            None => was_refreshed,
        }
    }

    fn deadline(&self) -> Option<Moment> {
        let of_host = self.open_host.as_ref().and_then(|host| host.controller.deadline());
        self.cluster.as_ref().map(ShownCluster::next_refresh).into_iter().chain(of_host).min()
    }

    fn input(&mut self, input: &Input) -> Option<TerminalRequest> {
        if let Some(host) = &mut self.open_host {
            let request = host.controller.input(input);
            // Dropping its session stops the loads and the scope that were started there.
            self.open_host.take_if(|_| request == Some(TerminalRequest::LeaveHost));
            return request;
        }
        let command = self.app.handle(input, self.cluster.as_ref().map(ShownCluster::view))?;
        self.obey(command)
    }

    fn draw(&mut self, buffer: &mut ScreenBuffer) {
        match &mut self.open_host {
            Some(host) if host.controller.model().is_some() => host.controller.draw(buffer),
            _ => self.app.draw(self.cluster.as_ref().map(ShownCluster::view), buffer),
        }
    }

    fn count_output(&mut self, written: Bytes) {
        if let Some(host) = &mut self.open_host {
            host.controller.count_output(written);
        }
    }

    fn notify(&mut self, tone: Tone, text: &str) {
        match &mut self.open_host {
            Some(host) => host.controller.notify(tone, text),
            None => self.app.notify(tone, text),
        }
    }

    fn stop_loads(&mut self) {
        if let Some(cluster) = &self.cluster {
            cluster.hosts.stop_loads();
        }
    }

    /// The agents end by themselves while the dashboard is suspended, and are started again after it.
    fn come_to_rest(&mut self) {
        self.open_host = None;
        self.stop_loads();
    }

    fn close(mut self) -> Result<()> {
        if let Some(host) = self.open_host.take() {
            host.controller.close()?;
        }
        self.cluster.map_or(Ok(()), |cluster| Ok(cluster.hosts.close()?))
    }
}

impl ClusterController {
    pub fn model(&self) -> Option<&ClusterModel> {
        self.cluster.as_ref().map(|cluster| &cluster.model)
    }

    /// Puts the host back unless it has gone, and returns whether the screen should be drawn.
    fn pump_host(&mut self, mut host: OpenHost, was_refreshed: bool) -> bool {
        let Some(cluster) = &self.cluster else { return false };
        let watched = &cluster.model.hosts[host.position];
        let mut has_news = false;
        match host.opened.take() {
            Some(Ok(mut session)) => {
                remember_ended_findings(&mut session, watched);
                host.controller.attach(Opened { session, banner: None });
                has_news = true;
            }
            Some(Err(error)) => {
                self.app
                    .notify(Tone::Trouble, &format!("{} cannot be opened: {error}", watched.name));
                return true;
            }
            None => {}
        }
        has_news |= host.controller.pump();
        if host.controller.is_cut_off() {
            self.app
                .notify(Tone::Trouble, &format!("The connection to {} was lost.", watched.name));
            return true;
        }
        if was_refreshed {
            let is_silent = watched.standing.state == HostState::Silent;
            let banner =
                format!("{} has stopped answering, so these figures are old.", watched.name);
            host.controller.set_banner(is_silent.then_some(banner));
            has_news |= is_silent;
        }
        self.open_host = Some(host);
        has_news
    }

    fn obey(&mut self, command: ClusterCommand) -> Option<TerminalRequest> {
        match command {
            ClusterCommand::Quit => return Some(TerminalRequest::Quit),
            ClusterCommand::Suspend => return Some(TerminalRequest::Suspend),
            ClusterCommand::Redraw => return Some(TerminalRequest::Redraw),
            ClusterCommand::ToggleMouse => return Some(TerminalRequest::ToggleMouse),
            ClusterCommand::StopLoads => {
                self.stop_loads();
                self.app.notify(Tone::Plain, "Every host has been told to stop its loads.");
            }
            ClusterCommand::Open(position) => self.open(position),
            ClusterCommand::TogglePause => {
                self.cluster.as_ref()?.hosts.play(HostsMove::TogglePause);
            }
            ClusterCommand::Play(playback) => {
                self.cluster.as_ref()?.hosts.play(move_for(&playback)?);
            }
        }
        None
    }

    fn open(&mut self, position: usize) {
        let Some(cluster) = &self.cluster else { return };
        let name = cluster.model.hosts[position].name.clone();
        let Some(OpenableHost { origin, from }) = cluster.hosts.openable(position) else {
            return self.app.notify(Tone::Trouble, &format!("{name} has given nothing to show."));
        };
        cluster.hosts.play(HostsMove::Pause);
        let options = cluster.options.clone();
        let open = move |wake| Ok(Session::open(origin.as_ref(), &options, wake)?);
        let opened = open_in_background(self.clock.as_ref(), open, &self.wake);
        let from = from.map(|time| RecordingTime::Wall(WallTime::Exact(time)));
        let settings = Settings { from, ..self.settings.clone() };
        let mut controller =
            Controller::new(self.theme, settings, Arc::clone(&self.clock), &self.wake);
        controller.show_as_host(name);
        self.open_host = Some(OpenHost { position, controller, opened });
    }
}

/// A live host sends only its recent frames, in which a fault that has ended may no longer show.
fn remember_ended_findings(session: &mut Session, host: &WatchedHost) {
    let Some(brief) = host.standing.brief.as_ref().filter(|_| session.control().is_some()) else {
        return;
    };
    for ended in brief.findings.iter().filter(|finding| !finding.ongoing) {
        ended.for_the_doctor().into_iter().for_each(|finding| session.findings.remember(finding));
    }
}

fn move_for(playback: &Playback) -> Option<HostsMove> {
    Some(match *playback {
        Playback::Forward(time) => HostsMove::Forward(time),
        Playback::Back(time) => HostsMove::Back(time),
        Playback::Jump(share) => HostsMove::ToShare(share),
        Playback::Faster => HostsMove::MultiplySpeed(2.0),
        Playback::Slower => HostsMove::MultiplySpeed(0.5),
        _ => return None,
    })
}
