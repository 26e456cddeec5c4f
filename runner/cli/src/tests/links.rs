use super::{Page, check_manual, root};

/// As GitHub makes them.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_relative_link_reaches_its_file_and_heading() {
    let relative = |page: &Page| page.links.iter().filter(|link| !link.contains(':')).cloned().collect();
    check_manual(relative, |page, link| {
        let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
        let here = root().join(&page.name);
        let target = if file.is_empty() { here } else { here.with_file_name(file) };
        let target = target.canonicalize().map_err(|error| error.to_string())?;
        let found =
            wanted.is_empty() || Page::read(&target).headings.iter().any(|heading| anchor(heading) == wanted);
        found.then_some(()).ok_or("there is no such heading".into())
    });
}
