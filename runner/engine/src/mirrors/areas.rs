//! From the operator's indexes, and what a probe read, to the paths that hold any package and nothing else.

use runner_analysis::project::PackageClient;
use runner_policy::network::{Area, UrlPath};

use super::layout::{self, is_hex, is_version};
use super::{Location, Mirrors};

/// In hex digits, from devpi's short one to SHA-512.
const DIGEST_LENGTHS: [usize; 5] = [16, 32, 40, 64, 128];

/// Where the part of a path begins that names a package of the client's probes.
pub(super) fn landmarks(client: PackageClient) -> &'static [&'static [&'static str]] {
    match client {
        PackageClient::Pip => &[&["six"]],
        PackageClient::Npm => &[&["is-number"]],
        PackageClient::Cargo => &[&["it", "oa"], &["itoa"]],
        PackageClient::Conda => &[&["noarch"], &["linux-64"], &["linux-aarch64"]],
        PackageClient::Go => &[&["github.com"]],
        PackageClient::Maven => &[&["junit", "junit"], &["org", "gradle"]],
    }
}

impl Mirrors {
    /// What set-up may read, each area with the `Authorization` header that it needs.
    pub fn areas(&self, client: PackageClient, probed: &[Location]) -> Vec<(Area, Option<&str>)> {
        let mut areas = Vec::new();
        for index in &self.indexes {
            let credential = index.authorization.as_deref();
            areas.extend(self.areas_at(client, &index.location).map(|area| (area, credential)));
        }
        // The shortest first, since it may hold the others.
        let mut reads: Vec<_> = probed.iter().map(|read| (common_part(client, &read.path), read)).collect();
        reads.sort_by_key(|(prefix, _)| prefix.as_ref().map_or(usize::MAX, UrlPath::depth));
        for (prefix, read) in reads {
            let neighbours = self.indexes.iter().filter(|index| index.location.host == read.host);
            let nearest = neighbours.max_by_key(|index| {
                (index.location.path.shared_with(&read.path).depth(), index.authorization.is_some())
            });
            // On a mirror's host, a path that names no package may be anything, such as a page to sign in on.
            let folder = || nearest.is_none().then(|| read.path.cut(read.path.depth().saturating_sub(1)));
            if let Some(path) = prefix.or_else(folder)
                && !areas.iter().any(|(area, _)| read.is_in(area))
            {
                let credential = nearest.and_then(|index| index.authorization.as_deref());
                let found = self.areas_at(client, &Location { host: read.host.clone(), path });
                areas.extend(found.map(|area| (area, credential)));
            }
        }
        areas
    }

    fn areas_at(&self, client: PackageClient, at: &Location) -> impl Iterator<Item = Area> + use<> {
        let Location { host, path } = at.clone();
        let mut indexes = self.indexes.iter().map(|index| &index.location).filter(|index| index.host == host);
        let is_above_index =
            indexes.any(|index| index.path.under(&path).is_some_and(|rest| !rest.is_empty()));
        let mut own = Area::under(host.clone(), path.clone());
        if path.depth() == 0 || is_above_index {
            own.shape = layout::protocol(client);
        }
        let beside = layout::beside(client, &path).into_iter();
        beside.map(move |(prefix, shape)| Area { host: host.clone(), prefix, shape }).chain([own])
    }
}

/// The start of a path that is the same for every package. `None` if the path shows no package.
fn common_part(client: PackageClient, path: &UrlPath) -> Option<UrlPath> {
    let segments = path.segments();
    let names = |segment: &str, name: &str| {
        let is_end = |end: &str| {
            end.is_empty() || end.starts_with('.') || end.strip_prefix('-').is_some_and(is_version)
        };
        segment.strip_prefix(name).is_some_and(is_end)
    };
    let named = (0..segments.len()).find_map(|at| {
        let begins_here = |landmark: &&&[&str]| {
            segments[at..].len() >= landmark.len()
                && landmark.iter().zip(&segments[at..]).all(|(name, segment)| names(segment, name))
        };
        Some((at, landmarks(client).iter().find(begins_here)?[0]))
    });
    let Some((at, name)) = named else {
        // A file may be named by its digest alone, or lie in a folder that is.
        let stem = segments.last()?.split('.').next()?;
        let folders = &segments[..segments.len() - 1];
        let depth = before_digest(&[folders, &[stem]].concat()).or_else(|| before_digest(folders))?;
        return Some(path.cut(depth));
    };
    let front = &segments[..at];
    Some(path.cut(before_digest(front).unwrap_or_else(|| before_shards(front, name))))
}

/// How many segments come before the digest that ends them, which may be split over several.
fn before_digest(segments: &[&str]) -> Option<usize> {
    (0..segments.len()).find_map(|at| {
        let digest = segments[at..].concat().replace('-', "");
        let is_digest = is_hex(&digest)
            && DIGEST_LENGTHS.contains(&digest.len())
            && is_hex(&segments[at].replace('-', ""));
        is_digest.then(|| before_shards(&segments[..at], &digest))
    })
}

/// How many segments come before the folders that sort files by how they start, as `ab/cd` does `abcdef`.
fn before_shards(segments: &[&str], name: &str) -> usize {
    (0..segments.len()).find(|at| name.starts_with(&segments[*at..].concat())).unwrap_or(segments.len())
}
