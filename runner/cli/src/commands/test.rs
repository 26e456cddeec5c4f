//! `runner test`

use runner_engine::run::{self, Session};
use runner_record::Failure;
use runner_record::event::RunKind;

use crate::flags::{ModelFlags, OutputFlags, RepoFlag, SandboxFlags};
use crate::host::Host;
use crate::terminal;
use crate::wiring::{self, Models, Recorded};

#[derive(clap::Args)]
#[command(
    after_help = "Uncommitted changes are tested too. No model is needed; if one is configured, it is asked \
only when the detected commands fail to run any test.

Examples:
  runner test
  runner test --repo https://git.example.com/acme/widget --json"
)]
pub struct Args {
    #[command(flatten)]
    repo: RepoFlag,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    output: OutputFlags,
}

pub async fn run(args: Args, host: &Host) -> Result<u8, Failure> {
    let settings = wiring::settings(&args.sandbox, Models::Optional(&args.model), host)?;
    let source = args.repo.source(host);
    let recorded = Recorded {
        kind: RunKind::Test,
        parent: None,
        settings,
        output: &args.output,
        audit: args.sandbox.audit,
    };
    recorded
        .run(host, async |session: &mut Session| run::test(&source, session, terminal::failing_output).await)
        .await
}
