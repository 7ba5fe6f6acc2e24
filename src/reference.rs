//! Image references, by Docker's rules.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// `docker.io` if none was written.
    pub domain: String,
    /// With `library/` for an official image.
    pub path: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Reference {
    pub fn parse(_text: &str) -> anyhow::Result<Self> {
        todo!()
    }
    /// The name in its short form, without tag or digest. `Display` adds those.
    pub fn name(&self) -> String {
        todo!()
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, _f: &mut std::fmt::Formatter) -> std::fmt::Result {
        todo!()
    }
}
