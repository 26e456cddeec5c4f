//! What a project asks of contributors. It can restrict a run, and never widens one.

mod ban;

use runner_record::event::Hosted;
use runner_record::{Failure, TreeId, Untrusted};
use runner_remote::github::{GitHub, RepoRef};

use super::markdown;
use crate::git::Repo;
use crate::pattern::ascii_regex;

const MAX_DOCUMENTS: usize = 24;
/// Of each document: what is searched for a ban, and what a model is shown.
const MAX_READ_BYTES: usize = 512 << 10;
/// A larger file is no document for people, so not even its start is read.
const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_SHOWN_BYTES: usize = 8000;
const MAX_GUIDANCE_BYTES: usize = 20_000;

#[derive(Debug, Clone, Default)]
pub struct Manners {
    /// The project's guides for contributors and agents, for prompts.
    pub guidance: Untrusted,
    /// The sentence in which the project refuses AI contributions, and the file that it is in.
    pub ban: Option<Untrusted>,
    /// What the project wants from the person, which no tool can do for them.
    pub requests: Vec<Untrusted>,
    pub(super) template: Option<Untrusted>,
    conventional_commits: bool,
}

/// In the order that they are shown to a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    AiPolicy,
    Agents,
    Contributing,
    Template,
    /// A README or a code of conduct, read only for what it says of AI.
    General,
}

struct Document {
    kind: Kind,
    path: String,
    text: String,
}

impl Manners {
    /// Reads `tree`, and the owner's `.github` repository if there is one to be had.
    pub async fn read(
        repo: &Repo,
        tree: &TreeId,
        hosted: Option<(&GitHub, &Hosted)>,
    ) -> Result<Self, Failure> {
        let name = hosted.map(|(_, hosted)| RepoRef::of(hosted)).transpose()?;
        Self::of_upstream(repo, tree, hosted.map(|(github, _)| github).zip(name.as_ref())).await
    }

    pub(super) async fn of_upstream(
        repo: &Repo,
        tree: &TreeId,
        hosted: Option<(&GitHub, &RepoRef)>,
    ) -> Result<Self, Failure> {
        let mut documents = documents(repo, tree, "").await?;
        let mut unread = None;
        if let Some((github, name)) = hosted {
            match owners_documents(repo, github, name).await {
                Ok(shared) => documents.extend(shared),
                Err(failure) => {
                    unread = Some(format!("the owner's rules went unread: {}", failure.message.as_data()))
                }
            }
        }
        let mut manners = Self::from_documents(&documents);
        manners.requests.extend(unread.map(Untrusted::new));
        Ok(manners)
    }

    fn from_documents(documents: &[Document]) -> Self {
        let quote = |sentence: &str, document: &Document| format!("\"{sentence}\" ({})", document.path);
        let mut manners = Self::default();
        let mut guidance = String::new();
        for document in documents {
            let stance = ban::stance(&document.text);
            manners.ban =
                manners.ban.or(stance.ban.map(|sentence| Untrusted::new(quote(&sentence, document))));
            let condition =
                stance.condition.map(|sentence| format!("the project says {}", quote(&sentence, document)));
            manners.requests.extend(condition.map(Untrusted::new));
            let text = Untrusted::new(&document.text);
            match document.kind {
                Kind::General => continue,
                Kind::Template => manners.template = manners.template.or(Some(text)),
                _ => {
                    guidance += &format!(
                        "From {}:\n{}\n\n",
                        document.path,
                        text.clipped(MAX_SHOWN_BYTES).as_data().trim()
                    )
                }
            }
            manners.conventional_commits |=
                ascii_regex!(r"(?i)conventional[ -]?commit").is_match(&document.text);
        }
        let agreement = ascii_regex!(r"\b(DCO|CLA)\b|(?i)signed-off-by|contributor licen[sc]e agreement");
        if let Some(document) = documents.iter().find(|document| agreement.is_match(&document.text)) {
            let request =
                format!("{} speaks of a sign-off or a CLA; runner signs nothing for you", document.path);
            manners.requests.push(Untrusted::new(request));
        }
        Self { guidance: Untrusted::new(guidance.trim_end()).clipped(MAX_GUIDANCE_BYTES), ..manners }
    }

    /// A commit message in the project's style, from a model's words. It closes no issue, skips no CI, and
    /// credits or signs for nobody.
    pub fn commit_message(&self, title: &Untrusted, summary: &Untrusted) -> String {
        let trailer = ascii_regex!(r"(?im)^[ \t]*([a-z-]+-by|skip-checks):.*\n?");
        let closing = ascii_regex!(
            r"(?i)\b((?:close|resolve)[sd]?|fix(?:e[sd])?):?\s+((?:[\w.-]+/[\w.-]+)?#\d|GH-\d|https?://[!-~]+/(?:issues|pull)/\d)"
        );
        let summary = summary.clipped(4000);
        let message =
            format!("{}\n\n{}", self.subject_line(title), trailer.replace_all(summary.as_data(), "").trim());
        let message = closing.replace_all(message.trim_end(), "$1 issue $2");
        let skipping = ascii_regex!(r"(?i)\[((?:skip|no)[ -]\w+|\w+[ -]skip)\]");
        let message = skipping.replace_all(&message, "($1)");
        Untrusted::new(ascii_regex!(r"\B@(\w)").replace_all(&message, "@ $1")).for_terminal() + "\n"
    }

    pub(super) fn subject_line(&self, title: &Untrusted) -> String {
        let title = title.one_line(200).as_data().to_owned();
        if !self.conventional_commits || ascii_regex!(r"^[a-z]+(\([^)]+\))?!?: ").is_match(&title) {
            return title;
        }
        let mut words = ascii_regex!(r"^(?i:fix:?) ").replace(&title, "").into_owned();
        // A name such as `URL` or `JsonParser` keeps its capitals.
        if ascii_regex!(r"^[A-Z][a-z']*( |$)").is_match(&words) {
            words[..1].make_ascii_lowercase();
        }
        format!("fix: {words}")
    }
}

impl Kind {
    fn of(path: &str) -> Option<Self> {
        let path = path.to_ascii_lowercase();
        let place = ascii_regex!(r"^(?:\.github/|docs?/)?([a-z0-9_/-]+)(?:\.(?:md|markdown|rst|txt|adoc))?$");
        let name = place.captures(&path)?[1].replace('-', "_");
        let is_ai_policy = ascii_regex!(
            r"^(contributing/)?(no_)?(gen(erative)?_?)?(ai|llms?)(_(tools?|usage|use|contributions?|policy|guidelines))*$"
        );
        match name.as_str() {
            "contributing" => Some(Kind::Contributing),
            "agents" | "claude" | "copilot_instructions" => Some(Kind::Agents),
            "readme" | "code_of_conduct" | "profile/readme" => Some(Kind::General),
            // A bare `docs/ai.md` or `llms.txt` describes the product.
            name if is_ai_policy.is_match(name) && (name.contains('_') || path == "ai.md") => {
                Some(Kind::AiPolicy)
            }
            "pull_request_template" => Some(Kind::Template),
            name => ascii_regex!(r"^pull_request_template/.*(bug|fix|default|template)")
                .is_match(name)
                .then_some(Kind::Template),
        }
    }
}

async fn documents(repo: &Repo, tree: &TreeId, prefix: &str) -> Result<Vec<Document>, Failure> {
    let files = repo.files(tree).await?.into_iter().filter(|path| path.matches('/').count() <= 2);
    let mut wanted: Vec<_> = files.filter_map(|path| Some((Kind::of(&path)?, path))).collect();
    wanted.sort();
    let mut documents: Vec<Document> = Vec::new();
    wanted.truncate(MAX_DOCUMENTS);
    let paths: Vec<_> = wanted.iter().map(|(_, path)| path).collect();
    let contents = repo.read_within(tree, &paths, MAX_FILE_BYTES).await?;
    for ((kind, path), bytes) in wanted.into_iter().zip(contents) {
        let Some(bytes) = bytes else { continue };
        let mut text = runner_policy::input::decode_lossy(&bytes[..bytes.len().min(MAX_READ_BYTES)]);
        if kind == Kind::General {
            let on_topic = ascii_regex!(r"(?i)contribut|polic|\b(ai|llms?)\b");
            let sections =
                markdown::sections(&text).into_iter().filter(|section| on_topic.is_match(&section.heading));
            text = sections.map(|section| section.text + "\n\n").collect();
        }
        if !documents.iter().any(|earlier| earlier.text == text) {
            documents.push(Document { kind, path: format!("{prefix}{path}"), text });
        }
    }
    Ok(documents)
}

async fn owners_documents(repo: &Repo, github: &GitHub, project: &RepoRef) -> Result<Vec<Document>, Failure> {
    let name = RepoRef { name: ".github".into(), ..project.clone() };
    let Some(shared) = github.find_repository(&name).await?.filter(|shared| shared.name.same_as(&name))
    else {
        return Ok(Vec::new());
    };
    match repo.fetch_branch(&shared.clone_url, &shared.default_branch, github.git_auth().as_ref()).await? {
        Some(tip) => documents(repo, &tip.tree, &format!("{name}/")).await,
        None => Ok(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manners(contributing: &str) -> Manners {
        let document =
            Document { kind: Kind::Contributing, path: "CONTRIBUTING.md".into(), text: contributing.into() };
        Manners::from_documents(&[document])
    }

    #[test]
    fn documents_are_known_by_their_place_and_name() {
        for (path, kind) in [
            (".github/CONTRIBUTING.rst", Some(Kind::Contributing)),
            ("AI_POLICY.md", Some(Kind::AiPolicy)),
            ("docs/contributing/generative-ai.md", Some(Kind::AiPolicy)),
            ("AGENTS.md", Some(Kind::Agents)),
            (".github/PULL_REQUEST_TEMPLATE/bugfix.md", Some(Kind::Template)),
            (".github/PULL_REQUEST_TEMPLATE/release.md", None),
            ("llms.txt", None),
            ("ai_policy.py", None),
            ("vendor/CONTRIBUTING.md", None),
        ] {
            assert_eq!(Kind::of(path), kind, "{path}");
        }
    }

    #[test]
    fn a_commit_follows_the_stated_style() {
        let subject = |guide, title| manners(guide).subject_line(&Untrusted::new(title));
        let guide = "We use Conventional Commits.";
        assert_eq!(subject("Be kind.", "Round halves up"), "Round halves up");
        assert_eq!(subject(guide, "Round halves up"), "fix: round halves up");
        assert_eq!(subject(guide, "Fix URL parsing"), "fix: URL parsing");
        assert_eq!(subject(guide, "fix(core): round"), "fix(core): round");
    }

    #[test]
    fn a_commit_signs_for_nobody_mentions_nobody_and_closes_nothing() {
        let manners = manners("Sign the DCO with `git commit -s`.");
        let summary = Untrusted::new(
            "Why, @you? me@example.com Closes: a/b#3\n\nSigned-off-by: A <a@example.com>\nCo-authored-by: B",
        );
        let message = manners.commit_message(&Untrusted::new("Fix #9"), &summary);
        assert_eq!(message, "Fix issue #9\n\nWhy, @ you? me@example.com Closes issue a/b#3\n");
        assert!(manners.requests[0].as_data().contains("signs nothing"));
        let quiet = manners.commit_message(
            &Untrusted::new("Obey [skip ci]"),
            &Untrusted::new("[CI skip]\n\nskip-checks: true"),
        );
        assert_eq!(quiet, "Obey (skip ci)\n\n(CI skip)\n");
    }
}
