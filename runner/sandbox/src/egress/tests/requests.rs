//! What of an allowed request gets through.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::rig::{Client, OK, Rig, Server, status};
use crate::egress::Authority;

/// A TLS server named `mirror.localhost` that set-up may read, and its `host:port`.
async fn mirror(answer: &str) -> (Rig, Server, String) {
    let authority = Authority::new().unwrap();
    let tls = authority.server_for(&"mirror.localhost".parse().unwrap()).unwrap();
    let server = Server::start(Some(tls), answer).await;
    let target = format!("mirror.localhost:{}", server.port);
    let rig = Rig::new(&[format!("host = '{target}'")], &[]);
    rig.egress.trust_pem(authority.pem().as_bytes());
    (rig, server, target)
}

#[tokio::test]
async fn inside_tls_only_reads_get_through() {
    let (rig, server, target) = mirror(OK).await;
    for refused in [
        "POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\ndata",
        "GET / HTTP/1.1\r\nContent-Length: 4\r\n\r\ndata",
        "GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ndata\r\n0\r\n\r\n",
        "GET / HTTP/1.1\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        &format!("CONNECT {target} HTTP/1.1\r\n\r\n"),
    ] {
        let answer = rig.tls(&target, "mirror.localhost").await.unwrap().ask(refused).await;
        assert!(matches!(status(&answer), 400 | 403), "{refused}: {answer}");
    }
    assert_eq!(server.requests().len(), 0);
    let answer = rig.tls(&target, "mirror.localhost").await.unwrap().ask("GET / HTTP/1.1\r\n\r\n").await;
    assert!(answer.ends_with("\r\n\r\nok"));
}

#[tokio::test]
async fn credentials_upgrades_and_overrides_are_dropped_and_the_path_is_kept() {
    let (rig, server, target) =
        mirror("HTTP/1.1 200 OK\r\nSet-Cookie: s=1\r\nContent-Length: 0\r\n\r\n").await;
    let request = "GET /@scope%2fname/../a?b=%2F HTTP/1.1\r\nHost: MIRROR.localhost.\r\nRange: bytes=1-\r\n\
        Authorization: Bearer theirs\r\nProxy-Authorization: x\r\nCookie: a=b\r\nX-Api-Key: theirs\r\n\
        X-HTTP-Method-Override: PUT\r\nX-Forwarded-Host: other\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let answer = rig.tls(&target, "mirror.localhost").await.unwrap().ask(request).await;
    let sent = format!("GET /@scope%2fname/../a?b=%2F HTTP/1.1\r\nHost: {target}\r\nRange: bytes=1-\r\n\r\n");
    assert_eq!(server.requests(), [sent]);
    assert!(!answer.contains("Cookie"));
}

#[tokio::test]
async fn the_tunnel_the_handshake_and_the_request_must_name_one_host() {
    let (rig, server, target) = mirror(OK).await;
    assert!(rig.tls(&target, "other.localhost").await.is_err());
    assert!(rig.refusals()[0].contains("the TLS handshake names another host"));
    for request in [
        "GET / HTTP/1.1\r\nHost: other.localhost\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: mirror.localhost:1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: mirror.localhost\r\nHost: other.localhost\r\n\r\n",
        "GET https://other.localhost/ HTTP/1.1\r\nHost: mirror.localhost\r\n\r\n",
    ] {
        let answer = rig.tls(&target, "mirror.localhost").await.unwrap().ask(request).await;
        assert!(answer.contains("names another host"), "{request}: {answer}");
    }
    assert_eq!(server.requests().len(), 0);
}

#[tokio::test]
async fn a_tunnel_carries_checked_http_and_nothing_else() {
    let server = Server::plain(OK).await;
    let target = format!("127.0.0.1:{}", server.port);
    let rig = Rig::new(&[format!("host = '{target}'")], &[]);
    assert_eq!(status(&rig.tunnel(&target).await.ask("SSH-2.0-client\r\n\r\n").await), 400);
    assert_eq!(status(&rig.tunnel(&target).await.ask("PUT / HTTP/1.1\r\n\r\n").await), 403);
    assert_eq!(server.requests().len(), 0);
    assert_eq!(status(&rig.tunnel(&target).await.ask("GET / HTTP/1.1\r\n\r\n").await), 200);
}

#[tokio::test]
async fn a_server_cannot_turn_a_read_into_a_raw_connection() {
    let (rig, _server, target) = mirror("HTTP/1.1 101 Switching Protocols\r\nUpgrade: raw\r\n\r\n").await;
    let request = "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n";
    assert_eq!(status(&rig.tls(&target, "mirror.localhost").await.unwrap().ask(request).await), 502);
}

#[tokio::test]
async fn the_hosts_credential_goes_to_its_own_host_and_never_comes_back() {
    let echo = "HTTP/1.1 200 OK\r\nX-Debug: saw host-secret\r\nContent-Length: 15\r\n\r\nsaw host-secret";
    let (mirror, other) = (Server::plain(echo).await, Server::plain(OK).await);
    let rules = [
        format!("host = '127.0.0.1:{}', credential_env = 'AUTH'", mirror.port),
        format!("host = '127.0.0.1:{}'", other.port),
    ];
    let mut client = Rig::new(&rules, &[("AUTH", "Bearer host-secret\n")]).connect();
    for port in [mirror.port, other.port] {
        let answer = client.ask(&format!("GET http://user:theirs@127.0.0.1:{port}/ HTTP/1.1\r\n\r\n")).await;
        assert!(status(&answer) == 200 && !answer.contains("host-secret"), "{answer}");
    }
    assert!(mirror.requests()[0].ends_with("Authorization: Bearer host-secret\r\n\r\n"));
    assert_eq!(other.requests(), [format!("GET / HTTP/1.1\r\nHost: 127.0.0.1:{}\r\n\r\n", other.port)]);

    let unset = Rig::new(&rules, &[]).get(&format!("http://127.0.0.1:{}/", mirror.port)).await;
    assert!(status(&unset) == 502 && unset.contains("credential_env is AUTH"), "{unset}");
}

#[tokio::test]
async fn a_credential_cannot_come_back_in_pieces_or_compressed() {
    async fn read(answer: &str, path: &str) -> (String, String) {
        let (server, rig) = (Server::plain(answer).await, Rig::new(&[], &[]));
        let host = format!("127.0.0.1:{}", server.port);
        rig.allow_registry(&host, "/", Some("Bearer host-secret"));
        let headers = "Range: bytes=0-3\r\nAccept-Encoding: gzip\r\nConnection: close";
        let (mut client, mut answer) = (rig.connect(), String::new());
        client.write(&format!("GET http://{host}{path} HTTP/1.0\r\n{headers}\r\n\r\n")).await;
        client.0.read_to_string(&mut answer).await.unwrap();
        (server.requests().remove(0), answer)
    }
    let chunks = "HTTP/1.1 200 OK\r\nAccept-Ranges: bytes\r\nTransfer-Encoding: chunked\r\n\r\n\
        5\r\nhost-\r\nb\r\nsecret host\r\n0\r\n\r\n";
    let (request, answer) = read(chunks, "/").await;
    assert!(!request.contains("Range") && request.contains("Accept-Encoding: identity"), "{request}");
    assert!(answer.ends_with("\r\n\r\n*********** host") && !answer.contains("Ranges"), "{answer}");

    let compressed = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\nok";
    assert_eq!(status(&read(compressed, "/page").await.1), 502);
    assert_eq!(status(&read(compressed, "/package.tar.gz").await.1), 200);
}

#[tokio::test]
async fn a_body_is_streamed_and_waits_for_a_slow_reader() {
    const LENGTH: u64 = 1 << 40;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = listener.local_addr().unwrap();
    let server = tokio::spawn(async move {
        let mut peer = Client::over(Box::new(listener.accept().await.unwrap().0));
        peer.read_head().await;
        peer.write(&format!("HTTP/1.1 200 OK\r\nContent-Length: {LENGTH}\r\n\r\n")).await;
        let mut sent = 0;
        while peer.0.write_all(&[0; 1 << 16]).await.is_ok() {
            sent += 1 << 16;
        }
        sent
    });
    let mut client = Rig::new(&[format!("host = '{target}'")], &[]).connect();
    client.write(&format!("GET http://{target}/ HTTP/1.1\r\n\r\n")).await;
    assert!(client.read_head().await.unwrap().contains(&format!("Content-Length: {LENGTH}")));
    client.0.read_exact(&mut vec![0; 4 << 20]).await.unwrap();
    drop(client);
    // Past what was read, no more than the kernel's socket buffers took.
    assert!(server.await.unwrap() < 64 << 20);
}

#[tokio::test]
async fn mangled_requests_never_get_more_than_a_read_through() {
    let server = Server::plain(OK).await;
    let target = format!("127.0.0.1:{}", server.port);
    let rig = Rig::new(&[format!("host = '{target}'")], &[]);
    let splices =
        ["\r\n", "\n", " ", "\0", "POST / HTTP/1.1\r\n\r\n", "Content-Length: 3\r\n", "%0d%0a", "@", "#"];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..400 {
        let mut request = format!("GET http://{target}/a HTTP/1.1\r\nAccept: a\r\nHost: {target}\r\n\r\n");
        for _ in 0..random.usize(1..4) {
            request.insert_str(random.usize(..=request.len()), splices[random.usize(..splices.len())]);
        }
        let mut client = rig.connect();
        client.write(&request).await;
        client.0.shutdown().await.unwrap();
        client.0.read_to_end(&mut Vec::new()).await.unwrap();
    }
    assert!(!server.requests().is_empty());
    for request in server.requests() {
        assert!(
            request.starts_with("GET /") && request.contains(&format!("\r\nHost: {target}\r\n")),
            "{request}"
        );
        assert_eq!(request.find("\r\n\r\n"), Some(request.len() - 4), "{request}");
    }
}
