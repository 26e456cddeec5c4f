//! The answer to each request.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Server;
use crate::archive::{self, Packer, path_of};
use crate::linux::tree::{self, Mark};
use crate::linux::watcher::Watcher;
use crate::linux::{Channel, Result, Step, files};
use crate::protocol::{Bytes, CHUNK, FromGuest, HOME, Reply, Request, ToGuest};

impl Server<'_> {
    /// `None` when the answer comes later.
    pub(super) fn answer(&mut self, id: u64, request: Request) -> Result<Option<Reply>> {
        let not_before = self.boot.not_before;
        match request {
            Request::Run(run) => return Ok(self.start(id, &run)),
            Request::Interrupt => {}
            Request::StartService { program, log } => {
                let log = files::write(Path::new(&log), b"", 0).step("create the service's log")?;
                self.children.start_service(&program, log).step("start the service")?;
                self.children.services_killed = false;
            }
            Request::ServiceStatus => {
                return Ok(Some(Reply::Service(self.children.last_service_exit_code())));
            }
            Request::ReadFile { path, max } => {
                return Ok(Some(files::read(Path::new(&path), max).map_or_else(Reply::Problem, Reply::File)));
            }
            Request::WriteFile { path, bytes } => {
                if let Err(error) = files::write(Path::new(&path), &bytes, not_before) {
                    return Ok(Some(Reply::Problem(error.into())));
                }
            }
            Request::Clear { only_git } => tree::clear(only_git).step("clear the work folder")?,
            Request::Import { whole } => {
                let input = Input { server: self, chunk: Bytes::new(), position: 0 };
                archive::unpack(Path::new(if whole { "/" } else { "" }), input).step("copy files in")?;
            }
            Request::Settle { export } => {
                self.children.kill_all();
                if export {
                    self.export(id).step("copy files out")?;
                }
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                return Ok(Some(Reply::Settled(now.as_secs() as i64)));
            }
            Request::Mark => (self.mark, self.watcher) = (Mark::now().step("list the work tree")?, None),
            Request::ChangedPaths => {
                self.children.kill_all();
                return Ok(Some(Reply::Changed(self.mark.changes().step("list the work tree")?)));
            }
            Request::Get { path, max } => {
                self.children.kill_all();
                return Ok(Some(tree::get(path_of(&path), max).map_or_else(Reply::Problem, Reply::Node)));
            }
            Request::RecentChanges => {
                let watcher =
                    self.watcher.get_or_insert_with(|| Watcher::new(&self.mark, &self.boot.syscalls));
                return Ok(Some(Reply::Changed(watcher.look(&self.mark))));
            }
            Request::Peek { path, max } => {
                return Ok(Some(tree::peek(path_of(&path), max).map_or_else(Reply::Problem, Reply::Node)));
            }
            Request::Put { path, node } => {
                let path = path_of(&path);
                tree::put(path, &node, not_before).step(format_args!("write {}", path.display()))?;
            }
        }
        Ok(Some(Reply::Done))
    }

    fn export(&mut self, request: u64) -> io::Result<()> {
        let out = BufWriter::with_capacity(CHUNK, Output { channel: self.channel, request });
        let mut packer = Packer::new(Path::new("/"), out).own_files_except(&self.foreign);
        for folder in [&self.boot.workdir, Path::new(HOME)] {
            packer.add(folder.strip_prefix("/").unwrap_or(folder))?;
        }
        packer.finish()
    }
}

/// The current request's input. The channel itself holds the host back, since nothing else is waited for.
struct Input<'a, 'b> {
    server: &'a mut Server<'b>,
    chunk: Bytes,
    position: usize,
}

impl BufRead for Input<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.chunk.len() {
            match self.server.receive() {
                ToGuest::Input(bytes) if bytes.is_empty() => break,
                ToGuest::Input(bytes) => (self.chunk, self.position) = (bytes, 0),
                ToGuest::Tunnel(id, event) => self.server.relay.hear(id, event, self.server.channel),
                ToGuest::OutputTaken(_) => {}
                ToGuest::Request(id, request) => {
                    self.server.waiting = Some((id, request));
                    return Err(io::Error::other("the host abandoned it"));
                }
            }
        }
        Ok(&self.chunk[self.position..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

impl Read for Input<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

struct Output<'a> {
    channel: &'a mut Channel,
    request: u64,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK)];
        self.channel.send(&FromGuest::Output {
            request: self.request,
            stderr: false,
            bytes: Bytes::from(bytes),
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
