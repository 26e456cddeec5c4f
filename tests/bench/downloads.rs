//! The host's memory while a sandbox floods it, and what a second run downloads.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::harness::World;
use crate::measure::{Table, peak_memory};

/// Answers each request with that many zeros, and writes a policy that lets `stage` ask. Gives a command that
/// downloads them, and the count of bytes served.
fn serve(world: &World, stage: &str, bytes: u64) -> (String, Arc<AtomicU64>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let served = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&served);
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            count.fetch_add(bytes, Ordering::Relaxed);
            write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {bytes}\r\n\r\n").unwrap();
            let mut zeros = BufReader::with_capacity(1 << 16, std::io::repeat(0).take(bytes));
            std::io::copy(&mut zeros, &mut client).unwrap();
        }
    });
    let rule = format!("[[network.allow]]\nhost = '{address}'\nstages = ['{stage}']\nreason = 'benchmark'");
    world.write("policy.toml", rule);
    (format!("test $(curl --silent --noproxy '' http://{address}/ | wc -c) = {bytes}"), served)
}

pub fn memory(world: &World, table: &Table) {
    let (seconds, megabytes) = if table.quick { ("1", 20) } else { ("5", 1000) };
    let (peak, code) =
        peak_memory(&mut world.command(&["exec", "--repo", "repo", "--timeout", seconds, "--", "yes"]));
    assert_eq!(code, Some(124));
    table.memory("Host memory under endless output", world, peak);

    let (download, _) = serve(world, "agent", megabytes * 1_000_000);
    let mut exec = world.command(&["exec", "--repo", "repo", "--policy", "policy.toml"]);
    let (peak, code) = peak_memory(exec.args(["--", "bash", "-c", &download]));
    assert_eq!(code, Some(0), "the download failed; it needs curl");
    table.memory(&format!("Host memory during a download of {megabytes} MB"), world, peak);
}

pub fn second_run(world: &World, table: &Table) {
    let (download, served) = serve(world, "setup", 10_000_000);
    world.configure(&format!("[commands]\nsetup = \"{download}\""));
    let [first, second] = [(); 2].map(|()| {
        world.run(&["test", "--repo", "repo", "--policy", "policy.toml"]).exits(0);
        served.swap(0, Ordering::Relaxed)
    });
    table.sizes("Downloads of a second `runner test`, against the first", world, [second, first], 0.0);
}
