//! Paths among a source's files. They are only names: nothing here looks at a disk.

/// The path without `.` and empty components, and with `..` only at its start.
pub fn clean(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/') {
        match (part, parts.last()) {
            ("" | ".", _) => {}
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            ("..", None) if is_absolute => {}
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        path if is_absolute => format!("/{path}"),
        path if path.is_empty() => ".".to_owned(),
        path => path,
    }
}

/// Resolves the path `written` against the folder of `file`.
pub fn beside(file: &str, written: &str) -> String {
    match file.rsplit_once('/') {
        Some((folder, _)) if !written.starts_with('/') => clean(&format!("{folder}/{written}")),
        _ => clean(written),
    }
}

/// `path` relative to `folder`, if it lies within it. The result is empty for the folder itself.
/// Both arguments must be clean paths.
pub fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = match folder {
        _ if path == folder => "",
        "." => path,
        _ => path.strip_prefix(folder.trim_end_matches('/'))?.strip_prefix('/')?,
    };
    (!rest.starts_with('/') && rest.split('/').next() != Some("..")).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_split_by_component() {
        for (file, written, path) in [
            ("bundles/bundle.yaml", "./charms/a", "bundles/charms/a"),
            ("bundle.yaml", "./", "."),
            ("", "../a//b/./c", "../a/b/c"),
            ("a/b.yaml", "../../../c", "../../c"),
            ("/b.yaml", "../c", "/c"),
            ("a/b.yaml", "/c", "/c"),
        ] {
            assert_eq!(beside(file, written), path);
        }
    }

    #[test]
    fn a_folder_holds_only_what_is_beneath_it() {
        assert_eq!(within("shop", "shop/db"), Some("db"));
        assert_eq!(within(".", "."), Some(""));
        for (folder, path) in [("shop", "shops/db"), (".", "../a"), (".", "/a"), ("..", "../..")] {
            assert_eq!(within(folder, path), None, "{path}");
        }
    }
}
