//! [`FakeCluster`]: how requests reach the `server`, and the calls with which a test controls it.

mod faults;
mod handle;
mod history;
mod objects;
mod requests;
mod settle;
mod types;
mod watches;

pub use self::handle::FakeCluster;
pub use self::history::Backup;
