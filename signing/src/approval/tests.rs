//! Tests of the trust decision: approval, chains of grants, and revocation.

use super::*;
use crate::{
    Contents, Digest, Document, GrantTerms, Library, ListedRevocation, Manifest, SigningKey,
};

fn manifest(name: &str, contents: Contents) -> Vec<u8> {
    let mut manifest = Manifest::new(name.parse().unwrap(), semver::Version::new(1, 0, 0));
    if contents == Contents::Native {
        let [target, entry, file] = ["any", "start", "code.so"].map(String::from);
        manifest.files.insert(file.clone(), Digest::of(b""));
        manifest.libraries.push(Library { target, abi: 1, glibc: None, entry, file });
    }
    manifest.to_bytes().unwrap()
}

fn signed(name: &str, contents: Contents, key: &SigningKey) -> SignedManifest {
    let manifest = manifest(name, contents);
    SignedManifest::check(&manifest, &[key.sign(&manifest).unwrap()]).unwrap()
}

#[test]
fn trusting_a_signer_for_data_does_not_approve_their_code() {
    let key = SigningKey::generate().unwrap();
    let mut store = TrustStore::default();
    let Ok(Decision::Ask(question)) = store.decide(&signed("ward/jaw", Contents::Data, &key))
    else {
        panic!("a stranger's bundle is a question");
    };
    store.assume(question.trust().unwrap());

    let decide = |name, contents| store.decide(&signed(name, contents, &key)).unwrap();
    assert!(matches!(decide("ward/skull", Contents::Data), Decision::Trusted(_)));
    assert!(matches!(decide("ward/drone", Contents::Native), Decision::Ask(_)));
    assert!(matches!(decide("acme/jaw", Contents::Data), Decision::Ask(_)));
}

#[test]
fn one_good_signature_is_enough_and_a_bad_one_is_never_a_question() {
    let key = SigningKey::generate().unwrap();
    let mut store = TrustStore::default();
    let bytes = manifest("acme/drone", Contents::Native);
    let signatures = [key.sign(b"another manifest").unwrap(), key.sign(&bytes).unwrap()];
    let signed = SignedManifest::check(&bytes, &signatures).unwrap();
    assert!(matches!(store.decide(&signed), Err(Refusal::Altered)));

    store.assume(Trust { key: key.public(), scope: Scope::Everyone, allows: Contents::Native });
    assert!(matches!(store.decide(&signed), Ok(Decision::Trusted(_))));
}

#[test]
fn a_key_trusted_for_everyone_cannot_sign_standard_modules() {
    let key = SigningKey::generate().unwrap();
    let mut store = TrustStore::default();
    store.assume(Trust { key: key.public(), scope: Scope::Everyone, allows: Contents::Native });
    let decision = store.decide(&signed("madake/udp", Contents::Native, &key));
    assert!(matches!(decision, Err(Refusal::ReservedName)));
}

/// Three keys: a company's, which the store trusts for `acme/*`, a team's and an author's.
struct Company {
    store: TrustStore,
    keys: [SigningKey; 3],
}

impl Company {
    fn new() -> Self {
        let keys = [(); 3].map(|()| SigningKey::generate().unwrap());
        let mut store = TrustStore::default();
        store.assume(Trust {
            key: keys[0].public(),
            scope: "acme".parse().unwrap(),
            allows: Contents::Native,
        });
        Self { store, keys }
    }

    /// Issues a grant from key `nth` to the next key, and reads it back as a Windows editor would
    /// save it.
    fn grant(&self, nth: usize, scope: &str, depth: u8, expires: &str) -> Grant {
        let key = self.keys[nth + 1].public();
        let scope = scope.parse().unwrap();
        let expires = expires.parse().unwrap();
        let grant = GrantTerms { key, scope, expires, depth }.sign(&self.keys[nth]).unwrap();
        GrantTerms::read(format!("\u{feff}{}", grant.text.replace('\n', "\r\n")).as_bytes())
            .unwrap()
    }

    fn decide(&self, name: &str, grants: [Grant; 2]) -> Result<Decision, Refusal> {
        self.store.decide(&signed(name, Contents::Native, &self.keys[2]).with_grants(grants.into()))
    }
}

#[test]
fn a_chain_holds_only_within_every_scope_depth_and_date() {
    let company = Company::new();
    let decide = |name, team: (&str, u8, &str), author: (&str, u8)| match company.decide(
        name,
        [company.grant(0, team.0, team.1, team.2), company.grant(1, author.0, author.1, "1y")],
    ) {
        Ok(Decision::Trusted(approved)) => format!("chain of {}", approved.chain().len()),
        Ok(Decision::Ask(question)) => format!("ask: {}", question.reason),
        Err(refusal) => refusal.to_string(),
    };
    assert_eq!(decide("acme/a", ("acme", 1, "1y"), ("acme/a", 0)), "chain of 3");
    assert!(
        decide("acme/b", ("acme", 1, "1y"), ("acme/a", 0)).starts_with("ask: its signer SHA256")
    );
    assert!(decide("other/a", ("*", 1, "1y"), ("other", 0)).starts_with("ask: its signer SHA256"));
    assert!(
        decide("acme/a", ("acme", 1, "2020-01-01"), ("acme", 0))
            .ends_with("expired at 2020-01-01T00:00:00Z")
    );
    assert!(decide("acme/a", ("acme/a", 1, "1y"), ("acme", 0)).contains("wider than its parent"));
    assert!(decide("acme/a", ("acme", 0, "1y"), ("acme", 0)).contains("wider than its parent"));
}

#[test]
fn a_revocation_list_counts_only_where_its_issuer_is_trusted() {
    let mut company = Company::new();
    let stranger = SigningKey::generate().unwrap();
    let grants = [company.grant(0, "acme", 1, "1y"), company.grant(1, "acme", 0, "1y")];
    let what = Revocable::Key(company.keys[2].public());
    let revoked = vec![ListedRevocation::Known(Revocation { what, scope: Scope::Everyone })];
    let list = RevocationList { serial: 1, expires: Date::now(), grants: Vec::new(), revoked };

    company.store.assume(Trust {
        key: stranger.public(),
        scope: "other".parse().unwrap(),
        allows: Contents::Native,
    });
    company.store.heed(list.clone().sign(&stranger).unwrap());
    assert!(matches!(company.decide("acme/a", grants.clone()), Ok(Decision::Trusted(_))));
    company
        .store
        .heed(RevocationList::read(list.sign(&company.keys[1]).unwrap().text.as_bytes()).unwrap());
    assert!(matches!(company.decide("acme/a", grants), Err(Refusal::Revoked(_))));
}

#[test]
fn a_new_key_for_a_known_owner_is_pointed_out() {
    let company = Company::new();
    let known_key =
        |name| match company.store.decide(&signed(name, Contents::Data, &company.keys[1])) {
            Ok(Decision::Ask(question)) => question.known_key,
            other => panic!("{other:?}"),
        };
    assert_eq!([known_key("acme/a"), known_key("other/a")], [Some(company.keys[0].public()), None]);
}
