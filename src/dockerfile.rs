//! The images that a Dockerfile names.

use crate::reference::Reference;

/// What `FROM` and `COPY --from` name, less stages and `scratch`, with `ARG`s expanded.
pub fn images(_text: &str, _build_args: &[(String, String)]) -> anyhow::Result<Vec<Reference>> {
    todo!()
}
