use super::*;
use runner_record::TreeId;

const ALL_GATES: [Gate; 5] = [Gate::Guardrails, Gate::Review, Gate::Proof, Gate::Test, Gate::Lint];

fn rules() -> MachineRules {
    MachineRules {
        gates: ALL_GATES.to_vec(),
        skipped: Vec::new(),
        budget: AutoFix::default(),
        base_tree: TreeId::new("base"),
        has_model: true,
    }
}

/// `a` is a tree, and `a/2` the same tree with another reproduction.
fn candidate(name: &str) -> Candidate {
    let (tree, proof) = name.split_once('/').unwrap_or((name, ""));
    Candidate { tree: TreeId::new(tree), proof: proof.into() }
}

fn input(word: &str) -> Input {
    match word {
        "bug" => Input::Triaged(TriageVerdict::Bug),
        "feature" => Input::Triaged(TriageVerdict::Feature),
        "ok" => Input::Checked(GateState::Passed),
        "judge" => Input::Checked(GateState::Judgment),
        "fail" => Input::Checked(GateState::Mechanical { problems: None }),
        "fail1" => Input::Checked(GateState::Mechanical { problems: Some(1) }),
        "fail2" => Input::Checked(GateState::Mechanical { problems: Some(2) }),
        "decline" => Input::Declined,
        "done" => Input::Done,
        "red" => Input::CiFailed,
        "[f]" => Input::Answered(Answer::Fix(None)),
        "[a]" => Input::Answered(Answer::Accept),
        "[s]" => Input::Answered(Answer::Skip),
        "[q]" => Input::Answered(Answer::Quit),
        edit => Input::Edited(candidate(edit.strip_prefix('=').unwrap())),
    }
}

/// The machine, with a stack of heads in place of the history.
struct Game {
    machine: StateMachine,
    heads: Vec<Candidate>,
}

impl Game {
    fn head(&self) -> &Candidate {
        self.heads.last().unwrap()
    }

    fn next(&self) -> Action {
        self.machine.next(self.head())
    }

    fn apply(&mut self, input: Input) {
        if self.next() == Action::RollBack && input == Input::Done {
            self.heads.pop();
        }
        if let (true, Input::Edited(new)) =
            (self.machine.apply(self.heads.last().unwrap(), input.clone()), input)
        {
            self.heads.push(new);
        }
    }
}

fn play(rules: MachineRules, inputs: &str) -> Game {
    let mut game = Game { machine: StateMachine::new(rules, AutoFix::NONE), heads: vec![candidate("base")] };
    game.machine.open_with(Action::Triage);
    inputs.split_whitespace().for_each(|word| game.apply(input(word)));
    game
}

fn fix(gate: Gate, by_person: bool) -> Action {
    Action::Fix(RoundRequest { kind: round_kind(gate), gate: Some(gate), by_person, instruction: None })
}

fn ask(gate: Gate, pause: Pause) -> Action {
    Action::Ask { gate, pause, may_fix: true }
}

#[test]
fn every_transition() {
    use Gate::*;
    let ci_round =
        Action::Fix(RoundRequest { kind: RoundKind::Ci, gate: None, by_person: false, instruction: None });
    let table = [
        ("", Action::Triage),
        ("ok", Action::Triage),
        ("feature", Action::End(PipelineEnd::NotABug(TriageVerdict::Feature))),
        ("bug", Action::Implement),
        ("bug =base", Action::End(PipelineEnd::NothingChanged)),
        ("bug =a", Action::RunGate(Guardrails)),
        ("bug =a ok", Action::RunGate(Review)),
        ("bug =a ok ok", Action::RunGate(Proof)),
        ("bug =a ok ok ok", Action::RunGate(Test)),
        ("bug =a ok ok ok ok", Action::RunGate(Lint)),
        ("bug =a ok ok ok ok ok", Action::End(PipelineEnd::Verified)),
        // Mechanical problems, within their budgets.
        ("bug =a ok fail", fix(Review, false)),
        ("bug =a ok fail =b", Action::RunGate(Guardrails)),
        ("bug =a ok fail =b ok fail", ask(Review, Pause::BudgetSpent)),
        ("bug =a ok ok fail", fix(Proof, false)),
        ("bug =a ok ok fail =a/2 ok", Action::RunGate(Review)),
        ("bug =a ok ok fail =b ok ok ok fail =c ok ok ok fail", fix(Test, false)),
        (
            "bug =a ok ok fail =b ok ok ok fail =c ok ok ok fail =d ok ok ok fail",
            ask(Test, Pause::BudgetSpent),
        ),
        // The formatter comes before the model, once for each tree that a model made.
        ("bug =a ok ok ok ok fail", Action::Format),
        ("bug =a ok ok ok ok fail =a", fix(Lint, false)),
        ("bug =a ok ok ok ok fail =b", Action::RunGate(Guardrails)),
        ("bug =a ok ok ok ok fail =b ok ok ok ok fail", fix(Lint, false)),
        ("bug =a ok ok ok ok fail =a =b ok ok ok ok fail", Action::Format),
        // Rounds that get nowhere.
        ("bug =a ok ok ok fail =a", ask(Test, Pause::NoProgress)),
        ("bug =a ok ok ok fail =base", ask(Test, Pause::NoProgress)),
        ("bug =a ok ok ok fail =b ok ok ok fail =a/2", ask(Test, Pause::NoProgress)),
        ("bug =a ok ok ok fail decline", ask(Test, Pause::NotMechanical)),
        ("bug =a ok ok ok fail =a [a] fail =a", fix(Lint, false)),
        // Rounds that make things worse.
        ("bug =a ok ok ok fail1 =b ok ok ok fail2", Action::RollBack),
        ("bug =a ok ok ok fail1 =b ok ok ok fail2 done", fix(Test, false)),
        ("bug =a ok ok ok fail1 =b ok ok ok fail2 done =b", ask(Test, Pause::NoProgress)),
        ("bug =a ok ok ok fail2 =b ok ok ok fail1", fix(Test, false)),
        ("bug =a ok ok ok ok fail =a =b ok ok ok fail", Action::RollBack),
        ("bug =a ok ok ok fail =b ok fail", fix(Review, false)),
        // Judgment.
        ("bug =a judge", ask(Guardrails, Pause::Judgment)),
        ("bug =a ok judge", ask(Review, Pause::Judgment)),
        ("bug =a ok judge [q]", Action::End(PipelineEnd::Unsettled { gate: Review, pause: Pause::Judgment })),
        ("bug =a ok judge [f]", fix(Review, true)),
        ("bug =a ok judge [f] =a", ask(Review, Pause::Judgment)),
        ("bug =a ok judge [f] =b ok fail", fix(Review, false)),
        ("bug =a ok judge [a] ok ok ok", Action::End(PipelineEnd::Accepted)),
        ("bug =a ok judge [s] ok ok ok", Action::End(PipelineEnd::Accepted)),
        ("bug =a ok judge [a] ok fail =b ok", Action::RunGate(Review)),
        // CI.
        ("bug =a ok ok ok ok ok red", ci_round),
        ("bug =a ok ok ok ok ok red =b", Action::RunGate(Guardrails)),
        ("bug =a ok ok ok ok ok red =b ok ok ok fail", fix(Test, false)),
        ("bug =a ok ok ok ok ok red =a", Action::End(PipelineEnd::CiRed(Pause::NoProgress))),
        ("bug =a ok ok ok ok ok red =a/2", Action::End(PipelineEnd::CiRed(Pause::NoProgress))),
        ("bug =a ok ok ok ok ok red decline", Action::End(PipelineEnd::CiRed(Pause::NotMechanical))),
    ];
    for (inputs, expected) in table {
        assert_eq!(play(rules(), inputs).next(), expected, "after `{inputs}`");
    }
}

#[test]
fn a_rollback_restores_the_earlier_tree() {
    assert_eq!(play(rules(), "bug =a ok ok ok fail1 =b ok ok ok fail2 done").head(), &candidate("a"));
}

#[test]
fn a_budget_of_zero_turns_off_the_formatter_the_model_and_the_fix_answer() {
    let off = || MachineRules { budget: AutoFix::NONE, ..rules() };
    let asked = Action::Ask { gate: Gate::Lint, pause: Pause::AutomationOff, may_fix: false };
    assert_eq!(play(off(), "bug =a ok ok ok ok fail").next(), asked);
    assert_eq!(play(off(), "bug =a ok ok ok ok fail [f]").next(), asked);
    assert_eq!(
        play(off(), "bug =a ok ok ok ok ok red").next(),
        Action::End(PipelineEnd::CiRed(Pause::AutomationOff))
    );
}

#[test]
fn a_skipped_gate_is_waived_on_each_tree() {
    let skipping = || MachineRules { skipped: vec![Gate::Review], ..rules() };
    assert_eq!(play(skipping(), "bug =a ok done ok fail =b ok").next(), Action::Skip(Gate::Review));
    assert_eq!(play(skipping(), "bug =a ok done ok ok ok").next(), Action::End(PipelineEnd::Accepted));
}

/// Plays against a random world, and keeps its own account of what happened to each candidate.
#[test]
fn every_sequence_ends_and_none_is_verified_without_every_gate_passing_on_the_final_tree() {
    let mut endings = BTreeMap::new();
    for seed in 0..5_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let budget =
            AutoFix { review: rng.u32(..3), test: rng.u32(..4), lint: rng.u32(..4), ci: rng.u32(..3) };
        let skipped = if rng.u8(..10) == 0 { vec![ALL_GATES[rng.usize(1..5)]] } else { Vec::new() };
        let mut machine = play(MachineRules { budget, skipped, has_model: rng.u8(..10) > 0, ..rules() }, "");
        let mut results = BTreeMap::new();
        let mut waived = BTreeSet::new();
        let mut spent = AutoFix::NONE;
        let mut patience = 4;
        let ending = (0..1_000).find_map(|_| {
            let head = machine.head().clone();
            let edit =
                format!("={}/{}", rng.choice(["base", "a", "b", "c", "d", "e", "f"]).unwrap(), rng.u8(..2));
            let word = match machine.next() {
                Action::End(PipelineEnd::Verified | PipelineEnd::Accepted) if rng.u8(..4) == 0 => "red",
                Action::End(ending) => return Some(ending),
                Action::Triage => rng.choice(["bug", "bug", "bug", "feature"]).unwrap(),
                Action::Implement | Action::Format => &edit,
                Action::Fix(round) => {
                    if !round.by_person {
                        *spent.of_mut(round.kind) += 1;
                        assert!(spent.of(round.kind) <= budget.of(round.kind), "seed {seed}");
                        let failed = round.gate.map(|gate| results[&(head, gate)]);
                        assert_ne!(failed, Some("judge"), "seed {seed}: a judgment problem was automated");
                    }
                    if rng.u8(..8) == 0 { "decline" } else { &edit }
                }
                Action::RunGate(gate) => {
                    let failure = rng.choice(["judge", "fail", "fail1", "fail2"]).unwrap();
                    let word = if rng.u8(..4) == 0 { failure } else { "ok" };
                    results.insert((head, gate), word);
                    word
                }
                Action::RollBack => "done",
                Action::Skip(gate) => {
                    waived.insert((head, gate));
                    "done"
                }
                Action::Ask { gate, .. } => {
                    patience -= 1;
                    let word =
                        if patience < 0 { "[q]" } else { rng.choice(["[f]", "[a]", "[s]", "[q]"]).unwrap() };
                    if matches!(word, "[a]" | "[s]") {
                        waived.insert((head, gate));
                    }
                    word
                }
            };
            machine.apply(input(word));
            None
        });
        let ending = ending.unwrap_or_else(|| panic!("seed {seed} never ended"));
        let keys = ALL_GATES.map(|gate| (machine.head().clone(), gate));
        let passed = |key| results.get(key) == Some(&"ok");
        match ending {
            PipelineEnd::Verified => assert!(keys.iter().all(passed), "seed {seed}"),
            PipelineEnd::Accepted => {
                assert!(keys.iter().all(|key| passed(key) || waived.contains(key)), "seed {seed}")
            }
            _ => continue,
        }
        *endings.entry(ending == PipelineEnd::Verified).or_insert(0) += 1;
    }
    assert!(endings[&true] > 100 && endings[&false] > 100, "too few passing runs to mean anything");
}
