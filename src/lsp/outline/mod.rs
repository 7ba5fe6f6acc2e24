//! What one file defines, uses, calls and loads, as plain data with offsets in its text.

mod walk;

use std::{collections::HashMap, ops::Range};

pub use self::walk::outline;
use crate::tiltfile::dialect::Param;

/// The index of the scope of the whole file.
pub const TOP_LEVEL: usize = 0;

pub struct Outline {
    pub scopes: Vec<Scope>,
    pub definitions: Vec<Definition>,
    pub uses: Vec<Use>,
    /// Only those whose function is written as a name.
    pub calls: Vec<Call>,
    pub loads: Vec<Load>,
}

/// The file, a function or a comprehension. Each comes after the one that holds it.
pub struct Scope {
    pub range: Range<usize>,
    parent: Option<usize>,
    /// Indexes of definitions, in the order of the text.
    pub names: HashMap<String, Vec<usize>>,
}

/// A name, or the content of a string, and where it is written.
#[derive(Clone)]
pub struct Word {
    pub text: String,
    pub range: Range<usize>,
}

pub struct Definition {
    pub name: Word,
    /// The whole statement.
    pub range: Range<usize>,
    /// At the top level, the name means this only from here on.
    holds_from: usize,
    pub kind: DefinitionKind,
}

pub enum DefinitionKind {
    Variable(Value),
    Parameter,
    /// Each parameter has its name, with its stars, and the text of its default.
    Function {
        params: Vec<(String, String)>,
        about: String,
    },
    Loaded {
        target: String,
        original: String,
    },
}

/// A name with any fields after it: `os.path.join`.
pub struct Use {
    pub path: Vec<Word>,
    pub scope: usize,
}

pub struct Call {
    /// An index of a use.
    pub function: usize,
    pub range: Range<usize>,
    pub arguments: Vec<Argument>,
    /// Whether it has a `*list` or a `**dict`, which may hold any arguments.
    pub is_spread: bool,
    pub too_long_for_tilt: Option<String>,
}

pub struct Argument {
    pub name: Option<Word>,
    pub range: Range<usize>,
    pub value: Value,
}

/// As much as the text alone tells of an expression.
#[derive(Clone)]
pub enum Value {
    Unknown,
    String(String),
    /// The name of its type.
    Typed(&'static str),
    /// What a call gives. It holds the index of the function's use.
    Result(usize),
}

pub struct Load {
    pub target: Word,
    /// As the loaded file calls them.
    pub names: Vec<Word>,
}

impl Default for Outline {
    fn default() -> Self {
        let file = Scope { range: 0..usize::MAX, parent: None, names: HashMap::new() };
        let (definitions, uses, calls, loads) = Default::default();
        Self { scopes: vec![file], definitions, uses, calls, loads }
    }
}

impl Outline {
    pub fn scope_at(&self, offset: usize) -> usize {
        let holds = |scope: &Scope| scope.range.start <= offset && offset <= scope.range.end;
        self.scopes.iter().rposition(holds).unwrap_or(TOP_LEVEL)
    }

    /// A scope, and then each that is around it.
    pub fn outward(&self, scope: usize) -> impl Iterator<Item = &Scope> {
        let parent = |scope: &&Scope| Some(&self.scopes[scope.parent?]);
        std::iter::successors(Some(&self.scopes[scope]), parent)
    }

    /// The definitions that may have given a name its value at some place. With none, it is a
    /// builtin's or nobody's.
    pub fn lookup(&self, name: &str, scope: usize, offset: usize) -> &[usize] {
        let found = self.outward(scope).find_map(|scope| scope.names.get(name));
        let has_begun = |found: &&Vec<usize>| {
            scope != TOP_LEVEL || self.definitions[found[0]].holds_from <= offset
        };
        found.filter(has_begun).map_or(&[], Vec::as_slice)
    }

    /// The definitions that another file gets if it loads this name.
    pub fn exported(&self, name: &str) -> &[usize] {
        let is_own =
            |index: &usize| !matches!(self.definitions[*index].kind, DefinitionKind::Loaded { .. });
        let found = self.lookup(name, TOP_LEVEL, usize::MAX);
        if !name.starts_with('_') && found.iter().any(is_own) { found } else { &[] }
    }

    /// The first definition of each name of the top level, in the order of the text.
    pub fn globals(&self) -> impl Iterator<Item = (usize, &Definition)> {
        self.definitions.iter().enumerate().filter(|(index, definition)| {
            self.lookup(&definition.name.text, TOP_LEVEL, usize::MAX).first() == Some(index)
        })
    }

    /// Whether a call's function is written just so.
    pub fn is_call_of(&self, call: &Call, dotted: &str) -> bool {
        self.uses[call.function].path.iter().map(|word| &*word.text).eq(dotted.split('.'))
    }
}

impl Definition {
    /// `None` unless it is a function.
    pub fn params(&self) -> Option<Vec<Param<'_>>> {
        let DefinitionKind::Function { params, .. } = &self.kind else { return None };
        Some(params.iter().map(|(name, default)| Param::new(name, default)).collect())
    }
}

impl Argument {
    /// Its content, if it is written as one string.
    pub fn string(&self) -> Option<&str> {
        if let Value::String(text) = &self.value { Some(text) } else { None }
    }
}
