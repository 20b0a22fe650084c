//! A minimal HTTP server. A server library could not drop a response.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::FakeClock;

#[derive(Clone)]
pub(crate) struct Request {
    pub received_at: f64,
    /// The method and target, such as `GET /api/v10/users/@me`.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Clone)]
pub(crate) struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Response {
    pub(crate) fn from_json(status: u16, body: Value) -> Response {
        Response { status, headers: Vec::new(), body: body.to_string() }
    }

    pub(crate) fn from_error(status: u16, code: u32, message: &str) -> Response {
        Response::from_json(status, json!({"code": code, "message": message}))
    }

    pub(crate) fn from_rate_limit(seconds: f64, global: bool) -> Response {
        let message = "You are being rate limited.";
        Response::from_json(
            429,
            json!({"message": message, "retry_after": seconds, "global": global}),
        )
        .with_header("Retry-After", seconds.ceil())
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: impl ToString) -> Response {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// Closes the connection without a response if `handle` returns `None`.
pub(crate) fn serve_requests(
    listener: TcpListener,
    clock: &FakeClock,
    handle: impl Fn(Request) -> Option<Response>,
) {
    for mut stream in listener.incoming().flatten() {
        let Some(response) = read_request(&stream, clock).ok().and_then(&handle) else { continue };
        let Response { status, headers, body } = response;
        let mut text = format!("HTTP/1.1 {status} Fake\r\nConnection: close\r\n");
        text.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        text += &format!("Content-Length: {}\r\n\r\n{body}", body.len());
        let _ = stream.write_all(text.as_bytes());
    }
}

fn read_request(stream: &TcpStream, clock: &FakeClock) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut header_lines =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = header_lines.next().ok_or(io::ErrorKind::UnexpectedEof)?.replace(" HTTP/1.1", "");
    let headers: HashMap<_, _> = header_lines
        .filter_map(|line| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned())))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Ok(Request { received_at: clock.get_elapsed_seconds(), line, headers, body })
}
