//! One date on each line, alone or in a column. What comes before the first is a title or a header.

use jiff::civil::Date;

use super::{Fault, Layout};

/// A file keeps to one of these.
#[rustfmt::skip]
const FORMATS: [&str; 16] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y",
    "%m-%d-%Y", "%d-%b-%Y", "%d %B %Y", "%d %b %Y", "%B %d, %Y", "%b %d, %Y", "%A, %B %d, %Y",
];

pub(super) fn parse(text: &str, layout: &Layout) -> Result<Vec<Date>, Fault> {
    let formats = layout.date_format.as_deref().map_or(FORMATS.into(), |own| vec![own]);
    let is_date =
        |cell: &str| looks_like_a_date(cell) || formats.iter().any(|format| date(cell, format).is_some());
    let (mut column, mut cells) = (layout.column.map(|number| usize::from(number) - 1), Vec::new());
    for (line, mut row) in rows(text)? {
        // A list may have a comma within its dates.
        if column.is_none_or(|at| at == 0) && !is_date(&row[0]) && is_date(&row.join(", ")) {
            row = vec![row.join(", ")];
        }
        let dated = Vec::from_iter((0..row.len()).filter(|&at| is_date(&row[at])));
        if dated.len() > 1 && layout.column.is_none() {
            return Err((
                line,
                "it has several dates: choose the column of the days off with --column".into(),
            ));
        } else if !dated.is_empty() || !cells.is_empty() {
            let at = *column.get_or_insert_with(|| dated[0]);
            cells.push((line, row.get(at).cloned().unwrap_or_default()));
        }
    }
    let read = |format: &&str| Vec::from_iter(cells.iter().map_while(|(_, cell)| date(cell, format)));
    let readings = Vec::from_iter(formats.iter().map(read));
    let most = readings.iter().map(Vec::len).max().unwrap_or(0);
    if let Some((line, cell)) = cells.get(most) {
        let like = if most == 0 {
            "such as 2027-12-24; for another spelling, give --date-format"
        } else {
            "like those above it"
        };
        return Err((*line, format!("{cell:.40?} is not a date {like}")));
    }
    let mut whole = readings.into_iter().filter(|dates| dates.len() == most);
    let dates = whole.next().unwrap_or_default();
    match whole.find_map(|other| (0..most).find(|&at| other[at] != dates[at])).map(|at| &cells[at]) {
        Some((line, cell)) => {
            Err((*line, format!("{cell:?} can be read in two ways: give --date-format, such as %d/%m/%Y")))
        }
        None => Ok(dates),
    }
}

/// Each with its line, but for blank ones and comments.
fn rows(text: &str) -> Result<Vec<(usize, Vec<String>)>, Fault> {
    let lines_with =
        |&delimiter: &u8| text.lines().filter(|line| line.contains(char::from(delimiter))).count();
    let delimiter = b"|,;\t".iter().copied().max_by_key(lines_with).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(delimiter);
    let (mut rows, mut counted, mut line) = (Vec::new(), 0, 1);
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record.map_err(|error| (line, error.to_string()))?;
        // The reader's own position is that of the blank lines before a record.
        let after = record.position().map_or(0, |it| it.byte() as usize);
        let start = text.len() - text[after..].trim_start_matches('\n').len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let row = Vec::from_iter(record.iter().map(|cell| cell.trim().trim_matches(['"', '\'']).to_owned()));
        // A header or a row's number may start with it too.
        let is_comment = row[0].starts_with('#') && !row[0][1..].starts_with(|it: char| it.is_ascii_digit());
        if !is_comment && row.iter().any(|cell| !cell.is_empty()) {
            rows.push((line, row));
        }
    }
    Ok(rows)
}

/// Words or a time may follow it, but no second date: that would be a range.
fn date(cell: &str, format: &str) -> Option<Date> {
    let mut words = cell.split_whitespace();
    let written = Vec::from_iter(words.by_ref().take(format.split_whitespace().count())).join(" ");
    let written = written
        .split_once('T')
        .filter(|(_, time)| time.starts_with("00:00"))
        .map_or(&*written, |(day, _)| day);
    let date = Date::strptime(format, written).ok().filter(|date| (1900..2200).contains(&date.year()));
    date.filter(|_| !words.any(looks_like_a_date))
}

/// So that a wrong one is not taken for a title.
fn looks_like_a_date(cell: &str) -> bool {
    let first = cell.split(['T', ' ']).next().unwrap_or_default();
    let parts = Vec::from_iter(first.split(['-', '/', '.']));
    parts.len() == 3 && parts.iter().all(|part| part.parse::<u16>().is_ok())
}
