//! Docker Compose. The real tool reads projects and creates containers; what it has created is
//! followed and removed through Docker's API, which costs no process and needs no Compose file.
//!
//! A service goes in, and its containers' state and output come out. Services that are started
//! together share one call of Compose, and a container's end is reported only after all its output.

mod batch;
mod config;
mod containers;
mod events;
mod exec;
mod follow;
mod inspect;
mod isolation;
mod orphans;
mod progress;
mod published;
mod remove;
mod replaced;
mod restart;
mod sharing;
mod sources;
mod status;
mod synced;
mod tail;
mod tool;
mod up;

use std::{collections::HashMap, sync::Arc};

pub use config::{Config, base_images, config};
pub use isolation::{Existing, isolate, pin, published_ports};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
pub use tool::version;

use crate::{image, process::Transport};

/// Cheap to clone.
#[derive(Clone)]
pub struct Compose {
    engine: image::Docker,
    events: Arc<events::Events>,
    batches: Arc<batch::Batches>,
    listings: Arc<containers::Listings>,
    cursors: Arc<tail::Cursors>,
    started: Arc<replaced::Started>,
    /// By project: whether its orphans have been dealt with.
    swept: Arc<Mutex<HashMap<String, Arc<OnceCell<()>>>>>,
}

impl Compose {
    /// What a container logged before this call is not shown.
    pub fn new(engine: image::Docker) -> Self {
        let events = Arc::new(events::Events::new(engine.api().clone()));
        Self {
            engine,
            events,
            batches: Arc::default(),
            listings: Arc::default(),
            cursors: Arc::default(),
            started: Arc::default(),
            swept: Arc::default(),
        }
    }

    fn api(&self) -> &bollard::Docker {
        self.engine.api()
    }

    pub fn transport(&self) -> Arc<dyn Transport> {
        Arc::new(self.clone())
    }
}
