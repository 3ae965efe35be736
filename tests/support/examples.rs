//! Serves the example modules over HTTP, signed by a key that no test user trusts.

use super::{User, modules::prebuilt, web::Web};
use std::sync::LazyLock;

/// The URL of an example's bundle. The first call packs and signs the examples, and starts the
/// server.
fn example_url(name: &str) -> String {
    static WEB: LazyLock<Web> = LazyLock::new(|| {
        let (stranger, web) = (User::new(), Web::start());
        for name in ["acuity", "breath", "handball", "lung"] {
            let file = format!("{name}.bar");
            std::fs::copy(prebuilt(name), stranger.path(&file)).unwrap();
            stranger.succeed(&["sign", &file]);
            web.put(&file, &stranger.read(&file));
        }
        web
    });
    WEB.url(&format!("{name}.bar"))
}

impl User {
    /// Writes a session project with one object of the module `example/EXAMPLE`. The folder and the
    /// object are both named `example`. `config` is the contents of a TOML inline table.
    pub(crate) fn write_session_of(&self, example: &str, config: &str) {
        let url = example_url(example);
        let project = format!(
            "[module]\nname = 'test/session'\nversion = '1.0.0'\n[[objects]]\nname = '{example}'\n\
             module = 'example/{example}'\nfrom = {{ url = '{url}' }}\nconfig = {{ {config} }}"
        );
        self.write(&format!("{example}/madake.toml"), project);
    }
}
