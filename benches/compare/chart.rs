//! The ratios as bars on a logarithmic scale, in SVG.

use crate::kernels::Row;
use crate::sample::Digits;

const WIDTH: f64 = 720.0;
const ROW: f64 = 18.0;
const TOP: f64 = 44.0;
/// Where a ratio of one is, and the length of a factor of ten.
const PARITY: f64 = 270.0;
const DECADE: f64 = 130.0;
const BAR: &str = "#2b6cb0";

fn place(ratio: f64) -> f64 {
    (PARITY + DECADE * ratio.clamp(0.1, 1000.0).log10()).round()
}

pub fn draw(rows: &[Row]) -> String {
    let bottom = TOP + ROW * rows.len() as f64;
    let height = bottom + ROW + 6.0;
    let mut lines = vec![
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
             font-family='sans-serif' font-size='12'>"
        ),
        "<rect width='100%' height='100%' fill='white'/>".into(),
        "<text x='10' y='18' font-weight='bold'>Speed as a ratio to Intel's OpenCL CPU runtime</text>".into(),
        "<text x='10' y='34'>Bars are with AVX-512, and rings with both limited to AVX2. Right is quicker.</text>".into(),
    ];
    for ratio in [0.1, 1.0, 10.0, 100.0, 1000.0] {
        let (x, y) = (place(ratio), bottom + ROW - 4.0);
        lines.push(format!("<path d='M{x} {TOP}V{bottom}' stroke='#ccc'/>"));
        lines.push(format!("<text x='{x}' y='{y}' text-anchor='middle'>{ratio}</text>"));
    }
    for (row, number) in rows.iter().zip(0..) {
        let (y, [narrow, wide, _]) = (TOP + ROW * (f64::from(number) + 0.5), row.ratios());
        let (end, ring, base) = (place(wide), place(narrow), y + 4.0);
        lines.extend([
            format!("<text x='10' y='{base}'>{}</text>", row.name),
            format!("<path d='M{PARITY} {y}H{end}' stroke='{BAR}' stroke-width='12'/>"),
            format!("<circle cx='{ring}' cy='{y}' r='3' fill='white' stroke='black'/>"),
            format!(
                "<text x='{}' y='{base}' text-anchor='end'>{}</text>",
                WIDTH - 10.0,
                Digits(wide)
            ),
        ]);
    }
    lines.join("\n") + "\n</svg>\n"
}
