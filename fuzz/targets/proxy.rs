//! A host name reads back as itself, and the request for upstream names the host that the policy was asked
//! about. The input is a method, a URL and headers, one to a line. Nothing is sent.
#![no_main]

use runner_policy::network::{HostPattern, Target};

fn host_names(text: &str) {
    if let Ok(target) = Target::parse(text, 443) {
        assert_eq!(Target::parse(&target.to_string(), 80).as_ref(), Ok(&target));
        assert!(HostPattern::naming(&target).matches(&target));
    }
    if let Ok(pattern) = text.parse::<HostPattern>() {
        assert_eq!(pattern.to_string().parse(), Ok(pattern));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    text.lines().for_each(host_names);
    let mut lines = text.lines();
    let (Some(method), Some(url)) = (lines.next(), lines.next()) else { return };
    let mut request = http::Request::builder().method(method).uri(url);
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        request = request.header(name, value);
    }
    let Ok((head, ())) = request.body(()).map(http::Request::into_parts) else { return };
    let has_body = head.headers.contains_key("content-length");
    let Some((target, judged, upstream)) = runner_sandbox::egress::fuzzing::vet(&head, has_body) else {
        return;
    };

    let [host] = upstream.headers().get_all("host").iter().collect::<Vec<_>>()[..] else {
        panic!("one host")
    };
    let default_port = if head.uri.scheme_str() == Some("https") { 443 } else { 80 };
    assert_eq!(Target::parse(host.to_str().unwrap(), default_port), Ok(target));
    assert!(upstream.uri().authority().is_none() && upstream.uri().path().starts_with('/'));
    assert!(judged.sends_data() || !has_body);
    for name in ["authorization", "cookie", "content-length", "transfer-encoding", "upgrade"] {
        assert!(!upstream.headers().contains_key(name));
    }
});
