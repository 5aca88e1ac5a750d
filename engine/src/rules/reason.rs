//! The size of the reasons that records hold.

/// Keeps a reason that quotes users' text to a size that every record can afford.
pub(crate) fn shorten(mut reason: String) -> String {
    // The middle goes, since a reason that quotes others has the first cause at its end.
    if reason.len() > 700 {
        reason.replace_range(
            reason.floor_char_boundary(450)..reason.ceil_char_boundary(reason.len() - 245),
            " ... ",
        );
    }
    reason
}
