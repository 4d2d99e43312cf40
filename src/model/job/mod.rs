//! What the job on a GPU waits for.
//!
//! The frames say how much of the time kernels run and how many bytes cross the link. The scope adds
//! what they cannot say: whether those bytes went in short, fast bursts or in long, slow ones.

mod activity;
mod analysis;
mod bursts;
mod causes;
mod evidence;
mod link_use;
mod period;
mod point;
mod repetition;
mod ripple;
mod sentences;
mod trace;
mod verdict;
mod watch;

pub use activity::Activity;
pub use analysis::{JobAnalysis, JobKind};
pub use bursts::Steps;
pub use causes::{Advice, LikelyCause};
pub use link_use::{DirectionUse, LinkUse, QUIET};
pub use point::TracePoint;
pub use trace::Trace;
pub use verdict::Bound;
pub use watch::{JobWatch, LinkCapacity};
