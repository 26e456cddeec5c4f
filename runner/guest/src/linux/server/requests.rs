//! The answer to each request.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::GuestServer;
use crate::archive::{self, Packer, path_of};
use crate::linux::channel::HostChannel;
use crate::linux::error::{Result, ResultExt};
use crate::linux::files;
use crate::linux::tree::{self, Mark};
use crate::linux::watcher::ChangeWatcher;
use crate::protocol::{Bytes, CHUNK, FromGuest, GuestReply, GuestRequest, HOME, ToGuest};

impl GuestServer<'_> {
    /// `None` when the answer comes later.
    pub(super) fn answer(&mut self, id: u64, request: GuestRequest) -> Result<Option<GuestReply>> {
        let not_before = self.boot.not_before;
        match request {
            GuestRequest::Run(run) => return Ok(self.start(id, &run)),
            GuestRequest::Interrupt => {}
            GuestRequest::StartService { program, log } => {
                let log = files::write(Path::new(&log), b"", 0).context("create the service's log")?;
                self.children.start_service(&program, log).context("start the service")?;
                self.children.services_killed = false;
            }
            GuestRequest::ServiceStatus => {
                return Ok(Some(GuestReply::Service(self.children.last_service_exit_code())));
            }
            GuestRequest::ReadFile { path, max } => {
                return Ok(Some(
                    files::read(Path::new(&path), max).map_or_else(GuestReply::Problem, GuestReply::File),
                ));
            }
            GuestRequest::WriteFile { path, bytes } => {
                if let Err(error) = files::write(Path::new(&path), &bytes, not_before) {
                    return Ok(Some(GuestReply::Problem(error.into())));
                }
            }
            GuestRequest::Clear { only_git } => tree::clear(only_git).context("clear the work folder")?,
            GuestRequest::Import { whole } => {
                let input = RequestReader { server: self, chunk: Bytes::new(), position: 0 };
                archive::unpack(Path::new(if whole { "/" } else { "" }), input).context("copy files in")?;
            }
            GuestRequest::Quiesce { export } => {
                self.children.kill_all();
                if export {
                    self.export(id).context("copy files out")?;
                }
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                return Ok(Some(GuestReply::Quiesced(now.as_secs() as i64)));
            }
            GuestRequest::Mark => {
                (self.mark, self.watcher) = (Mark::now().context("list the work tree")?, None)
            }
            GuestRequest::ChangedPaths => {
                self.children.kill_all();
                return Ok(Some(GuestReply::Changed(self.mark.changes().context("list the work tree")?)));
            }
            GuestRequest::Get { path, max } => {
                self.children.kill_all();
                return Ok(Some(
                    tree::get(path_of(&path), max).map_or_else(GuestReply::Problem, GuestReply::Node),
                ));
            }
            GuestRequest::RecentChanges => {
                let watcher =
                    self.watcher.get_or_insert_with(|| ChangeWatcher::new(&self.mark, &self.boot.syscalls));
                return Ok(Some(GuestReply::Changed(watcher.look(&self.mark))));
            }
            GuestRequest::Peek { path, max } => {
                return Ok(Some(
                    tree::peek(path_of(&path), max).map_or_else(GuestReply::Problem, GuestReply::Node),
                ));
            }
            GuestRequest::Put { path, node } => {
                let path = path_of(&path);
                tree::put(path, &node, not_before).context(format_args!("write {}", path.display()))?;
            }
        }
        Ok(Some(GuestReply::Done))
    }

    fn export(&mut self, request: u64) -> io::Result<()> {
        let out = BufWriter::with_capacity(CHUNK, RequestWriter { channel: self.channel, request });
        let mut packer = Packer::new(Path::new("/"), out).own_files_except(&self.foreign);
        for folder in [&self.boot.workdir, Path::new(HOME)] {
            packer.add(folder.strip_prefix("/").unwrap_or(folder))?;
        }
        packer.finish()
    }
}

/// The current request's input. The channel itself holds the host back, since nothing else is waited for.
struct RequestReader<'a, 'b> {
    server: &'a mut GuestServer<'b>,
    chunk: Bytes,
    position: usize,
}

impl BufRead for RequestReader<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.chunk.len() {
            match self.server.receive() {
                ToGuest::Input(bytes) if bytes.is_empty() => break,
                ToGuest::Input(bytes) => (self.chunk, self.position) = (bytes, 0),
                ToGuest::Tunnel(id, event) => self.server.relay.handle(id, event, self.server.channel),
                ToGuest::OutputTaken(_) | ToGuest::Resize(_) => {}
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

impl Read for RequestReader<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

struct RequestWriter<'a> {
    channel: &'a mut HostChannel,
    request: u64,
}

impl Write for RequestWriter<'_> {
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
