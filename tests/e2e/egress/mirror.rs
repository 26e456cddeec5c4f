//! A company's package mirror on loopback: it has a private CA, wants a credential, and serves a folder.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::harness::World;

pub const CREDENTIAL: &str = "Bearer mirror-canary-7d41c09e";
/// Unlike `localhost`, every client takes this name to a proxy.
const NAME: &str = "mirror.localhost";

pub struct Mirror {
    /// `host:port`
    pub host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    /// Serves the world's folder `mirror`, and gives the binary its CA and its credential.
    pub fn start(world: &mut World) -> Self {
        let identity = rcgen::generate_simple_self_signed([NAME.to_owned()]).unwrap();
        world.set("SSL_CERT_FILE", world.write("mirror.pem", identity.cert.pem()).display().to_string());
        world.set("MIRROR_AUTH", CREDENTIAL);
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let chain = vec![identity.cert.der().clone()];
        #[allow(deprecated, reason = "the product uses ring too")]
        let crypto = rustls::crypto::ring::default_provider();
        let tls =
            ServerConfig::builder_with_provider(crypto.into()).with_safe_default_protocol_versions().unwrap();
        let tls = Arc::new(tls.with_no_client_auth().with_single_cert(chain, key.into()).unwrap());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self {
            host: format!("{NAME}:{}", listener.local_addr().unwrap().port()),
            requests: Arc::default(),
        };
        let (root, requests) = (world.path("mirror"), mirror.requests.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
                let (root, requests) = (root.clone(), requests.clone());
                std::thread::spawn(move || serve(BufReader::new(stream), &root, &requests));
            }
        });
        mirror
    }

    /// Lets `runner exec` use these methods, with the credential.
    pub fn rule(&self, methods: &[&str]) -> String {
        format!(
            "[[network.allow]]\nhost = '{}'\nstages = ['agent']\nmethods = {methods:?}\n\
             reason = 'the mirror'\ncredential_env = 'MIRROR_AUTH'\n",
            self.host
        )
    }

    /// The method and path of each.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(mut stream: BufReader<impl Read + Write>, root: &Path, requests: &Mutex<Vec<String>>) -> Option<()> {
    loop {
        let head: Vec<_> =
            (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let (request, _version) = head.first()?.rsplit_once(' ')?;
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let mut body = vec![0; header("Content-Length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        requests.lock().unwrap().push(request.to_owned());

        let (method, path) = request.split_once(' ')?;
        let (status, (kind, content)) = match find(root, path, &body) {
            _ if header("Authorization") != Some(CREDENTIAL) => (401, Default::default()),
            Some(found) => (200, found),
            None => (404, Default::default()),
        };
        let head = format!(
            "HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n",
            content.len()
        );
        let answer = [head.as_bytes(), if method == "HEAD" { &[] } else { &content }].concat();
        stream.get_mut().write_all(&answer).and_then(|()| stream.get_mut().flush()).ok()?;
    }
}

/// The type and the bytes at a path, which is not decoded.
fn find(root: &Path, path: &str, body: &[u8]) -> Option<(&'static str, Vec<u8>)> {
    let file = |path: &str| root.join(path.trim_start_matches('/'));
    if let Some(repository) = path.strip_suffix("/info/refs?service=git-upload-pack") {
        let refs = upload_pack(file(repository), &["--advertise-refs"], b"");
        let advertisement = [b"001e# service=git-upload-pack\n0000", &refs[..]].concat();
        return Some(("application/x-git-upload-pack-advertisement", advertisement));
    }
    if let Some(repository) = path.strip_suffix("/git-upload-pack") {
        return Some(("application/x-git-upload-pack-result", upload_pack(file(repository), &[], body)));
    }
    match path.ends_with('/') {
        true => Some(("text/html", std::fs::read(file(path).join("index.html")).ok()?)),
        false => Some(("application/octet-stream", std::fs::read(file(path)).ok()?)),
    }
}

fn upload_pack(repository: PathBuf, flags: &[&str], input: &[u8]) -> Vec<u8> {
    let mut git = Command::new("git");
    git.args(["upload-pack", "--stateless-rpc"]).args(flags).arg(repository);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(input).unwrap();
    git.wait_with_output().unwrap().stdout
}
