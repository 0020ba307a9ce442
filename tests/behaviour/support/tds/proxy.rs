//! Stands between a test's clients and SQL Server, or plays the server from a tape.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use super::frames;
use super::packets::{self, ATTENTION, BULK, LOGIN, PRELOGIN, REPLY, Request};
use super::tape::Tape;
use super::tls::Certificate;
use crate::support::live::LIVE;

const ENCRYPT_ON: u8 = 1;
const ENCRYPT_NOT_SUPPORTED: u8 = 2;
const ATTENTION_ACKNOWLEDGED: u16 = 0x20;

/// What happens to the next request that mentions some text.
pub enum Fault {
    /// The link breaks after this many bytes of the reply.
    Cut(usize),
    /// The reply stops after this many bytes, until the client speaks or leaves.
    Stall(usize),
    Delay(Duration),
    /// This is the reply, and no server is asked.
    Answer(Vec<u8>),
}

/// How a port greets its clients.
#[derive(Clone)]
pub enum Front {
    Plain,
    Tls(Certificate),
    /// TDS 8.
    Strict(Certificate),
    /// Sends each login on to this port.
    Redirect(u16),
}

struct State {
    tape: Tape,
    /// With the text that a request must mention, or `None` for a load's rows.
    faults: Vec<(Option<String>, Fault)>,
    /// Each whole request, with the number of its connection.
    requests: Vec<(usize, Request)>,
    /// `None` once closed.
    connections: Vec<Option<TcpStream>>,
    missing: Vec<String>,
    last_reply: Instant,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start(test: &str) -> Self {
        let tape = if LIVE.is_some() { Tape::blank(test) } else { Tape::load(test) };
        let state = State {
            tape,
            faults: Vec::new(),
            requests: Vec::new(),
            connections: Vec::new(),
            missing: Vec::new(),
            last_reply: Instant::now(),
        };
        let mut proxy = Self { port: 0, state: Arc::new(Mutex::new(state)) };
        proxy.port = proxy.listen(Front::Plain);
        proxy
    }

    /// Opens another port.
    pub fn listen(&self, front: Front) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::downgrade(&self.state));
        thread::spawn(move || {
            while let (Ok((client, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                let front = front.clone();
                thread::spawn(move || Conversation::hold(state, client, &front));
            }
        });
        port
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn on(&self, text: &str, fault: Fault) {
        self.state().faults.push((Some(text.to_owned()), fault));
    }

    pub fn on_bulk(&self, fault: Fault) {
        self.state().faults.push((None, fault));
    }

    /// The numbers of the connections on which such requests came, one for each.
    pub fn connections_of(&self, wanted: impl Fn(&Request) -> bool) -> Vec<usize> {
        self.state().requests.iter().filter(|(_, request)| wanted(request)).map(|(connection, _)| *connection).collect()
    }

    pub fn is_open(&self, connection: usize) -> bool {
        self.state().connections[connection].is_some()
    }

    /// Breaks every link, as a restart of the server does.
    pub fn cut_all(&self) {
        self.state().connections.iter().flatten().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub fn await_silence(&self) {
        while self.state().last_reply.elapsed() < Duration::from_millis(200) {
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let mut state = self.state();
        if let Some(request) = state.missing.first() {
            let message = format!(
                "{} has no reply to: {request}\nTo record it, run this test with PARQWAY_TEST_DATABASE_URL and PARQWAY_TEST_RECORD=1.",
                state.tape.path.display()
            );
            assert!(thread::panicking(), "{message}");
            eprintln!("{message}");
        } else if LIVE.is_some() && std::env::var_os("PARQWAY_TEST_RECORD").is_some() && !thread::panicking() {
            state.tape.save();
        }
    }
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

struct Conversation {
    state: Arc<Mutex<State>>,
    number: usize,
    server: Option<TcpStream>,
    /// Replies depend on who asks.
    user: String,
}

impl Conversation {
    fn hold(state: Arc<Mutex<State>>, client: TcpStream, front: &Front) {
        let server = LIVE.as_ref().map(|live| TcpStream::connect(&live.address).unwrap());
        server.iter().chain([&client]).for_each(|stream| drop(stream.set_nodelay(true)));
        let mut this = Self { state, number: 0, server, user: String::new() };
        this.number = {
            let connections = &mut this.state().connections;
            connections.push(client.try_clone().ok());
            connections.len() - 1
        };
        // Every conversation ends by one side leaving.
        let _ = this.greet(client, front).and_then(|client| this.relay(client, front));
        this.state().connections[this.number] = None;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Whatever the client gets, the server's side is in the clear.
    fn greet(&mut self, mut client: TcpStream, front: &Front) -> io::Result<Box<dyn Stream>> {
        let mut prelogin = |mut client: &mut dyn Stream, encryption| {
            let mut request = packets::read(&mut client, |_| Ok(()))?;
            packets::set_encryption(&mut request.payload, ENCRYPT_NOT_SUPPORTED);
            let mut reply = self.ask(&request, &packets::split(PRELOGIN, &request.payload))?;
            packets::set_encryption(&mut reply, encryption);
            client.write_all(&packets::split(REPLY, &reply))
        };
        Ok(match front {
            Front::Plain | Front::Redirect(_) => {
                prelogin(&mut client, ENCRYPT_NOT_SUPPORTED).map(|()| Box::new(client))?
            }
            Front::Tls(certificate) => {
                prelogin(&mut client, ENCRYPT_ON).and_then(|()| certificate.accept(client, true)).map(Box::new)?
            }
            Front::Strict(certificate) => {
                let mut client = certificate.accept(client, false)?;
                prelogin(&mut client, ENCRYPT_NOT_SUPPORTED).map(|()| Box::new(client))?
            }
        })
    }

    fn relay(&mut self, mut client: Box<dyn Stream>, front: &Front) -> io::Result<()> {
        let mut withheld = Vec::new();
        loop {
            let mut unsent = Vec::new();
            let request = packets::read(&mut client, |packet| match (&mut self.server, packet[0]) {
                // The server sees a load's rows as they come, so that it sees half of one too.
                (Some(server), BULK) => server.write_all(packet),
                _ => unsent.write_all(packet),
            })?;
            if request.kind == PRELOGIN {
                return Err(io::Error::other("the client started TLS that was not offered"));
            }
            if let (LOGIN, Front::Strict(_)) = (request.kind, front) {
                // The server's side is TDS 7.4.
                unsent[12..16].copy_from_slice(&0x7400_0004_u32.to_le_bytes());
            }
            let fault = {
                let mut state = self.state();
                state.requests.push((self.number, request.clone()));
                let due = state
                    .faults
                    .iter()
                    .position(|(text, _)| text.as_ref().map_or(request.is_bulk(), |text| request.mentions(text)));
                due.map(|index| state.faults.remove(index).1)
            };
            let reply = match (&fault, request.kind, front) {
                (Some(Fault::Answer(reply)), ..) => reply.clone(),
                // By now the server has sent all that it had.
                (_, ATTENTION, _) => frames::done(ATTENTION_ACKNOWLEDGED, 0),
                (_, LOGIN, Front::Redirect(port)) => frames::redirect("127.0.0.1", *port),
                _ => self.ask(&request, &unsent)?,
            };
            let mut reply = packets::split(REPLY, &reply);
            client.write_all(&std::mem::take(&mut withheld))?;
            match fault {
                Some(Fault::Cut(bytes)) => return client.write_all(&reply[..bytes.min(reply.len() - 1)]),
                Some(Fault::Stall(bytes)) => withheld = reply.split_off(bytes),
                Some(Fault::Delay(delay)) => thread::sleep(delay),
                Some(Fault::Answer(_)) | None => {}
            }
            client.write_all(&reply)?;
        }
    }

    fn ask(&mut self, request: &Request, unsent: &[u8]) -> io::Result<Vec<u8>> {
        let key = self.key(request);
        let Some(server) = &mut self.server else {
            let mut state = self.state();
            return state.tape.play(key).ok_or_else(|| {
                // Whether these follow a result that was cut short is a race. Without a reply, the connection is closed.
                let is_tidying =
                    request.resets || request.mentions("parqway reset") || request.mentions("@@TRANCOUNT <>");
                if !is_tidying {
                    state.missing.push(if request.is_login() { "a login".to_owned() } else { request.excerpt() });
                }
                io::Error::other("not on the tape")
            });
        };
        server.write_all(unsent)?;
        let reply = packets::read(server, |_| Ok(()))?.payload;
        let mut state = self.state();
        state.tape.record(key, reply.clone());
        state.last_reply = Instant::now();
        Ok(reply)
    }

    /// A greeting holds the machine's name and the password, so it is known by less than its bytes.
    fn key(&mut self, request: &Request) -> u64 {
        let body = match request.kind {
            PRELOGIN => {
                &request.payload[..request.payload.chunks(5).take_while(|option| option[0] != 0xff).count() * 5]
            }
            LOGIN => {
                let owner = LIVE.as_ref().map_or("owner", |live| &live.user);
                self.user = Some(request.login_field(40)).filter(|user| user != owner).unwrap_or_default();
                // The TDS version and the packet size, which also tell the two drivers apart.
                &request.payload[4..12]
            }
            _ => request.body(),
        };
        XxHash3_64::oneshot(&[&[request.kind, request.resets.into()], self.user.as_bytes(), body].concat())
    }
}
