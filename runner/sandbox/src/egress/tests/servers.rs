//! How the proxy reaches a server: whom it trusts, the host's own proxy, and kept connections.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use runner_record::event::Event;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::TcpListener;

use super::rig::{OK, Rig, Server, status};
use crate::egress::authority::Authority;
use crate::egress::transport::crypto;

/// The status of a read from a server with this TLS, when the host's `SSL_CERT_FILE` holds `trusted`.
async fn read_trusting(trusted: &str, tls: Arc<ServerConfig>) -> u16 {
    let server = Server::start(Some(tls), OK).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trusted).unwrap();
    let target = format!("localhost:{}", server.port);
    let rig = Rig::new(&[format!("host = '{target}'")], &[("SSL_CERT_FILE", file.path().to_str().unwrap())]);
    let answer = rig.get(&format!("https://{target}/")).await;
    let told =
        matches!(&rig.events.lock().unwrap()[..], [Event::Notice { text }] if text.as_data().contains("TLS"));
    assert_eq!((told, server.requests().is_empty()), (status(&answer) == 502, status(&answer) == 502));
    status(&answer)
}

#[tokio::test]
async fn a_server_must_prove_its_name_to_the_hosts_trust_store() {
    let (known, unknown) = (Authority::new().unwrap(), Authority::new().unwrap());
    let server = |authority: &Authority, name: &str| authority.server_for(&name.parse().unwrap()).unwrap();
    assert_eq!(read_trusting(&known.pem(), server(&known, "localhost")).await, 200);
    assert_eq!(read_trusting(&known.pem(), server(&known, "other.localhost")).await, 502);
    assert_eq!(read_trusting(&known.pem(), server(&unknown, "localhost")).await, 502);
}

#[tokio::test]
async fn a_self_signed_server_needs_trust_its_name_and_its_dates() {
    for (name, last_year, trusted, expected) in [
        ("localhost", 4000, true, 200),
        ("localhost", 4000, false, 502),
        ("other.localhost", 4000, true, 502),
        ("localhost", 2001, true, 502),
    ] {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap();
        let builder =
            ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let tls =
            builder.with_no_client_auth().with_single_cert(vec![certificate.der().clone()], key).unwrap();
        let store = if trusted { certificate.pem() } else { Authority::new().unwrap().pem() };
        assert_eq!(read_trusting(&store, tls.into()).await, expected, "{name} {last_year} {trusted}");
    }
}

#[tokio::test]
async fn the_hosts_own_proxy_is_used_and_a_credential_travels_only_in_tls() {
    let authority = Authority::new().unwrap();
    let tls = authority.server_for(&"mirror.invalid".parse().unwrap()).unwrap();
    let tunnels = Server::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), Some(tls), true, OK);
    let relay = Server::plain(OK).await;
    let rig = Rig::new(
        &["host = 'mirror.invalid', credential_env = 'AUTH'".to_owned()],
        &[
            ("HTTPS_PROXY", &format!("http://user:pass@127.0.0.1:{}", tunnels.port)),
            ("http_proxy", &format!("127.0.0.1:{}", relay.port)),
            ("AUTH", "Bearer host-secret"),
        ],
    );
    rig.egress.trust_pem(authority.pem().as_bytes());

    assert_eq!(status(&rig.get("https://mirror.invalid/a").await), 200);
    let connect = "CONNECT mirror.invalid:443 HTTP/1.1\r\nHost: mirror.invalid:443\r\n\
        Proxy-Authorization: Basic dXNlcjpwYXNz\r\n\r\n";
    let read = "GET /a HTTP/1.1\r\nHost: mirror.invalid\r\nAccept-Encoding: identity\r\n\
        Authorization: Bearer host-secret\r\n\r\n";
    assert_eq!(tunnels.requests(), [connect, read]);

    assert_eq!(status(&rig.get("http://mirror.invalid/a").await), 200);
    let plain =
        "GET http://mirror.invalid/a HTTP/1.1\r\nHost: mirror.invalid\r\nAccept-Encoding: identity\r\n\r\n";
    assert_eq!(relay.requests(), [plain]);
}

#[tokio::test]
async fn a_connection_is_kept_and_a_closed_one_is_replaced() {
    let hanging_up = "HTTP/1.1 200 OK\r\nX-Then: hang-up\r\nContent-Length: 0\r\n\r\n";
    for (answer, connections) in [(OK, [0, 0]), (hanging_up, [0, 1])] {
        let server = Server::plain(answer).await;
        let mut client = Rig::new(&[format!("host = '127.0.0.1:{}'", server.port)], &[]).connect();
        for _ in 0..2 {
            let request = format!("GET http://127.0.0.1:{}/ HTTP/1.1\r\n\r\n", server.port);
            assert_eq!(status(&client.ask(&request).await), 200);
        }
        assert_eq!(server.connections(), connections);
    }
}
