//! The trust decision, with its question. It blocks, and so runs on a loading thread.

use crate::home::Home;
use crate::terminal::{Terminal, lock};
use anyhow::{Result, anyhow, bail};
use madake_signing::{
    Approved, Contents, Decision, Digest, PublicKey, Question, Signed, Stored, TrustStore,
};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Untrusted {
    /// Ask in the terminal; with nobody to ask, ignore
    #[default]
    Ask,
    /// Load them, for this run
    Once,
    /// Do not load them
    Ignore,
}

pub(crate) struct Approver {
    home: Home,
    terminal: Arc<Terminal>,
    untrusted: Untrusted,
    /// What the user has agreed to for this run.
    once: Mutex<Vec<Digest>>,
    /// Held while asking: the threads that wait for it are the queue of questions.
    floor: Mutex<()>,
}

pub(crate) fn new_key_warning(owner: &str, known: PublicKey) -> String {
    format!(
        "THIS IS A NEW KEY FOR {owner}, whom you know by {}; somebody may be posing as them",
        known.fingerprint()
    )
}

/// Why a bundle that is only a question does not load unasked.
pub(crate) fn explain(question: &Question) -> String {
    let warning = question
        .known_key
        .map(|known| format!(" ({})", new_key_warning(question.about().name().owner(), known)));
    format!("{}{}", question.doubt, warning.unwrap_or_default())
}

impl Approver {
    pub(crate) fn new(home: Home, terminal: Arc<Terminal>, untrusted: Untrusted) -> Self {
        Self { home, terminal, untrusted, once: Mutex::default(), floor: Mutex::default() }
    }

    /// Read afresh each time, so that `trust add` takes effect in a running session.
    pub(crate) fn trust(&self) -> Result<TrustStore> {
        let mut store = self.home.current_trust(&self.terminal)?;
        if store.stored().questions {
            lock(&self.once).iter().for_each(|digest| store.assume_digest(*digest));
        }
        Ok(store)
    }

    pub(crate) fn allow_once(&self, digest: Digest) {
        lock(&self.once).push(digest);
    }

    /// `origin` is where the bundle came from, for the user to see.
    pub(crate) fn approve(&self, signed: &Signed, origin: &str) -> Result<Approved> {
        let name = signed.name();
        let _floor = lock(&self.floor);
        // An answer given while this one waited may have settled it.
        let question =
            match self.trust()?.decide(signed).map_err(|why| anyhow!("refused {name}: {why}"))? {
                Decision::Trusted(approved) => return Ok(approved),
                Decision::Ask(question) => question,
            };
        match self.untrusted {
            Untrusted::Once => question
                .known_key
                .into_iter()
                .for_each(|known| self.terminal.warn(new_key_warning(name.owner(), known))),
            Untrusted::Ask if self.terminal.can_ask() => self.ask(&question, origin)?,
            Untrusted::Ask | Untrusted::Ignore => bail!(
                "ignored {name} ({}): {}; to load it, use `madake trust add` or --untrusted once",
                signed.manifest().contents(),
                explain(&question),
            ),
        }
        self.allow_once(signed.digest());
        Ok(question.approve())
    }

    fn ask(&self, question: &Question, origin: &str) -> Result<()> {
        let (signed, trust) = (question.about(), question.trust());
        let (name, about) = (signed.name(), &signed.manifest().module);
        let say = |line: String| self.terminal.say(line);
        say(String::new());
        say(format!("{name} {} does not load unasked: {}.", about.version, question.doubt));
        if let Some(known) = question.known_key {
            say(format!("  !!! WARNING: {} !!!", new_key_warning(name.owner(), known)));
        }
        if !about.description.is_empty() {
            say(format!("  It says:   {:.200}", about.description));
        }
        say(format!("  From:      {origin:.200}"));
        say(match signed.manifest().contents() {
            Contents::Data => "  It holds:  data only; nothing in it runs".into(),
            Contents::Native => {
                "  It holds:  NATIVE CODE, which can do anything that you can".into()
            }
        });
        let prompt = match &trust {
            Some(it) => format!(
                "[t]rust this signer for {} ({}), load [o]nce, or [i]gnore? ",
                it.scope, it.allows
            ),
            None => "Load [o]nce, or [i]gnore? ".into(),
        };
        loop {
            let answer = self.terminal.ask(&prompt).map(|answer| answer.trim().to_lowercase());
            match (answer.as_deref(), &trust) {
                (Some("t" | "trust"), Some(it)) => {
                    return Ok(Stored::update(&self.home.trust_path(), |stored| {
                        stored.add(it.clone())
                    })?);
                }
                (Some("o" | "once"), _) => return Ok(()),
                (Some("i" | "ignore") | None, _) => bail!("ignored {name}, as you chose"),
                _ => {}
            }
        }
    }
}
