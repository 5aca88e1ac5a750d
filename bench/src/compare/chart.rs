//! The comparisons as pairs of bars, each pair to its own linear scale from zero.

use super::ratios::{Comparison, Comparisons};
use crate::report::rounded;

const WIDTH: usize = 880;
const ROW: usize = 52;
const BARS_FROM: f64 = 190.0;
const LONGEST_BAR: f64 = 420.0;
const COLOURS: [&str; 2] = ["#1769aa", "#9aa5ad"];

pub fn draw(Comparisons(comparisons): &Comparisons) -> String {
    let height = ROW * comparisons.len() + 12;
    let rows: String = comparisons.iter().enumerate().map(|(place, it)| row(it, 12 + ROW * place)).collect();
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{rows}</svg>\n"
    )
}

fn row(Comparison { workload, unit, sides, .. }: &Comparison, top: usize) -> String {
    let better = if unit.ends_with("/s") { "more" } else { "less" };
    let note = if workload.times_noops() { " (noop)" } else { "" };
    let mut svg = format!(
        "<text x='12' y='{}' font-weight='bold'>{workload}{note}</text><text x='12' y='{}'>{unit}: {better} is better</text>\n",
        top + 13,
        top + 32
    );
    for (place, ((system, value), colour)) in sides.iter().zip(COLOURS).enumerate() {
        let (y, length) = (top + 19 * place, LONGEST_BAR * value / sides[0].1.max(sides[1].1));
        svg += &format!(
            "<rect x='{BARS_FROM}' y='{y}' width='{length:.1}' height='16' fill='{colour}'/>\
             <text x='{:.1}' y='{}'>{} {system}</text>\n",
            BARS_FROM + length + 6.0,
            y + 13,
            rounded(*value)
        );
    }
    svg
}
