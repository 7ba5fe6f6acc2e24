//! The conclusion as workflow commands, which GitHub Actions shows as annotations of the job.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use itertools::Itertools;

use super::{
    Conclusion, cut,
    excerpt::{excerpt, locations},
};
use crate::logs::{Inert, Reader, plain};

const LINES: usize = 15;

/// One for each resource that failed, and one for a timeout or a dead end. Each goes to the first
/// line of the `repository` that the failure names.
pub fn annotations(
    conclusion: &Conclusion,
    logs: &Reader,
    repository: Option<&Path>,
    out: &mut impl Write,
) -> io::Result<()> {
    let Err(why) = &conclusion.result else { return Ok(()) };
    let (failures, snapshot) = (&conclusion.judge.failures, &conclusion.snapshot);
    let repository = repository.and_then(|path| path.canonicalize().ok());
    let inside = |(file, line): (PathBuf, u32)| {
        Some((file.canonicalize().ok()?.strip_prefix(repository.as_ref()?).ok()?.to_owned(), line))
    };
    for (name, failure) in failures {
        let resource = snapshot.resource(name);
        let lines = resource.map(|it| excerpt(logs, it, LINES)).unwrap_or_default();
        let place = resource.and_then(|it| {
            locations(&lines, it, snapshot.instance.project()).into_iter().find_map(inside)
        });
        let repeats = |line: &str| failure.lines().any(|it| !it.is_empty() && line.ends_with(it));
        let output = lines.iter().filter(|line| !repeats(line)).map(|it| cut(it)).join("\n");
        annotate(out, &format!("{name} failed"), place, &format!("{}\n\n{output}", cut(failure)))?;
    }
    if conclusion.cut_short || failures.is_empty() {
        annotate(out, "kilter did not finish", None, why)?;
    }
    Ok(())
}

fn annotate(
    out: &mut impl Write,
    title: &str,
    place: Option<(PathBuf, u32)>,
    message: &str,
) -> io::Result<()> {
    let data = |text: &str| text.lines().map(|line| plain(line).replace('%', "%25")).join("%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = place
        .map(|(file, line)| format!("file={},line={line},", property(&file.to_string_lossy())));
    let (place, title, message) =
        (place.unwrap_or_default(), property(title), data(message.trim()));
    out.write_all(b"::")?;
    // The runner copies the message into the job's log, where `##[` is markup.
    Inert::new(out, true).write_all(format!("error {place}title={title}::{message}\n").as_bytes())
}
