//! The words that scripts read in `reason_code`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a run ended as it did, or why a command failed. Each is stored in snake_case, and none may be renamed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasonCode {
    // How a pipeline or `runner test` ends.
    AllGatesPassed,
    AlreadyFixed,
    BudgetDollars,
    BudgetMinutes,
    BudgetPhaseSteps,
    BudgetSteps,
    BudgetTokens,
    BudgetTotal,
    CiFailed,
    Crashed,
    Feature,
    GuardrailsFailed,
    InsideSubmodule,
    Interrupted,
    LintFailed,
    NoEdit,
    NoTestCommand,
    NoTestsRan,
    PatchSaved,
    PatchTooLarge,
    ProofFailed,
    ReviewFailed,
    SetupFailed,
    Stuck,
    Suspicious,
    TestFailed,
    TestsFailed,
    TestsPassed,
    TestsTimedOut,
    Unclear,
    Unfinished,
    UnreadableReply,
    Waived,

    // Models.
    BadBaseUrl,
    BadPrompts,
    BadRecording,
    ClaudeCodeUnconfined,
    KeyCommandFailed,
    Model,
    ModelHistoryRefused,
    ModelKeyRefused,
    ModelNotAllowed,
    ModelNotFound,
    ModelQuota,
    ModelRateLimited,
    ModelRefused,
    ModelRejected,
    ModelUnavailable,
    ModelUnreachable,
    ModelUnreadable,
    NoBaseUrl,
    NoClaudeCode,
    NoKey,
    NoModel,
    NoRecording,
    PromptTooLarge,
    RecordingExhausted,
    UnknownPrice,
    UnknownProvider,

    // GitHub, and publishing.
    AiContributionsRefused,
    BadGithubToken,
    BadGithubUrl,
    BadIssue,
    BaseNotUpstream,
    BranchHasOtherCommits,
    Declined,
    EarlierPullRequest,
    ForkingDisabled,
    Github,
    GithubClient,
    GithubForbidden,
    GithubRateLimited,
    GithubRedirect,
    GithubRefused,
    GithubUnavailable,
    GithubUnreachable,
    GithubUnreadable,
    IssueAssigned,
    IssueClosed,
    IssueDeleted,
    IssueLocked,
    IssueMoved,
    NeedsYes,
    NoGithubToken,
    NoIdentity,
    NoSuchIssue,
    NoSuchRepository,
    NotAnIssue,
    NotOnGithub,
    NotPassed,
    NothingToPublish,
    ObserverRefused,
    PullRequestClosed,
    PullRequestExists,
    PullRequestsOff,
    PushFailed,
    PushNotFastForward,
    RepositoryArchived,
    TokenCannotPush,
    TokenScope,
    UnpublishedBase,
    WrongGithubHost,

    // Git.
    BadBundle,
    BadPatch,
    BadRepository,
    BadRevision,
    BranchExists,
    CloneFailed,
    Git,
    MissingObjects,
    NoBase,
    NoCommits,
    NoGit,
    NoMergeBase,
    NoRepository,
    NoSuchRevision,
    UnsafePath,

    // Sandboxes.
    Audit,
    BadCredential,
    BadWorkdir,
    Cache,
    ChangeTooLarge,
    Docker,
    EngineFailed,
    ImageBuild,
    IsolationTooWeak,
    NeedsDocker,
    NoBash,
    NoEngine,
    NoImage,
    NoNativeBackend,
    NoRuntime,
    NoSuchRecipe,
    NoUserNamespaces,
    NothingToSeed,
    Proxy,
    RefusedChange,
    Sandbox,
    SandboxBroken,
    SandboxDied,
    SandboxFailed,
    ServiceFailed,
    SnapshotMismatch,
    SnapshotTooLarge,

    // `eval` and `improve`.
    BadArtifact,
    BadCase,
    BadCases,
    BadEval,
    BadIncumbent,
    BadMemory,
    NoArtifact,
    NoPrompts,
    NoSuchWorkflow,
    NoWorkflowRunId,
    NothingAccepted,
    NothingToCompare,
    OtherEval,
    Proposed,
    WorkflowUnfinished,

    // Input, run folders and the machine.
    AmbiguousRun,
    BadConfig,
    BadInput,
    BadKey,
    BadOut,
    BadRun,
    BadUsage,
    EmptyReport,
    Internal,
    Io,
    KeyExists,
    NewerFormat,
    NoAnswer,
    NoRun,
    NoSuchRun,
    NoTls,
    NothingToResume,
    TooLarge,
    UnreadableRun,

    /// A stored code that this release does not give. It is foreign text.
    #[serde(untagged)]
    Other(String),
}

/// For an eval's attempt that has not ended.
impl Default for ReasonCode {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl fmt::Display for ReasonCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::event::word(self).fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_code_reads_back_as_it_was_written() {
        for (word, code) in [("no_tls", ReasonCode::NoTls), ("later", ReasonCode::Other("later".into()))] {
            assert_eq!(serde_json::from_value::<ReasonCode>(word.into()).unwrap(), code);
            assert_eq!(code.to_string(), word);
        }
    }
}
