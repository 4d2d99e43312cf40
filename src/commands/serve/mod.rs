//! `serve`: the Prometheus endpoint.

mod http;

use std::net::SocketAddr;

use color_eyre::eyre::WrapErr;
use color_eyre::{Result, Section};
pub use http::Server;

use super::error::{SUCCESS, bad_input};
use super::interrupt::watch_signals;
use super::output::say;
use super::setup::Setup;
use super::watch::watch;
use crate::doctor;
use crate::export::Metrics;
use crate::model::Model;
use crate::sample::Source;
use crate::session::Session;

pub(super) fn run(setup: &Setup, listen: SocketAddr) -> Result<u8> {
    if setup.is_replay() {
        return Err(bad_input("this command needs a live or simulated machine, not --replay"));
    }
    if setup.origin.label() == Source::Live && !setup.loads.is_empty() {
        return Err(bad_input(
            "`serve` never loads a real GPU; use --load with `stat`, or add --demo",
        ));
    }
    watch(setup, &setup.options, &watch_signals()?, |session| serve(session, setup, listen))?
        .recorded?;
    Ok(SUCCESS)
}

fn serve(session: &mut Session, setup: &Setup, listen: SocketAddr) -> Result<()> {
    let server = (Server::start(listen, session.clock().clone()).map_err(bad_input))
        .wrap_err_with(|| format!("cannot listen on {listen}"))
        .suggestion("choose another with --listen")?;
    session.begin(&setup.loads, setup.allow_busy)?;
    let mut metrics = Metrics::default();
    publish(&server, &mut metrics, &session.model);
    // This is announced only now, so that whoever waits for the line gets metrics at the first try.
    let simulated = if session.model.machine.simulated { "SIMULATED " } else { "" };
    say(&format!("serving {simulated}metrics at http://{}/metrics", server.address()));
    while session.next_frame() {
        server.take_bug().map_or(Ok(()), Err)?;
        publish(&server, &mut metrics, &session.model);
    }
    session.load_failure().map_or(Ok(()), |failure| Err(failure.into()))
}

/// The metrics have the findings that stand now, and not those that have ended.
fn publish(server: &Server, metrics: &mut Metrics, model: &Model) {
    server.publish(metrics.text(model, &doctor::examine(model)), model.now());
}
