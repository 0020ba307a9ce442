//! Properties of access, over random tokens and configurations.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use super::*;
use crate::table::TableName;
use crate::table::matching::Mode;

const SCOPES: [&str; 5] = ["read", "write", "query", "metrics", "admin"];
const ROLE_NAMES: [&str; 3] = ["analyst", "loader", "auditor"];

fn some_of(items: &[&'static str]) -> impl Strategy<Value = Option<Vec<&'static str>>> + use<> {
    proptest::option::of(subsequence(items.to_vec(), 0..=items.len().min(3)))
}

fn role() -> impl Strategy<Value = Role> {
    let lists = (
        some_of(&SCOPES),
        some_of(&["shop", "hr"]),
        some_of(&["append", "replace"]),
        some_of(&["sales", "s*", "hr.*", "*"]),
        some_of(&["recent", "*"]),
        some_of(&["lake", "*"]),
    );
    lists.prop_map(|(scopes, databases, modes, tables, queries, stores)| {
        let role = json!({"scopes": scopes, "databases": databases, "modes": modes, "tables": tables, "queries": queries, "stores": stores});
        serde_json::from_value(role).unwrap()
    })
}

fn policy() -> impl Strategy<Value = Policy> {
    proptest::collection::btree_map(select(&ROLE_NAMES).prop_map(str::to_owned), role(), 0..=3)
        .prop_map(|roles| Policy { roles, ignored_words: Vec::new() })
}

fn claims() -> impl Strategy<Value = Claims> {
    let words = || some_of(&[&SCOPES[..], &ROLE_NAMES, &["openid", "user_impersonation"]].concat());
    (words(), words(), words()).prop_map(|(scope, scp, roles)| {
        let claims = json!({"scope": scope.map(|words| words.join(" ")), "scp": scp, "roles": roles});
        claims.as_object().unwrap().clone().into_iter().filter(|(_, words)| !words.is_null()).collect()
    })
}

/// Every request among a sample of each kind that it allows.
fn allowed(access: &Access) -> BTreeSet<String> {
    let tables = ["sales", "secrets", "hr.pay", "other"].map(|name| TableName::parse(name).unwrap());
    let mut needs = vec![Need::Store("lake"), Need::Store("vault")];
    for database in ["shop", "hr"] {
        needs.extend([Need::Database(database), Need::EveryTable(database), Need::Everything(database)]);
        needs.extend(["recent", "payroll"].map(|name| Need::Query(database, name)));
        for table in &tables {
            needs
                .extend([None, Some(Mode::Append), Some(Mode::Replace)].map(|mode| Need::Table(database, table, mode)));
        }
    }
    let mut allowed = BTreeSet::new();
    for scope in Scope::Admin.included() {
        allowed.extend(access.require(scope).is_ok().then(|| scope.to_string()));
        allowed.extend(needs.iter().filter(|need| access.may(scope, **need)).map(|need| format!("{scope} {need:?}")));
    }
    allowed
}

fn allowed_by(claims: &Claims, is_entra: bool, policy: &Policy) -> BTreeSet<String> {
    allowed(&Access::of(claims, is_entra, policy).unwrap())
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 1000, ..crate::seeded() })]

    #[test]
    fn removing_or_renaming_a_role_never_widens_a_token(claims in claims(), is_entra: bool, before in policy(), name in select(&ROLE_NAMES), is_renamed: bool) {
        let mut after = before.clone();
        if let Some(role) = after.roles.remove(name).filter(|_| is_renamed) {
            after.roles.insert(format!("{name}s"), role);
        }
        prop_assert!(allowed_by(&claims, is_entra, &after).is_subset(&allowed_by(&claims, is_entra, &before)));
    }

    #[test]
    fn misspelling_a_role_never_widens_a_token(claims in claims(), is_entra: bool, policy in policy(), name in select(&ROLE_NAMES), typo in 0..3_usize) {
        let misspelled = [name.to_uppercase(), name[1..].to_owned(), format!("{name}:x")][typo].clone();
        let mistaken = serde_json::from_str(&json!(claims).to_string().replace(name, &misspelled)).unwrap();
        prop_assert!(allowed_by(&mistaken, is_entra, &policy).is_subset(&allowed_by(&claims, is_entra, &policy)));
    }

    #[test]
    fn an_entra_user_without_roles_gets_nothing_whatever_is_requested(mut claims in claims(), policy in policy()) {
        claims.remove("roles");
        prop_assert_eq!(allowed_by(&claims, true, &policy), BTreeSet::new());
    }

    #[test]
    fn a_delegated_scope_only_narrows(claims in claims(), policy in policy()) {
        let mut whole_user = claims.clone();
        whole_user.insert("scp".to_owned(), json!("user_impersonation"));
        prop_assert!(allowed_by(&claims, true, &policy).is_subset(&allowed_by(&whole_user, true, &policy)));
    }

    #[test]
    fn access_covers_stored_grants_only_if_it_allows_all_that_they_did(first in claims(), second in claims(), then in policy(), now in policy()) {
        let earlier = Access::of(&first, false, &then).unwrap();
        let stored: Vec<Grant> = serde_json::from_value(json!(earlier.grants())).unwrap();
        prop_assert!(earlier.covers(&stored));
        for later in [Access::of(&second, false, &then).unwrap(), Access::of(&first, false, &now).unwrap()] {
            prop_assert!(!later.covers(&stored) || allowed(&earlier).is_subset(&allowed(&later)));
        }
    }
}
