//! What each server is sent, seen on the wire.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::*;

/// A request's line, its headers in lower case, and its body.
#[derive(Clone)]
struct Heard {
    line: String,
    headers: BTreeMap<String, String>,
    body: serde_json::Value,
}

impl Heard {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    fn holds(&self, secret: &str) -> bool {
        format!("{} {:?} {}", self.line, self.headers, self.body).contains(secret)
    }
}

/// Takes any path and any key, unlike the vendors' fakes.
struct Listener {
    url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
}

impl Listener {
    /// `answer` gives a status, which further header lines may follow, and a body.
    async fn start(answer: impl Fn(&Heard) -> (String, String) + Send + 'static) -> Self {
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, heard) =
            (format!("http://{}", socket.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let all = heard.clone();
        tokio::spawn(async move {
            loop {
                let mut stream = BufReader::new(socket.accept().await.unwrap().0);
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap() > 0 {}
                let headers = head.lines().filter_map(|line| line.split_once(": "));
                let headers: BTreeMap<String, String> =
                    headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
                let mut body = vec![0; headers["content-length"].parse().unwrap()];
                stream.read_exact(&mut body).await.unwrap();
                let line = head.lines().next().unwrap().to_owned();
                let request = Heard { line, headers, body: serde_json::from_slice(&body).unwrap() };
                let (status, body) = answer(&request);
                all.lock().unwrap().push(request);
                let response = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
                stream.write_all(response.as_bytes()).await.unwrap();
            }
        });
        Self { url, heard }
    }

    async fn refusing() -> Self {
        Self::start(|_| ("422 No".into(), "{}".into())).await
    }

    fn heard(&self) -> Vec<Heard> {
        self.heard.lock().unwrap().clone()
    }
}

fn says(text: &str) -> (String, String) {
    let choice = json!({ "message": { "content": text }, "finish_reason": "stop" });
    ("200 OK".into(), json!({ "choices": [choice] }).to_string())
}

fn parse(toml: &str) -> Result<Endpoints, String> {
    runner_policy::input::parse_toml(toml, "config").map_err(|error| error.to_string())
}

fn open(toml: &str, spec: &str, env: &[(&str, &str)]) -> Result<Arc<dyn Model>, Failure> {
    let env = env
        .iter()
        .chain(&[("PATH", "/usr/bin:/bin")])
        .map(|(name, value)| (name.to_string(), value.to_string()));
    parse(toml).unwrap().connect(Some(spec), &env.collect(), &ModelSettings::default())
}

async fn ask(model: &dyn Model) -> Result<Completion, Failure> {
    model.reply(&conversation(Role::Fix), &Log::unsaved()).await.map_err(|error| match error {
        ModelError::Failed(failure) => failure,
        overflow => panic!("{overflow:?}"),
    })
}

const VENDOR_ENV: [(&str, &str); 7] = [
    ("ANTHROPIC_API_KEY", "vendor-secret"),
    ("ANTHROPIC_CUSTOM_HEADERS", "X-Gate: vendor-secret"),
    ("OPENAI_API_KEY", "vendor-secret"),
    ("OPENAI_CUSTOM_HEADERS", "X-Gate: vendor-secret\r\n\nX-Other:a: b"),
    ("OPENAI_ORG_ID", "vendor-secret-org"),
    ("OPENAI_PROJECT_ID", "vendor-secret-project"),
    ("GEMINI_API_KEY", "vendor-secret"),
];

#[tokio::test]
async fn an_endpoint_speaks_each_format_with_its_own_key() {
    for wire in Wire::ALL {
        let server = FakeModel::start(wire, vec![fake::say("Fine.")]);
        let (env, spec) = (server.env(), server.spec());
        let base = env.iter().find(|(name, _)| name.ends_with("BASE_URL")).unwrap().1;
        let api = spec.split('/').next().unwrap();
        let toml = format!("[corp]\napi = '{api}'\nbase_url = '{base}'\nkey_env = 'CORP_KEY'");
        let model =
            open(&toml, "corp/fake", &[&VENDOR_ENV[..], &[("CORP_KEY", fake::KEY)]].concat()).unwrap();
        assert_eq!((model.name(), ask(&*model).await.unwrap().text.as_data()), ("corp/fake", "Fine."));
    }
}

#[tokio::test]
async fn an_endpoint_gets_none_of_the_vendor_s_keys_or_headers() {
    let server = Listener::refusing().await;
    for api in ["anthropic", "openai", "gemini", "compatible"] {
        let toml = format!("[own]\napi = '{api}'\nbase_url = '{}'", server.url);
        ask(&*open(&toml, "own/m", &VENDOR_ENV).unwrap()).await.unwrap_err();
    }
    assert_eq!(server.heard().len(), 4);
    assert!(
        server.heard().iter().all(|it| !it.holds("vendor-secret") && it.header("authorization").is_none())
    );
}

#[tokio::test]
async fn a_vendor_gets_the_headers_that_its_sdk_would_send() {
    let server = Listener::refusing().await;
    let bases = [("OPENAI_BASE_URL", server.url.as_str()), ("ANTHROPIC_BASE_URL", server.url.as_str())];
    for spec in ["openai/m", "compatible/m", "anthropic/m"] {
        ask(&*open("", spec, &[&VENDOR_ENV[..], &bases].concat()).unwrap()).await.unwrap_err();
    }
    let names = ["x-gate", "x-other", "openai-organization", "openai-project"];
    let heard = server.heard();
    let openai = ["vendor-secret", "a: b", "vendor-secret-org", "vendor-secret-project"].map(Some);
    let sent: Vec<_> = heard.iter().map(|it| names.map(|name| it.header(name))).collect();
    assert_eq!(sent, [openai, openai, [Some("vendor-secret"), None, None, None]]);
    let bad = open("", "openai/m", &[("OPENAI_API_KEY", "k"), ("OPENAI_CUSTOM_HEADERS", "pasted-secret")]);
    let said = format!("{:?}", bad.err().unwrap());
    assert!(said.contains("OPENAI_CUSTOM_HEADERS") && !said.contains("pasted-secret"), "{said}");
}

/// The recipes are read from the manual, and sent to loopback in place of the service.
#[tokio::test]
async fn each_recipe_in_the_manual_sends_what_its_service_documents() {
    let manual = include_str!("../../../../../docs/endpoints.md");
    let vertex =
        "/v1/projects/PROJECT/locations/global/publishers/google/models/m:streamGenerateContent?alt=sse";
    let table = [
        ("azure", "/openai/v1/responses", Some(("api-key", "k"))),
        ("bedrock", "/anthropic/v1/messages", Some(("x-api-key", "k"))),
        ("vertex", vertex, Some(("authorization", "Bearer k"))),
        ("openrouter", "/api/v1/chat/completions", Some(("authorization", "Bearer k"))),
        ("ollama", "/v1/chat/completions", None),
    ];
    for (name, path, key_header) in table {
        let server = Listener::refusing().await;
        let recipe =
            manual.split_once(&format!("[endpoints.{name}]\n")).unwrap().1.split("```").next().unwrap();
        let mut recipe: toml::Table = recipe.parse().unwrap();
        let documented = url::Url::parse(recipe["base_url"].as_str().unwrap()).unwrap();
        recipe["base_url"] = format!("{}{}", server.url, documented.path()).into();
        if recipe.remove("key_env").or(recipe.remove("key_command")).is_some() {
            recipe.insert("key_env".into(), "KEY".into());
        }
        let toml = toml::to_string(&BTreeMap::from([(name, recipe)])).unwrap();
        ask(&*open(&toml, &format!("{name}/m"), &[("KEY", "k")]).unwrap()).await.unwrap_err();
        let heard = &server.heard()[0];
        assert_eq!(heard.line, format!("POST {path} HTTP/1.1"));
        let names = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];
        let keys: Vec<_> = names.into_iter().filter_map(|name| Some((name, heard.header(name)?))).collect();
        assert_eq!(keys, key_header.as_slice(), "{name}");
        assert_eq!(heard.header("anthropic-version"), (name == "bedrock").then_some("2023-06-01"));
    }
}

#[tokio::test]
async fn a_redirect_takes_no_key_elsewhere() {
    let elsewhere = Listener::refusing().await;
    let status = format!("307 Moved\r\nlocation: {}/chat/completions", elsewhere.url);
    let server = Listener::start(move |_| (status.clone(), String::new())).await;
    let toml = format!(
        "[corp]\napi = 'compatible'\nbase_url = '{}'\nkey_env = 'KEY'\nheaders = {{ api-key = '{{key}}' }}",
        server.url
    );
    let failure = ask(&*open(&toml, "corp/m", &[("KEY", "corp-secret")]).unwrap()).await.unwrap_err();
    assert!(failure.hint.unwrap().as_data().contains("endpoints.corp.base_url"));
    assert_eq!((server.heard().len(), elsewhere.heard().len()), (1, 0));
}

fn by_command(server: &Listener, command: &str, home: &std::path::Path) -> Arc<dyn Model> {
    let toml = format!(
        "[corp]\napi = 'compatible'\nbase_url = '{}'\nkey_command = {command}\nheaders.x-gate = 'Bearer gate-secret'",
        server.url
    );
    open(&toml, "corp/m", &[("HOME", home.to_str().unwrap())]).unwrap()
}

/// Prints `secret-token-1`, then `secret-token-2`, and keeps its count in the folder that it runs in.
const COUNTING: &str = "'echo >>runs; echo secret-token-$(wc -l <runs); echo secret-token-0 >&2'";

#[tokio::test]
async fn the_command_runs_again_only_when_its_token_is_refused() {
    let (home, valid) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new("Bearer secret-token-1")));
    let accepted = valid.clone();
    let server = Listener::start(move |heard| {
        match heard.header("authorization") == Some(*accepted.lock().unwrap()) {
            true => says("It was secret-token-1."),
            false => ("401 No".into(), format!("{:?} is expired", heard.headers)),
        }
    })
    .await;
    let model = by_command(&server, COUNTING, home.path());
    let runs = || std::fs::read(home.path().join("runs")).map_or(0, |lines| lines.len());
    assert_eq!(runs(), 0);
    let (one, other) = tokio::join!(ask(&*model), ask(&*model));
    assert_eq!((one.is_ok(), other.is_ok(), runs()), (true, true, 1));

    *valid.lock().unwrap() = "Bearer secret-token-2";
    assert_eq!((ask(&*model).await.unwrap().text.as_data(), runs()), ("It was [redacted].", 2));

    *valid.lock().unwrap() = "none";
    let failure = ask(&*model).await.unwrap_err();
    assert_eq!((&failure.code, runs()), (&ReasonCode::ModelKeyRefused, 3));
    let said = format!("{failure:?}");
    assert!(said.contains("is expired") && said.contains("endpoints.corp.key_command"), "{said}");
    assert!(!said.contains("secret"), "{said}");
}

#[tokio::test]
async fn a_failing_command_is_named_and_its_output_is_not() {
    let (home, server) = (tempfile::tempdir().unwrap(), Listener::refusing().await);
    let table = [
        ("'echo secret; echo secret >&2; exit 7'", "failed (exit status: 7)"),
        ("'true'", "printed no key"),
        ("'echo secret; echo more'", "more than one line"),
        ("['yes', 'secret']", "over 64 KiB"),
        ("['no-such-program', 'secret']", "could not be started"),
    ];
    for (command, why) in table {
        let failure = ask(&*by_command(&server, command, home.path())).await.unwrap_err();
        let said = format!("{failure:?}");
        assert!(failure.code == ReasonCode::KeyCommandFailed && said.contains(why), "{said}");
        assert!(!said.contains("secret"), "{said}");
    }
    assert!(server.heard().is_empty());
    ask(&*by_command(&server, "['echo', '$HOME;x']", home.path())).await.unwrap_err();
    assert_eq!(server.heard()[0].header("authorization"), Some("Bearer $HOME;x"));
}

#[test]
fn a_mistake_is_named_and_no_value_is_repeated() {
    let good = "[corp]\napi = 'openai'\nbase_url = 'http://localhost/v1'\n";
    let table = [
        (good.replace("corp", "OpenAI"), "built-in provider"),
        (good.replace("corp", "'a/b'"), "letters, digits"),
        (good.replace("openai", "secret"), "line 2: api is one of anthropic"),
        (good.replace("http://", "secret@"), "line 3: base_url is an http"),
        (good.replace("api = 'openai'", ""), "`api`"),
        (format!("{good}api_key = 'secret'"), "api_key"),
        (format!("{good}key_env = 'sk-secret'"), "never the key"),
        (format!("{good}key_env = 'A'\nkey_command = 'echo secret'"), "not both"),
        (format!("{good}key_command = []"), "a command line"),
        (format!("{good}headers = 'Authorization: secret'"), "a table"),
        (format!("{good}headers = {{ a = \"secret\\nb: c\" }}"), "HTTP does not allow"),
        (format!("{good}headers = {{ a = '{{key}}' }}"), "needs key_env or key_command"),
    ];
    for (toml, why) in table {
        let said = parse(&toml).err().unwrap();
        assert!(said.contains(why) && !said.contains("secret"), "{said}");
    }
    let table = [
        ("key_env = 'CORP_KEY'", "corp/m", "set CORP_KEY"),
        ("key_env = 'sk_secret'", "corp/m", "its key_env names"),
        ("", "corp", "corp/MODEL"),
        ("", "corpp/m", "your endpoint `corp`"),
        ("", "unheard-of/m", "your endpoints: corp"),
    ];
    for (more, spec, hint) in table {
        let said = format!("{:?}", open(&format!("{good}{more}"), spec, &[]).err().unwrap());
        assert!(said.contains(hint) && !said.contains("secret"), "{said}");
    }
}

#[tokio::test]
async fn claude_through_a_router_is_cached_unless_the_router_objects() {
    let server = Listener::start(|heard| match heard.body["cache_control"].is_null() {
        true => says("Fine."),
        false => ("400 No".into(), "unknown field cache_control".into()),
    })
    .await;
    let toml = format!("[router]\napi = 'compatible'\nbase_url = '{}'", server.url);
    for spec in ["router/anthropic/claude-sonnet-5.5", "router/qwen/qwen3"] {
        ask(&*open(&toml, spec, &[]).unwrap()).await.unwrap();
    }
    let marks: Vec<_> =
        server.heard().iter().map(|it| it.body["cache_control"]["type"] == "ephemeral").collect();
    assert_eq!(marks, [true, false, false]);
}
