//! `pack`, `sign` and `verify`.

use crate::project::{self, Profile};
use crate::{approval::why_untrusted, home::Home, terminal::Terminal};
use anyhow::{Context, Result, anyhow, bail};
use madake_registry::{Bundle, Link};
use madake_signing::{Decision, PublicKey, Signed, SigningKey};
use serde_json::{Value, json};
use std::path::Path;

pub(super) fn pack(folder: &Path, output: &Path, debug: bool, terminal: &Terminal) -> Result<()> {
    let draft = project::draft(folder, if debug { Profile::Debug } else { Profile::Release })?;
    let bundle =
        draft.write(output, None).with_context(|| format!("cannot pack {}", folder.display()))?;
    let signed = bundle.signed();
    terminal
        .report(describe(signed), format!("packed {} into {}", title(signed), output.display()));
    Ok(())
}

pub(super) fn sign(path: &Path, key: Option<&Path>, terminal: &Terminal) -> Result<()> {
    let failed = || format!("cannot sign {}", path.display());
    let bundle = Bundle::open(path).with_context(failed)?;
    let key = match key {
        Some(key) => SigningKey::read(key)?,
        None => Home::find()?.key()?,
    };
    let bundle = bundle.sign(path, &key).with_context(failed)?;
    let signed = bundle.signed();
    terminal.report(
        describe(signed),
        format!("signed {} with {}", title(signed), key.public().fingerprint()),
    );
    Ok(())
}

pub(super) fn verify(source: &str, terminal: &Terminal) -> Result<()> {
    let mut report = json!({});
    let verdict = check(source, &mut report);
    report["ok"] = verdict.is_ok().into();
    match &verdict {
        Ok(title) => terminal.report(report, format!("{title} is intact and trusted")),
        Err(error) if terminal.json => {
            report["error"] = format!("{error:#}").into();
            terminal.print(report);
        }
        Err(_) => {}
    }
    verdict.map(drop)
}

/// Fills `report` in as soon as the bundle is known to be intact.
fn check(source: &str, report: &mut Value) -> Result<String> {
    let (home, link) = (Home::find()?, Link::typed(source)?);
    let bundle = home.cache().peek(&link.url, link.digest)?.bundle;
    let (signed, title) = (bundle.signed(), title(bundle.signed()));
    *report = describe(signed);
    match home.trust()?.decide(signed).map_err(|why| anyhow!("refused {}: {why}", signed.name()))? {
        Decision::Trusted(_) => Ok(title),
        Decision::Ask(_) => bail!(
            "{title} is intact, but {}; have it signed by a key that you trust, or use `madake trust add`",
            why_untrusted(signed)
        ),
    }
}

fn title(signed: &Signed) -> String {
    format!(
        "{} {} ({})",
        signed.name(),
        signed.manifest().module.version,
        signed.manifest().contents()
    )
}

fn describe(signed: &Signed) -> Value {
    json!({
        "name": signed.name(),
        "version": signed.manifest().module.version,
        "digest": signed.digest(),
        "contents": signed.manifest().contents(),
        "signers": signed.signers().iter().map(PublicKey::fingerprint).collect::<Vec<_>>(),
    })
}
