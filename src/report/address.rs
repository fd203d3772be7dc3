//! What a vertex's address has in common with others, for telling many as one.

/// An address with `[*]` for each instance key.
pub fn without_keys(address: &str) -> String {
    let (mut bare, mut in_key, mut in_quotes) = (String::new(), false, false);
    let mut letters = address.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' if in_quotes => drop(letters.next()),
            '"' if in_key => in_quotes = !in_quotes,
            ']' if in_key && !in_quotes => in_key = false,
            _ if in_key => {}
            '[' => {
                in_key = true;
                bare.push_str("[*]");
            }
            _ => bare.push(letter),
        }
    }
    bare
}

/// A provider's address without the host, which is nearly always the same.
pub fn without_registry(address: &str) -> String {
    let hosts = ["registry.terraform.io", "registry.opentofu.org"];
    hosts.iter().fold(address.to_owned(), |address, host| {
        address.replace(&format!("provider[\"{host}/"), "provider[\"")
    })
}

/// The type of a resource, such as `aws_instance` or `data.aws_ami`, or `provider`.
pub fn kind(address: &str) -> String {
    let bare = without_keys(address).replace("[*]", "");
    let parts: Vec<_> = bare.split('.').collect();
    let mut parts = parts.as_slice();
    while let ["module", _, rest @ ..] = parts {
        parts = rest;
    }
    match parts {
        [mode @ ("data" | "ephemeral"), name, ..] => format!("{mode}.{name}"),
        [name, ..] => (*name).to_owned(),
        [] => "module".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_hide_nothing_of_an_address() {
        for (address, bare, expected) in [
            ("aws_instance.web[3]", "aws_instance.web[*]", "aws_instance"),
            (r#"module.a["x.\"]y"].data.http.b["["]"#, "module.a[*].data.http.b[*]", "data.http"),
            (r#"provider["registry.terraform.io/hashicorp/aws"].east"#, "provider[*].east", "provider"),
        ] {
            assert_eq!((without_keys(address).as_str(), kind(address).as_str()), (bare, expected));
        }
    }
}
