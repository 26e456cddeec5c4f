//! The report, in a real browser.

use std::path::PathBuf;

use runner_policy::{Method, Stage};
use runner_record::event::*;
use runner_record::folder::{PATCH, REPORT};
use runner_record::{CommitId, Failure, ReasonCode, Run, attestation};
use runner_report::{OtherPatch, Page};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::forgery::result;
use crate::sample::{self, Sample, text};

const HOSTILE: &str = "\"'></title></pre></code></script></style><script>window.owned=1</script>\
    <img src=x onerror=window.owned=1><iframe src=x></iframe><a href=javascript:window.owned=1>x</a><!--\u{202e}";

/// No request but the page's own, no script error, and nothing that the security policy had to stop.
#[track_caller]
fn assert_quiet(browser: &Browser) {
    let of = |method: &str| browser.notices.iter().filter(|it| it["method"] == method).collect::<Vec<_>>();
    let requests = of("Network.requestWillBeSent");
    let urls = requests.iter().map(|it| it["params"]["request"]["url"].as_str().unwrap());
    assert_eq!(urls.filter(|url| *url != "data:,").count(), 1, "{requests:?}");
    assert_eq!([of("Runtime.exceptionThrown"), of("Log.entryAdded")].concat(), Vec::<&Value>::new());
}

#[track_caller]
fn assert_fits_a_phone(browser: &mut Browser) {
    browser.screen(375, 700, "light");
    browser.eval("document.querySelectorAll('details').forEach((it) => (it.open = true))");
    assert_eq!(browser.eval("document.documentElement.scrollWidth"), 375);
}

fn compared(dir: &std::path::Path, label: &str, patch: Vec<u8>) -> PathBuf {
    let (run, ours) = (Run::open(dir).unwrap(), std::fs::read(dir.join(PATCH)).unwrap());
    let (rule_results, comparison) =
        (attestation::recorded_verdicts(dir).unwrap(), OtherPatch { label: text(label), patch });
    let page = Page { run: &run, patch: &ours, rule_results: &rule_results, comparison: Some(&comparison) };
    std::fs::write(dir.join("compared.html"), page.render()).unwrap();
    dir.join("compared.html")
}

#[test]
fn a_sealed_report_is_what_its_folder_gives() {
    for format in 1..=runner_record::FORMAT {
        let sample = Sample::fixed_in(format);
        let dir = sample.seal();
        let (run, patch) = (Run::open(&dir).unwrap(), std::fs::read(dir.join(PATCH)).unwrap());
        let page = Page {
            run: &run,
            patch: &patch,
            rule_results: &attestation::recorded_verdicts(&dir).unwrap(),
            comparison: None,
        };
        assert!(page.render() == std::fs::read_to_string(dir.join(REPORT)).unwrap());
    }
}

#[test]
fn the_first_screen_names_what_was_not_checked() {
    let Some(mut browser) = Browser::start() else { return };
    let mut sample = Sample::fixed();
    let tool = |number| NotChecked {
        check: text(&format!("tool-{number} check")),
        source: text("ci.yml"),
        why: text(&format!("tool-{number}: command not found")),
    };
    result(&mut sample.events, Gate::Lint).not_checked.extend((0..5).map(tool));
    browser.screen(1280, 720, "light");
    browser.open(&sample.seal().join(REPORT));
    browser.screenshot("not-checked");
    let card = "document.querySelector('.card')";
    assert_eq!(browser.eval(&format!("{card}.getBoundingClientRect().bottom <= 720")), true);
    let said = browser.eval(&format!("{card}.textContent")).to_string();
    assert!(
        said.contains("tool-0 check from ci.yml: tool-0: command not found") && said.contains("All 5 checks")
    );
    assert_eq!(browser.eval("document.querySelectorAll('#not-checked li').length"), 5);
    assert_fits_a_phone(&mut browser);
}

#[test]
fn the_first_screen_answers_five_questions_in_light_and_dark_and_by_keyboard() {
    let Some(mut browser) = Browser::start() else { return };
    let sample = Sample::fixed();
    let dir = sample.seal();
    browser.screen(1280, 720, "light");
    browser.open(&dir.join(REPORT));
    let in_sight =
        "[...document.querySelectorAll('.card')].filter((it) => it.getBoundingClientRect().bottom <= 720)";
    let questions =
        ["What was wrong", "What changed", "How it was proved", "What it cost", "What needs a person"];
    assert_eq!(browser.eval(&format!("{in_sight}.map((it) => it.firstChild.textContent)")), json!(questions));
    let texts =
        |selector: &str| format!("[...document.querySelectorAll('{selector}')].map((it) => it.textContent)");
    assert_eq!(browser.eval(&format!("{}.slice(1)", texts(".figures dd"))), json!(["8", "33,200", "$0.08"]));
    assert_eq!(browser.eval(&texts(".del")), json!(["    return sum(values) // len(values)"]));
    assert_eq!(browser.eval(&texts("mark")), json!(["/"]));
    assert_eq!(browser.eval(&texts(".backtrack")), json!(["↩ Back to implement. Fix round 1, for review"]));
    assert_eq!(
        browser.eval(&texts("#sandbox .finding")),
        json!(["1×the policy refuses the system call mount"])
    );
    browser.screenshot("light");

    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.eval(background);
    browser.screen(1280, 720, "dark");
    assert_ne!(browser.eval(background), light);
    browser.screenshot("dark");
    // The name, eight sections, and then the switch.
    (0..10).for_each(|_| browser.press("Tab"));
    browser.press("Enter");
    assert_eq!(browser.eval(background), light);
    browser.screen(375, 700, "light");
    browser.screenshot("phone");
    assert_fits_a_phone(&mut browser);
    assert_quiet(&browser);

    browser.screen(1280, 720, "light");
    let theirs = sample.git(&["diff", &sample.base.commit, "HEAD~"]);
    browser.open(&compared(&dir, "v1.2", theirs));
    let columns = "[...document.querySelector('#diff .pair').children]";
    assert_eq!(
        browser.eval(&format!("{columns}.map((it) => it.querySelectorAll('.file').length)")),
        json!([2, 1])
    );
    assert_eq!(browser.eval(&format!("new Set({columns}.map((it) => it.offsetTop)).size")), 1);
    browser.screenshot("compared");
}

/// Makes hostile every string that the log's reader lets be anything.
fn poison(event: &mut Value, pointer: &str) {
    let children: Vec<String> = match event.pointer(pointer).unwrap().clone() {
        Value::Object(fields) => fields.keys().filter(|key| *key != "type").cloned().collect(),
        Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
        Value::String(old) => {
            *event.pointer_mut(pointer).unwrap() = format!("{old}{HOSTILE}{}", "W".repeat(200)).into();
            if serde_json::from_value::<Event>(event.clone()).is_err() {
                *event.pointer_mut(pointer).unwrap() = old.into();
            }
            return;
        }
        _ => return,
    };
    children.iter().for_each(|child| poison(event, &format!("{pointer}/{child}")));
}

#[test]
fn hostile_text_in_every_field_stays_text() {
    let Some(mut browser) = Browser::start() else { return };
    let mut sample = Sample::fixed();
    let (url, repository, branch, commit) =
        (text("javascript:"), text("a/b"), text("b"), sample.head.commit.clone());
    sample.events.extend([
        Event::Notice { text: text("a notice") },
        Event::HostReached(Reached {
            stage: Stage::Setup,
            host: text("example.com"),
            port: 443,
            method: Method::Get,
            learned: true,
            path: None,
            private: false,
        }),
        Event::Published(Publication { url, number: 7, repository, branch, commit, earlier: false }),
        Event::CiObserved { commit: CommitId::default(), state: CiState::Ours, detail: text("a log") },
        Event::FixRoundStarted {
            step: RoundKind::Ci,
            fixer: Fixer::Model,
            by_person: true,
            instruction: Some(text("try")),
        },
        Event::ModelNudged { text: "go on".into() },
    ]);
    sample.write("<img src=x onerror=window.owned=1>", HOSTILE);
    sample.implement(Role::Fix);
    let findings = vec![Finding::judgment(Gate::Review, "a design flaw").at("a.py", Some(1))];
    sample.review(findings.clone());
    let tree = sample.head.tree.clone();
    sample.events.push(Event::Waived(Waiver {
        gate: Gate::Review,
        tree,
        kind: WaiverKind::Accept,
        findings,
    }));
    let lint = result(&mut sample.events, Gate::Lint);
    lint.not_checked.push(NotChecked { check: text("mypy"), source: text("ci.yml"), why: text("no tool") });
    lint.not_triggered.push(text("make docs"));
    lint.checks[0].rewritten.push(text("test_old"));
    sample.events.push(Event::Failed(Failure::service(ReasonCode::Github, "GitHub is down").hint("wait")));
    sample.subject().ban = Some(text("No AI."));
    sample.start().parent = Some("parent".into());
    let poisoned = sample.events.iter().map(|event| {
        let mut value = serde_json::to_value(event).unwrap();
        poison(&mut value, "");
        serde_json::from_value(value).unwrap()
    });
    let dir = sample.folder();
    sample::seal(&dir, &poisoned.collect::<Vec<_>>(), None);

    let theirs = format!(
        "diff --git {HOSTILE}\nnew file {HOSTILE}\n@@ -1 +1 @@ {HOSTILE}\n-{HOSTILE}a\n+{HOSTILE}é\n€\n"
    );
    browser.screen(1280, 720, "light");
    browser.open(&compared(&dir, HOSTILE, theirs.into_bytes()));
    browser.screenshot("hostile");
    assert_fits_a_phone(&mut browser);
    assert_eq!(browser.eval("window.owned"), Value::Null);
    assert_eq!(browser.eval("document.querySelectorAll('script, style, img, iframe, [onerror]').length"), 2);
    assert_eq!(browser.eval("document.querySelectorAll('a:not([href^=\"#\"])').length"), 0);
    assert_eq!(browser.eval("document.documentElement.textContent.includes('\u{202e}')"), false);
    let spared =
        "[...document.querySelectorAll('section')].filter((it) => !it.textContent.includes('<script>'))";
    assert_eq!(browser.eval(&format!("{spared}.map((it) => it.id)")), json!(["cost"]));
    assert_quiet(&browser);

    // Were escaping ever to fail, the security policy would still stop a script.
    browser.eval(
        "document.body.append(Object.assign(document.createElement('script'), { text: 'window.owned = 1' }))",
    );
    assert_eq!(browser.eval("window.owned"), Value::Null);
}

#[test]
fn a_transcript_of_2000_events_is_folded_and_searchable() {
    let Some(mut browser) = Browser::start() else { return };
    let mut sample = Sample::new(RunKind::Fix);
    sample.triage();
    sample.phase(Phase::Implement);
    sample.converse(Role::Implement, "submit_fix", 500);
    let findings = vec![
        Finding::judgment(Gate::Review, "The change alters a public default.").at("src/stats.py", Some(3)),
    ];
    sample.decide(Outcome::NeedsHuman, findings);
    assert!(sample.events.len() > 2000);
    browser.screen(1280, 720, "light");
    browser.open(&sample.seal().join(REPORT));
    let visible = "[...document.querySelectorAll('.item')].filter((it) => it.checkVisibility())";
    assert_eq!(browser.eval(&format!("{visible}.length")), 0);

    browser.press("/");
    browser.call("Input.insertText", json!({ "text": "LOOK 499." }));
    assert_eq!(browser.eval("document.getElementById('matches').textContent"), "1 of 1010 steps match");
    assert_eq!(
        browser.eval(&format!("{visible}.map((it) => it.innerText.includes('1:def mean'))")),
        json!([true])
    );
    browser.screenshot("search");
    assert_quiet(&browser);
}

#[test]
fn no_label_breaks_inside_a_word_or_runs_out_of_its_place() {
    const BROKEN: &str = r#"[...document.querySelectorAll("b, dt, th, h2, h3, .tag")].flatMap((label) => {
        const texts = [...label.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
        return texts.flatMap((node) => [...node.data.matchAll(/[A-Za-z]+/g)].filter((word) => {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const boxes = [...range.getClientRects()], place = label.getBoundingClientRect();
            return boxes.some((box) => box.top > boxes[0].top + 4 || box.right > place.right + 1);
        }).map((word) => word[0]));
    })"#;
    let Some(mut browser) = Browser::start() else { return };
    browser.open(&Sample::fixed().seal().join(REPORT));
    browser.eval("document.querySelectorAll('details').forEach((it) => (it.open = true))");
    // Readers' fonts differ, and a monospaced one is about as wide as they come.
    for font in ["", "monospace"] {
        browser.eval(&format!("document.body.style.fontFamily = '{font}'"));
        for width in [320, 375, 720, 900, 1280] {
            browser.screen(width, 700, "light");
            assert_eq!(browser.eval(BROKEN), json!([]), "{font} at {width}");
        }
    }
}
