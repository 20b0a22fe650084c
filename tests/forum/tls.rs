//! A forum whose certificate comes from a private certificate authority.

#![cfg(target_os = "linux")]

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::Sandbox;

const FEED: &str = "<rss><channel><item><title>over TLS</title><link>/article/Job/1</link></item>\
                    </channel></rss>";

/// Writes `NAME.pem` and `NAME.key` in the sandbox's home.
fn create_certificate(sandbox: &Sandbox, name: &str, extra_arguments: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
         -out {name}.pem -keyout {name}.key {extra_arguments}"
    );
    let arguments: Vec<_> = arguments.split_whitespace().collect();
    let output = sandbox.build_command("openssl", &arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Serves `FEED` at every path with the `server` certificate in `directory`, and returns the URL.
fn start_server(directory: &Path) -> String {
    let certificate = CertificateDer::from_pem_file(directory.join("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(directory.join("server.key")).unwrap();
    #[expect(deprecated, reason = "ring is the only provider that is compiled in")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![certificate], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let serve_connection = move |socket: TcpStream| -> io::Result<()> {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
        for line in BufReader::new(&mut stream).lines() {
            if line?.is_empty() {
                break;
            }
        }
        let headers = format!("Connection: close\r\nContent-Length: {}", FEED.len());
        write!(stream, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{FEED}")?;
        stream.flush()
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|socket| _ = serve_connection(socket));
    });
    url
}

#[test]
#[ignore = "needs openssl"]
fn private_authority_is_trusted_only_if_the_system_trusts_it() {
    let sandbox = Sandbox::new();
    create_certificate(&sandbox, "authority", "");
    create_certificate(&sandbox, "unrelated", "");
    let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    create_certificate(
        &sandbox,
        "server",
        &format!("-CA authority.pem -CAkey authority.key {extensions}"),
    );
    let url = start_server(sandbox.home());

    let sandbox = sandbox.with_env("BYR_BASE_URL", url).with_env("SSL_CERT_FILE", "unrelated.pem");
    assert!(sandbox.run_cli(&["top10"]).expect_failure().contains("certificate"));
    let sandbox = sandbox.with_env("SSL_CERT_FILE", "authority.pem");
    assert!(sandbox.run_cli(&["top10"]).expect_success().contains("over TLS"));
}
