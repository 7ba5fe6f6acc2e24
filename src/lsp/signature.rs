//! A builtin, or a function of a file, in; the text that editors and the reference show for it out.

use std::borrow::Cow;

use itertools::Itertools;
use lsp_types::{MarkupContent, MarkupKind};

use crate::tiltfile::dialect::{Builtin, Form, Param};

/// Where a long list of parameters goes on to the next line.
const WIDTH: usize = 96;

pub struct Signature<'a> {
    pub name: &'a str,
    /// `None` for a constant.
    pub params: Option<Cow<'a, [Param<'a>]>>,
    pub returns: &'a str,
    pub about: String,
}

impl From<&'static Builtin> for Signature<'_> {
    fn from(builtin: &'static Builtin) -> Self {
        let Builtin { name, params, returns, .. } = *builtin;
        let params = (!builtin.is_constant()).then_some(params.into());
        Self { name, params, returns, about: builtin.about() }
    }
}

impl Signature<'_> {
    /// On one line: `link(url, name="") -> link`.
    pub fn label(&self) -> String {
        self.wrapped(usize::MAX)
    }

    fn wrapped(&self, width: usize) -> String {
        let Self { name, returns, .. } = self;
        let Some(params) = &self.params else { return format!("{name}: {returns}") };
        let mut text = format!("{name}(");
        for (index, param) in params.iter().map(param_label).enumerate() {
            let column = text.len() - text.rfind('\n').unwrap_or(0);
            let gap = if column + param.len() < width { ", " } else { ",\n    " };
            text.extend([if index == 0 { "" } else { gap }, &param]);
        }
        format!("{text}){}{returns}", if returns.is_empty() { "" } else { " -> " })
    }

    /// All that is known of it, in Markdown.
    pub fn page(&self) -> String {
        let params = self.params.iter().flat_map(|params| params.iter());
        let described = params.filter(|param| param.form != Form::Mark && !param.about.is_empty());
        let list = described.map(|param| format!("- {}", param_page(param))).join("\n");
        let parts = [code(&self.wrapped(WIDTH)), self.about.clone(), list];
        parts.iter().filter(|part| !part.is_empty()).join("\n\n")
    }
}

pub fn param_label(param: &Param) -> String {
    match param.default {
        "" => param.name.into(),
        "_" => format!("{}=...", param.name),
        default => format!("{}={default}", param.name),
    }
}

pub fn param_page(param: &Param) -> String {
    match param.about {
        "" => format!("`{}`", param_label(param)),
        about => format!("`{}` (`{}`): {about}", param.name, param.of_type),
    }
}

/// A fence longer than any that the text holds, so that the text cannot end it.
pub fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}python\n{text}\n{fence}")
}

pub fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}
