//! Go modules and workspaces.

use regex::regex;

use super::{Detector, Nested, Offer};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name};
use crate::project::{Ecosystem, Plan, bash, pairs};

pub const GO: Ecosystem = Ecosystem {
    name: "go",
    programs: &["go"],
    runners: &["go test", "gotestsum"],
    linters: &["go vet", "golangci-lint", "staticcheck", "gofmt"],
    extensions: &["go"],
    environment: Plan::default,
    is_ready: "go version",
    image: Image { base: "golang:1", rank: 2, dockerfile: dockerfile!("go") },
    registry: Some(Registry {
        // The public proxy sends a large module's download on to another host.
        probe: "export GOFLAGS=-modcacherw && go mod init probe && go get github.com/google/uuid@v1.6.0 && \
                { go mod download github.com/klauspost/compress@v1.18.0 || true; }",
        client: PackageClient::Go,
    }),
};

pub struct Go;

impl Detector for Go {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(GO)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &["go.work", "go.mod"]
    }

    fn nested(&self, outer: Folder, _inner: Folder, _pathless: Option<&str>) -> Nested {
        if outer.has("go.work") { Nested::Covered } else { Nested::Apart }
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let manifest = folder.first(self.manifests())?;
        let packages = if manifest == "go.work" {
            let members =
                regex!(r"(?m)^\s*(?:use\s+)?(\.\S*)\s*(?://.*)?$").captures_iter(folder.text(manifest));
            bash::words(members.map(|member| format!("{}/...", member[1].trim_end_matches('/'))))
        } else {
            "./...".to_owned()
        };
        let manifests = folder.select(|path| matches!(file_name(path), "go.mod" | "go.sum" | "go.work"));
        let downloads = !folder.has("vendor/modules.txt")
            && manifests.iter().any(|path| regex!(r"(?m)^require\b").is_match(folder.root().text(path)));
        let has_tests = folder.paths().any(|path| path.ends_with("_test.go"));

        // golangci-lint cannot be installed from here. It runs vet by default.
        let settings = folder.paths().find(|path| path.starts_with(".golangci."));
        let lint =
            settings.map(|file| folder.choose(&format!("go vet {packages}"), file)).into_iter().collect();
        let plan = Plan {
            setup: vec![folder.required(if downloads { "go mod download" } else { "go version" }, manifest)],
            load: has_tests
                .then(|| folder.choose(&format!("go test -run '^$' {packages}"), manifest))
                .into_iter()
                .collect(),
            ecosystems: vec![GO],
            registries: downloads.then_some(GO).into_iter().collect(),
            env: pairs(&[("GOFLAGS", "-modcacherw")]),
            offline_env: pairs(&[("GOPROXY", "off")]),
            manifests,
            ..Plan::default()
        };
        let test = has_tests.then(|| folder.choose(&format!("go test -v -count=1 {packages}"), manifest));
        Some(Offer { lint, ..Offer::new(plan, test) })
    }
}
