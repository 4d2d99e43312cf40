//! Lists of hosts as people write them, and as nobody should.

use gpulinktop::cluster::{HostList, HostListError, fold_names};
use proptest::collection::{btree_set, vec};
use proptest::prelude::{Strategy, any};
use proptest::sample::select;

use crate::property::check;

fn names(list: &str) -> Result<Vec<String>, HostListError> {
    Ok(list.parse::<HostList>()?.into_names().iter().map(ToString::to_string).collect())
}

#[test]
fn ranges_keep_their_padding_and_multiply() {
    assert_eq!(names("r[1-2]n[09-10],x").unwrap(), ["r1n09", "r1n10", "r2n09", "r2n10", "x"]);
    assert_eq!(names("n[8-10,12].lan").unwrap(), ["n8.lan", "n9.lan", "n10.lan", "n12.lan"]);
    assert_eq!(names("me@gpu7,::1,pod/train-0").unwrap(), ["me@gpu7", "::1", "pod/train-0"]);
}

#[test]
fn a_host_file_with_spaces_repeats_and_windows_endings_reads_like_a_clean_list() {
    let typed = "\u{feff}n1\r\nN1\r\n n[ 2 - 3, 5 ] ,,\u{a0}n6\t\r\n";
    assert_eq!(names(typed), names("n[1-3,5-6]"));
}

#[test]
fn no_name_can_become_an_option_or_a_command() {
    for list in [
        "-oProxyCommand=id",
        "me@-oX",
        "a;b",
        "$(id)",
        "`id`",
        "a|b",
        "'a'",
        "../up",
        "n\u{1b}[2J",
        "{}",
    ] {
        assert!(names(list).is_err(), "{list}");
    }
}

#[test]
fn a_list_past_the_limit_is_refused_before_it_is_expanded() {
    assert_eq!(names("n[1-1024]").unwrap().len(), 1024);
    for list in [
        "n[1-1025]",
        "n[1-1024],x",
        "n[0-9999999999999999999]",
        "a[1-99]b[1-99]c[1-99]d[1-99]e[1-99]",
    ] {
        assert_eq!(names(list), Err(HostListError::TooMany), "{list}");
    }
    assert_eq!(names(&"n[1-1000],".repeat(20_000)), Err(HostListError::TooMany));
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("", "at least one"),
        ("n[1-3", "pair up"),
        ("n1]", "pair up"),
        ("n[3-1]", "`3-1`"),
        ("n[]", "rising"),
    ];
    for (list, cause) in cases {
        assert!(names(list).unwrap_err().to_string().contains(cause), "{list}");
    }
}

#[test]
fn whatever_is_accepted_is_safe_and_within_the_limit() {
    let pieces =
        ["n", "r0", "[", "]", "-", ",", "1", "09", "300", " ", "@", ":", "/", ".", "$", "é", "\n"];
    let list = (vec(select(pieces.to_vec()), 0..14), any::<Option<char>>())
        .prop_map(|(pieces, last)| pieces.concat() + &last.map(String::from).unwrap_or_default());
    check("host lists", 5000, &list, |list| {
        let accepted = names(&list).unwrap_or_default();
        assert!(accepted.len() <= HostList::MOST_HOSTS);
        for name in accepted {
            assert!(!name.starts_with(['-', '.', '/']) && !name.contains("@-"), "{name}");
            assert!(
                name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@:/".contains(&byte))
            );
        }
    });
}

#[test]
fn a_folded_list_reads_back_to_the_same_hosts() {
    assert_eq!(
        fold_names(["n01", "n02", "n03", "n05", "x", "r1a", "r2a"]),
        "n[01-03,05],x,r[1-2]a"
    );
    check("folding", 1000, &btree_set("[nr](0?[89]|0?1[01]|99|100)?(-ib|x1)?", 1..20), |hosts| {
        let mut read_back = names(&fold_names(hosts.iter().map(String::as_str))).unwrap();
        read_back.sort();
        assert_eq!(read_back, Vec::from_iter(hosts));
    });
}
