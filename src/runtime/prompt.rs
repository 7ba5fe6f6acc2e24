//! What a credential plugin writes to stderr goes to the main Tiltfile's log. While the plugin runs
//! it is in the snapshot too, since it may ask the user to do something.

use std::io;

use itertools::Itertools;
use tokio::sync::watch;

use crate::{
    k8s::Prompts,
    logs::{Source, Store, Stream},
    model::Name,
};

/// The snapshot gets no more once it has this many bytes.
const MAX_SHOWN: usize = 1024;

pub type Shown = watch::Sender<Option<String>>;

struct Prompt {
    store: Store,
    log: Stream,
    said: Vec<u8>,
    shown: Shown,
}

pub fn prompts(store: Store, shown: Shown) -> Prompts {
    Prompts::new(move || {
        let log = store.log(&Name::tiltfile(), Source::Build).stream();
        Box::new(Prompt { store: store.clone(), log, said: Vec::new(), shown: shown.clone() })
    })
}

impl io::Write for Prompt {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.log.write(bytes);
        if self.said.len() < MAX_SHOWN {
            self.said.extend(bytes);
            let text = self.store.scrub(&String::from_utf8_lossy(&self.said));
            self.shown.send_replace(Some(text.split_whitespace().join(" ")));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        self.shown.send_replace(None);
    }
}
