//! Declares the shapes of a file. One declaration gives the reader, its hints and the JSON Schema, whose
//! descriptions are the declaration's comments.

/// Declares a mapping with fixed keys. A key that is absent, or whose value was refused, is `None`. With
/// `..field: Type`, the keys of another declaration come first.
macro_rules! keys {
    ($(#[$meta:meta])* $name:ident { $(..$part:ident: $part_type:ty,)? $($(#[doc = $doc:literal])* $key:ident: $type:ty,)* }) => {
        #[derive(Default, schemars::JsonSchema)]
        #[schemars(deny_unknown_fields, extend("patternProperties" = { "^(x-|\\$schema$)": true }))]
        $(#[$meta])*
        pub(crate) struct $name {
            $(#[schemars(flatten)] pub $part: $part_type,)?
            $($(#[doc = $doc])* pub $key: Option<$type>,)*
        }

        const _: () = {
            use $crate::workflow::syntax::{self, Entry, Node, Read, Report};

            impl syntax::Keys for $name {
                fn names() -> Vec<&'static str> {
                    [$(<$part_type as syntax::Keys>::names(),)? vec![$(stringify!($key).trim_start_matches("r#")),*]].concat()
                }

                fn read_entry(&mut self, entry: &Entry, report: &mut Report) -> bool {
                    $(if &*entry.key == stringify!($key).strip_prefix("r#").unwrap_or(stringify!($key)) {
                        self.$key = Read::read(&entry.value, report);
                        return true;
                    })*
                    false $(|| syntax::Keys::read_entry(&mut self.$part, entry, report))?
                }
            }

            impl Read for $name {
                fn read(node: &Node, report: &mut Report) -> Option<Self> {
                    syntax::read_keys(node, report)
                }
            }
        };
    };
}

/// Declares a value that is written in full as a mapping, or for short as anything else.
macro_rules! form {
    ($name:ident { Full($full:ty), $(#[$meta:meta])* $short:ident($(#[$inner:meta])* $type:ty) $(,)? }) => {
        #[derive(schemars::JsonSchema)]
        #[schemars(untagged, inline)]
        pub(crate) enum $name {
            Full($full),
            $(#[$meta])* $short($(#[$inner])* $type),
        }

        const _: () = {
            use $crate::workflow::syntax::{Content, Node, Read, Report};

            impl Read for $name {
                fn read(node: &Node, report: &mut Report) -> Option<Self> {
                    match node.content {
                        Content::Mapping(_) => Read::read(node, report).map(Self::Full),
                        _ => Read::read(node, report).map(Self::$short),
                    }
                }
            }
        };
    };
}

/// Lets a type be read from one of a fixed set of words, each paired with its value.
macro_rules! choices {
    ($type:ty: $($word:literal => $variant:ident),+ $(,)?) => {
        choices!($type = [$(($word, Self::$variant)),+]);
    };
    ($type:ty = $choices:expr) => {
        const _: () = {
            use $crate::workflow::syntax::{Node, Read, Report, choice};

            impl Read for $type {
                fn read(node: &Node, report: &mut Report) -> Option<Self> {
                    choice(node, &$choices, report)
                }
            }
        };
    };
}

/// For keys that are only ever part of another declaration, which says itself what other keys are allowed.
pub(crate) fn as_part(schema: &mut schemars::Schema) {
    schema.remove("patternProperties");
}

pub(crate) use {choices, form, keys};
