//! Plain data that every other module shares: what a Tiltfile asks for (the [`Plan`]), what is
//! happening (the [`Snapshot`]) and what a user can ask for (a [`Command`]).

mod api_object;
mod button;
mod clock;
mod cluster;
mod command;
mod compose;
mod details;
mod facts;
mod files;
mod footprint;
mod generated;
mod image;
mod kubernetes;
mod local;
mod name;
mod plan;
mod resource;
mod run;
mod settings;
mod snapshot;
mod sync;
pub mod v1alpha1;
mod workload;

pub use api_object::*;
pub use button::*;
pub use clock::*;
pub use cluster::*;
pub use command::*;
pub use compose::*;
pub use details::*;
pub use files::*;
pub use footprint::*;
pub use generated::*;
pub use image::*;
pub use kubernetes::*;
pub use local::*;
pub use name::*;
pub use plan::*;
pub use resource::*;
pub use run::*;
pub use settings::*;
pub use snapshot::*;
pub use workload::*;
