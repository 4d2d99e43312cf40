//! Joins the screens to a session.

use std::sync::Arc;
use std::time::Duration;

use color_eyre::Result;

use super::frontend::{Frontend, TerminalRequest};
use super::loads::UserLoads;
use super::output_budget::OutputBudget;
use super::playback::Pacer;
use super::saving::{HistorySaver, announce_recorder_news, recording_banner};
use super::settings::{Opened, Settings};
use super::signalling;
use crate::bench::applies;
use crate::doctor::Report;
use crate::model::Model;
use crate::runtime::{Clock, Signal};
use crate::sample::Text;
use crate::session::{OverviewBuilder, Session};
use crate::ui::{App, Command, Input, ScreenBuffer, Status, Theme, Tone, View, Work};
use crate::units::{Bytes, Moment};

/// A suspension waits this long for the loads to give back their memory.
const STOP_TIME: Duration = Duration::from_secs(2);
/// Quitting waits this long for the frame in which the loads have ended, so that a recording has it.
const LAST_FRAME_TIME: Duration = Duration::from_secs(1);

/// All that the screens are drawn from.
#[derive(Default)]
struct Displayed {
    /// There is none while the source is being opened.
    session: Option<Session>,
    /// This stands in for the session's model while a live view is paused.
    frozen: Option<Model>,
    /// Only a replay has one.
    overview: Option<OverviewBuilder>,
    report: Report,
    /// The session's revision when the report was made.
    examined_revision: u64,
    status: Status,
}

impl Displayed {
    fn model(&self) -> Option<&Model> {
        self.frozen.as_ref().or(self.session.as_ref().map(|session| &session.model))
    }

    fn view(&self) -> Option<View<'_>> {
        let overview = self.overview.as_ref().map(OverviewBuilder::overview);
        Some(View {
            model: self.model()?,
            report: &self.report,
            status: &self.status,
            overview,
            applies,
        })
    }

    fn examine(&mut self) {
        if let (Some(session), Some(model)) = (&self.session, self.model())
            && model.has_frame()
        {
            self.report = match self.frozen {
                Some(_) => session.findings.report(model),
                None => session.report(),
            };
            self.examined_revision = session.revision();
        }
    }

    /// The pieces of a trace do not count, so the doctor sees them only with the next frame.
    fn has_news_for_doctor(&self) -> bool {
        let revision = self.session.as_ref().map(Session::revision);
        self.frozen.is_none() && revision.is_some_and(|now| now != self.examined_revision)
    }
}

pub struct Controller {
    app: App,
    displayed: Displayed,
    settings: Settings,
    clock: Arc<dyn Clock>,
    wake: Signal,
    loads: UserLoads,
    saver: HistorySaver,
    /// Only a source that can be moved in has one.
    pacer: Option<Pacer>,
    output: OutputBudget,
}

impl Frontend for Controller {
    type Source = Opened;

    fn new(theme: Theme, settings: Settings, clock: Arc<dyn Clock>, wake: &Signal) -> Self {
        let status = Status {
            read_only: settings.read_only,
            zone: settings.zone.clone(),
            presets: settings.presets.clone(),
            ..Status::default()
        };
        Self {
            app: App::new(theme),
            displayed: Displayed { status, ..Displayed::default() },
            loads: UserLoads::new(settings.allow_busy),
            saver: HistorySaver::new(wake),
            pacer: None,
            output: OutputBudget::default(),
            wake: wake.clone(),
            settings,
            clock,
        }
    }

    fn attach(&mut self, Opened { mut session, banner }: Opened) {
        self.displayed.overview = OverviewBuilder::start(&mut session);
        if let Some(recording) = session.seekable() {
            self.pacer = Some(Pacer::start(recording, self.settings.from.take(), self.clock.now()));
            // Nothing is known of a pipe's span until it has been played.
            if recording.playhead().can_go_back && self.displayed.status.cluster_host.is_none() {
                self.app.open_overview();
            }
        }
        self.displayed.session = Some(session);
        self.displayed.status.banner = banner;
        for spec in std::mem::take(&mut self.settings.loads) {
            self.obey(Command::Start(Work::Load(spec)));
        }
        self.refresh(true);
    }

    fn has_ended(&self) -> bool {
        self.displayed.session.as_ref().is_some_and(|session| session.source_failure().is_some())
    }

    fn pump(&mut self) -> bool {
        let has_news = self.take_in_news();
        match self.live_interval() {
            Some(interval) => self.output.admits(has_news, self.clock.now(), interval),
            None => has_news,
        }
    }

    fn deadline(&self) -> Option<Moment> {
        match self.live_interval() {
            Some(interval) => self.output.deadline(interval),
            None => self.pacer.as_ref()?.deadline(self.displayed.session.as_ref()?),
        }
    }

    fn input(&mut self, input: &Input) -> Option<TerminalRequest> {
        self.output.make_next_free();
        let command = self.app.handle(input, self.displayed.view());
        let model_may_change = matches!(command, Some(Command::TogglePause));
        let request = command.and_then(|command| self.obey(command));
        self.refresh(model_may_change);
        request
    }

    fn draw(&mut self, buffer: &mut ScreenBuffer) {
        self.app.draw(self.displayed.view(), buffer);
    }

    fn count_output(&mut self, written: Bytes) {
        self.output.spend(written, self.clock.now());
    }

    fn notify(&mut self, tone: Tone, text: &str) {
        self.app.notify(tone, text);
    }

    fn stop_loads(&mut self) {
        self.obey(Command::StopAll);
    }

    fn come_to_rest(&mut self) {
        self.stop_scope();
        self.stop_loads();
        if let Some(session) = &self.displayed.session {
            session.wait_idle(STOP_TIME);
        }
    }

    fn close(mut self) -> Result<()> {
        self.stop_scope();
        let Some(mut session) = self.displayed.session else { return Ok(()) };
        if session.control().is_some() {
            session.stop_all();
            self.clock.wait_for(&self.wake, self.clock.now() + LAST_FRAME_TIME, || {
                session.pump();
                session.model.flows.iter().all(|flow| flow.status.state.is_over()).then_some(())
            });
        }
        let closed = session.close();
        self.saver.wait_for_end(self.clock.as_ref());
        Ok(closed?)
    }
}

impl Controller {
    /// Makes this the dashboard of one host of a cluster, from which Esc leads back.
    pub fn show_as_host(&mut self, address: Text) {
        self.displayed.status.cluster_host = Some(address);
    }

    pub fn set_banner(&mut self, banner: Option<String>) {
        self.displayed.status.banner = banner;
    }

    /// Whether its source has ended, as that of a host which was lost has.
    pub fn is_cut_off(&self) -> bool {
        self.displayed.session.as_ref().is_some_and(Session::is_finished)
    }

    /// The model on screen.
    pub fn model(&self) -> Option<&Model> {
        self.displayed.model()
    }

    /// A replay has none, since its frames come at the speed that the user chooses.
    fn live_interval(&self) -> Option<Duration> {
        self.model().filter(|_| self.pacer.is_none()).map(|model| model.machine.interval)
    }

    /// Returns whether the screen may have changed.
    fn take_in_news(&mut self) -> bool {
        let Some(session) = &mut self.displayed.session else { return false };
        let model_has_moved = session.pump();
        if session.source_failure().is_some() {
            self.wake.raise();
        }
        let mut has_other_news = session.progress() != self.displayed.status.progress;
        has_other_news |= self.saver.announce_outcome(&mut self.app);
        has_other_news |= announce_recorder_news(session, &mut self.app);
        has_other_news |= self.loads.announce_failures(session, &mut self.app);
        if let (Some(pacer), Some(builder)) = (&mut self.pacer, &mut self.displayed.overview) {
            let overview_has_grown = builder.pump(session).unwrap_or_else(|failure| {
                self.app.notify(Tone::Trouble, &format!("The overview is incomplete: {failure}"));
                true
            });
            pacer.keep_pace(session, builder.overview(), self.clock.now(), &mut self.app);
            // The frames on the way to the end of a jump would only flicker past.
            if pacer.is_jumping() {
                return has_other_news;
            }
            has_other_news |= overview_has_grown;
        }
        if model_has_moved || has_other_news {
            self.refresh(self.displayed.has_news_for_doctor());
        }
        model_has_moved || has_other_news
    }

    /// The scope starts again with the next news, if its trace is still on screen then.
    fn stop_scope(&mut self) {
        if let Some(session) = &mut self.displayed.session {
            session.hold_scope_on(None);
        }
    }

    fn obey(&mut self, command: Command) -> Option<TerminalRequest> {
        match command {
            Command::Quit => return Some(TerminalRequest::Quit),
            Command::Suspend => return Some(TerminalRequest::Suspend),
            Command::Redraw => return Some(TerminalRequest::Redraw),
            Command::ToggleMouse => return Some(TerminalRequest::ToggleMouse),
            Command::LeaveHost => return Some(TerminalRequest::LeaveHost),
            other => self.apply_to_session(other),
        }
        None
    }

    fn apply_to_session(&mut self, command: Command) {
        let Displayed { session: Some(session), frozen, overview, .. } = &mut self.displayed else {
            return;
        };
        let (app, now) = (&mut self.app, self.clock.now());
        if matches!(command, Command::Start(_) | Command::StartOnBusy(_)) {
            // Nobody should start traffic and not see it.
            *frozen = None;
        }
        match (command, &mut self.pacer) {
            (Command::Start(work), _) => self.loads.start(session, work, app),
            (Command::StartOnBusy(work), _) => self.loads.start_on_busy_gpus(session, work, app),
            (Command::Stop(id), _) => session.stop_load(id),
            (Command::Trim(id), _) => session.trim_pool(id),
            (Command::StopAll, _) => self.loads.stop_all(session, app),
            (Command::SaveRecent, _) => self.saver.save(session, app),
            (Command::ProposeSignal { process, kill }, _) => {
                signalling::propose(session, process, kill, app);
            }
            (Command::Signal { process, kill }, _) => {
                signalling::send(session, &process, kill, app);
            }
            (Command::TogglePause, Some(pacer)) => pacer.toggle_pause(now),
            (Command::TogglePause, None) => {
                *frozen = frozen.is_none().then(|| session.model.clone());
            }
            (Command::Play(playback), Some(pacer)) => {
                if let (Some(recording), Some(builder)) = (session.seekable(), overview) {
                    pacer.obey(recording, builder.overview(), playback, now, app);
                }
            }
            (
                Command::Play(_)
                | Command::Quit
                | Command::Suspend
                | Command::Redraw
                | Command::ToggleMouse
                | Command::LeaveHost,
                _,
            ) => {}
        }
    }

    /// Brings the status up to date, and the findings too if the model has moved.
    fn refresh(&mut self, model_has_moved: bool) {
        self.update_status();
        if model_has_moved {
            self.displayed.examine();
        }
        if let Some(command) = self.displayed.view().and_then(|view| self.app.observe(view)) {
            self.obey(command);
            self.update_status();
        }
        self.aim_scope();
    }

    /// Fast polling costs CPU time, so it runs only for a trace that is on screen and moving.
    fn aim_scope(&mut self) {
        let Displayed { session: Some(session), frozen, .. } = &mut self.displayed else { return };
        session.hold_scope_on(self.app.traced_gpu(&session.model).filter(|_| frozen.is_none()));
    }

    fn update_status(&mut self) {
        let Displayed { session: Some(session), frozen, status, .. } = &mut self.displayed else {
            return;
        };
        status.paused = frozen.is_some() || self.pacer.as_ref().is_some_and(Pacer::is_paused);
        status.replay = self.pacer.as_ref().and_then(|pacer| pacer.describe(session));
        status.progress = session.progress();
        status.recording_banner = recording_banner(session);
        status.placement = self
            .app
            .inspected(&session.model)
            .and_then(|process| session.control()?.placement(process));
    }
}
