//! A `[[rule]]`: windows for the work that matches an address pattern, a unit pattern or both.

use std::path::Path;

use crate::time::Limit;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// A whole address, in which `*` stands for any text. With none, it covers all the work of its units.
    pub pattern: Option<String>,
    /// The last directories of a Terragrunt unit's path, with the same wildcard.
    pub unit: Option<String>,
    pub window: Option<Limit>,
    pub busy_window: Option<Limit>,
}

impl Rule {
    /// Work outside the graph has no vertex.
    pub fn covers_vertex(&self, vertex: Option<&str>) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| vertex.is_some_and(|vertex| matches(pattern, vertex)))
    }

    /// Only the path below the repository's `root` is compared, so that the place of a checkout
    /// makes no difference. A pattern that starts with a slash is compared with the whole path.
    pub fn covers_unit(&self, unit: &Path, root: Option<&Path>) -> bool {
        let Some(pattern) = &self.unit else { return true };
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        if pattern.starts_with('/') {
            return matches(pattern, &unit.to_string_lossy());
        }
        let path = root.and_then(|root| unit.strip_prefix(root).ok()).unwrap_or(unit).to_string_lossy();
        matches(pattern, &path) || matches(&format!("*/{pattern}"), &path)
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else {
        return false;
    };
    middle.split('*').try_fold(between, |text, part| Some(text.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_star_is_a_wildcard() {
        for (pattern, vertex, expected) in [
            ("module.db.aws_db_instance.*", "module.db.aws_db_instance.main[0]", true),
            ("*aws_db_instance.*", "module.db.aws_db_instance.main", true),
            ("aws_db_instance.*", "module.db.aws_db_instance.main", false),
            (r#"a.b["x y"]"#, r#"a.b["x y"]"#, true),
            ("a.b[01]", "a.b0", false),
            ("a.b[*]", "a.b[12]", true),
            ("a.?", "a.b", false),
            ("a.b", "a.bc", false),
            ("a*a", "a", false),
            ("*b*a*", "ab", false),
            ("**", "é", true),
        ] {
            assert_eq!(matches(pattern, vertex), expected, "{pattern} on {vertex}");
        }
    }

    #[test]
    fn a_unit_is_named_by_the_end_of_its_path_in_the_repository() {
        for (pattern, expected) in [
            ("db", true),
            ("eu/db", true),
            ("./live/eu/db/", true),
            ("live/*", true),
            ("*/db", true),
            ("/prod/infra/*", true),
            ("b", false),
            ("eu", false),
            ("prod/*", false),
        ] {
            let rule = Rule { unit: Some(pattern.into()), ..Rule::default() };
            let covers = rule.covers_unit("/prod/infra/live/eu/db".as_ref(), Some("/prod/infra".as_ref()));
            assert_eq!(covers, expected, "{pattern}");
        }
    }
}
