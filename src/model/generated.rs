use serde::{Deserialize, Serialize};

use super::ObjectId;

/// What one Helm chart generates anew on each render, and where in its objects that is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Generated {
    /// Each once, however many fields hold it.
    pub values: Vec<GeneratedValue>,
    /// Secrets come first, since their values are the ones that others copy.
    pub holders: Vec<Holder>,
}

/// It differs after every reload, so it is never the reason to deploy again.
impl PartialEq for Generated {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GeneratedValue {
    /// As this render has it.
    pub text: String,
    pub role: Role,
}

/// How a generated value depends on others, which are named by their place in the list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// A password, a lone key or a time.
    Independent,
    /// A certificate or its key. Those of one chart are all kept, or all renewed.
    Certificate,
    /// Part of an object's name or of a pod template's metadata, or the hash of a password that may
    /// have been edited. Never kept.
    Fresh,
    Base64 {
        before: String,
        of: usize,
        after: String,
    },
    Sha256(usize),
    Bcrypt(usize),
    /// It restarts pods when their configuration changes: these values, or the `rest` of it.
    Checksum {
        of: Vec<usize>,
        rest: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub id: ObjectId,
    pub fields: Vec<GeneratedField>,
}

/// A string or number in an object that is generated, wholly or in part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GeneratedField {
    pub at: FieldPath,
    pub pieces: Vec<Piece>,
    /// A digest of how each of its values is made, as far as that is known.
    pub generators: Vec<String>,
    /// If it has a bcrypt hash, a digest of what the chart hashes. Only that shows an edited password.
    pub hashed: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldPath {
    /// An item of a list goes by its `name` if it has one, and else by its index.
    pub steps: Vec<String>,
    /// Whether the object holds the text in base64.
    pub base64: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Fixed(String),
    /// An index into [`Generated::values`].
    Value(usize),
}
