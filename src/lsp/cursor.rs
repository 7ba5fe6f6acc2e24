//! A place in a file in, and what is being typed there out. It reads only tokens, since the
//! statement under the cursor is seldom whole.

use super::{
    file::File,
    tokens::{Kind, MAX_BRACKETS, are_a_pair},
};
use crate::tiltfile::dialect::{Binder, Param};

/// No builtin's name has half as many parts.
const MAX_PATH: usize = 8;

pub struct Cursor<'f> {
    file: &'f File,
    offset: usize,
    /// The word or string that the cursor is in, or the word that it ends.
    pub token: Option<usize>,
    /// The index of that token, or else of the first one after the cursor.
    here: usize,
    /// The brackets that are open, outermost first.
    open: Vec<Bracket>,
}

struct Bracket {
    opener: usize,
    /// The index of the token at which each item starts, so far.
    items: Vec<usize>,
}

/// A call that the cursor is inside.
pub struct OpenCall<'f> {
    pub function: Vec<&'f str>,
    /// The index of the first argument's token.
    pub first: usize,
    /// The name of each argument that has one, up to and with the one under the cursor.
    pub names: Vec<Option<&'f str>>,
    /// Whether the cursor is in the first token of an argument.
    pub is_at_start: bool,
}

impl OpenCall<'_> {
    /// Binds the arguments before the one under the cursor.
    pub fn earlier<'p>(&self, params: &'p [Param<'p>]) -> Binder<'p> {
        let mut binder = Binder::new(params);
        self.names.iter().rev().skip(1).rev().for_each(|name| _ = bind(&mut binder, *name));
        binder
    }

    /// The parameter that gets the argument under the cursor.
    pub fn param<'p>(&self, params: &'p [Param<'p>]) -> Option<&'p Param<'p>> {
        let name = *self.names.last()?;
        // After one named argument, the next must be named too.
        let is_unnamed_yet = name.is_none() && self.names.iter().any(Option::is_some);
        bind(&mut self.earlier(params), name).filter(|_| !is_unnamed_yet)
    }
}

fn bind<'p>(binder: &mut Binder<'p>, name: Option<&str>) -> Option<&'p Param<'p>> {
    match name {
        Some(name) => binder.named(name).ok(),
        None => binder.positional(),
    }
}

impl<'f> Cursor<'f> {
    /// For what is typed: the token is the one to the left.
    pub fn new(file: &'f File, offset: usize) -> Self {
        let (tokens, after) = (&file.tokens, file.tokens.before(offset));
        let holds = |index: &usize| {
            let token = &tokens.all[*index];
            match token.kind {
                Kind::Word | Kind::UnclosedString => offset <= token.range.end,
                Kind::String => offset < token.range.end,
                _ => false,
            }
        };
        let token = after.checked_sub(1).filter(holds);
        let here = token.unwrap_or(after);
        let statement = tokens.statements_up_to(offset).checked_sub(1);
        let mut open = Vec::<Bracket>::new();
        for index in statement.map_or(here, |it| tokens.statements[it].tokens.start)..here {
            match (tokens.all[index].kind, file.spelling(index)) {
                _ if open.len() > MAX_BRACKETS => break,
                (Kind::Opener, _) => open.push(Bracket { opener: index, items: vec![index + 1] }),
                (Kind::Closer, closer) => {
                    let is_its_own = |it: &Bracket| are_a_pair(file.spelling(it.opener), closer);
                    open.truncate(open.iter().rposition(is_its_own).unwrap_or(open.len()));
                }
                (_, ",") => open.last_mut().into_iter().for_each(|it| it.items.push(index + 1)),
                _ => {}
            }
        }
        Self { file, offset, token, here, open }
    }

    /// For what is pointed at: a token that starts at the offset comes first.
    pub fn pointing(file: &'f File, offset: usize) -> Self {
        let next = file.tokens.all.get(file.tokens.before(offset));
        let starts_here = next.is_some_and(|token| {
            token.range.start == offset && matches!(token.kind, Kind::Word | Kind::String)
        });
        Self::new(file, offset + usize::from(starts_here))
    }

    pub fn is_in_comment(&self) -> bool {
        let last = self.here.checked_sub(1).map_or(0, |last| self.file.tokens.all[last].range.end);
        let gap = self.file.text.get(last..self.offset).unwrap_or_default();
        self.token.is_none() && gap.rsplit('\n').next().is_some_and(|line| line.contains('#'))
    }

    /// The content of the string that the cursor is in.
    pub fn string(&self) -> Option<&'f str> {
        self.file.content(self.token?)
    }

    /// What stands before the dot that the cursor follows.
    pub fn owner(&self) -> Option<Vec<&'f str>> {
        let dot = self.here.checked_sub(1).filter(|dot| self.file.spelling(*dot) == ".")?;
        Some(self.path_to(dot.checked_sub(1)?))
    }

    /// The dotted name that ends with a token.
    pub fn path_to(&self, mut last: usize) -> Vec<&'f str> {
        let mut path = vec![self.file.spelling(last)];
        while last >= 2
            && path.len() < MAX_PATH
            && self.file.tokens.all[last].kind == Kind::Word
            && self.file.spelling(last - 1) == "."
        {
            last -= 2;
            path.insert(0, self.file.spelling(last));
        }
        path
    }

    /// Innermost first.
    pub fn calls(&self) -> impl Iterator<Item = OpenCall<'f>> {
        let file = self.file;
        self.open.iter().rev().filter_map(move |Bracket { opener, items }| {
            let name = opener.checked_sub(1).filter(|_| file.spelling(*opener) == "(")?;
            let is_header = name.checked_sub(1).is_some_and(|it| file.spelling(it) == "def");
            let named =
                |item: &usize| (file.spelling(item + 1) == "=").then(|| file.spelling(*item));
            (file.tokens.all[name].kind == Kind::Word && !is_header).then(|| OpenCall {
                function: self.path_to(name),
                first: opener + 1,
                names: items.iter().map(named).collect(),
                is_at_start: items.last() == Some(&self.here),
            })
        })
    }
}
