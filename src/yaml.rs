//! YAML as Kubernetes reads it.

use serde_json::Value;

/// Every document that is not empty or null. An error names the line and column.
pub fn decode_stream(_text: &str) -> anyhow::Result<Vec<Value>> {
    todo!()
}

/// With sorted keys, as Kubernetes writes it.
pub fn encode(_value: &Value) -> String {
    todo!()
}
