//! Every GPU over time at once: a strip of history for each, on one scale, with its mean.

use ratatui::layout::Rect;

use super::channels;
use super::compared_look::{ComparedHistory, ComparedLook};
use super::odd_ones::{Oddity, oddities};
use crate::model::Gpu;
use crate::model::facts::LinksDown;
use crate::sample::{Missing, Reading};
use crate::ui::keymap::{self, Action};
use crate::ui::layout::{Cut, side_by_side};
use crate::ui::screens::scene::Scene;
use crate::ui::state::Compared;
use crate::ui::theme::Role;
use crate::ui::widgets::{Canvas, Pen, history_chart, strip};
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{narrow, rough_duration};

/// This holds the pointer, a GPU's number and a space.
const NAME_WIDTH: u16 = 4;
/// This holds a space, a figure with its mark, and the sign of an odd GPU.
const MEAN_WIDTH: u16 = 7;
const NARROWEST_STRIP: u16 = NAME_WIDTH + 8 + MEAN_WIDTH;

/// How the strips fill a panel. They run down the first column, and then down the next.
#[derive(Clone, Copy)]
pub struct StripGrid {
    columns: usize,
    strips_in_a_column: usize,
    rows_in_a_strip: u16,
}

impl StripGrid {
    /// There is none if a panel of this size cannot hold every GPU.
    pub fn fitting(gpus: usize, panel: Rect) -> Option<Self> {
        let rows = usize::from(panel.height.checked_sub(2).filter(|rows| *rows > 0)?);
        let columns = gpus.div_ceil(rows).max(1);
        let strips_in_a_column = gpus.div_ceil(columns).max(1);
        let rows_in_a_strip = narrow(rows / strips_in_a_column);
        let fits = usize::from(panel.width.saturating_sub(2) / NARROWEST_STRIP) >= columns;
        fits.then_some(Self { columns, strips_in_a_column, rows_in_a_strip })
    }

    fn places(self, inside: Rect) -> impl Iterator<Item = Rect> {
        let width = inside.width / narrow::<u16>(self.columns);
        side_by_side(inside, self.columns).flat_map(move |column| {
            (0..narrow(self.strips_in_a_column)).map(move |position| Rect {
                y: column.y + self.rows_above(position, column.height),
                width,
                height: self.rows_in_a_strip,
                ..column
            })
        })
    }

    /// Rows that are left over go between the strips, once there are enough for most of the gaps.
    /// Until then they are shared between the top and the bottom.
    fn rows_above(self, position: u16, column_height: u16) -> u16 {
        let strips: u16 = narrow(self.strips_in_a_column);
        let left_over = column_height.saturating_sub(strips * self.rows_in_a_strip);
        let gaps = if left_over * 2 > strips {
            position * left_over / (strips - 1).max(1)
        } else {
            left_over / 2
        };
        position * self.rows_in_a_strip + gaps
    }
}

struct Strip<'a> {
    gpu: &'a Gpu,
    history: &'a ComparedHistory,
    oddity: Option<Oddity>,
}

/// What all the strips of a panel share.
struct StripStyle {
    compared: Compared,
    look: ComparedLook,
    top: f64,
}

pub fn draw(canvas: &mut Canvas<'_>, panel: Rect, grid: StripGrid, scene: Scene<'_>) {
    let (gpus, compared) = (&scene.model.gpus, scene.state.compared());
    let inside = canvas.panel(panel, "", Role::Text);
    let places: Vec<Rect> = grid.places(inside).collect();
    let plot = plot_area(places[0]);
    let histories: Vec<ComparedHistory> = gpus
        .iter()
        .map(|gpu| ComparedHistory::of(compared, gpu, scene, plot.width.into()))
        .collect();

    // The look must not change with the selection, so it is always the first GPU's.
    let look = ComparedLook::of(compared, &gpus[0]);
    let highest = histories.iter().map(ComparedHistory::highest_column).fold(0.0, f64::max);
    let style = StripStyle { compared, top: strip::scale_top(highest, look.least_reach), look };
    let means: Vec<Option<f64>> = histories.iter().map(|history| history.mean).collect();
    let oddities = oddities(&means, compared, style.look.least_reach);

    let down = (compared == Compared::Nvlink).then(|| LinksDown::of(&scene.model.machine));
    for (index, (gpu, place)) in gpus.iter().zip(places).enumerate() {
        let lacks_links = down.as_ref().is_some_and(|down| down.blames(gpu.id()));
        let oddity = if lacks_links { Some(Oddity::LacksLinks) } else { oddities[index] };
        Strip { gpu, history: &histories[index], oddity }.draw(canvas, place, &style, scene);
        canvas.on_click(place, Action::PickGpu(index));
    }
    write_title(canvas, panel, &style);
    let span = scene.state.span(scene.model);
    if grid.columns == 1 {
        history_chart::write_ages(canvas, panel, plot, span);
    } else {
        canvas.bottom_edge(panel).caption(&format!("last {}", rough_duration(span)), Role::Muted);
    }
}

fn write_title(canvas: &mut Canvas<'_>, panel: Rect, style: &StripStyle) {
    let StripStyle { compared, look, top } = style;
    let is_two_way = matches!(compared, Compared::HostLink | Compared::Nvlink);
    let ways = if is_two_way { "in+out " } else { "" };
    let mut edge = canvas.top_edge(panel);
    let title_row = edge.rest();
    edge.text(&format!(" {} ", keymap::label_of(Action::Horizontal(1))), Role::Key.bold());
    edge.text(look.name, look.role.bold());
    edge.text(&format!(" {ways}0-{top:.0} {} ", look.unit), Role::Muted);
    edge.caption("mean", Role::Muted);
    canvas.on_click(title_row, Action::Horizontal(1));
}

fn plot_area(mut place: Rect) -> Rect {
    place.cut_left(NAME_WIDTH);
    place.cut_right(MEAN_WIDTH);
    place
}

impl Strip<'_> {
    fn draw(&self, canvas: &mut Canvas<'_>, place: Rect, style: &StripStyle, scene: Scene<'_>) {
        let is_selected = self.gpu.id() == scene.gpu.id();
        let ink = match self.oddity {
            Some(oddity) => oddity.role().reversed(),
            None if is_selected => Role::Key.bold(),
            None => Role::Text.into(),
        };
        let mut pen = canvas.row(place, place.height.saturating_sub(1));
        pen.pointer(is_selected).text(&format!("{:>2}", self.gpu.id().0), ink);
        self.write_mean(&mut pen.last(MEAN_WIDTH), style);
        let role = self.oddity.map_or(style.look.role, Oddity::role);
        strip::draw(canvas, plot_area(place), &self.history.columns, style.top, role);
    }

    /// A GPU that has fallen silent, or a link that has gone down, says so instead of its past mean.
    fn mean(&self, compared: Compared) -> Reading<f64> {
        self.gpu.frame.status.missing().map_or(Ok(()), Err)?;
        match compared.channel(self.gpu).map(|channel| channel.rates) {
            Some(Err(why)) if why != Missing::Gap => Err(why),
            _ if !compared.exists_on(self.gpu) => Err(Missing::Unsupported),
            _ => self.history.mean.ok_or(Missing::Gap),
        }
    }

    fn write_mean(&self, pen: &mut Pen<'_>, style: &StripStyle) {
        let mark = style.compared.channel(self.gpu).as_ref().map_or("", channels::mark);
        let Phrase { text, ink } = match self.mean(style.compared) {
            Ok(mean) => phrase(format!("{mark}{}", style.look.figure(mean)), Role::Text),
            Err(why) => words::missing(why),
        };
        match self.oddity {
            Some(oddity) => {
                pen.right(&format!("{text}{}", oddity.sign()), oddity.role().reversed())
            }
            None => pen.right(" ", Role::Text).right(&text, ink),
        };
    }
}
