//! The host process's memory while a sandbox floods it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use crate::harness::World;
use crate::measure::{Table, peak_memory};

/// Answers one request with that many zeros, and gives its port.
fn serve(bytes: u64) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {bytes}\r\n\r\n").unwrap();
        std::io::copy(&mut std::io::repeat(0).take(bytes), &mut client).unwrap();
    });
    port
}

pub fn peaks(world: &World, table: &Table) {
    let (seconds, megabytes) = if table.quick { ("1", 20) } else { ("5", 1000) };
    let (peak, code) =
        peak_memory(&mut world.command(&["exec", "--repo", "repo", "--timeout", seconds, "--", "yes"]));
    assert_eq!(code, Some(124));
    table.memory("Host memory under endless output", world, peak);

    let bytes = megabytes * 1_000_000;
    let port = serve(bytes);
    world.write(
        "policy.toml",
        format!("[[network.allow]]\nhost = '127.0.0.1:{port}'\nstages = ['agent']\nreason = 'benchmark'"),
    );
    let download = format!("test $(curl --silent --noproxy '' http://127.0.0.1:{port}/ | wc -c) = {bytes}");
    let (peak, code) = peak_memory(&mut world.command(&[
        "exec",
        "--repo",
        "repo",
        "--policy",
        "policy.toml",
        "--",
        "bash",
        "-c",
        &download,
    ]));
    assert_eq!(code, Some(0), "the download failed; it needs curl");
    table.memory(&format!("Host memory during a download of {megabytes} MB"), world, peak);
}
