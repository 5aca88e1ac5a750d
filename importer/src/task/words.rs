//! Shell text that is no more than a list of words.

use crate::template::{Part, Shape, Template};

pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(super) fn has_output(text: &Template) -> bool {
    text.parts().iter().any(|part| matches!(part, Part::Expression(it) if it.shape == Shape::Unknown))
}

/// The words that a shell would make of it, or `None` if a shell would do more than that.
pub(super) fn split(text: &Template) -> Option<Vec<Template>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Template>, None);
    for part in text.parts() {
        let text = match part {
            Part::Text(text) => text,
            Part::Expression(expression) if expression.shape == Shape::Words && quote.is_none() => {
                return None;
            }
            expression => {
                word.get_or_insert_default().push(expression);
                continue;
            }
        };
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let kept = match (quote, c) {
                (Some(open), _) if c == open => {
                    quote = None;
                    continue;
                }
                (Some('\''), _) => Some(c),
                (_, '\\') if chars.next_if_eq(&'\n').is_some() => continue,
                (None, '\\') => Some(chars.next()?),
                (_, '\\') => chars.next_if(|next| "$`\"\\".contains(*next)).or(Some(c)),
                (_, '$' | '`') => return None,
                (Some(_), _) => Some(c),
                (None, '\'' | '"') => {
                    quote = Some(c);
                    None
                }
                (None, _) if c.is_ascii_whitespace() => {
                    words.extend(word.take());
                    continue;
                }
                (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '*' | '?') => return None,
                (None, '~' | '#') if word.is_none() => return None,
                (None, _) => Some(c),
            };
            word.get_or_insert_default().push_text(&String::from_iter(kept));
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
