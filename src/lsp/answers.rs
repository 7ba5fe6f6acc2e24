//! A place in a file in; its hover, its signature or its definition out. Also a file's symbols.

use std::{ops::Range, rc::Rc};

use itertools::Itertools;
use lsp_types::{
    Documentation, Hover, HoverContents, ParameterInformation, ParameterLabel, SignatureHelp,
    SignatureInformation, SymbolKind,
};

use super::{
    cursor::Cursor,
    file::File,
    meaning::{Meaning, Place, exported, members},
    outline::DefinitionKind,
    signature::{code, markdown, param_label, param_page},
    workspace::LOADERS,
};
use crate::tiltfile::dialect::Form;

/// A longer definition of a variable is cut short in its hover.
const MAX_SHOWN_LINES: usize = 10;
/// The builtins whose first argument names something that a reader looks for.
const DECLARERS: [&str; 6] = [
    "custom_build",
    "dc_resource",
    "docker_build",
    "k8s_custom_deploy",
    "k8s_resource",
    "local_resource",
];

/// What the cursor is on.
enum Pointed<'f> {
    Name(Meaning),
    /// The function, and the name of one of its parameters.
    Param(Meaning, &'f str),
    File(Rc<File>),
}

fn pointed(place: Place<'_>) -> Option<(Pointed<'_>, Range<usize>)> {
    let Place { workspace, file, offset, .. } = place;
    let cursor = Cursor::pointing(file, offset);
    let (token, call) = (cursor.token?, cursor.calls().next());
    let range = file.tokens.all[token].range.clone();
    // A name means its own definition, also at the top level, where that has yet to take hold.
    let is_definition = file.outline.definitions.iter().any(|it| it.name.range == range);
    let place = Place { offset: if is_definition { usize::MAX } else { range.start }, ..place };
    let pointed = match (cursor.string(), call) {
        (Some(text), Some(call)) => match call.function[..] {
            [name] if token == call.first && (name == "load" || LOADERS.contains(&name)) => {
                Pointed::File(workspace.loaded(file, text)?)
            }
            ["load"] => {
                let defined = exported(workspace, file, file.content(call.first)?, text)?;
                Pointed::Name(Meaning::Defined(defined))
            }
            _ => return None,
        },
        (Some(_), None) => return None,
        (None, Some(call))
            if call.is_at_start && !is_definition && call.names.last()?.is_some() =>
        {
            Pointed::Param(place.meaning(&call.function), file.spelling(token))
        }
        (None, _) => Pointed::Name(place.meaning(&cursor.path_to(token))),
    };
    Some((pointed, range))
}

pub fn hover(place: Place) -> Option<Hover> {
    let (pointed, range) = pointed(place)?;
    let text = match &pointed {
        Pointed::File(file) => code(&format!("# {}", file.path.display())),
        Pointed::Param(function, name) => {
            param_page(function.signature()?.params?.iter().find(|param| param.name == *name)?)
        }
        Pointed::Name(meaning) => match (meaning.signature(), meaning) {
            (Some(signature), _) => signature.page(),
            (None, Meaning::Module(module)) => {
                let names = members(module).map(|(name, _)| format!("`{name}`")).join(", ");
                format!("The module `{module}` has {names}.")
            }
            (None, Meaning::Defined(defined)) => {
                let definition = defined.definition();
                let text = defined.file.text.get(definition.range.clone())?;
                let text = text.lines().take(MAX_SHOWN_LINES).join("\n");
                let is_param = matches!(definition.kind, DefinitionKind::Parameter);
                code(&if is_param { format!("{text}  # a parameter") } else { text })
            }
            (None, _) => return None,
        },
    };
    let range = Some(place.file.span(&range));
    Some(Hover { contents: HoverContents::Markup(markdown(text)), range })
}

/// The file, and the place in it.
pub fn definition(place: Place) -> Option<(Rc<File>, Range<usize>)> {
    match pointed(place)?.0 {
        Pointed::File(file) => Some((file, 0..0)),
        Pointed::Name(Meaning::Defined(defined)) => {
            Some((defined.file.clone(), defined.definition().name.range.clone()))
        }
        Pointed::Param(Meaning::Defined(function), name) => {
            // A function's parameters are defined right after it.
            let mut within = function.file.outline.definitions[function.index + 1..].iter();
            let param = within.find(|it| it.name.text == name)?.name.range.clone();
            function
                .definition()
                .range
                .contains(&param.start)
                .then(|| (function.file.clone(), param))
        }
        _ => None,
    }
}

pub fn signature_help(place: Place) -> Option<SignatureHelp> {
    let cursor = Cursor::new(place.file, place.offset);
    cursor.calls().find_map(|call| {
        let meaning = place.meaning(&call.function);
        let signature = meaning.signature()?;
        let params = signature.params.as_ref()?;
        let active = call.param(params).map(|param| param.name);
        // Offsets, since one parameter's name may be part of another's.
        let length = |text: &str| text.encode_utf16().count() as u32;
        let mut end = length(signature.name) - 1;
        let mut shown = Vec::new();
        for param in params.iter() {
            let start = end + 2;
            end = start + length(&param_label(param));
            let page = (param.form != Form::Mark).then(|| markdown(param_page(param)));
            shown.push(ParameterInformation {
                label: ParameterLabel::LabelOffsets([start, end]),
                documentation: page.map(Documentation::MarkupContent),
            });
        }
        // With no index at all, editors mark the first parameter.
        let index = params.iter().position(|param| Some(param.name) == active);
        let active_parameter = Some(index.unwrap_or(params.len()) as u32);
        let only = SignatureInformation {
            label: signature.label(),
            documentation: Some(Documentation::MarkupContent(markdown(signature.about.clone()))),
            parameters: Some(shown),
            active_parameter,
        };
        Some(SignatureHelp { signatures: vec![only], active_signature: Some(0), active_parameter })
    })
}

/// The functions and variables of the top level, and the resources and images that are named outright.
pub fn symbols(file: &File) -> Vec<(String, SymbolKind, Range<usize>)> {
    let outline = &file.outline;
    let defined = outline.globals().filter_map(|(_, definition)| {
        let kind = match definition.kind {
            DefinitionKind::Function { .. } => SymbolKind::FUNCTION,
            DefinitionKind::Variable(_) => SymbolKind::VARIABLE,
            _ => return None,
        };
        Some((definition.name.text.clone(), kind, definition.range.clone()))
    });
    let declared = outline.calls.iter().filter_map(|call| {
        let builtin = DECLARERS.iter().find(|name| outline.is_call_of(call, name))?;
        let name = call.arguments.first()?.string()?;
        Some((format!("{name} ({builtin})"), SymbolKind::OBJECT, call.range.clone()))
    });
    defined.chain(declared).sorted_by_key(|(.., range)| range.start).collect()
}
