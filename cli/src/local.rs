//! What a gateway leaves on its machine: a data folder, and an address by which its user's commands find it.
//! And what `porpoise login` leaves on a user's.

mod discovery;
mod folder;
pub mod sign_ins;

pub use self::discovery::{Announcement, Target, client_target, last_url, own_folder, sign_in, target, url};
pub use self::folder::{KEY_FILE, TOKEN_FILE, admin_token, create_private, data_folder, keyring};
