//! The trust decision, with its question. It blocks, and so runs on a loading thread.

use crate::home::Home;
use crate::terminal::{Terminal, lock, printable};
use anyhow::{Result, anyhow, bail};
use madake_module::Waker;
use madake_signing::{
    Approved, Contents, Decision, Digest, PublicKey, Question, Signed, Stored, TrustStore,
};
use madake_world::console::{self, Answer, Word};
use std::sync::{Arc, Mutex, mpsc};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Untrusted {
    /// Ask in the window, or else in the terminal; with nobody to ask, ignore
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
    /// Whether what cannot leave the sandbox is asked about too.
    asks_of_all: bool,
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
    pub(crate) fn new(
        home: Home,
        terminal: Arc<Terminal>,
        untrusted: Untrusted,
        asks_of_all: bool,
    ) -> Self {
        Self {
            home,
            terminal,
            untrusted,
            asks_of_all,
            once: Mutex::default(),
            floor: Mutex::default(),
        }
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
        let contents = signed.manifest().least_contents();
        let is_waived =
            self.untrusted == Untrusted::Ask && !self.asks_of_all && contents < Contents::Native;
        match if is_waived { Untrusted::Once } else { self.untrusted } {
            Untrusted::Once => question
                .known_key
                .into_iter()
                .for_each(|known| self.terminal.warn(new_key_warning(name.owner(), known))),
            Untrusted::Ask if self.terminal.has_window() || self.terminal.can_ask() => {
                self.ask(&question, origin)?
            }
            Untrusted::Ask | Untrusted::Ignore => bail!(
                "ignored {name} ({contents}): {}; to load it, use `madake trust add` or --untrusted once",
                explain(&question),
            ),
        }
        self.allow_once(signed.digest());
        Ok(question.approve())
    }

    fn ask(&self, question: &Question, origin: &str) -> Result<()> {
        let words = put_in_words(question, origin);
        let answer = if self.terminal.has_window() {
            self.terminal.say(format!("{} Answer in the window.", words.headline));
            self.ask_in_window(words)
        } else {
            self.ask_in_terminal(&words)
        };
        match (answer, question.trust()) {
            (Answer::Trust, Some(it)) => {
                Ok(Stored::update(&self.home.trust_path(), |stored| stored.add(it))?)
            }
            (Answer::Trust | Answer::Once, _) => Ok(()),
            (Answer::Ignore, _) => bail!("ignored {}, as you chose", question.about().name()),
        }
    }

    fn ask_in_window(&self, words: console::Question) -> Answer {
        let (wake, woken) = mpsc::channel();
        let (reply, ticket) = madake_module::ticket(Waker::new(move || _ = wake.send(())));
        self.terminal.show(Word::Ask(words, reply));
        woken.recv().ok().and_then(|()| ticket.redeem()?.ok()).unwrap_or(Answer::Ignore)
    }

    fn ask_in_terminal(&self, words: &console::Question) -> Answer {
        self.terminal.say("");
        self.terminal.say(&words.headline);
        if let Some(warning) = words.warning.as_ref().into_option() {
            self.terminal.say(format!("  !!! WARNING: {warning} !!!"));
        }
        for [caption, text] in &words.facts {
            self.terminal.say(format!("  {:10} {text}", format!("{caption}:")));
        }
        let prompt = match words.trust.as_ref().into_option() {
            Some(what) => format!("[t]rust this signer for {what}, load [o]nce, or [i]gnore? "),
            None => "Load [o]nce, or [i]gnore? ".into(),
        };
        loop {
            match self.terminal.ask(&prompt).map(|answer| answer.trim().to_lowercase()).as_deref() {
                Some("t" | "trust") if words.trust.is_some() => return Answer::Trust,
                Some("o" | "once") => return Answer::Once,
                Some("i" | "ignore") | None => return Answer::Ignore,
                _ => {}
            }
        }
    }
}

fn put_in_words(question: &Question, origin: &str) -> console::Question {
    let (name, manifest) = (question.about().name(), question.about().manifest());
    let about = &manifest.module;
    let holds = match manifest.least_contents() {
        Contents::Data => "data only; nothing in it runs",
        Contents::Sandboxed => "sandboxed code, which can only be an object in this session",
        Contents::Native => "NATIVE CODE, which can do anything that you can",
    };
    let facts = [("It says", about.description.as_str()), ("From", origin), ("It holds", holds)];
    let facts = facts.into_iter().filter(|(_, text)| !text.is_empty());
    console::Question {
        headline: format!("{name} {} does not load unasked: {}.", about.version, question.doubt)
            .into(),
        warning: question.known_key.map(|known| new_key_warning(name.owner(), known).into()).into(),
        facts: facts
            .map(|(caption, text)| [caption.into(), printable(&format!("{text:.200}")).into()])
            .collect(),
        is_native: manifest.least_contents() == Contents::Native,
        trust: question.trust().map(|it| format!("{} ({})", it.scope, it.allows).into()).into(),
    }
}
