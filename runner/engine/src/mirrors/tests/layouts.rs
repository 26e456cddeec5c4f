//! The URL layouts of registry servers, on made-up hosts.

use runner_analysis::project::Ecosystem;
use runner_analysis::project::PackageClient::{self, Cargo, Conda, Go, Maven, Npm, Pip};
use runner_policy::network::Target;

use crate::mirrors::areas::landmarks;
use crate::mirrors::{Location, Mirrors};

const HOST: &str = "https://mirror.example.com";

/// What each of these servers keeps beside its packages.
const PRIVATE: &str = "
    /api/v4/user /api/v4/projects /api/v4/projects/7 /api/v4/projects/7/variables /api/v4/groups/3/variables
    /api/v4/projects/7/repository/archive.tar.gz /api/v4/projects/7/repository/files/a-1.tgz/raw
    /api/v4/projects/acme%2Fapp/repository/tree /api/v4/projects/7/packages/generic/keys/1.0/backup-1.0.tgz
    /acme/app/-/archive/main/app-main.tar.gz /acme/app.git/info/refs /users/sign_in
    /artifactory/api/security/apiKey /artifactory/api/storage/secret /artifactory/secret/keys-1.0.zip
    /artifactory/api/pypi/secret/simple/keys /artifactory/api/npm/secret/keys /artifactory/api/npm/auth
    /service/rest/v1/search /repository/secret/keys-1.0.tar.gz /acme/secret/+simple/keys /acme/secret/keys
    /-/whoami /-/npm/v1/tokens /api/v3/repos/acme/app/contents";

/// Each is a list of paths on `HOST`, or of whole URLs. `SHA` stands for a SHA-256 digest, and `REST` for all
/// but its first four digits.
struct RegistryLayout {
    /// Empty where the operator has set none.
    index: &'static str,
    probed: &'static str,
    packages: &'static str,
}

fn location(address: &str, digit: &str) -> Option<Location> {
    let address = address.replace("SHA", &digit.repeat(64)).replace("REST", &digit.repeat(60));
    Location::of(&format!("{}{address}", if address.starts_with('/') { HOST } else { "" }).parse().unwrap())
}

fn holds(client: PackageClient, layouts: &[RegistryLayout]) {
    for RegistryLayout { index, probed, packages } in layouts {
        let mut mirrors = Mirrors::default();
        if !index.is_empty() {
            mirrors.add(&format!("{HOST}{index}"), |_| Some("token".to_owned()));
        }
        let probed: Vec<_> = probed.split_whitespace().map(|read| location(read, "a").unwrap()).collect();
        let areas = mirrors.areas(client, &probed);
        let credential_for = |address: &str| {
            let Location { host, path } = location(address, "b")?;
            let target = Target::parse(&host.to_string(), 443).unwrap();
            areas.iter().find(|(area, _)| area.holds(&target, &path)).map(|(_, credential)| *credential)
        };
        for package in packages.split_whitespace() {
            let expected = (package.starts_with('/') && !index.is_empty()).then_some("token");
            assert_eq!(credential_for(package), Some(expected), "{package} of {index}");
        }
        for private in PRIVATE.split_whitespace().chain(["https://files.example.com/theirs/in/box"]) {
            assert_eq!(credential_for(private), None, "{private} beside {index}");
        }
    }
}

#[test]
fn conda_channels() {
    let packages = "/forge/linux-64/nodejs-24.1.0-h1_0.conda /forge/noarch/repodata.json.zst";
    let probed = "/forge/linux-64/repodata.json.zst /forge/linux-64/zlib-1.3.1-h1_2.conda";
    let at_root = RegistryLayout {
        index: "/",
        probed: "/noarch/repodata.json",
        packages: "/linux-64/ruby-3.3.6-h1_0.conda",
    };
    holds(
        Conda,
        &[
            RegistryLayout { index: "", probed, packages },
            RegistryLayout { index: "/forge", probed, packages },
            at_root,
        ],
    );
}

#[test]
fn pip_reads_packages_and_nothing_else() {
    let layouts = [
        // GitLab sends what it does not hold on to the public index.
        RegistryLayout {
            index: "/api/v4/projects/7/packages/pypi/simple",
            probed: "/api/v4/projects/7/packages/pypi/simple/six/ https://public.example.com/simple/six/
                https://files.example.com/packages/b7/ce/REST/six-1.17.0-py3-none-any.whl",
            packages: "/api/v4/projects/7/packages/pypi/simple/widget/
                /api/v4/projects/7/packages/pypi/files/SHA/widget-1.0.tar.gz
                https://public.example.com/simple/idna/ https://public.example.com/pypi/idna/3.7/json
                https://files.example.com/packages/12/34/REST/idna-3.7-py3-none-any.whl.metadata",
        },
        RegistryLayout {
            index: "/api/v4/groups/3/-/packages/pypi/simple",
            probed: "",
            packages: "/api/v4/groups/3/-/packages/pypi/files/SHA/widget-1.0-py3-none-any.whl",
        },
        RegistryLayout {
            index: "/api/v4/projects/acme%2Fapp/packages/pypi/simple",
            probed: "",
            packages: "/api/v4/projects/acme%2Fapp/packages/pypi/simple/widget/
                /api/v4/projects/7/packages/pypi/files/SHA/widget-1.0.tar.gz",
        },
        // Artifactory
        RegistryLayout {
            index: "/artifactory/api/pypi/all/simple",
            probed: "/artifactory/api/pypi/all/packages/packages/b7/ce/REST/six-1.17.0-py3-none-any.whl",
            packages: "/artifactory/api/pypi/all/packages/packages/12/34/REST/idna-3.7.tar.gz
                /artifactory/api/pypi/all/widget/1.0/widget-1.0-py3-none-any.whl",
        },
        // Nexus
        RegistryLayout {
            index: "/repository/all/simple/",
            probed: "",
            packages: "/repository/all/simple/idna/ /repository/all/packages/idna/3.7/idna-3.7.tar.gz",
        },
        // devpi
        RegistryLayout {
            index: "/acme/dev/+simple/",
            probed: "",
            packages: "/acme/dev/+simple/idna/ /root/pypi/%2Bf/82f/ee1fc78add434/idna-3.7.tar.gz",
        },
        RegistryLayout {
            index: "/acme/dev/",
            probed: "/acme/dev/six/ /root/pypi/+f/472/1f391ed90541f/six-1.17.0-py3-none-any.whl",
            packages: "/acme/dev/+simple/idna/ /acme/base/+f/82f/ee1fc78add434/widget-1.0.tar.gz",
        },
        // An index at the root, and downloads that only a probe can find.
        RegistryLayout {
            index: "/",
            probed: "/six/ /users/sign_in /store/aa/aa/SHA/six-1.17.0.tar.gz /dist/s/six/six-1.17.0.tar.gz",
            packages: "/idna/ /idna/idna-3.7.tar.gz /store/bb/bb/SHA/idna-3.7.tar.gz /dist/i/idna/idna-3.7.zip",
        },
        RegistryLayout {
            index: "/simple",
            probed: "/six-1.17.0.tar.gz",
            packages: "/simple/idna/ /idna-3.7.tar.gz",
        },
        RegistryLayout { index: "/api/index", probed: "/api/six-1.0.zip", packages: "/api/idna-3.7.zip" },
    ];
    holds(Pip, &layouts);
}

#[test]
fn npm_reads_packages_and_nothing_else() {
    let layouts = [
        // GitLab's three kinds of endpoint.
        RegistryLayout {
            index: "/api/v4/projects/7/packages/npm/",
            probed: "",
            packages: "/api/v4/projects/7/packages/npm/@acme%2fui
                /api/v4/projects/7/packages/npm/@acme/ui/-/@acme/ui-1.0.0.tgz",
        },
        RegistryLayout {
            index: "/api/v4/groups/3/-/packages/npm/",
            probed: "",
            packages: "/api/v4/projects/9/packages/npm/@acme/ui/-/@acme/ui-1.0.0.tgz",
        },
        RegistryLayout {
            index: "/api/v4/packages/npm/",
            probed: "",
            packages: "/api/v4/packages/npm/@acme%2Fui /api/v4/projects/9/packages/npm/@acme/ui/-/@acme/ui-1.0.0.tgz",
        },
        // Artifactory
        RegistryLayout {
            index: "/artifactory/api/npm/all/",
            probed: "/artifactory/api/npm/all/is-number /artifactory/all/is-number/-/is-number-7.0.0.tgz",
            packages: "/artifactory/api/npm/all/@acme%2fui /artifactory/all/@acme/ui/-/ui-1.0.0.tgz",
        },
        // Nexus
        RegistryLayout {
            index: "/repository/all",
            probed: "",
            packages: "/repository/all/ms /repository/all/ms/-/ms-2.1.3.tgz",
        },
        // GitHub Packages
        RegistryLayout { index: "/", probed: "", packages: "/@acme%2fui /download/@acme/ui/1.0.0/SHA" },
        RegistryLayout {
            index: "/owner",
            probed: "",
            packages: "/owner/@owner%2fui /download/@owner/ui/1.0.0/SHA",
        },
        // Tarballs that are named by their digests.
        RegistryLayout { index: "/npm", probed: "/npm/is-number /blobs/SHA.tgz", packages: "/blobs/SHA.tgz" },
        // The stock registry, or an image's own.
        RegistryLayout {
            index: "",
            probed: "/is-number /is-number/-/is-number-7.0.0.tgz",
            packages: "/ms /@types%2fnode /@types/node/-/node-20.0.0.tgz /pnpm/9.0.0 /pnpm/latest /-/npm/v1/keys",
        },
    ];
    holds(Npm, &layouts);
}

#[test]
fn cargo_reads_packages_and_nothing_else() {
    let layouts = [
        // Artifactory
        RegistryLayout {
            index: "/artifactory/api/cargo/all/index/",
            probed: "/artifactory/api/cargo/all/index/config.json /artifactory/api/cargo/all/v1/crates/itoa/1.0.15/download",
            packages: "/artifactory/api/cargo/all/index/se/rd/serde /artifactory/api/cargo/all/v1/crates/serde/1.0.0/download",
        },
        // Nexus
        RegistryLayout {
            index: "/repository/all/",
            probed: "",
            packages: "/repository/all/3/l/log /repository/all/crates/log/0.4.0/download",
        },
        // GitLab
        RegistryLayout {
            index: "/api/v4/projects/7/packages/cargo/",
            probed: "",
            packages: "/api/v4/projects/7/packages/cargo/config.json /api/v4/projects/7/packages/cargo/log/0.4.0/download",
        },
        RegistryLayout {
            index: "",
            probed: "/config.json /it/oa/itoa https://files.example.com/crates/itoa/1.0.15/download",
            packages: "/config.json /1/a /2/cc /3/l/log /se/rd/serde https://files.example.com/crates/log/0.4.0/download",
        },
        RegistryLayout {
            index: "/index/",
            probed: "/dl/it/oa/itoa-1.0.15.crate",
            packages: "/dl/3/l/log-0.4.0.crate",
        },
    ];
    holds(Cargo, &layouts);
}

#[test]
fn go_reads_packages_and_nothing_else() {
    let layouts = [
        // GitLab
        RegistryLayout {
            index: "/api/v4/projects/7/packages/go",
            probed: "",
            packages: "/api/v4/projects/7/packages/go/example.com/!acme/app/@v/v1.0.0.zip",
        },
        // Artifactory
        RegistryLayout {
            index: "/artifactory/api/go/all",
            probed: "",
            packages: "/artifactory/api/go/all/example.com/app/@v/list /artifactory/api/go/all/sumdb/example.com/supported",
        },
        // Nexus, with a checksum database elsewhere.
        RegistryLayout {
            index: "/repository/all/",
            probed: "https://sums.example.com/tile/8/0/x001/234 https://sums.example.com/lookup/github.com/google/uuid@v1.6.0",
            packages: "/repository/all/example.com/app/@latest https://sums.example.com/tile/8/1/005
                https://sums.example.com/lookup/example.com/app@v1.0.0 https://sums.example.com/latest",
        },
        RegistryLayout {
            index: "",
            probed: "/github.com/google/uuid/@v/v1.6.0.zip https://files.example.com/bucket/1f-compress.zip",
            packages: "/example.com/app/@v/v1.0.0.mod /sumdb/example.com/latest https://files.example.com/bucket/2e-app.zip",
        },
    ];
    holds(Go, &layouts);
}

#[test]
fn maven_reads_packages_and_nothing_else() {
    let layouts = [
        // GitLab, Artifactory, Nexus and GitHub Packages
        RegistryLayout {
            index: "/api/v4/groups/3/-/packages/maven",
            probed: "",
            packages: "/api/v4/groups/3/-/packages/maven/com/acme/app/1.0/app-1.0.jar",
        },
        RegistryLayout {
            index: "/artifactory/all",
            probed: "",
            packages: "/artifactory/all/com/acme/app/maven-metadata.xml",
        },
        RegistryLayout {
            index: "/repository/all/",
            probed: "",
            packages: "/repository/all/com/acme/app/1.0/app-1.0.pom",
        },
        RegistryLayout {
            index: "/owner/*",
            probed: "",
            packages: "/owner/*/com/acme/app/1.0/app-1.0.jar.sha1",
        },
        RegistryLayout {
            index: "/",
            probed: "",
            packages: "/com/acme/app/1.0-SNAPSHOT/app-1.0-20260101.1-1.jar /com/acme/maven-metadata.xml.sha1",
        },
        RegistryLayout {
            index: "",
            probed: "/maven2/org/apache/apache/21/apache-21.pom /maven2/junit/junit/4.13.2/junit-4.13.2.jar
                https://plugins.example.com/m2/org/gradle/retry/1.4.1/retry-1.4.1.pom",
            packages: "/maven2/com/acme/app/1.0/app-1.0.jar https://plugins.example.com/m2/com/acme/app/1.0/app-1.0.pom",
        },
    ];
    holds(Maven, &layouts);
}

#[test]
fn every_probe_fetches_a_package_that_its_paths_are_known_by() {
    for Ecosystem { name, registry, .. } in Ecosystem::all() {
        let Some(registry) = registry else { continue };
        let is_fetched = |landmark: &&[&str]| registry.probe.contains(&landmark.join(":"));
        assert!(landmarks(registry.client).iter().any(is_fetched), "{name}");
    }
}
