//! Node packages and workspaces, with npm, pnpm, Yarn or Bun.

mod detect;
pub mod install;
pub mod package;

use regex::regex;

use self::package::{MANIFEST, bails};
use crate::project::detection::Detection;
use crate::project::ecosystem::{ImageSpec, Registry, dockerfile};
use crate::project::files::{RepoFolder, file_name, items, owned};
use crate::project::silencers::{Silencers, matches_of, values_at};
use crate::project::toolchains::{Quirks, VersionStatements};
use crate::project::tooling::{Autofix, TestPosition, TestRunner, Tooling};
use crate::project::{Blocks, Ecosystem, KnownToolchain, PackageClient, TestSyntax, VersionRequirement};

pub const NODE: Ecosystem = Ecosystem {
    name: "node",
    programs: &["npm", "node", "npx", "pnpm", "yarn", "bun"],
    extensions: &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"],
    detection: &Detection {
        manifests: &[MANIFEST],
        also_reads: |path| {
            matches!(file_name(path), "pnpm-lock.yaml" | "yarn.lock") || package::sets_up_a_runner(path)
        },
        samples: package::is_test_file,
        detectors: &[|folder| detect::detect(NODE, folder)],
        nested: detect::nested,
        package_names: |folder| owned(&folder.json(MANIFEST)["name"]).into_iter().collect(),
        environment: detect::environment,
    },
    tooling: &Tooling {
        runners: &[
            TestRunner::new("node --test").selecting(TestPosition::Last, test_file),
            jest("jest").selecting(TestPosition::First, test_file),
            jest("react-scripts test"),
            TestRunner::new("vitest")
                .dropping(&["--bail", "--watch", "watch"])
                .adding("--reporter=verbose", &["--reporter"])
                .adding_if(bails, "--bail=0")
                .selecting(TestPosition::Last, test_file),
            mocha("mocha"),
            mocha("_mocha"),
            TestRunner::new("tap")
                .dropping(&["--bail", "-b"])
                .adding_if(bails, "--no-bail")
                .selecting(TestPosition::Last, test_file),
            TestRunner::new("tape").selecting(TestPosition::Last, test_file),
            TestRunner::new("ava")
                .dropping(&["--fail-fast"])
                .adding("--tap", &["--tap", "-t"])
                .adding_if(bails, "--no-fail-fast")
                .selecting(TestPosition::Last, test_file),
            TestRunner::new("uvu"),
            TestRunner::new("jasmine"),
            TestRunner::new("borp"),
            TestRunner::new("karma"),
            TestRunner::new("playwright test"),
            TestRunner::new("cypress run"),
            TestRunner::new("bun test"),
            TestRunner::new("deno test"),
        ],
        linters: &[
            "eslint",
            "standard",
            "semistandard",
            "ts-standard",
            "xo",
            "prettier",
            "biome",
            "oxlint",
            "tslint",
            "jshint",
            "stylelint",
            "markdownlint",
            "tsc",
            "vue-tsc",
            "tsd",
            "attw",
            "publint",
            "flow",
            "dtslint",
            "knip",
            "eclint",
            "nyc report",
            "nyc check-coverage",
            "c8 report",
        ],
        autofixes: &[
            Autofix {
                linters: &["prettier"],
                replaced: (&["--check", "-c", "--list-different", "-l"], "--write"),
                appended: "",
            },
            Autofix { linters: &["biome"], replaced: (&["ci"], "check"), appended: "--write" },
            Autofix {
                linters: &["eslint", "standard", "semistandard", "ts-standard", "xo", "oxlint"],
                replaced: (&["--fix", "--no-fix"], ""),
                appended: "--fix",
            },
        ],
        wrappers: &["node", "npx", "nyc", "c8", "cross-env"],
        installs: &["(npm|pnpm|yarn|bun) (install|ci|clean-install|i|add)", "yarn $"],
        machine_changes: &[
            r"nvm|corepack|playwright install\S*|(npm|pnpm|yarn) (config|set|cache)",
            r"npm (i|install) (corepack|npm|pnpm|yarn)(@\S+)?$",
        ],
        uploads: &["(npm|pnpm|yarn) publish", "semantic-release"],
        report_env: &[("TAP_REPORTER", "tap")],
        install_tools: install::install_tools,
    },
    toolchains: &[&TOOLCHAIN],
    test_syntax: &TESTS,
    silencers: &SILENCERS,
    image: &ImageSpec {
        base: "node:lts-slim",
        pinned: VersionRequirement::pinned_image,
        rank: 3,
        dockerfile: dockerfile!("node"),
        is_ready: "npm --version",
    },
    registry: Some(Registry {
        probe: "npm pack --ignore-scripts --cache ./cache is-number@7.0.0",
        client: PackageClient::Npm,
    }),
};

const TOOLCHAIN: KnownToolchain = KnownToolchain {
    name: "node",
    aliases: &["nodejs"],
    programs: &["node"],
    version_files: &[".nvmrc", ".node-version"],
    pins: |folder| vec![(MANIFEST, owned(&folder.json(MANIFEST)["volta"]["node"]))],
    ranges,
    line_parts: 1,
    usual: Some("24"),
    version_command: "node --version",
    package: "nodejs",
    install_command: "nvm install {}",
    image: "node:{}-slim",
    quirks: Quirks {
        selector: Some("NODENV_VERSION"),
        default_selection: Some("nodenv version-name"),
        plain_version: long_term_line,
        range_is_for_users: true,
        ..Quirks::NONE
    },
};

const SILENCERS: Silencers = Silencers {
    settings_files: r"(jest|vitest|ava|eslint|prettier|karma|nyc|xo|playwright)\.(config|conf|workspace|setup)\.[\w.]+
        | \.(eslint|prettier|mocha|nyc|c8|tap|jshint|oxlint)rc(\.\w+)? | \.(eslint|prettier)ignore | mocha\.opts
        | biome\.jsonc? | tslint\.json | tsconfig[\w.-]*\.json | eslint-suppressions\.(xml|json)",
    manifest_settings: |name, text| match name {
        "package.json" => values_at(
            serde_json::from_str(text).ok(),
            "scripts jest vitest mocha ava tap nyc c8 eslintConfig eslintIgnore prettier standard xo",
        ),
        _ if name.starts_with("vite.config.") => matches_of(regex!(r"(?s)\btest\s*:.*"), text),
        _ => Vec::new(),
    },
    suppressions: r"(//|/\*)\s*( (eslint|oxlint|tslint|jshint|stylelint)[-:\s]\s*(disable|ignore) | eslint\s.*(off|:\s*0)
        | @ts-(ignore|nocheck|expect-error) | (prettier|biome|deno-lint)-ignore | (istanbul|c8|v8)\s+ignore
        | node:coverage\s+(ignore|disable) )",
};

const TESTS: TestSyntax = TestSyntax {
    extensions: &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"],
    block: || {
        regex!(
            r#"^\s*(?:(?:await |\w+\.)?[xf]?(?:it|test|specify)(?:\.\w+)*\s*(?:\(\s*(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|`([^`]*)`)|([(`].*))|((?:before|after)(?:Each|All)?)\(|(?:export )?(?:async )?function\*? (\w+))"#
        )
    },
    harmless: || regex!(r#"^\s*(import\b|(const|let|var) (.*\brequire\(|\{[^}]*$)|//|['"]use strict)"#),
    switch: || {
        regex!(
            r"\b(describe|it|test|suite|context|t|tap)\.only\b|^\s*f(it|describe)\(|\bonly: true|^\s*(process\.exit\(0?\)|return;?$|this\.skip\(|if \(false\)|/\*[^*]*$)"
        )
    },
    blocks: Blocks::Brackets,
    ..TestSyntax::DATA
};

const fn jest(call: &'static str) -> TestRunner {
    TestRunner::new(call)
        .dropping(&["--bail", "-b", "--watch", "--watchAll"])
        .adding("--verbose", &["--verbose"])
        .adding_if(bails, "--bail=0")
}

const fn mocha(call: &'static str) -> TestRunner {
    TestRunner::new(call)
        .dropping(&["--bail", "-b", "--watch", "-w", "--reporter", "-R"])
        .adding("--reporter tap", &[])
        .adding_if(bails, "--no-bail")
        .selecting(TestPosition::First, test_file)
}

fn test_file(path: &str) -> Option<String> {
    NODE.extensions.contains(&path.rsplit_once('.')?.1).then(|| path.to_owned())
}

/// The number of a line such as `lts/iron`. They are two versions apart, from 4.
fn long_term_line(text: &str) -> Option<String> {
    let names = "argon boron carbon dubnium erbium fermium gallium hydrogen iron jod krypton".split(' ');
    let (wanted, mut lines) = (text.strip_prefix("lts/")?, names.zip((4..).step_by(2)));
    match wanted {
        "*" => lines.last().map(|(_, line)| format!(">={line}")),
        _ => lines.find(|(name, _)| *name == wanted).map(|(_, line)| line.to_string()),
    }
}

fn ranges(folder: RepoFolder) -> VersionStatements {
    let package = folder.json(MANIFEST);
    let runtimes = &package["devEngines"]["runtime"];
    let runtime = items(runtimes).chain([runtimes]).find(|runtime| runtime["name"] == "node");
    let for_work = runtime.and_then(|runtime| owned(&runtime["version"]));
    vec![(MANIFEST, for_work), (MANIFEST, owned(&package["engines"]["node"]))]
}
