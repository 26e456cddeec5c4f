//! `runner gate`

use runner_engine::run::{self, GateRequest};
use runner_record::event::{Gate, RunKind};
use runner_record::{Failure, ReasonCode};

use crate::flags::{ModelFlags, OutputFlags, PublishFlags, RepoFlag, SandboxFlags};
use crate::host::Host;
use crate::wiring::{self, Models, Recorded};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  runner gate
  runner gate --base origin/release --intent 'Retry on timeouts only' --publish
  runner gate --skip review    # tests and lint, with no model")]
pub struct Args {
    /// What the branch will be merged into [default: the remote's default branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// What the change is meant to do [default: its commit messages]
    #[arg(long, value_name = "TEXT")]
    intent: Option<String>,
    /// Leave a gate out. The outcome is then `accepted` at best
    #[arg(long, value_name = "GATE", value_delimiter = ',')]
    skip: Vec<SkippedGate>,
    #[command(flatten)]
    repo: RepoFlag,
    #[command(flatten)]
    publish: PublishFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    pub output: OutputFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum SkippedGate {
    Review,
    Test,
    Lint,
}

pub async fn run(args: Args, host: &Host) -> Result<u8, Failure> {
    let publish_mode = args.publish.publish_mode(&args.output)?;
    let reviews = !args.skip.contains(&SkippedGate::Review);
    let models = if reviews { Models::IfNamed(&args.model) } else { Models::Optional(&args.model) };
    let settings = wiring::settings(&args.sandbox, models, host)?;
    if reviews && !settings.has_model() {
        return Err(Failure::input(
            ReasonCode::NoKey,
            "review needs a model, and none is named or has a key",
        )
        .hint(format!(
            "set {}, or run tests and lint alone with --skip review",
            runner_remote::model::vendor_keys()
        )));
    }
    let gate_of = |skipped: &SkippedGate| match skipped {
        SkippedGate::Review => Gate::Review,
        SkippedGate::Test => Gate::Test,
        SkippedGate::Lint => Gate::Lint,
    };
    let skipped = args.skip.iter().map(gate_of).collect();
    let request =
        GateRequest { source: args.repo.source(host), base: args.base, intent: args.intent, skipped };
    let recorded = Recorded {
        kind: RunKind::Gate,
        parent: None,
        settings,
        output: &args.output,
        audit: args.sandbox.audit,
    };
    let work = async |session: &mut run::Session| {
        session.publish_mode = publish_mode;
        run::gate(request, session).await
    };
    recorded.run(host, work).await
}
