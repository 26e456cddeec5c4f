//! Running a command.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use runner_guest::protocol::{
    self, Bytes, CHUNK, Exited, Limit, RUN_DIR, Reply, Request, Run, ToGuest, WINDOW,
};
use runner_record::event::{CommandEnd, Event, Refusal};
use runner_record::log::Log;
use runner_record::{Failure, Untrusted};
use tokio::io::AsyncReadExt;

use super::Sandbox;
use super::output::Kept;
use crate::channel::{self, Heard};
use crate::command::{Logged, Program};
use crate::{Command, Finished, Input, OutputStream, TIMED_OUT};

const KILLED: i32 = 128 + 9;
const BROKEN_PIPE: i32 = 128 + 13;
/// How long after a command's timeout the guest may take to clear up and answer.
const GRACE: Duration = Duration::from_secs(60);
/// Linux refuses a single argument of 128 KiB.
const MAX_INLINE_SCRIPT: usize = 100 << 10;
/// The caller of a streamed command has all its output, so the log needs only a sample.
const STREAMED_SAMPLE: usize = 64 << 10;
const MAX_REFUSED_CALLS: usize = 64;

struct Sink<'a> {
    take: &'a mut (dyn FnMut(OutputStream, &[u8]) -> io::Result<()> + Send),
    /// With one pipe for both streams, their order is kept.
    stderr_apart: bool,
}

/// How commands are started.
pub(crate) struct Shell {
    pub bash: String,
    pub init: Option<String>,
    pub env: BTreeMap<String, String>,
    /// The proxy's variables, where commands do not get them.
    pub withheld: BTreeMap<String, String>,
}

impl Shell {
    pub(super) fn program(&self, command: &Command) -> protocol::Program {
        let bash = |script: &str| {
            let script =
                self.init.as_ref().map_or_else(|| script.to_owned(), |init| format!("{init}\n{script}"));
            [&self.bash, "-c", "--", &script, "bash"].map(|word| word.as_bytes().to_vec()).to_vec()
        };
        let argv = match &command.program {
            Program::Shell(script) => bash(script),
            Program::Argv(words) if self.init.is_some() => [bash("exec -- \"$@\""), words.clone()].concat(),
            Program::Argv(words) => words.clone(),
        };
        let env = self.env.iter().chain(&command.env).map(|(name, value)| (name.clone(), value.clone()));
        protocol::Program { argv: argv.into_iter().map(Bytes::from).collect(), env: env.collect() }
    }
}

/// Logs a command's end when it is dropped, so that each start has one, however the command was abandoned.
pub(super) struct Unfinished {
    log: Log,
    started: Instant,
    end: CommandEnd,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let (output, refusals) = (self.end.output.take(), std::mem::take(&mut self.end.refusals));
        let duration_ms = self.started.elapsed().as_millis() as u64;
        self.log.append(Event::CommandFinished(CommandEnd { duration_ms, output, refusals, ..self.end }));
    }
}

impl Sandbox {
    /// Standard input is at its end, and nothing that the command started outlives it.
    pub async fn run(&mut self, mut command: Command) -> Result<Finished, Failure> {
        // Past the policy's limit, it is the policy that cuts the output, and a cut then names its key.
        command.keep_output =
            command.keep_output.filter(|&bytes| (bytes as u64) < self.limits().output.bytes());
        self.run_logged(command, None, None).await
    }

    /// Passes on the exact bytes of each stream. An error from `on_output` ends the command as a broken pipe would.
    pub async fn run_streaming(
        &mut self,
        mut command: Command,
        stdin: Option<Input>,
        mut on_output: impl FnMut(OutputStream, &[u8]) -> io::Result<()> + Send,
    ) -> Result<Finished, Failure> {
        command.keep_output.get_or_insert(STREAMED_SAMPLE);
        self.run_logged(command, stdin, Some(Sink { take: &mut on_output, stderr_apart: true })).await
    }

    /// Shows `watch` all the output, both streams in their order, however little of it is kept.
    pub async fn run_watched(
        &mut self,
        command: Command,
        mut watch: impl FnMut(&[u8]) + Send,
    ) -> Result<Finished, Failure> {
        let mut take = |_, bytes: &[u8]| {
            watch(bytes);
            Ok(())
        };
        self.run_logged(command, None, Some(Sink { take: &mut take, stderr_apart: false })).await
    }

    async fn run_logged(
        &mut self,
        command: Command,
        stdin: Option<Input>,
        sink: Option<Sink<'_>>,
    ) -> Result<Finished, Failure> {
        self.log_abandoned_command();
        self.revive_services().await?;
        let (sandbox, log) = (self.id(), self.standing.launcher.log().clone());
        log.append(Event::CommandStarted { sandbox, command: command.shown() });
        let end = CommandEnd {
            sandbox,
            exit_code: KILLED,
            timed_out: false,
            duration_ms: 0,
            output: None,
            refusals: Vec::new(),
        };
        self.unfinished = Some(Unfinished { log, started: Instant::now(), end });

        let result = self.execute(&command, stdin, sink).await;
        if let (Some(mut unfinished), Ok(finished)) = (self.unfinished.take(), &result) {
            let end = &mut unfinished.end;
            (end.exit_code, end.timed_out) = (finished.exit_code, finished.timed_out);
            let is_logged = command.logged == Logged::Always
                || command.logged == Logged::OnFailure && finished.exit_code != 0;
            end.output = is_logged.then(|| finished.output.clone());
            end.refusals.clone_from(&finished.refusals);
        }
        result
    }

    /// For housekeeping that we wrote ourselves, which the log does not show.
    pub async fn run_unlogged(&mut self, command: &Command) -> Result<Finished, Failure> {
        self.log_abandoned_command();
        self.execute(command, None, None).await
    }

    async fn execute(
        &mut self,
        command: &Command,
        stdin: Option<Input>,
        sink: Option<Sink<'_>>,
    ) -> Result<Finished, Failure> {
        let limits = self.limits();
        let ceiling = Duration::from_secs(limits.seconds);
        let timeout = command.timeout.map_or(ceiling, |timeout| timeout.min(ceiling));
        let run = Run {
            program: self.program_for(command).await?,
            timeout_ms: timeout.as_millis() as u64,
            has_input: stdin.is_some(),
            stderr_apart: sink.as_ref().is_some_and(|sink| sink.stderr_apart),
        };
        let mut kept = Kept::new(command.keep_output.unwrap_or(limits.output.bytes() as usize));
        let started = Instant::now();
        self.channel.request(Request::Run(run)).await;
        let exited = self.follow(timeout + GRACE, stdin, sink, &mut kept).await?;
        self.services.were_killed |= exited.services_killed;

        let (hit_seconds, hit_output) =
            (exited.timed_out && timeout == ceiling, kept.is_cut() && command.keep_output.is_none());
        let refusals = self.refusals(&exited, hit_seconds, hit_output);
        Ok(Finished {
            exit_code: if exited.timed_out { TIMED_OUT } else { exited.code },
            timed_out: exited.timed_out,
            duration: started.elapsed(),
            output: kept.into_text(),
            refusals,
        })
    }

    /// All that the proxy, the filter and the limits refused one command.
    fn refusals(&self, exited: &Exited, hit_seconds: bool, hit_output: bool) -> Vec<Refusal> {
        let limits = self.limits();
        let mut refusals = self.standing.gateway.take_refusals();
        let calls = exited.refused_calls.iter().take(MAX_REFUSED_CALLS);
        refusals.extend(calls.map(|name| Refusal::Syscall { name: Untrusted::new(name).one_line(40) }));
        let hit = |limit| exited.limits_hit.contains(&limit);
        let limits_hit = [
            (hit(Limit::Memory), "memory", limits.memory.to_string()),
            (hit(Limit::Processes), "processes", format!("{} processes and threads", limits.processes)),
            (hit(Limit::Disk), "disk", limits.disk.to_string()),
            (hit_seconds, "seconds", format!("{} s", limits.seconds)),
            (hit_output, "output", limits.output.to_string()),
        ];
        let limits_hit = limits_hit.into_iter().filter(|(was_hit, ..)| *was_hit);
        refusals
            .extend(limits_hit.map(|(_, key, value)| Refusal::Limit { key: format!("limits.{key}"), value }));
        refusals
    }

    /// Dropping the record of a command whose caller stopped waiting logs it as killed.
    fn log_abandoned_command(&mut self) {
        self.unfinished = None;
    }

    async fn program_for(&mut self, command: &Command) -> Result<protocol::Program, Failure> {
        if let Program::Shell(script) = &command.program
            && script.len() > MAX_INLINE_SCRIPT
        {
            let path = format!("{RUN_DIR}/script");
            let write = Request::WriteFile { path: path.clone(), bytes: Bytes::from(script.as_bytes()) };
            if let Reply::Done = self.channel.call(write).await? {
                let sourced =
                    Command { env: command.env.clone(), ..Command::shell(format!("source {path}")) };
                return Ok(self.standing.shell.program(&sourced));
            }
        }
        Ok(self.standing.shell.program(command))
    }

    /// Feeds the running command and takes its output, until it has ended.
    async fn follow(
        &mut self,
        mut patience: Duration,
        mut stdin: Option<Input>,
        mut sink: Option<Sink<'_>>,
        kept: &mut Kept,
    ) -> Result<Exited, Failure> {
        let outbox = self.channel.outbox();
        let mut buffer = vec![0; if stdin.is_some() { CHUNK } else { 0 }];
        let mut unacknowledged = 0;
        loop {
            let input = async {
                match &mut stdin {
                    Some(stdin) if unacknowledged < WINDOW => stdin.read(&mut buffer).await.unwrap_or(0),
                    _ => std::future::pending().await,
                }
            };
            // Only time spent waiting for the guest counts against it: the sink may be a pager.
            let waiting_since = Instant::now();
            let heard = tokio::select! {
                heard = self.channel.hear() => Some(heard?),
                count = input => {
                    outbox.send(ToGuest::Input(Bytes::from(&buffer[..count]))).await;
                    unacknowledged += 1;
                    stdin = stdin.filter(|_| count > 0);
                    None
                }
                () = tokio::time::sleep(patience) => None,
            };
            patience = patience.checked_sub(waiting_since.elapsed()).ok_or_else(channel::silent)?;
            match heard {
                Some(Heard::Reply(Reply::Exited(exited))) => return Ok(exited),
                Some(Heard::Reply(_)) => return Err(channel::out_of_turn()),
                Some(Heard::InputTaken) => unacknowledged = unacknowledged.saturating_sub(1),
                Some(Heard::Output { stderr, bytes }) => {
                    kept.push(&bytes);
                    let stream = if stderr { OutputStream::Stderr } else { OutputStream::Stdout };
                    if sink.as_mut().is_some_and(|sink| (sink.take)(stream, &bytes).is_err()) {
                        return self.hang_up().await;
                    }
                    self.channel.output_taken().await;
                }
                None => {}
            }
        }
    }

    async fn hang_up(&mut self) -> Result<Exited, Failure> {
        self.channel.order(Request::Interrupt).await?;
        Ok(Exited {
            code: BROKEN_PIPE,
            timed_out: false,
            refused_calls: Vec::new(),
            limits_hit: Vec::new(),
            services_killed: false,
        })
    }
}
