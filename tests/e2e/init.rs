//! `kilter init`.
