//! The patch, the bundle and the recorded trees agree.
//!
//! The folder alone is enough to show it: the bundle holds the changed files as the head has them, and
//! undoing the patch on those must give the base's tree id. Only that this tree is the base commit's
//! needs the repository.

use std::collections::BTreeSet;
use std::path::Path;

use super::git::{Objects, ScratchGit, is_object_id};
use super::tree::{self, Leaves, RawTreeEntry, needs_base, split};
use super::{Options, RuleError, RuleOutcome, ensure, fail, sealed};
use crate::event::{Revision, RunKind, Subject};
use crate::folder::{BUNDLE, BUNDLE_REF, PATCH};
use crate::run::words::{count, short};
use crate::{Run, TreeId, diff};

/// What the policy's patch rules judge. For `gate`, that leaves out the author's own change.
#[derive(Default)]
pub(super) struct ModelChange {
    pub paths: BTreeSet<String>,
    /// Of the lines added or removed. The folder does not tell these from an author's own, so for `gate` it is 0.
    pub bytes: u64,
}

pub(super) struct Examined {
    pub patch: RuleOutcome,
    pub base: RuleOutcome,
    pub by_model: ModelChange,
}

pub(super) fn examine(dir: &Path, run: &Run, options: &Options) -> Examined {
    let mut by_model = ModelChange::default();
    let Some((subject, head)) = run.subject().zip(run.head()) else {
        return Examined {
            patch: no_change(dir, run),
            base: Ok("the run never had a base".into()),
            by_model,
        };
    };
    let patch = if *head == subject.base
        || !matches!(run.start().job, RunKind::Fix | RunKind::Gate | RunKind::Mcp | RunKind::Shell)
    {
        no_change(dir, run)
    } else {
        ClaimedChange::read(dir, run, subject, head).and_then(|change| change.check(options, &mut by_model))
    };
    Examined { patch, base: base(&subject.base, run.start().job, options), by_model }
}

fn no_change(dir: &Path, run: &Run) -> RuleOutcome {
    let holds = |name| dir.join(name).symlink_metadata().is_ok_and(|file| file.len() > 0);
    ensure(!holds(PATCH) && !holds(BUNDLE), "the folder holds a change, and the log records none")?;
    ensure(run.files().is_empty() || run.start().job == RunKind::Test, "the log lists files, and no commit")?;
    Ok("the run changed nothing".into())
}

fn base(base: &Revision, kind: RunKind, options: &Options) -> RuleOutcome {
    let (commit, tree) = (short(&base.commit), short(&base.tree));
    let Some(repo) = &options.repo else {
        return Err(RuleError::Unknown(format!(
            "not asked for; --repo checks that the commit {commit} has the tree {tree}"
        )));
    };
    let git = ScratchGit::scratch(&base.commit, &options.env)?;
    git.borrow_objects(repo)?;
    match read_commit(&mut git.objects()?, &base.commit)? {
        Some(found) if found.tree == base.tree => Ok(format!("the commit {commit} has the tree {tree}")),
        _ if matches!(kind, RunKind::Test | RunKind::Mcp | RunKind::Shell) => {
            Err(RuleError::Unknown("the run began with files that were not committed".into()))
        }
        Some(_) => fail(format!("the base commit {commit} does not have the recorded tree {tree}")),
        None => fail(format!("the repository does not hold the base commit {commit}")),
    }
}

struct CommitObject {
    tree: TreeId,
    parents: Vec<String>,
}

fn read_commit(objects: &mut Objects, id: &str) -> Result<Option<CommitObject>, RuleError> {
    Ok(objects.read("commit", id)?.map(|body| {
        let text = String::from_utf8_lossy(&body);
        let mut lines = text.split('\n');
        let tree = lines.next().and_then(|line| line.strip_prefix("tree ")).unwrap_or_default().to_owned();
        CommitObject {
            tree: TreeId::new(tree),
            parents: lines.map_while(|line| line.strip_prefix("parent ")).map(str::to_owned).collect(),
        }
    }))
}

struct ClaimedChange<'a> {
    run: &'a Run,
    subject: &'a Subject,
    head: &'a Revision,
    patch: Vec<u8>,
    bundle: Vec<u8>,
}

impl<'a> ClaimedChange<'a> {
    fn read(dir: &Path, run: &'a Run, subject: &'a Subject, head: &'a Revision) -> Result<Self, RuleError> {
        let mut revisions = run.lineage().chain([&subject.base, subject.authored()]);
        ensure(
            revisions.all(|it| is_object_id(&it.commit) && is_object_id(&it.tree)),
            "the log holds a bad git id",
        )?;
        Ok(Self { run, subject, head, patch: sealed::read(dir, PATCH)?, bundle: sealed::read(dir, BUNDLE)? })
    }

    /// The repository is a last resort, since it may hold objects that the bundle wrongly lacks.
    fn check(&self, options: &Options, by_model: &mut ModelChange) -> RuleOutcome {
        let git = ScratchGit::scratch(&self.head.commit, &options.env)?;
        let paths = self.paths(&git)?;
        if matches!(self.run.start().job, RunKind::Fix | RunKind::Mcp) {
            by_model.paths = paths.iter().map(|path| lossy(path)).collect();
            by_model.bytes = diff::changed_bytes(&self.patch);
        }
        match (self.agree(&git, &paths, by_model), &options.repo) {
            (Err(RuleError::Unknown(_)), Some(repo)) => {
                git.borrow_objects(repo)?;
                self.agree(&git, &paths, by_model).or_else(|error| match error {
                    RuleError::Unknown(_) => {
                        fail(format!("{BUNDLE} needs objects that the repository does not hold"))
                    }
                    failure => Err(failure),
                })
            }
            (checked, _) => checked,
        }
    }

    /// Every path that the patch touches, both ends of a rename included.
    fn paths(&self, git: &ScratchGit) -> Result<BTreeSet<Vec<u8>>, RuleError> {
        let list = |direction| -> Result<BTreeSet<Vec<u8>>, RuleError> {
            let listed = git.run(&["apply", "--numstat", "-z", direction], &self.patch)?;
            let listed = listed.or_else(|why| fail(format!("{PATCH} is no patch: {why}")))?;
            let records = listed.split(|&byte| byte == 0);
            Ok(records.filter_map(|record| Some(split(split(record, b'\t')?.1, b'\t')?.1.to_vec())).collect())
        };
        let (new, old) = if self.patch.is_empty() {
            Default::default()
        } else {
            (list("--no-reverse")?, list("--reverse")?)
        };
        let all: BTreeSet<_> = new.union(&old).cloned().collect();
        let names = |paths: &BTreeSet<Vec<u8>>| paths.iter().map(|path| lossy(path)).collect::<BTreeSet<_>>();
        let recorded: BTreeSet<_> =
            self.run.files().iter().map(|file| file.path.as_data().to_owned()).collect();
        let same = recorded.is_subset(&names(&all)) && recorded.is_superset(&names(&new));
        ensure(same, format!("{PATCH} changes other files than the log lists"))?;
        Ok(all)
    }

    fn agree(&self, git: &ScratchGit, paths: &BTreeSet<Vec<u8>>, by_model: &mut ModelChange) -> RuleOutcome {
        let whole = self.unpack(git)?;
        let objects = &mut git.objects()?;
        self.commits(objects, whole)?;
        let (base, head) = (&self.subject.base.tree, &self.head.tree);
        let other_tree =
            format!("{PATCH} does not lead from the base's tree to the recorded tree {}", short(head));
        if paths.is_empty() {
            ensure(base == head, other_tree)?;
            return Ok("the commits leave the base's tree as it is".into());
        }
        let mut after = Leaves::new();
        for path in paths {
            let node = tree::leaf(objects, head, path)?;
            if self.run.start().job == RunKind::Gate && self.subject.authored().tree != *head {
                // A folder that the bundle lacks is the base's, so the author left this path alone.
                if tree::leaf(objects, &self.subject.authored().tree, path).ok().as_ref() != Some(&node) {
                    by_model.paths.insert(lossy(path));
                }
            }
            after.extend(node.map(|node| (path.clone(), node)));
        }
        let before = self.undo(git, &after)?.or_else(|why| fail(format!("{other_tree}: {why}")))?;
        let edits: Vec<_> = paths.iter().map(|path| (path.as_slice(), before.get(path))).collect();
        ensure(tree::id_with(objects, head, &edits)? == **base, other_tree)?;
        let commit = short(&self.head.commit);
        Ok(format!(
            "{PATCH} ({}) and the commit {commit} both give the tree {}",
            count(paths.len(), "file"),
            short(head)
        ))
    }

    /// Checks the bundle's header and takes in its objects. Says whether they could all be read.
    fn unpack(&self, git: &ScratchGit) -> Result<bool, RuleError> {
        let end = self.bundle.windows(2).position(|pair| pair == b"\n\n");
        let (header, pack) = self.bundle.split_at(end.map_or(0, |end| end + 2));
        let header = String::from_utf8_lossy(header);
        let mut lines = header.trim_end().split('\n');
        let is_bundle = matches!(lines.next(), Some("# v2 git bundle" | "# v3 git bundle"));
        ensure(is_bundle, format!("{BUNDLE} is no git bundle"))?;
        let (needs, tips): (Vec<_>, Vec<_>) =
            lines.filter(|line| !line.starts_with('@')).partition(|line| line.starts_with('-'));
        ensure(
            tips == [format!("{} {BUNDLE_REF}", self.head.commit)],
            format!("{BUNDLE} ends at another commit than the log"),
        )?;
        let from_base = needs.iter().any(|line| line[1..].starts_with(self.subject.base.commit.as_str()));
        ensure(from_base, format!("{BUNDLE} does not start at the recorded base"))?;
        match git.run(&["index-pack", "--stdin", "--fix-thin"], pack)? {
            Ok(_) => Ok(true),
            // This stops at the same deltas, but keeps every object that it could read.
            Err(why) if why.contains("unresolved delta") => {
                git.run(&["unpack-objects", "-q"], pack).map(|_| false)
            }
            Err(why) => fail(format!("{BUNDLE} is damaged: {why}")),
        }
    }

    /// Each commit that the log records is in the bundle, with that tree, on the one before it.
    fn commits(&self, objects: &mut Objects, whole: bool) -> Result<(), RuleError> {
        let mut parent: Option<&Revision> = None;
        for revision in self.run.lineage() {
            let name = short(&revision.commit);
            if *revision != self.subject.base {
                let Some(found) = read_commit(objects, &revision.commit)? else {
                    return if whole {
                        fail(format!("{BUNDLE} lacks the commit {name}"))
                    } else {
                        needs_base()
                    };
                };
                ensure(
                    found.tree == revision.tree,
                    format!("the commit {name} has another tree than the log gives"),
                )?;
                let in_line = parent.is_none_or(|parent| found.parents == [parent.commit.as_str()]);
                ensure(in_line, format!("the commit {name} has another parent than the log gives"))?;
            }
            parent = Some(revision);
        }
        Ok(())
    }

    /// The files as they were before the patch. The inner error says why it does not fit them.
    fn undo(&self, git: &ScratchGit, after: &Leaves) -> Result<Result<Leaves, String>, RuleError> {
        let blobs = after.values().filter(|node| node.mode != "160000");
        let ids: String = blobs.map(|node| format!("{}\n", node.id)).collect();
        if git
            .must(&["cat-file", "--batch-check=here"], ids.as_bytes())?
            .windows(7)
            .any(|word| word == b"missing")
        {
            return needs_base();
        }
        let apply = |direction, to: &Leaves| {
            let record = |(path, node): (&Vec<u8>, &RawTreeEntry)| {
                [format!("{} {}\t", node.mode, node.id).as_bytes(), path, b"\0"].concat()
            };
            git.must(&["read-tree", "--empty"], b"")?;
            git.must(
                &["update-index", "-z", "--index-info"],
                &to.iter().flat_map(record).collect::<Vec<_>>(),
            )?;
            match git.run(&["apply", "--cached", "--whitespace=nowarn", direction], &self.patch)? {
                Ok(_) => index(git).map(Ok),
                Err(why) => Ok(Err(why)),
            }
        };
        let mut before = match apply("--reverse", after)? {
            Ok(before) => before,
            refused => return Ok(refused),
        };
        // Some releases of git bring every deleted file back as a plain one. The base's tree id checks these.
        let modes = diff::deleted_modes(&self.patch);
        for (path, node) in &mut before {
            node.mode = modes.get(&lossy(path)).unwrap_or(&node.mode).clone();
        }
        // A patch can be made to read differently in its two directions, so it goes forward again too.
        Ok(apply("--no-reverse", &before)?.and_then(|again| match again == *after {
            true => Ok(before),
            false => Err("it gives other files than the commit holds".into()),
        }))
    }
}

fn index(git: &ScratchGit) -> Result<Leaves, RuleError> {
    let listed = git.must(&["ls-files", "--stage", "-z"], b"")?;
    let leaves = listed.split(|&byte| byte == 0).filter_map(|record| {
        let (fields, path) = split(record, b'\t')?;
        let mut fields = str::from_utf8(fields).ok()?.split(' ').map(str::to_owned);
        Some((path.to_vec(), RawTreeEntry { mode: fields.next()?, id: fields.next()? }))
    });
    Ok(leaves.collect())
}

fn lossy(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}
