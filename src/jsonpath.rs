//! kubectl's JSONPath templates.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Template;

impl Template {
    pub fn parse(_text: &str) -> anyhow::Result<Self> {
        todo!()
    }
    /// What `kubectl get -o jsonpath=...` prints, `range` and all. Missing keys give nothing.
    pub fn render(&self, _value: &Value) -> String {
        todo!()
    }
    /// JSON pointers to what it matches.
    pub fn pointers(&self, _value: &Value) -> Vec<String> {
        todo!()
    }
}
