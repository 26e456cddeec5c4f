//! The toolchains of languages that have no ecosystem here. Their checks come from CI.

use crate::project::KnownToolchain;
use crate::project::toolchains::Quirks;

pub const TOOLCHAINS: &[&KnownToolchain] = &[&RUBY, &PHP];

const RUBY: KnownToolchain = KnownToolchain {
    name: "ruby",
    aliases: &[],
    programs: &["ruby", "rake", "bundle", "gem", "rspec"],
    version_files: &[".ruby-version"],
    pins: |_| Vec::new(),
    ranges: |_| Vec::new(),
    line_parts: 2,
    usual: Some("3.4"),
    version_command: "ruby --version",
    package: "ruby",
    install_command: "mise use --global ruby@{}",
    image: "ruby:{}",
    quirks: Quirks {
        selector: Some("RBENV_VERSION"),
        default_selection: Some("rbenv version-name"),
        // Rake passes these on to minitest.
        report_env: &[("TESTOPTS", "-v")],
        ..Quirks::NONE
    },
};

const PHP: KnownToolchain = KnownToolchain {
    name: "php",
    aliases: &[],
    programs: &["php", "composer"],
    version_files: &[".php-version"],
    pins: |_| Vec::new(),
    ranges: |_| Vec::new(),
    line_parts: 2,
    usual: None,
    version_command: "php --version",
    package: "php",
    install_command: "mise use --global php@{}",
    image: "php:{}",
    quirks: Quirks::NONE,
};
