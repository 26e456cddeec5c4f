//! The kinds of fault, and how each one strikes.

use std::fs::File;
use std::io::{ErrorKind, Read};

use fastrand::Rng;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use runner_fakes::github::{Interruption, Response};

use super::engine::Engine;
use super::machine;
use super::scene::{Scene, Shape};

const FILLER: &str = "disk/filler";
/// More than any client retries.
const FOR_GOOD: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Interrupt,
    Terminate,
    Kill,
    KilledGuest,
    KilledContainer,
    RestartedEngine,
    FullDisk,
    ModelCut,
    GitHubCut,
}

/// Of each 25 seeds. The faults that need an engine are the slow ones.
const SHARES: [(Fault, usize); 9] = [
    (Fault::Interrupt, 4),
    (Fault::Terminate, 2),
    (Fault::Kill, 5),
    (Fault::KilledGuest, 4),
    (Fault::FullDisk, 4),
    (Fault::ModelCut, 2),
    (Fault::GitHubCut, 2),
    (Fault::KilledContainer, 1),
    (Fault::RestartedEngine, 1),
];

impl Fault {
    pub fn of(seed: u64) -> Self {
        let shares = SHARES.iter().flat_map(|&(fault, share)| std::iter::repeat_n(fault, share));
        shares.cycle().nth(seed as usize).unwrap()
    }

    pub fn is_signal(self) -> bool {
        matches!(self, Self::Interrupt | Self::Terminate | Self::Kill)
    }

    pub fn shape(self, random: &mut Rng) -> Shape {
        let needs_engine = matches!(self, Self::KilledContainer | Self::RestartedEngine);
        let docker = needs_engine || (self.is_signal() && random.u8(..10) == 0);
        let publishes = self == Self::GitHubCut || (!docker && random.u8(..4) == 0);
        Shape { docker, publishes, hopeless: !publishes && random.u8(..5) == 0 }
    }

    /// GitHub's fault waits for one of `requests`, and half the time for one that changes something.
    pub fn lay(self, scene: &Scene, requests: &[String], random: &mut Rng) {
        if self == Self::GitHubCut {
            let only_writes = random.bool();
            let fit: Vec<_> = requests.iter().filter(|it| !(only_writes && it.starts_with("GET"))).collect();
            scene.github.world().faults.interruptions.push(Interruption {
                request: random.choice(fit).unwrap().clone(),
                times: times(random),
                response: Response::cut_off(),
                takes_effect: random.u8(..4) > 0,
            });
        }
    }

    /// False if there is nothing to strike just now.
    pub fn strike(self, host: Pid, scene: &Scene, engine: Option<&mut Engine>, random: &mut Rng) -> bool {
        match self {
            // As a terminal does, so git gets it too.
            Self::Interrupt => killpg(host, Signal::SIGINT).unwrap(),
            Self::Terminate => kill(host, Signal::SIGTERM).unwrap(),
            Self::Kill => kill(host, Signal::SIGKILL).unwrap(),
            Self::KilledGuest => {
                let mut guests = machine::descendants(host, None);
                guests.retain(|process| process.command.starts_with("runner-guest"));
                return random.choice(guests).is_some_and(|guest| kill(guest.pid, Signal::SIGKILL).is_ok());
            }
            Self::KilledContainer => return engine.unwrap().kill_a_container(),
            Self::RestartedEngine => {
                engine.unwrap().restart(if random.bool() { Signal::SIGTERM } else { Signal::SIGKILL });
            }
            Self::FullDisk => {
                let mut filler = File::create(scene.world.path(FILLER)).unwrap();
                let full = std::io::copy(&mut std::io::repeat(0).take(64 << 20), &mut filler).unwrap_err();
                assert_eq!(full.kind(), ErrorKind::StorageFull);
            }
            Self::ModelCut => scene.model().replies_to_cut = times(random),
            Self::GitHubCut => {}
        }
        true
    }

    /// Puts things right for the next run. False if the fault lay in wait and was never met.
    pub fn lift(self, scene: &Scene) -> bool {
        match self {
            Self::FullDisk => std::fs::remove_file(scene.world.path(FILLER)).is_ok(),
            Self::ModelCut => {
                let mut model = scene.model();
                model.replies_to_cut = 0;
                model.replies_cut > 0
            }
            Self::GitHubCut => {
                let mut github = scene.github.world();
                let cut = github.faults.interruptions.pop().unwrap();
                github.requests.iter().any(|request| request.contains(&cut.request))
            }
            _ => true,
        }
    }
}

fn times(random: &mut Rng) -> u32 {
    if random.u8(..3) == 0 { FOR_GOOD } else { 1 }
}
