//! What the three simulated drivers share: the world, its clock and the count of calls.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::calls::{Answer, Calls, Injected};
use super::plan::Plan;
use super::world::{StreamQueue, World};
use crate::runtime::{Clock, Signal};
use crate::units::Moment;

pub struct SharedMachine {
    pub plan: Arc<Plan>,
    pub clock: Arc<dyn Clock>,
    pub calls: Mutex<Calls>,
    world: Mutex<World>,
}

impl SharedMachine {
    pub fn new(plan: Arc<Plan>, clock: Arc<dyn Clock>) -> Self {
        let world = Mutex::new(World::new(Arc::clone(&plan)));
        Self { plan, clock, calls: Mutex::default(), world }
    }

    /// Brings the world up to the clock's time. The guard must be gone before any wait on the
    /// clock, or the next thread to run would block on it.
    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.advance(self.clock.now());
        world
    }

    pub fn sleep_until(&self, moment: Moment) {
        if moment == Moment::NEVER {
            loop {
                self.clock.wait(&Signal::default(), 0, moment);
            }
        }
        self.clock.sleep(moment.since(self.clock.now()));
    }

    /// Blocks until none of the streams that `is_awaited` picks is busy.
    pub fn wait_for_streams(&self, is_awaited: impl Fn(&StreamQueue) -> bool) {
        loop {
            let Some(moment) = self.world().next_check(&is_awaited) else { return };
            self.sleep_until(moment);
        }
    }

    /// Runs `body` as the C function `name`. `failure` makes the error for an injected code.
    pub fn call<T: Answer, E>(
        &self,
        name: &'static str,
        failure: impl FnOnce(u32) -> E,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let injected = self.calls.lock().note(name);
        match injected {
            None => body(),
            Some(Injected::Code(code)) => Err(failure(code)),
            Some(Injected::Absurd) => body().map(Answer::absurd),
            Some(Injected::Panic) => panic!("a panic was injected into {name}"),
            Some(Injected::Hang) => {
                self.sleep_until(Moment::NEVER);
                body()
            }
        }
    }
}
