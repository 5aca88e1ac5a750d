//! The paths and names of public items that an earlier release had, kept for code written against it.
