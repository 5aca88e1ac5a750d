//! Compresses and encrypts a backup as it is written.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use age::{Encryptor, stream::StreamWriter};

/// What a file's name promises.
#[derive(Debug, PartialEq)]
pub struct Named {
    pub compressed: bool,
    pub encrypted: bool,
}

impl Named {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let endings = name.rsplit('.').take(name.matches('.').count());
        let endings = Vec::from_iter(endings.take_while(|ending| matches!(*ending, "zst" | "zstd" | "age")));
        Self { compressed: endings.iter().any(|it| *it != "age"), encrypted: endings.contains(&"age") }
    }
}

/// A writer whose output is whole only after `finish`.
pub trait Finish: Write + Send {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

impl Finish for File {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.sync_all()
    }
}

impl Finish for StreamWriter<Box<dyn Finish>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        StreamWriter::finish(*self)?.finish()
    }
}

impl Finish for zstd::Encoder<'static, Box<dyn Finish>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        zstd::Encoder::finish(*self)?.finish()
    }
}

/// Takes a plain backup. Once it has been finished, the file is on disk.
pub fn writer(file: File, compress: bool, encryptor: Option<Encryptor>) -> io::Result<Box<dyn Finish>> {
    let mut writer: Box<dyn Finish> = Box::new(file);
    if let Some(encryptor) = encryptor {
        writer = Box::new(encryptor.wrap_output(writer)?);
    }
    if compress {
        let mut encoder = zstd::Encoder::new(writer, zstd::DEFAULT_COMPRESSION_LEVEL)?;
        // For `zstd --test`.
        encoder.include_checksum(true)?;
        writer = Box::new(encoder);
    }
    Ok(writer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_a_name_promises_anything() {
        for (name, compressed, encrypted) in [
            ("a.zst", true, false),
            ("a.backup.age", false, true),
            ("A.ZST.Age", true, true),
            ("a.zst/age", false, false),
            ("a.age.backup", false, false),
        ] {
            assert_eq!(Named::of(Path::new(name)), Named { compressed, encrypted }, "{name}");
        }
    }
}
