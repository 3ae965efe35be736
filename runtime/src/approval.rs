//! Where a bundle is approved by the user, in an answer to a question or in advance. A trusted bundle
//! needs no answer: [`TrustStore::decide`] approves it.

use crate::window_questions::WindowQuestions;
use crate::{
    drafts::author_of, frontend::printable, home::Home, locking::lock, messenger::Messenger,
};
use anyhow::{Result, anyhow, bail};
use madake_signing::{
    Approved, Contents, Decision, Digest, ModuleName, PublicKey, Question, SignedManifest,
    TrustFile, TrustStore,
};
use madake_world::console::{self, Answer};
use std::sync::Mutex;

/// What to do with a bundle that is intact, but whose signer is not trusted for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Untrusted {
    /// Ask in the window, or else through the frontend. With nobody to ask, ignore the bundle. The
    /// setting `sandbox.ask = false` lets data and sandboxed code load without the question.
    #[default]
    Ask,
    /// Load the bundle, for this run.
    Once,
    /// Do not load the bundle.
    Ignore,
}

pub(crate) struct Approver {
    home: Home,
    messenger: Messenger,
    untrusted: Untrusted,
    /// Whether the user is also asked about data and sandboxed code, and not only about native code.
    asks_about_sandboxed: bool,
    /// The bundles that the user has approved for this run.
    approved_once: Mutex<Vec<Digest>>,
    pub(crate) window: WindowQuestions,
}

/// The warning that `owner`, who is known by the key `known`, seems to sign with another.
pub fn new_key_warning(owner: &str, known: PublicKey) -> String {
    format!(
        "THIS IS A NEW KEY FOR {owner}, whom you know by {}; somebody may be posing as them",
        known.fingerprint()
    )
}

/// Why the bundle of `question` does not load unasked, in words for the user.
pub fn explain_question(question: &Question) -> String {
    let owner = question.signed().name().owner();
    match question.known_key {
        Some(known) => format!("{} ({})", question.reason, new_key_warning(owner, known)),
        None => question.reason.to_string(),
    }
}

impl Approver {
    pub(crate) fn new(home: Home, untrusted: Untrusted, asks_about_sandboxed: bool) -> Self {
        let messenger = home.messenger().clone();
        Self {
            home,
            messenger,
            untrusted,
            asks_about_sandboxed,
            approved_once: Mutex::default(),
            window: WindowQuestions::default(),
        }
    }

    /// The trust store, read afresh, so that `madake trust add` takes effect in a running session.
    pub(crate) fn trust(&self) -> Result<TrustStore> {
        let mut store = self.home.current_trust()?;
        if store.stored().questions {
            for digest in lock(&self.approved_once).iter() {
                store.assume_digest(*digest);
            }
        }
        Ok(store)
    }

    pub(crate) fn approve_once(&self, digest: Digest) {
        lock(&self.approved_once).push(digest);
    }

    /// Approves a bundle that the trust store did not, if the user agrees. It may block on a question.
    /// `origin` is where the bundle came from, for the user to see.
    pub(crate) fn approve(&self, signed: &SignedManifest, origin: &str) -> Result<Approved> {
        let name = signed.name();
        // The answer to an earlier question may have made the bundle trusted meanwhile.
        let decision = self.trust()?.decide(signed).map_err(|why| anyhow!("refused {name}: {why}"));
        let question = match decision? {
            Decision::Trusted(approved) => return Ok(approved),
            Decision::Ask(question) => question,
        };
        let contents = signed.manifest().least_contents();
        let needs_no_question = self.untrusted == Untrusted::Ask
            && !self.asks_about_sandboxed
            && contents < Contents::Native;
        match if needs_no_question { Untrusted::Once } else { self.untrusted } {
            Untrusted::Once => {
                if let Some(known) = question.known_key {
                    self.messenger.warn(new_key_warning(name.owner(), known));
                }
            }
            Untrusted::Ask if self.messenger.has_window() || self.messenger.frontend.can_ask() => {
                self.ask(&question, origin)?
            }
            Untrusted::Ask | Untrusted::Ignore => bail!(
                "ignored {name} ({contents}): {}; to load it, use `madake trust add` or --untrusted once",
                explain_question(&question),
            ),
        }
        self.approve_once(signed.digest());
        Ok(question.approve())
    }

    fn ask(&self, question: &Question, origin: &str) -> Result<()> {
        if self.window.is_withdrawn(question.signed().digest()) {
            bail!("nothing needs {} any longer", question.signed().name());
        }
        let words = put_in_words(question, origin, &self.trust()?);
        let answer = if self.messenger.has_window() {
            self.window.ask(question, words, &self.messenger)?
        } else {
            self.messenger.frontend.ask(&words)
        };
        match (answer, question.trust()) {
            (Answer::Trust, Some(trust)) => {
                Ok(TrustFile::update(&self.home.trust_path(), |stored| stored.add(trust))?)
            }
            (Answer::Trust | Answer::Once, _) => Ok(()),
            (Answer::Ignore, _) => bail!("ignored {}, as you chose", question.signed().name()),
        }
    }
}

fn put_in_words(question: &Question, origin: &str, trust: &TrustStore) -> console::Question {
    let (name, manifest) = (question.signed().name(), question.signed().manifest());
    let about = &manifest.module;
    let holds = match manifest.least_contents() {
        Contents::Data => "data only, such as models; nothing in it runs",
        Contents::Sandboxed => "sandboxed code, which can only be an object in this session",
        Contents::Native => "NATIVE CODE, which can do anything that you can",
    };
    let bundle = format!("{name} {}", about.version);
    let reason = question.reason.to_string();
    // The window shows the first fact, and the others on request.
    let facts = [
        ("It holds", holds),
        ("It says", &about.description),
        ("Bundle", &bundle),
        ("From", origin),
        ("Asked as", &reason),
    ];
    let facts = facts.into_iter().filter(|(_, text)| !text.is_empty());
    let signer = question.signed().signers().first();
    let author = signer.and(author_of(manifest)).unwrap_or(name.owner());
    let warning =
        question.known_key.map(|known| new_key_warning(name.owner(), known)).or_else(|| {
            // The author's name is free text, and may be that of an owner whom the user knows.
            let claimed = ModuleName::nearest(author, name.short());
            Some(new_key_warning(claimed.owner(), trust.other_key_of(claimed.owner(), *signer?)?))
        });
    console::Question {
        headline: printable(&format!("“{author:.40}” offers {}.", name.short())).into(),
        warning: warning.map(Into::into).into(),
        facts: facts
            .map(|(caption, text)| [caption.into(), printable(&format!("{text:.200}")).into()])
            .collect(),
        is_native: manifest.least_contents() == Contents::Native,
        trust: question
            .trust()
            .map(|trust| format!("{} ({})", trust.scope, trust.allows).into())
            .into(),
    }
}
