//! A place in a file in, and what could be typed there out. The editor filters the list.

use std::{path::Path, rc::Rc};

use itertools::Itertools;
use lsp_types::{
    CompletionItem, CompletionItemKind as Kind, CompletionTextEdit, Documentation, TextEdit,
};

use super::{
    cursor::{Cursor, OpenCall},
    file::File,
    meaning::{Defined, Meaning, Place, is_string, members, methods_of},
    signature::{markdown, param_page},
    workspace::{EXTENSION, LOADERS},
};
use crate::tiltfile::dialect::{Builtin, Form, KEYWORDS};

pub fn completions(place: Place) -> Vec<CompletionItem> {
    let cursor = Cursor::new(place.file, place.offset);
    let call = cursor.calls().next();
    if cursor.is_in_comment() {
        Vec::new()
    } else if let Some(typed) = cursor.string() {
        call.and_then(|call| in_string(place, &cursor, &call, typed)).unwrap_or_default()
    } else if let Some(owner) = cursor.owner() {
        after_dot(place, &owner)
    } else {
        let params = call.filter(|call| call.is_at_start).and_then(|call| params(place, &call));
        params.into_iter().flatten().chain(names(place)).collect()
    }
}

fn plain(label: &str, kind: Kind) -> CompletionItem {
    CompletionItem { label: label.into(), kind: Some(kind), ..CompletionItem::default() }
}

fn item(label: &str, meaning: &Meaning) -> CompletionItem {
    let Some(signature) = meaning.signature() else {
        let is_module = matches!(meaning, Meaning::Module(_));
        return plain(label, if is_module { Kind::MODULE } else { Kind::VARIABLE });
    };
    let kind = if signature.params.is_some() { Kind::FUNCTION } else { Kind::CONSTANT };
    CompletionItem {
        detail: Some(signature.label()),
        documentation: Some(Documentation::MarkupContent(markdown(signature.about))),
        ..plain(label, kind)
    }
}

/// The file's own names, innermost first, and then the builtins and keywords.
fn names(place: Place) -> Vec<CompletionItem> {
    let scopes = place.file.outline.outward(place.scope);
    let defined = scopes.flat_map(|scope| &scope.names).filter_map(|(name, found)| {
        let defined = place.followed(Defined::first(place.file, found)?);
        Some((name.as_str(), Meaning::Defined(defined)))
    });
    let mut all: Vec<(&str, Meaning)> = members("").collect();
    all.splice(..0, defined);
    let visible = all.iter().unique_by(|(name, _)| *name);
    let keywords = KEYWORDS.iter().map(|keyword| plain(keyword, Kind::KEYWORD));
    visible.map(|(name, meaning)| item(name, meaning)).chain(keywords).collect()
}

/// Those that the call has not had yet.
fn params(place: Place, call: &OpenCall) -> Option<Vec<CompletionItem>> {
    let meaning = place.meaning(&call.function);
    if matches!(meaning, Meaning::Builtin(it) | Meaning::Method(it) if !it.takes_named_arguments())
    {
        return None;
    }
    let params = meaning.signature()?.params?;
    let binder = call.earlier(&params);
    // An argument that has its `=` already needs only the name.
    let sign = if call.names.last()?.is_some() { "" } else { "=" };
    let left = params.iter().filter(|param| param.form == Form::Plain && !binder.has(param));
    let items = left.enumerate().map(|(index, param)| CompletionItem {
        // Digits sort ahead of every name.
        sort_text: Some(format!("{index:03}")),
        documentation: Some(Documentation::MarkupContent(markdown(param_page(param)))),
        ..plain(&format!("{}{sign}", param.name), Kind::PROPERTY)
    });
    Some(items.collect())
}

fn after_dot(place: Place, owner: &[&str]) -> Vec<CompletionItem> {
    let meaning = place.meaning(owner);
    if let Meaning::Module(module) = meaning {
        return members(module).map(|(name, meaning)| item(name, &meaning)).collect();
    }
    let types = match meaning.type_name(place.workspace) {
        _ if owner[0].starts_with(|c: char| c.is_ascii_digit()) => vec![],
        _ if is_string(owner) => vec!["string"],
        Some(known) => vec![known],
        None => vec!["string", "list", "dict"],
    };
    let methods = types.into_iter().flat_map(methods_of).unique_by(|method| method.name);
    methods.map(|method: &'static Builtin| item(method.name, &Meaning::Method(method))).collect()
}

/// Extensions for the first string of a load, and the loaded file's names for the others.
fn in_string(
    place: Place,
    cursor: &Cursor,
    call: &OpenCall,
    typed: &str,
) -> Option<Vec<CompletionItem>> {
    let ([function], file) = (&call.function[..], place.file) else { return None };
    if *function == "load" && call.names.len() > 1 {
        return Some(exports(&place.workspace.loaded(file, file.content(call.first)?)?));
    }
    if *function != "load" && !LOADERS.contains(function) || !typed.starts_with("ext") {
        return None;
    }
    let sample = place.workspace.extension(file, "any")?;
    let folders = sample.parent().and_then(Path::parent)?.read_dir().ok()?.flatten();
    // Editors disagree on where a word with `://` starts.
    let range = file.span(&(file.tokens.all[cursor.token?].range.start + 1..place.offset));
    let extensions = folders.filter(|it| it.path().join("Tiltfile").is_file()).map(|folder| {
        let label = format!("{EXTENSION}{}", folder.file_name().display());
        let edit = CompletionTextEdit::Edit(TextEdit::new(range, label.clone()));
        CompletionItem { text_edit: Some(edit), ..plain(&label, Kind::MODULE) }
    });
    Some(extensions.collect())
}

fn exports(file: &Rc<File>) -> Vec<CompletionItem> {
    let names = file.outline.globals().map(|(_, definition)| &*definition.name.text);
    let export = |name| {
        Some(item(name, &Meaning::Defined(Defined::first(file, file.outline.exported(name))?)))
    };
    names.filter_map(export).collect()
}
