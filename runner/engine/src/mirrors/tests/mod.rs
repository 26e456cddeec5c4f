mod layouts;

use super::*;

/// What an operator with these files in their home, and these variables, has for one package manager.
fn learned(mirrors: fn(Operator) -> Mirrors, files: &[(&str, &str)], variables: &[(&str, &str)]) -> Mirrors {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in files {
        crate::git::testing::write(home.path(), name, text);
    }
    let variables = variables.iter().copied().chain([("HOME", home.path().to_str().unwrap())]);
    let env = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let mirrors = mirrors(Operator(&env));
    let visible = format!("{:?} {:?}", mirrors.env, mirrors.files);
    assert!(!visible.contains("s3cret"), "a credential would enter the sandbox: {visible}");
    mirrors
}

fn credential<'a>(mirrors: &'a Mirrors, host: &str) -> Option<&'a str> {
    let target = runner_policy::network::Target::parse(host, 443).unwrap();
    mirrors
        .indexes
        .iter()
        .find(|index| index.location.host.matches(&target))
        .unwrap()
        .authorization
        .as_deref()
}

#[test]
fn pips_indexes_lose_their_credentials_on_the_way_in() {
    let conf = "[global]\nindex_url = https://me:s3cret%2B@pypi.example.com/simple\ncert = /etc/ca.pem\n\
                extra-index-url =\n    http://a.example.com:81/simple\n    https://b.example.com/simple\n\
                [search]\nindex-url = https://unused.example.com\n";
    let netrc = "machine b.example.com login you password s3cret\ndefault login any password s3cret";
    let mirrors = learned(pip::mirrors, &[(".config/pip/pip.conf", conf), (".netrc", netrc)], &[]);
    assert_eq!(mirrors.env["PIP_INDEX_URL"], "https://pypi.example.com/simple");
    assert_eq!(mirrors.env["UV_INDEX_URL"], "https://pypi.example.com/simple");
    assert_eq!(
        mirrors.env["PIP_EXTRA_INDEX_URL"],
        "http://a.example.com:81/simple https://b.example.com/simple"
    );
    assert_eq!(mirrors.env["PIP_TRUSTED_HOST"], "a.example.com");
    assert_eq!(mirrors.env["UV_INDEX_STRATEGY"], "unsafe-best-match");
    assert_eq!(credential(&mirrors, "pypi.example.com:443"), Some(&*basic("me", "s3cret+")));
    assert_eq!(credential(&mirrors, "a.example.com:81"), None);
    assert_eq!(credential(&mirrors, "b.example.com:443"), Some(&*basic("you", "s3cret")));
    assert_eq!(mirrors.ca_files, ["/etc/ca.pem"]);
}

#[test]
fn two_indexes_on_one_host_keep_their_own_logins_and_lend_them_to_a_third() {
    let extras = "https://me:s3cret-2@pypi.example.com/b https://pypi.example.com/c";
    let variables = [
        ("PIP_CONFIG_FILE", "/dev/null"),
        ("PIP_INDEX_URL", "https://me:s3cret-1@pypi.example.com/a"),
        ("PIP_EXTRA_INDEX_URL", extras),
    ];
    let logins = learned(pip::mirrors, &[], &variables).indexes.into_iter().map(|index| index.authorization);
    assert!(logins.eq(["s3cret-1", "s3cret-2", "s3cret-2"].map(|password| Some(basic("me", password)))));
}

#[test]
fn uvs_index_serves_pip_and_a_variable_outranks_a_file() {
    let files =
        [(".config/uv/uv.toml", "[[index]]\nurl = 'https://uv.example.com/simple'\ndefault = true\n")];
    let no_pip = ("PIP_CONFIG_FILE", "/dev/null");
    assert_eq!(
        learned(pip::mirrors, &files, &[no_pip]).env["PIP_INDEX_URL"],
        "https://uv.example.com/simple"
    );
    let variables = [no_pip, ("UV_DEFAULT_INDEX", "corp=https://env.example.com/")];
    assert_eq!(learned(pip::mirrors, &files, &variables).env["UV_INDEX_URL"], "https://env.example.com/");
}

#[test]
fn npm_tokens_go_only_to_the_registries_that_are_named() {
    let npmrc = "registry=https://npm.example.com/repo/all\n@acme:registry=https://acme.example.com/\n\
                 //npm.example.com/repo/:_authToken=${TOKEN}\n//public.example.com/:_authToken=s3cret\n";
    let mirrors = learned(npm::mirrors, &[(".npmrc", npmrc)], &[("TOKEN", "s3cret")]);
    assert_eq!(credential(&mirrors, "npm.example.com:443"), Some("Bearer s3cret"));
    assert_eq!(credential(&mirrors, "acme.example.com:443"), None);
    assert_eq!(mirrors.indexes.len(), 2);
    assert!(mirrors.files[".npmrc"].contains("@acme:registry=https://acme.example.com/\n"));
}

#[test]
fn each_yarn_is_told_of_the_mirrors_in_a_way_that_stops_no_other() {
    let npmrc = "registry=http://npm.example.com/all/\n@acme:registry=https://acme.example.com/\n";
    let mirrors = learned(npm::mirrors, &[(".npmrc", npmrc)], &[]);
    assert!(mirrors.env.keys().filter(|name| name.starts_with("YARN_")).eq(["YARN_NPM_REGISTRY_SERVER"]));
    assert_eq!(mirrors.files[".yarnrc"], "registry \"http://npm.example.com/all\"\n");
    assert_eq!(
        mirrors.files[".yarnrc.yml"],
        "npmScopes: {\"acme\":{\"npmRegistryServer\":\"https://acme.example.com\"}}\n\
         unsafeHttpWhitelist: [\"npm.example.com\"]\n"
    );
}

#[test]
fn cargo_keeps_its_source_replacement_and_nothing_else() {
    let config = "[source.crates-io]\nreplace-with = 'corp'\n[build]\nrustc-wrapper = 'sccache'\n\
                  [registries.corp]\nindex = 'sparse+https://crates.example.com/index/'\n";
    let files =
        [(".cargo/config.toml", config), (".cargo/credentials.toml", "[registries.corp]\ntoken = 's3cret'")];
    let mirrors = learned(cargo::mirrors, &files, &[]);
    assert_eq!(credential(&mirrors, "crates.example.com:443"), Some("s3cret"));
    let config: toml::Table = mirrors.files[".cargo/config.toml"].parse().unwrap();
    assert_eq!(config["source"]["crates-io"]["replace-with"].as_str(), Some("corp"));
    assert_eq!(
        config["registries"]["corp"]["index"].as_str(),
        Some("sparse+https://crates.example.com/index/")
    );
    assert!(!config.contains_key("build"));
}

#[test]
fn go_reaches_a_loopback_mirror_under_a_name_that_it_will_proxy() {
    let file =
        "GOPROXY=http://me:s3cret@127.0.0.1:3000,https://go.example.com|direct\nGOPRIVATE=corp.example.com\n";
    let mirrors = learned(go::mirrors, &[(".config/go/env", file)], &[]);
    assert_eq!(mirrors.env["GOPROXY"], "http://host.localhost:3000/,https://go.example.com/");
    assert_eq!(mirrors.env["GONOSUMDB"], "corp.example.com");
    assert_eq!(credential(&mirrors, "host.localhost:3000"), Some(&*basic("me", "s3cret")));
}

#[test]
fn mavens_servers_stay_on_the_host() {
    let settings = "<settings xmlns='urn:example'><servers><server><id>corp</id><username>me</username>\
                    <password>${env.PASS}</password></server></servers><mirrors><mirror><id>corp</id>\
                    <mirrorOf>*</mirrorOf><url>https://maven.example.com/all</url></mirror></mirrors></settings>";
    let mirrors = learned(maven::mirrors, &[(".m2/settings.xml", settings)], &[("PASS", "s3cret")]);
    assert_eq!(credential(&mirrors, "maven.example.com:443"), Some(&*basic("me", "s3cret")));
    assert!(mirrors.files[".m2/settings.xml"].contains("<url>https://maven.example.com/all</url>"));
}

#[test]
fn condas_channels_lead_to_the_operators_mirror() {
    let channels = |rc: &str, variables| {
        learned(conda::mirrors, &[(".condarc", rc)], variables).env["CONDA_CHANNELS"].clone()
    };
    assert_eq!(channels("channels: [defaults, bioconda]", &[]), "conda-forge,bioconda");
    assert_eq!(
        channels("channel_alias: https://me:s3cret@c.example.com/all/", &[]),
        "https://c.example.com/all/conda-forge"
    );
    assert_eq!(
        channels("custom_channels: {conda-forge: 'https://c.example.com'}", &[]),
        "https://c.example.com/conda-forge"
    );
    assert_eq!(
        channels("mirrored_channels: {conda-forge: ['https://c.example.com/cf']}", &[]),
        "https://c.example.com/cf"
    );
    assert_eq!(
        channels("channels: [a]", &[("CONDA_CHANNELS", "https://c.example.com/b")]),
        "https://c.example.com/b"
    );
    let with_token =
        learned(conda::mirrors, &[(".mambarc", "channels: ['https://c.example.com/t/s3cret/cf']")], &[]);
    assert_eq!(credential(&with_token, "c.example.com:443"), Some("Bearer s3cret"));
}
