//! The flags that give a backup's keys. No secret is an argument, and no message quotes one.

use std::io::{self, IsTerminal};
use std::iter;
use std::path::{Path, PathBuf};

use age::secrecy::SecretString;
use age::{EncryptError, Encryptor, Identity, IdentityFile, Recipient, pq, scrypt, x25519};

use crate::error::{Context, Error, Result};
use crate::flags::{parse, secret};

const PASSPHRASE_VARIABLE: &str = "PORPOISE_BACKUP_PASSPHRASE";
/// The `age` program's own, which takes 256 MiB. The library's would follow the machine's speed at the moment.
const WORK_FACTOR: u8 = 18;
/// The most that the `age` program accepts.
const MAX_WORK_FACTOR: u8 = 22;

#[derive(clap::Args)]
#[command(next_help_heading = "Encryption")]
pub struct EncryptionFlags {
    /// Encrypt to this age public key. May repeat
    #[arg(long = "recipient", env = "PORPOISE_BACKUP_RECIPIENT", value_name = "KEY", value_delimiter = ',')]
    recipients: Vec<String>,
    /// Encrypt to the age public keys in this file, one on each line. May repeat
    #[arg(long = "recipients-file", env = "PORPOISE_BACKUP_RECIPIENTS_FILE", value_name = "FILE")]
    recipients_files: Vec<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Encryption")]
pub struct DecryptionFlags {
    /// A file of age secret keys, as `age-keygen` writes it. May repeat
    #[arg(long = "identity", env = "PORPOISE_RESTORE_IDENTITY", value_name = "FILE")]
    identities: Vec<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(clap::Args)]
struct Passphrase {
    /// Ask for a passphrase, or read it from standard input. PORPOISE_BACKUP_PASSPHRASE can hold it instead
    #[arg(long = "passphrase", env = "PORPOISE_BACKUP_ASK_PASSPHRASE", value_parser = parse::switch(), conflicts_with = "passphrase_file")]
    ask: bool,
    /// Read the passphrase from this file
    #[arg(long, env = "PORPOISE_BACKUP_PASSPHRASE_FILE", value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl EncryptionFlags {
    /// `None` if no key is given.
    pub fn encryptor(&self) -> Result<Option<Encryptor>> {
        let mut recipients = Vec::new();
        for key in &self.recipients {
            recipients
                .push(recipient(key.trim()).map_err(|why| Error::Input(format!("a --recipient {why}")))?);
        }
        for path in &self.recipients_files {
            recipients.extend(recipients_in(path)?);
        }
        let encryptor = match (self.passphrase.read(true)?, &recipients[..]) {
            (None, []) => return Ok(None),
            (None, _) => Encryptor::with_recipients(recipients.iter().map(|it| &**it)),
            (Some(passphrase), []) => {
                let mut recipient = scrypt::Recipient::new(passphrase);
                recipient.set_work_factor(WORK_FACTOR);
                Encryptor::with_recipients(iter::once(&recipient as _))
            }
            (Some(_), _) => {
                return Err(Error::Input(format!(
                    "age takes recipients or a passphrase, and not both: drop one, or unset {PASSPHRASE_VARIABLE}"
                )));
            }
        };
        match encryptor {
            Err(EncryptError::IncompatibleRecipients { .. }) => {
                Err(Error::Input("age cannot mix post-quantum recipients with others".into()))
            }
            made => made.map(Some).context("cannot encrypt the backup"),
        }
    }
}

impl DecryptionFlags {
    pub(super) fn identities(&self) -> Result<Vec<Box<dyn Identity>>> {
        let mut all = Vec::<Box<dyn Identity>>::new();
        for path in &self.identities {
            let wrong = format!("{} is not a file of age secret keys", path.display());
            let file = IdentityFile::from_buffer(secret::file(path)?.as_bytes()).input(&wrong)?;
            let found = file.into_identities().input(&wrong)?;
            if found.is_empty() {
                return Err(Error::Input(format!("{wrong}: it holds none")));
            }
            all.extend(found.into_iter().map(|it| it as Box<dyn Identity>));
        }
        Ok(all)
    }

    pub(super) fn passphrase(&self) -> Result<Vec<Box<dyn Identity>>> {
        let identity = self.passphrase.read(false)?.map(|passphrase| {
            let mut identity = scrypt::Identity::new(passphrase);
            identity.set_max_work_factor(MAX_WORK_FACTOR);
            Box::new(identity) as Box<dyn Identity>
        });
        Ok(identity.into_iter().collect())
    }
}

impl Passphrase {
    /// One that `is_new` is typed twice.
    fn read(&self, is_new: bool) -> Result<Option<SecretString>> {
        let text = if let Some(path) = &self.passphrase_file {
            secret::file(path)?
        } else if self.ask {
            let typed = secret::value("the passphrase", None)?;
            if is_new && io::stdin().is_terminal() && secret::value("the passphrase, again", None)? != typed {
                return Err(Error::Input("the two passphrases differ".into()));
            }
            typed
        } else if let Some(value) = std::env::var_os(PASSPHRASE_VARIABLE) {
            value.into_string().map_err(|_| Error::Input(format!("{PASSPHRASE_VARIABLE} is not UTF-8")))?
        } else {
            return Ok(None);
        };
        // The `age` program's prompt takes one line.
        if text.is_empty() || text.contains(['\n', '\r']) {
            return Err(Error::Input("the passphrase must be one line, and not empty".into()));
        }
        Ok(Some(text.into()))
    }
}

#[expect(
    deprecated,
    reason = "classic keys are what `age-keygen` makes, and all that many installed `age` programs take"
)]
fn recipient(key: &str) -> std::result::Result<Box<dyn Recipient>, &'static str> {
    if let Ok(classic) = key.parse::<x25519::Recipient>() {
        Ok(Box::new(classic))
    } else if let Ok(post_quantum) = key.parse::<pq::Recipient>() {
        Ok(Box::new(post_quantum))
    } else if key.starts_with("AGE-SECRET-KEY-") {
        Err("is a secret key: give its public key, which `age-keygen -y` prints")
    } else {
        Err("is not an age public key, as `age-keygen` prints it: SSH keys and plugins' keys are not taken")
    }
}

fn recipients_in(path: &Path) -> Result<Vec<Box<dyn Recipient>>> {
    let (text, name) = (secret::file(path)?, path.display());
    let keys =
        text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let parsed = keys.map(|(key, line)| {
        recipient(key).map_err(|why| Error::Input(format!("line {line} of {name} {why}")))
    });
    match parsed.collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => Err(Error::Input(format!("{name} holds no public key"))),
        recipients => Ok(recipients),
    }
}
