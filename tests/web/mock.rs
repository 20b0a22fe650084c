//! A mock HTTP server on loopback that sends arbitrary bytes and logs requests.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub method: String,
    /// Path and query; an absolute URL for a proxy request.
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub(crate) fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// Returns parameter `name` from the query string or form body.
    pub(crate) fn get_parameter(&self, name: &str) -> Option<String> {
        let fields = self.target.split_once('?').map_or(&*self.body, |(_, query)| query);
        url::form_urlencoded::parse(fields.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
    }
}

/// The bytes to send.
pub(crate) type Response = Box<dyn Read>;

pub(crate) fn build_response(
    status: u16,
    headers: &[(&str, &str)],
    body: impl AsRef<[u8]>,
) -> Response {
    let (body, length) = (body.as_ref().to_vec(), body.as_ref().len().to_string());
    build_streaming_response(
        status,
        &[headers, &[("Content-Length", &length)]].concat(),
        io::Cursor::new(body),
    )
}

pub(crate) fn build_streaming_response(
    status: u16,
    headers: &[(&str, &str)],
    body: impl Read + 'static,
) -> Response {
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let response_head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n");
    Box::new(io::Cursor::new(response_head).chain(body))
}

pub(crate) fn build_html_response(body: impl AsRef<[u8]>) -> Response {
    build_response(200, &[("Content-Type", "text/html")], body)
}

pub(crate) fn build_redirect(status: u16, location: &str) -> Response {
    build_response(status, &[("Location", location)], "")
}

pub(crate) fn build_not_found() -> Response {
    build_response(404, &[], "nothing here")
}

pub(crate) struct MockSite {
    /// `127.0.0.1:port`
    pub host: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl MockSite {
    pub(crate) fn new(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> MockSite {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site =
            MockSite { host: listener.local_addr().unwrap().to_string(), log: Arc::default() };
        let (log, handler) = (site.log.clone(), Arc::new(handler));
        thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let (log, handler) = (log.clone(), handler.clone());
                thread::spawn(move || {
                    // A connection without a request is logged too.
                    let request = read_request(&connection).unwrap_or_default();
                    log.lock().unwrap().push(request.clone());
                    let _ = io::copy(&mut handler(&request), &mut connection);
                    connection.flush()
                });
            }
        });
        site
    }

    pub(crate) fn build_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub(crate) fn get_requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    pub(crate) fn get_request_paths(&self) -> Vec<String> {
        self.get_requests().iter().map(|request| request.path().to_owned()).collect()
    }
}

fn read_request(connection: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(connection);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (method, rest) = first.split_once(' ')?;
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
    };
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let body = io::read_to_string(reader.take(length)).ok()?;
    Some(Request { method: method.into(), target: rest.split(' ').next()?.into(), headers, body })
}
