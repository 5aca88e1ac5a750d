//! The rules for a list of files that are placed in a task's folder.

use std::collections::BTreeSet;

use porpoise_schema::{Digest, record::File};

/// Sorts the files by path, so that the same ones always make the same list.
pub(crate) fn check(mut files: Vec<File>, max_files: usize, max_path: usize) -> Result<Vec<File>, String> {
    if files.len() > max_files {
        return Err(format!("it lists {} files; the limit is {max_files}", files.len()));
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    let mut paths = BTreeSet::new();
    for File { path, digest, .. } in &files {
        let stays_inside = path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        if !stays_inside || path.contains('\0') || path.len() > max_path {
            return Err(format!("{path:?} is not a plain relative path of at most {max_path} bytes"));
        }
        let is_under_a_file = path.match_indices('/').any(|(slash, _)| paths.contains(&path[..slash]));
        if is_under_a_file || !paths.insert(path.as_str()) {
            return Err(format!("{path:?} clashes with another file"));
        }
        Digest::try_from(digest.as_slice()).map_err(|error| format!("{path:?}: {error}"))?;
    }
    Ok(files)
}
