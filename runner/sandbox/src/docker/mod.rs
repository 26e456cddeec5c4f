//! Sandboxes that are containers of a Docker or Podman engine.

mod container;
mod engine;
mod image;
mod owner;
mod runtime;

use std::collections::BTreeMap;

pub use engine::Engine;
use futures_util::future::BoxFuture;
use image::Image;
pub use owner::containers;
use runner_guest::protocol::Boot;
use runner_record::event::Isolation;
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode};

use crate::backend::{Driver, Launched, SYSTEM_PATH};
use crate::{Settings, Snapshot};

struct Docker {
    engine: Engine,
    image: Image,
    runtime: Option<String>,
}

pub(crate) async fn driver(
    settings: &Settings,
    workdir: &str,
    log: &Log,
) -> Result<Box<dyn Driver>, Failure> {
    let name = settings.image.as_deref().ok_or_else(|| {
        Failure::input(ReasonCode::NoImage, "the Docker backend needs an image")
            .hint("pass `--image NAME`; `runner image` builds one")
    })?;
    let engine = Engine::connect(&settings.host_env).await?;
    let (image, ()) =
        tokio::join!(Image::obtain(&engine, name, workdir, settings, log), owner::sweep(&engine));
    Ok(Box::new(Docker { image: image?, engine, runtime: settings.runtime.clone() }))
}

impl Driver for Docker {
    fn env(&self) -> BTreeMap<String, String> {
        let mut env = self.image.env.clone();
        env.entry("PATH".to_owned()).or_insert_with(|| SYSTEM_PATH.to_owned());
        env
    }

    fn identity(&self) -> String {
        self.image.id.clone()
    }

    fn isolation(&self) -> Isolation {
        let mut notes =
            vec!["system calls that the engine's own seccomp profile refuses go unseen".to_owned()];
        notes.extend(self.runtime.as_ref().map(|runtime| format!("the container's runtime is {runtime}")));
        Isolation {
            backend: "docker".to_owned(),
            layers: Vec::new(),
            image: Some(self.image.name.clone()),
            image_digest: Some(self.image.id.clone()),
            notes,
        }
    }

    /// The snapshot goes in later, over the channel.
    fn launch<'a>(
        &'a self,
        boot: &'a mut Boot,
        _: Option<&'a Snapshot>,
    ) -> BoxFuture<'a, Result<Launched, Failure>> {
        Box::pin(container::start(&self.engine, &self.image.with_guest, self.runtime.as_deref(), boot))
    }
}

/// `doing` completes "could not …".
fn failed(doing: &str) -> impl Fn(bollard::errors::Error) -> Failure {
    move |error| {
        Failure::service(
            ReasonCode::EngineFailed,
            format!("the engine could not {doing}: {}", engine::explain(&error)),
        )
        .hint("`runner doctor` checks the engine")
    }
}

fn has_status(error: &bollard::errors::Error, status: u16) -> bool {
    matches!(error, bollard::errors::Error::DockerResponseServerError { status_code, .. } if *status_code == status)
}
