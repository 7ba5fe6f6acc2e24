//! A dotted name and its place in, and what it stands for out.

use std::{collections::BTreeMap, rc::Rc, sync::LazyLock};

use super::{
    file::File,
    outline::{Definition, DefinitionKind, Use, Value},
    signature::Signature,
    workspace::Workspace,
};
use crate::tiltfile::dialect::{self, Builtin};

/// Each builtin by its dotted name, and each module with `None`.
static BUILTINS: LazyLock<BTreeMap<&str, Option<&Builtin>>> = LazyLock::new(|| {
    let entries = |builtin: &'static Builtin| {
        let modules = builtin.name.match_indices('.').map(|(dot, _)| (&builtin.name[..dot], None));
        modules.chain([(builtin.name, Some(builtin))])
    };
    dialect::builtins().flat_map(entries).collect()
});

pub enum Meaning {
    Builtin(&'static Builtin),
    /// A method of a variable, which is likely but not certain to have the type that it seems to.
    Method(&'static Builtin),
    Module(&'static str),
    Defined(Defined),
    /// The part of the name at this index does not exist.
    Missing(usize),
    /// Only running the file would tell.
    Unknown,
}

pub struct Defined {
    pub file: Rc<File>,
    pub index: usize,
    /// Whether nothing else defines the name.
    pub is_sole: bool,
}

/// Where a name is written.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub workspace: &'a Workspace,
    pub file: &'a Rc<File>,
    pub scope: usize,
    pub offset: usize,
}

impl<'a> Place<'a> {
    pub fn new(workspace: &'a Workspace, file: &'a Rc<File>, offset: usize) -> Self {
        Self { workspace, file, scope: file.outline.scope_at(offset), offset }
    }

    /// The path may start with any token, such as the string of `', '.join`.
    pub fn meaning(self, path: &[&str]) -> Meaning {
        let [owner @ .., last] = path else { return Meaning::Unknown };
        if owner.is_empty() {
            let found = self.file.outline.lookup(last, self.scope, self.offset);
            if let Some(defined) = Defined::first(self.file, found) {
                return Meaning::Defined(self.followed(defined));
            }
            return member("", last).unwrap_or(Meaning::Missing(0));
        }
        let method = |type_name| methods_of(type_name).iter().find(|method| method.name == *last);
        match self.meaning(owner) {
            _ if is_string(owner) => method("string").map_or(Meaning::Unknown, Meaning::Method),
            Meaning::Module(name) => member(name, last).unwrap_or(Meaning::Missing(owner.len())),
            missing @ Meaning::Missing(_) => missing,
            Meaning::Builtin(builtin) if builtin.is_constant() => {
                method(builtin.returns).map_or(Meaning::Unknown, Meaning::Builtin)
            }
            other => {
                let found = other.type_name(self.workspace).and_then(method);
                found.map_or(Meaning::Unknown, Meaning::Method)
            }
        }
    }

    /// A loaded name stands for its definition in the other file, if that can be found.
    pub fn followed(self, defined: Defined) -> Defined {
        let DefinitionKind::Loaded { target, original } = &defined.definition().kind else {
            return defined;
        };
        match exported(self.workspace, self.file, target, original) {
            Some(theirs) => Defined { is_sole: theirs.is_sole && defined.is_sole, ..theirs },
            None => defined,
        }
    }
}

pub fn exported(workspace: &Workspace, from: &File, target: &str, name: &str) -> Option<Defined> {
    let file = workspace.loaded(from, target)?;
    Defined::first(&file, file.outline.exported(name))
}

pub fn of_use(workspace: &Workspace, file: &Rc<File>, Use { path, scope }: &Use) -> Meaning {
    let place = Place { workspace, file, scope: *scope, offset: path[0].range.start };
    place.meaning(&Vec::from_iter(path.iter().map(|word| &*word.text)))
}

/// The name of a value's type, if the text tells it.
pub fn type_of(workspace: &Workspace, file: &Rc<File>, value: &Value) -> Option<&'static str> {
    match value {
        Value::Unknown => None,
        Value::String(_) => Some("string"),
        Value::Typed(name) => Some(name),
        // The type of a method's owner is not sought, since `x = x.strip()` would lead back here.
        Value::Result(function) => {
            let function = &file.outline.uses[*function];
            let first = &function.path[0];
            let found = file.outline.lookup(&first.text, function.scope, first.range.start);
            match found.is_empty().then(|| of_use(workspace, file, function))? {
                Meaning::Builtin(builtin) if !builtin.is_constant() => Some(builtin.returns)
                    .filter(|name| matches!(*name, "string" | "blob" | "list" | "dict" | "set")),
                _ => None,
            }
        }
    }
}

pub fn is_string(path: &[&str]) -> bool {
    matches!(path, [only] if only.starts_with(['"', '\'']))
}

pub fn methods_of(type_name: &str) -> &'static [Builtin] {
    dialect::methods().find(|(name, _)| *name == type_name).map_or(&[], |(_, methods)| methods)
}

fn member(module: &str, name: &str) -> Option<Meaning> {
    let found = match module {
        "" => BUILTINS.get_key_value(name),
        _ => BUILTINS.get_key_value(&*format!("{module}.{name}")),
    };
    found.map(|(name, builtin)| builtin.map_or(Meaning::Module(name), Meaning::Builtin))
}

/// What a module holds, by its own names. The empty module holds the builtins that have no dot.
pub fn members(module: &str) -> impl Iterator<Item = (&'static str, Meaning)> {
    BUILTINS.iter().filter_map(move |(dotted, builtin)| {
        let (owner, name) = dotted.rsplit_once('.').unwrap_or(("", dotted));
        (owner == module).then(|| (name, builtin.map_or(Meaning::Module(dotted), Meaning::Builtin)))
    })
}

impl Defined {
    pub fn first(file: &Rc<File>, found: &[usize]) -> Option<Self> {
        Some(Self { file: file.clone(), index: *found.first()?, is_sole: found.len() == 1 })
    }

    pub fn definition(&self) -> &Definition {
        &self.file.outline.definitions[self.index]
    }
}

impl Meaning {
    pub fn signature(&self) -> Option<Signature<'_>> {
        let definition = match self {
            Self::Builtin(builtin) | Self::Method(builtin) => return Some((*builtin).into()),
            Self::Defined(defined) => defined.definition(),
            _ => return None,
        };
        let DefinitionKind::Function { about, .. } = &definition.kind else { return None };
        let params = definition.params()?.into();
        let (name, about) = (&*definition.name.text, about.clone());
        Some(Signature { name, params: Some(params), returns: "", about })
    }

    pub fn type_name(&self, workspace: &Workspace) -> Option<&'static str> {
        match self {
            Self::Builtin(builtin) if builtin.is_constant() => Some(builtin.returns),
            Self::Defined(defined) => match &defined.definition().kind {
                DefinitionKind::Variable(value) => type_of(workspace, &defined.file, value),
                _ => None,
            },
            _ => None,
        }
    }
}
