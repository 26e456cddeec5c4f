//! A way in for the fuzz targets. It sends nothing.

use http::Request;
use http::request::Parts;
use runner_policy::Method;
use runner_policy::network::Target;

use super::request::{self, RequestOrigin};

/// What the policy would be asked about, and what would go upstream if it agreed.
pub fn vet(head: &Parts, has_body: bool) -> Option<(Target, Method, Request<()>)> {
    let (origin, method) = (RequestOrigin::of(&head.uri).ok()?, request::method_of(head)?);
    request::check(head, &origin, method, has_body).ok()?;
    let upstream = request::for_upstream(head, &origin).ok()?;
    Some((origin.target, method, upstream))
}
