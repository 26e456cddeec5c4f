//! One broken run, the run after it, and all that must hold of the two.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::unistd::Pid;
use serde_json::Value;

use super::engine::Engine;
use super::fault::Fault;
use super::scene::{EDITED, FIRST_MARK, Scene, Shape};
use super::{machine, within};
use crate::harness::Ran;

const FIRST: &str = "first";
const SECOND: &str = "second";
const SCRATCH: &str = "disk/cache/runner/scratch";

pub struct Lab {
    engine: Option<Engine>,
    rehearsals: BTreeMap<Shape, Rehearsal>,
}

/// What a run does when nothing breaks it.
#[derive(Clone)]
struct Rehearsal {
    /// In milliseconds, before each event.
    gaps: Vec<u64>,
    github_requests: Vec<String>,
}

pub struct Seen {
    pub ending: String,
    pub stopped_in: Duration,
}

impl Lab {
    pub fn new() -> Self {
        assert!(nix::unistd::geteuid().is_root(), "mounting a small disk and starting an engine need root");
        // Every orphan stays below this process, where it can be found.
        nix::sys::prctl::set_child_subreaper(true).unwrap();
        Self { engine: None, rehearsals: BTreeMap::new() }
    }

    pub fn trial(&mut self, seed: u64) -> Seen {
        let (fault, mut random) = (Fault::of(seed), Rng::with_seed(seed));
        let shape = fault.shape(&mut random);
        // What a failed seed left has been reported, and must not be held against this one.
        for stray in machine::descendants(Pid::this(), self.engine.as_ref().map(Engine::pid)) {
            let _ = nix::sys::signal::kill(stray.pid, nix::sys::signal::Signal::SIGKILL);
        }
        if shape.docker {
            self.engine.get_or_insert_with(Engine::start).clear();
        }
        let rehearsal = self.rehearse(shape);
        // A run that ends before its fault strikes does not count.
        let mut attempts = (0..20).filter_map(|_| self.attempt(fault, shape, &rehearsal, &mut random));
        attempts.next().expect("the fault never struck")
    }

    fn engine_of(&self, shape: Shape) -> Option<&Engine> {
        self.engine.as_ref().filter(|_| shape.docker)
    }

    fn rehearse(&mut self, shape: Shape) -> Rehearsal {
        if !self.rehearsals.contains_key(&shape) {
            let scene = Scene::new(shape, self.engine_of(shape));
            assert_finished(&scene, FIRST, &scene.finish(scene.start(FIRST, None)));
            assert_eq!(count(&scene.events(FIRST), "fix_round_started"), 1);
            let times: Vec<_> =
                scene.events(FIRST).iter().map(|it| it["time_ms"].as_u64().unwrap()).collect();
            let between = times.windows(2).map(|pair| pair[1].saturating_sub(pair[0]).min(2000));
            let gaps = [20].into_iter().chain(between).collect();
            let github_requests = scene.github.world().requests.clone();
            self.rehearsals.insert(shape, Rehearsal { gaps, github_requests });
        }
        self.rehearsals[&shape].clone()
    }

    fn attempt(
        &mut self,
        fault: Fault,
        shape: Shape,
        rehearsal: &Rehearsal,
        random: &mut Rng,
    ) -> Option<Seen> {
        let scene = Scene::new(shape, self.engine_of(shape));
        let (events, delay) =
            if fault == Fault::GitHubCut { Default::default() } else { rehearsal.point(random) };
        fault.lay(&scene, &rehearsal.github_requests, random);
        let mut child = scene.start(FIRST, None);
        let host = Pid::from_raw(child.id() as i32);
        let mut has_ended = || child.try_wait().unwrap().is_some();
        within(60, || has_ended() || scene.file(FIRST, "events.jsonl").lines().count() >= events);
        std::thread::sleep(delay);
        let before = scene.file(FIRST, "events.jsonl");
        let (mut struck, mut moment) = (false, Instant::now());
        within(60, || {
            moment = Instant::now();
            has_ended() || {
                struck = fault.strike(host, &scene, self.engine.as_mut(), random);
                struck
            }
        });
        let first = scene.finish(child);
        let stopped_in = moment.elapsed();
        if !(struck && fault.lift(&scene)) {
            return None;
        }

        eprintln!("  struck after {} events; {shape:?}", before.lines().count());
        let ending = ending(&scene, fault, &first);
        assert_nothing_false(&scene, &first);
        // On a full disk only what was answered before it filled can be saved.
        let log = if fault == Fault::FullDisk { before } else { scene.file(FIRST, "events.jsonl") };
        assert_work_saved(&scene, &log, &first);
        let records = machine::entries(scene.world.path(SCRATCH)).into_iter().map(|dir| dir.join("cgroups"));
        let cgroups: String = records.map(machine::read).collect();
        if fault.is_signal() {
            let scratch = || machine::entries(scene.world.path(SCRATCH));
            assert!(within(5, || scratch().is_empty()), "left behind after {ending}: {:#?}", scratch());
        }
        assert_opens(&scene);
        assert_resumes(&scene, &first);
        let mut left = Vec::new();
        let is_clean = within(5, || {
            left = self.leftovers(&scene, &cgroups);
            left.is_empty()
        });
        assert!(is_clean, "left behind after {ending}: {left:#?}\n{}", first.stderr);
        assert!(
            fault != Fault::Interrupt || stopped_in < Duration::from_secs(2),
            "Ctrl-C took {stopped_in:?}"
        );
        Some(Seen { ending, stopped_in })
    }

    fn leftovers(&self, scene: &Scene, cgroups: &str) -> Vec<String> {
        let processes = machine::descendants(Pid::this(), self.engine.as_ref().map(Engine::pid));
        let mut left: Vec<_> = processes.iter().map(|process| format!("{process:?}")).collect();
        let mut paths = machine::mounts_below(&scene.world.path("disk"));
        paths.extend(
            [SCRATCH, "disk/tmp"].into_iter().flat_map(|dir| machine::entries(scene.world.path(dir))),
        );
        paths.extend(cgroups.lines().map(PathBuf::from).filter(|cgroup| cgroup.exists()));
        if let Some(engine) = self.engine_of(scene.shape) {
            left.extend(engine.containers_and_volumes());
            paths.extend(engine.container_mounts());
        }
        left.into_iter().chain(paths.iter().map(|path| path.display().to_string())).collect()
    }
}

impl Rehearsal {
    /// A number of events, and a wait after them. Half the points are spread over the events, and half over
    /// the time, so that neither quick steps nor quiet ones are missed.
    fn point(&self, random: &mut Rng) -> (usize, Duration) {
        let (by_time, mut spot) = (random.bool(), random.f64());
        let weight = |gap: u64| if by_time { gap as f64 } else { 1.0 };
        spot *= self.gaps.iter().copied().map(weight).sum::<f64>();
        for (events, &gap) in self.gaps.iter().enumerate() {
            if spot < weight(gap) {
                return (events, Duration::from_millis(gap).mul_f64(spot / weight(gap)));
            }
            spot -= weight(gap);
        }
        (self.gaps.len(), Duration::ZERO)
    }
}

fn count(events: &[Value], kind: &str) -> usize {
    events.iter().filter(|event| event["type"] == kind).count()
}

fn ending(scene: &Scene, fault: Fault, first: &Ran) -> String {
    if first.code == -1 {
        let had_begun = !scene.events(FIRST).is_empty();
        assert!(fault == Fault::Kill || (fault.is_signal() && !had_begun), "it died:\n{}", first.stderr);
        return "killed".into();
    }
    let result = first.json();
    assert_eq!(result["exit_code"], first.code);
    assert_ne!(first.code, 2, "the fault is blamed on the user's input:\n{}", first.stderr);
    ["outcome", "reason_code"].map(|key| result[key].as_str().unwrap()).join(" ")
}

fn assert_nothing_false(scene: &Scene, first: &Ran) {
    let says_verified =
        |json: &str| serde_json::from_str(json).is_ok_and(|it: Value| it["outcome"] == "verified");
    let claims_a_pass = first.code == 0
        || says_verified(&scene.file(FIRST, "result.json"))
        || scene
            .events(FIRST)
            .iter()
            .any(|event| event["type"] == "decided" && event["outcome"] == "verified")
        || !scene.github.pulls().is_empty();
    assert!(!claims_a_pass || scene.is_right(FIRST), "a false pass:\n{}", first.stderr);
    let is_sealed = scene.folder(FIRST).join("attestation.json").exists();
    assert!(is_sealed || first.code != 0, "a pass with no evidence:\n{}", first.stderr);
    if is_sealed {
        scene.world.run(&["verify", "disk/first"]).exits(0);
    }
}

fn assert_work_saved(scene: &Scene, log: &str, first: &Ran) {
    let edits = log.lines().filter(|it| it.contains("tool_answered") && it.contains(EDITED)).count();
    let (saved, undone) = (first_marks(scene, FIRST), count(&scene.events(FIRST), "rolled_back"));
    assert!(saved + undone >= edits, "{saved} of {edits} edits were saved:\n{}", first.stderr);
}

fn first_marks(scene: &Scene, run: &str) -> usize {
    scene.file(run, "fix.patch").matches(FIRST_MARK).count()
}

/// A run that never wrote one whole event has nothing to open.
fn assert_opens(scene: &Scene) {
    if !scene.events(FIRST).is_empty() {
        scene.world.run(&["report", "disk/first", "--out", "opened.html"]).exits(0);
        scene.world.run(&["logs", "disk/first"]).exits(0);
    }
}

/// A run that had not yet read its subject is started again.
fn assert_resumes(scene: &Scene, first: &Ran) {
    scene.model().resumed = true;
    let (events, parent) = (scene.events(FIRST), scene.folder(FIRST));
    let parent = (count(&events, "subject_read") > 0).then_some(parent.as_path());
    let second = scene.finish(scene.start(SECOND, parent));
    let both = Ran { stderr: format!("{}\nand then:\n{}", first.stderr, second.stderr), ..second };
    assert_finished(scene, SECOND, &both);
    // On a full disk the model's own write may fail, so the log says how many marks were committed.
    let commit = events.iter().rfind(|event| event["type"] == "committed");
    let files = commit.and_then(|commit| commit["files"].as_array()).into_iter().flatten();
    let marks = files.filter(|file| file["path"] == "NOTES").filter_map(|file| file["added"].as_u64());
    let committed = marks.sum::<u64>() as usize - count(&events, "rolled_back");
    let (saved, kept) = (first_marks(scene, FIRST), first_marks(scene, SECOND));
    assert!(
        committed <= saved && saved <= kept,
        "{committed} committed, {saved} saved, {kept} kept:\n{}",
        both.stderr
    );
}

fn assert_finished(scene: &Scene, run: &str, ran: &Ran) {
    if scene.shape.hopeless {
        ran.ends("needs_human", "test_failed");
    } else {
        ran.verified();
    }
    assert_eq!(scene.is_right(run), !scene.shape.hopeless, "{}", ran.stderr);
    assert_eq!(scene.github.pulls().len(), usize::from(scene.shape.publishes), "{}", ran.stderr);
}
