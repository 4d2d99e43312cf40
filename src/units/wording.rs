//! Writes numbers, counts and lists of numbers for people to read.

/// A number with about three significant digits: `0.1`, `26.9`, `392`.
pub fn figure(value: f64) -> String {
    if value >= 99.95 { format!("{value:.0}") } else { format!("{value:.1}") }
}

/// An amount with the prefix that suits it: `12 J`, `3.4 kJ`, `203 GB`.
pub fn with_decimal_prefix(mut amount: f64, unit: &str) -> String {
    if amount < 999.5 {
        return format!("{amount:.0} {unit}");
    }
    for prefix in ["k", "M", "G", "T", "P"] {
        amount /= 1000.0;
        if amount < 999.5 {
            return format!("{} {prefix}{unit}", figure(amount));
        }
    }
    format!("{} E{unit}", figure(amount / 1000.0))
}

/// A share from 0 to 1 as `66%`.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A count with its noun: `1 GPU`, `2 GPUs`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = match (count, noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{count} {noun}{ending}")
}

/// Ascending numbers as `0-3,7`.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers: Vec<u32> = numbers.into_iter().collect();
    let runs =
        numbers.chunk_by(|one, next| one.checked_add(1) == Some(*next)).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_numbers_are_folded() {
        assert_eq!(ranges([0, 1, 2, 5, 7, 8, u32::MAX]), "0-2,5,7-8,4294967295");
    }
}
