//! The operator's micromamba, mamba or conda, and its channels.

use std::path::PathBuf;

use runner_analysis::project::{PackageClient, Registry};
use url::Url;
use yaml_rust2::{Yaml, YamlLoader};

use super::{Mirrors, Operator, read};

/// Starts it, in a sandbox that has the files of [`mirrors`].
pub const COMMAND: &str = "bash ~/.conda-client/run";
/// Holds those files and all its downloads.
pub const FOLDER: &str = "~/.conda-client";
/// A small package that every channel with toolchains has.
pub const WELL_KNOWN: &str = "zlib";

pub const REGISTRY: Registry = Registry {
    probe: "bash ~/.conda-client/run create --prefix /tmp/probe/prefix --no-deps zlib",
    client: PackageClient::Conda,
};

/// The one whose names for packages we use.
const CHANNEL: &str = "conda-forge";

pub(crate) fn mirrors(operator: Operator) -> Mirrors {
    let settings = CondaSettings::of(operator);
    let mut mirrors = Mirrors::default();
    mirrors.ca_files.extend(settings.list("ssl_verify").into_iter().filter(|value| value.starts_with('/')));
    let mut named = Vec::new();
    for channel in settings.list("channels") {
        match channel.as_str() {
            // Unless it stands for a mirror, its owner's terms may charge for its use.
            "defaults" => named.extend(settings.list("default_channels")),
            "nodefaults" => {}
            _ => named.push(channel),
        }
    }
    if !named.iter().any(|channel| channel == CHANNEL || channel.contains("://")) {
        named.insert(0, CHANNEL.to_owned());
    }
    let channels = named.into_iter().filter_map(|channel| match settings.address_of(&channel) {
        Some(address) => add(&mut mirrors, &address, operator).map(String::from),
        None => Some(channel),
    });
    let channels = channels.collect::<Vec<_>>().join(",");
    mirrors.set(&["CONDA_CHANNELS"], if channels.is_empty() { CHANNEL } else { &channels });
    mirrors.files.insert(".conda-client/run", include_str!("conda.sh").to_owned());
    mirrors.programs.extend(single_file(operator).map(|program| (".conda-client/program", program)));
    mirrors
}

/// A token in the address becomes a header, which stays on the host.
fn add(mirrors: &mut Mirrors, address: &str, operator: Operator) -> Option<Url> {
    let in_path = regex::regex!(r"/t/([^/]+)");
    let token = in_path.captures(address).map(|found| format!("Bearer {}", &found[1]));
    mirrors.add(&in_path.replace(address, ""), |url| token.or_else(|| operator.netrc(url)))
}

pub fn is_offline(operator: Operator) -> bool {
    let values = CondaSettings::of(operator).list("offline");
    values.first().is_some_and(|value| matches!(value.to_lowercase().as_str(), "true" | "yes" | "on" | "1"))
}

/// Whether the host has a client that may download.
pub fn is_usable(operator: Operator) -> bool {
    clients(operator).next().is_some() && !is_offline(operator)
}

fn clients(operator: Operator) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(operator.variable("PATH").unwrap_or_default()).collect();
    let on_path =
        ["micromamba", "mamba", "conda"].map(|name| folders.iter().map(move |folder| folder.join(name)));
    let named = ["MAMBA_EXE", "CONDA_EXE"].into_iter().filter_map(|name| operator.path(name));
    let all: Vec<_> = on_path.into_iter().flatten().chain(named).collect();
    all.into_iter().filter(|path| path.is_absolute() && path.is_file())
}

/// One that can be copied into a container: micromamba, or the `_conda` that conda's installers leave in its root.
pub fn single_file(operator: Operator) -> Option<PathBuf> {
    clients(operator).filter(|_| cfg!(target_os = "linux")).find_map(|client| {
        match client.ends_with("micromamba") {
            true => Some(client),
            false => Some(client.canonicalize().ok()?.parent()?.with_file_name("_conda"))
                .filter(|path| path.is_file()),
        }
    })
}

struct CondaSettings<'a> {
    operator: Operator<'a>,
    /// The highest in rank comes first.
    files: Vec<Yaml>,
}

impl<'a> CondaSettings<'a> {
    fn of(operator: Operator<'a>) -> Self {
        let own =
            [".mambarc", ".condarc", ".conda/.condarc", ".conda/condarc"].map(|name| operator.in_home(name));
        let shared = ["conda/.condarc", "conda/condarc"].map(|name| operator.in_config(name));
        let roots = clients(operator).filter_map(|client| Some(client.parent()?.with_file_name(".condarc")));
        let roots = roots.chain(operator.path("MAMBA_ROOT_PREFIX").map(|root| root.join(".condarc")));
        let system = ["/etc/conda/.condarc", "/etc/conda/condarc"].map(PathBuf::from);
        let named = ["MAMBARC", "CONDARC"].map(|name| operator.path(name));
        let paths = named.into_iter().chain(own).chain(shared).flatten().chain(roots).chain(system);
        let parse = |path| YamlLoader::load_from_str(&read(Some(path))?).ok()?.into_iter().next();
        Self { operator, files: paths.filter_map(parse).collect() }
    }

    /// A setting's values, from a variable or else from the first file that has it.
    fn list(&self, key: &str) -> Vec<String> {
        let variable = |owner: &str| self.operator.variable(&format!("{owner}_{}", key.to_uppercase()));
        match variable("MAMBA").or(variable("CONDA")) {
            Some(list) => list.split(',').map(|value| value.trim().to_owned()).collect(),
            None => self.stored(|file| &file[key]),
        }
    }

    fn stored<'s>(&'s self, pick: impl Fn(&'s Yaml) -> &'s Yaml) -> Vec<String> {
        let Some(value) = self.files.iter().map(pick).find(|value| !value.is_badvalue()) else {
            return Vec::new();
        };
        let text = |value: &Yaml| {
            let flag = value.as_bool().map(|flag| flag.to_string());
            flag.or_else(|| Some(self.operator.expand(value.as_str()?)))
        };
        value.as_vec().into_iter().flatten().chain([value]).filter_map(text).collect()
    }

    /// `None` for a name that the client finds by itself.
    fn address_of(&self, channel: &str) -> Option<String> {
        if channel.contains("://") || channel.starts_with(['/', '.', '~']) {
            return Some(channel.to_owned());
        }
        let under =
            |servers: Vec<String>| Some(format!("{}/{channel}", servers.first()?.trim_end_matches('/')));
        (self.stored(|file| &file["mirrored_channels"][channel]).into_iter().next())
            .or_else(|| under(self.stored(|file| &file["custom_channels"][channel])))
            .or_else(|| under(self.list("channel_alias")))
    }
}
