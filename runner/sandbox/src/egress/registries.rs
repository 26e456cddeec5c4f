//! What set-up may read without a rule: the areas of the operator's package registries.

use http::HeaderValue;
use runner_policy::network::{Area, Denial, HostPattern, Request, Target};
use runner_policy::{Method, Stage};

#[derive(Default)]
pub struct RegistryAreas(Vec<(Area, Option<HeaderValue>)>);

impl RegistryAreas {
    pub fn add(&mut self, area: Area, authorization: Option<HeaderValue>) {
        self.0.push((area, authorization));
    }

    pub fn hosts(&self, stage: Stage) -> impl Iterator<Item = &HostPattern> {
        self.0.iter().filter(move |_| stage == Stage::Setup).map(|(area, _)| &area.host)
    }

    pub fn admits_host(&self, stage: Stage, target: &Target) -> Result<(), Denial> {
        self.on(target).next().ok_or(Denial::Host)?;
        (stage == Stage::Setup).then_some(()).ok_or(Denial::Stage)
    }

    /// Gives the credential of the narrowest area that holds the request.
    pub fn decide(&self, request: Request) -> Result<Option<HeaderValue>, Denial> {
        self.admits_host(request.stage, request.target)?;
        if !matches!(request.method, Method::Get | Method::Head) {
            return Err(Denial::Method);
        }
        let path = request.path.ok_or(Denial::AmbiguousPath)?;
        let holding = self.0.iter().rev().filter(|(area, _)| area.holds(request.target, path));
        let narrowest = holding.max_by_key(|(area, credential)| (area.prefix.depth(), credential.is_some()));
        narrowest.map(|(_, credential)| credential.clone()).ok_or(Denial::Path)
    }

    /// For a probe, which is there to find the paths that no area holds yet.
    pub fn nearest_credential(&self, request: Request) -> Option<HeaderValue> {
        let path = request.path?;
        let nearest = self
            .on(request.target)
            .max_by_key(|(area, credential)| (area.prefix.shared_with(path).depth(), credential.is_some()));
        nearest?.1.clone()
    }

    /// Whether it is a registry's host that gets no credential, as a store of downloads is.
    pub fn is_anonymous(&self, target: &Target) -> bool {
        self.on(target).next().is_some() && self.on(target).all(|(_, credential)| credential.is_none())
    }

    fn on(&self, target: &Target) -> impl Iterator<Item = &(Area, Option<HeaderValue>)> {
        self.0.iter().filter(|(area, _)| area.host.matches(target))
    }
}
