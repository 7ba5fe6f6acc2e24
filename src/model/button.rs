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
