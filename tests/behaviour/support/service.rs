//! The service as a child process, and requests to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::http::{Request, Response};

use super::Answer;

pub const SECRET: &str = "a secret of the tests, 32 bytes or more";

/// The binary, with none of the caller's own settings.
pub fn parqway() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_parqway"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PARQWAY_")) {
        command.env_remove(name);
    }
    command
}

/// A valid token, but for what these claims change. A null removes a claim.
pub fn token(claims: Value) -> String {
    let mut all = json!({"iss": "parqway", "aud": "parqway", "sub": "tester", "exp": 4_000_000_000_u64});
    all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
    all.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    sign(&all)
}

pub fn sign(claims: &Value) -> String {
    jsonwebtoken::encode(&Header::default(), claims, &EncodingKey::from_secret(SECRET.as_bytes()).unwrap()).unwrap()
}

pub fn encode(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

pub struct Builder {
    command: Command,
    folder: TempDir,
}

impl Builder {
    pub fn new(subcommand: &str) -> Self {
        let (mut command, folder) = (parqway(), TempDir::new().unwrap());
        command.arg(subcommand).current_dir(&folder).env("TMPDIR", folder.path());
        Self { command, folder }
            .env("NO_PROXY", "*")
            .env("PARQWAY_JWT_SECRET", SECRET)
            .env("PARQWAY_LISTEN", "127.0.0.1:0")
    }

    /// The service in at most this much memory, as `ulimit -d` counts it.
    pub fn capped(url: &str, megabytes: usize) -> Self {
        let mut builder = Self::serving(url);
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("ulimit -d {}; exec \"$0\" serve", megabytes << 10)])
            .arg(builder.command.get_program());
        for (name, value) in builder.command.get_envs() {
            command.env(name, value.unwrap_or_default());
        }
        builder.command = command;
        builder
    }

    pub fn serving(url: &str) -> Self {
        Self::new("serve").env("PARQWAY_DATABASE_URL", url)
    }

    pub fn args<const N: usize>(mut self, arguments: [&str; N]) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Puts a file in the service's working folder.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.folder.path().join(name), content).unwrap();
        self
    }

    pub fn config(self, toml: impl AsRef<[u8]>) -> Self {
        self.file("parqway.toml", toml).env("PARQWAY_CONFIG", "parqway.toml")
    }

    /// Runs a command that ends by itself: whether it succeeded, and what it printed.
    pub fn output(mut self) -> (bool, String) {
        let output = self.command.output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// What it prints as it refuses to start.
    #[track_caller]
    pub fn refusal(self) -> String {
        self.try_start().err().expect("it started")
    }

    #[track_caller]
    pub fn start(self) -> Service {
        self.try_start().unwrap_or_else(|log| panic!("it did not start: {log}"))
    }

    fn try_start(mut self) -> Result<Service, String> {
        let log = self.folder.path().join("log");
        let stderr = std::fs::File::create(&log).unwrap();
        let mut child = self.command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        let Some((_, address)) = line.trim_end().split_once("://") else {
            assert!(!child.wait().unwrap().success());
            return Err(std::fs::read_to_string(log).unwrap());
        };
        Ok(Service { address: address.to_owned(), child, stdout, log, folder: self.folder })
    }
}

pub struct Service {
    pub address: String,
    pub child: Child,
    pub stdout: BufReader<ChildStdout>,
    pub folder: TempDir,
    log: PathBuf,
}

impl Service {
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        self.exchange(method, path, headers, body).into()
    }

    /// A GET whose body is not read yet.
    pub fn begin(&self, path: &str) -> Response<ureq::Body> {
        self.exchange("GET", path, &[("authorization", &format!("Bearer {}", token(json!({"scope": "admin"}))))], b"")
    }

    fn exchange(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Response<ureq::Body> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent = config.timeout_global(Some(Duration::from_secs(300))).build().new_agent();
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        match body {
            [] => agent.run(request.body(()).unwrap()),
            body => agent.run(request.body(body).unwrap()),
        }
        .unwrap()
    }

    pub fn send_as(&self, token: &str, method: &str, path: &str, body: &[u8]) -> Answer {
        self.request(method, path, &[("authorization", &format!("Bearer {token}"))], body)
    }

    /// A request with every scope.
    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Answer {
        self.send_as(&token(json!({"scope": "admin"})), method, path, body)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, b"")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, body.to_string().as_bytes())
    }

    /// Posts a file to `/v1/tables/{target}`.
    pub fn load(&self, target: &str, file: &[u8]) -> Answer {
        self.send("POST", &format!("/v1/tables/{target}"), file)
    }

    pub fn convert(&self, options: &str, file: impl AsRef<[u8]>) -> Answer {
        self.send("POST", &format!("/v1/convert?{options}"), file.as_ref())
    }

    /// The lines of a file as JSON Lines.
    #[track_caller]
    pub fn lines(&self, options: &str, file: impl AsRef<[u8]>) -> Vec<String> {
        self.convert(&format!("format=jsonl&{options}"), file).expect(200).text().lines().map(str::to_owned).collect()
    }

    pub fn query(&self, sql: &str) -> Answer {
        self.post("/v1/query", json!({"sql": sql}))
    }

    /// Sends a request's head, and leaves the rest to the test.
    pub fn open(&self, request_line: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let token = token(json!({"scope": "admin"}));
        write!(stream, "{request_line}\r\nHost: test\r\nAuthorization: Bearer {token}\r\n{headers}\r\n").unwrap();
        stream
    }

    /// The head and the body of the answer to a GET over HTTP/1.0.
    pub fn get_over_http_1_0(&self, path: &str) -> (String, Vec<u8>) {
        let mut all = Vec::new();
        self.open(&format!("GET {path} HTTP/1.0"), "").read_to_end(&mut all).unwrap();
        let body = all.split_off(all.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
        (String::from_utf8(all).unwrap(), body)
    }

    /// Follows one of the service's own links, with no token.
    pub fn follow(&self, link: &str, headers: &[(&str, &str)]) -> Answer {
        self.request("GET", &link[link.find("/v1/").unwrap()..], headers, b"")
    }

    /// Polls a job's `Location` until it is over.
    pub fn outcome(&self, accepted: &Answer) -> Answer {
        let (location, mut answer) = (accepted.expect(202).header("location"), None);
        super::eventually("the job ended", || answer.insert(self.follow(location, &[])).status != 202);
        answer.unwrap()
    }

    pub fn job(&self, job: Value) -> Answer {
        self.outcome(&self.post("/v1/jobs", job))
    }

    /// The value of a metric, by its name and labels.
    pub fn metric(&self, name: &str) -> u64 {
        let text = self.get("/metrics").expect(200).text();
        text.lines()
            .find_map(|line| line.strip_prefix(&format!("parqway_{name} ")))
            .map_or(0, |value| value.parse().unwrap())
    }

    /// The audit lines so far.
    pub fn audit(&self) -> Vec<Value> {
        let lines = self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect::<Vec<Value>>();
        lines.into_iter().filter(|line| line["message"] == "transfer").collect()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The most memory that it has held, in megabytes, as Linux counts it, less the pages of its own code.
    pub fn peak_megabytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kilobytes = |name| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap()
                .trim()
                .trim_end_matches(" kB")
                .parse::<u64>()
                .unwrap()
        };
        (kilobytes("VmHWM:") - kilobytes("RssFile:")) / 1000
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // A session is reset after its answer is sent, and the tape needs that too.
        if std::env::var_os("PARQWAY_TEST_RECORD").is_some() {
            std::thread::sleep(Duration::from_millis(150));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        match std::thread::panicking() {
            true => eprintln!("The service's log:\n{:.6000}", self.log()),
            // A decoder's panic on a damaged file is caught, but none of our own is expected.
            false => assert!(!self.log().contains("panicked at src/"), "{}", self.log()),
        }
    }
}
