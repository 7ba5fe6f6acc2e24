use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Name;

/// A `UIButton`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub name: String,
    pub text: String,
    /// The resource that shows the button. `None` for a global button.
    pub resource: Option<Name>,
    pub disabled: bool,
    pub requires_confirmation: bool,
    pub inputs: Vec<Input>,
    /// The commands of its last press have yet to end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_running: bool,
    /// When it was last pressed and what went wrong, if something did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<(Timestamp, String)>,
}

impl Button {
    /// Its failure, in words that name it.
    pub fn trouble(&self) -> Option<String> {
        self.failure.as_ref().map(|(_, why)| format!("[{}] failed: {why}", self.text))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub label: String,
    pub field: Field,
}

/// The kind of an input, with its current value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Field {
    Text { value: String, placeholder: String },
    Bool(bool),
    Choice { choices: Vec<String>, chosen: usize },
    Hidden(String),
}
