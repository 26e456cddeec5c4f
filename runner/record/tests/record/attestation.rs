//! The attestation and its keys, held against independent implementations.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use runner_record::ReasonCode;
use runner_record::attestation::{Envelope, PublicKey, SigningKey, signed_bytes};
use runner_record::folder::{ATTESTATION, PATCH};
use runner_record::observer::{ObserverRule, Options, RuleStatus};
use serde_json::{Value, json};

use crate::available;
use crate::sample::{self, Sample, alone, assert_fails, verify};

fn new_key(sample: &Sample, name: &str) -> (SigningKey, PathBuf) {
    let path = sample.root.path().join(name);
    let public = SigningKey::generate(&path).unwrap();
    (SigningKey::load(&path).unwrap(), public)
}

fn signed(sample: &Sample, key: &SigningKey) -> PathBuf {
    let dir = sample.folder();
    sample::seal(&dir, &sample.events, Some(key.clone()));
    dir
}

fn payload(dir: &Path) -> Vec<u8> {
    Envelope::parse(&std::fs::read(dir.join(ATTESTATION)).unwrap()).unwrap().payload().unwrap()
}

fn trusting(key: &SigningKey) -> Options {
    Options { key: Some(key.public()), ..alone() }
}

#[test]
fn the_signed_bytes_match_the_published_vector() {
    let expected = b"DSSEv1 29 http://example.com/HelloWorld 11 hello world";
    assert_eq!(signed_bytes("http://example.com/HelloWorld", b"hello world"), expected);
}

#[test]
fn the_statement_names_the_real_commit_and_what_made_it() {
    let sample = Sample::fixed();
    let dir = sample.seal();
    let statement: Value = serde_json::from_slice(&payload(&dir)).unwrap();
    let patch = runner_record::sha256(&std::fs::read(dir.join(PATCH)).unwrap());
    assert_eq!(statement["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(statement["subject"][0]["digest"], json!({ "gitCommit": sample.head.commit }));
    assert_eq!(statement["subject"][1], json!({ "name": "fix.patch", "digest": { "sha256": patch } }));
    let predicate = &statement["predicate"];
    assert_eq!(predicate["log"]["lastHash"], runner_record::log::read(&dir).unwrap().last_hash);
    assert_eq!(predicate["issue"]["url"], "https://example.com/acme/stats/issues/12");
    assert_eq!(predicate["base"]["commit"], sample.base.commit.as_str());
    assert_eq!(predicate["isolation"][0]["backend"], "native");
    assert_eq!(
        (&predicate["verdicts"][0]["check"], &predicate["verdicts"][0]["status"]),
        (&json!("patch"), &json!("pass"))
    );
    assert_eq!(predicate["signed"], false);
}

#[test]
fn only_the_trusted_key_passes_the_signature_check() {
    let sample = Sample::fixed();
    let ((key, _), (other, _)) = (new_key(&sample, "key"), new_key(&sample, "other"));
    let dir = signed(&sample, &key);
    assert_eq!(verify(&dir, &trusting(&key)).get(ObserverRule::Signature).unwrap().status, RuleStatus::Pass);
    assert_eq!(verify(&dir, &alone()).get(ObserverRule::Signature).unwrap().status, RuleStatus::Unknown);
    assert_fails(&dir, &trusting(&other), "signature", "did not sign");
    assert_fails(&sample.seal(), &trusting(&key), "signature", "unsigned");
}

#[test]
fn a_well_formed_envelope_with_another_statement_or_signer_fails() {
    let sample = Sample::fixed();
    let ((key, _), (other, _)) = (new_key(&sample, "key"), new_key(&sample, "other"));
    let dir = signed(&sample, &key);
    let good = String::from_utf8(payload(&dir)).unwrap();
    let last_hash = runner_record::log::read(&dir).unwrap().last_hash;
    for (statement, signer, why) in [
        (good.clone(), None, "signature"),
        (good.clone(), Some(&other), "signature"),
        (good.replace("native", "docker"), Some(&key), "another statement"),
        (good.replace(&last_hash, &"0".repeat(64)), Some(&key), "another statement"),
    ] {
        std::fs::write(dir.join(ATTESTATION), Envelope::new(statement.as_bytes(), signer).to_text()).unwrap();
        assert_fails(&dir, &alone(), "attestation", why);
    }
}

#[test]
fn a_key_is_private_and_is_never_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("key.pem");
    let public = SigningKey::generate(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(SigningKey::generate(&path).unwrap_err().code, ReasonCode::KeyExists);
    assert_eq!(PublicKey::load(&public), PublicKey::load(&path));
    assert_eq!(SigningKey::load(&public).unwrap_err().code, ReasonCode::BadKey);
    assert_eq!(PublicKey::load(&dir.path().join("absent")).unwrap_err().code, ReasonCode::BadKey);
}

#[test]
fn openssl_reads_our_keys_and_we_read_its() {
    if !available("openssl", Command::new("openssl").arg("version")) {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let openssl =
        |args: &str| Command::new("openssl").args(args.split(' ')).current_dir(&dir).output().unwrap().stdout;
    let public = SigningKey::generate(&dir.path().join("ours")).unwrap();
    assert_eq!(openssl("pkey -in ours -pubout"), std::fs::read(public).unwrap());
    openssl("genpkey -algorithm ed25519 -out its");
    openssl("pkey -in its -pubout -out its.pub");
    let key = SigningKey::load(&dir.path().join("its")).unwrap();
    assert_eq!(PublicKey::load(&dir.path().join("its.pub")), Ok(key.public()));
}

#[test]
fn securesystemslib_accepts_our_envelope_and_signs_the_same() {
    const SCRIPT: &str = "
import json, sys
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import CryptoSigner, SSlibKey
envelope = Envelope.from_dict(json.load(open(sys.argv[1])))
envelope.verify([SSlibKey.from_crypto(load_pem_public_key(open(sys.argv[2], 'rb').read()))], 1)
again = Envelope(envelope.payload, envelope.payload_type, {})
again.sign(CryptoSigner(load_pem_private_key(open(sys.argv[2].removesuffix('.pub'), 'rb').read(), None)))
print(json.dumps(again.to_dict()))
";
    let python = || Command::new(std::env::var("RUNNER_TEST_PYTHON").unwrap_or("python3".into()));
    if !available("securesystemslib", python().args(["-c", "import securesystemslib, cryptography"])) {
        return;
    }
    let sample = Sample::fixed();
    let ((key, public), (_, other)) = (new_key(&sample, "key"), new_key(&sample, "other"));
    let file = signed(&sample, &key).join(ATTESTATION);
    let check = |public: &Path| python().args(["-c", SCRIPT]).args([&file, public]).output().unwrap();
    let output = check(&public);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    assert_eq!(json(&output.stdout), json(&std::fs::read(&file).unwrap()));
    assert!(String::from_utf8_lossy(&check(&other).stderr).contains("VerificationError"));
}
