//! Rewords serde's error messages so that they quote no value, which might be a secret.

/// The openings of the serde messages that quote their input.
const QUOTING: [&str; 4] = ["invalid type: ", "invalid value: ", "unknown variant `", UNKNOWN_KEY];
const UNKNOWN_KEY: &str = "unknown field `";
/// A key within this edit distance of a known key is a typo, not a secret, and can be quoted.
const MAX_EDIT_DISTANCE: usize = 3;

/// Keeps where the problem is and what was expected, and drops what was found.
pub fn without_values(complaint: &str) -> String {
    let found =
        QUOTING.iter().filter_map(|opening| Some((complaint.split_once(opening)?, opening)));
    let Some(((path, rest), &opening)) = found.min_by_key(|((path, _), _)| path.len()) else {
        return complaint.to_owned();
    };
    match rest.rsplit_once(", expected ") {
        Some((key, known)) if opening == UNKNOWN_KEY => {
            let position = known.rsplit('`').next().unwrap_or_default();
            let known = known.split('`').skip(1).step_by(2);
            format!("{path}{}{position}", unknown_key(key.trim_end_matches('`'), known))
        }
        Some((_, expected)) => format!("{path}expected {expected}"),
        None => format!("{path}it has no place here"),
    }
}

/// Names the known key that is nearest to `key`.
pub fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = nearest(key, known);
    match near_miss(key, [nearest]) {
        Some(_) => format!("unknown key `{key}` (the nearest known one is `{nearest}`)"),
        None => format!("unknown key (the nearest known one is `{nearest}`)"),
    }
}

/// The known key of which `key` is a misspelling.
pub fn near_miss<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let is_words =
        key.chars().all(|character| character.is_ascii_alphabetic() || "_-".contains(character));
    let is_near =
        |known: &&str| strsim::damerau_levenshtein(&comparable(key), known) <= MAX_EDIT_DISTANCE;
    Some(nearest(key, known)).filter(|known| is_words && is_near(known))
}

fn nearest<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let key = comparable(key);
    let likeness = |known: &str| strsim::jaro_winkler(&key, known);
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

fn comparable(key: &str) -> String {
    key.chars().take(100).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_dropped_even_if_it_reads_like_a_complaint() {
        for value in ["s3cret", "s3cret, expected s3cret", "s3cret unknown field `s3cret"] {
            let error = serde_json::from_str::<Vec<u8>>(&format!("[{value:?}]")).unwrap_err();
            let said = without_values(&error.to_string());
            assert!(
                said.starts_with("expected u8 at line 1") && !said.contains("s3cret"),
                "{said}"
            );
        }
    }

    #[test]
    fn only_a_near_miss_is_quoted() {
        let refuse = |key| unknown_key(key, ["user", "password"]);
        assert_eq!(
            refuse("pasword"),
            "unknown key `pasword` (the nearest known one is `password`)"
        );
        assert_eq!(refuse("password:x"), "unknown key (the nearest known one is `password`)");
        assert!(!refuse("correct-horse").contains("horse"));
    }
}
