//! A `[[rule]]`: windows for the vertices whose address matches a pattern.

use crate::time::Limit;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// A whole address, in which `*` stands for any text.
    pub pattern: String,
    pub window: Option<Limit>,
    pub busy_window: Option<Limit>,
}

impl Rule {
    pub fn matches(&self, vertex: &str) -> bool {
        let Some((start, rest)) = self.pattern.split_once('*') else { return self.pattern == vertex };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = vertex.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        between
            .and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)))
            .is_some()
    }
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
            let rule = Rule { pattern: pattern.into(), window: None, busy_window: None };
            assert_eq!(rule.matches(vertex), expected, "{pattern} on {vertex}");
        }
    }
}
