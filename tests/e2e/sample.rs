//! A tiny project with one bug, which needs bash alone, and the model replies that fix it.

use runner_fakes::model::{Reply, Script, edit, submit_fix, write};

use crate::harness::World;

pub const TITLE: &str = "add subtracts";
pub const BODY: &str = "`add 2 3` prints -1, and I expected 5.";
pub const REPRO: &str = "bash tests/test_add.sh";
pub const NEW_TEST: &str = "source calc.sh\ntest \"$(add 2 3)\" = 5\n";

/// Each file in tests/ is one test, and the results are TAP.
const RUN_TESTS: &str = r#"n=0 failed=0
for file in tests/test_*.sh; do
  n=$((n + 1))
  if bash "$file"; then echo "ok $n - $file"; else echo "not ok $n - $file"; failed=1; fi
done
echo "1..$n"
exit $failed
"#;

/// Lint objects to a space at the end of a line, and to the word TODO. The formatter mends the first.
const COMMANDS: &str = r#"[commands]
setup = ""
test = "bash run_tests.sh"
lint = "! grep -Hn -e ' $' -e TODO calc.sh"
format = "sed -i 's/ *$//' calc.sh"
"#;

pub const FILES: [(&str, &str); 5] = [
    (
        "calc.sh",
        "add() { echo $(($1 - $2)); }\ndouble() { echo $(($1 * 2)); }\nhalf() { echo $(($1 / 2)); }\n",
    ),
    ("tests/test_double.sh", "source calc.sh\ntest \"$(double 4)\" = 8\n"),
    ("tests/test_half.sh", "source calc.sh\ntest \"$(half 8)\" = 4\n"),
    ("run_tests.sh", RUN_TESTS),
    (".runner.toml", COMMANDS),
];

/// Puts the project in `repo`, and its bug in `report.md`.
pub fn plant(world: &World) {
    world.commit("Add arithmetic", &FILES);
    world.write("report.md", format!("{TITLE}\n\n{BODY}\n"));
}

pub fn mend() -> Reply {
    edit("calc.sh", "$1 - $2", "$1 + $2")
}

pub fn add_test() -> Reply {
    write("tests/test_add.sh", NEW_TEST)
}

pub fn hand_in() -> Reply {
    submit_fix(REPRO, &["tests/test_add.sh"])
}

/// The right fix, then `more`, and then it is handed in.
pub fn fix_and(more: impl IntoIterator<Item = Reply>) -> Vec<Reply> {
    [mend(), add_test()].into_iter().chain(more).chain([hand_in()]).collect()
}

pub fn clean_fix() -> Script {
    Script::fixing(fix_and([]))
}
