//! What a gateway leaves on its machine: a data folder, and an address by which its user's commands find it.

mod discovery;
mod folder;

pub use self::discovery::{Announcement, Target, target};
pub use self::folder::{KEY_FILE, TOKEN_FILE, admin_token, create_private, data_folder, keyring};
