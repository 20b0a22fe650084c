//! Runs the independent reference forum server and calls its control API, for `#[ignore]` tests.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

pub(crate) fn resolve_shared_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path)
}

pub(crate) struct ReferenceServer {
    pub url: String,
    process: Child,
    agent: ureq::Agent,
}

impl ReferenceServer {
    /// Serves a generated corpus. `options` are passed to the server, such as `--private B`.
    pub(crate) fn start(posts: u32, options: &[&str]) -> ReferenceServer {
        let corpus = tempfile::NamedTempFile::new().unwrap();
        let mut generator = Command::new(resolve_shared_path("bench/make-corpus"));
        generator
            .args(["--posts", &posts.to_string()])
            .stdout(File::create(corpus.path()).unwrap());
        assert!(generator.status().unwrap().success());
        let mut server_command = Command::new(resolve_shared_path("forum/stand-in"));
        let mut process =
            server_command.arg(corpus.path()).args(options).stdout(Stdio::piped()).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http://127.0.0.1:"), "the reference server did not start");
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        ReferenceServer { url: url.trim().into(), process, agent }
    }

    fn get_text(&self, endpoint: &str) -> String {
        let response = self.agent.get(format!("{}/_control/{endpoint}", self.url)).call().unwrap();
        std::io::read_to_string(response.into_body().into_reader()).unwrap()
    }

    pub(crate) fn get_json(&self, endpoint: &str) -> Value {
        serde_json::from_str(&self.get_text(endpoint)).unwrap()
    }

    pub(crate) fn post_json(&self, endpoint: &str, arguments: Value) -> Value {
        let request = self.agent.post(format!("{}/_control/{endpoint}", self.url));
        let response = request.send(arguments.to_string()).unwrap();
        serde_json::from_reader(response.into_body().into_reader()).unwrap()
    }

    pub(crate) fn get_stats(&self) -> Value {
        self.get_json("stats")
    }

    /// Creates a session and returns its `BYR_SESSION_COOKIE` value.
    pub(crate) fn create_session_cookie(&self) -> String {
        self.get_json("session")["cookie"].as_str().unwrap().into()
    }

    /// Returns all posts, ordered by thread and floor.
    pub(crate) fn dump_posts(&self) -> Vec<Value> {
        self.get_text("dump").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Fails if a canary is in `output`, as text or as hex, in UTF-8 or GBK.
    pub(crate) fn assert_no_canary(&self, output: &[u8]) {
        let normalized = String::from_utf8_lossy(output).to_lowercase().replace([' ', '\n'], "");
        for canary in self.get_json("canaries").as_object().unwrap().values() {
            let canary = canary.as_str().unwrap();
            for bytes in [canary.as_bytes(), &encoding_rs::GBK.encode(canary).0] {
                let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                assert!(memchr::memmem::find(output, bytes).is_none(), "{canary} leaked");
                assert!(!normalized.contains(&hex), "{canary} leaked as hex");
            }
        }
    }
}

impl Drop for ReferenceServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
