//! `lsp start`: the language server, on standard input and output or on a port.

use std::{
    io::{self, BufReader},
    net::{TcpListener, TcpStream},
};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::{flags::Global, say};
use crate::lsp;

/// Give an editor completion and diagnostics for Tiltfiles.
#[derive(Args)]
pub struct Lsp {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve an editor on standard input and output. With --verbose, log each message on stderr.
    Start {
        /// Serve editors that connect to this address instead. `:PORT` listens on loopback.
        #[arg(long, value_name = "HOST:PORT")]
        address: Option<String>,
        /// Some editors add this to ask for what is the default.
        #[arg(long, hide = true, conflicts_with = "address")]
        stdio: bool,
    },
}

impl Lsp {
    pub async fn run(self, global: &Global) -> Result<()> {
        let Command::Start { address, .. } = self.command;
        let log: fn(String) = if global.verbose { say } else { drop };
        // Nothing else runs in this process, so it may block.
        let Some(address) = address.filter(|address| !address.is_empty()) else {
            return lsp::serve(&mut BufReader::new(io::stdin()), &mut io::stdout(), &log);
        };
        let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
        let listener = TcpListener::bind(format!("{host}{address}"))
            .with_context(|| format!("cannot listen on {address}"))?;
        say(format!("Listening on {}", listener.local_addr()?));
        let serve = move |stream: TcpStream| {
            stream.set_nodelay(true)?;
            lsp::serve(&mut BufReader::new(&stream), &mut &stream, &log)
        };
        for stream in listener.incoming() {
            let stream = stream.context("cannot take a connection")?;
            std::thread::spawn(move || serve(stream).map_err(|error| say(format!("{error:#}"))));
        }
        Ok(())
    }
}
