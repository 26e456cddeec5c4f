//! What Maven and Gradle builds have in common.

use regex::regex;

use crate::project::bash;
use crate::project::files::Folder;

pub fn has_tests(folder: Folder) -> bool {
    folder.paths().any(|path| regex!(r"(^|/)(src/\w*[tT]est|tests?)/").is_match(path))
}

/// For set-up to run, since both tools fetch a test framework's launcher only when a test runs.
pub fn one_test_class(folder: Folder) -> String {
    let test_class =
        regex!(r"(?:^|/)src/\w*[tT]est/(?:.*/)?(Test\w+|\w+(?:Tests?|Spec))\.(?:java|kt|groovy|scala)$");
    let classes: Vec<_> =
        folder.paths().filter_map(|path| Some(test_class.captures(path)?.get(1)?.as_str())).collect();
    let class = classes.iter().find(|name| !regex!("Abstract|Base|^Test").is_match(name)).or(classes.first());
    bash::quote(class.unwrap_or(&"None"))
}
