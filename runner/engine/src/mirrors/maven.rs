//! The mirrors in Maven's `settings.xml`.

use roxmltree::{Document, Node};
use runner_record::Untrusted;

use super::{Mirrors, Operator, basic, read};

pub(crate) fn mirrors(operator: Operator) -> Mirrors {
    let mut mirrors = Mirrors::default();
    let text = read(operator.in_home(".m2/settings.xml")).unwrap_or_default();
    let Ok(settings) = Document::parse(&text) else { return mirrors };
    let all = |name: &'static str| settings.descendants().filter(move |node| node.tag_name().name() == name);
    let field = |node: Node, name: &str| {
        let child = node.children().find(|child| child.tag_name().name() == name)?;
        Some(operator.expand(child.text()?.trim()))
    };
    let entry = |mirror: Node| {
        let (id, of) = (field(mirror, "id").unwrap_or_default(), field(mirror, "mirrorOf")?);
        let url = mirrors.add(&field(mirror, "url")?, |_| {
            let server = all("server").find(|server| field(*server, "id").as_ref() == Some(&id))?;
            Some(basic(&field(server, "username")?, &field(server, "password")?))
        })?;
        let [id, of, url] = [id, of, url.into()].map(|value| Untrusted::new(value).for_html());
        Some(format!("<mirror><id>{id}</id><mirrorOf>{of}</mirrorOf><url>{url}</url></mirror>\n"))
    };
    let entries: String = all("mirror").filter_map(entry).collect();
    if !entries.is_empty() {
        mirrors
            .files
            .insert(".m2/settings.xml", format!("<settings><mirrors>\n{entries}</mirrors></settings>\n"));
    }
    mirrors
}
