//! Go modules and workspaces.

use regex::regex;

use super::{Detector, Nested, Offer, Standing};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name};
use crate::project::sources::Sources;
use crate::project::{Chosen, Ecosystem, Plan, bash, pairs};

/// gofmt exits with 0 whatever it finds.
const GOFMT_CHECK: &str = "gofmt -l . | awk '!/(^|\\/)(vendor|testdata)\\// { print $0 \":1: gofmt would change it\"; bad = 1 } END { exit bad }'";

pub const GO: Ecosystem = Ecosystem {
    name: "go",
    programs: &["go"],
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

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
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
        let vet = sources.evidence("go", Some("vet")).or_else(|| sources.evidence("golangci-lint", None));
        let gofmt = sources.evidence("gofmt", None).or_else(|| sources.evidence("go", Some("fmt")));
        let lint = [
            vet.map(|source| folder.choose_from(&format!("go vet {packages}"), &source)),
            gofmt.as_ref().map(|source| folder.choose_from(GOFMT_CHECK, source)),
        ];
        let setup = if downloads { "go mod download" } else { "go version" };
        let plan = Plan {
            setup: Some(folder.choose(setup, manifest)),
            load: has_tests.then(|| folder.choose(&format!("go test -run '^$' {packages}"), manifest)),
            test: has_tests.then(|| folder.choose(&format!("go test -v -count=1 {packages}"), manifest)),
            lint: Chosen::each(lint.into_iter().flatten().collect()),
            format: gofmt.map(|source| folder.choose_from(&format!("go fmt {packages}"), &source)),
            ecosystems: vec![GO],
            registries: downloads.then_some(GO).into_iter().collect(),
            env: pairs(&[("GOFLAGS", "-modcacherw")]),
            offline_env: pairs(&[("GOPROXY", "off")]),
            manifests,
            ..Plan::default()
        };
        Some(Offer { plan, standing: Standing::Declared })
    }
}
