//! The Language Server Protocol: one editor's messages in, the answers and diagnostics out.

use std::{
    io::{BufRead, ErrorKind, Write},
    rc::Rc,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use lsp_types::{Diagnostic, DiagnosticSeverity, Position};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{
    answers, completion::completions, file::File, meaning::Place, problems::problems,
    recover::Problem, with_deep_stack, workspace::Workspace,
};

/// More would only make the editor slow.
const MAX_DIAGNOSTICS: usize = 500;

/// Serves one editor until it leaves. `log` gets a line for each message.
pub fn serve(
    input: &mut (dyn BufRead + Send),
    output: &mut (dyn Write + Send),
    log: &(dyn Fn(String) + Sync),
) -> Result<()> {
    with_deep_stack(|| {
        let (mut input, mut output) = (input, output);
        let mut server = Server::default();
        loop {
            let message = match Message::read(&mut input) {
                Ok(Some(message)) => message,
                Ok(None) => break,
                // An editor may send half a character, or a file's bytes that are not UTF-8.
                Err(error)
                    if error.kind() == ErrorKind::InvalidData && server.stage != Stage::New =>
                {
                    unreadable().write(&mut output)?;
                    continue;
                }
                Err(error) => return Err(error).context("cannot read from the editor"),
            };
            let began = Instant::now();
            server.workspace.refresh();
            let (method, replies) = match message {
                Message::Request(request) => {
                    (request.method.clone(), vec![server.answer(request).into()])
                }
                Message::Notification(Notification { method, .. }) if method == "exit" => {
                    ensure!(
                        server.stage == Stage::ShutDown,
                        "the editor sent exit before shutdown"
                    );
                    break;
                }
                Message::Notification(Notification { method, params }) => {
                    let replies = server.notice(&method, &params).unwrap_or_default();
                    (method, replies)
                }
                Message::Response(_) => continue,
            };
            replies.iter().try_for_each(|reply: &Message| reply.write(&mut output))?;
            log(format!("{method} took {:.1?}", began.elapsed()));
        }
        Ok(())
    })
}

#[derive(Default)]
struct Server {
    workspace: Workspace,
    stage: Stage,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    New,
    Serving,
    ShutDown,
}

impl Server {
    fn answer(&mut self, Request { id, method, params }: Request) -> Response {
        let refuse = |code: ErrorCode, why: &str| {
            Response::new_err(id.clone(), code as i32, format!("{method}: {why}"))
        };
        let result = match (&self.stage, &*method) {
            (Stage::New, "initialize") => {
                self.stage = Stage::Serving;
                introduction()
            }
            (Stage::New, _) => return refuse(ErrorCode::ServerNotInitialized, "initialize first"),
            (Stage::ShutDown, _) => return refuse(ErrorCode::InvalidRequest, "after shutdown"),
            (_, "shutdown") => {
                self.stage = Stage::ShutDown;
                Value::Null
            }
            (_, "textDocument/completion") => self.at(&params, |at| json!(completions(at))),
            (_, "textDocument/hover") => self.at(&params, |at| json!(answers::hover(at))),
            (_, "textDocument/signatureHelp") => {
                self.at(&params, |at| json!(answers::signature_help(at)))
            }
            (_, "textDocument/definition") => self.at(&params, |at| {
                let found = answers::definition(at);
                json!(found.map(|(file, range)| location(at.workspace, &file, &range)))
            }),
            (_, "textDocument/documentSymbol") => self.at(&params, |at| {
                let symbol = |(name, kind, range)| {
                    let location = location(at.workspace, at.file, &range);
                    json!({"name": name, "kind": kind, "location": location})
                };
                answers::symbols(at.file).into_iter().map(symbol).collect()
            }),
            _ => return refuse(ErrorCode::MethodNotFound, "kilter does not have this"),
        };
        Response { id, response_result: Ok(result) }
    }

    /// Null for a document that is not open.
    fn at(&self, params: &Value, answer: fn(Place) -> Value) -> Value {
        let Some(file) = uri(params).and_then(|uri| self.workspace.open.get(uri)) else {
            return Value::Null;
        };
        let position = Position::deserialize(&params["position"]).unwrap_or_default();
        answer(Place::new(&self.workspace, file, file.offset(position)))
    }

    fn notice(&mut self, method: &str, params: &Value) -> Option<Vec<Message>> {
        let mut replies = Vec::new();
        match method {
            _ if self.stage != Stage::Serving => return None,
            "textDocument/didOpen" => self.open(params, &params["textDocument"])?,
            "textDocument/didChange" => {
                self.open(params, params["contentChanges"].as_array()?.last()?)?;
            }
            "textDocument/didClose" => {
                self.workspace.open.shift_remove(uri(params)?);
                replies.push(diagnostics(uri(params)?, Vec::new()));
            }
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => {}
            _ => return None,
        }
        // A keystroke concerns its own file, and those that load it.
        let typed_in = uri(params).filter(|_| method == "textDocument/didChange");
        let typed_in = typed_in.and_then(|uri| self.workspace.open.get(uri));
        for (uri, file) in &self.workspace.open {
            let loads = file.outline.loads.iter();
            let loaded = loads.filter_map(|load| self.workspace.loaded(file, &load.target.text));
            let mut read = [file.clone()].into_iter().chain(loaded);
            if typed_in.is_none_or(|typed_in| read.any(|it| Rc::ptr_eq(&it, typed_in))) {
                let found = problems(&self.workspace, file).into_iter().take(MAX_DIAGNOSTICS);
                replies.push(diagnostics(uri, found.map(|it| diagnostic(file, it)).collect()));
            }
        }
        Some(replies)
    }

    fn open(&mut self, params: &Value, content: &Value) -> Option<()> {
        let uri = uri(params)?;
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
        let path = url.and_then(|url| url.to_file_path().ok()).unwrap_or_default();
        let file = File::new(&path, content["text"].as_str()?);
        self.workspace.open.insert(uri.into(), Rc::new(file));
        Some(())
    }
}

/// It stays text, since editors compare URIs by their spelling.
fn uri(params: &Value) -> Option<&str> {
    params["textDocument"]["uri"].as_str()
}

fn introduction() -> Value {
    json!({
        "serverInfo": {"name": "kilter", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {
            "textDocumentSync": {
                "openClose": true,
                "change": lsp_types::TextDocumentSyncKind::FULL,
                "save": true,
            },
            "completionProvider": {"triggerCharacters": ["."]},
            "signatureHelpProvider": {"triggerCharacters": ["(", ",", "="]},
            "hoverProvider": true,
            "definitionProvider": true,
            "documentSymbolProvider": true,
        },
    })
}

fn unreadable() -> Message {
    let message = "kilter has skipped a message that is not JSON in UTF-8";
    let params = json!({"type": lsp_types::MessageType::WARNING, "message": message});
    Notification { method: "window/logMessage".into(), params }.into()
}

fn location(workspace: &Workspace, file: &Rc<File>, range: &std::ops::Range<usize>) -> Value {
    let open = workspace.open.iter().find(|(_, open)| Rc::ptr_eq(open, file));
    let on_disk = || Url::from_file_path(&file.path).ok().map(String::from);
    json!({"uri": open.map(|(uri, _)| uri.clone()).or_else(on_disk), "range": file.span(range)})
}

fn diagnostic(file: &File, Problem { range, is_error, message }: Problem) -> Diagnostic {
    let severity = if is_error { DiagnosticSeverity::ERROR } else { DiagnosticSeverity::WARNING };
    let simple = Diagnostic::new_simple(file.span(&range), message);
    Diagnostic { severity: Some(severity), source: Some("kilter".into()), ..simple }
}

fn diagnostics(uri: &str, found: Vec<Diagnostic>) -> Message {
    let params = json!({"uri": uri, "diagnostics": found});
    Notification { method: "textDocument/publishDiagnostics".into(), params }.into()
}
