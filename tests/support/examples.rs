//! The examples, as a stranger publishes them.

use super::{User, modules::pack, web::Web};
use std::sync::LazyLock;

/// Has somebody whom nobody trusts pack and sign the examples, once, and serves one's bundle.
fn example_url(name: &str) -> String {
    static WEB: LazyLock<Web> = LazyLock::new(|| {
        let (stranger, web) = (User::new(), Web::start());
        for name in ["breath", "handball", "lung"] {
            let file = format!("{name}.bar");
            std::fs::copy(pack(&format!("examples/{name}"), &[]), stranger.path(&file)).unwrap();
            stranger.succeed(&["sign", &file]);
            web.put(&file, &stranger.read(&file));
        }
        web
    });
    WEB.url(&format!("{name}.bar"))
}

impl User {
    /// Writes a session of one object of an example into a folder, and names both after that. `config` is TOML.
    pub(crate) fn write_session_of(&self, example: &str, config: &str) {
        let url = example_url(example);
        let project = format!(
            "[module]\nname = 'test/session'\nversion = '1.0.0'\n[[objects]]\nname = '{example}'\n\
             module = 'example/{example}'\nfrom = {{ url = '{url}' }}\nconfig = {{ {config} }}"
        );
        self.write(&format!("{example}/madake.toml"), project);
    }
}
