//! All talk with the API server.

mod api;
pub mod certificates;
mod connect;
mod events;
mod lookups;
mod recent;
mod rescue;
mod view;
mod watch;

pub use self::api::{Api, ApiError, Resource};
pub use self::connect::Access;
pub use self::events::Events;
pub use self::lookups::{Lookups, VolumeObject};
pub use self::rescue::{Rescue, Softened};
pub use self::view::View;
