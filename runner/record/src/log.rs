//! The append-only, hash-chained event log.
//!
//! Each line is one JSON object whose last field, `hash`, is the SHA-256 of the previous line's hash
//! followed by this line's bytes up to that field.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::{Failure, Untrusted, sha256};

pub const FILE_NAME: &str = "events.jsonl";
const HASH_FIELD: &str = ",\"hash\":\"";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub time_ms: u64,
    #[serde(flatten)]
    pub event: Event,
}

type Watcher = Box<dyn FnMut(&Entry) + Send>;

/// A handle on the log being written. Clones share it.
#[derive(Clone)]
pub struct Log(Arc<Mutex<Writer>>);

struct Writer {
    file: Option<File>,
    next_seq: u64,
    last_hash: String,
    watchers: Vec<Watcher>,
    /// The first write that failed. Nothing is written after it, so the file stays a valid prefix.
    broken: Option<Failure>,
}

impl Log {
    /// Starts the log of a run folder. The file stays locked while the run lives.
    pub fn create(run_dir: &Path) -> Result<Self, Failure> {
        let path = run_dir.join(FILE_NAME);
        let failed = |error| Failure::io(format_args!("create {}", path.display()), error);
        let file = File::create_new(&path).map_err(failed)?;
        file.lock().map_err(failed)?;
        Ok(Self::new(Some(file)))
    }

    /// A log that only its watchers see, for commands that leave no run folder.
    pub fn unsaved() -> Self {
        Self::new(None)
    }

    fn new(file: Option<File>) -> Self {
        let writer =
            Writer { file, next_seq: 0, last_hash: String::new(), watchers: Vec::new(), broken: None };
        Self(Arc::new(Mutex::new(writer)))
    }

    /// Calls `watcher` with every later entry. It must not use the log.
    pub fn watch(&self, watcher: impl FnMut(&Entry) + Send + 'static) {
        self.writer().watchers.push(Box::new(watcher));
    }

    /// A failed write is kept for [`Log::check`], so that callers need not each handle a full disk.
    pub fn append(&self, event: Event) {
        let mut writer = self.writer();
        let time_ms = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64);
        let entry = Entry { seq: writer.next_seq, time_ms, event };
        writer.next_seq += 1;
        if writer.broken.is_none() {
            writer.broken = writer.write(&entry).err().map(|error| Failure::io("write the event log", error));
        }
        writer.watchers.iter_mut().for_each(|watcher| watcher(&entry));
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.append(Event::Notice { text: Untrusted::new(text) });
    }

    /// Fails if any entry was lost.
    pub fn check(&self) -> Result<(), Failure> {
        self.writer().broken.clone().map_or(Ok(()), Err)
    }

    fn writer(&self) -> std::sync::MutexGuard<'_, Writer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Writer {
    fn write(&mut self, entry: &Entry) -> std::io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut line = serde_json::to_string(entry)?;
        line.pop();
        self.last_hash = chain(&self.last_hash, &line);
        file.write_all(format!("{line}{HASH_FIELD}{}\"}}\n", self.last_hash).as_bytes())
    }
}

fn chain(previous_hash: &str, line_before_hash: &str) -> String {
    sha256([previous_hash, line_before_hash].concat().as_bytes())
}

/// As much of a log as is whole.
#[derive(Debug, Default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    pub last_hash: String,
    /// Why reading stopped before the end of the file.
    pub damage: Option<String>,
}

/// Reads up to the first line that is cut, altered or out of place, so a crashed run still opens.
pub fn read(run_dir: &Path) -> Result<Contents, Failure> {
    let path = run_dir.join(FILE_NAME);
    let file = File::open(&path).map_err(|error| {
        Failure::input("no_such_run", format!("could not open {}: {error}", path.display()))
            .hint("`runner runs` lists the runs on this machine")
    })?;
    let mut contents = Contents::default();
    for (index, line) in BufReader::new(file).lines().enumerate() {
        if let Err(why) = line.map_err(|error| error.to_string()).and_then(|line| contents.push(&line)) {
            contents.damage = Some(format!("line {}: {why}", index + 1));
            break;
        }
    }
    Ok(contents)
}

impl Contents {
    fn push(&mut self, line: &str) -> Result<(), String> {
        let (body, rest) = line.rsplit_once(HASH_FIELD).ok_or("it has no hash")?;
        let hash = chain(&self.last_hash, body);
        if rest.strip_suffix("\"}") != Some(&hash) {
            return Err("its hash does not follow from the lines before it".into());
        }
        let entry: Entry = serde_json::from_str(line).map_err(|error| error.to_string())?;
        if entry.seq != self.entries.len() as u64 {
            return Err("it is out of sequence".into());
        }
        self.entries.push(entry);
        self.last_hash = hash;
        Ok(())
    }
}

/// Whether a living run holds the log.
pub fn is_being_written(run_dir: &Path) -> bool {
    let locked = |file: File| matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock));
    File::open(run_dir.join(FILE_NAME)).is_ok_and(locked)
}

/// When the run started, in milliseconds since the Unix epoch.
pub fn started_ms(run_dir: &Path) -> Option<u64> {
    let line = BufReader::new(File::open(run_dir.join(FILE_NAME)).ok()?).lines().next()?.ok()?;
    Some(serde_json::from_str::<Entry>(&line).ok()?.time_ms)
}
