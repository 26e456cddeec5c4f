//! Each package manager fetches a package through the proxy, told nothing but the mirror's address.

use super::exec;
use super::mirror::Mirror;
use crate::harness::{World, skip};

/// `publish` runs on the host in the mirror's folder, and `fetch` in a sandbox. Both know it as `$MIRROR`.
fn fetches(program: &str, publish: &str, fetch: &str, package_path: &str) {
    let mut world = World::new();
    if !world
        .program("bash")
        .args(["-c", &format!("command -v {program}")])
        .output()
        .unwrap()
        .status
        .success()
    {
        return skip(&format!("it needs {program}"));
    }
    let mirror = Mirror::start(&mut world);
    let known = format!("MIRROR=https://{}", mirror.host);
    let publish = format!("{known}; mkdir mirror; cd mirror\n{publish}");
    assert!(world.program("bash").args(["-ec", &publish]).status().unwrap().success());
    let ran = exec(&world, &mirror.rule(&["GET", "HEAD"]), &[], &format!("{known}; cd /tmp\n{fetch}"));
    assert!(ran.exits(0).stdout.ends_with("fetched\n"), "{}", ran.stdout);
    assert!(mirror.requests().contains(&format!("GET {package_path}")), "{:?}", mirror.requests());
}

const WHEEL: &str = "/sample-1-py3-none-any.whl";
const PUBLISH_WHEEL: &str = r#"
    mkdir -p simple/sample sample-1.dist-info
    echo 'print("fetched")' > sample.py
    printf 'Metadata-Version: 2.1\nName: sample\nVersion: 1\n' > sample-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > sample-1.dist-info/WHEEL
    echo 'sample.py,,' > sample-1.dist-info/RECORD
    python3 -m zipfile -c sample-1-py3-none-any.whl sample.py sample-1.dist-info
    echo '<!DOCTYPE html><a href="/sample-1-py3-none-any.whl">sample-1-py3-none-any.whl</a>' > simple/sample/index.html"#;

#[test]
fn pip() {
    let fetch =
        "pip install --disable-pip-version-check -i $MIRROR/simple -t site sample; python3 site/sample.py";
    fetches("pip", PUBLISH_WHEEL, fetch, WHEEL);
}

#[test]
fn uv() {
    fetches(
        "uv",
        PUBLISH_WHEEL,
        "uv pip install -i $MIRROR/simple --target site sample; python3 site/sample.py",
        WHEEL,
    );
}

#[test]
fn python_with_the_strict_checks_of_3_13() {
    let fetch = r#"python3 -c 'import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(sys.argv[1], context=context).read().decode(), end="")' $MIRROR/file"#;
    fetches("python3", "echo fetched > file", fetch, "/file");
}

#[test]
fn npm_with_a_scoped_name() {
    let publish = r#"
        mkdir package
        echo '{"name": "@scope/sample", "version": "1.0.0"}' > package/package.json
        echo 'console.log("fetched")' > package/index.js
        tar czf sample.tgz package
        echo '{"name": "@scope/sample", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
            {"name": "@scope/sample", "version": "1.0.0", "dist": {"tarball": "'$MIRROR'/sample.tgz"}}}}' > @scope%2fsample"#;
    let fetch = "npm install --no-audit --registry $MIRROR @scope/sample; node -e 'require(`@scope/sample`)'";
    fetches("npm", publish, fetch, "/@scope%2fsample");
}

#[test]
fn cargo() {
    let publish = r#"
        mkdir -p sa/mp sample-1.0.0/src
        printf '[package]\nname = "sample"\nversion = "1.0.0"\n' > sample-1.0.0/Cargo.toml
        touch sample-1.0.0/src/lib.rs
        tar czf sample.crate sample-1.0.0
        echo '{"dl": "'$MIRROR'/{crate}.crate"}' > config.json
        sum=$(sha256sum sample.crate)
        echo '{"name": "sample", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'${sum%% *}'"}' > sa/mp/sample"#;
    let fetch = r#"cargo new -q --vcs none user; cd user
        echo 'sample = { version = "1", registry = "mirror" }' >> Cargo.toml
        CARGO_REGISTRIES_MIRROR_INDEX=sparse+$MIRROR/ cargo fetch; echo fetched"#;
    fetches("cargo", publish, fetch, "/sample.crate");
}

#[test]
fn go() {
    let publish = r#"
        at=example.com/sample/@v/v1.0.0; mkdir -p ${at%/*}
        echo '{"Version": "v1.0.0"}' > $at.info
        echo 'module example.com/sample' > $at.mod
        python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as z: z.write(sys.argv[2], "example.com/sample@v1.0.0/go.mod")' $at.zip $at.mod"#;
    let fetch = "GOPROXY=$MIRROR GOSUMDB=off go mod download example.com/sample@v1.0.0; echo fetched";
    fetches("go", publish, fetch, "/example.com/sample/@v/v1.0.0.zip");
}

#[test]
fn maven() {
    const PARENT: &str = "<groupId>sample</groupId><artifactId>parent</artifactId><version>1</version>";
    const OPENING: &str = "<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>";
    let publish = format!(
        "mkdir -p sample/parent/1; echo '{OPENING}{PARENT}</project>' > sample/parent/1/parent-1.pom"
    );
    let fetch = format!(
        "mkdir child; cd child
         echo '{OPENING}<parent>{PARENT}</parent><artifactId>child</artifactId></project>' > pom.xml
         echo \"<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>$MIRROR</url></mirror></mirrors></settings>\" > s.xml
         mvn -B -q -s s.xml validate; echo fetched"
    );
    fetches("mvn", &publish, &fetch, "/sample/parent/1/parent-1.pom");
}
