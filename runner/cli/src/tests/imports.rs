//! No two files of a crate import each other, so that each can be read before the files that use it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::regex;

use super::root;

/// A module's or an item's path from the root of its crate.
type ItemPath = Vec<String>;

/// The source of each file, less its tests, by its module's path.
struct Modules(BTreeMap<ItemPath, String>);

impl Modules {
    fn read(src: &Path) -> Self {
        let files = walkdir::WalkDir::new(src).into_iter().flatten().filter_map(|file| {
            let name = file.path().strip_prefix(src).ok()?.to_str()?.strip_suffix(".rs")?;
            let parts = name.split('/').filter(|part| !["mod", "lib", "main"].contains(part));
            let text = std::fs::read_to_string(file.path()).ok().filter(|_| !name.contains("tests"))?;
            Some((parts.map(String::from).collect(), text.split("\nmod tests {").next()?.to_owned()))
        });
        Self(files.collect())
    }

    /// What a module takes from its own crate: its imports, or else its re-exports.
    fn uses(&self, module: &ItemPath, re_exports: bool) -> Vec<ItemPath> {
        let declarations = regex!(r"(?m)^ *(pub\S* )?use ([^;]+);").captures_iter(&self.0[module]);
        let trees = declarations.filter(|found| found.get(1).is_some() == re_exports);
        let absolute = |written: ItemPath| {
            let mut path = module.clone();
            for part in written {
                match part.as_str() {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    "self" => {}
                    _ => path.push(part),
                }
            }
            path
        };
        trees.flat_map(|found| flatten(&found[2])).map(absolute).collect()
    }

    /// The module whose file defines `path`. Another crate's item falls to the module that names it.
    fn definer(&self, path: &[String]) -> ItemPath {
        let depth = (0..=path.len()).rfind(|&depth| self.0.contains_key(&path[..depth])).unwrap();
        let (module, name) = (path[..depth].to_vec(), path.get(depth));
        let defines = |owner: &ItemPath, name| {
            regex!(r"(?:struct|enum|trait|fn|const) (\w+)")
                .captures_iter(&self.0[owner])
                .any(|it| &it[1] == name)
        };
        let source = self.uses(&module, true).into_iter().find_map(|export| match export.split_last()? {
            (last, owner) if last == "*" => defines(&owner.to_vec(), name?).then(|| owner.to_vec()),
            (last, _) => (last == name? && export != path).then(|| self.definer(&export)),
        });
        source.unwrap_or(module)
    }

    fn mutual_imports(&self) -> Vec<String> {
        let imports =
            |from| self.uses(from, false).into_iter().map(move |path| (from.clone(), self.definer(&path)));
        let edges: BTreeSet<_> = self.0.keys().flat_map(imports).collect();
        let mutual =
            edges.iter().filter(|(from, to)| from < to && edges.contains(&(to.clone(), from.clone())));
        mutual.map(|(one, other)| format!("::{} and ::{}", one.join("::"), other.join("::"))).collect()
    }
}

/// `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn flatten(tree: &str) -> Vec<ItemPath> {
    let (mut paths, mut path, mut groups) = (Vec::new(), ItemPath::new(), vec![0]);
    for token in regex!(r"as \w+|[\w*]+|[{},]").find_iter(tree).map(|token| token.as_str()).chain([","]) {
        match token {
            "{" => groups.push(path.len()),
            "," | "}" => {
                paths.extend((Some(&path.len()) > groups.last()).then(|| path.clone()));
                groups.pop_if(|_| token == "}");
                path.truncate(*groups.last().unwrap());
            }
            _ if token.starts_with("as ") => {}
            name => path.push(name.into()),
        }
    }
    paths
}

#[test]
fn no_two_files_import_each_other() {
    let crates = std::fs::read_dir(root().join("runner")).unwrap().map(|entry| entry.unwrap().path());
    let crates = crates.chain([root().join("policy")]);
    let found = crates.map(|dir| (dir.clone(), Modules::read(&dir.join("src")).mutual_imports()));
    let found: BTreeMap<_, _> = found.filter(|(_, pairs)| !pairs.is_empty()).collect();
    assert!(found.is_empty(), "move what these share to a file of its own: {found:#?}");
}

#[test]
fn an_import_is_followed_through_groups_and_re_exports() {
    let files = [
        (&[][..], "pub use a::*;\npub use b::B;\nuse c::C;"),
        (&["a"], "use crate::{c::{self, C}, B as Other};\npub struct A;"),
        (&["b"], "use super::A;\npub struct B;"),
        (&["c"], "use std::fmt;\npub struct C;"),
    ];
    let files = files.map(|(path, text)| (path.iter().map(|part| part.to_string()).collect(), text.into()));
    assert_eq!(Modules(files.into()).mutual_imports(), ["::a and ::b"]);
}
