//! Just enough of GitHub Actions to run our workflow and action from their real YAML: each job in a
//! world of its own, and each step with only the variables that the YAML gives it.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use yaml_rust2::{Yaml, YamlLoader};

use crate::harness::{Ran, World};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Values by their name in an expression, such as `secrets.FORK_TOKEN`.
pub type Context = BTreeMap<String, String>;

#[derive(Default)]
pub struct Actions {
    pub context: Context,
    /// What GitHub itself sets for every step.
    pub env: BTreeMap<String, String>,
    /// By `RUN/NAME`, which also serves as the id.
    artifacts: BTreeMap<String, Vec<(String, Vec<u8>)>>,
    runs: u32,
}

#[derive(Default)]
pub struct JobRun {
    pub name: String,
    pub failed: bool,
    /// Each value that any of its commands had in its environment.
    pub saw: Vec<String>,
    pub output: String,
    pub summary: String,
    pub attested: Vec<String>,
    /// The arguments of `gh`, if a step called it.
    pub gh: String,
}

fn load(file: &str) -> Yaml {
    YamlLoader::load_from_str(&std::fs::read_to_string(Path::new(ROOT).join(file)).unwrap())
        .unwrap()
        .remove(0)
}

fn fields(map: &Yaml) -> impl Iterator<Item = (&str, &Yaml)> {
    map.as_hash().into_iter().flatten().map(|(key, value)| (key.as_str().unwrap(), value))
}

fn expand(text: &Yaml, context: &Context) -> String {
    let mut pieces = text.as_str().unwrap_or_default().split("${{");
    let start = pieces.next().unwrap().to_owned();
    pieces
        .map(|piece| piece.split_once("}}").unwrap())
        .fold(start, |text, (name, rest)| text + context.get(name.trim()).map_or("", String::as_str) + rest)
}

fn should_run(step: &Yaml, context: &Context, failed: bool) -> bool {
    let Some(condition) = step["if"].as_str() else { return !failed };
    let holds = |term: &str| match term.split(' ').collect::<Vec<_>>()[..] {
        ["always()"] => true,
        [name, operator @ ("==" | "!="), value] => {
            (context.get(name).map_or("", String::as_str) == value.trim_matches('\'')) == (operator == "==")
        }
        _ => panic!("cannot evaluate {term}"),
    };
    (!failed || condition.contains("always()")) && condition.split(" && ").all(holds)
}

impl Actions {
    /// One run of the workflow, up to the first job that fails.
    pub fn dispatch(&mut self, inputs: &[(&str, &str)]) -> Vec<JobRun> {
        self.runs += 1;
        let mut context = self.context.clone();
        context.extend(inputs.iter().map(|(name, value)| (format!("inputs.{name}"), value.to_string())));
        let mut jobs = Vec::<JobRun>::new();
        for (name, job) in fields(&load("examples/workflows/fix.yml")["jobs"]) {
            if jobs.iter().any(|earlier| earlier.failed) {
                break;
            }
            let (world, mut run) = (self.machine(), JobRun { name: name.into(), ..JobRun::default() });
            let after = self.steps(&job["steps"], context.clone(), &world, &mut run);
            for (output, value) in fields(&job["outputs"]) {
                context.insert(format!("needs.{name}.outputs.{output}"), expand(value, &after));
            }
            (run.summary, run.gh) = (world.read("summary"), world.read("gh-arguments"));
            jobs.push(run);
        }
        jobs
    }

    fn machine(&self) -> World {
        let mut world = World::new();
        world.write("home/.gitconfig", "");
        world.env.extend(self.env.clone());
        let path = |world: &World, name| world.path(name).display().to_string();
        for (variable, file) in
            [("GITHUB_STEP_SUMMARY", "summary"), ("GITHUB_OUTPUT", "output"), ("GH_LOG", "gh-arguments")]
        {
            world.write(file, "");
            world.set(variable, path(&world, file));
        }
        let gh = world.write("bin/gh", "#!/bin/sh\ntest \"$1\" = workflow && echo \"$@\" >\"$GH_LOG\"\n");
        std::fs::set_permissions(gh, std::fs::Permissions::from_mode(0o755)).unwrap();
        world.set("PATH", format!("{}:{}", path(&world, "bin"), world.env["PATH"]));
        world.set("RUNNER_TEMP", path(&world, "temp"));
        world.set("GITHUB_ACTIONS", "true");
        world.set("GITHUB_ACTION_PATH", ROOT);
        world.set("GITHUB_WORKFLOW", "Fix");
        world.set("GITHUB_REF_NAME", "main");
        world.set("GITHUB_RUN_ID", self.runs.to_string());
        world
    }

    fn steps(&mut self, steps: &Yaml, mut context: Context, world: &World, job: &mut JobRun) -> Context {
        context.insert("runner.temp".into(), world.env["RUNNER_TEMP"].clone());
        for step in steps.as_vec().unwrap() {
            if should_run(step, &context, job.failed) {
                let outputs = self.step(step, &context, world, job);
                let id = step["id"].as_str().unwrap_or_default();
                context.extend(
                    outputs.into_iter().map(|(name, value)| (format!("steps.{id}.outputs.{name}"), value)),
                );
            }
        }
        context
    }

    /// Gives the step's outputs.
    fn step(&mut self, step: &Yaml, context: &Context, world: &World, job: &mut JobRun) -> Context {
        let with = |name: &str| expand(&step["with"][name], context);
        match step["uses"].as_str().and_then(|uses| uses.split('@').next()) {
            None if step["id"].as_str() == Some("install") => {
                assert!(step["env"].is_badvalue(), "the build must see no secret");
                symlink(env!("CARGO_BIN_EXE_runner"), world.path("bin/runner")).unwrap();
            }
            None => return run_script(step, context, world, job),
            Some("./") => return self.our_action(step, context, world, job),
            Some("actions/checkout") => {
                assert_eq!(step["with"]["persist-credentials"].as_bool(), Some(false))
            }
            Some("actions/attest") => {
                job.attested.extend(with("subject-path").lines().map(|path| world.read(path)))
            }
            Some("actions/upload-artifact") => {
                let files = std::fs::read_dir(with("path")).into_iter().flatten().map(Result::unwrap);
                let files = files.map(|file| {
                    (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())
                });
                let id = format!("{}/{}", self.runs, with("name"));
                self.artifacts.insert(id.clone(), files.collect());
                return [("artifact-id".into(), id)].into();
            }
            Some("actions/download-artifact") => {
                let by_name = || &self.artifacts[&format!("{}/{}", with("run-id"), with("name"))];
                for (name, bytes) in self.artifacts.get(&with("artifact-ids")).unwrap_or_else(by_name) {
                    world.write(Path::new(&with("path")).join(name), bytes);
                }
            }
            Some(other) => panic!("cannot stand in for {other}"),
        }
        Context::new()
    }

    fn our_action(&mut self, step: &Yaml, context: &Context, world: &World, job: &mut JobRun) -> Context {
        let action = load("action.yml");
        assert!(fields(&step["with"]).all(|(name, _)| !action["inputs"][name].is_badvalue()));
        let inputs = fields(&action["inputs"]).map(|(name, input)| {
            let given = Some(&step["with"][name]).filter(|given| !given.is_badvalue());
            (format!("inputs.{name}"), expand(given.unwrap_or(&input["default"]), context))
        });
        let after = self.steps(&action["runs"]["steps"], inputs.collect(), world, job);
        fields(&action["outputs"])
            .map(|(name, output)| (name.into(), expand(&output["value"], &after)))
            .collect()
    }
}

fn run_script(step: &Yaml, context: &Context, world: &World, job: &mut JobRun) -> Context {
    let script = step["run"].as_str().unwrap();
    assert!(!script.contains("${{"), "an input is pasted into a script: {script}");
    let env: Vec<_> = fields(&step["env"]).map(|(name, value)| (name, expand(value, context))).collect();
    job.saw.extend(env.iter().map(|(_, value)| value.clone()));
    world.write("output", "");
    let ran = Ran::from(world.program("bash").args(["-e", "-c", script]).envs(env).output().unwrap());
    job.output += &(ran.stdout + &ran.stderr);
    job.failed |= ran.code != 0;
    let outputs = world.read("output");
    outputs
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}
