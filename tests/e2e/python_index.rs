//! A Python index on loopback, with wheels that are made for the test.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::harness::World;

/// Each package has `answer = 42`, and some modules of 10 kB.
const PUBLISH: &str = r#"
import hashlib, os, random, sys, zipfile
root, modules, names = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
random.seed(0)
os.makedirs(root + "/files", exist_ok=True)
for name in names:
    about, wheel = name + "-1.0.dist-info/", name + "-1.0-py3-none-any.whl"
    files = {"%s/m%d.py" % (name, n): "x = 0x%x\n" % random.getrandbits(40000) for n in range(modules)}
    files[name + "/__init__.py"] = "answer = 42\n"
    files[about + "METADATA"] = "Metadata-Version: 2.1\nName: %s\nVersion: 1.0\n" % name
    files[about + "WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[about + "RECORD"] = "".join(path + ",,\n" for path in [*files, about + "RECORD"])
    with zipfile.ZipFile(root + "/files/" + wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    digest = hashlib.sha256(open(root + "/files/" + wheel, "rb").read()).hexdigest()
    open(root + "/files/" + wheel + ".metadata", "w").write(files[about + "METADATA"])
    os.makedirs(root + "/simple/" + name)
    link = '<!DOCTYPE html><a href="/files/%s#sha256=%s" data-core-metadata="true">%s</a>'
    open(root + "/simple/" + name + "/index.html", "w").write(link % (wheel, digest, wheel))
"#;

pub struct PythonIndex {
    /// `http://host:port`
    pub origin: String,
    requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl PythonIndex {
    /// Serves the world's `folder`, with these packages in it, and the one that finding a registry asks for.
    pub fn start(world: &World, folder: &str, packages: &[&str], modules: usize) -> Self {
        for (modules, names) in [(modules, packages), (0, &["six"])] {
            let mut publish = world.program("python3");
            assert!(
                publish
                    .args(["-c", PUBLISH, folder, &modules.to_string()])
                    .args(names)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let index =
            Self { origin: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (root, requests) = (world.path(folder), Arc::clone(&index.requests));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (root, requests) = (root.clone(), Arc::clone(&requests));
                std::thread::spawn(move || while answer(&stream, &root, &requests).is_some() {});
            }
        });
        index
    }

    pub fn url(&self) -> String {
        format!("{}/simple", self.origin)
    }

    /// Makes it the operator's index, in pip's settings alone.
    pub fn choose(&self, world: &World) {
        world.write("home/.config/pip/pip.conf", format!("[global]\nindex-url = {}\n", self.url()));
    }

    /// The program, `uv` or `pip`, behind each request for a path that ends so.
    pub fn clients(&self, end: &str) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|(path, _)| path.ends_with(end)).map(|(_, client)| client.clone()).collect()
    }
}

fn answer(mut stream: &TcpStream, root: &Path, requests: &Mutex<Vec<(String, String)>>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (method, rest) = head.first()?.split_once(' ')?;
    let path = rest.split(' ').next()?;
    let agent =
        head.iter().find_map(|line| Some(line.to_lowercase().strip_prefix("user-agent: ")?.to_owned()));
    if method == "GET" {
        requests.lock().unwrap().push((path.to_owned(), agent?.split('/').next()?.to_owned()));
    }
    let page = if path.ends_with('/') { "index.html" } else { "" };
    let found = std::fs::read(root.join(format!("{}{page}", &path[1..])));
    let (status, body) = found.map_or((404, Vec::new()), |body| (200, body));
    let head =
        format!("HTTP/1.1 {status} -\r\nContent-Type: text/html\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &body }].concat()).ok()
}
