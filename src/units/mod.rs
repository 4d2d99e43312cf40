//! Sizes, rates and times: the types, and how they are read and written.

mod bytes;
mod electrical;
mod quantity;
mod rate;
mod saturating;
mod time;
mod wording;

pub use bytes::{Bytes, SizeError};
pub use electrical::{Megahertz, Millijoules, Milliwatts};
pub use rate::{Rate, RateError};
pub use saturating::{Bounded, narrow, whole};
pub use time::{
    DurationError, Moment, exact_duration, nanos, parse_duration, rough_duration, short_time,
};
pub use wording::{counted, figure, percent, ranges, with_decimal_prefix};
