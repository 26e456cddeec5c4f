//! The scripts of a package.json, taken apart into the commands that they end in.

use regex::regex;
use serde_json::Value;

use crate::project::bash;
use crate::project::files::entries;
use crate::project::step::{Purpose, Step, names_a_side_task};

/// Scripts can call each other in circles.
const MAX_CALLS: usize = 64;

pub struct Scripts<'a> {
    scripts: &'a Value,
    source: String,
}

/// A command, and how it was reached.
struct Flat {
    step: Step,
    /// The scripts that were called on the way to it.
    through: Vec<String>,
}

impl<'a> Scripts<'a> {
    pub fn new(package: &'a Value, source: String) -> Self {
        Self { scripts: &package["scripts"], source }
    }

    /// What runs the tests, after any build that it needs.
    pub fn test_steps(&self) -> Vec<Step> {
        let steps_of = |name: &str| {
            let wanted = |flat: &Flat| {
                !flat.through.iter().any(|name| names_a_side_task(name))
                    && matches!(flat.step.purpose(), Purpose::Test | Purpose::Other)
            };
            let mut steps: Vec<_> =
                self.flatten(name).into_iter().filter(wanted).map(|flat| flat.step).collect();
            // Past the last runner come reports and uploads.
            if let Some(last) = steps.iter().rposition(|step| step.purpose() == Purpose::Test) {
                let is_own_test = |step: &Step| regex!(r"^node .*test").is_match(&step.text);
                let tail = steps.split_off(last + 1);
                steps.extend(tail.into_iter().filter(is_own_test));
            }
            // Such as npm's placeholder, which prints "no test specified" and fails.
            let idle = |step: &Step| {
                step.words.first().is_some_and(|word| ["echo", "exit", "true"].contains(&&**word))
            };
            (!steps.iter().all(idle)).then_some(steps)
        };
        ["test", "test:unit", "unit", "tests", "test:node", "test:ci"]
            .into_iter()
            .find_map(steps_of)
            .unwrap_or_default()
    }

    /// The build script, less the documentation.
    pub fn build(&self) -> Option<String> {
        let is_code = |flat: &Flat| !flat.through.iter().any(|name| regex!(r"\bdocs?\b").is_match(name));
        let steps: Vec<_> =
            self.flatten("build").into_iter().filter(is_code).map(|flat| flat.step.text).collect();
        (!steps.is_empty()).then(|| steps.join(" && "))
    }

    pub fn lint(&self) -> Option<String> {
        let checks: Vec<_> = self.linters().iter().map(|step| as_check(&step.text)).collect();
        (!checks.is_empty()).then(|| bash::each(checks))
    }

    pub fn format(&self) -> Option<String> {
        let fixes: Vec<_> = self.linters().iter().filter_map(|step| as_fix(&as_check(&step.text))).collect();
        (!fixes.is_empty()).then(|| bash::each(fixes))
    }

    /// The steps of the lint script, or else the linters that the test script starts.
    fn linters(&self) -> Vec<Step> {
        let steps = |name| self.flatten(name).into_iter().map(|flat| flat.step);
        let own: Vec<_> = steps("lint").filter(|step| step.purpose() != Purpose::Network).collect();
        if own.is_empty() {
            steps("test").filter(|step| step.purpose() == Purpose::Lint).collect()
        } else {
            own
        }
    }

    fn flatten(&self, name: &str) -> Vec<Flat> {
        let mut flat = Vec::new();
        self.expand(name, "", &[], &mut 0, &mut flat);
        flat
    }

    fn expand(&self, name: &str, args: &str, through: &[String], calls: &mut usize, flat: &mut Vec<Flat>) {
        *calls += 1;
        let Some(script) = self.scripts[name].as_str().filter(|_| *calls <= MAX_CALLS) else { return };
        let before = self.scripts[format!("pre{name}")].as_str().unwrap_or("");
        let after = self.scripts[format!("post{name}")].as_str().unwrap_or("");
        let script = format!("{before}\n{script} {args}\n{after}");
        if regex!(r"(^|[;&]\s*|\n)(if|for|while|case) |\$\{?npm_").is_match(&script) {
            // Control flow cannot be taken apart, and npm's variables need npm.
            let whole = Step::all(&format!("npm run {}", bash::quote(name)), &self.source);
            flat.extend(whole.into_iter().map(|step| Flat { step, through: through.to_vec() }));
            return;
        }
        for step in Step::all(&script, &self.source) {
            let (called, args) = self.called_by(&step);
            for name in &called {
                self.expand(name, &args, &[through, &[(*name).to_owned()]].concat(), calls, flat);
            }
            if called.is_empty() {
                flat.push(Flat { step, through: through.to_vec() });
            }
        }
    }

    /// The scripts that a step only calls, and the arguments that it passes on.
    fn called_by(&self, step: &Step) -> (Vec<&'a str>, String) {
        let names = || entries(self.scripts).map(|(name, _)| name);
        let call = regex!(
            r"^(?:npm|pnpm|yarn|node --run)(?: run(?:-script)?| -s| --silent)* ([\w:.-]+)(?: -s| --silent)?(?: -- (.*))?$"
        );
        if let Some(call) = call.captures(&step.text) {
            let args = call.get(2).map_or("", |args| args.as_str());
            return (names().filter(|name| *name == &call[1]).collect(), args.to_owned());
        }
        let listed =
            ["npm-run-all", "run-s", "run-p"].iter().find_map(|tool| step.after(tool)).unwrap_or_default();
        let matching = |pattern: &String| -> Vec<_> {
            let prefix = pattern.trim_end_matches('*');
            names()
                .filter(|name| if prefix == pattern { name == pattern } else { name.starts_with(prefix) })
                .collect()
        };
        (listed.iter().flat_map(matching).collect(), String::new())
    }
}

/// A linter's command that changes no file, and whose exit code no pipe hides.
fn as_check(command: &str) -> String {
    let command = regex!(r" --fix\b|\s*\|\s*snazzy\b.*").replace_all(command, "");
    if command.contains("prettier ") {
        regex!(r" (--write|-w|--list-different|-l)\b").replace(&command, " --check").into_owned()
    } else {
        command.replace(" --write", "")
    }
}

fn as_fix(check: &str) -> Option<String> {
    match check.split(' ').next()? {
        _ if check.contains('|') => None,
        "eslint" | "standard" | "semistandard" | "ts-standard" | "xo" | "oxlint" => {
            Some(format!("{check} --fix"))
        }
        "prettier" => Some(regex!(r" (--check|-c)\b").replace(check, " --write").into_owned()),
        "biome" => Some(format!("{} --write", check.replace(" ci", " check"))),
        _ => None,
    }
}
