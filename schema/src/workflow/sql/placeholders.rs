//! Finds the `:name` placeholders in a statement.

use std::ops::Range;

use super::lexer::{Dialect, Token, is_word, masked};

/// The place of each, with its colon. Whatever a `${{ }}` holds counts as one word.
pub(in crate::workflow) fn placeholders(template: &str, dialect: Dialect) -> Vec<Range<usize>> {
    let text = masked(template);
    let found = dialect.scan(&text, 0).filter(|(kind, _)| *kind == Token::Placeholder);
    // After a word, as in the slice `a[1:n]`, a colon is SQL's own.
    found
        .map(|(_, place)| place)
        .filter(|place| place.start == 0 || !is_word(text[place.start - 1]))
        .collect()
}

/// Puts a space after the colon of a label such as `again:loop`, which MySQL's driver takes for a placeholder.
/// The statement's own placeholders are already `?`.
pub(in crate::workflow) fn with_spaced_labels(template: &str) -> String {
    let spaced = |(kind, place): (Token, Range<usize>)| match kind {
        Token::Placeholder => [": ", &template[place.start + 1..place.end]],
        _ => ["", &template[place]],
    };
    Dialect::Mysql.scan(&masked(template), 0).flat_map(spaced).collect()
}

#[cfg(test)]
mod tests {
    use super::{Dialect::*, *};

    fn names(text: &str, dialect: Dialect) -> Vec<&str> {
        placeholders(text, dialect).into_iter().map(|place| &text[place]).collect()
    }

    #[test]
    fn strings_comments_casts_and_expressions_hold_none() {
        let text =
            "select ':a''s :b', \":c\", :yes::date, x[1:n], ${{ {'k':v} }}:d -- :e\n/* :f */ (:größe_2)";
        for dialect in Dialect::ALL {
            assert_eq!(names(text, dialect), [":yes", ":größe_2"], "{dialect:?}");
        }
    }

    #[test]
    fn each_database_has_its_own_quoting() {
        assert_eq!(names(r"'\' :a", Postgres), [":a"]);
        assert_eq!(names(r"E'\' :a' $x$ :b $$ :c $x$ $$:d$$ /* /* */ :e */ a$b$ # :yes", Postgres), [":yes"]);
        assert_eq!(names("'\\' :a' `:b` 1--:yes, @v:=1 # :c\n-- :d", Mysql), [":yes"]);
        assert_eq!(names("[:a] `:b` /* /* */ :yes", Sqlite), [":yes"]);
    }

    #[test]
    fn an_unfinished_text_ends_the_search() {
        for text in ["'", "'\\", "/*", "$a$", "$", ":", "--", "e'", "[", "${{ :"] {
            Dialect::ALL.iter().for_each(|&dialect| assert!(names(text, dialect).is_empty(), "{text}"));
        }
    }
}
