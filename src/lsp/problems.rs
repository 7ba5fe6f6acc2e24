//! A file in, its mistakes out. What only running it would settle is never reported.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use itertools::Itertools;

use super::{
    file::File,
    meaning::{Meaning, members, of_use, type_of},
    outline::{Call, Load, TOP_LEVEL, Use},
    recover::Problem,
    workspace::{EXTENSION, Workspace},
};
use crate::{
    model::suggestion,
    tiltfile::dialect::{Binder, Fit, Param, Shape, only_in_kilter},
};

/// Finding the nearest name is the dearest step, so a file full of unknown names gets few hints.
const MAX_HINTS: usize = 10;

/// In the order of the text.
pub fn problems(workspace: &Workspace, file: &Rc<File>) -> Vec<Problem> {
    let outline = &file.outline;
    let questions = outline.calls.iter().filter(|call| outline.is_call_of(call, "hasattr"));
    let mut checker = Checker {
        workspace,
        file,
        found: file.syntax_problems.clone(),
        asked_for: questions.filter_map(|call| call.arguments.get(1)?.string()).collect(),
        first_call: outline.calls.iter().map(|call| call.range.start).min().unwrap_or(usize::MAX),
        hints: HashMap::new(),
    };
    let meanings = outline.uses.iter().map(|name| of_use(workspace, file, name)).collect_vec();
    for (name, meaning) in outline.uses.iter().zip(&meanings) {
        if let Meaning::Missing(part) = meaning {
            checker.missing(name, *part);
        }
    }
    outline.calls.iter().for_each(|call| checker.call(call, &meanings[call.function]));
    outline.loads.iter().for_each(|load| checker.load(load));
    checker.found.sort_by_key(|problem| problem.range.start);
    checker.found
}

struct Checker<'a> {
    workspace: &'a Workspace,
    file: &'a Rc<File>,
    found: Vec<Problem>,
    /// The file may ask before it uses a field that only some other version of Tilt has.
    asked_for: HashSet<&'a str>,
    /// Its offset. From there on, a command may have made a file that is not there now.
    first_call: usize,
    hints: HashMap<(&'a str, Among), String>,
}

/// Where an unknown name was sought.
#[derive(PartialEq, Eq, Hash)]
enum Among {
    Scope(usize),
    /// A module, or a loaded file.
    Owner(String),
}

impl<'a> Checker<'a> {
    fn missing(&mut self, Use { path, scope }: &'a Use, part: usize) {
        let (word, outline) = (&path[part], &self.file.outline);
        let name = &*word.text;
        let message = if self.file.lost_words.contains(&path[0].text) && part == 0 {
            return;
        } else if part > 0 {
            if self.asked_for.contains(name) {
                return;
            }
            let module = path[..part].iter().map(|word| &word.text).join(".");
            let known = || members(&module).map(|(name, _)| name).collect();
            let hint = self.hint(name, Among::Owner(module.clone()), known);
            format!("{module} has no field or method {name:?}{hint}")
        } else if outline.scopes[TOP_LEVEL].names.contains_key(name) {
            format!("{name:?} is used above its definition")
        } else {
            let known = || {
                let defined = outline.outward(*scope).flat_map(|scope| scope.names.keys());
                let mut known: Vec<&str> = members("").map(|(name, _)| name).collect();
                known.extend(defined.map(String::as_str).sorted());
                // A typo seldom changes both ends of a name.
                let ends = |name: &str| (name.chars().next(), name.chars().next_back());
                known.retain(|it| ends(it).0 == ends(name).0 || ends(it).1 == ends(name).1);
                known
            };
            format!("{name:?} is not defined{}", self.hint(name, Among::Scope(*scope), known))
        };
        self.found.push(Problem::error(&word.range, message));
    }

    fn hint<'k>(
        &mut self,
        name: &'a str,
        among: Among,
        known: impl FnOnce() -> Vec<&'k str>,
    ) -> &str {
        let key = (name, among);
        if self.hints.len() >= MAX_HINTS && !self.hints.contains_key(&key) {
            return "";
        }
        self.hints.entry(key).or_insert_with(|| suggestion(name, known()))
    }

    fn call(&mut self, call: &Call, meaning: &Meaning) {
        let path = &self.file.outline.uses[call.function].path;
        let at = path[0].range.start..path[path.len() - 1].range.end;
        self.found.extend(call.too_long_for_tilt.clone().map(|text| Problem::warning(&at, text)));
        let (name, params, takes_names) = match meaning {
            Meaning::Builtin(builtin) if !builtin.is_constant() => {
                (builtin.name, Cow::Borrowed(builtin.params), builtin.takes_named_arguments())
            }
            // A broken statement may define it anew.
            Meaning::Defined(it) if it.is_sole && !self.file.lost_words.contains(&path[0].text) => {
                let Some(params) = it.definition().params() else { return };
                (&*path[0].text, params.into(), true)
            }
            _ => return,
        };
        let errors_before = self.found.len();
        let (mut binder, mut refusals) = (Binder::new(&params), Vec::new());
        let positional = call.arguments.iter().filter(|it| it.name.is_none()).count();
        for (index, argument) in call.arguments.iter().enumerate() {
            let param: Result<&Param, _> = match &argument.name {
                Some(word) if !takes_names => Err((&word.range, "takes no named arguments".into())),
                Some(word) => binder.named(&word.text).map_err(|error| (&word.range, error)),
                None => match binder.positional() {
                    Some(param) => Ok(param),
                    None if index + 1 < positional => continue,
                    None => Err((&argument.range, binder.too_many(positional))),
                },
            };
            let known = type_of(self.workspace, self.file, &argument.value);
            let (range, error) = match (param, known) {
                (Err(error), _) => error,
                (Ok(_), None) => continue,
                (Ok(param), Some(known)) => match param.fit(Shape::named(known)) {
                    Fit::Neither => (&argument.range, param.mismatch(known)),
                    Fit::Both => continue,
                    Fit::OnlyKilter => {
                        refusals.push(param.refusal(known));
                        continue;
                    }
                },
            };
            self.found.push(Problem::error(range, format!("{name}: {error}")));
        }
        // A misspelled parameter is often the missing one.
        if let Err(error) = binder.finish()
            && !call.is_spread
            && self.found.len() == errors_before
        {
            self.found.push(Problem::error(&at, format!("{name}: {error}")));
        }
        refusals.extend(binder.refusal());
        if !refusals.is_empty() {
            self.found.push(Problem::warning(&at, only_in_kilter(name, &refusals)));
        }
    }

    fn load(&mut self, Load { target, names }: &'a Load) {
        let Some(loaded) = self.workspace.loaded(self.file, &target.text) else {
            // An extension may not be in the cache yet.
            if !target.text.starts_with(EXTENSION)
                && self.file.path.is_absolute()
                && target.range.start < self.first_call
                && let Err(error) = self.workspace.beside(self.file, &target.text)
            {
                let message = format!("cannot read {}: {error}", target.text);
                self.found.push(Problem::warning(&target.range, message));
            }
            return;
        };
        if loaded.syntax_problems.iter().any(|problem| problem.is_error) {
            return;
        }
        let theirs = &loaded.outline;
        for word in names.iter().filter(|word| theirs.exported(&word.text).is_empty()) {
            let (name, file) = (&word.text, &target.text);
            let message = if name.starts_with('_') {
                format!("{name:?} cannot be loaded, since it starts with an underscore")
            } else {
                let defined = theirs.globals().map(|(_, definition)| &*definition.name.text);
                let known = || defined.filter(|it| !theirs.exported(it).is_empty()).collect();
                let hint = self.hint(name, Among::Owner(file.clone()), known);
                format!("{file} does not define {name:?}{hint}")
            };
            self.found.push(Problem::error(&word.range, message));
        }
    }
}
