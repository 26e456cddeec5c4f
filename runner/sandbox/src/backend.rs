//! The backends that the operator can choose from.
//!
//! To add one, give it a variant here, list it in `from_str`, and implement `Driver` for it. The compiler asks for
//! the rest, apart from the help of `--backend`.

use std::str::FromStr;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Backend {
    /// Docker when an image is named, otherwise native.
    #[default]
    Auto,
    Docker,
    Native,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Backend::Auto => "auto",
            Backend::Docker => "docker",
            Backend::Native => "native",
        }
    }

    /// Whether commands get their programs from an image, which never changes, rather than from the host.
    /// `Auto` has none until it is resolved.
    pub fn uses_image(self) -> bool {
        match self {
            Backend::Docker => true,
            Backend::Auto | Backend::Native => false,
        }
    }

    /// The backend that `Auto` stands for, given whether an image is named. Any other stays as it is.
    #[must_use]
    pub fn resolve(self, has_image: bool) -> Self {
        match self {
            Backend::Auto if has_image => Backend::Docker,
            Backend::Auto => Backend::Native,
            Backend::Docker | Backend::Native => self,
        }
    }
}

impl FromStr for Backend {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Backend::Auto, Backend::Docker, Backend::Native]
            .into_iter()
            .find(|backend| backend.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| format!("{text:?} is not a backend; use auto, docker or native"))
    }
}
