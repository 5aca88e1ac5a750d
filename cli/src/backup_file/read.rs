//! Decrypts and decompresses a backup as it is read. Its first bytes say what it needs, whatever its name.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;

use age::{DecryptError, Decryptor, armor::ArmoredReader};
use porpoise_schema::backup::Wrapping;

use super::keys::DecryptionFlags;
use crate::error::{Context, Error, Result, with_causes};

type Reader = Box<dyn Read + Send>;

/// Gives the plain backup. An error in reading that is for [`unreadable`].
pub fn open(path: &Path, keys: &DecryptionFlags) -> Result<Reader> {
    let name = &path.display().to_string();
    if path.is_dir() {
        return Err(Error::Input(format!("cannot read {name}: it is a folder")));
    }
    let file = File::open(path).input(format_args!("cannot read {name}"))?;
    let (mut wrapping, mut reader) = peek(Box::new(file)).input(format_args!("cannot read {name}"))?;
    if wrapping == Some(Wrapping::Age) {
        (wrapping, reader) = peek(decrypt(reader, name, keys)?).map_err(|error| unreadable(name, &error))?;
    }
    if wrapping == Some(Wrapping::Zstd) {
        reader = Box::new(zstd::Decoder::new(reader).context("cannot set up zstd")?);
    }
    Ok(reader)
}

pub fn unreadable(name: &str, error: &io::Error) -> Error {
    let cause = with_causes(error);
    Error::Input(match error.kind() {
        _ if error.raw_os_error().is_some() => format!("cannot read {name}: {cause}"),
        ErrorKind::UnexpectedEof => format!("{name} is cut off"),
        // age cannot tell a part that is cut from one that is changed.
        _ => format!("{name} is damaged or cut off: {cause}"),
    })
}

fn peek(mut reader: Reader) -> io::Result<(Option<Wrapping>, Reader)> {
    let mut start = Vec::new();
    reader.by_ref().take(Wrapping::TOLD_WITHIN).read_to_end(&mut start)?;
    Ok((Wrapping::of(&start), Box::new(Cursor::new(start).chain(reader))))
}

fn decrypt(reader: Reader, name: &str, keys: &DecryptionFlags) -> Result<Reader> {
    let refused = |why: &str| Error::Input(format!("{name} {why}"));
    let damaged = |error| match error {
        DecryptError::Io(error) => unreadable(name, &error),
        DecryptError::UnknownFormat => refused("is damaged, or from a later version of age"),
        DecryptError::ExcessiveWork { .. } => {
            refused("is damaged, or its passphrase takes over 4 GiB to check")
        }
        _ => refused("is damaged: its age header is not valid"),
    };
    let decryptor = Decryptor::new_buffered(ArmoredReader::new(reader)).map_err(damaged)?;
    let (identities, missing, wrong) = match decryptor.is_scrypt() {
        true => (
            keys.passphrase()?,
            "is encrypted with a passphrase: give --passphrase or --passphrase-file",
            "does not open with this passphrase",
        ),
        false => (
            keys.identities()?,
            "is encrypted to a public key: give its secret key with --identity FILE",
            "does not open with any key of --identity",
        ),
    };
    if identities.is_empty() {
        return Err(refused(missing));
    }
    match decryptor.decrypt(identities.iter().map(|it| &**it)) {
        Ok(reader) => Ok(Box::new(reader)),
        Err(DecryptError::NoMatchingKeys | DecryptError::DecryptionFailed) => Err(refused(wrong)),
        Err(error) => Err(damaged(error)),
    }
}
