//! The serving certificate: from files, or issued by an authority of our own.

mod bundle;
mod issue;
mod pem;
mod self_issued;
mod serving;
mod trust;

pub use self::self_issued::SelfIssued;
pub use self::serving::{Certificate, read_files};
pub use self::trust::Registration;
