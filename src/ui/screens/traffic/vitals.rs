//! A GPU's utilisation, clock, power and temperature, as cells and as a caption.

use crate::model::Gpu;
use crate::sample::Slowdown;
use crate::ui::theme::Role;
use crate::ui::widgets::Pen;
use crate::ui::words::{self, Phrase, phrase};
use crate::units::{Milliwatts, percent};

const SEPARATOR: &str = "· ";

pub fn utilization(gpu: &Gpu) -> Phrase {
    words::reading(gpu.frame.utilization_percent, |percent| format!("{percent}%"))
}

pub fn kernels(gpu: &Gpu) -> Phrase {
    if gpu.has_only_utilization() {
        return words::reading(gpu.frame.utilization_percent, |percent| {
            format!("{}{percent}%", words::AT_MOST)
        });
    }
    words::reading(gpu.traffic.kernels, |kernels| percent(kernels.running))
}

pub fn power(gpu: &Gpu) -> Phrase {
    words::reading(gpu.frame.power_milliwatts, |power| Milliwatts(power).to_string())
}

pub fn temperature(gpu: &Gpu) -> Phrase {
    words::reading(gpu.frame.temperature_celsius, |degrees| format!("{degrees}°C"))
}

/// The reasons for a lowered clock. Those of an idle GPU are left out, since it loses nothing.
fn slowdowns(gpu: &Gpu) -> &[Slowdown] {
    let is_idle = gpu.frame.utilization_percent == Ok(0);
    gpu.frame.health.slowed_by().ok().filter(|_| !is_idle).unwrap_or_default()
}

fn is_in_trouble(gpu: &Gpu) -> bool {
    slowdowns(gpu).iter().any(|cause| cause.is_trouble())
}

/// The clock in MHz, with a mark while heat or the power supply holds it down.
pub fn clock(gpu: &Gpu) -> Phrase {
    match gpu.frame.health.sm_clock() {
        Ok(clock) if is_in_trouble(gpu) => phrase(format!("!{}", clock.0), Role::Warning.bold()),
        reading => words::reading(reading, |clock| clock.0.to_string()),
    }
}

/// Where the caption has no room for all its parts, the least important go first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CaptionImportance {
    Low,
    Medium,
    High,
}

struct CaptionPart {
    text: String,
    role: Role,
    importance: CaptionImportance,
}

impl CaptionPart {
    fn new(text: &str, importance: CaptionImportance) -> Self {
        Self { text: format!("{} ", text.trim_end()), role: Role::Muted, importance }
    }

    fn figure(text: &str) -> Self {
        Self::new(text, CaptionImportance::High)
    }
}

/// Writes what is known of the selected GPU into its table's border.
pub fn caption(pen: &mut Pen<'_>, gpu: &Gpu) {
    let mut parts = caption_parts(gpu);
    for dispensable in [CaptionImportance::Low, CaptionImportance::Medium] {
        let texts: Vec<&str> = parts.iter().map(|part| part.text.as_str()).collect();
        if !pen.fits(&texts.join(SEPARATOR)) {
            parts.retain(|part| part.importance != dispensable);
        }
    }
    for (position, part) in parts.iter().enumerate() {
        if position > 0 {
            pen.text(SEPARATOR, Role::Muted);
        }
        pen.text(&part.text, part.role);
    }
}

fn caption_parts(gpu: &Gpu) -> Vec<CaptionPart> {
    let (busy, heat) = (gpu.frame.utilization_percent, gpu.frame.temperature_celsius);
    let mut parts = vec![CaptionPart::new(gpu.info.full_name(), CaptionImportance::Medium)];
    parts.extend(busy.map(|percent| CaptionPart::figure(&format!("{percent}%"))));
    parts.extend(clock_part(gpu));
    parts.extend(power_part(gpu));
    parts.extend(heat.map(|degrees| CaptionPart::figure(&format!("{degrees}°C"))));
    parts
}

fn clock_part(gpu: &Gpu) -> Option<CaptionPart> {
    let clock = gpu.frame.health.sm_clock().ok()?;
    let causes: Vec<&str> = slowdowns(gpu).iter().map(|cause| cause.phrase()).collect();
    let text = match gpu.frame.health.max_sm_clock() {
        Ok(most) => format!("{}/{most} {}", clock.0, causes.join(", ")),
        Err(_) => format!("{clock} {}", causes.join(", ")),
    };
    // A clock that is held down is news, and one that is not is the least of the figures.
    let importance =
        if causes.is_empty() { CaptionImportance::Low } else { CaptionImportance::High };
    let role = if is_in_trouble(gpu) { Role::Warning } else { Role::Muted };
    Some(CaptionPart { role, ..CaptionPart::new(&text, importance) })
}

fn power_part(gpu: &Gpu) -> Option<CaptionPart> {
    let power = Milliwatts(gpu.frame.power_milliwatts.ok()?);
    Some(CaptionPart::figure(&match gpu.frame.health.power_limit {
        Ok(limit) => format!("{:.0}/{limit}", power.in_watts()),
        Err(_) => power.to_string(),
    }))
}
