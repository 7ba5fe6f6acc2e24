//! `kilter mcp` and `wait --json`.
