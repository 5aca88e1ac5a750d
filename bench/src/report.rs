//! Gathers samples over the repeats, and gives their median and spread.

use std::fmt;

use serde::Serialize;

/// One measurement of one figure.
pub struct Sample {
    pub unit: &'static str,
    pub value: f64,
}

impl Sample {
    pub fn all(figures: impl IntoIterator<Item = (&'static str, f64)>) -> Vec<Self> {
        figures.into_iter().map(|(unit, value)| Self { unit, value }).collect()
    }
}

#[derive(Serialize)]
pub struct Figure {
    pub workload: String,
    pub unit: &'static str,
    pub median: f64,
    min: f64,
    max: f64,
    /// In the order taken.
    samples: Vec<f64>,
}

#[derive(Default)]
pub struct Report {
    series: Vec<(String, &'static str, Vec<f64>)>,
}

impl Report {
    pub fn add(&mut self, workload: &str, samples: Vec<Sample>) {
        for Sample { unit, value } in samples {
            match self.series.iter_mut().find(|series| series.0 == workload && series.1 == unit) {
                Some((.., values)) => values.push(value),
                None => self.series.push((workload.to_owned(), unit, vec![value])),
            }
        }
    }

    pub fn figures(&self) -> Vec<Figure> {
        let figures = self.series.iter().map(|(workload, unit, samples)| {
            let [min, median, max] = quantiles(samples, [0.0, 0.5, 1.0]);
            Figure { workload: workload.clone(), unit, median, min, max, samples: samples.clone() }
        });
        figures.collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = self.figures();
        let width = figures.iter().map(|figure| figure.workload.len()).fold(12, usize::max);
        writeln!(f, "{:<width$}{:>10}{:>10}{:>10}  unit", "workload", "median", "min", "max")?;
        for Figure { workload, unit, median, min, max, .. } in figures {
            let [median, min, max] = [median, min, max].map(rounded);
            writeln!(f, "{workload:<width$}{median:>10}{min:>10}{max:>10}  {unit}")?;
        }
        Ok(())
    }
}

pub fn rounded(value: f64) -> String {
    let digits = match value {
        ..1.0 => 3,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.digits$}")
}

/// Interpolates between the two nearest ranks. There must be at least one value.
pub fn quantiles<const N: usize>(values: &[f64], fractions: [f64; N]) -> [f64; N] {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    fractions.map(|fraction| {
        let rank = fraction * (sorted.len() - 1) as f64;
        let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(quantiles(&[7.0], [0.0, 0.5, 0.99]), [7.0; 3]);
        assert_eq!(quantiles(&[4.0, 1.0, 2.0, 9.0], [0.0, 0.5, 1.0]), [1.0, 3.0, 9.0]);
    }

    #[test]
    fn each_figure_gathers_its_own_repeats() {
        let mut report = Report::default();
        for value in [3.0, 1.0, 2.0] {
            report.add(
                "trigger",
                vec![Sample { unit: "p50", value }, Sample { unit: "p99", value: value * 100.0 }],
            );
        }
        let table = report.to_string();
        let rows: Vec<_> =
            table.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(rows, ["trigger 2.00 1.00 3.00 p50", "trigger 200 100 300 p99"]);
    }
}
