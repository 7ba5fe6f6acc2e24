//! The frames of SPDY/3, which forwards and execs are spoken in.

use std::io;

use bytes::{Buf, BufMut, Bytes};
use flate2::{Compression, write::ZlibEncoder};
use futures::{Stream, StreamExt};
use http::{Request, header, request::Builder};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::io::AsyncRead;
use tokio_util::codec::LengthDelimitedCodec;

use super::{Api, Error, Result};

/// The first four bytes of control frames: a marker bit, the version and the type.
pub const SYN_STREAM: u32 = 0x8003_0001;
pub const SYN_REPLY: u32 = 0x8003_0002;
pub const RST_STREAM: u32 = 0x8003_0003;
pub const PING: u32 = 0x8003_0006;
pub const GOAWAY: u32 = 0x8003_0007;
pub const FIN: u8 = 1;
/// The server echoes a ping whose id is odd.
pub const PING_ID: [u8; 4] = 1u32.to_be_bytes();

impl Api {
    /// Turns a connection into a SPDY session that speaks `protocol`.
    pub async fn open_spdy(&self, path: &str, protocol: &str) -> Result<TokioIo<Upgraded>> {
        let request = Request::post(path)
            .header(header::UPGRADE, "SPDY/3.1")
            .header("X-Stream-Protocol-Version", protocol);
        self.upgrade(request).await
    }

    pub async fn upgrade(&self, request: Builder) -> Result<TokioIo<Upgraded>> {
        let request = request.header(header::CONNECTION, "Upgrade").body(Body::empty())?;
        let upgraded = hyper::upgrade::on(self.send(request).await?).await;
        upgraded.map(TokioIo::new).map_err(|error| Error::from_cause(&error))
    }
}

/// Each frame's kind, flags and payload. The kind of a data frame is its stream's id.
pub fn frames(
    reader: impl AsyncRead + Unpin,
) -> impl Stream<Item = io::Result<(u32, u8, Bytes)>> + Unpin {
    let whole = LengthDelimitedCodec::builder()
        .length_field_offset(5)
        .length_field_length(3)
        .length_adjustment(8)
        .num_skip(0)
        .new_read(reader);
    whole.map(|frame| {
        let mut frame = frame?.freeze();
        Ok((frame.try_get_u32()?, frame.try_get_u32()?.to_be_bytes()[0], frame))
    })
}

pub fn frame(out: &mut Vec<u8>, kind: u32, flags: u8, payload: &[u8]) {
    out.put_u32(kind);
    out.put_u8(flags);
    out.put_uint(payload.len() as u64, 3);
    out.put_slice(payload);
}

/// Opens the streams of one session, whose headers are all one zlib stream.
pub struct Opener(ZlibEncoder<Vec<u8>>);

impl Default for Opener {
    fn default() -> Self {
        Self(ZlibEncoder::new(Vec::new(), Compression::none()))
    }
}

impl Opener {
    /// The payload of a `SYN_STREAM`. `headers` are names and values in turn.
    pub fn opening(&mut self, id: u32, headers: &[&str]) -> io::Result<Vec<u8>> {
        let mut block = Vec::new();
        block.put_u32(headers.len() as u32 / 2);
        for text in headers {
            block.put_u32(text.len() as u32);
            block.put_slice(text.as_bytes());
        }
        io::Write::write_all(&mut self.0, &block)?;
        io::Write::flush(&mut self.0)?;

        let mut payload = id.to_be_bytes().to_vec();
        // No associated stream, priority or credential slot.
        payload.put_bytes(0, 6);
        payload.append(self.0.get_mut());
        Ok(payload)
    }
}
