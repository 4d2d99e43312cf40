//! How a column of rates is drawn.
//!
//! A meter that changes costs some fifty bytes of output, and a figure about ten. So where the grid's
//! cells already show the load, the columns give figures alone.

use crate::sample::Reading;
use crate::ui::screens::traffic::gpus::meter;
use crate::ui::theme::Role;
use crate::ui::widgets::Column;
use crate::ui::words::{self, phrase};
use crate::units::Rate;

const FIGURE_WIDTH: u16 = 6;
const WIDEST_METER: u16 = 80;

#[derive(Clone, Copy)]
pub enum RateStyle {
    Figure,
    Meter,
}

/// One direction of a link.
pub struct LinkRate {
    /// This stands before the rate when it is not exact.
    pub mark: &'static str,
    pub rate: Reading<Rate>,
    pub ceiling: Reading<Rate>,
    pub role: Role,
}

impl RateStyle {
    pub fn column<'a, T>(
        self,
        title: &str,
        rate_of: impl Fn(&T) -> LinkRate + 'a,
    ) -> Column<'a, T> {
        match self {
            Self::Figure => Column::number(title, FIGURE_WIDTH, move |row| {
                let LinkRate { mark, rate, .. } = rate_of(row);
                rate.map_or_else(words::missing, |rate| {
                    let role = if words::is_idle(rate) { Role::Muted } else { Role::Text };
                    phrase(format!("{mark}{}", rate.figure()), role)
                })
            }),
            Self::Meter => Column::new(title, FIGURE_WIDTH, move |pen, row| {
                let LinkRate { mark, rate, ceiling, role } = rate_of(row);
                meter(pen, mark, rate, ceiling, role);
            })
            .up_to(WIDEST_METER),
        }
    }
}
