//! What a vertex's name says: its address as a user types it, and what kind of thing it is.

use std::ops::{Index, RangeTo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    /// With its type, such as `aws_instance`.
    Resource(&'a str),
    /// Also an ephemeral resource.
    DataSource(&'a str),
    /// A provider-defined action, which changes things that state does not track.
    Action(&'a str),
    /// With its type, such as `aws`.
    Provider(&'a str),
    /// Evaluated by Terraform itself: a variable, an output, an expansion.
    Core,
}

impl<'a> Kind<'a> {
    pub fn of(name: &'a str) -> Self {
        let (address, suffix) = split(name);
        let mut parts = pieces(address, b'.').peekable();
        while parts.next_if_eq(&"module").is_some() {
            parts.next();
        }
        match (parts.next().unwrap_or_default(), parts.next()) {
            ("provider", Some(name)) => Self::Provider(name),
            (first, _) if first.starts_with("provider[") => {
                Self::Provider(first.trim_end_matches(['"', ']']).rsplit(['/', '"']).next().unwrap_or(first))
            }
            _ if matches!(suffix, "(expand)" | "(close)" | "(prepare state)") => Self::Core,
            ("data" | "ephemeral" | "list", Some(name)) => Self::DataSource(name),
            ("action", Some(name)) => Self::Action(name),
            ("var" | "local" | "output" | "check" | "meta" | "provisioner" | "run", _) | (_, None) => {
                Self::Core
            }
            (name, Some(_)) => Self::Resource(name),
        }
    }

    /// What a report adds work up under: `aws_instance`, `data.aws_ami` or `provider`.
    pub fn title(self) -> String {
        match self {
            Self::Resource(name) => name.to_owned(),
            Self::DataSource(name) => format!("data.{name}"),
            Self::Action(name) => format!("action.{name}"),
            Self::Provider(_) => "provider".to_owned(),
            Self::Core => "other".to_owned(),
        }
    }

    /// The type of the provider that does this work, by the convention that names follow.
    pub fn provider(self) -> Option<&'a str> {
        match self {
            Self::Resource(name) | Self::DataSource(name) | Self::Action(name) | Self::Provider(name) => {
                Some(provider_type(name)).filter(|&provider| provider != "terraform")
            }
            Self::Core => None,
        }
    }
}

/// What a provider's name has in common with its resource types and its loggers: `google` for
/// `google-beta`, `google_sql_database` and `google.sdk`.
pub fn provider_type<T: AsRef<[u8]> + Index<RangeTo<usize>, Output = T> + ?Sized>(name: &T) -> &T {
    &name[..name.as_ref().iter().take(64).take_while(|byte| byte.is_ascii_alphanumeric()).count()]
}

/// Splits `a.b["x y"] (destroy)` into the address and `(destroy)`.
pub fn split(name: &str) -> (&str, &str) {
    let address = pieces(name, b' ').next().unwrap_or(name);
    (address, name[address.len()..].trim_start())
}

/// What a record calls a vertex: its address, or Terraform's own name for one that has none.
pub fn label(name: &str) -> &str {
    match split(name) {
        (_, "(close)" | "(EachMode fixup)") => name,
        (address, _) => address,
    }
}

/// `module.m.a.b` for `module.m["x"].a.b[0]`: what all instances of a block share.
pub fn without_keys(address: &str) -> String {
    replace_keys(address, "")
}

/// `a.b[*]` for `a.b[0]`: how a report names several instances.
pub fn any_instance(address: &str) -> String {
    replace_keys(address, "[*]")
}

fn replace_keys(address: &str, with: &str) -> String {
    let parts = pieces(address, b'.').map(|part| match part.split_once('[') {
        Some((name, _)) if name != "provider" => [name, with].concat(),
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join(".")
}

/// A provider's address without the host, which is nearly always the same.
pub fn without_registry(address: &str) -> String {
    let hosts = ["registry.terraform.io", "registry.opentofu.org"];
    hosts.iter().fold(address.to_owned(), |address, host| {
        address.replace(&format!("provider[\"{host}/"), "provider[\"")
    })
}

/// Splits at a separator, except inside a quoted key.
fn pieces(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = find_outside_keys(text.as_bytes(), separator);
        rest = end.map(|end| &text[end + 1..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

fn find_outside_keys(text: &[u8], separator: u8) -> Option<usize> {
    let (mut at, mut is_quoted) = (0, false);
    loop {
        at += memchr::memchr3(separator, b'"', b'\\', text.get(at..)?)?;
        match text[at] {
            b'"' => is_quoted = !is_quoted,
            b'\\' => at += usize::from(matches!(text.get(at + 1), Some(b'"' | b'\\'))),
            _ if !is_quoted => return Some(at),
            _ => {}
        }
        at += 1;
    }
}

/// The address that starts a line of output, and the rest: `a.b["x: y"]` and `: Creating...`.
pub fn leading(line: &str) -> (&str, &str) {
    let word = pieces(line, b' ').next().unwrap_or(line);
    line.split_at(word.strip_suffix(':').unwrap_or(word).len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_names() {
        let aws = r#"provider["registry.terraform.io/hashicorp/aws"]"#;
        let (aliased, closing) = (format!("module.m.{aws}.east"), format!("{aws} (close)"));
        let keyed = r#"module.m["a.b (c)"].aws_vpc.v["q\" (x)"]"#;
        let destroyed = format!("{keyed} (destroy deposed 1a)");
        for (name, labelled, kind) in [
            ("aws_vpc.v[0]", "aws_vpc.v[0]", Kind::Resource("aws_vpc")),
            (&destroyed, keyed, Kind::Resource("aws_vpc")),
            ("aws_vpc.v (expand)", "aws_vpc.v", Kind::Core),
            ("module.module.data.http.h", "module.module.data.http.h", Kind::DataSource("http")),
            (&aliased, &aliased, Kind::Provider("aws")),
            (&closing, &closing, Kind::Provider("aws")),
            ("provider.aws", "provider.aws", Kind::Provider("aws")),
            ("module.m (close)", "module.m (close)", Kind::Core),
            ("module.m.output.o", "module.m.output.o", Kind::Core),
            ("module.m", "module.m", Kind::Core),
        ] {
            assert_eq!((label(name), Kind::of(name)), (labelled, kind), "{name}");
        }
        assert_eq!(without_keys(keyed), "module.m.aws_vpc.v");
    }

    #[test]
    fn keys_hide_nothing_of_an_address() {
        let aws = r#"provider["registry.terraform.io/hashicorp/aws"].east"#;
        for (address, any, title) in [
            ("aws_instance.web[3]", "aws_instance.web[*]", "aws_instance"),
            (r#"module.a["x.\"]y"].data.http.b["["]"#, "module.a[*].data.http.b[*]", "data.http"),
            (aws, aws, "provider"),
        ] {
            assert_eq!((any_instance(address).as_str(), Kind::of(address).title().as_str()), (any, title));
        }
    }
}
