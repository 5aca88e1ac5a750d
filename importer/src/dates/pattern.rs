//! Java's date patterns, as `strftime` formats.

use crate::template::{Shape, Template, literal};

pub(super) struct Pattern(Vec<Piece>);

enum Piece {
    Literal(char),
    /// A directive, and the number of digits that it always gives, if there is one.
    Field(&'static str, Option<usize>),
}

fn field(letter: char, count: usize) -> Option<Piece> {
    let digits = |directive, width| Piece::Field(directive, Some(width));
    let varying = |directive| Piece::Field(directive, None);
    Some(match (letter, count) {
        // `Y` is the year of the week, which depends on the server's locale. It is written for `y` by mistake.
        ('y' | 'Y', 2) => digits("%y", 2),
        ('y' | 'Y', ..=4) => digits("%Y", 4),
        ('M', 2) => digits("%m", 2),
        ('d', 2) => digits("%d", 2),
        ('H', 2) => digits("%H", 2),
        ('h', 2) => digits("%I", 2),
        ('m', 2) => digits("%M", 2),
        ('s', 2) => digits("%S", 2),
        ('S', 3) => digits("%3f", 3),
        ('D', 3) => digits("%j", 3),
        ('u', 1) => digits("%u", 1),
        ('M', 1) => varying("%-m"),
        ('d', 1) => varying("%-d"),
        ('H', 1) => varying("%-H"),
        ('h', 1) => varying("%-I"),
        ('m', 1) => varying("%-M"),
        ('s', 1) => varying("%-S"),
        ('D', 1) => varying("%-j"),
        ('D', 2) => varying("%02j"),
        ('M', 3) => varying("%b"),
        ('M', _) => varying("%B"),
        ('E', ..=3) => varying("%a"),
        ('E', _) => varying("%A"),
        ('a', 1) => varying("%p"),
        ('Z', ..=3) => varying("%z"),
        _ => return None,
    })
}

impl Pattern {
    pub fn read(text: &str) -> Option<Self> {
        let (mut pieces, mut is_quoted) = (Vec::new(), false);
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&'\'').is_none() => is_quoted = !is_quoted,
                _ if is_quoted || !c.is_ascii_alphabetic() => pieces.push(Piece::Literal(c)),
                _ => pieces.push(field(c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count())?),
            }
        }
        (!is_quoted && !pieces.is_empty()).then_some(Self(pieces))
    }

    pub fn format(&self, time: &str) -> Template {
        let format: String = self.0.iter().map(Piece::directive).collect();
        if self.0.iter().all(|piece| matches!(piece, Piece::Literal(_))) {
            return Template::text(&format.replace("%%", "%"));
        }
        let is_harmless = |piece: &Piece| match piece {
            Piece::Literal(c) => c.is_alphanumeric() || "_.:/-".contains(*c),
            Piece::Field(directive, _) => *directive != "%z",
        };
        let is_word = format.starts_with('%') && !format.contains("..") && !format.contains("--");
        let shape = match self.0.iter().all(is_harmless) {
            true if is_word => Shape::Word,
            _ if format.contains(char::is_whitespace) => Shape::Words,
            _ => Shape::Unknown,
        };
        Template::expression(format!("{time} | date({})", literal(&format)), shape)
    }

    /// The code of the Unix time that its 14 digits spell, read as `yyyyMMddHHmmss`.
    pub fn timestamp(&self, time: &str) -> Option<String> {
        let mut joints =
            [(4, "-"), (6, "-"), (8, "T"), (10, ":"), (12, ":"), (14, "")].into_iter().peekable();
        let (mut format, mut digits) = (String::new(), 0);
        for piece in &self.0 {
            digits += match piece {
                Piece::Literal(c) => c.is_ascii_digit().then_some(1)?,
                Piece::Field(_, width) => (*width)?,
            };
            format += &piece.directive();
            format.extend(joints.next_if(|&(after, _)| after == digits).map(|(_, joint)| joint));
        }
        let rewritten =
            if format == "%Y-%m-%dT%H:%M:%S" { String::new() } else { format!(" | date(\"{format}\")") };
        (digits == 14 && joints.peek().is_none()).then(|| format!("{time}{rewritten} | date(\"%s\")"))
    }
}

impl Piece {
    fn directive(&self) -> String {
        match self {
            Self::Literal('%') => "%%".into(),
            Self::Literal(c) => c.to_string(),
            Self::Field(directive, _) => (*directive).into(),
        }
    }
}
