use anyhow::Result;
use clap::Args;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    full_name,
    output::{Format, HELP, relaxed},
    selection::{Matches, Query, Selection},
};
use crate::{
    api::Client,
    cli::{flags::Global, say},
    formats::jsonpath::Template,
    support::children::{Change, diff},
};

/// Print API objects, as `tilt get` does: `get uiresources -o json`.
#[derive(Args)]
pub struct Get {
    #[command(flatten)]
    selection: Selection,
    #[arg(short, long, help = HELP, value_name = "FORMAT")]
    output: Option<Format>,
    /// Order them by this JSON path.
    #[arg(long, value_parser = relaxed, value_name = "PATH")]
    sort_by: Option<Template>,
    /// Go on printing each object that changes.
    #[arg(short, long)]
    watch: bool,
    /// As --watch, without printing the objects first.
    #[arg(long)]
    watch_only: bool,
    /// Leave out a table's first line.
    #[arg(long)]
    no_headers: bool,
    /// A name that matches nothing is no error.
    #[arg(long)]
    ignore_not_found: bool,
}

impl Get {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (queries, format) =
            (self.selection.queries()?, self.output.clone().unwrap_or_default());
        let mut client = global.client().await?;
        let (mut matches, _) = fetch_changes(&mut client, &queries).await?;
        if let Some(path) = &self.sort_by {
            matches
                .found
                .sort_by_cached_key(|it| (path.render(it).parse::<i64>().ok(), path.render(it)));
        }
        let watching = self.watch || self.watch_only;
        let is_single = matches!(&queries[..], [one] if one.names.len() == 1);
        let silent =
            matches.found.is_empty() && (self.ignore_not_found || !matches.missing.is_empty());
        if !self.watch_only && !silent {
            format.print(matches.found.clone(), !is_single && !watching, !self.no_headers)?;
            if matches.found.is_empty() && self.output.is_none() && !watching {
                say("No resources found");
            }
        }
        if !self.ignore_not_found {
            matches.check()?;
        }
        let by_name =
            |objects: Vec<_>| objects.into_iter().map(|object| (full_name(&object), object));
        let mut known: IndexMap<_, _> = by_name(matches.found).collect();
        // The watch ends when the instance does.
        while watching && client.await_change().await.is_ok() {
            let Ok((matches, changed)) = fetch_changes(&mut client, &queries).await else { break };
            let before = changed.iter().unique().filter_map(|name| known.get_key_value(name));
            for change in diff(before, by_name(matches.found)) {
                let object = match change {
                    Change::Delete(name) => known.swap_remove(&name).unwrap_or_default(),
                    Change::Create(name, object) | Change::Update(name, object) => {
                        known.insert(name, object.clone());
                        object
                    }
                };
                if let Format::Yaml = format {
                    crate::cli::print("---")?;
                }
                format.print(vec![object], false, false)?;
            }
        }
        Ok(())
    }
}

/// The selected objects that have changed since the last call, and the full name of each that has
/// changed or gone, selected or not.
async fn fetch_changes(client: &mut Client, queries: &[Query]) -> Result<(Matches, Vec<String>)> {
    let (mut matches, mut changed) = (Matches::default(), Vec::new());
    for (watch, query) in queries.iter().enumerate() {
        let listing = client.list_changes(watch, query.of.kind, &query.names).await?;
        query.pick(&listing.items, &mut matches);
        changed.extend(listing.items.iter().chain(&listing.gone).map(full_name));
    }
    Ok((matches, changed))
}
