//! A file as the user wrote it, and the way back to it from the program that runs in its place.

use std::sync::OnceLock;

use starlark::syntax::{AstModule, Dialect};

use super::{
    names,
    scan::{Edits, scan},
    translate::{Marks, Program, translate},
};

pub const DIALECT: Dialect = Dialect {
    enable_top_level_stmt: true,
    enable_keyword_only_arguments: true,
    enable_load_reexport: false,
    ..Dialect::Standard
};

/// Why a text cannot run, and at which of its bytes.
pub struct Refusal {
    pub offset: usize,
    pub message: String,
}

pub struct Source {
    /// How messages name the file.
    pub name: String,
    /// False for an extension's file, which the user did not write.
    pub is_users: bool,
    pub text: String,
    way_back: OnceLock<(Marks, Edits)>,
}

impl Source {
    pub fn new(name: String, is_users: bool, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Self { name, is_users, text, way_back: OnceLock::new() }
    }

    pub fn program(&self) -> Result<Program, Refusal> {
        let edits = scan(&self.text)?;
        let edited = edits.apply(&self.text);
        let parsed = AstModule::parse(&self.name, edited.clone(), &DIALECT);
        let parsed = parsed.map_err(|error| Refusal {
            offset: error.span().map_or(0, |at| at.span.begin().get() as usize),
            message: names::unescape(&error.without_diagnostic().to_string()).into(),
        });
        let (program, marks) =
            parsed.and_then(|ast| translate(ast.statement(), &edited)).map_err(|refusal| {
                let offset = self.text.floor_char_boundary(edits.offset_before(refusal.offset));
                Refusal { offset, ..refusal }
            })?;
        self.way_back.get_or_init(|| (marks, edits));
        Ok(program)
    }

    /// The offset in `text` that an offset in the program came from.
    pub fn original_offset(&self, offset: usize) -> usize {
        let back = |(marks, edits): &(Marks, Edits)| edits.offset_before(marks.origin(offset));
        self.text.floor_char_boundary(self.way_back.get().map_or(0, back))
    }
}
