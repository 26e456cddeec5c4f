//! The other names that a repository's links give to a file.

/// Links that lead to one another can give a file endless names.
const MAX_NAMES: usize = 64;

/// Each link's path, and the path that it leads to.
pub struct Links(Vec<(String, String)>);

impl Links {
    /// From each link's path and its target as written. Those that leave the repository are left out.
    pub fn new(links: impl IntoIterator<Item = (String, String)>) -> Self {
        let resolve = |(path, target): (String, String)| {
            let mut parts: Vec<_> = path.split('/').collect();
            parts.pop().filter(|_| !target.starts_with('/'))?;
            for part in target.split('/') {
                match part {
                    "" | "." => {}
                    ".." => drop(parts.pop()?),
                    _ => parts.push(part),
                }
            }
            let target = parts.join("/");
            Some((path, target))
        };
        Self(links.into_iter().filter_map(resolve).collect())
    }

    /// The shortest ways first.
    pub(super) fn names_of(&self, path: &str) -> Vec<String> {
        let (mut names, mut next) = (vec![path.to_owned()], 0);
        while let Some(name) = names.get(next).filter(|_| next < MAX_NAMES).cloned() {
            names.extend(self.0.iter().filter_map(|(link, target)| {
                let rest =
                    name.strip_prefix(target).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
                Some(format!("{link}{rest}"))
            }));
            next += 1;
        }
        names.split_off(1)
    }
}
