//! What set-up may read of the operator's registries, and where their credentials go.

use runner_policy::Stage;
use runner_policy::network::UrlPath;
use runner_record::event::{Event, Reached};

use super::rig::{OK, Rig, Server, status};

async fn server(answer: &str) -> (Server, String) {
    let server = Server::plain(answer).await;
    let host = format!("127.0.0.1:{}", server.port);
    (server, host)
}

/// Each request's path, and the credential that came with it.
fn seen(server: &Server) -> Vec<String> {
    let brief = |request: String| {
        let credential = request.lines().find_map(|line| line.strip_prefix("Authorization: "));
        format!("{} {}", request.split(' ').nth(1).unwrap(), credential.unwrap_or("-"))
    };
    server.requests().into_iter().map(brief).collect()
}

#[tokio::test]
async fn a_registry_and_its_credential_are_for_reading_its_own_paths_in_set_up() {
    let ((server, host), rig) = (server(OK).await, Rig::new(&[], &[]));
    rig.allow_registry(&host, "/one/", Some("first"));
    rig.allow_registry(&host, "/two/", Some("second"));
    for path in ["/", "/api", "/one-more", "/one/../api", "/one/%2e%2e/api", "/one/..%2fapi", "/api?/one/"] {
        assert_eq!(status(&rig.get(&format!("http://{host}{path}")).await), 403, "{path}");
        let request = format!("GET {path} HTTP/1.1\r\n\r\n");
        assert_eq!(status(&rig.tunnel(&host).await.ask(&request).await), 403, "{path}");
    }
    assert!(rig.get(&format!("http://{host}/api/file")).await.contains("paths = [\"/api\"]"));
    assert_eq!(status(&rig.ask(&format!("POST http://{host}/one/ HTTP/1.1\r\n\r\n")).await), 403);
    assert_eq!(status(&rig.in_stage(Stage::Check, false).get(&format!("http://{host}/one/")).await), 403);
    for path in ["/one/@scope%2fname", "/two/a?b"] {
        assert_eq!(status(&rig.get(&format!("http://{host}{path}")).await), 200);
    }
    assert_eq!(seen(&server), ["/one/@scope%2fname first", "/two/a?b second"]);
    assert!(matches!(&rig.events.lock().unwrap()[..], [Event::HostReached(Reached { learned: true, .. })]));
}

#[tokio::test]
async fn a_rule_for_a_mirrors_host_does_not_spread_its_credential() {
    let (server, host) = server(OK).await;
    let rig = Rig::new(&[format!("host = '{host}'")], &[]);
    rig.allow_registry(&host, "/index", Some("token"));
    for path in ["/index/a", "/api", "/index/../api"] {
        rig.get(&format!("http://{host}{path}")).await;
    }
    assert_eq!(seen(&server), ["/index/a token", "/api -", "/index/../api -"]);
}

#[tokio::test]
async fn a_probe_reads_any_path_with_the_nearest_credential_and_opens_none() {
    let ((mirror, host), (other, other_host)) = (server(OK).await, server(OK).await);
    let rig = Rig::new(&[], &[]);
    rig.allow_registry(&host, "/one/index", Some("first"));
    rig.allow_registry(&host, "/two/index", Some("second"));
    let probe = rig.in_stage(Stage::Setup, true);
    for url in [format!("http://{host}/one/file"), format!("http://{other_host}/one/file")] {
        assert_eq!(status(&probe.get(&url).await), 200);
        assert_eq!(status(&probe.ask(&format!("POST {url} HTTP/1.1\r\n\r\n")).await), 403);
        assert_eq!(status(&rig.get(&url).await), 403);
    }
    assert_eq!([seen(&mirror), seen(&other)], [["/one/file first"], ["/one/file -"]]);
    let paths: Vec<_> = probe.gateway.learned().into_iter().map(|(_, path)| path).collect();
    assert_eq!(paths, vec![UrlPath::parse("/one/file").unwrap(); 2]);
}

#[tokio::test]
async fn a_registry_can_redirect_only_to_one_file_of_a_known_store() {
    for (is_known, credential, expected) in
        [(true, None, 200), (true, Some("token"), 403), (false, None, 403)]
    {
        let (store, store_host) = server(OK).await;
        let location = format!("http://{store_host}/7/a%2Fb?signed");
        let (_mirror, host) =
            server(&format!("HTTP/1.1 302 Found\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n")).await;
        let rig = Rig::new(&[], &[]);
        rig.allow_registry(&host, "/index", Some("token"));
        if is_known {
            rig.allow_registry(&store_host, "/1", credential);
        }
        assert_eq!(status(&rig.get(&location).await), 403);
        assert_eq!(status(&rig.get(&format!("http://{host}/index/a")).await), 302);
        assert_eq!(status(&rig.get(&location).await), expected);
        assert_eq!(status(&rig.get(&format!("http://{store_host}/7/other")).await), 403);
        assert_eq!(seen(&store), Vec::from_iter((expected == 200).then_some("/7/a%2Fb?signed -")));
    }
}
