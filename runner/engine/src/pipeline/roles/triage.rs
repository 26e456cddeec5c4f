//! The triage role: is there a bug? Its sandbox is thrown away, and what it read there is handed on.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use regex::regex;
use runner_record::event::{CallRecord, Event, Role, TriageVerdict};
use runner_record::log::Log;
use runner_record::{Failure, Untrusted};
use runner_sandbox::Sandbox;

use super::conversation::RoleContext;
use super::submissions::TriageSubmission;
use crate::agent::sandbox_tools;
use crate::pipeline::halt::{Halt, unless_interrupted};
use crate::pipeline::prior::TriageNotes;

/// The implementer is sent all of this with each of its calls.
const MAX_READS_BYTES: usize = 32_000;

pub async fn triage(context: RoleContext<'_>) -> Result<(TriageVerdict, TriageNotes), Halt> {
    let task = context.task(Role::Triage, context.with_files(context.brief().await?, "").await?);
    let mut sandbox = context.sandbox(Role::Triage).await?;
    let calls = watch_calls(&context.run.log);
    let accept = async |_: &TriageSubmission, _: &mut Sandbox| Ok(Ok(()));
    let conversation = context.run.agent.converse(task, sandbox_tools(&mut sandbox), accept);
    let TriageSubmission { verdict, reason, repro_script } =
        unless_interrupted(&context.run.interruption, conversation).await?;
    let answered = std::mem::take(&mut calls.lock().answered);
    let reads = match verdict {
        TriageVerdict::Bug if !answered.is_empty() => {
            context.run.in_time(reads(context, &mut sandbox, answered)).await?
        }
        _ => String::new(),
    };
    let repro_script = repro_script.filter(|script| !script.as_data().trim().is_empty());
    Ok((verdict, TriageNotes { reason, repro_script, reads }))
}

/// The calls that name a file of the repository, unless triage changed that file. The latest are kept first.
async fn reads(
    context: RoleContext<'_>,
    sandbox: &mut Sandbox,
    answered: Vec<(CallRecord, Untrusted)>,
) -> Result<String, Failure> {
    let files: HashSet<_> =
        context.gates.repo().files(&context.history.head().tree).await?.into_iter().collect();
    let mut changed: HashSet<_> =
        sandbox.changed_paths().await?.iter().map(|change| change.path.lossy()).collect();
    let root = format!("{}/", sandbox.workdir());
    let named_in = |call: &CallRecord| -> Vec<String> {
        let arguments = call.arguments.as_data().replace("\\n", " ");
        let words = regex!(r"[\w@+./-]+").find_iter(&arguments);
        let paths = words.map(|word| word.as_str().trim_start_matches(&root).trim_start_matches("./"));
        paths.filter(|path| files.contains(*path)).map(str::to_owned).collect()
    };
    // It may have put a file back after reading it.
    let edits = answered.iter().filter(|(call, _)| matches!(call.name.as_data(), "file_edit" | "file_write"));
    changed.extend(edits.flat_map(|(call, _)| named_in(call)));
    let (mut kept, mut room) = (Vec::new(), MAX_READS_BYTES);
    for (call, answer) in answered.iter().rev() {
        let named = named_in(call);
        let asked = Untrusted::new(format!("{} {}", call.name.as_data(), call.arguments.as_data()));
        // An answer is as the model was shown it, so its foreign text is marked already.
        let read = format!("{}\n{}", asked.for_prompt("call"), answer.as_data());
        let is_current = !named.is_empty() && !named.iter().any(|path| changed.contains(path));
        if is_current && read.len() <= room && !kept.contains(&read) {
            room -= read.len();
            kept.push(read);
        }
    }
    kept.reverse();
    Ok(kept.join("\n\n"))
}

#[derive(Default)]
struct WatchedCalls {
    open: HashMap<Untrusted, CallRecord>,
    answered: Vec<(CallRecord, Untrusted)>,
}

/// Gathers the model's calls and their answers, for as long as the result is held.
fn watch_calls(log: &Log) -> Arc<Mutex<WatchedCalls>> {
    let calls = Arc::<Mutex<WatchedCalls>>::default();
    let weak = Arc::downgrade(&calls);
    log.watch(move |entry| {
        let Some(calls) = weak.upgrade() else { return };
        let WatchedCalls { open, answered } = &mut *calls.lock();
        match &entry.event {
            Event::ModelReplied(reply) => {
                let looking = reply.calls.iter().filter(|call| !call.name.as_data().contains("submit_"));
                *open = looking.map(|call| (call.id.clone(), call.clone())).collect();
            }
            Event::ToolAnswered { call_id, output, is_error: false } => {
                answered.extend(open.remove(call_id).map(|call| (call, output.clone())));
            }
            _ => {}
        }
    });
    calls
}
