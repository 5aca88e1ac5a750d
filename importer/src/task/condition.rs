//! The JavaScript of a SWITCH, as far as it is comparisons and logic.

use crate::export::ParamKind;
use crate::scope::{Scope, name_after};
use crate::template::literal;

const MAX_BYTES: usize = 2000;
/// It bounds the depth of the parser.
const MAX_OPENINGS: usize = 128;

/// The code of a value, by its type in JavaScript.
enum Term {
    Text(String),
    Number(String),
    Truth(String),
}

enum Stop {
    /// DolphinScheduler's own evaluation throws, which counts as false.
    Throws(&'static str),
    Beyond,
}

struct Parser<'p, 'a> {
    rest: &'p str,
    scope: &'p mut Scope<'a>,
    /// What must hold for the text to have been JavaScript at all.
    guards: indexmap::IndexSet<String>,
}

/// The code of a boolean, which is true when the condition yields `true`.
pub(super) fn translate(condition: &str, scope: &mut Scope) -> Result<String, String> {
    let text = condition.replace('\'', "\"");
    let mut parser = Parser { rest: text.trim().trim_end_matches(';'), scope, guards: Default::default() };
    let term = if text.len() > MAX_BYTES || text.matches(['(', '!']).count() > MAX_OPENINGS {
        Err(Stop::Beyond)
    } else {
        parser.logic(0)
    };
    let never = match term {
        Ok(Term::Truth(code)) if parser.rest.is_empty() => {
            return Ok(Vec::from_iter(parser.guards.into_iter().chain([code])).join(" and "));
        }
        Ok(_) if parser.rest.is_empty() => "it yields no boolean",
        Err(Stop::Throws(why)) => why,
        _ if text.trim().is_empty() => "it is empty",
        _ => return Err(format!("its condition `{}` is more than comparisons and logic", condition.trim())),
    };
    scope.notes.differs(format!("the condition `{}` never holds, since {never}", condition.trim()));
    Ok("false".into())
}

impl Parser<'_, '_> {
    fn take(&mut self, signs: &[&'static str]) -> Option<&'static str> {
        let sign = signs.iter().find(|sign| self.rest.starts_with(**sign))?;
        self.rest = self.rest[sign.len()..].trim_start();
        Some(sign)
    }

    /// `||` at level 0, and `&&` at level 1.
    fn logic(&mut self, level: usize) -> Result<Term, Stop> {
        let (sign, word) = [("||", " or "), ("&&", " and ")][level];
        let operand = |parser: &mut Self| if level == 0 { parser.logic(1) } else { parser.comparison() };
        let mut terms = vec![operand(self)?];
        while self.take(&[sign]).is_some() {
            terms.push(operand(self)?);
        }
        if terms.len() == 1 {
            return Ok(terms.remove(0));
        }
        let truth = |term| if let Term::Truth(code) = term { Ok(code) } else { Err(Stop::Beyond) };
        Ok(Term::Truth(format!(
            "({})",
            terms.into_iter().map(truth).collect::<Result<Vec<_>, _>>()?.join(word)
        )))
    }

    fn comparison(&mut self) -> Result<Term, Stop> {
        let left = self.operand()?;
        let Some(sign) = self.take(&["===", "!==", "==", "!=", "<=", ">=", "<", ">"]) else {
            return Ok(left);
        };
        let (right, is_strict, sign) = (self.operand()?, sign.len() == 3, &sign[..sign.len().min(2)]);
        Ok(Term::Truth(match (left, right) {
            // JavaScript orders two texts by their letters even if they spell numbers, which after a letter none does.
            (Term::Text(left), Term::Text(right)) if sign.starts_with(['<', '>']) => {
                format!("(\"t\" ~ {left}) {sign} (\"t\" ~ {right})")
            }
            (Term::Text(left), Term::Text(right)) | (Term::Number(left), Term::Number(right)) => {
                format!("{left} {sign} {right}")
            }
            (Term::Truth(left), Term::Truth(right)) if sign == "==" && right == "true" => left,
            (Term::Truth(left), Term::Truth(right)) => format!("({left}) {sign} ({right})"),
            _ if is_strict => (sign == "!=").to_string(),
            (left, right) => loosely(left, sign, right),
        }))
    }

    fn operand(&mut self) -> Result<Term, Stop> {
        match self.take(&["!", "(", "true", "false"]) {
            Some("!") => Ok(Term::Truth(match self.operand()? {
                Term::Text(code) | Term::Number(code) | Term::Truth(code) => format!("(not ({code}))"),
            })),
            Some("(") => self.logic(0).and_then(|inner| self.take(&[")"]).map(|_| inner).ok_or(Stop::Beyond)),
            Some(truth) => Ok(Term::Truth(truth.into())),
            None => {
                let (term, length) = self.atom()?;
                self.rest = self.rest[length..].trim_start();
                Ok(term)
            }
        }
    }

    /// A parameter, a string or a number, and its length.
    fn atom(&mut self) -> Result<(Term, usize), Stop> {
        if let Some(name) = self.rest.strip_prefix('$').and_then(name_after) {
            return Ok((self.parameter(name)?.0, name.len() + 3));
        }
        if let Some(inside) = self.rest.strip_prefix('"') {
            let text = inside.split_once('"').map(|(text, _)| text).filter(|text| !text.contains('\\'));
            let text = text.ok_or(Stop::Beyond)?;
            let term =
                match text.strip_prefix('$').and_then(name_after).filter(|name| name.len() + 3 == text.len())
                {
                    Some(name) => match self.parameter(name)? {
                        (Term::Text(_), _) => {
                            return Err(Stop::Throws("DolphinScheduler puts its own quotes around a text"));
                        }
                        (_, text) => Term::Text(text),
                    },
                    None if text.contains("${") => return Err(Stop::Beyond),
                    None => Term::Text(literal(text)),
                };
            return Ok((term, text.len() + 2));
        }
        let length = self
            .rest
            .bytes()
            .enumerate()
            .take_while(|&(at, it)| it.is_ascii_digit() || it == b'.' || (at, it) == (0, b'-'));
        let length = length.count();
        let number: f64 = self.rest[..length].parse().map_err(|_| Stop::Beyond)?;
        Ok((Term::Number(number.to_string()), length))
    }

    /// Its value by its declared type, and the code of its text. Here an upstream output beats all others.
    fn parameter(&mut self, name: &str) -> Result<(Term, String), Stop> {
        let own = self.scope.value(name);
        let value = self
            .scope
            .output(name, own.as_ref())
            .or(own)
            .ok_or(Stop::Throws("it names an unknown parameter"))?;
        let text = value.template.code();
        let term = match value.kind {
            ParamKind::Integer | ParamKind::Float => {
                self.guards.insert(format!("{text} is numeric"));
                Term::Number(format!("{text} | float"))
            }
            ParamKind::Boolean => {
                self.guards.insert(format!("{text} in [\"true\", \"false\"]"));
                Term::Truth(format!("{text} == \"true\""))
            }
            _ => Term::Text(text.clone()),
        };
        Ok((term, text))
    }
}

/// Values of two types are compared as numbers. An empty text is 0, and any other that is no number equals nothing.
fn loosely(left: Term, sign: &str, right: Term) -> String {
    let mut guard = String::new();
    let [left, right] = [left, right].map(|term| match term {
        Term::Number(code) => code,
        Term::Truth(code) => format!("({code}) | int"),
        Term::Text(code) => {
            guard = format!("({code} or \"0\") is numeric and ");
            format!("({code} or \"0\") | float")
        }
    });
    if sign == "!=" {
        format!("(not ({guard}{left} == {right}))")
    } else {
        format!("({guard}{left} {sign} {right})")
    }
}
